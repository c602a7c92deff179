//! `roost fix`: one report through the real pipeline, watched from a terminal.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use roost_commands::wire::{ItemStory, ItemSummary, NewReport, Proof, Status};
use roost_events::Money;
use roost_events::item::{FixMode, Order, State};
use roost_git::Repository;
use serde::Serialize;

use crate::client::{BUSY_TIMEOUT, Client, Unreachable};
use crate::print::{progress, show, story_line};
use crate::prove::Project;
use crate::{Common, daily, yes_if};

/// For a cap or a rate limit. Beyond it the command ends, and the item stays in the queue.
const LONGEST_WAIT: chrono::TimeDelta = chrono::TimeDelta::minutes(5);

#[derive(Args)]
pub struct Fix {
    /// A text file, an .eml file, Sentry's JSON, - for stdin, or a sentence
    report: String,
    #[command(flatten)]
    project: Project,
    /// Your own agent: run by `sh -c` in the sandbox, with the task on stdin
    #[arg(long, value_name = "CMD")]
    agent_command: Option<String>,
    /// one-shot, tool-loop, claude-code or codex, for every try [default: the configured ladder]
    #[arg(long, conflicts_with = "agent_command")]
    mode: Option<FixMode>,
    /// Go straight to the fix
    #[arg(long)]
    no_panel: bool,
    /// Accept a change that no test can show, such as wording, and mark it unproven
    #[arg(long)]
    allow_unproven: bool,
}

#[derive(Serialize)]
struct Ending {
    outcome: State,
    branch: Option<String>,
    proof: Option<Proof>,
    item: String,
    cost_usd: f64,
    summary: String,
}

impl Fix {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let report = daily::new_report(&self.report)?;
        let commit = Repository::open(&self.project.repo).await?.revision("HEAD").await?.commit;
        let repository =
            self.project.repo.canonicalize()?.to_str().context("the repository's path is not UTF-8")?.into();
        let order = Order {
            repository,
            commit,
            setup: self.project.setup,
            test: self.project.test,
            agent_command: self.agent_command,
            mode: self.mode,
            allow_unproven: self.allow_unproven,
        };
        let report = NewReport { order: Some(order), skip_panel: self.no_panel, ..report };

        let stop = roost_runtime::stop_signal()?;
        let mut client = Client::open(common, true).await?;
        let told = stop.run_until_cancelled(follow(common, &mut client, &report)).await;
        client.close().await;
        let told = told.unwrap_or(Err(anyhow!("interrupted: the same command takes the fix up again")))?;

        let outcome = match told.item.state {
            State::Noise | State::Duplicate => State::NotABug,
            State::Declined | State::Waiting | State::Incident => State::NeedsHuman,
            state => state,
        };
        let ItemStory { item, summary, branch, proof, .. } = told;
        let ending = Ending { outcome, branch, proof, item: item.id, cost_usd: item.cost_usd, summary };
        show(common.json, &ending, |Ending { summary, item, cost_usd, .. }| {
            format!("{summary}\nCost: {}. The whole story: roost why {item}", Money::from_dollars(*cost_usd))
        })?;
        Ok(yes_if(outcome == State::Fixed))
    }
}

/// Tells the story on stderr as it happens, until it ends.
async fn follow(common: &Common, client: &mut Client, report: &NewReport) -> Result<ItemStory> {
    let item: ItemSummary = client.post(&["reports"], report).await?;
    progress(format!("{}  {}", item.id, item.title));
    let started = Instant::now();
    let (mut heard_at, mut hopeful_at) = (started, started);
    let (mut after, mut was_doing) = (0, Vec::new());
    loop {
        let told: ItemStory = match client.get(&["items", &item.id], after).await {
            Ok(told) => told,
            Err(error) if error.is::<Unreachable>() && heard_at.elapsed() < BUSY_TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(250)).await;
                // The instance may have been another command's, which has now stopped it.
                if !client.is_own() {
                    *client = Client::open(common, true).await?;
                }
                continue;
            }
            Err(error) => return Err(error),
        };
        heard_at = Instant::now();
        let time = format!("{:>5.0}s", started.elapsed().as_secs_f64());
        for line in &told.story {
            progress(story_line(line, &time, 8));
            after = line.position;
        }
        // A long wait may still end soon, if other work is under way that will give up its place.
        let waits_long = told.item.waits_until.is_some_and(|until| until - chrono::Utc::now() > LONGEST_WAIT);
        if !waits_long || client.get::<Status>(&["status"], 0).await?.pending > 0 {
            hopeful_at = Instant::now();
        }
        if !told.item.state.is_active() || hopeful_at.elapsed() > Duration::from_secs(3) {
            return Ok(told);
        }
        told.doing
            .iter()
            .filter(|doing| !was_doing.contains(*doing))
            .for_each(|doing| progress(format!("{time}  ... {doing}")));
        if let Some(parked) = told.doing.iter().find(|doing| doing.starts_with("parked")) {
            return Err(anyhow!("the fix is {parked}"));
        }
        was_doing = told.doing;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
