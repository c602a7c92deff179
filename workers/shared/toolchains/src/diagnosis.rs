//! Names the cause of a failed command in its output, and the line of the policy that would fix it.

use roost_config::POLICY_PATH;
use roost_events::job::{Environment, ServiceKind};

use crate::results::Results;
use crate::services::{find_kind, get_facts, get_port};
use crate::{list_tools, pattern};

/// Only this much of the end of the output is searched.
const SEARCHED_BYTES: usize = 200_000;

/// Returns one line: the cause that `output` shows, the `notes`, and `remedy` if the cause is not known. `environment`
/// is `None` for a command that runs before any service starts.
pub fn explain_failure(output: &str, environment: Option<&Environment>, notes: &[String], remedy: &str) -> String {
    let output = &output[output.ceil_char_boundary(output.len().saturating_sub(SEARCHED_BYTES))..];
    let in_services = diagnose_services(output, environment.unwrap_or(&Environment::default())).map(|cause| match environment {
        Some(_) => cause,
        None => format!("It needs a server or a container, and none runs during set-up: move that step to `prepare` in {POLICY_PATH}."),
    });
    let cause = in_services
        .or_else(|| diagnose_version(output))
        .or_else(|| diagnose_program(output))
        .or_else(|| diagnose_dependency(output))
        .or_else(|| diagnose_env_var(output));
    let sentences = match cause {
        Some(cause) => [&[cause], notes].concat(),
        None => [notes, &[remedy.into()]].concat(),
    };
    sentences.join(" ").replace('\n', " ")
}

fn get_first_group<'a>(captures: &regex::Captures<'a>) -> &'a str {
    captures.iter().skip(1).flatten().next().map_or("", |group| group.as_str())
}

/// Returns one sentence if `output` shows that a server could not be reached.
pub fn diagnose_services(output: &str, environment: &Environment) -> Option<String> {
    let container_error = pattern!(
        r"(?i)docker\.sock|valid Docker environment|working container runtime|rootless Docker not found|DockerException|docker(-compose)?: (command )?not found"
    );
    if container_error.is_match(output) {
        return Some(format!(
            "The tests start containers, as Testcontainers does, and a sandbox has no Docker daemon: list the servers in {POLICY_PATH}, as in `services = [\"postgres@16\"]`, and give the tests their addresses under `[env]`."
        ));
    }
    let unknown_host = pattern!(
        r#"could not translate host name "([\w.-]+)"|failed to resolve host '([\w.-]+)'|(?:ENOTFOUND|EAI_AGAIN) ([\w-]+)\s|Unknown (?:MySQL )?server host '([\w.-]+)'|Error -\d+ connecting to ([\w-]+):"#
    );
    if let Some(captures) = unknown_host.captures(output) {
        let host = get_first_group(&captures);
        let kind = find_kind(&captures[0].to_lowercase()).unwrap_or(ServiceKind::Postgres);
        return Some(format!(
            "No service has the host name `{host}`: add `services = [{{ name = \"{kind}\", hostname = \"{host}\" }}]` to {POLICY_PATH}."
        ));
    }
    let refusal = pattern!(
        r"(?im)^.*(connection refused|ECONNREFUSED|can't (connect to|reach)|connect call failed|\.s\.PGSQL\.|connection to server at).*$"
    );
    let is_missing = |kind: &&ServiceKind| {
        let facts = get_facts(**kind);
        let is_running = environment.services.iter().any(|service| get_port(service) == facts.default_port);
        let names_server = |line: &str| {
            line.contains(&facts.default_port.to_string()) || find_kind(&line.to_lowercase()) == Some(**kind)
        };
        !is_running && refusal.find_iter(output).any(|line| names_server(line.as_str()))
    };
    let kind = ServiceKind::ALL.iter().rfind(is_missing)?;
    let port = get_facts(*kind).default_port;
    Some(format!("No {kind} service listens on port {port}: add `services = [\"{kind}\"]` to {POLICY_PATH}."))
}

fn diagnose_version(output: &str) -> Option<String> {
    let patterns = [
        (
            "python",
            pattern!(
                r"requires a different Python: \S+ not in '([^']+)'|Requires-Python (>=[0-9.]+)|project's Python requirement: `([^`]+)`|is not supported by the project \(([^)]+)\)"
            ),
        ),
        (
            "node",
            pattern!(
                r#"engine "node" is incompatible with this module\. Expected version "([^"]+)"|Required: \{"node":"([^"]+)""#
            ),
        ),
        ("go", pattern!(r"go\.mod requires go (>= [0-9.]+)")),
        ("rust", pattern!(r"requires rustc ([0-9.]+)")),
        ("ruby", pattern!(r"but your Gemfile specified ([0-9.]+)")),
        ("php", pattern!(r"requires php (\S+) but your php version")),
        ("java", pattern!(r"release version ([0-9]+) not supported|invalid (?:target|source) release: ([0-9]+)")),
    ];
    patterns.into_iter().find_map(|(tool, pattern)| {
        let version = get_first_group(&pattern.captures_iter(output).last()?);
        Some(format!("It needs {tool} {version}: add `{tool} = \"{version}\"` under `[tools]` in {POLICY_PATH}."))
    })
}

fn diagnose_program(output: &str) -> Option<String> {
    let missing_program = pattern!(
        r"(?m)([\w.+-]+): (?:command )?not found$|env: .([\w.+-]+).: No such file|make(?:\[\d+\])?: ([\w.+-]+): No such file"
    );
    let program = get_first_group(&missing_program.captures(output)?);
    let tool = list_tools().find(|tool| tool.programs.contains(&program)).map_or(program, |tool| tool.name);
    Some(format!(
        "The program `{program}` is not installed: add `{tool} = \"*\"` under `[tools]` in {POLICY_PATH} if conda-forge has it, or install it in `setup`."
    ))
}

fn diagnose_dependency(output: &str) -> Option<String> {
    let missing_library = pattern!(
        r"fatal error: (\S+\.h): No such file|(lib[\w.+-]+\.so)[.0-9]*: cannot open shared object|Package '?([\w.+-]+)'?,? .*(?:not found in the pkg-config|required by .* not found)"
    );
    if let Some(captures) = missing_library.captures(output) {
        let name = get_first_group(&captures);
        return Some(format!(
            "The native library with `{name}` is missing: add its conda-forge package under `[tools]` in {POLICY_PATH}, as in `libxml2 = \"*\"`."
        ));
    }
    let missing_module = pattern!(
        r#"No module named '?([\w.]+)|Cannot find (?:module|package) '([^.'/][^']*)'|cannot load such file -- (\S+)"#
    );
    let name = get_first_group(&missing_module.captures(output)?);
    Some(format!("The module `{name}` is not installed: set `setup` in {POLICY_PATH} to a command that installs it."))
}

fn diagnose_env_var(output: &str) -> Option<String> {
    let missing_variable = pattern!(
        r#"(?:KeyError: '|key not found: "|Set the |[Ee]nvironment variable(?: not found| is missing)?:? ["'`]?)([A-Z][A-Z0-9]*_[A-Z0-9_]+)|([A-Z][A-Z0-9]*_[A-Z0-9_]+)["'`]? (?:environment variable )?(?:is (?:not set|required|missing)|must be set|not found|setting must not be empty)"#
    );
    let name = get_first_group(&missing_variable.captures(output)?);
    Some(format!("The environment variable {name} is not set: add `{name} = \"...\"` under `[env]` in {POLICY_PATH}."))
}

/// Returns one sentence if tests were skipped for lack of a server.
pub fn diagnose_skipped_tests(results: &Results, has_services: bool) -> Option<String> {
    let server = pattern!(
        r"(?i)database|postgres|mysql|redis|mongo|supabase|docker|(^|[^a-z])(db|pg|dsn)([^a-z]|$)|PG(HOST|URL)"
    );
    let is_absent = pattern!(
        r"(?i)(^|[^a-z])(no|not|needs?|requires?d?|missing|unavailable|unreachable|unset|without|set|cannot|can't)([^a-z]|$)"
    );
    // With one of several supported databases, the tests of the others are skipped on purpose.
    let is_deliberate = pattern!(r"(?i)support|feature|specific|only");
    let is_for_server =
        |(name, reason): &(&str, &str)| match reason.trim_matches(|character: char| !character.is_alphanumeric()) {
            "" | "SKIP" => !has_services && server.is_match(name),
            reason => server.is_match(reason) && is_absent.is_match(reason) && !is_deliberate.is_match(reason),
        };
    let skipped = Vec::from_iter(results.list_skipped().filter(is_for_server));
    let (name, reason) = skipped.first()?;
    let kind = find_kind(&format!("{name} {reason}").to_lowercase()).unwrap_or(ServiceKind::Postgres);
    let reason = Some(reason.trim())
        .filter(|reason| !reason.is_empty())
        .map(|reason| format!(" ({:.200})", reason.replace('\n', " ")));
    Some(format!(
        "Tests that need a database were skipped: {}, such as `{name}`{}. Add `services = [\"{kind}\"]` to {POLICY_PATH}, and its address under `[env]`.",
        skipped.len(),
        reason.unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_failure_names_its_policy_line() {
        for (output, expected) in [
            ("sh: 1: poetry: not found", "`poetry = \"*\"`"),
            ("bash: line 1: cargo: command not found", "`rust = \"*\"`"),
            ("ERROR: Package 'a' requires a different Python: 3.11.7 not in '>=3.13'", "`python = \">=3.13\"`"),
            (
                "connection to server at \"localhost\" (127.0.0.1), port 5432 failed: Connection refused",
                "[\"postgres\"]",
            ),
            ("Error: connect ECONNREFUSED 127.0.0.1:6379", "[\"redis\"]"),
            ("could not translate host name \"db\" to address", "hostname = \"db\""),
            ("Could not find a working container runtime strategy", "Testcontainers"),
            ("KeyError: 'SECRET_KEY'", "`SECRET_KEY = "),
            ("ModuleNotFoundError: No module named 'flask'", "`flask` is not installed"),
            ("x.c:1:10: fatal error: lber.h: No such file or directory", "`lber.h`"),
        ] {
            let diagnosis = explain_failure(output, Some(&Environment::default()), &[], "");
            assert!(diagnosis.contains(expected), "{output}: {diagnosis}");
        }
        assert_eq!(explain_failure("AssertionError: 1 != 2\nKeyError: 'NZ'", None, &[], "Fix it."), "Fix it.");
    }
}
