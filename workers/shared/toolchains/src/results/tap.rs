//! The Test Anything Protocol, as node:test, tape, bats and others print it.

use super::{Results, Status};
use crate::pattern;

pub fn read(printed: &str, results: &mut Results) {
    let mut tests: Vec<(String, Status)> = Vec::new();
    let mut suites: Vec<&str> = Vec::new();
    // tape prints a comment for each test, and then a result for each of its assertions.
    let (mut may_be_tape, mut heading, mut open_heading) = (false, None, None);
    let (mut in_diagnostics, mut has_plan) = (None, false);

    for line in printed.lines() {
        let (indent, text) = (line.len() - line.trim_start().len(), line.trim());
        if let Some(opened_at) = in_diagnostics {
            if let Some((_, Status::Failed(said))) = tests.last_mut() {
                said.extend([text, "\n"]);
            }
            in_diagnostics = in_diagnostics.filter(|_| !(text == "..." && indent <= opened_at));
        } else if text == "---" && indent > 0 {
            in_diagnostics = Some(indent);
        } else if line.starts_with("TAP version") {
            (may_be_tape, has_plan, results.has_runner) = (true, false, true);
        } else if pattern!(r"^1\.\.\d+").is_match(line) {
            (may_be_tape, has_plan, results.has_runner) = (false, true, true);
        } else if let Some(name) = text.strip_prefix("# Subtest: ") {
            suites.truncate(indent / 4);
            suites.push(name);
        } else if let Some(comment) = line.strip_prefix("# ").filter(|_| may_be_tape) {
            (heading, open_heading) = (Some(comment), None);
        } else if let Some(found) =
            pattern!(r"^(not )?ok\b ?(\d*)( -)? ?(.*?)(?i: ?# ((?:skip|todo).*))?$").captures(text)
        {
            let status = match (found.get(5), found.get(1)) {
                (Some(directive), _) => Status::Skipped(directive.as_str().into()),
                (_, Some(_)) => Status::Failed(format!("{}\n", &found[4])),
                _ => Status::Passed,
            };
            match (heading.filter(|_| found.get(3).is_none()), open_heading) {
                (Some(_), Some(index)) => worsen(&mut tests[index], status),
                (Some(heading), None) => {
                    open_heading = Some(tests.len());
                    tests.push((heading.into(), status));
                }
                (None, _) => {
                    let own = if found[4].is_empty() { &found[2] } else { &found[4] };
                    tests.push(([&suites[..suites.len().min(indent / 4)], &[own]].concat().join(" > "), status));
                }
            }
        }
    }

    // An exception ends tape at once, without a result for the test that threw or a plan.
    if let Some(heading) = heading.filter(|_| !has_plan) {
        let crash = Status::Failed(printed.rsplit_once(heading).map_or("", |(_, rest)| rest).into());
        match open_heading {
            Some(index) => worsen(&mut tests[index], crash),
            None => tests.push((heading.into(), crash)),
        }
    }
    if results.has_runner {
        tests.into_iter().for_each(|(name, status)| results.add_result(name, status));
    }
}

fn worsen((_, so_far): &mut (String, Status), next: Status) {
    if so_far.is_skipped() || (*so_far == Status::Passed && !next.is_skipped()) {
        *so_far = next;
    }
}
