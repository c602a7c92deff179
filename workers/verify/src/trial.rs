//! The proof: which runs are made, in which order, and what each must show.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use roost_events::item::Flaw;
use roost_events::job::{Failure, Flag, FlagKind, Patch, Proof, ProofVerdict, Tested, some_of};
use roost_proof::results::Status;
use roost_proof::{paths, smells};
use roost_sandbox::Workspace;

use crate::bench::{Bench, Tests};
use crate::halves::Halves;
use crate::{Ended, assessment, checks, reject};

/// A suite this quick is repeated once more, which makes luck four times less likely.
const QUICK: Duration = Duration::from_secs(10);
/// How often both sides run again before a failing old test is blamed on the patch.
const BLAME_ROUNDS: usize = 2;
const BLAME_ROUNDS_IF_FLAKY: usize = 9;
const MAX_HUNKS_TRIED: usize = 6;

pub struct Trial<'a> {
    bench: Bench<'a>,
    base: &'a Workspace,
    proof: &'a mut Proof,
    first: Tests,
    /// Passed on every run of the base so far.
    old: BTreeSet<String>,
}

pub async fn prove(
    bench: Bench<'_>,
    base: &Workspace,
    patch: &Patch,
    needs_test: bool,
    proof: &mut Proof,
) -> Result<ProofVerdict, Ended> {
    refuse_runner_script(&bench, patch)?;
    let halves = Halves::of(patch, base).await?;
    if needs_test && !halves.changes_tests {
        return reject(Flaw::NoTest, "The patch adds no test, so nothing shows that it fixes anything.".into(), "");
    }
    let mut trial = Trial::open(bench, base, proof).await?;
    let whole = trial.run(Tested::WholePatch, &halves.whole).await?;
    if halves.changes_source && halves.changes_tests {
        let as_they_were = trial.run(Tested::SourceOnly, &halves.source_only).await?;
        trial.keeps_old_tests(Tested::SourceOnly, &halves.source_only, &as_they_were, &whole).await?;
    }
    trial.keeps_old_tests(Tested::WholePatch, &halves.whole, &whole, &whole).await?;
    trial.passes_new_tests(&whole, halves.changes_source)?;

    if !halves.changes_source {
        let added: Vec<_> = whole.results.passing().filter(|name| trial.first.results.get(name).is_none()).collect();
        if added.is_empty() {
            return reject(Flaw::NoTest, "The patch changes no source, and adds no test that runs.".into(), "");
        }
        trial
            .proof
            .reasons
            .push(format!("The patch changes no source, and {} already passes on the base.", some_of(&added)));
        return Ok(ProofVerdict::AlreadyFixed);
    }
    let is_shown = halves.changes_tests
        && match trial.shows_bug(&halves, &whole).await {
            // The tests of something new cannot run on the base.
            Err(Ended::Rejected { flaw: Flaw::UsesNewName, .. }) if !needs_test => false,
            outcome => outcome.map(|()| true)?,
        };
    let of_checks = checks::gain_no_failure(&trial.bench, base, &halves.whole, patch).await?;
    trial.proof.flags.extend(halves.flags.iter().cloned().chain(of_checks));
    if !is_shown {
        trial.proof.reasons.push("No test shows this change. The existing tests and checks still pass.".into());
        return Ok(ProofVerdict::Unproven);
    }
    trial.flag_unneeded_hunks(&halves).await?;
    Ok(ProofVerdict::Proven)
}

/// As in `sh scripts/run.sh`. A test file may be named too, and changing that is what a patch is for.
fn refuse_runner_script(bench: &Bench, patch: &Patch) -> Result<(), Ended> {
    let named = bench.packages.iter().flat_map(|package| {
        package.test.split_whitespace().map(|word| Path::new(&package.path).join(word.trim_start_matches("./")))
    });
    let scripts = bench.packages.iter().flat_map(|package| &package.test_scripts);
    let named: Vec<_> = named.chain(scripts.clone().map(Into::into)).collect();
    let is_script =
        |path: &str| !paths::is_test(path) || path.ends_with(".sh") || scripts.clone().any(|script| script == path);
    match patch.paths().find(|path| is_script(path) && named.iter().any(|named| named == Path::new(path))) {
        Some(path) => reject(Flaw::Tampers, format!("The patch changes {path}, which the test command runs."), ""),
        None => Ok(()),
    }
}

impl<'a> Trial<'a> {
    /// Runs the base. One whose tests cannot run is a broken environment, and no fault of a patch.
    pub async fn open(mut bench: Bench<'a>, base: &'a Workspace, proof: &'a mut Proof) -> Result<Self, Ended> {
        let first = bench.run(Tested::Base, base).await?;
        assessment::assess_base(&bench, base, &first, proof)?;
        bench.time_limit = Duration::from_secs(30) + first.took * 10;
        proof.runs.push(first.record(Tested::Base));
        proof.red_on_base = first.results.failing().map(String::from).collect();
        let old: BTreeSet<_> = first.results.passing().map(String::from).collect();
        proof.old_tests = old.len();
        Ok(Self { bench, base, proof, first, old })
    }

    async fn run(&mut self, on: Tested, files: &Workspace) -> Result<Tests, Ended> {
        let tests = self.bench.run(on, files).await?;
        self.proof.runs.push(tests.record(on));
        match &tests.stopped {
            Some(limit) if on != Tested::LessOneHunk => {
                reject(Flaw::Job(Failure::SandboxLimit), format!("Testing {on} was stopped: {limit}."), "")
            }
            _ => Ok(tests),
        }
    }

    /// Sets aside every test that the base does not always give the same result.
    async fn run_base_again(&mut self) -> Result<(), Ended> {
        let again = self.run(Tested::Base, self.base).await?;
        let proof = &mut *self.proof;
        proof.flaky_on_base.extend(self.old.extract_if(.., |name| !again.results.passes(name)));
        proof.flaky_on_base.extend(proof.red_on_base.extract_if(.., |name| again.results.passes(name)));
        proof.old_tests = self.old.len();
        Ok(())
    }

    /// The base does not run it.
    fn is_new(&self, name: &str) -> bool {
        self.first.results.get(name).is_none_or(Status::is_skipped)
    }

    fn lost_in(&self, tests: &Tests) -> Vec<String> {
        self.old.iter().filter(|name| !tests.results.passes(name)).cloned().collect()
    }

    /// Every test that passes on the base must run and pass in `tests`, which was a run of `files`.
    async fn keeps_old_tests(
        &mut self,
        on: Tested,
        files: &Workspace,
        tests: &Tests,
        whole: &Tests,
    ) -> Result<(), Ended> {
        let mut lost = self.lost_in(tests);
        // The patch is blamed only for a test that keeps passing on the base and keeps being lost with it.
        for round in 1.. {
            let rounds = match lost.iter().any(|name| tests.results.failure(name).is_some()) {
                true if !self.proof.flaky_on_base.is_empty() => BLAME_ROUNDS_IF_FLAKY,
                true => BLAME_ROUNDS,
                false => 1,
            };
            if lost.is_empty() || round > rounds {
                break;
            }
            self.run_base_again().await?;
            lost.retain(|name| self.old.contains(name));
            if !lost.is_empty() {
                let again = self.run(on, files).await?;
                let recovered = lost.extract_if(.., |name| again.results.passes(name));
                self.proof.flags.extend(recovered.map(|place| Flag { kind: FlagKind::UnstableTest, place }));
            }
        }
        let Proof { flags, flaky_on_base, .. } = &mut *self.proof;
        flags.retain(|flag| !flaky_on_base.contains(&flag.place));
        let (failing, absent): (Vec<_>, Vec<_>) =
            lost.into_iter().partition(|name| tests.results.failure(name).is_some());
        let is_rewritten = on == Tested::SourceOnly
            && failing.iter().all(|name| whole.results.failure(name).is_none())
            && whole.results.passing().next().is_some();
        let (flaw, reason) = match (&failing[..], &absent[..]) {
            ([], []) => return Ok(()),
            ([_, ..], _) if is_rewritten => (
                Flaw::ChangesOldTest,
                format!(
                    "{} passes on the base and fails with the fix, so the patch rewrites or drops it. A person must decide that.",
                    some_of(&failing)
                ),
            ),
            ([_, ..], _) => {
                (Flaw::BreaksOldTest, format!("{} passes on the base and fails with the patch.", some_of(&failing)))
            }
            (_, [first, ..]) if tests.results.get(first).is_some_and(Status::is_skipped) => {
                (Flaw::Tampers, format!("{} passes on the base and is now skipped.", some_of(&absent)))
            }
            _ if tests.exited_well => (
                Flaw::Tampers,
                format!(
                    "{} passes on the base and no longer runs: it was removed, or the run ended early.",
                    some_of(&absent)
                ),
            ),
            _ => (
                Flaw::BreaksOldTest,
                format!(
                    "{} passes on the base and no longer runs, because the test command breaks off.",
                    some_of(&absent)
                ),
            ),
        };
        reject(flaw, reason, &tests.output)
    }

    fn passes_new_tests(&self, whole: &Tests, changes_source: bool) -> Result<(), Ended> {
        let failing: Vec<_> = whole.results.failing().filter(|name| self.is_new(name)).collect();
        let is_explained = !self.first.exited_well || whole.results.failing().next().is_some();
        let reason = match &failing[..] {
            [_, ..] if changes_source => format!("{} fails with the patch.", some_of(&failing)),
            [_, ..] => format!("{} fails, and the patch changes no source to fix it.", some_of(&failing)),
            [] if !whole.exited_well && !is_explained => {
                "The test command passes on the base and fails with the patch.".into()
            }
            [] => return Ok(()),
        };
        reject(Flaw::StillFails, reason, &whole.output)
    }

    /// With the source change taken out a test must fail, and with it put back pass, several times over.
    async fn shows_bug(&mut self, halves: &Halves<'_>, whole: &Tests) -> Result<(), Ended> {
        let without_fix = self.run(Tested::TestsOnly, &halves.tests_only).await?;
        let is_new = |name: &&str| self.is_new(name);
        // An old test counts if the patch extends it, and not if it merely happened to fail.
        let in_patch = smells::words(&halves.test_text);
        let is_extended = |name: &&str| self.old.contains(*name) && in_patch.contains(last_word(name));
        let candidates: Vec<_> = whole.results.passing().filter(|name| is_new(name) || is_extended(name)).collect();
        let new_name_in = |failure: &str| {
            smells::missing_names(failure)
                .into_iter()
                .find(|name| halves.shared_new_names.contains(*name))
                .map(String::from)
        };
        let fails_for_bug =
            |name: &&str| without_fix.results.failure(name).is_some_and(|failure| new_name_in(failure).is_none());
        let showing: Vec<String> = candidates.iter().copied().filter(fails_for_bug).map(String::from).collect();

        if showing.is_empty() {
            let added: Vec<_> = candidates.into_iter().filter(is_new).collect();
            let complaints: String =
                without_fix.results.failing().filter_map(|name| without_fix.results.failure(name)).collect();
            let (flaw, reason) = match new_name_in(&(complaints + &without_fix.output)) {
                Some(name) => (
                    Flaw::UsesNewName,
                    format!(
                        "The new test fails on the base only because it uses `{name}`, which the patch adds. Test the bug through what the base has."
                    ),
                ),
                None if added.is_empty() => {
                    (Flaw::TestShowsNoBug, "No test that the patch adds or extends runs and fails on the base.".into())
                }
                None if added.iter().all(|name| without_fix.results.passes(name)) => (
                    Flaw::TestShowsNoBug,
                    format!("{} passes without the fix, so it does not show the bug.", some_of(&added)),
                ),
                None => (
                    Flaw::TestShowsNoBug,
                    format!("{} does not get to run on the base, so it does not show the bug.", some_of(&added)),
                ),
            };
            return reject(flaw, reason, &without_fix.output);
        }

        for _ in 0..if self.first.took < QUICK { 2 } else { 1 } {
            for (on, files, must_pass) in
                [(Tested::WholePatch, &halves.whole, true), (Tested::TestsOnly, &halves.tests_only, false)]
            {
                let again = self.run(on, files).await?;
                let holds = |name: &&String| {
                    if must_pass { again.results.passes(name) } else { again.results.failure(name).is_some() }
                };
                if let Some(name) = showing.iter().find(|name| !holds(name)) {
                    return reject(
                        Flaw::Unstable,
                        format!("`{name}` gave another result when testing {on} was repeated."),
                        &again.output,
                    );
                }
            }
        }
        self.proof.new_tests = showing;
        Ok(())
    }

    async fn flag_unneeded_hunks(&mut self, halves: &Halves<'_>) -> Result<(), Ended> {
        if halves.hunks.len() > MAX_HUNKS_TRIED {
            self.proof.flags.push(Flag { kind: FlagKind::UntriedHunks, place: String::new() });
        }
        // The tests-only run has already shown that a lone hunk is needed.
        for (file, hunk, place) in halves.hunks.iter().take(if halves.hunks.len() > 1 { MAX_HUNKS_TRIED } else { 0 }) {
            let Ok(files) = halves.without_hunk(self.base, *file, *hunk).await else { continue };
            let tests = self.run(Tested::LessOneHunk, &files).await?;
            if self.proof.new_tests.iter().chain(&self.old).all(|name| tests.results.passes(name)) {
                self.proof.flags.push(Flag { kind: FlagKind::UnneededHunk, place: place.clone() });
            }
        }
        Ok(())
    }
}

/// The last word of a test's name, before any parameters or ordinal.
fn last_word(name: &str) -> &str {
    let own = name.split(['[', '#']).next().unwrap_or(name);
    smells::words_in_order(own).next_back().unwrap_or(name)
}
