//! Runs set-up and the suite on a project's branch, so that a broken environment shows before any item needs it.

use anyhow::{Context as _, Result};
use roost_dossier::{Codebase, Overrides};
use roost_events::environment::EnvironmentChecked;
use roost_events::job::{Allowance, Job, JobRequested, Output, Spec, Task, Work};
use roost_events::system::{Round, RoundDue};
use roost_events::{Event, Money, Record, Stream};
use roost_log::Commit;
use roost_stages::{Age, Context, Failed, Hold, Plan, Routine};

pub struct BaseCheck;

#[async_trait::async_trait]
impl Routine for BaseCheck {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        let Event::RoundDue(RoundDue { round: Round::Environment(project) }) = &record.event else { return Ok(()) };
        let stream = Stream::environment_checks(project);
        let last = context.log.last(&stream).await?;
        if !last.as_ref().is_some_and(|last| matches!(last.event, Event::JobRequested(_))) {
            commit.expect(stream.clone(), last.map_or(0, |last| last.version));
            commit.push(
                stream,
                JobRequested { task: Task::CheckEnvironment, spent_before: Money::ZERO, attended: false },
            );
        }
        Ok(())
    }

    fn handles(&self, task: Task) -> bool {
        task == Task::CheckEnvironment
    }

    async fn fetch(&self, context: &Context, job: &Job) -> Result<Plan, Hold> {
        let project = job.owner.project().context("the check has no project")?;
        let head = context.head_of(project, Age::Now).await.map_err(|hold| match hold {
            Hold::Error(error) => Hold::Broken(format!("The repository cannot be read: {error:#}")),
            hold => hold,
        })?;
        let (codebase, stream) = (Codebase::at(head).await?, Stream::accepted_environments(project));
        let accepted_policy = context.find_accepted_policy(&codebase, &Overrides::default(), &stream).await?;
        let checkout = context.create_checkout(&codebase, &Overrides::default(), accepted_policy.as_deref()).await?;
        let spec = Spec {
            notes: accepted_policy.unwrap_or_default(),
            ..Spec::new(Work::CheckBase { paths: Vec::new() }, Some(checkout))
        };
        Ok(Plan::new(spec, Allowance { seconds: context.config.fixer.seconds(), ..Allowance::default() }))
    }

    async fn apply(
        &self,
        context: &Context,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<()> {
        let (is_ok, report) = match result {
            Ok(Output::Proof(proof)) => {
                let spec: Spec = context.log.value(&job.last_spec.context("the job had no attempt")?).await?;
                let proposal = match spec.notes.as_str() {
                    "" => String::new(),
                    policy => format!(
                        " The set-up agent found this environment: review it, and commit it as .roost/policy.toml.\n{policy}"
                    ),
                };
                (proof.environment_problems.is_empty(), proof.describe_base() + &proposal)
            }
            Ok(_) => (false, "The check gave no result.".into()),
            Err(Failed { failure, detail }) if detail.is_empty() => {
                (false, format!("The check failed, because {failure}."))
            }
            Err(Failed { detail, .. }) => (false, detail),
        };
        let checked = EnvironmentChecked { is_ok, report: commit.blob(report) };
        commit.push(job.owner.clone(), checked);
        Ok(())
    }
}
