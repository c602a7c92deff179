//! The fixer's two halves: check the base, ask for a patch, have it proven and reviewed, and write its branch.

mod apply;
mod branch;
mod fetch;
mod ladder;
mod review;
mod trust;

use anyhow::{Context as _, Result};
use roost_events::Event;
use roost_events::item::Item;
use roost_events::job::{Checkout, Job, Output, Patch, Task};
use roost_events::system::Scheduled;
use roost_log::Commit;
use roost_stages::{Context, Failed, Feature, Hold, Plan};

pub use branch::repeat_command;

roost_config::prompts!("fixer":
    SYSTEM = "system", TASK = "task", REVISE = "revise", REQUEST = "request", WRITE_TEST = "write_test",
    REWRITE_FILE = "rewrite_file", WRITE_EDITS = "write_edits", REVIEW = "review"
);

pub struct Fixer;

#[async_trait::async_trait]
impl Feature for Fixer {
    fn handles(&self, task: Task) -> bool {
        matches!(task, Task::CheckBase | Task::Fix | Task::Prove | Task::Review)
    }

    fn schedule(&self, item: &Item, task: Task) -> Option<Scheduled> {
        (task == Task::CheckBase && !item.fix_has_begun()).then_some(Scheduled::Fixer)
    }

    async fn fetch(&self, context: &Context, item: &Item, job: &Job) -> Result<Plan, Hold> {
        match job.request.task {
            Task::CheckBase => fetch::check_base(context, item, job).await,
            Task::Fix => fetch::fix(context, item).await,
            Task::Review => review::fetch(context, item).await,
            _ => Ok(fetch::prove(context, item).await?),
        }
    }

    async fn apply(
        &self,
        context: &Context,
        item: &Item,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<Vec<Event>> {
        if job.request.task == Task::Review {
            return Ok(vec![review::apply(job, result, commit)]);
        }
        Ok(vec![apply::Applying { context, item, job, commit }.take(result).await?])
    }

    async fn effect(&self, context: &Context, item: &Item, commit: &mut Commit) -> Result<Vec<Event>> {
        Ok(branch::write(context, item, commit).await?.into_iter().collect())
    }
}

async fn checkout_of(context: &Context, item: &Item) -> Result<Checkout> {
    context.log.value(&item.fix.base.as_ref().context("the item's base was not checked")?.checkout).await
}

async fn patch_of(context: &Context, item: &Item) -> Result<Patch> {
    context.log.value(&item.fix.patch.as_ref().context("the item has no patch")?.patch).await
}
