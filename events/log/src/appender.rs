//! Commits, as the SQL function `append` takes them.

use anyhow::{Result, bail};
use sqlx::PgConnection;

use crate::batcher::Request;
use crate::distinct::Distinct;
use crate::{Commit, INLINE_BLOB_BYTES, Log, Verdict};

impl Log {
    /// An error means that the commit's fate is unknown. Its key, receipt or expected version makes a repeat safe.
    pub async fn append(&self, mut commit: Commit) -> Result<Verdict> {
        let large: Vec<_> = commit.blobs.extract_if(.., |blob| blob.reference.size > INLINE_BLOB_BYTES).collect();
        for blob in large {
            self.store.put(blob).await?;
        }
        let draws = commit.draws();
        let (verdict, detail) = self.appends.ask(commit).await?;
        Ok(match (verdict.as_str(), detail) {
            ("appended", Some(position)) => Verdict::Appended(position),
            ("duplicate", _) => Verdict::Duplicate,
            ("conflict", _) => Verdict::Conflict,
            ("over_limit", Some(index)) => Verdict::OverLimit(draws[index as usize]),
            _ => bail!("this database login may not append that commit ({verdict})"),
        })
    }
}

impl Request for Commit {
    type Answer = (String, Option<i64>);

    async fn answer_all(db: &mut PgConnection, commits: Vec<Self>) -> Result<Vec<Self::Answer>> {
        let mut batch = Batch::default();
        commits.into_iter().for_each(|commit| batch.add(commit));
        let Batch { streams, counters, commits, events, blobs } = batch;
        let query = sqlx::query_as("SELECT * FROM append($1, $2, $3, $4, $5)");
        Ok(query
            .bind(streams.values)
            .bind(counters.values)
            .bind(commits)
            .bind(events)
            .bind(blobs)
            .fetch_all(db)
            .await?)
    }
}

#[derive(Default)]
struct Batch {
    streams: Distinct<String>,
    counters: Distinct<String>,
    commits: Vec<CommitRequest>,
    events: Vec<NewEvent>,
    blobs: Vec<NewBlob>,
}

impl Batch {
    fn add(&mut self, commit: Commit) {
        let draws = Vec::from_iter(commit.draws().into_iter().map(|draw| Draw {
            counter: self.counters.place_of(draw.counter.name()),
            amount: draw.amount,
            at_most: draw.limit,
        }));
        let Commit { actor, trace, key, cause, receipt, expects, events, blobs } = commit;
        let expects = Vec::from_iter(
            expects
                .into_iter()
                .map(|(stream, version)| Expectation { stream: self.streams.place_of(stream.0), version }),
        );
        let mut first_key = key.clone();
        self.events.extend(events.into_iter().map(|(stream, event)| {
            let (kind, schema) = event.kind();
            NewEvent {
                stream: self.streams.place_of(stream.0),
                kind: kind.into(),
                schema,
                actor: actor.clone(),
                cause,
                trace: trace.clone(),
                payload: event.encode(),
                key: first_key.take(),
                stage: event.handler().map(|stage| stage.to_string()),
            }
        }));
        self.commits.push(CommitRequest {
            key,
            receipt: cause.filter(|_| receipt),
            last_event: self.events.len() as i32,
            expects: (!expects.is_empty()).then_some(expects),
            draws: (!draws.is_empty()).then_some(draws),
        });
        let commit = self.commits.len() as i32;
        self.blobs.extend(blobs.into_iter().map(|blob| NewBlob {
            commit,
            id: blob.reference.id.into(),
            bytes: blob.bytes,
        }));
    }
}

#[derive(sqlx::Type)]
#[sqlx(type_name = "commit_request")]
struct CommitRequest {
    key: Option<String>,
    receipt: Option<i64>,
    last_event: i32,
    expects: Option<Vec<Expectation>>,
    draws: Option<Vec<Draw>>,
}

#[derive(sqlx::Type)]
#[sqlx(type_name = "expectation")]
struct Expectation {
    stream: i32,
    version: i64,
}

#[derive(sqlx::Type)]
#[sqlx(type_name = "draw")]
struct Draw {
    counter: i32,
    amount: i64,
    at_most: Option<i64>,
}

#[derive(sqlx::Type)]
#[sqlx(type_name = "new_event")]
struct NewEvent {
    stream: i32,
    kind: String,
    schema: i16,
    actor: String,
    cause: Option<i64>,
    trace: String,
    payload: Vec<u8>,
    key: Option<String>,
    stage: Option<String>,
}

#[derive(sqlx::Type)]
#[sqlx(type_name = "new_blob")]
struct NewBlob {
    commit: i32,
    id: Vec<u8>,
    bytes: Vec<u8>,
}
