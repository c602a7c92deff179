//! How commits stand to each other, by history and by content.

use anyhow::Result;
use roost_events::job::Patch;

use crate::{Revision, line, run};

pub struct Change {
    pub path: String,
    /// On both sides, where it exists: no symbolic link, and no submodule.
    pub is_plain_file: bool,
}

/// Whether a commit's files have a patch in them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holds {
    Yes,
    No,
    /// Those lines have been changed in another way.
    Unclear,
}

impl Revision {
    /// Where `other` left this revision's history.
    pub async fn fork_point(&self, other: &str) -> Option<String> {
        line(&mut self.repository.git(["merge-base", "--end-of-options", &self.commit, other]), b"").await.ok()
    }

    pub async fn descends_from(&self, commit: &str) -> bool {
        self.fork_point(commit).await.is_some_and(|common| common == commit)
    }

    /// The paths that `head` changes since it left this revision's history. A rename is a removal and an addition.
    pub async fn changes_to(&self, head: &Revision) -> Result<Vec<Change>> {
        let from = self.fork_point(&head.commit).await.unwrap_or(self.commit.clone());
        let listing = run(
            &mut self.repository.git([
                "diff-tree",
                "-r",
                "-z",
                "--raw",
                "--no-renames",
                "--ignore-submodules=none",
                &from,
                &head.commit,
            ]),
            b"",
        )
        .await?;
        let listing = String::from_utf8_lossy(&listing);
        let change = |entry: &[&str; 2]| {
            let mut modes = entry[0].trim_start_matches(':').split(' ').take(2);
            Change {
                path: entry[1].into(),
                is_plain_file: modes.all(|mode| mode.starts_with("100") || mode == "000000"),
            }
        };
        Ok(listing.split_terminator('\0').collect::<Vec<_>>().as_chunks().0.iter().map(change).collect())
    }

    /// Whether every commit since `base` is one of ours.
    pub async fn is_all_ours_since(&self, base: &Revision) -> Result<bool> {
        let mut log = self.repository.git([
            "log",
            "--no-show-signature",
            "--format=%ae%n%ce",
            &self.commit,
            &format!("^{}", base.commit),
        ]);
        Ok(line(&mut log, b"").await?.lines().all(|address| address == crate::change::OWN_ADDRESS))
    }

    /// By content, so that a squash, a rebase and a cherry-pick all count.
    pub async fn holds(&self, patch: &Patch) -> Result<Holds> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        run(self.repository.git(["read-tree", &self.tree]).env("GIT_INDEX_FILE", &index), b"").await?;
        // With little context a patch may fit at some other place, so the exact forms are tried first.
        for context in ["-C3", "-C1"] {
            let mut fits = [false; 2];
            for (fit, direction) in fits.iter_mut().zip(["--reverse", "--no-reverse"]) {
                let mut apply =
                    self.repository.git(["apply", "--cached", "--check", "--whitespace=nowarn", context, direction]);
                *fit = run(apply.env("GIT_INDEX_FILE", &index), &patch.diff()).await.is_ok();
            }
            match fits {
                [true, false] => return Ok(Holds::Yes),
                [false, true] => return Ok(Holds::No),
                [true, true] => break,
                [false, false] => {}
            }
        }
        Ok(Holds::Unclear)
    }
}
