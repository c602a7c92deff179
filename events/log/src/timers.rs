use anyhow::Result;
use roost_events::{Event, Record, Stream, Time};

use crate::Log;

#[derive(sqlx::FromRow)]
pub struct Timer {
    pub job: i64,
    /// Firing expects this version of the job, so any number of replicas fire a timer once.
    pub version: i64,
    pub trace: String,
}

impl Log {
    /// The slot that a schedule last fired for, and the version of its stream.
    pub async fn last_slot(&self, stream: &Stream) -> Result<(Option<Time>, i64)> {
        Ok(match self.last(stream).await? {
            Some(Record { event: Event::ScheduleFired(fired), version, .. }) => (Some(fired.slot), version),
            _ => (None, 0),
        })
    }

    pub async fn earliest_timer(&self) -> Result<Option<Time>> {
        Ok(sqlx::query_scalar("SELECT min(due) FROM timers").fetch_one(&self.pool).await?)
    }

    /// Timers that are due, and for each counter with room the job of the oldest item.
    ///
    /// That job is held back while fetch has yet to handle an earlier waking, or one free slot would wake them all.
    pub async fn due_timers(&self, limit: i64) -> Result<Vec<Timer>> {
        let query = sqlx::query_as(
            "(SELECT job, version, trace FROM timers WHERE due <= now() ORDER BY due, job LIMIT $1)
             UNION
             (SELECT DISTINCT ON (counter) job, version, trace FROM timers JOIN counters ON name = counter
              WHERE at_most >= value AND NOT EXISTS (
                  SELECT FROM work WHERE redeliveries = 0 AND stage = 'fetch'
                  AND (SELECT kind FROM events WHERE position = work.position) = 'job.woken')
              ORDER BY counter, seniority)
             ORDER BY job",
        );
        Ok(query.bind(limit).fetch_all(&self.pool).await?)
    }
}
