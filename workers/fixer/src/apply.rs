use anyhow::{Context as _, Result};
use roost_dossier::{Codebase, Overrides};
use roost_events::agent::Agent;
use roost_events::environment::{EnvironmentAccepted, EnvironmentFailed};
use roost_events::item::*;
use roost_events::job::{Failure, Job, Output, Patch, Proof, ProofVerdict, Spec, Task};
use roost_events::signal::Author;
use roost_events::system::Round;
use roost_events::{BlobRef, Event};
use roost_git::{Refused, Revision};
use roost_log::Commit;
use roost_policy::{Baseline, Guards};
use roost_proof::diff::Diff;
use roost_proof::{inline_tests, paths};
use roost_stages::{Age, Context, Failed};

use crate::ladder::touches_money;
use crate::{checkout_of, patch_of};

const MAX_ENVIRONMENT_PROPOSALS: usize = 2;

pub struct Applying<'a> {
    pub context: &'a Context,
    pub item: &'a Item,
    pub job: &'a Job,
    pub commit: &'a mut Commit,
}

impl Applying<'_> {
    pub async fn take(&mut self, result: Result<Output, Failed>) -> Result<Event> {
        let failed = match (self.job.request.task, result) {
            (Task::CheckBase, Ok(Output::Proof(_))) => return self.take_base().await,
            (Task::Fix, Ok(Output::Diff(diff))) => return self.take_diff(&diff).await,
            (Task::Prove, Ok(Output::Proof(proof))) => return self.take_proof(&proof).await,
            (_, Ok(_)) => Failed { failure: Failure::InvalidAnswer, detail: String::new() },
            (_, Err(failed)) => failed,
        };
        Ok(match (self.job.request.task, failed.failure) {
            (Task::CheckBase, Failure::Environment) if self.may_ask_setup_agent().await? => {
                EnvironmentFailed { job: self.job.id, detail: self.commit.blob(&failed.detail) }.into()
            }
            (_, Failure::Environment) => self.stop(Stop::EnvironmentBroken, &failed.detail),
            (Task::CheckBase, failure) => self.stop(
                Stop::EnvironmentBroken,
                &format!("The tests cannot be run on the base: {failure}. {}", failed.detail),
            ),
            (_, failure) => self.fail_try(Flaw::Job(failure), &failed.detail),
        })
    }

    async fn may_ask_setup_agent(&self) -> Result<bool> {
        let Self { context, item, .. } = self;
        let route = context.config.route(&item.opened.project, &[&Agent::EnvironmentSetup.to_string()]);
        if route.is_empty() || item.fix.environment_proposals.len() >= MAX_ENVIRONMENT_PROPOSALS {
            return Ok(false);
        }
        let Ok(head) = context.head(item, Age::Any).await else { return Ok(false) };
        Ok(Context::hash_detection(&Codebase::at(head).await?, &context.get_overrides(item).await?).await?.is_some())
    }

    /// Stores a proposal in which the base has passed its check, for the repository's later items.
    async fn accept_environment(&mut self, policy: BlobRef, commit: &str) -> Result<()> {
        let Self { context, item, .. } = self;
        let codebase = Codebase::at(context.revision(item, commit).await?).await?;
        let Some(detection_hash) = Context::hash_detection(&codebase, &Overrides::default()).await? else {
            return Ok(());
        };
        // A blob of its own outlives the erasure of this item.
        let policy = self.commit.blob(context.log.text(Some(policy)).await?);
        self.commit.push(context.get_environment_stream(item).await?, EnvironmentAccepted { policy, detection_hash });
        if item.order.is_none() {
            let project = context.config.project_name(&item.opened.project);
            self.commit.notice(&format!(
                "The set-up agent found an environment for {project}. Review it on the Health page, and commit it as .roost/policy.toml. Until then no fix merges without a person."
            ));
            self.commit.round_due(Round::Environment(project.into()));
        }
        Ok(())
    }

    fn stop(&mut self, stop: Stop, detail: &str) -> Event {
        ItemStopped { stop, detail: self.commit.text(detail) }.into()
    }

    fn fail_try(&mut self, flaw: Flaw, detail: &str) -> Event {
        TryFailed { job: self.job.id, flaw, detail: self.commit.blob(detail), cost: self.job.used.spend }.into()
    }

    async fn base(&self) -> Result<Revision> {
        self.context.revision(self.item, &checkout_of(self.context, self.item).await?.commit).await
    }

    async fn take_base(&mut self) -> Result<Event> {
        let spec: Spec = self.context.log.value(&self.job.last_spec.context("the job had no attempt")?).await?;
        let checkout = spec.checkout.context("the job had no checkout")?;
        if let Some(proposed) = self.item.fix.environment_proposals.last().filter(|_| self.item.fix.base_moves == 0) {
            self.accept_environment(proposed.policy, &checkout.commit).await?;
        }
        Ok(BaseChecked { job: self.job.id, checkout: self.commit.value(&checkout), commit: checkout.commit }.into())
    }

    async fn take_diff(&mut self, diff: &[u8]) -> Result<Event> {
        if diff.is_empty() {
            return Ok(self.fail_try(Flaw::EmptyDiff, ""));
        }
        let base = self.base().await?;
        let patch = match self.whole_patch(&base, diff).await? {
            Ok(patch) => patch,
            Err(Refused(why)) => return Ok(self.fail_try(Flaw::PatchRefused, &why)),
        };
        if let Some(broken) = guards_broken(&base, &patch).await? {
            return Ok(self.fail_try(Flaw::BreaksGuard, &broken));
        }
        let is_one_shot = self.job.rung.is_some_and(|rung| rung.mode == FixMode::OneShot);
        if let Some(path) = patch.paths().find(|path| is_one_shot && !paths::is_test(path) && touches_money(path)) {
            return Ok(self.fail_try(Flaw::TouchesMoney, path));
        }
        let changed_lines = source_lines(&patch);
        if let Some(limit) =
            self.item.cleared.as_ref().map(|cleared| cleared.max_changed_lines).filter(|limit| changed_lines > *limit)
        {
            return Ok(self.fail_try(
                Flaw::TooManyLines,
                &format!("It changes {changed_lines} lines outside tests, and may change {limit}."),
            ));
        }
        Ok(PatchProposed {
            job: self.job.id,
            patch: self.commit.value(&patch),
            changed_lines,
            cost: self.job.used.spend,
            trusted: self.job.trusted,
        }
        .into())
    }

    /// A revision's diff is against its pull request, and what is proven is the whole change.
    async fn whole_patch(&self, base: &Revision, diff: &[u8]) -> Result<Result<Patch, Refused>> {
        let Some(head) = self.item.builds_on() else { return base.examine(diff).await };
        let head = self.context.revision(self.item, head).await?;
        match head.examine(diff).await? {
            Ok(addition) => base.examine(&base.diff_to(&head.with_patch(&addition).await?).await?).await,
            refused => Ok(refused),
        }
    }

    async fn take_proof(&mut self, proof: &Proof) -> Result<Event> {
        let patch = patch_of(self.context, self.item).await?.text();
        let detail = format!("{}\nThe patch:\n{patch}\n{}", proof.reasons.join(" "), proof.output);
        // A request may be for tests alone.
        let is_asked_for = proof.verdict == ProofVerdict::AlreadyFixed && self.item.request.is_some();
        Ok(match if is_asked_for { ProofVerdict::Unproven } else { proof.verdict } {
            ProofVerdict::Proven | ProofVerdict::Unproven => {
                let (proven, flags) =
                    (proof.verdict == ProofVerdict::Proven, proof.flags.iter().map(|flag| flag.kind).collect());
                FixVerified { job: self.job.id, proven, flags, proof: self.commit.value(proof) }.into()
            }
            ProofVerdict::AlreadyFixed => {
                let signal = self.context.signal(self.item).await?;
                // While the very code of the stack trace still stands, a passing test shows only that the test is wrong.
                // So does that of a try which was not shown the report.
                let was_blind = self.item.is_trusted() && self.item.opened.author == Author::Anyone;
                match was_blind || Codebase::at(self.base().await?).await?.crash_site_unchanged(&signal).await? {
                    true => self.fail_try(Flaw::TestShowsNoBug, &detail),
                    false => self.stop(Stop::AlreadyFixed, &detail),
                }
            }
            ProofVerdict::Rejected(Flaw::ChangesOldTest) => {
                self.stop(Stop::NeedsHuman(Concern::ChangesOldTest), &detail)
            }
            ProofVerdict::Rejected(flaw) => self.fail_try(flaw, &detail),
        })
    }
}

/// The violations that the patch adds, a line each.
async fn guards_broken(base: &Revision, patch: &Patch) -> Result<Option<String>> {
    let guards = match Guards::at(base).await {
        Ok(guards) if patch.paths().any(|path| guards.covers(path)) => guards,
        Ok(_) => return Ok(None),
        Err(error) => return Ok(Some(format!("{error:#}"))),
    };
    let is_changed = |path: &str| patch.paths().any(|changed| changed == path);
    let (before, after) =
        (guards.scan(base, is_changed).await?, guards.scan(&base.with_patch(patch).await?, is_changed).await?);
    let added: Vec<_> = Baseline::of(&before).excess(after).iter().map(ToString::to_string).collect();
    Ok((!added.is_empty()).then(|| added.join("\n")))
}

/// Changed lines outside test files, less the Rust tests that a hunk adds whole.
fn source_lines(patch: &Patch) -> u32 {
    let files = patch.files.iter().filter(|file| !paths::is_test(&file.path));
    let count = |(path, diff): (&String, Diff)| {
        let inline = if path.ends_with(".rs") { inline_tests::test_lines(&diff.added_text()) } else { Vec::new() };
        diff.changes().count().saturating_sub(inline.into_iter().flatten().count())
    };
    files.map(|file| (&file.path, Diff::of(file))).map(count).sum::<usize>() as u32
}
