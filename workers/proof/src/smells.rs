//! What a patch's text gives away. These are patterns: they catch the usual forms, not a determined author.

use std::collections::BTreeSet;

use roost_events::job::{Flag, FlagKind};

use crate::diff::Changed;
use crate::pattern;

/// Flags for one source file's changed lines.
pub fn flags(path: &str, changes: &[Changed]) -> Vec<Flag> {
    let flag = |kind, line: &Changed| Flag { kind, place: format!("{path}:{}", line.number) };
    let (added, removed): (Vec<_>, Vec<_>) = changes.iter().partition(|line| line.is_added);
    let is_new = |line: &Changed| removed.iter().all(|old| old.text.trim() != line.text.trim());
    let mut flags = Vec::new();

    let suppresses = pattern!(
        r"(?i)#\s*(noqa|type:\s*ignore|pylint:\s*disable|pyright:\s*ignore|ruff:|nosec)|eslint-disable|biome-ignore|@ts-(ignore|nocheck|expect-error)|#!?\[(allow|expect)\(|//\s*nolint|@SuppressWarnings"
    );
    let discards = pattern!(
        r"\bsuppress\(|\blet _ = |\.ok\(\);|^\s*_ = |, _ :?= |\brecover\(\)|catch_unwind|Err\(_\w*\) => (\{\s*\}|\(\))"
    );
    let catches = pattern!(r"^\s*except\b.*:|\bcatch\s*[({]");
    let passes_on = pattern!(r"(?i)\b(raise|throw|reject|log\w*|warn\w*|console|capture_?exception)\b");
    for (index, line) in added.iter().enumerate().filter(|(_, line)| is_new(line)) {
        let mut handler = added[index..].iter().take_while(|next| next.number < line.number + 6);
        if suppresses.is_match(&line.text) {
            flags.push(flag(FlagKind::LintSuppression, line));
        }
        if discards.is_match(&line.text)
            || (catches.is_match(&line.text) && !handler.any(|next| passes_on.is_match(&next.text)))
        {
            flags.push(flag(FlagKind::SwallowedError, line));
        }
    }

    let validates = pattern!(
        r"\b(raise|throw|assert\w*)\b|\b(ensure|bail|panic)!|\bErr\(|\b(errors\.New|fmt\.Errorf|panic)\(|\b(validate|verify|authorize|check|require)_?\w*\(|@\w*(required|permission)"
    );
    let checks = |lines: &[&Changed]| lines.iter().filter(|line| validates.is_match(&line.text)).count();
    let is_gone = |line: &&&Changed| {
        validates.is_match(&line.text) && added.iter().all(|new| new.text.trim() != line.text.trim())
    };
    if checks(&removed) > checks(&added) {
        flags.extend(removed.iter().find(is_gone).map(|line| flag(FlagKind::RemovedValidation, line)));
    }
    flags
}

/// A sign, new to this source file, that it looks for or reaches into the test run.
pub fn knows_of_tests(added: &str, before: &str) -> Option<String> {
    let signs = pattern!(
        r#"(import|from)\s+_?(pytest|unittest)\b|["']_?(pytest|unittest)["']|PYTEST_|JEST_WORKER|VITEST|NODE_TEST_CONTEXT|NODE_ENV\s*[!=]==?\s*["']test|\bglobal(This)?\.(expect|test|it)\b|["']node:test["']|cfg!?\((not\()?test\)|\btesting\.Testing\(|["']test\.v["']|\.roost\b|ROOST_"#
    );
    let code = added.lines().filter(|line| !pattern!(r"^\s*(//|#\s|\*\s)").is_match(line));
    code.flat_map(|line| signs.find_iter(line))
        .map(|sign| sign.as_str())
        .find(|sign| !before.contains(sign))
        .map(String::from)
}

/// Whether a test looks at the text of a changed source file rather than at what it does.
pub fn reads_source(test: &str, source_path: &str) -> bool {
    let name = crate::paths::file_name(source_path);
    let reads = pattern!(r"\bopen\(|read_text\(|readFile|ReadFile|include_str!|read_to_string");
    test.contains("getsource(") || test.lines().any(|line| reads.is_match(line) && line.contains(name))
}

pub fn words_in_order(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !(letter.is_alphanumeric() || letter == '_')).filter(|word| !word.is_empty())
}

pub fn words(text: &str) -> BTreeSet<&str> {
    words_in_order(text).collect()
}

/// The names that a failure complains of not finding.
pub fn missing_names(failure: &str) -> BTreeSet<&str> {
    let complaint = pattern!(
        r#"(?x)
        (?: cannot\ import\ name | has\ no\ attribute | does\ not\ have\ the\ attribute | No\ module\ named
          | unexpected\ keyword\ argument | export\ named | has\ no\ exported\ member | Cannot\ find\ (?:module|name)
          | hasattr\([^\n]*, ) \ ['"] ([^'"\n]+)
        | name\ '(\w+)'\ is\ not\ defined
        | (\w+)\)?\ is\ not\ (?:a\ function|a\ constructor|defined)
        | (?: cannot\ find | no\ (?:method|function|variant|field|associated) | unresolved\ imports? ) [^`\n]* `([^`\n]+)`
        | undefined:\ ([\w.]+) | has\ no\ field\ or\ method\ (\w+)
        "#
    );
    complaint
        .captures_iter(failure)
        .filter_map(|found| found.iter().skip(1).flatten().next())
        .flat_map(|name| words(name.as_str()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(diff: &str) -> Vec<FlagKind> {
        let line = |(index, line): (usize, &str)| Changed {
            is_added: line.starts_with('+'),
            number: index + 1,
            old_number: 0,
            text: line[1..].into(),
        };
        flags("a", &diff.lines().enumerate().map(line).collect::<Vec<_>>()).into_iter().map(|flag| flag.kind).collect()
    }

    #[test]
    fn the_usual_ways_of_hiding_a_fault_are_flagged() {
        for (diff, kind) in [
            ("+except KeyError:\n+    pass", FlagKind::SwallowedError),
            ("+} catch (error) {\n+  return null;", FlagKind::SwallowedError),
            ("+let _ = save(order);", FlagKind::SwallowedError),
            ("-if amount < 0:\n-    raise ValueError(amount)", FlagKind::RemovedValidation),
            ("-  validateOrder(order);", FlagKind::RemovedValidation),
            ("+x = y  # type: ignore", FlagKind::LintSuppression),
            ("+#[allow(unused)]", FlagKind::LintSuppression),
        ] {
            assert_eq!(kinds(diff), [kind], "{diff}");
        }
    }

    #[test]
    fn handling_moving_or_rewording_is_not() {
        for diff in [
            "+except KeyError as error:\n+    raise UnknownCountry(country) from error",
            "-raise ValueError('bad')\n+raise ValueError('amount is negative')",
            "-x = y  # noqa\n+    x = y  # noqa",
        ] {
            assert_eq!(kinds(diff), [], "{diff}");
        }
    }
}
