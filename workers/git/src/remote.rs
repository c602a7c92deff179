//! A bare copy of a forge's repository.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Repository, git, line};

const TIME_LIMIT: Duration = Duration::from_secs(900);

pub struct Remote {
    pub url: String,
    /// The value of HTTP's `Authorization` header.
    pub authorization: Option<String>,
}

impl Repository {
    /// Empty at first.
    pub async fn mirror(path: &Path) -> Result<Self> {
        if !path.join("refs").exists() {
            line(git().args(["init", "--quiet", "--bare", "--template=", "--initial-branch=unknown"]).arg(path), b"")
                .await?;
        }
        Ok(Self { git_dir: path.into() })
    }

    /// Makes its branches and tags those of the remote, and its `HEAD` the remote's default branch.
    pub async fn sync(&self, remote: &Remote) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-write-fetch-head",
            &remote.url,
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        self.contact(remote, &fetch).await?;
        if self.revision("HEAD").await.is_err() {
            let listed = self.contact(remote, &["ls-remote", "--symref", &remote.url, "HEAD"]).await?;
            if let Some((branch, _)) = listed.strip_prefix("ref: ").and_then(|rest| rest.split_once('\t')) {
                line(&mut self.git(["symbolic-ref", "HEAD", branch]), b"").await?;
            }
        }
        Ok(())
    }

    /// Only for whoever knows that no other git is at work in it.
    pub fn remove_stale_locks(&self) -> Result<()> {
        let entries =
            walkdir::WalkDir::new(&self.git_dir).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        let mut locks =
            entries.flatten().filter(|entry| entry.path().extension().is_some_and(|ending| ending == "lock"));
        Ok(locks.try_for_each(|lock| std::fs::remove_file(lock.path()))?)
    }

    /// Each one's name, and its commit.
    pub async fn branches_under(&self, folder: &str) -> Result<Vec<(String, String)>> {
        let listed = line(
            &mut self.git(["for-each-ref", "--format=%(refname) %(objectname)", &format!("refs/heads/{folder}/")]),
            b"",
        )
        .await?;
        Ok(listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, commit)| (name.into(), commit.into()))
            .collect())
    }

    /// Also one from a fork.
    pub async fn fetch_pull(&self, remote: &Remote, number: u64) -> Result<()> {
        // Under no name, so that it takes no lock and is collected in time.
        let head = format!("refs/pull/{number}/head");
        self.contact(
            remote,
            &["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", &remote.url, &head],
        )
        .await
        .map(drop)
    }

    /// The remote refuses unless the branch is at `expected`, or with `None` does not exist.
    pub async fn push(&self, remote: &Remote, commit: &str, branch: &str, expected: Option<&str>) -> Result<()> {
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", expected.unwrap_or_default());
        self.contact(
            remote,
            &["push", "--quiet", "--no-follow-tags", &lease, &remote.url, &format!("{commit}:refs/heads/{branch}")],
        )
        .await
        .map(drop)
    }

    async fn contact(&self, remote: &Remote, arguments: &[&str]) -> Result<String> {
        let mut command =
            self.git(["-c", "credential.helper=", "-c", "http.followRedirects=false", "-c", "gc.autoDetach=false"]);
        command
            .args(arguments)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
            .env("GIT_HTTP_LOW_SPEED_TIME", "60");
        let is_network_setting = |name: &str| ["https_proxy", "no_proxy"].contains(&name.to_lowercase().as_str());
        command.envs(std::env::vars().filter(|(name, _)| is_network_setting(name)));
        command.envs(std::env::var("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file)));
        // In the environment, since any user can read a command line.
        if let Some(authorization) = &remote.authorization {
            command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", "http.extraHeader");
            command.env("GIT_CONFIG_VALUE_0", format!("Authorization: {authorization}"));
        }
        tokio::time::timeout(TIME_LIMIT, line(&mut command, b"")).await.context("git: the remote does not answer")?
    }
}
