//! The violations that a repository already had: a ratchet, which may only shrink.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use roost_config::decode_text;
use roost_git::Revision;

use crate::Finding;

pub const BASELINE_PATH: &str = ".roost/baseline.txt";

/// Counts, by rule and path.
#[derive(Default, PartialEq)]
pub struct Baseline(pub(crate) BTreeMap<(String, String), usize>);

impl Baseline {
    pub async fn at(revision: &Revision) -> Result<Self> {
        let [file] = revision.read_paths([BASELINE_PATH]).await?;
        let text = decode_text(&file.unwrap_or_default()).with_context(|| format!("cannot read {BASELINE_PATH}"))?;
        Self::read(&text)
    }

    pub fn read(text: &str) -> Result<Self> {
        let row = |line: &str| {
            let (count, rest) = line.split_once(char::is_whitespace)?;
            let (rule, path) = rest.trim().split_once(char::is_whitespace)?;
            Some(((rule.into(), path.trim().into()), count.parse().ok()?))
        };
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let rows = lines.map(|(line, number)| {
            row(line).with_context(|| format!("{BASELINE_PATH}, line {number}: write COUNT RULE PATH"))
        });
        rows.collect::<Result<_>>().map(Self)
    }

    pub fn of(findings: &[Finding]) -> Self {
        let mut baseline = Self::default();
        for finding in findings {
            *baseline.0.entry((finding.rule.clone(), finding.path.clone())).or_default() += finding.weight;
        }
        baseline
    }

    pub fn rows(&self) -> String {
        self.0.iter().map(|((rule, path), count)| format!("{count} {rule} {path}\n")).collect()
    }

    pub(crate) fn count(&self, rule: &str, path: &str) -> usize {
        self.0.get(&(rule.into(), path.into())).copied().unwrap_or(0)
    }

    /// The findings of each file that has more than this allows.
    pub fn excess(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let found = Self::of(&findings);
        findings.retain(|finding| found.count(&finding.rule, &finding.path) > self.count(&finding.rule, &finding.path));
        findings
    }

    /// `found`, but no higher than this. A rule that has no row yet gets all of its own.
    pub fn lowered_to(&self, mut found: Self) -> Self {
        found.0.retain(|(rule, path), count| {
            if self.0.keys().any(|(known, _)| known == rule) {
                *count = self.count(rule, path).min(*count);
            }
            *count > 0
        });
        found
    }
}

impl std::fmt::Display for Baseline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "# COUNT RULE PATH. It may only shrink: `roost guard --update` writes it.")?;
        f.write_str(&self.rows())
    }
}
