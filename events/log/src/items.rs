//! Questions about items, answered from the read models. Call `catch_up` first to see the latest events.

use anyhow::Result;
use roost_events::item::{Item, Member, Need, State};
use roost_events::job::Wait;
use roost_events::landing::Obstacle;
use roost_events::signal::Signal;
use roost_events::{BlobRef, ItemId, Position, Record, Stream, Time, unpack};
use sqlx::types::Json;

use crate::lookup::by_key;
use crate::stored::decode_all;
use crate::work::storable;
use crate::{Commit, Log};

/// Signals, reporters and weight count those of the items that are merged into it.
#[derive(Debug, sqlx::FromRow)]
pub struct ItemRow {
    pub id: String,
    pub opened_at: Position,
    pub project: String,
    pub title: String,
    #[sqlx(try_from = "&'a str")]
    pub state: State,
    pub signals: i64,
    pub reporters: Vec<String>,
    pub weight: i64,
    pub merged: Vec<String>,
    pub merged_into: Option<String>,
    pub cost: i64,
    pub obstacle: Option<Json<Obstacle>>,
    pub pull: Option<i64>,
    pub waits_for: Option<Json<Wait>>,
    pub waits_until: Option<Time>,
    pub source: String,
    pub opened: Time,
    pub need: Option<Json<Need>>,
    pub scores: Json<Vec<(Member, u8)>>,
    pub is_request: bool,
}

/// The item that another is merged into in the end, or else that other item itself.
#[derive(Debug, sqlx::FromRow)]
pub struct Standing {
    pub id: String,
    #[sqlx(try_from = "&'a str")]
    pub state: State,
}

/// What an item was opened with.
pub struct Opening {
    pub id: ItemId,
    pub position: Position,
    pub time: Time,
    pub project: String,
    pub signal: Signal,
}

macro_rules! select_items {
    ($which:literal) => {
        concat!(
            "SELECT items.id, opened_at, project, title, state, merged_into, cost, obstacle, pull, kin.signals,
                    source, opened, need, scores, is_request,
                    array_remove(kin.ids, items.id) AS merged, people.*, timer.*
             FROM (SELECT * FROM items ", $which, ") items
             CROSS JOIN LATERAL (SELECT sum(signals)::bigint AS signals, array_agg(id ORDER BY id) AS ids FROM family(items.id)) kin
             CROSS JOIN LATERAL (
                 SELECT coalesce(array_agg(name ORDER BY position), '{}') AS reporters, coalesce(sum(weight), 0)::bigint AS weight
                 FROM (SELECT name, min(position) AS position, max(weight) AS weight FROM reporters
                       WHERE item = ANY(kin.ids) GROUP BY name) each_once) people
             LEFT JOIN LATERAL (
                 SELECT reason AS waits_for, due AS waits_until FROM timers WHERE item = items.id ORDER BY job DESC LIMIT 1
             ) timer ON true
             ORDER BY opened_at"
        )
    };
}

macro_rules! select_openings {
    ($which:literal) => {
        concat!("SELECT id, opened_at, (SELECT time FROM events WHERE position = opened_at), project, signal FROM items WHERE ", $which)
    };
}

impl Log {
    pub async fn items_after(&self, opened_at: Position, limit: i64) -> Result<Vec<ItemRow>> {
        let query =
            sqlx::query_as(select_items!("WHERE opened_at > $1 AND NOT same_crash ORDER BY opened_at LIMIT $2"));
        Ok(query.bind(opened_at).bind(limit).fetch_all(&self.pool).await?)
    }

    pub(crate) async fn items_with_ids(&self, ids: &[String]) -> Result<Vec<ItemRow>> {
        Ok(sqlx::query_as(select_items!("WHERE id = ANY($1)")).bind(ids).fetch_all(&self.pool).await?)
    }

    /// At most two, which is enough to tell that a prefix is ambiguous.
    pub async fn items_starting_with(&self, prefix: &str) -> Result<Vec<ItemRow>> {
        let query = sqlx::query_as(select_items!("WHERE id >= $1 AND id < $1 || '~' ORDER BY id LIMIT 2"));
        Ok(query.bind(storable(prefix)).fetch_all(&self.pool).await?)
    }

    /// The project's latest items in these states from before a position, newest first.
    pub async fn items_in(&self, project: &str, states: &[State], before: Position, limit: i64) -> Result<Vec<ItemId>> {
        // As a range of one index. Given equalities, the planner walks all items in the hope of an early match.
        let query = sqlx::query_scalar(
            "SELECT id FROM unnest($2::text[]) wanted, LATERAL (
                 SELECT id, opened_at FROM items
                 WHERE (state, project) >= (wanted, $1) AND (state, project, opened_at) < (wanted, $1, $3)
                 ORDER BY state DESC, project DESC, opened_at DESC LIMIT $4) found
             ORDER BY opened_at DESC LIMIT $4",
        );
        let states: Vec<_> = states.iter().map(State::to_string).collect();
        let ids = query.bind(project).bind(states).bind(before).bind(limit).fetch_all(&self.pool).await?;
        Ok(ids.into_iter().map(ItemId).collect())
    }

    /// Each with its project, oldest first.
    pub async fn items_landing(&self) -> Result<Vec<(String, String)>> {
        Ok(sqlx::query_as("SELECT id, project FROM items WHERE is_landing ORDER BY opened_at")
            .fetch_all(&self.pool)
            .await?)
    }

    /// The item, and all that are merged into it.
    pub async fn family(&self, id: &ItemId) -> Result<Vec<ItemId>> {
        let ids = sqlx::query_scalar("SELECT id FROM family($1)").bind(&id.0).fetch_all(&self.pool).await?;
        Ok(ids.into_iter().map(ItemId).collect())
    }

    pub async fn standing(&self, id: &ItemId) -> Result<Option<Standing>> {
        let query = by_key!(
            "WITH RECURSIVE chain AS (
                 SELECT id, state, merged_into FROM items WHERE id = wanted
                 UNION SELECT above.* FROM chain, LATERAL (SELECT id, state, merged_into FROM items WHERE id = chain.merged_into LIMIT 1) above)
             SELECT id, state FROM chain WHERE merged_into IS NULL"
        );
        Ok(self.look_up(query, vec![id.0.clone()]).await?.pop())
    }

    /// An item, then the one that it is merged into, and so on, from the log itself. The commit will hold only if none
    /// of them has changed, so that two merges at once cannot form a cycle.
    pub async fn chain_from(&self, id: &ItemId, commit: &mut Commit) -> Result<Vec<Item>> {
        let mut chain = vec![self.item(id).await?];
        while let Some(next) =
            chain.last().and_then(Item::merged_into).filter(|next| chain.iter().all(|item| item.id != **next))
        {
            chain.push(self.item(next).await?);
        }
        chain.iter().for_each(|item| commit.expect(Stream::item(&item.id), item.version));
        Ok(chain)
    }

    /// The signals of an item and of those merged into it, in the log's order: each one's first, and its latest.
    pub async fn signals_of(&self, id: &ItemId, latest: i64) -> Result<Vec<Record>> {
        let query = sqlx::query_as(
            "SELECT signal.* FROM (SELECT id FROM family($1) UNION SELECT $1) kin, LATERAL (
                 (SELECT * FROM events WHERE stream = 'signals/' || kin.id ORDER BY version DESC LIMIT $2)
                 UNION (SELECT * FROM events WHERE stream = 'signals/' || kin.id AND version = 1)) signal
             ORDER BY position",
        );
        decode_all(query.bind(&id.0).bind(latest).fetch_all(&self.pool).await?)
    }

    pub async fn openings_after(&self, position: Position, limit: i64) -> Result<Vec<Opening>> {
        let query = sqlx::query_as(select_openings!("opened_at > $1 ORDER BY opened_at LIMIT $2"));
        self.with_signals(query.bind(position).bind(limit).fetch_all(&self.pool).await?).await
    }

    pub async fn openings_at(&self, positions: &[Position]) -> Result<Vec<Opening>> {
        let query = sqlx::query_as(select_openings!("opened_at = ANY($1)"));
        self.with_signals(query.bind(positions).fetch_all(&self.pool).await?).await
    }

    async fn with_signals(&self, rows: Vec<(String, Position, Time, String, Vec<u8>)>) -> Result<Vec<Opening>> {
        let references = rows.iter().map(|row| unpack(&row.4)).collect::<Result<Vec<BlobRef>, _>>()?;
        let blobs = self.blobs(&references).await?.into_iter();
        let signals = blobs.map(|blob| blob.and_then(|bytes| unpack(&bytes).ok()).unwrap_or_default());
        let opening =
            |((id, position, time, project, _), signal)| Opening { id: ItemId(id), position, time, project, signal };
        Ok(rows.into_iter().zip(signals).map(opening).collect())
    }

    /// Each incident that still holds items, with how many.
    pub async fn incidents(&self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as("SELECT incident, count(*) FROM items WHERE incident IS NOT NULL GROUP BY incident");
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn held_in(&self, incident: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM items WHERE incident = $1 ORDER BY opened_at");
        Ok(query.bind(incident).fetch_all(&self.pool).await?)
    }

    /// Deliveries that could not be read and have not been since, newest first.
    pub async fn unreadable(&self, limit: i64) -> Result<Vec<Record>> {
        let query = sqlx::query_as(
            "SELECT events.* FROM unreadable JOIN events USING (position) ORDER BY position DESC LIMIT $1",
        );
        decode_all(query.bind(limit).fetch_all(&self.pool).await?)
    }
}
