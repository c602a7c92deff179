//! Events that still lack their receipt.

use std::time::Duration;

use anyhow::Result;
use roost_events::job::{Heartbeat, Job};
use roost_events::{Position, Record, Role};
use subtle::ConstantTimeEq;

use crate::Log;
use crate::lookup::by_key;
use crate::read::job_in;
use crate::stored::{EventRow, decode_all};

/// What the relay puts on the bus.
#[derive(sqlx::FromRow)]
pub struct Pointer {
    pub position: Position,
    #[sqlx(try_from = "&'a str")]
    pub stage: Role,
    pub token: String,
    pub trace: String,
}

#[derive(sqlx::FromRow)]
pub struct OpenWork {
    pub position: Position,
    #[sqlx(try_from = "&'a str")]
    pub stage: Role,
    pub error: Option<String>,
    pub parked: bool,
    pub doing: Option<String>,
}

#[derive(sqlx::FromRow)]
pub struct Load {
    #[sqlx(try_from = "&'a str")]
    pub stage: Role,
    pub open: i64,
    pub parked: i64,
    /// Claimed by a worker that has been heard from lately.
    pub running: i64,
    /// When the oldest of the others arose.
    pub waiting_since: Option<roost_events::Time>,
}

pub struct Owed {
    pub record: Record,
    /// The one that it requests or belongs to.
    pub job: Option<Job>,
}

#[derive(sqlx::FromRow)]
pub struct Lease {
    token: String,
    now: roost_events::Time,
    pub tool_calls: i32,
    pub seen_at: Option<roost_events::Time>,
}

#[derive(sqlx::FromRow)]
struct OwedEvent {
    #[sqlx(flatten)]
    event: EventRow,
    #[sqlx(try_from = "&'a str")]
    stage: Role,
}

#[derive(sqlx::FromRow)]
struct LeasedEvent {
    #[sqlx(flatten)]
    event: EventRow,
    #[sqlx(flatten)]
    lease: Lease,
}

impl Owed {
    fn among(rows: Vec<EventRow>, position: Position) -> Result<Option<Self>> {
        let mut records = decode_all(rows)?;
        let job = job_in(&mut records);
        Ok(records.into_iter().find(|record| record.position == position).map(|record| Self { record, job }))
    }
}

impl Lease {
    /// By the database's clock, which also dated the heartbeat.
    pub fn was_renewed_within(&self, length: Duration) -> bool {
        self.seen_at.is_some_and(|seen_at| seen_at + length > self.now)
    }
}

impl Log {
    /// The limit in the query below.
    pub const POINTERS_AT_ONCE: usize = 1000;

    pub async fn pointers(&self, after: Position) -> Result<Vec<Pointer>> {
        // Not a join, which Postgres may plan as a merge that reads the log from its start.
        let query = by_key!(
            "SELECT position, stage, token, (SELECT trace FROM events WHERE position = work.position) FROM work
             WHERE position > wanted::bigint AND NOT parked ORDER BY position LIMIT 1000"
        );
        self.look_up(query, vec![after.to_string()]).await
    }

    /// All that is not parked, each with its event's stream.
    pub async fn open_positions(&self) -> Result<Vec<(Position, String)>> {
        let query = sqlx::query_as(
            "SELECT position, (SELECT stream FROM events WHERE position = work.position) FROM work WHERE NOT parked",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Whether the login of a stage that works on the log is connected.
    pub async fn has_workers(&self) -> Result<bool> {
        let query = sqlx::query(
            "SELECT FROM pg_stat_activity JOIN rights ON login = usename WHERE may LIKE 'receipt:%' AND datname = current_database() LIMIT 1",
        );
        Ok(query.fetch_optional(&self.pool).await?.is_some())
    }

    pub async fn count_open(&self, stage: Role, up_to: Position) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT count(*) FROM work WHERE stage = $1 AND position <= $2 AND NOT parked");
        Ok(query.bind(stage.to_string()).bind(up_to).fetch_one(&self.pool).await?)
    }

    pub async fn open_work(&self, among: &[Position]) -> Result<Vec<OpenWork>> {
        let query = sqlx::query_as(
            "SELECT position, stage, error, parked, doing FROM work WHERE position = ANY($1) ORDER BY position",
        );
        Ok(query.bind(among).fetch_all(&self.pool).await?)
    }

    pub async fn failing_work(&self, limit: i64) -> Result<Vec<OpenWork>> {
        let query = sqlx::query_as(
            "SELECT position, stage, error, parked, doing FROM work WHERE parked OR error IS NOT NULL ORDER BY position LIMIT $1",
        );
        Ok(query.bind(limit).fetch_all(&self.pool).await?)
    }

    /// Of each stage that has open work.
    pub async fn loads(&self) -> Result<Vec<Load>> {
        let query = sqlx::query_as(
            "SELECT stage, open, parked, running, (SELECT time FROM events WHERE position = oldest) AS waiting_since FROM (
                 SELECT stage, count(*) AS open, count(*) FILTER (WHERE parked) AS parked,
                        count(*) FILTER (WHERE is_running) AS running,
                        min(position) FILTER (WHERE NOT is_running AND NOT parked) AS oldest
                 FROM (SELECT stage, position, parked, coalesce(seen_at > now() - interval '10 s', false) AS is_running FROM work) all_work
                 GROUP BY stage) by_stage",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// What each running attempt is doing, by the stream that wants it done.
    pub async fn progress(&self) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as(
            "SELECT (SELECT stream FROM events WHERE position =
                 (SELECT substring(stream FROM 5)::bigint FROM events WHERE position = work.position)), doing
             FROM work WHERE doing <> '' ORDER BY position",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Checks a message from the bus against the log: the event, if this stage really owes it a receipt.
    pub async fn owed(&self, stage: Role, position: Position) -> Result<Option<Owed>> {
        let query = by_key!(
            "SELECT found.*, stage FROM work, job_events(work.position) found WHERE work.position = wanted::bigint AND NOT parked"
        );
        let rows = self.look_up::<OwedEvent>(query, vec![position.to_string()]).await?.into_iter();
        Owed::among(rows.filter(|row| row.stage == stage).map(|row| row.event).collect(), position)
    }

    /// Counted before the handler runs, so that one that kills its process is counted too.
    pub async fn count_redelivery(&self, position: Position) -> Result<()> {
        let query = sqlx::query("UPDATE work SET redeliveries = redeliveries + 1 WHERE position = $1");
        Ok(query.bind(position).execute(&self.pool).await.map(drop)?)
    }

    pub async fn note_error(&self, position: Position, error: &str) -> Result<()> {
        let query = sqlx::query("UPDATE work SET error = $2 WHERE position = $1");
        Ok(query.bind(position).bind(storable(error)).execute(&self.pool).await.map(drop)?)
    }

    pub async fn park_failing(&self, redeliveries: i32) -> Result<Vec<OpenWork>> {
        let query = sqlx::query_as(
            "UPDATE work SET parked = true WHERE redeliveries >= $1 AND NOT parked
             RETURNING position, stage, error, parked, doing",
        );
        Ok(query.bind(redeliveries).fetch_all(&self.pool).await?)
    }

    /// The sweep then finds that the bus lacks them.
    pub async fn unpark(&self) -> Result<Vec<Position>> {
        let query =
            sqlx::query_scalar("UPDATE work SET parked = false, redeliveries = 0 WHERE parked RETURNING position");
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// `None` unless the token is that of an attempt that has not ended.
    pub async fn lease(&self, position: Position, token: &str) -> Result<Option<(Lease, Owed)>> {
        let query = by_key!(
            "SELECT found.*, token, now(), tool_calls, seen_at FROM work, job_events(work.position) found
             WHERE work.position = wanted::bigint AND stage IN ('agent', 'verify')"
        );
        let rows = self.look_up(query, vec![position.to_string()]).await?.into_iter();
        let (events, mut leases): (_, Vec<_>) = rows.map(|LeasedEvent { event, lease }| (event, lease)).unzip();
        match leases.pop_if(|lease| lease.token.as_bytes().ct_eq(token.as_bytes()).into()) {
            Some(lease) => Ok(Owed::among(events, position)?.map(|owed| (lease, owed))),
            None => Ok(None),
        }
    }

    pub async fn renew_lease(&self, position: Position, beat: &Heartbeat) -> Result<()> {
        let query =
            sqlx::query("UPDATE work SET seen_at = now(), doing = left($2, 200), tool_calls = $3 WHERE position = $1");
        let tool_calls = i32::try_from(beat.tool_calls).unwrap_or(i32::MAX);
        Ok(query.bind(position).bind(storable(&beat.doing)).bind(tool_calls).execute(&self.pool).await.map(drop)?)
    }
}

/// Postgres text cannot hold a NUL.
pub(crate) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
