//! Takes a proven fix to a pull request, a merge, and a problem that has stopped.
//!
//! No hook is trusted to arrive, or to arrive in order. Each only starts a round, which reads how things stand.

mod aftermath;
mod budget;
mod canary;
mod deploys;
mod gates;
mod lanes;
mod leaks;
mod merge;
mod push;
mod revert;
mod review;
mod round;
mod statuses;
mod wording;

use anyhow::Result;
use roost_events::job::{Job, Output, Task};
use roost_events::system::Round;
use roost_events::{Event, Record};
use roost_log::Commit;
use roost_stages::{Context, Failed, Hold, Plan, Routine};

#[derive(Default)]
pub struct Landing(statuses::Stamped);

#[async_trait::async_trait]
impl Routine for Landing {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        let config = &context.config;
        let stirred = match &record.event {
            Event::RoundDue(due) => {
                return match &due.round {
                    Round::Landing(project) => round::run(context, project, record, &self.0).await,
                    Round::Budget(project) => budget::check(context, project, commit).await,
                    Round::Canary(project) => canary::request(context, project, commit).await,
                    Round::Sentry => deploys::learn_from_sentry(context).await,
                    Round::Mailbox(_) | Round::Issues(_) | Round::Environment(_) => Ok(()),
                };
            }
            Event::ProblemRecurred(recurred) => return round::recurred(context, recurred).await,
            Event::SwitchTurnedOn(_) | Event::SwitchTurnedOff(_) | Event::RungGranted(_) => {
                config.projects.keys().cloned().collect()
            }
            Event::BranchWritten(_) | Event::CommitApproved(_) | Event::FixRequested(_) | Event::ItemDeclined(_) => {
                let Some(id) = record.stream.item_id() else { return Ok(()) };
                let item = context.log.item(&id).await?;
                Vec::from_iter(item.is_landing().then(|| config.project_name(&item.opened.project).into()))
            }
            Event::Deployed(_) | Event::GateChecked(_) | Event::GateOverridden(_) => {
                Vec::from_iter(record.stream.project().map(String::from))
            }
            _ => Vec::new(),
        };
        for name in stirred {
            let Some(project) = config.project(&name) else { continue };
            if matches!(record.event, Event::Deployed(_)) && project.canary.is_some() {
                commit.round_due(Round::Canary(name.clone()));
            }
            if project.has_code() {
                commit.round_due(Round::Landing(name));
            }
        }
        Ok(())
    }

    fn handles(&self, task: Task) -> bool {
        task == Task::Canary
    }

    async fn fetch(&self, context: &Context, job: &Job) -> Result<Plan, Hold> {
        canary::fetch(context, job).await
    }

    async fn apply(
        &self,
        context: &Context,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<()> {
        canary::apply(context, job, result, commit).await
    }
}
