//! Wren answers support mail from facts. A model gives it a lane, findings and a reply's text, and nothing else: who is
//! written to, and whose facts a job sees, follow from how the mail was authenticated.

mod apply;
mod case;
mod facts;
mod fetch;
mod validator;

use anyhow::Result;
use roost_events::job::{Job, Output, Task};
use roost_events::signal::Source;
use roost_events::support::WrenTask;
use roost_events::system::Scheduled;
use roost_events::{Event, Record};
use roost_log::Commit;
use roost_stages::{Context, Failed, Hold, Plan, Routine};

pub use facts::look_up;
pub use fetch::PROMPTS;

pub struct Wren;

#[async_trait::async_trait]
impl Routine for Wren {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        match &record.event {
            Event::SignalReceived(received) if received.source == Source::Mail => {
                apply::take_mail(context, record, commit).await
            }
            _ => Ok(()),
        }
    }

    fn handles(&self, task: Task) -> bool {
        matches!(task, Task::Wren(_))
    }

    fn schedule(&self, task: Task) -> Option<Scheduled> {
        (task == Task::Wren(WrenTask::Sort)).then_some(Scheduled::Wren)
    }

    async fn fetch(&self, context: &Context, job: &Job) -> Result<Plan, Hold> {
        fetch::plan(context, job).await
    }

    async fn apply(
        &self,
        context: &Context,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<()> {
        apply::take_result(context, job, result, commit).await
    }
}
