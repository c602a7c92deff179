//! What a repository's files may not hold.

use anyhow::{Context, Result, ensure};
use globset::GlobSet;
use regex::bytes::{Regex, RegexBuilder};
use roost_config::POLICY_PATH;
use roost_git::{File, Revision};
use serde::Serialize;

use crate::protected::Protected;
use crate::{BASELINE_PATH, Baseline, globs, policy_at, workflows};

const INSTRUCTION_SIZE: &str = "instruction-size";
const AGENT_SECRETS: &str = "agent-secrets";
const FILES_AT_A_TIME: usize = 2000;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub rule: String,
    pub path: String,
    pub line: Option<usize>,
    pub message: String,
    /// How much it counts in a baseline.
    #[serde(skip)]
    pub(crate) weight: usize,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}: {}", self.path, self.rule, self.message)
    }
}

struct Rule {
    name: String,
    pattern: Regex,
    /// All, when empty.
    paths: GlobSet,
    except: GlobSet,
    message: String,
}

impl Rule {
    /// The policy itself spells the patterns out.
    fn covers(&self, path: &str) -> bool {
        !path.starts_with(".roost/")
            && (self.paths.is_empty() || self.paths.is_match(path))
            && !self.except.is_match(path)
    }
}

fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build()
}

/// For a guard that is not in a policy yet.
pub fn check_guard(pattern: &str, paths: &[String]) -> Result<()> {
    let pattern = compile(pattern).context("its guard's pattern is no regular expression")?;
    ensure!(!pattern.is_match(b""), "its guard's pattern would match every file");
    globs(paths, true).map(drop)
}

pub struct Guards {
    rules: Vec<Rule>,
    instructions: Protected,
    max_instruction_kb: usize,
}

impl Guards {
    pub async fn at(revision: &Revision) -> Result<Self> {
        let policy = policy_at(revision).await?;
        let mut rules = Vec::new();
        for guard in policy.guards {
            let name = guard.name;
            ensure!(
                !name.is_empty() && !name.contains(char::is_whitespace),
                "{POLICY_PATH}: a guard's name is one word, not {name:?}"
            );
            let pattern = compile(&guard.pattern);
            let pattern =
                pattern.with_context(|| format!("{POLICY_PATH}: the pattern of {name} is no regular expression"))?;
            let message = guard.message.unwrap_or(format!("it matches {}", guard.pattern));
            rules.push(Rule {
                name,
                pattern,
                paths: globs(&guard.paths, true)?,
                except: globs(&guard.except, false)?,
                message,
            });
        }
        Ok(Self {
            rules,
            instructions: Protected::instructions(),
            max_instruction_kb: policy.max_instruction_kb.unwrap_or(32),
        })
    }

    pub fn covers(&self, path: &str) -> bool {
        roost_toolchains::paths::is_workflow(path)
            || self.instructions.kind_of(path).is_some()
            || self.rules.iter().any(|rule| rule.covers(path))
    }

    fn knows(&self, rule: &str) -> bool {
        [INSTRUCTION_SIZE, AGENT_SECRETS].contains(&rule) || self.rules.iter().any(|known| known.name == rule)
    }

    /// Every violation in the wanted files, whatever the baseline says.
    pub async fn scan(&self, revision: &Revision, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Finding>> {
        let all = revision.files().await?;
        let files: Vec<&File> = all.iter().filter(|file| is_wanted(&file.path) && self.covers(&file.path)).collect();
        let mut findings = Vec::new();
        for batch in files.chunks(FILES_AT_A_TIME) {
            for (file, content) in batch.iter().zip(revision.read(batch).await?) {
                self.scan_file(
                    &file.path,
                    content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content),
                    &mut findings,
                );
            }
        }
        Ok(findings)
    }

    fn scan_file(&self, path: &str, content: &[u8], findings: &mut Vec<Finding>) {
        let mut found = |rule: &str, line, message, weight| {
            findings.push(Finding { rule: rule.into(), path: path.into(), line, message, weight })
        };
        for rule in self.rules.iter().filter(|rule| rule.covers(path)) {
            let (mut line, mut counted) = (1, 0);
            for start in rule.pattern.find_iter(content).map(|found| found.start()) {
                line += content[counted..start].iter().filter(|byte| **byte == b'\n').count();
                counted = start;
                found(&rule.name, Some(line), rule.message.clone(), 1);
            }
        }
        let (size, most) = (content.len().div_ceil(1024), self.max_instruction_kb);
        if size > most && self.instructions.kind_of(path).is_some() {
            found(
                INSTRUCTION_SIZE,
                None,
                format!("it has {size} KB, and an agent's instructions may have {most}"),
                size - most,
            );
        }
        if roost_toolchains::paths::is_workflow(path) {
            workflows::exposures(content).into_iter().for_each(|message| found(AGENT_SECRETS, None, message, 1));
        }
    }

    /// What is beyond the baseline, rows that are too high, and with a base, rows that have grown since.
    pub async fn check(&self, head: &Revision, base: Option<&Revision>) -> Result<Vec<Finding>> {
        let (all, allowed) = (self.scan(head, |_| true).await?, Baseline::at(head).await?);
        let (found, mut findings) = (Baseline::of(&all), allowed.excess(all));
        let (earlier, own) = match base {
            Some(base) => (Some(Baseline::at(base).await?), Some(Self::at(head).await?)),
            None => (None, None),
        };
        for ((rule, path), &count) in &allowed.0 {
            let is_new_rule = !self.knows(rule) && own.as_ref().is_some_and(|own| own.knows(rule));
            let message = match earlier.as_ref().map(|earlier| earlier.count(rule, path)) {
                _ if is_new_rule => continue,
                Some(before) if count > before => {
                    format!("its row in {BASELINE_PATH} has grown from {before} to {count}")
                }
                _ if found.count(rule, path) < count => {
                    format!("its row in {BASELINE_PATH} is stale: run `roost guard --update`")
                }
                _ => continue,
            };
            findings.push(Finding { rule: rule.clone(), path: path.clone(), line: None, message, weight: 1 });
        }
        Ok(findings)
    }
}
