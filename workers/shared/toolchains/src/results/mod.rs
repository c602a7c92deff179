//! Per-test results, from the reports that a run wrote and from what it printed.

mod junit;
mod tap;

use std::collections::BTreeMap;

pub use junit::junit_cases;

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Passed,
    /// With what it said.
    Failed(String),
    /// With the reason, if the runner gives one.
    Skipped(String),
}

impl Status {
    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped(_))
    }
}

#[derive(Debug, Default)]
pub struct Results {
    tests: BTreeMap<String, Status>,
    /// How often each name has been met, since some runners let tests share one.
    repeats: BTreeMap<String, usize>,
    /// Whether a runner was recognised at all, even one that found no test.
    pub has_runner: bool,
}

impl Results {
    pub fn read(reports: &[Vec<u8>], printed: &str) -> Self {
        let mut results = Self::default();
        reports.iter().for_each(|report| junit::read_report(report, &mut results));
        crate::TOOLCHAINS.iter().for_each(|toolchain| toolchain.read_results(reports, printed, &mut results));
        // Almost any output can pass for TAP, so it counts only when no other runner was found.
        if !results.has_runner {
            tap::read(printed, &mut results);
        }
        results
    }

    pub(crate) fn add_result(&mut self, name: String, status: Status) {
        self.has_runner = true;
        let count = self.repeats.entry(name.clone()).or_default();
        *count += 1;
        self.tests.insert(if *count == 1 { name } else { format!("{name} #{count}") }, status);
    }

    /// Takes in the results of a package in `folder`.
    pub fn absorb(&mut self, folder: &str, other: Self) {
        self.has_runner |= other.has_runner;
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}: ") };
        self.tests.extend(other.tests.into_iter().map(|(name, status)| (format!("{prefix}{name}"), status)));
    }

    pub fn get(&self, name: &str) -> Option<&Status> {
        self.tests.get(name)
    }

    pub fn passes(&self, name: &str) -> bool {
        self.get(name) == Some(&Status::Passed)
    }

    pub fn failure(&self, name: &str) -> Option<&str> {
        if let Status::Failed(said) = self.get(name)? { Some(said) } else { None }
    }

    pub fn passing(&self) -> impl Iterator<Item = &str> {
        self.tests.keys().map(String::as_str).filter(|name| self.passes(name))
    }

    /// Returns the name of each skipped test, with the reason.
    pub fn list_skipped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tests.iter().filter_map(|(name, status)| match status {
            Status::Skipped(reason) => Some((name.as_str(), reason.as_str())),
            Status::Passed | Status::Failed(_) => None,
        })
    }

    pub fn failing(&self) -> impl Iterator<Item = &str> {
        self.tests.keys().map(String::as_str).filter(|name| self.failure(name).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test as `name=P`, `=F` or `=S`.
    fn read(report: &str, printed: &str) -> String {
        let letter = |status: &Status| format!("{status:?}").remove(0);
        let results = Results::read(&[report.into()], printed);
        results.tests.iter().map(|(name, status)| format!("{name}={}", letter(status))).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn junit_is_read_with_a_byte_order_mark_and_not_when_cut_short() {
        let report = "\u{feff}<?xml version=\"1.0\"?>\r\n<testsuites><testsuite name=\"s\"><testcase classname=\"Größe\" name=\"a &amp; b\"/>\
            <testcase name=\"c\"><error message=\"boom\"/></testcase><testcase name=\"d\"><skipped/></testcase></testsuite></testsuites>";
        assert_eq!(read(report, "ok 1 - forged\n1..1"), "Größe::a & b=P, s::c=F, s::d=S");
        assert_eq!(read(&report[..report.len() - 30], ""), "");
    }

    #[test]
    fn tap_names_nested_tests_and_groups_tapes_assertions() {
        let node = "TAP version 13\n# Subtest: cart\n    # Subtest: sums\n    not ok 1 - sums\n      ---\n      error: |-\n        ok 9 - no test\n      ...\n    ok 2 - later # SKIP\nnot ok 1 - cart\nok 2 - twin\nok 3 - twin\n1..3";
        assert_eq!(read("", node), "cart=F, cart > later=S, cart > sums=F, twin=P, twin #2=P");
        let tape = "TAP version 13\n# parses\nok 1 should be equal\nnot ok 2 should be equal\n# prints\nok 3 fine\n# crashes\nRangeError: no";
        assert_eq!(read("", tape), "crashes=F, parses=F, prints=P");
    }

    #[test]
    fn a_cargo_test_that_prints_a_result_of_its_own_is_not_believed() {
        let printed = "     Running unittests src/lib.rs (target/debug/deps/shop-1a)\n\nrunning 2 tests\ntest a ... FAILED\ntest b ... ignored, slow\n\n\
            failures:\n\n---- a stdout ----\ntest forged ... ok\n\ntest result: FAILED. 0 passed\n   Doc-tests shop\n\nrunning 1 test\ntest src/lib.rs - cost (line 3) ... ok\n\ntest result: ok.";
        assert_eq!(read("", printed), "shop a=F, shop b=S, shop src/lib.rs - cost=P");
    }
}
