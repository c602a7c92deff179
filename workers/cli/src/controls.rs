//! Commands that steer landing.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use roost_commands::wire::{Diff, GateStatus, NewDeploy, OfProject, Override, SwitchStatus, Turn};
use roost_events::landing::Health;
use roost_git::Repository;

use crate::client::Client;
use crate::print::show;
use crate::yes_if;

#[derive(Args)]
pub struct Which {
    /// work (everything), merging, sending, an agent, or a lane: sentry, owner, trusted_reporter or qa
    #[arg(default_value = "work")]
    switch: String,
    #[arg(long)]
    project: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print an item's proven fix, with the commit to approve
    Diff { item: String },
    /// Stop all work, or one kind of it
    Pause {
        #[command(flatten)]
        which: Which,
        #[arg(long)]
        reason: Option<String>,
    },
    /// Go on after a pause, or end a project's trial with `merging` or `sending`
    Resume(Which),
    /// Say whether changes may go to production
    Gate {
        #[arg(long)]
        project: Option<String>,
        /// Open it for a day, or until a gate closes anew
        #[arg(long = "override", value_name = "REASON")]
        overridden: Option<String>,
    },
    /// Record that a commit is now in production
    Deployed {
        /// Its id, or a name for it in --repo
        #[arg(default_value = "HEAD")]
        commit: String,
        #[arg(long, default_value = ".", value_name = "DIR")]
        repo: PathBuf,
        /// Its release's name in Sentry
        #[arg(long, value_name = "NAME")]
        release: Option<String>,
        #[arg(long)]
        project: Option<String>,
    },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Diff { item } => {
                let diff: Diff = client.get(&["items", item, "diff"], 0).await?;
                show(client.json, &diff, |Diff { commit, diff, .. }| {
                    format!("commit {commit}\n\n{}", diff.trim_end())
                })?;
            }
            Self::Pause { which, reason } => which.turn(client, false, reason.clone()).await?,
            Self::Resume(which) => which.turn(client, true, None).await?,
            Self::Gate { project, overridden } => {
                let project = project.clone();
                let status: GateStatus = match overridden.clone() {
                    Some(reason) => client.post(&["gate", "override"], &Override { project, reason }).await?,
                    None => client.query(&["gate"], &OfProject { project }).await?.json().await?,
                };
                show(client.json, &status, gate)?;
                return Ok(yes_if(status.open));
            }
            Self::Deployed { commit, repo, release, project } => {
                let is_id = commit.len() >= 7 && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
                let commit =
                    if is_id { commit.clone() } else { Repository::open(repo).await?.revision(commit).await?.commit };
                let deploy: NewDeploy = client
                    .post(&["deploys"], &NewDeploy { commit, release: release.clone(), project: project.clone() })
                    .await?;
                show(client.json, &deploy, |deploy| format!("Commit {:.10} is in production.", deploy.commit))?;
                client.warn_if_idle();
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Which {
    async fn turn(&self, client: &Client, on: bool, reason: Option<String>) -> Result<()> {
        let off: Vec<SwitchStatus> = client
            .post(
                &[if on { "resume" } else { "pause" }],
                &Turn { switch: self.switch.clone(), project: self.project.clone(), reason },
            )
            .await?;
        let done = format!("{} {}.", if on { "Resumed" } else { "Paused" }, self.switch);
        show(client.json, &serde_json::json!({ "off": off }), |_| {
            off.iter().map(switch_line).fold(done, |text, line| format!("{text}\n{line}"))
        })
    }
}

pub fn switch_line(SwitchStatus { project, switch, why }: &SwitchStatus) -> String {
    format!("Off in {project}: {switch}, because {why}.")
}

fn gate(status: &GateStatus) -> String {
    let mut lines = vec![format!("The gate of {} is {}.", status.project, if status.open { "open" } else { "closed" })];
    lines.extend(status.overridden.iter().map(|reason| format!("A founder has overridden it: {reason}")));
    lines.extend(status.gates.iter().map(|reading| {
        let health = match reading.health {
            None => "not checked yet.",
            Some(Health::Good) => "good.",
            Some(Health::Unknown) => "unknown, which leaves it open.",
            Some(Health::Broken) => "broken.",
            Some(Health::Misconfigured) => "cannot be checked.",
        };
        format!("{}: {health} {}", reading.gate, reading.detail).trim().into()
    }));
    lines.extend(status.gates.is_empty().then(|| "It has no error budget and no canary.".into()));
    lines.join("\n")
}
