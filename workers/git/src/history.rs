//! A range of history, as one git process tells it.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};

use crate::{Repository, Revision, line, run};

pub struct Logged<'a> {
    pub id: &'a str,
    parents: &'a str,
    /// When it was committed.
    pub time: DateTime<Utc>,
    names: &'a str,
    pub message: &'a str,
}

impl<'a> Logged<'a> {
    pub fn parents(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.parents.split_ascii_whitespace()
    }

    /// With its pull request's number. A forge's merge commit gives that pull request's title.
    pub fn title(&self) -> (&'a str, Option<u64>) {
        let mut lines = self
            .message
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let (subject, second) = (lines.next().unwrap_or_default(), lines.next());
        let number_after = |text: &str, mark: &str| {
            text.rsplit_once(mark)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        let merged = match subject.strip_prefix("Merge") {
            None => None,
            // Gitea and Forgejo
            Some(rest) if rest.starts_with(" pull request '") => {
                rest[15..].rsplit_once("' (#").map(|(title, _)| title).zip(number_after(rest, "' (#"))
            }
            // GitHub and Bitbucket
            Some(rest) if rest.contains("pull request #") => second.zip(number_after(rest, "pull request #")),
            // GitLab
            Some(_) => second.zip(
                self.message
                    .split_once("See merge request ")
                    .and_then(|(_, rest)| number_after(rest.lines().next()?, "!")),
            ),
        };
        merged.map_or_else(|| without_number(subject), |(title, number)| (title, Some(number)))
    }

    pub fn tags(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.names.split(", ").filter_map(|name| name.strip_prefix("tag: "))
    }
}

/// A squashed pull request's title ends in its number.
pub fn without_number(title: &str) -> (&str, Option<u64>) {
    let numbered = title.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (#"));
    numbered.and_then(|(title, number)| Some((title, Some(number.parse().ok()?)))).unwrap_or((title, None))
}

pub struct History(String);

impl From<String> for History {
    fn from(log: String) -> Self {
        Self(log)
    }
}

impl History {
    /// No commit comes before its children.
    pub fn commits(&self) -> Vec<Logged<'_>> {
        fn read(entry: &str) -> Option<Logged<'_>> {
            let mut fields = entry.splitn(5, '\n');
            let (id, parents, time) = (fields.next()?, fields.next()?, fields.next()?);
            let time = time.parse().ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0)).unwrap_or_default();
            Some(Logged { id, parents, time, names: fields.next()?, message: fields.next()? })
        }
        self.0.split_terminator('\0').filter_map(read).collect()
    }
}

/// A path, and its lines that were added or removed.
pub type Touched = Vec<(String, usize)>;

impl Repository {
    /// `range` is as `git log` takes it. With `A...B`, it is what B has that A has not, also under another id.
    pub async fn history(&self, range: &str) -> Result<History> {
        let mut log = self.git([
            "log",
            "-z",
            "--date-order",
            "--no-show-signature",
            "--no-notes",
            "--no-mailmap",
            "--no-color",
            "--encoding=UTF-8",
            "--decorate=short",
            "--decorate-refs=refs/tags/",
            "--format=%H%n%P%n%ct%n%D%n%B",
        ]);
        log.args(range.contains("...").then_some(["--cherry-pick", "--right-only"]).into_iter().flatten());
        let history = match run(log.args(["--end-of-options", range, "--"]), b"").await {
            Ok(bytes) => History(String::from_utf8_lossy(&bytes).into()),
            Err(_) if self.git_dir.join("shallow").exists() => bail!(SHALLOW),
            Err(error) => {
                self.revision("HEAD").await?;
                return Err(error.context(format!("{range} is no range of this repository: write one like v1.0..HEAD")));
            }
        };
        let is_cut = |commit: &Logged| commit.names.split(", ").any(|name| name == "grafted");
        ensure!(!history.0.contains("grafted") || !history.commits().iter().any(is_cut), SHALLOW);
        Ok(history)
    }

    /// By commit, against its first parent. Lines are counted only `with_lines`.
    pub async fn touched_by(&self, commits: &[&Logged<'_>], with_lines: bool) -> Result<HashMap<String, Touched>> {
        if commits.is_empty() {
            return Ok(HashMap::new());
        }
        let pair = |commit: &&Logged| format!("{} {}", commit.id, commit.parents().next().unwrap_or_default());
        let input: String = commits.iter().map(|commit| pair(commit).trim_end().to_owned() + "\n").collect();
        let form = if with_lines { "--numstat" } else { "--name-status" };
        let mut diff = self.git(["diff-tree", "--stdin", "-r", "-z", "--root", "--always", "--no-renames", form]);
        let listing = run(&mut diff, input.as_bytes()).await?;
        let listing = String::from_utf8_lossy(&listing);
        let (mut fields, mut touched) = (listing.split_terminator('\0'), Vec::<(String, Touched)>::new());
        while let Some(field) = fields.next() {
            let file = match field.splitn(3, '\t').collect::<Vec<_>>()[..] {
                [added, removed, path] => {
                    (path, [added, removed].iter().filter_map(|count| count.parse::<usize>().ok()).sum())
                }
                [status] if status.len() == 1 => (fields.next().unwrap_or_default(), 0),
                _ => {
                    touched.push((field.into(), Vec::new()));
                    continue;
                }
            };
            touched.last_mut().into_iter().for_each(|(_, files)| files.push((file.0.into(), file.1)));
        }
        Ok(touched.into_iter().collect())
    }

    /// The nearest tag that looks like a version, at or behind a commit.
    pub async fn release_behind(&self, name: &str) -> Option<String> {
        line(&mut self.git(["describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", "--match=v[0-9]*", name]), b"")
            .await
            .ok()
    }
}

const SHALLOW: &str = "this clone is shallow, so part of that history is missing: run `git fetch --unshallow --tags`";

impl Revision {
    /// Where its branch stood at a time. `None` if it is younger.
    pub async fn as_of(&self, time: DateTime<Utc>) -> Result<Option<String>> {
        let before = format!("--min-age={}", time.timestamp());
        let found =
            line(&mut self.repository.git(["rev-list", "-1", "--first-parent", &before, &self.commit]), b"").await?;
        Ok(Some(found).filter(|commit| !commit.is_empty()))
    }
}
