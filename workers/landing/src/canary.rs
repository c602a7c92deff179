//! The canary: a verify job that tries production as a user would.

use anyhow::{Context as _, Result};
use roost_dossier::{Codebase, Overrides};
use roost_events::job::{Allowance, Failure, Job, JobRequested, Output, Spec, Task, Work};
use roost_events::landing::{Gate, Health, Switch};
use roost_events::{Money, Stream};
use roost_log::Commit;
use roost_stages::{Age, Context, Failed, Hold, Plan, unless_forge_fails};

use crate::gates::Reading;

pub async fn request(context: &Context, project: &str, commit: &mut Commit) -> Result<()> {
    if context.log.switches().await?.is_on(project, Switch::Work) {
        commit.push(
            Stream::canary(project),
            JobRequested { task: Task::Canary, spent_before: Money::ZERO, attended: false },
        );
    }
    Ok(())
}

/// A command runs in a checkout of the production branch, after its set-up.
pub async fn fetch(context: &Context, job: &Job) -> Result<Plan, Hold> {
    let project = job.owner.project().and_then(|name| context.config.project(name));
    let gone = || Hold::Broken("The project no longer has a canary.".into());
    let (project, canary) = project.and_then(|project| Some((project, project.canary.clone()?))).ok_or_else(gone)?;
    let mut checkout = None;
    if let Some(command) = &canary.command {
        let branch = project.production.branch.as_ref().or(project.branch.as_ref()).map_or("HEAD", String::as_str);
        let revision = unless_forge_fails(context.repository(project, Age::Now).await)?.revision(branch).await?;
        let codebase = Codebase::at(revision).await?;
        let found = codebase.checkout(&Overrides { setup: None, test: Some(command.clone()) }, None).await?;
        let found = checkout.insert(found.map_err(|error| Hold::Broken(format!("{error:#}")))?);
        found.packages.iter_mut().for_each(|package| package.environment.services.clear());
        found.pack = Some(context.snapshot(&codebase.revision).await?);
    }
    let wanted = Allowance { seconds: context.config.fixer.seconds(), ..Allowance::default() };
    Ok(Plan::new(Spec::new(Work::Canary(canary), checkout), wanted))
}

pub async fn apply(context: &Context, job: &Job, result: Result<Output, Failed>, commit: &mut Commit) -> Result<()> {
    let reading = match result {
        Ok(Output::Canary(None)) => Reading::of(Health::Good, ""),
        Ok(Output::Canary(Some(failure))) => Reading::of(Health::Broken, failure),
        Err(Failed { failure: Failure::Timeout, detail }) => Reading::of(Health::Broken, detail),
        Err(Failed { failure, detail }) => {
            Reading::of(Health::Misconfigured, format!("It could not be run: {failure}. {detail}"))
        }
        Ok(_) => Reading::of(Health::Misconfigured, "It gave no result."),
    };
    reading.record(context, job.owner.project().context("the canary has no project")?, Gate::Canary, commit).await
}
