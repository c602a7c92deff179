use std::collections::BTreeSet;

use anyhow::{Context, Result};
use roost_events::item::Item;
use roost_events::job::{Counter, Job};
use roost_events::landing::{Gates, Switches};
use roost_events::{BlobRef, ItemId, JobId, Position, Record, StoredEvent, Stream};

use crate::Log;
use crate::lookup::by_key;
use crate::stored::{EventRow, decode_all};

impl Log {
    pub async fn head(&self) -> Result<Position> {
        Ok(sqlx::query_scalar("SELECT position FROM head").fetch_one(&self.pool).await?)
    }

    pub async fn record(&self, position: Position) -> Result<Record> {
        let query = by_key!("SELECT * FROM events WHERE position = wanted::bigint");
        let mut found = decode_all(self.look_up(query, vec![position.to_string()]).await?)?;
        found.pop().with_context(|| format!("there is no event {position}"))
    }

    pub async fn stream(&self, stream: &Stream) -> Result<Vec<Record>> {
        let query = by_key!("SELECT * FROM events WHERE stream = wanted ORDER BY version");
        decode_all(self.look_up(query, vec![stream.0.clone()]).await?)
    }

    /// The end of a stream, newest first.
    pub async fn latest(&self, stream: &Stream, limit: i64) -> Result<Vec<Record>> {
        let query = sqlx::query_as("SELECT * FROM events WHERE stream = $1 ORDER BY version DESC LIMIT $2");
        decode_all(query.bind(&stream.0).bind(limit).fetch_all(&self.pool).await?)
    }

    pub async fn last(&self, stream: &Stream) -> Result<Option<Record>> {
        Ok(self.last_of_each(std::slice::from_ref(stream)).await?.pop())
    }

    /// The last event of each of these streams that has one.
    pub async fn last_of_each(&self, streams: &[Stream]) -> Result<Vec<Record>> {
        let query = by_key!("SELECT * FROM events WHERE stream = wanted ORDER BY version DESC LIMIT 1");
        decode_all(self.look_up(query, streams.iter().map(|stream| stream.0.clone()).collect()).await?)
    }

    /// The last event of each stream whose name starts like this.
    pub async fn last_under(&self, start: &str, limit: i64) -> Result<Vec<Record>> {
        let query = sqlx::query_as(
            "SELECT DISTINCT ON (stream) * FROM events WHERE stream > $1 AND stream < $1 || '~' ORDER BY stream DESC, version DESC LIMIT $2",
        );
        decode_all(query.bind(start).bind(limit).fetch_all(&self.pool).await?)
    }

    pub async fn version(&self, stream: &Stream) -> Result<i64> {
        let query = by_key!("SELECT version FROM events WHERE stream = wanted ORDER BY version DESC LIMIT 1");
        Ok(self.look_up(query, vec![stream.0.clone()]).await?.pop().map_or(0, |(version,)| version))
    }

    pub async fn item(&self, id: &ItemId) -> Result<Item> {
        Item::from_records(&self.stream(&Stream::item(id)).await?).with_context(|| format!("there is no item {id}"))
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        let query = by_key!("SELECT * FROM job_events(wanted::bigint)");
        let job = job_in(&mut decode_all(self.look_up(query, vec![id.0.to_string()]).await?)?);
        job.filter(|job| job.id == id).with_context(|| format!("there is no job {}", id.0))
    }

    /// `None` for a routine's job.
    pub async fn owner_of(&self, job: &Job) -> Result<Option<Item>> {
        let Some(id) = job.owner.item_id() else { return Ok(None) };
        self.item(&id).await.map(Some)
    }

    /// The events of an item, its conversation and their jobs, in the log's order. Signals, which may be thousands, are left out.
    pub async fn history(&self, id: &ItemId) -> Result<Vec<Record>> {
        let query = sqlx::query_as(
            "SELECT * FROM events WHERE stream = ANY(
                 $1::text[] || ARRAY(SELECT 'job/' || position FROM events WHERE stream = ANY($1) AND kind = 'job.requested'))
             ORDER BY position",
        );
        decode_all(query.bind([Stream::item(id).0, Stream::conversation(id).0]).fetch_all(&self.pool).await?)
    }

    /// Stream by stream.
    pub async fn streams_until(&self, streams: &[Stream], until: Position) -> Result<Vec<Record>> {
        let query =
            sqlx::query_as("SELECT * FROM events WHERE stream = ANY($1) AND position <= $2 ORDER BY stream, version");
        let names: Vec<_> = streams.iter().map(|stream| stream.0.as_str()).collect();
        decode_all(query.bind(names).bind(until).persistent(false).fetch_all(&self.pool).await?)
    }

    pub async fn positions_in(&self, stream: &Stream, until: Position) -> Result<Vec<Position>> {
        let query =
            sqlx::query_scalar("SELECT position FROM events WHERE stream = $1 AND position <= $2 ORDER BY version");
        Ok(query.bind(&stream.0).bind(until).fetch_all(&self.pool).await?)
    }

    /// All that bears on an item: its own events and those of its duplicates, their signals, jobs and letters, and the switches.
    pub async fn case_of(&self, id: &ItemId, until: Position) -> Result<Vec<Position>> {
        let query = sqlx::query_scalar(
            "WITH kin AS (SELECT ARRAY(SELECT id FROM family($1)) AS ids),
             owners AS (SELECT ARRAY(SELECT start || id FROM kin, unnest(ids) id, unnest('{item/,conversation/}'::text[]) start) AS streams)
             SELECT position FROM events WHERE position <= $2 AND stream = ANY(
                 (SELECT streams FROM owners) || 'switches'::text
                 || ARRAY(SELECT 'signals/' || id FROM kin, unnest(ids) id)
                 || ARRAY(SELECT 'letter/' || id FROM letters WHERE item = ANY((SELECT ids FROM kin)::text[]))
                 || ARRAY(SELECT 'job/' || position FROM events WHERE stream = ANY((SELECT streams FROM owners)::text[]) AND kind = 'job.requested'))
             ORDER BY position + 0",
        );
        Ok(query.bind(&id.0).bind(until).fetch_all(&self.pool).await?)
    }

    pub async fn events_at(&self, positions: &[Position]) -> Result<Vec<StoredEvent>> {
        let query = sqlx::query_as::<_, EventRow>("SELECT * FROM events WHERE position = ANY($1) ORDER BY position");
        Ok(query.bind(positions).fetch_all(&self.pool).await?.into_iter().map(|row| row.0).collect())
    }

    /// The versions of the erasures that took any of these.
    pub async fn erasures_of(&self, blobs: &[BlobRef]) -> Result<Vec<i64>> {
        let query = by_key!("SELECT erasure FROM erased WHERE id = decode(wanted, 'hex')");
        let found = self.look_up(query, blobs.iter().map(|blob| hex::encode(blob.id)).collect()).await?;
        Ok(BTreeSet::from_iter(found).into_iter().map(|(erasure,)| erasure).collect())
    }

    pub async fn switches(&self) -> Result<Switches> {
        self.stream(&Stream::switches()).await.map(Switches)
    }

    pub async fn gates(&self, project: &str) -> Result<Gates> {
        Ok(Gates::from_records(&self.stream(&Stream::gates(project)).await?))
    }

    pub async fn counter(&self, counter: Counter) -> Result<i64> {
        let query = by_key!("SELECT value FROM counters WHERE name = wanted");
        Ok(self.look_up(query, vec![counter.name()]).await?.pop().map_or(0, |(value,)| value))
    }
}

/// From what the SQL function `job_events` gives.
pub(crate) fn job_in(records: &mut [Record]) -> Option<Job> {
    records.sort_by_key(|record| record.position);
    let mut job = Job::requested(records.first()?)?;
    records[1..].iter().for_each(|record| job.fold(record));
    Some(job)
}
