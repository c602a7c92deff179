//! Rebuilds the read models from the first event, checking the hash links and the counters on the way.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use futures::TryStreamExt;
use roost_events::{Chain, Position};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, PgConnection};

use crate::Log;
use crate::stored::{batches_on, decode_all_stored};
use crate::views::TABLES;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Replayed {
    pub events: Position,
    /// The first event that is missing or whose hash link does not hold. Nothing is rebuilt from such a log.
    pub broken_at: Option<Position>,
    /// What differed between the live state and the log. Read models are now right; counters are only compared.
    pub differed: Vec<String>,
}

impl Log {
    /// Appends go on meanwhile. Readers see the old read models until the new ones are whole.
    pub async fn replay(&self) -> Result<Replayed> {
        let log = self.clone();
        tokio::spawn(async move {
            // Taken first: once the cursor is locked, the pool's others may all be waiting for it.
            let (reader, mut transaction) = (log.pool.acquire().await?.detach(), log.pool.begin().await?);
            let replayed = log.rebuild(reader, &mut transaction).await?;
            if replayed.broken_at.is_none() {
                transaction.commit().await?;
            }
            Ok(replayed)
        })
        .await?
    }

    async fn rebuild(&self, reader: PgConnection, db: &mut PgConnection) -> Result<Replayed> {
        let cursor: Position =
            sqlx::query_scalar("SELECT position FROM views_cursor FOR UPDATE").fetch_one(&mut *db).await?;
        let (head, sqlx::types::Json(mut unexplained)): (Position, sqlx::types::Json<BTreeMap<String, i64>>) =
            sqlx::query_as(
                "SELECT position, (SELECT coalesce(json_object_agg(name, value), '{}') FROM counters) FROM head",
            )
            .fetch_one(&mut *db)
            .await?;
        let live = fingerprints(db).await?;
        // Words are mended in place, since indexing them anew would take as long as all the rest.
        let emptying: String =
            TABLES.iter().filter(|table| **table != "words").map(|table| format!("DELETE FROM {table};")).collect();
        sqlx::raw_sql(AssertSqlSafe(emptying)).execute(&mut *db).await?;

        let (mut differed, mut chain, mut live) = (Vec::new(), Chain::default(), Some(live));
        let mut batches = batches_on(reader, 0, head, move |mut batch| {
            batch.truncate(batch.iter().take_while(|stored| chain.follow(stored).is_some()).count());
            Ok((decode_all_stored(batch)?, chain.position))
        });
        loop {
            let ((mut records, linked_to), end) = batches.try_next().await?.unwrap_or(((Vec::new(), head), head));
            if linked_to < end {
                return Ok(Replayed { events: head, broken_at: Some(linked_to + 1), differed });
            }
            let mut drawn = HashMap::<_, i64>::new();
            records
                .iter()
                .flat_map(|record| record.event.draws())
                .for_each(|draw| *drawn.entry(draw.counter).or_default() += draw.amount);
            drawn.into_iter().for_each(|(counter, amount)| *unexplained.entry(counter.name()).or_default() -= amount);
            // The live read models stand at the cursor, so that is where they are compared.
            if let Some(live) = live.take_if(|_| end >= cursor.min(head)) {
                let later = records.split_off(records.partition_point(|record| record.position <= cursor));
                self.project(db, std::mem::replace(&mut records, later)).await?;
                sqlx::query("DELETE FROM words WHERE NOT EXISTS (SELECT FROM items WHERE opened_at = words.opened_at)")
                    .execute(&mut *db)
                    .await?;
                let rebuilt = fingerprints(db).await?;
                differed.extend(live.into_iter().filter(|table| !rebuilt.contains(table)).map(|(name, _)| name));
            }
            self.project(db, records).await?;
            if end == head {
                break;
            }
        }
        sqlx::query("UPDATE views_cursor SET position = $1").bind(head).execute(db).await?;
        differed
            .extend(unexplained.into_iter().filter(|(_, rest)| *rest != 0).map(|(name, _)| format!("counter {name}")));
        Ok(Replayed { events: head, broken_at: None, differed })
    }
}

async fn fingerprints(db: &mut PgConnection) -> Result<Vec<(String, Option<String>)>> {
    let sum = |table| format!("SELECT '{table}', sum(hashtextextended({table}::text, 0))::text FROM {table}");
    let sums: Vec<_> = TABLES.iter().map(sum).collect();
    Ok(sqlx::query_as(AssertSqlSafe(sums.join(" UNION ALL "))).fetch_all(db).await?)
}
