//! Failed tests, from a test runner's JUnit XML.

use roost_events::signal::{Signal, Source};
use roost_proof::results::{Status, junit_cases};

use crate::{Reading, digest, title_from};

const NAMED_IN_A_SUMMARY: usize = 200;

/// Each test's name, and what it said. `None` for anything but a whole JUnit report.
pub fn failures(text: &str) -> Option<Vec<(String, String)>> {
    let failure = |(name, status): (String, Status)| match status {
        Status::Failed(said) => Some((name.trim_start_matches("::").to_owned(), said.trim().to_owned())),
        _ => None,
    };
    Some(junit_cases(text)?.into_iter().filter_map(failure).collect())
}

/// All failures as one signal.
pub fn summary(failures: &[(String, String)]) -> Option<Signal> {
    let (first, said) = failures.first()?;
    let (title, body) = match failures.len() {
        1 => (format!("Test fails: {first}"), said.clone()),
        count => {
            let others = failures[1..]
                .iter()
                .take(NAMED_IN_A_SUMMARY)
                .map(|(name, said)| format!("\n{name}: {}", title_from(said)));
            (format!("{count} tests fail, first {first}"), format!("{said}\n{}", others.collect::<String>()))
        }
    };
    Some(Signal { title: title_from(&title), body, ..Signal::default() })
}

/// A test is one problem, however many runs it fails in. More than `most` failures at once are one broken build.
pub fn readings(text: &str, failures: &[(String, String)], most: usize) -> Vec<Reading> {
    let (run, size) = (digest(text), if failures.len() > most { failures.len() } else { 1 });
    let reading = |group: &[(String, String)]| {
        let signal = summary(group)?;
        let problem = format!("qa/{}{}", group[0].0, if size > 1 { " and many more" } else { "" });
        let body = if size > 1 { text.into() } else { signal.body.clone() };
        Some(Reading { is_occurrence: true, ..Reading::new(Source::Qa, problem, run.clone(), signal, body.into()) })
    };
    failures.chunks(size).filter_map(reading).collect()
}
