//! Prepares an attempt and reserves its budget, or records what the job waits for.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_events::item::Item;
use roost_events::job::*;
use roost_events::landing::Switch;
use roost_events::system::ConfigurationChanged;
use roost_events::{Event, Stream};
use roost_log::{Commit, Owed, Verdict};
use roost_runtime::Slot;
use sha2::{Digest, Sha256};

use crate::{Hold, Stage};

impl Stage {
    pub(crate) async fn announce_configuration(&self) -> Result<()> {
        let digest = hex::encode(&Sha256::digest(format!("{:?}", self.context.config))[..8]);
        let event = Event::from(ConfigurationChanged { digest });
        if self.context.log.last(&Stream::configuration()).await?.is_none_or(|last| last.event != event) {
            let mut commit = Commit::new(self.role, String::new());
            commit.push(Stream::configuration(), event);
            self.context.log.append(commit).await?;
        }
        Ok(())
    }

    pub(crate) async fn fetch(&self, Owed { record, job }: &Owed, slot: &mut Slot) -> Result<Verdict> {
        let log = &self.context.log;
        let mut commit = self.receipt(record);
        let Some(job) = job else {
            self.react(record, &mut commit).await?;
            return log.append(commit).await;
        };
        let item = log.owner_of(job).await?;
        let item = item.as_ref();
        if item.is_some_and(|item| !item.awaits(job.id)) {
            return log.append(commit).await;
        }
        let event = self.next_for(item, job, &mut commit).await?;
        slot.release();
        match self.record(item, job, event, commit).await? {
            Verdict::OverLimit(draw) => {
                let event = match job.request.task.never_waits_for_room() {
                    true => JobAbandoned { failure: Failure::SpendCap, detail: None }.into(),
                    false => draw.wait_for_room(Utc::now()).into(),
                };
                self.record(item, job, event, self.receipt(record)).await
            }
            verdict => Ok(verdict),
        }
    }

    async fn record(&self, item: Option<&Item>, job: &Job, event: Event, mut commit: Commit) -> Result<Verdict> {
        if let (Event::JobWaiting(_), Some(item)) = (&event, item) {
            // A decision that withdraws the job also removes its timer, so none may be set behind its back.
            commit.expect(Stream::item(&item.id), item.version);
        }
        commit.expect(Stream::job(job.id), job.version);
        commit.push(Stream::job(job.id), event);
        self.context.log.append(commit).await
    }

    async fn next_for(&self, item: Option<&Item>, job: &Job, commit: &mut Commit) -> Result<Event> {
        let (now, config) = (Utc::now(), &self.context.config);
        match job.next(now) {
            Next::Attempt => {}
            Next::Wait(waiting) => return Ok(waiting.into()),
            Next::Abandon(abandoned) => return Ok(abandoned.into()),
        }

        let task = job.request.task;
        let subject = match (item, job.owner.subject()) {
            (None, Some(id)) => Some(&self.context.log.item(&id).await?),
            _ => item,
        };
        let project = match subject {
            Some(item) => item.opened.project.clone(),
            None => self.context.log.project_of(job).await?,
        };
        let (project, switches) = (config.project_name(&project), self.context.log.switches().await?);
        // A paused lane starts no fix that only policy has approved.
        let lane = subject
            .and_then(|item| item.cleared.as_ref().filter(|_| task == Task::CheckBase && !item.fix_has_begun()))
            .map(|cleared| Switch::Lane(cleared.lane));
        if let Some(off) =
            switches.holding(project, task.agent()).or(lane.filter(|lane| !switches.is_on(project, *lane)))
        {
            commit.expect(Stream::switches(), switches.version());
            return Ok(JobWaiting { reason: Wait::Switch(off), until: now + TimeDelta::days(1) }.into());
        }
        let schedule = match item {
            Some(item) => self.feature(task)?.schedule(item, task),
            None => self.routine(task)?.schedule(task),
        };
        if let Some(name) = schedule.filter(|_| !job.request.attended)
            && let Some(next_slot) = config.schedule(project, name).and_then(|schedule| schedule.next_slot(now))
            && let (fired, version) = self.context.log.last_slot(&Stream::schedule(name, project)).await?
            && fired.is_none_or(|slot| slot < job.requested_at)
        {
            commit.expect(Stream::schedule(name, project), version);
            return Ok(JobWaiting { reason: Wait::Schedule(name), until: next_slot }.into());
        }

        let plan = match item {
            Some(item) => self.feature(task)?.fetch(&self.context, item, job).await,
            None => self.routine(task)?.fetch(&self.context, job).await,
        };
        let mut plan = match plan {
            Ok(plan) => plan,
            Err(Hold::Wait(reason @ (Wait::Pull(_) | Wait::Forge))) => {
                // Soon at first, and then as often as the forge is polled.
                let pause = config.intake.poll_every.min(std::time::Duration::from_secs(2 << job.version.min(12)));
                return Ok(JobWaiting { reason, until: now + pause }.into());
            }
            // A new configuration ends the wait sooner.
            Err(Hold::Wait(reason)) => return Ok(JobWaiting { reason, until: now + TimeDelta::days(1) }.into()),
            Err(Hold::Broken(why)) => {
                return Ok(JobAbandoned { failure: Failure::Environment, detail: commit.text(&why) }.into());
            }
            Err(Hold::NoModel) => return Ok(JobAbandoned { failure: Failure::NoModel, detail: None }.into()),
            Err(Hold::Withdrawn) => return Ok(JobAbandoned { failure: Failure::Withdrawn, detail: None }.into()),
            Err(Hold::Error(error)) => return Err(error),
        };
        let lessons = self.context.teach(&mut plan, project, task.agent()).await?;
        let allowance =
            match self.context.reserve(&mut plan, job, project, subject.map(|item| item.opened.source)).await? {
                Ok(allowance) => allowance,
                Err(failure) => return Ok(JobAbandoned { failure, detail: None }.into()),
            };
        Ok(Event::JobPrepared(JobPrepared {
            attempt: job.attempts + 1,
            stage: plan.spec.work.stage(),
            spec: commit.value(&plan.spec),
            prompt_version: plan.prompt_version,
            rung: plan.rung,
            allowance,
            draws: plan.draws,
            trusted: plan.trusted,
            project: project.into(),
            lessons,
        }))
    }
}
