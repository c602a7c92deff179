//! A patch, and what the verify stage found out about it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::item::Flaw;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Patch {
    pub files: Vec<FilePatch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePatch {
    pub path: String,
    /// As git writes it.
    pub diff: Bytes,
}

impl Patch {
    pub fn diff(&self) -> Vec<u8> {
        self.files.iter().flat_map(|file| file.diff.iter().copied()).collect()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.diff()).into_owned()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proof {
    pub verdict: ProofVerdict,
    /// Why it is not proven, in sentences.
    pub reasons: Vec<String>,
    pub flags: Vec<Flag>,
    /// They fail on the base and pass with the patch.
    pub new_tests: Vec<String>,
    /// How many passed on the base.
    pub old_tests: usize,
    /// Set aside, because they fail on the base every time.
    pub red_on_base: Vec<String>,
    /// Set aside, because they fail on the base some of the time.
    pub flaky_on_base: Vec<String>,
    pub runs: Vec<TestRun>,
    /// One sentence for each sign that the base's suite lacks something, such as a database.
    #[serde(default)]
    pub environment_problems: Vec<String>,
    /// The name and version of each tool and service that ran.
    #[serde(default)]
    pub tool_versions: Vec<String>,
    /// What the run that went wrong printed.
    pub output: String,
}

impl Proof {
    pub fn with_review(mut self, flags: &[FlagKind]) -> Self {
        self.flags.extend(flags.iter().map(|&kind| Flag { kind, place: String::new() }));
        self
    }

    /// Describes a check of the base: the counts, the duration and the tools, and then any `environment_problems`.
    pub fn describe_base(&self) -> String {
        let counts = self.runs.first().map(|TestRun { passed, failed, skipped, milliseconds, .. }| {
            let tools = self.tool_versions.join(", ");
            let tools = if tools.is_empty() { tools } else { format!(", with {tools}") };
            format!(
                "{passed} passed, {skipped} skipped, {failed} failed in {:.1} s{tools}.",
                *milliseconds as f64 / 1e3
            )
        });
        Vec::from_iter(counts.into_iter().chain(self.environment_problems.clone())).join(" ")
    }

    /// What it found, a sentence each.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = self.reasons.clone();
        let mut list = |names: &[String], what: &str| {
            findings.extend((!names.is_empty()).then(|| format!("{what}: {}.", some_of(names))))
        };
        list(&self.new_tests, "Fails without the fix and passes with it, on repeated runs");
        list(&self.red_on_base, "Set aside, as failing on the base");
        list(&self.flaky_on_base, "Set aside, as flaky on the base");
        if matches!(self.verdict, ProofVerdict::Proven | ProofVerdict::Unproven) {
            findings.push(format!("Old tests that still pass as they were: {}.", self.old_tests));
        }
        findings.extend(self.flags.iter().map(|flag| format!("Flag: {flag}.")));
        findings
    }
}

/// A few names of tests, for a sentence.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(3).map(|name| format!("`{}`", name.as_ref())).collect();
    let more = if names.len() > 3 { format!(" and {} more", names.len() - 3) } else { String::new() };
    shown.join(", ") + &more
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProofVerdict {
    Proven,
    /// Nothing broke, and nothing shows that anything was mended.
    #[default]
    Unproven,
    /// The patch only adds tests, and the base passes them.
    AlreadyFixed,
    Rejected(Flaw),
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TestRun {
    pub on: Tested,
    pub passed: usize,
    pub failed: usize,
    #[serde(default)]
    pub skipped: usize,
    pub milliseconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Tested {
    #[strum(to_string = "the base")]
    Base,
    #[strum(to_string = "the new test without the fix")]
    TestsOnly,
    #[strum(to_string = "the new test with the fix")]
    WholePatch,
    #[strum(to_string = "the fix with the tests as they were")]
    SourceOnly,
    #[strum(to_string = "the fix without one of its hunks")]
    LessOneHunk,
}

/// Something that a person should look at. It blocks no branch, and rules out a merge without a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagKind,
    /// A file and line, or a test.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    #[strum(to_string = "a change that the new test does not need")]
    UnneededHunk,
    #[strum(to_string = "too many hunks to try each")]
    UntriedHunks,
    #[strum(to_string = "an error is swallowed")]
    SwallowedError,
    #[strum(to_string = "a check is removed")]
    RemovedValidation,
    #[strum(to_string = "a linter is silenced")]
    LintSuppression,
    #[strum(to_string = "an old test failed once with the patch, and never on the base")]
    UnstableTest,
    #[strum(to_string = "a check fails on the base too, and names no place to compare")]
    BlindCheck,
    #[strum(to_string = "the reviewer sees the test's input special-cased")]
    SpecialCasing,
    #[strum(to_string = "the reviewer sees a symptom silenced")]
    SilencedSymptom,
    #[strum(to_string = "no reviewer judged it")]
    NotReviewed,
    #[strum(to_string = "tests that need a database were skipped")]
    SkippedDatabaseTests,
    #[strum(to_string = "the tests ran in the set-up agent's environment, which is not in the policy")]
    ProposedEnvironment,
}

impl std::fmt::Display for Flag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.place.is_empty() { self.kind.fmt(f) } else { write!(f, "{} ({})", self.kind, self.place) }
    }
}
