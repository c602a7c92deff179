//! Asks sources for what their hooks did not bring. Reading something twice is harmless, so each poll overlaps the last.

mod issues;
mod mailbox;
mod sentry;

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_events::system::{ImportAsked, Round, SourcePolled};
use roost_events::{Event, Role, Stream, Time};
use roost_log::Commit;
use roost_services::imap::Mark;
use roost_stages::Context;
use serde::{Deserialize, Serialize};

use crate::{Filed, Filing, Reading};

/// Sources take a while to list what they have, and their clocks differ from ours.
const OVERLAP: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Serialize, Deserialize)]
struct Cursor {
    /// What is older is backlog.
    connected: Time,
    /// When the last whole poll began.
    polled: Time,
    /// By folder.
    marks: BTreeMap<String, Mark>,
}

struct Poll<'a> {
    context: &'a Context,
    cursor: Cursor,
    import: Option<&'a ImportAsked>,
    found: u32,
}

pub async fn poll(context: &Context, round: &Round, asked_at: Time, commit: &mut Commit) -> Result<()> {
    let stream = Stream::polls(round);
    let cursor = match context.log.last(&stream).await?.map(|last| last.event) {
        Some(Event::SourcePolled(last)) => roost_events::unpack(&context.log.blob(&last.cursor).await?)?,
        _ => Cursor::at(asked_at),
    };
    let polled = Poll { context, cursor, import: None, found: 0 }.run(round, commit).await;
    commit.push(stream, polled);
    Ok(())
}

pub async fn import(context: &Context, asked: &ImportAsked, commit: &mut Commit) -> SourcePolled {
    Poll { context, cursor: Cursor::at(asked.since), import: Some(asked), found: 0 }.run(&asked.round, commit).await
}

impl Cursor {
    fn at(time: Time) -> Self {
        Self { connected: time, polled: time, marks: BTreeMap::new() }
    }

    fn since(&self) -> Time {
        self.connected.max(self.polled - OVERLAP)
    }
}

impl Poll<'_> {
    /// A source's failure is recorded for `roost status`, and the next poll covers the gap.
    async fn run(mut self, round: &Round, commit: &mut Commit) -> SourcePolled {
        let began = Utc::now();
        let outcome = match round {
            Round::Sentry => self.sentry().await,
            Round::Mailbox(name) => self.mailbox(name).await,
            Round::Issues(project) => self.issues(project).await,
            other => Err(anyhow::anyhow!("{other} is no source")),
        };
        if outcome.is_ok() {
            self.cursor.polled = began;
        }
        let error = outcome.err().map(|error| commit.blob(format!("{error:#}")));
        SourcePolled { cursor: commit.value(&self.cursor), found: self.found, error }
    }

    fn is_counting(&self) -> bool {
        self.import.is_some_and(|import| import.count_only)
    }

    fn is_backlog(&self, began: Option<Time>) -> bool {
        self.import.is_none() && began.is_some_and(|began| began.timestamp() < self.cursor.connected.timestamp())
    }

    /// Whether to read a problem in full. A count needs only to know that it would be a new item.
    async fn wants(&mut self, project: &str, reading: &Reading, may_open: bool) -> Result<bool> {
        let is_known = self.context.log.version(&Stream::item(&reading.item_in(project))).await? > 0;
        if self.is_counting() {
            self.found += u32::from(may_open && !is_known);
            return Ok(false);
        }
        Ok(is_known || may_open)
    }

    async fn file(&mut self, project: &str, readings: Vec<Reading>) -> Result<()> {
        let (actor, imported) = (&Role::Fetch.to_string(), self.import.is_some());
        for reading in readings {
            let filing = Filing { actor, config: &self.context.config, project, reading, order: None, imported };
            self.found += u32::from(matches!(filing.file(&self.context.log).await?, Filed::New(_)));
        }
        Ok(())
    }
}
