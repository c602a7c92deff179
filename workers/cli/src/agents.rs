//! The registry, and the standing agents' papers.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use roost_commands::wire::{AgentStatus, At, NewCorrection, NewRung, OfProject, PaperSummary, PaperVerdict};
use roost_events::agent::Autonomy;
use roost_events::{Money, Position};

use crate::client::Client;
use crate::input;
use crate::print::{progress, show};

#[derive(Args)]
pub struct In {
    #[arg(long, global = true)]
    pub project: Option<String>,
}

impl In {
    pub fn of(&self) -> OfProject {
        OfProject { project: self.project.clone() }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// List the agents, or put one on a rung
    Agents {
        agent: Option<String>,
        /// proposal_only, draft_for_review or auto
        #[arg(long, requires = "agent", value_parser = |text: &str| text.parse::<Autonomy>().or(Err("use proposal_only, draft_for_review or auto")))]
        rung: Option<Autonomy>,
        #[command(flatten)]
        place: In,
    },
    /// List the changelog's editions, the briefs and your own agents' notes
    Papers {
        #[command(subcommand)]
        deed: Option<Deed>,
        #[command(flatten)]
        place: In,
    },
    /// Tell an agent what it got wrong. A lesson may be drawn from it
    Correct {
        agent: String,
        text: String,
        /// The item that its work was on
        #[arg(long)]
        item: Option<String>,
        #[command(flatten)]
        place: In,
    },
    /// List, accept, drop, export or import lessons
    Lessons {
        #[command(subcommand)]
        deed: Option<crate::lessons::Deed>,
        #[command(flatten)]
        place: In,
    },
}

#[derive(Subcommand)]
pub enum Deed {
    /// Print one
    Show { paper: Position },
    /// Publish a draft, or send it to the team
    Release {
        paper: Position,
        /// A text to release in its place, or - for stdin
        file: Option<String>,
    },
    /// Drop a draft
    Discard { paper: Position },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Agents { agent: Some(name), rung: Some(rung), place } => {
                let new = NewRung { name: name.clone(), rung: *rung, project: place.project.clone() };
                show(client.json, &client.post(&["agents", name, "rung"], &new).await?, agent_lines)?;
            }
            Self::Agents { agent, place, .. } => {
                let mut agents: Vec<AgentStatus> = client.query(&["agents"], &place.of()).await?.json().await?;
                agents.retain(|listed| agent.as_ref().is_none_or(|name| *name == listed.name));
                anyhow::ensure!(!agents.is_empty(), "there is no such agent: `roost agents` lists them");
                agents.iter().try_for_each(|agent| show(client.json, agent, agent_lines))?;
            }
            Self::Papers { deed: None, place } => {
                let papers: Vec<PaperSummary> = client.query(&["papers"], &place.of()).await?.json().await?;
                papers.iter().try_for_each(|paper| show(client.json, paper, paper_line))?;
                if papers.is_empty() {
                    progress("Nothing has been written yet. `roost trigger changelog` starts an edition now.");
                }
            }
            Self::Papers { deed: Some(deed), .. } => deed.run(client).await?,
            Self::Correct { agent, text, item, place } => {
                let new = NewCorrection {
                    agent: agent.clone(),
                    text: text.clone(),
                    item: item.clone(),
                    project: place.project.clone(),
                };
                let made: At = client.post(&["corrections"], &new).await?;
                show(client.json, &made, |_| {
                    "Noted. Lessons are drawn on their schedule, or with `roost trigger lessons`.".into()
                })?;
            }
            Self::Lessons { deed, place } => crate::lessons::run(client, deed.as_ref(), place).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Deed {
    async fn run(&self, client: &Client) -> Result<()> {
        let paper: PaperSummary = match self {
            Self::Show { paper } => {
                let paper: PaperSummary = client.get(&["papers", &paper.to_string()], 0).await?;
                // Only its text is on stdout, so that it can be saved, edited and released.
                paper.remarks.iter().filter(|_| !client.json).for_each(progress);
                return show(client.json, &paper, |paper| paper.text.clone());
            }
            Self::Release { paper, file } => {
                let read = |file: &String| {
                    input::read(file, 1 << 20)
                        .and_then(|bytes| roost_config::decode_text(&bytes))
                        .with_context(|| format!("cannot read {file}"))
                };
                let verdict = PaperVerdict { id: paper.to_string(), text: file.as_ref().map(read).transpose()? };
                client.post(&["papers", &paper.to_string(), "release"], &verdict).await?
            }
            Self::Discard { paper } => client.post(&["papers", &paper.to_string(), "discard"], &()).await?,
        };
        show(client.json, &paper, paper_line)
    }
}

fn paper_line(paper: &PaperSummary) -> String {
    let pull = paper.pull_request.map(|pull| format!(" (pull request #{pull})")).unwrap_or_default();
    format!("{:<8} {}  {:<12} {} of {}{pull}", paper.id, paper.day, paper.state, paper.genre, paper.project)
}

fn agent_lines(agent: &AgentStatus) -> String {
    let of = |cap: Option<String>| cap.map(|cap| format!(" of {cap}")).unwrap_or_default();
    let usd = |dollars| Money::from_dollars(dollars).to_string();
    let (name, paused) = (&agent.name, if agent.is_paused { ", PAUSED" } else { "" });
    let mut lines = vec![
        format!("{name} in {}: {}{paused}. {}.", agent.project, agent.rung, agent.does),
        format!(
            "Today: jobs {}{}, spend {}{}. Lately: {} kept, {} corrected.",
            agent.jobs_today,
            of(agent.jobs_cap.map(|cap| cap.to_string())),
            usd(agent.spent_today_usd),
            of(agent.spend_cap_usd.map(usd)),
            agent.record.kept,
            agent.record.corrected
        ),
    ];
    lines.extend((!agent.route.is_empty()).then(|| format!("Models: {}", agent.route.join(", "))));
    lines.extend(agent.schedules.iter().map(|(job, line)| format!("Schedule of {job}: {line}")));
    lines.extend(
        agent
            .suggested_rung
            .map(|rung| format!("Its record suggests a promotion: `roost agents {name} --rung {rung}`")),
    );
    lines.join("\n    ")
}
