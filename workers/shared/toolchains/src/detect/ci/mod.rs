//! Reads CI configuration as data. No workflow is emulated, and no secret is resolved.

mod actions;
mod expression;
mod github;
mod gitlab;
mod job;
mod matrix;
mod plan;

use std::collections::BTreeSet;

use roost_events::job::Package;

pub use job::Job;
pub use plan::JobCommands;

use crate::{CommandKind, Declared, Directory, RepositoryFiles, Toolchain, list_definitions, pattern};

pub fn read_jobs(root: &Directory, warnings: &mut Vec<String>) -> Vec<Job> {
    let mut jobs = github::read_jobs(root, warnings);
    jobs.extend(gitlab::read_jobs(root, warnings));
    jobs
}

/// Lower is better. Jobs for releases and browsers run tests too, but with more than a sandbox has.
fn rank_job(job: &Job) -> impl Ord + use<> {
    let name = job.name.to_lowercase();
    let is_special = pattern!(
        "e2e|end.to.end|integration.test|acceptance|smoke|release|deploy|publish|nightly|bench|migration|docker|compat"
    )
    .is_match(&name);
    let is_secondary = pattern!("coverage|sonar|lint").is_match(&name);
    (
        !job.is_for_changes(),
        is_special,
        job.has_browser_tests(),
        is_secondary,
        job.runtime.services.is_empty(),
        !name.contains("test"),
    )
}

pub fn list_test_directories(jobs: &[Job]) -> BTreeSet<String> {
    let list_directories = |only_ordinary_jobs: bool| {
        let jobs = jobs.iter().filter(|job| job.is_for_changes() && !(only_ordinary_jobs && job.has_browser_tests()));
        BTreeSet::from_iter(jobs.flat_map(Job::list_tests).map(|test| test.directory.clone()))
    };
    Some(list_directories(true)).filter(|paths| !paths.is_empty()).unwrap_or_else(|| list_directories(false))
}

pub fn has_tests(jobs: &[Job], directory: &Directory, toolchain: &dyn Toolchain) -> bool {
    jobs.iter().flat_map(Job::list_tests).any(|test| test.directory == directory.path && test.uses_toolchain(toolchain))
}

/// Returns the job that tests `directory` or its workspace, or else the job that prepares GitHub's coding agent.
pub fn select_job<'a>(jobs: &'a [Job], directory: &Directory, toolchain: &dyn Toolchain) -> Option<&'a Job> {
    let find_test_job = |ancestor: Directory| {
        let has_tests = |job: &&Job| has_tests(std::slice::from_ref(job), &ancestor, toolchain);
        jobs.iter().filter(has_tests).min_by_key(|job| rank_job(job))
    };
    directory
        .list_ancestors()
        .find_map(find_test_job)
        .or_else(|| jobs.iter().find(|job| job.name.contains("copilot-setup-steps")))
}

/// Returns the linters and type checkers that CI runs in the package's directory, if its set-up installs them.
pub fn find_checks(files: &RepositoryFiles, package: &Package) -> Vec<Declared> {
    let directory = files.get_directory(&package.path);
    let manifests = list_definitions().flat_map(|definition| definition.package_manifests);
    let setup = package.setup.clone().unwrap_or_default();
    let manifests = manifests.copied().chain(setup.split_whitespace()).map(|name| directory.read_text(name));
    let installed = manifests.fold(setup.clone(), |text, manifest| text + manifest);
    let is_installed = |program: &str| {
        ["cargo", "go", "manage.py"].contains(&program)
            || installed.contains(match program {
                "tsc" => "typescript",
                "standardrb" => "standard",
                other => other,
            })
    };
    let mut checks = Vec::<Declared>::new();
    for job in read_jobs(&files.get_directory(""), &mut Vec::new()).iter().filter(|job| job.is_for_changes()) {
        for command in job
            .commands
            .iter()
            .filter(|command| command.kind == CommandKind::Check && command.directory == package.path)
        {
            let has_runtime = command.toolchain.is_some_and(|toolchain| {
                package.environment.tools.contains_key(toolchain.get_definition().get_runtime_name())
            });
            let is_usable = has_runtime
                && command.checkers.iter().all(|program| is_installed(program))
                && !pattern!("--(fix|write)").is_match(&command.text);
            let text = crate::commands::remove_flags(&command.text, r"--(output-)?format[= ]github");
            if is_usable && checks.iter().all(|check| check.value != text) {
                checks.push(Declared::new(text, &job.origin));
            }
        }
    }
    checks
}
