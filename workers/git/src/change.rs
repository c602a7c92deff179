//! Patches, treated as hostile. They are applied to a temporary index, never to files.

use anyhow::{Context, Result};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use roost_events::job::{FilePatch, Patch};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Revision, line, run};

pub(crate) const OWN_ADDRESS: &str = "roost@nightroost.invalid";
const MAX_PATCH_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 200;

/// Why a patch may not be used, in words for a person or for the next try.
#[derive(Debug)]
pub struct Refused(pub String);

/// A temporary index and object folder, so that a refused patch leaves no trace in the repository.
struct Scratch<'a> {
    base: &'a Revision,
    folder: TempDir,
}

#[derive(Debug, PartialEq)]
pub enum BranchState {
    HoldsCommit,
    HoldsOtherWork,
}

impl Revision {
    /// The patch as git understands it, written anew.
    pub async fn examine(&self, patch: &[u8]) -> Result<Result<Patch, Refused>> {
        if patch.len() > MAX_PATCH_BYTES {
            return Ok(Err(Refused(format!("it is larger than {} MB", MAX_PATCH_BYTES >> 20))));
        }
        let scratch = Scratch { base: self, folder: tempfile::tempdir()? };
        let objects =
            line(&mut self.repository.git(["rev-parse", "--path-format=absolute", "--git-path", "objects"]), b"")
                .await?;
        let info = scratch.folder.path().join("objects/info");
        std::fs::create_dir_all(&info)?;
        std::fs::write(info.join("alternates"), objects)?;

        run(&mut scratch.git(["read-tree", &self.tree]), b"").await?;
        // Git itself refuses paths outside the tree, behind a symlink and in `.git`.
        if let Err(error) = run(&mut scratch.git(APPLY), patch).await {
            return Ok(Err(Refused(format!("it does not apply to the base ({error})"))));
        }
        let listing = run(
            &mut scratch.git(["diff-index", "--cached", "-z", "--no-renames", "--raw", "--numstat", &self.tree]),
            b"",
        )
        .await?;
        let paths = match changed_files(&listing) {
            Ok(paths) => paths,
            Err(refused) => return Ok(Err(refused)),
        };
        let mut diff =
            run(&mut scratch.git(["diff-index", "--cached", "--patch", "--no-renames", "--text", &self.tree]), b"")
                .await?;
        // Every line of content has a sign before it, so only a file's header can start like this.
        let mut next =
            || diff.split_to(memchr::memmem::find(&diff, b"\ndiff --git ").map_or(diff.len(), |end| end + 1));
        Ok(Ok(Patch { files: paths.into_iter().map(|path| FilePatch { path, diff: next() }).collect() }))
    }

    /// What `head` changes since it left this revision's history.
    pub async fn diff_to(&self, head: &Revision) -> Result<Bytes> {
        let from = self.fork_point(&head.commit).await.unwrap_or(self.commit.clone());
        run(
            &mut self.repository.git(["diff-tree", "-r", "--patch", "--binary", "--no-renames", &from, &head.commit]),
            b"",
        )
        .await
    }

    /// The same arguments always give the same commit, so that a repeat after a crash finds its own work.
    pub async fn commit_patch(
        &self,
        patch: &Patch,
        parent: &str,
        message: &str,
        time: DateTime<Utc>,
    ) -> Result<String> {
        self.commit_applied(patch, "--no-reverse", parent, message, time).await
    }

    /// An error if later changes are in the way.
    pub async fn commit_revert(&self, patch: &Patch, message: &str, time: DateTime<Utc>) -> Result<String> {
        self.commit_applied(patch, "--reverse", &self.commit, message, time).await
    }

    /// This revision's files with the patch, to look at. No branch leads to it.
    pub async fn with_patch(&self, patch: &Patch) -> Result<Revision> {
        self.repository.revision(&self.commit_patch(patch, &self.commit, "", DateTime::UNIX_EPOCH).await?).await
    }

    async fn commit_applied(
        &self,
        patch: &Patch,
        direction: &str,
        parent: &str,
        message: &str,
        time: DateTime<Utc>,
    ) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        run(self.repository.git(["read-tree", &self.tree]).env("GIT_INDEX_FILE", &index), b"").await?;
        run(self.repository.git(APPLY).arg(direction).env("GIT_INDEX_FILE", &index), &patch.diff()).await?;
        self.commit_index(&index, parent, message, time).await
    }

    /// A commit on top of this one, in which each path has that content.
    pub async fn commit_files(&self, files: &[(String, String)], message: &str, time: DateTime<Utc>) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        run(self.repository.git(["read-tree", &self.tree]).env("GIT_INDEX_FILE", &index), b"").await?;
        for (path, content) in files {
            let blob =
                line(&mut self.repository.git(["hash-object", "-w", "--no-filters", "--stdin"]), content.as_bytes())
                    .await?;
            let mut add = self.repository.git(["update-index", "--add", "--cacheinfo", "100644", &blob, path]);
            run(add.env("GIT_INDEX_FILE", &index), b"").await?;
        }
        self.commit_index(&index, &self.commit, message, time).await
    }

    async fn commit_index(
        &self,
        index: &std::path::Path,
        parent: &str,
        message: &str,
        time: DateTime<Utc>,
    ) -> Result<String> {
        let tree = line(self.repository.git(["write-tree"]).env("GIT_INDEX_FILE", index), b"").await?;
        let mut commit = self.repository.git(["commit-tree", "--no-gpg-sign", "-p", parent, &tree]);
        for who in ["AUTHOR", "COMMITTER"] {
            commit.env(format!("GIT_{who}_NAME"), "Nightroost").env(format!("GIT_{who}_EMAIL"), OWN_ADDRESS);
            commit.env(format!("GIT_{who}_DATE"), format!("@{} +0000", time.timestamp()));
        }
        line(&mut commit, message.as_bytes()).await
    }

    /// Never moves a branch that exists. The answer is read back from the repository.
    pub async fn create_branch(&self, name: &str, commit: &str) -> Result<BranchState> {
        let reference = format!("refs/heads/{name}");
        let created = self.repository.move_branch(name, commit, None).await;
        let tip = match self.repository.revision(&reference).await {
            Ok(tip) => tip,
            Err(missing) => {
                return Err(created.err().unwrap_or(missing)).context(format!("cannot create branch {name}"));
            }
        };
        Ok(if tip.descends_from(commit).await { BranchState::HoldsCommit } else { BranchState::HoldsOtherWork })
    }
}

const APPLY: [&str; 4] = ["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"];

impl Scratch<'_> {
    fn git<const N: usize>(&self, arguments: [&str; N]) -> Command {
        let mut command = self.base.repository.git(arguments);
        let scratch = self.folder.path();
        command.env("GIT_INDEX_FILE", scratch.join("index")).env("GIT_OBJECT_DIRECTORY", scratch.join("objects"));
        command
    }
}

/// Reads `:old-mode new-mode old new status NUL path NUL` for each file, then `added TAB removed TAB path NUL` for each.
fn changed_files(listing: &[u8]) -> Result<Vec<String>, Refused> {
    let listing = std::str::from_utf8(listing).map_err(|_| Refused("a file's name is not UTF-8".into()))?;
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let (raw, counts) = fields.split_at(fields.len() / 3 * 2);
    if counts.len() > MAX_FILES {
        return Err(Refused(format!("it touches more than {MAX_FILES} files")));
    }
    let file = |(raw, count): (&[&str], &&str)| {
        let (details, path) = (raw[0], raw[1]);
        let refuse = |why| Err(Refused(format!("{path:?} {why}")));
        let had_or_has = |mode| details.trim_start_matches(':').split(' ').take(2).any(|found| found == mode);
        match path {
            _ if had_or_has("120000") => refuse("is a symbolic link"),
            _ if had_or_has("160000") => refuse("is a submodule"),
            _ if count.starts_with('-') => refuse("is a binary file"),
            _ if path.contains(char::is_control) => refuse("has a control character in its name"),
            _ => Ok(path.into()),
        }
    };
    raw.chunks(2).zip(counts).map(file).collect()
}
