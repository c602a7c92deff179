//! Letters, and the clock that their veto windows run on.

use std::time::Duration;

use anyhow::Result;
use roost_events::letter::{Letter, LetterState};
use roost_events::{ItemId, Position, Stream};
use sqlx::PgConnection;

use crate::Log;
use crate::stored::decode_all;
use crate::work::storable;

impl Log {
    pub async fn letter(&self, id: &str) -> Result<Option<Letter>> {
        Ok(Letter::from_records(&self.stream(&Stream::letter(id)).await?))
    }

    /// The ids of the latest letters in these states, oldest first. Notices are left out once all is well with them.
    pub async fn letters_in(&self, states: &[LetterState], limit: i64) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT id FROM (
                 SELECT * FROM letters WHERE state = ANY($1) AND (purpose <> 'notice' OR state NOT IN ('sent', 'not_sent'))
                 ORDER BY drafted_at DESC LIMIT $2) latest
             ORDER BY drafted_at",
        );
        Ok(query
            .bind(states.iter().map(ToString::to_string).collect::<Vec<_>>())
            .bind(limit)
            .fetch_all(&self.pool)
            .await?)
    }

    /// Those of the item, and of all that are merged into it.
    pub async fn letters_about(&self, item: &ItemId) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT letters.id FROM family($1) kin JOIN letters ON item = kin.id ORDER BY drafted_at",
        );
        Ok(query.bind(&item.0).fetch_all(&self.pool).await?)
    }

    /// At most two, which is enough to tell that a prefix is ambiguous.
    pub async fn letters_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM letters WHERE id >= $1 AND id < $1 || '~' LIMIT 2");
        Ok(query.bind(storable(prefix)).fetch_all(&self.pool).await?)
    }

    /// Each with its version.
    pub async fn due_letters(&self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as(
            "SELECT id, version FROM letters
             WHERE state = 'draft' AND due_at_uptime <= (SELECT seconds FROM uptime) OR state = 'deferred' AND retry_at <= now()
             ORDER BY drafted_at LIMIT 100",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// The position of each reporter's first signal, in the item and in all that are merged into it.
    pub async fn first_signals(&self, item: &ItemId) -> Result<Vec<Position>> {
        let query =
            sqlx::query_scalar("SELECT position FROM family($1) kin JOIN reporters ON item = kin.id ORDER BY position");
        Ok(query.bind(&item.0).fetch_all(&self.pool).await?)
    }

    /// The latest items that this reporter has reported.
    pub async fn items_reported_by(&self, name: &str, limit: i64) -> Result<Vec<ItemId>> {
        let query = sqlx::query_scalar("SELECT item FROM reporters WHERE name = $1 ORDER BY position DESC LIMIT $2");
        Ok(query.bind(storable(name)).bind(limit).fetch_all(&self.pool).await?.into_iter().map(ItemId).collect())
    }

    /// In whole seconds, rounded up.
    pub async fn uptime(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT ceil(seconds)::bigint FROM uptime").fetch_one(&self.pool).await?)
    }

    /// Adds the time since any process last did this, unless that is longer than `at_most`.
    pub async fn count_uptime(&self, at_most: Duration) -> Result<()> {
        let query = sqlx::query(
            "UPDATE uptime SET counted_to = now(), seconds = seconds
                 + CASE WHEN counted_to BETWEEN now() - $1 AND now() THEN extract(epoch FROM now() - counted_to) ELSE 0 END",
        );
        Ok(query.bind(at_most).execute(&self.pool).await.map(drop)?)
    }
}

pub(crate) async fn refold(db: &mut PgConnection, stream: &Stream, up_to: Position) -> Result<()> {
    let query = sqlx::query_as("SELECT * FROM events WHERE stream = $1 AND position <= $2 ORDER BY version");
    let Some(letter) = Letter::from_records(&decode_all(query.bind(&stream.0).bind(up_to).fetch_all(&mut *db).await?)?)
    else {
        return Ok(());
    };
    sqlx::query(
        "INSERT INTO letters VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (id) DO UPDATE SET drafted_at = $2, version = $3, item = $4, state = $6, due_at_uptime = $7, retry_at = $8",
    )
    .bind(&letter.id)
    .bind(letter.drafted_at)
    .bind(letter.version)
    .bind(letter.drafted.about.as_ref().map(|about| &about.item.0))
    .bind(letter.drafted.purpose.to_string())
    .bind(letter.state.to_string())
    .bind(letter.due_at_uptime)
    .bind(letter.retry_at)
    .execute(db)
    .await?;
    Ok(())
}
