//! Takes a result or a person's decision, and commits all that follows from it.

use anyhow::{Context as _, Result};
use roost_events::agent::{Agent, Autonomy};
use roost_events::item::{Item, Rules};
use roost_events::job::{AttemptEnded, Failure, Job, JobAbandoned, Outcome, Output};
use roost_events::{Event, Record, Stream};
use roost_log::{Commit, Owed, Verdict};
use roost_runtime::Slot;

use crate::{Context, Failed, Stage};

impl Context {
    /// Adds what has happened to an item, and all that follows. The commit holds only if the item has not changed.
    pub fn advance(&self, item: Item, happened: Vec<Event>, commit: &mut Commit) {
        self.advance_by(&self.config.rules(), item, happened, commit);
    }

    fn advance_by(&self, rules: &Rules, item: Item, happened: Vec<Event>, commit: &mut Commit) {
        let stream = Stream::item(&item.id);
        commit.expect(stream.clone(), item.version);
        for event in item.advance(happened, rules) {
            commit.push(stream.clone(), event);
        }
    }
}

impl Stage {
    pub(crate) async fn apply(&self, Owed { record, job }: &Owed, slot: &mut Slot) -> Result<Verdict> {
        let log = &self.context.log;
        let mut commit = self.receipt(record);
        if let Some(job) = job {
            self.take_result(record, job, &mut commit).await?;
        } else {
            self.react(record, &mut commit).await?;
            if let Some(id) = record.stream.item_id().filter(|id| record.stream == Stream::item(id)) {
                self.cause_effects(log.item(&id).await?, &mut commit).await?;
            }
        }
        slot.release();
        log.append(commit).await
    }

    async fn cause_effects(&self, item: Item, commit: &mut Commit) -> Result<()> {
        let mut happened = Vec::new();
        for feature in &self.features {
            happened.extend(feature.effect(&self.context, &item, commit).await?);
        }
        self.context.advance(item, happened, commit);
        Ok(())
    }

    async fn take_result(&self, record: &Record, job: &Job, commit: &mut Commit) -> Result<()> {
        let (task, mut result) = (job.request.task, self.result_in(&record.event).await?);
        if !self.context.log.erasures_of(job.last_spec.as_slice()).await?.is_empty() {
            result = Err(Failed { failure: Failure::Withdrawn, detail: "What it read has been erased.".into() });
        }
        let Some(item) = self.context.log.owner_of(job).await? else {
            return self.routine(task)?.apply(&self.context, job, result, commit).await;
        };
        let happened = match item.awaits(job.id) {
            true => self.feature(task)?.apply(&self.context, &item, job, result, commit).await?,
            false => Vec::new(),
        };
        let (Context { log, config, .. }, mut rules) = (&self.context, self.context.config.rules());
        if task.agent() == Agent::Panel {
            let (rung, _) = log.switches().await?.rung(config.project_name(&item.opened.project), Agent::Panel);
            rules.rung = Some(rung).filter(|rung| *rung < Autonomy::Auto);
        }
        self.context.advance_by(&rules, item, happened, commit);
        Ok(())
    }

    async fn result_in(&self, event: &Event) -> Result<Result<Output, Failed>> {
        let log = &self.context.log;
        let failed = match event {
            Event::AttemptEnded(AttemptEnded { outcome: Outcome::Done, output: Some(output), .. }) => {
                return Ok(Ok(log.value(output).await?));
            }
            Event::AttemptEnded(AttemptEnded { outcome: Outcome::Failed(failure), detail, .. })
            | Event::JobAbandoned(JobAbandoned { failure, detail }) => Some((*failure, *detail)),
            Event::AttemptEnded(ended) => Some((Failure::InvalidAnswer, ended.detail)),
            _ => None,
        };
        let (failure, detail) = failed.context("the event holds no result")?;
        Ok(Err(Failed { failure, detail: log.text(detail).await? }))
    }
}
