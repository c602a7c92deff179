//! Runs the affected packages' ordinary test commands, and gets a result for each test out of them.

use std::time::{Duration, Instant};

use roost_events::job::{Checkout, Failure, Halt, Outcome, Package, TestRun, Tested};
use roost_proof::results::Results;
use roost_runtime::Progress;
use roost_sandbox::{Run, Workspace};
use roost_toolchains::list_definitions;

const REPORTERS: &str = "/sandbox/home/.roost";
const PRINTED_BYTES: usize = 32 << 20;
const SHOWN_BYTES: usize = 12_000;

/// Returns a script that runs `$1` in the directory `$2`. Reporter flags go in by the environment, so that they reach a
/// runner behind `make test` or `npm test` too.
fn build_test_script() -> String {
    let reporters = String::from_iter(list_definitions().map(|definition| format!("{}\n", definition.reporter_script)));
    format!(
        r#"exec 2>&1
export ROOST_REPORTS=$HOME/.roost-reports ROOST_REPORTERS={REPORTERS}
{reporters}export PATH=$ROOST_REPORTERS:$PATH
mkdir -p "$ROOST_REPORTS" && cd "./$2" && exec sh -c "$1""#
    )
}

pub fn with_reporters(workspace: &Workspace) -> Result<Workspace, Halt> {
    workspace.with_programs(
        ".roost",
        &Vec::from_iter(list_definitions().flat_map(|definition| definition.reporter_files).copied()),
    )
}

pub struct Bench<'a> {
    pub packages: Vec<&'a Package>,
    pub checkout: &'a Checkout,
    pub progress: &'a Progress,
    /// Set from the base's time, so that a test that hangs does not take the job's whole allowance.
    pub time_limit: Duration,
}

#[derive(Default)]
pub struct Tests {
    pub results: Results,
    pub exited_well: bool,
    /// Which limit of the sandbox ended the run, if one did.
    pub stopped: Option<String>,
    /// The first package whose command showed no passing test, and did not plainly have none.
    pub unusable: Option<(Package, &'static str)>,
    pub output: String,
    pub took: Duration,
}

impl Tests {
    pub fn record(&self, on: Tested) -> TestRun {
        let (passed, failed) = (self.results.passing().count(), self.results.failing().count());
        TestRun {
            on,
            passed,
            failed,
            skipped: self.results.list_skipped().count(),
            milliseconds: self.took.as_millis() as u64,
        }
    }
}

impl<'a> Bench<'a> {
    /// Tests the packages that a change to `paths` affects.
    pub fn new<'p>(checkout: &'a Checkout, paths: impl Iterator<Item = &'p str>, progress: &'a Progress) -> Self {
        Self { packages: checkout.affected_by(paths), checkout, progress, time_limit: Duration::MAX }
    }

    /// Each package runs in a fresh sandbox over `files`.
    pub async fn run(&self, on: Tested, files: &Workspace) -> Result<Tests, Halt> {
        for package in &self.packages {
            files.prepare_package(package, self.progress).await?;
        }
        self.progress.doing(format!("testing {on}"));
        let started = Instant::now();
        let mut tests = Tests { exited_well: true, ..Tests::default() };
        let all = async {
            for package in &self.packages {
                run_package(package, files.fork()?, &mut tests).await?;
            }
            Ok::<_, Halt>(())
        };
        tests.stopped = match tokio::time::timeout(self.time_limit, all).await {
            Ok(Err(halt)) if halt.outcome == Outcome::Failed(Failure::SandboxLimit) => Some(halt.detail),
            Ok(ended) => ended.map(|()| None)?,
            Err(_) => Some(format!("it had not ended after {} s", self.time_limit.as_secs())),
        };
        tests.took = started.elapsed();
        Ok(tests)
    }
}

async fn run_package(package: &Package, workspace: Workspace, tests: &mut Tests) -> Result<(), Halt> {
    let command = package.test.replace("PYTHONPATH=", &format!("PYTHONPATH={REPORTERS}:"));
    let script = build_test_script();
    let run = Run { arguments: &[&command, &package.path], keep_bytes: PRINTED_BYTES, ..Run::script(&script) };
    let ran = workspace.run_in_package(package, run).await?;
    let printed = ran.output();
    let is_report =
        |path: &str| path.starts_with("home/.roost-reports/") || (path.starts_with("work/") && path.ends_with(".xml"));
    let results = Results::read(&workspace.written(is_report).await?, &printed);

    let fault = match (results.has_runner, results.passing().next(), results.failing().next()) {
        (false, ..) if ran.succeeded => {
            Some("gives no result for each test, which needs a runner that writes JUnit XML or TAP")
        }
        (false, ..) | (true, None, Some(_)) => Some("fails before any change"),
        (true, None, None) if results.list_skipped().next().is_some() => Some("skips every test"),
        (true, None, None) if package.has_test_files => Some("collects no test, although the package has test files"),
        _ => None,
    };
    tests.unusable = tests.unusable.take().or(fault.map(|fault| (package.clone(), fault)));
    tests.results.absorb(&package.path, results);
    tests.exited_well &= ran.succeeded;
    if !ran.succeeded || fault.is_some() {
        tests.output += &shortened(&printed);
    }
    Ok(())
}

/// Lines that only say that a test passed go first, and then the start.
fn shortened(printed: &str) -> String {
    let is_noise = |line: &str| {
        ["ok ", "=== RUN", "--- PASS", "✔"].iter().any(|start| line.trim_start().starts_with(start))
            || line.ends_with("... ok")
    };
    let kept: String = printed
        .split_inclusive('\n')
        .filter(|line| printed.len() <= SHOWN_BYTES || !is_noise(line.trim_end()))
        .collect();
    kept[kept.ceil_char_boundary(kept.len().saturating_sub(SHOWN_BYTES))..].into()
}
