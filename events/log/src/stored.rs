//! Rows of `events`, and passes over all of them.

use anyhow::Result;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use roost_events::{Position, Record, StoredEvent};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgConnection, PgExecutor, Row};

use crate::Log;

const BATCH: i64 = 5000;

/// The first columns of a row are those of `events`, in their order, so their types need no check.
pub struct EventRow(pub StoredEvent);

impl FromRow<'_, PgRow> for EventRow {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self(StoredEvent {
            position: row.try_get_unchecked(0)?,
            stream: row.try_get_unchecked(1)?,
            version: row.try_get_unchecked(2)?,
            kind: row.try_get_unchecked(3)?,
            schema: row.try_get_unchecked(4)?,
            time: row.try_get_unchecked(5)?,
            actor: row.try_get_unchecked(6)?,
            cause: row.try_get_unchecked(7)?,
            trace: row.try_get_unchecked(8)?,
            payload: row.try_get_unchecked(9)?,
            hash: row.try_get_unchecked(10)?,
        }))
    }
}

pub(crate) fn decode_all(rows: Vec<EventRow>) -> Result<Vec<Record>> {
    rows.into_iter().map(|row| Ok(row.0.decode()?)).collect()
}

pub(crate) async fn events_after(db: impl PgExecutor<'_>, after: Position, limit: i64) -> Result<Vec<StoredEvent>> {
    let query = sqlx::query_as::<_, EventRow>(
        "SELECT * FROM events WHERE position > $1 AND position <= $1 + $2 ORDER BY position",
    );
    Ok(query.bind(after).bind(limit).fetch_all(db).await?.into_iter().map(|row| row.0).collect())
}

impl Log {
    /// What there is of the next `limit` positions.
    pub async fn events_after(&self, after: Position, limit: i64) -> Result<Vec<StoredEvent>> {
        events_after(&self.pool, after, limit).await
    }

    /// In batches, each with its last position.
    pub async fn batches(
        &self,
        after: Position,
        until: Position,
    ) -> Result<BoxStream<'static, Result<(Vec<StoredEvent>, Position)>>> {
        if until - after > BATCH {
            return Ok(batches_on(self.pool.acquire().await?.detach(), after, until, Ok).boxed());
        }
        let only = if until > after { Some(Ok((self.events_after(after, until - after).await?, until))) } else { None };
        Ok(futures::stream::iter(only).boxed())
    }
}

/// The next batch is read and prepared on another thread, while this one is worked on.
pub(crate) fn batches_on<T: Send + 'static>(
    mut db: PgConnection,
    after: Position,
    until: Position,
    mut prepare: impl FnMut(Vec<StoredEvent>) -> Result<T> + Send + 'static,
) -> impl Stream<Item = Result<(T, Position)>> + Unpin {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    tokio::spawn(async move {
        for start in (after..until).step_by(BATCH as usize) {
            let end = until.min(start + BATCH);
            let batch = events_after(&mut db, start, end - start).await.and_then(&mut prepare);
            if sender.send(batch.map(|batch| (batch, end))).await.is_err() {
                break;
            }
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

pub(crate) fn decode_all_stored(stored: Vec<StoredEvent>) -> Result<Vec<Record>> {
    stored.into_iter().map(|stored| Ok(stored.decode()?)).collect()
}
