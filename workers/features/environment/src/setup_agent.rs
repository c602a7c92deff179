//! Asks a model for an environment when the detected one fails. It sees the repository and the logs, and no report.

use anyhow::{Context as _, Result};
use roost_dossier::{Codebase, Dossier, Overrides, outside_text};
use roost_events::Event;
use roost_events::agent::Agent;
use roost_events::environment::EnvironmentProposed;
use roost_events::item::{Item, ItemStopped, Stop};
use roost_events::job::{Allowance, Checkout, Failure, Job, Output, Prompt, Spec, Task, Work};
use roost_events::system::Scheduled;
use roost_log::Commit;
use roost_stages::{Age, Context, Failed, Feature, Hold, Plan};
use roost_toolchains::detect::ProposedBands;

use crate::{SYSTEM, TASK};

const MAX_TOOL_CALLS: u32 = 60;

pub struct SetupAgent;

async fn read_last_failure(context: &Context, item: &Item) -> Result<String> {
    context
        .log
        .text(Some(item.fix.environment_failures.last().context("the item's environment has not failed")?.detail))
        .await
}

#[async_trait::async_trait]
impl Feature for SetupAgent {
    fn handles(&self, task: Task) -> bool {
        task == Task::ProposeEnvironment
    }

    fn schedule(&self, _: &Item, _: Task) -> Option<Scheduled> {
        None
    }

    async fn fetch(&self, context: &Context, item: &Item, _: &Job) -> Result<Plan, Hold> {
        let route = context.config.route(&item.opened.project, &[&Agent::EnvironmentSetup.to_string()]);
        if route.is_empty() {
            return Err(Hold::NoModel);
        }
        let codebase = Codebase::at(context.head(item, Age::Any).await?).await?;
        let detected = codebase.checkout(&Overrides::default(), None).await?.unwrap_or_default();
        let failed_policy = match item.fix.environment_proposals.last() {
            Some(proposed) => context.log.text(Some(proposed.policy)).await?,
            None => roost_toolchains::render_policy(&detected, &ProposedBands::default()),
        };
        let mut dossier = Dossier::for_route(&route);
        dossier.layout(&codebase);
        dossier.section("The environment that failed", &dossier.clip(&failed_policy, 15));
        dossier.section("How it failed", &outside_text(&dossier.clip(&read_last_failure(context, item).await?, 40)));

        let Checkout { submodules, version_tag, download_hosts, .. } = detected;
        let checkout = Checkout {
            commit: codebase.revision.commit.clone(),
            tree: codebase.revision.tree.clone(),
            pack: Some(context.snapshot(&codebase.revision).await?),
            submodules,
            version_tag,
            download_hosts,
            is_proposed: true,
            ..Checkout::default()
        };
        let [system, task] = [SYSTEM, TASK].map(|prompt| context.config.prompt(prompt));
        let work = Work::FindEnvironment { prompt: Prompt::new(system, dossier.into_text()), ask: task.into() };
        let limits = &context.config.fixer;
        let allowance = Allowance {
            spend: Plan::all_it_may_spend(&route),
            seconds: limits.seconds(),
            tool_calls: limits.tool_calls.min(MAX_TOOL_CALLS),
        };
        let spec = Spec { route, ..Spec::new(work, Some(checkout)) };
        Ok(Plan { prompt_version: Plan::version_of(&[system, task]), ..Plan::new(spec, allowance) })
    }

    async fn apply(
        &self,
        context: &Context,
        item: &Item,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<Vec<Event>> {
        let failure = match result {
            Ok(Output::Answer(answer)) if answer.is_string() => {
                let policy = commit.blob(answer.as_str().unwrap_or_default());
                return Ok(vec![EnvironmentProposed { job: job.id, policy, cost: job.used.spend }.into()]);
            }
            Ok(_) => Failure::InvalidAnswer,
            Err(failed) => failed.failure,
        };
        let detail = format!(
            "{}\nThe set-up agent found no environment, because {failure}.",
            read_last_failure(context, item).await?
        );
        Ok(vec![ItemStopped { stop: Stop::EnvironmentBroken, detail: commit.text(&detail) }.into()])
    }
}
