//! Decides from the first run of the base whether its environment is usable, and what it lacks.

use roost_events::job::{Failure, Flag, FlagKind, Halt, Proof};
use roost_sandbox::Workspace;
use roost_toolchains::diagnosis::{diagnose_services, diagnose_skipped_tests, explain_failure};

use crate::bench::{Bench, Tests};

const REMEDY: &str = "Fix it, or set `test` and `setup` in .roost/policy.toml.";

/// Fails if no proof is possible. Otherwise adds the tools, the problems and their flags to `proof`.
pub fn assess_base(bench: &Bench, base: &Workspace, tests: &Tests, proof: &mut Proof) -> Result<(), Halt> {
    let (results, warnings) = (&tests.results, &bench.checkout.warnings);
    let services = Vec::from_iter(bench.packages.iter().flat_map(|package| package.environment.services.clone()));
    let skipped_for_database = diagnose_skipped_tests(results, !services.is_empty());
    let failures =
        String::from_iter(results.failing().filter_map(|name| results.failure(name)).flat_map(|text| [text, "\n"]));
    let create_error = |summary: String| Halt::failed(Failure::Environment, format!("{summary}\n{}", tests.output));
    if let Some(limit) = &tests.stopped {
        return Err(create_error(format!("The tests were stopped before any change: {limit}.")));
    }
    if let Some((package, fault)) = &tests.unusable {
        let remedy = skipped_for_database.as_deref().unwrap_or(REMEDY);
        let explanation =
            explain_failure(&format!("{}\n{failures}", tests.output), Some(&package.environment), warnings, remedy);
        return Err(create_error(format!(
            "The test command `{}` {fault}. {explanation}",
            package.test.replace('\n', " ")
        )));
    }

    let (passed_count, failed_count) = (results.passing().count(), results.failing().count());
    let environment = roost_events::job::Environment { services, ..Default::default() };
    let problem = match diagnose_services(&failures, &environment) {
        _ if passed_count == 0 => Some(format!("No test was collected. {REMEDY}")),
        None if failed_count > passed_count => {
            Some(format!("Most tests fail. {}", explain_failure(&failures, Some(&environment), warnings, REMEDY)))
        }
        cause => cause,
    };
    let flags = [
        (skipped_for_database.is_some(), FlagKind::SkippedDatabaseTests),
        (bench.checkout.is_proposed, FlagKind::ProposedEnvironment),
    ];
    proof
        .flags
        .extend(flags.into_iter().filter(|(applies, _)| *applies).map(|(_, kind)| Flag { kind, place: String::new() }));
    proof.environment_problems.extend(skipped_for_database.into_iter().chain(problem));
    proof.tool_versions = bench.packages.iter().flat_map(|package| base.list_tool_versions(package)).collect();
    proof.tool_versions.sort();
    proof.tool_versions.dedup();
    Ok(())
}
