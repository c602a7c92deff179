use anyhow::{Result, anyhow, bail};
use roost_events::Record;
use roost_events::job::{Job, Output, Task};
use roost_events::system::Scheduled;
use roost_log::Commit;

use crate::{Context, Failed, Hold, Plan};

/// Work that is not a step of one item: polls, gates, mail. Any of it may run more than once.
#[async_trait::async_trait]
pub trait Routine: Send + Sync {
    /// Sees every event of its stage that is not a job's. What follows from it goes in `commit`.
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()>;

    /// Whether the two halves below are for this task.
    fn handles(&self, _task: Task) -> bool {
        false
    }

    /// The schedule that holds this task back.
    fn schedule(&self, _task: Task) -> Option<Scheduled> {
        None
    }

    async fn fetch(&self, _context: &Context, _job: &Job) -> Result<Plan, Hold> {
        Err(anyhow!("the routine has no jobs").into())
    }

    /// `result` is untrusted.
    async fn apply(
        &self,
        _context: &Context,
        _job: &Job,
        _result: Result<Output, Failed>,
        _commit: &mut Commit,
    ) -> Result<()> {
        bail!("the routine has no jobs")
    }
}
