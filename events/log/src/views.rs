//! Read models and timers: folds of the log, kept in tables.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::BoxFuture;
use roost_events::job::Wait;
use roost_events::{Event, Position, Record};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::ledger::{Tallies, Tally};
use crate::stored::{decode_all_stored, events_after};
use crate::{Log, letters};

const BATCH: i64 = 2000;

/// Every table that is a fold of the log.
pub(crate) const TABLES: &[&str] =
    &["items", "timers", "reporters", "unreadable", "letters", "words", "runs", "tallies"];

impl Log {
    /// Brings the read models up to the head. A reader that calls this first sees its own writes.
    // Boxed, or every crate that calls it would hold a copy of the projection.
    pub fn catch_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let behind = "SELECT head.position FROM head, views_cursor WHERE views_cursor.position < head.position";
            let Some(head) = sqlx::query_scalar::<_, Position>(behind).fetch_optional(&self.pool).await? else {
                return Ok(());
            };
            // In a task of its own, because a cancelled `begin` can hand an open transaction back to the pool.
            let log = self.clone();
            tokio::spawn(async move {
                loop {
                    let mut transaction = log.pool.begin().await?;
                    let reached = log.project_next(&mut transaction, head).await?;
                    transaction.commit().await?;
                    if reached >= head {
                        return Ok(());
                    }
                }
            })
            .await?
        })
    }

    /// Holds the cursor's lock until the transaction ends, so that any process may do this.
    async fn project_next(&self, db: &mut PgConnection, head: Position) -> Result<Position> {
        let cursor = sqlx::query_scalar("SELECT position FROM views_cursor FOR UPDATE").fetch_one(&mut *db).await?;
        let records = decode_all_stored(events_after(&mut *db, cursor, BATCH).await?)?;
        anyhow::ensure!(
            cursor >= head || !records.is_empty(),
            "the log lacks event {}: run `roost replay`",
            cursor + 1
        );
        let reached = records.last().map_or(cursor, |record| record.position);
        self.project(db, records).await?;
        sqlx::query("UPDATE views_cursor SET position = $1").bind(reached).execute(db).await?;
        Ok(reached)
    }

    pub(crate) async fn project(&self, db: &mut PgConnection, records: Vec<Record>) -> Result<()> {
        let (mut tallies, mut changed_letters) = (Tallies::default(), BTreeMap::new());
        for record in &records {
            match (&record.event, record.stream.letter_id()) {
                (_, Some(id)) => _ = changed_letters.insert(id, record),
                (Event::JobPrepared(prepared), _) => {
                    prepared.lessons.iter().for_each(|used| tallies.add(record.time, Tally::LessonUses, used.lesson, 1))
                }
                _ => project_other_event(db, record).await?,
            }
        }
        for last in changed_letters.into_values() {
            letters::refold(db, &last.stream, last.position).await?;
        }
        let costs = tallies.add_attempts(db, &records).await?;
        self.project_items(db, records, costs, &mut tallies).await?;
        tallies.store(db).await
    }
}

async fn project_other_event(db: &mut PgConnection, record: &Record) -> Result<()> {
    let job = record.stream.job_id().map(|job| job.0);
    let statement = match &record.event {
        Event::JobWaiting(waiting) => {
            let (counter, at_most) = match waiting.reason {
                Wait::Room { counter, at_most } => (Some(counter.name()), Some(at_most)),
                _ => (None, None),
            };
            sqlx::query(
                "INSERT INTO timers
                 SELECT $1, substring(stream FROM '^(?:item|conversation)/(.*)'), position, $2, $3, $4, $5, $6, $7 FROM events
                 WHERE version = 1 AND stream = (SELECT stream FROM events WHERE position = $1)",
            )
            .bind(job)
            .bind(record.version)
            .bind(&record.trace)
            .bind(Json(waiting.reason))
            .bind(waiting.until)
            .bind(counter)
            .bind(at_most)
        }
        Event::JobWoken(_) => sqlx::query("DELETE FROM timers WHERE job = $1").bind(job),
        Event::ScheduleFired(fired) => sqlx::query("UPDATE timers SET due = least(due, $1) WHERE reason = $2")
            .bind(record.time)
            .bind(Json(Wait::Schedule(fired.name))),
        Event::DeliverySetAside(delivery) if delivery.unreadable => {
            sqlx::query("INSERT INTO unreadable VALUES ($1)").bind(record.position)
        }
        Event::DeliveryReread(reread) => {
            sqlx::query("DELETE FROM unreadable WHERE position = $1").bind(reread.position)
        }
        Event::SwitchTurnedOn(turned) => sqlx::query("UPDATE timers SET due = least(due, $1) WHERE reason = $2")
            .bind(record.time)
            .bind(Json(Wait::Switch(turned.switch))),
        Event::ConfigurationChanged(_) => sqlx::query("UPDATE timers SET due = least(due, $1)").bind(record.time),
        _ => return Ok(()),
    };
    Ok(statement.execute(db).await.map(drop)?)
}
