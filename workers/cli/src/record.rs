//! Commands about the instance as a whole.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Subcommand;
use roost_commands::wire::*;
use roost_events::system::WorkResumed;
use roost_events::{Money, Position};
use roost_log::{Checked, Replayed};

use crate::client::Client;
use crate::print::{say, show};
use crate::yes_if;

#[derive(Subcommand)]
pub enum Command {
    /// Fire a scheduled job now
    Trigger {
        /// panel, fixer, wren, poll, landing, budget, canary, changelog, journal, brief, digest, lessons, or an agent of your own
        job: String,
    },
    /// Show today's spend, failing work, and deliveries that became no item
    Status,
    /// Deliver parked work again
    Retry,
    /// Print the event log
    Log {
        /// Start after this position
        #[arg(long, default_value_t = 0, value_name = "POSITION")]
        after: Position,
        /// Keep printing new events
        #[arg(long, short)]
        follow: bool,
        /// Print only what came in with this event, or its attempt's transcript
        #[arg(long, value_name = "POSITION", conflicts_with_all = ["after", "follow"])]
        body: Option<Position>,
        /// Print that signal's attachment instead, counting from 1
        #[arg(long, requires = "body", value_name = "NUMBER")]
        attachment: Option<usize>,
    },
    /// Check the log's hash links, and rebuild the read models from it
    Replay {
        /// In place of that: decide everything again, and check the standing rules
        #[arg(long)]
        check: bool,
        /// In place of that: show the state at a position, at the start of a UTC day, or at a time
        #[arg(long, value_name = "WHEN", conflicts_with = "check")]
        at: Option<String>,
    },
    /// List the past decisions that other bands, thresholds or lanes would have changed
    Backtest {
        /// TOML with any of the tables bands, panel and approval
        #[arg(long, value_name = "FILE")]
        policy: String,
        #[arg(long)]
        project: Option<String>,
    },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        let json = client.json;
        match self {
            Self::Trigger { job } => {
                let fired: Triggered = client.post(&["schedules", job, "trigger"], &()).await?;
                show(json, &fired, |fired| format!("Triggered the {}.", fired.name))?;
                client.warn_if_idle();
            }
            Self::Status => show(json, &client.get(&["status"], 0).await?, status)?,
            Self::Retry => {
                let resumed: WorkResumed = client.post(&["parked", "retry"], &()).await?;
                show(json, &resumed, |resumed| format!("Parked events sent again: {}.", resumed.positions.len()))?;
            }
            Self::Log { body: Some(position), attachment, .. } => {
                let part = attachment.map_or("body".into(), |number| format!("attachments/{number}"));
                let path = format!("log/{position}/{part}");
                let body = client.fetch(&path.split('/').collect::<Vec<_>>(), 0).await?.bytes().await?;
                if std::io::stdout().is_terminal() {
                    say(String::from_utf8_lossy(&body))?
                } else {
                    std::io::stdout().write_all(&body)?
                }
            }
            Self::Log { after, follow, .. } => log(client, *after, *follow && !client.is_own()).await?,
            Self::Backtest { policy: file, project } => {
                let policy = crate::input::read(file, 1 << 20).and_then(|bytes| roost_config::decode_text(&bytes));
                let policy = PolicyText {
                    policy: policy.with_context(|| format!("cannot read {file}"))?,
                    project: project.clone(),
                };
                show(json, &client.query(&["backtest"], &policy).await?.json().await?, backtest)?;
            }
            Self::Replay { at: Some(at), .. } => show(json, &state_at(client, at).await?, state)?,
            Self::Replay { check: true, .. } => {
                let checked: Checked = client.get(&["check"], 0).await?;
                show(json, &checked, check)?;
                return Ok(yes_if(checked.faults.is_empty()));
            }
            Self::Replay { .. } => {
                let replayed: Replayed = client.post(&["replay"], &()).await?;
                show(json, &replayed, replay)?;
                return Ok(yes_if(replayed.broken_at.is_none() && replayed.differed.is_empty()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn log(client: &Client, mut after: Position, follow: bool) -> Result<()> {
    loop {
        let page: Vec<LoggedEvent> = client.get(&["log"], after).await?;
        for event in &page {
            show(client.json, event, |LoggedEvent { position, time, kind, stream, actor, .. }| {
                format!("{position:>6}  {}  {kind:<22} {stream:<22} {actor}", time.format("%FT%T%.3fZ"))
            })?;
            after = event.position;
        }
        if page.len() < PAGE as usize {
            if !follow {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

async fn state_at(client: &Client, at: &str) -> Result<StateThen> {
    let page = async |at: String, after| {
        anyhow::Ok(client.query(&["state"], &Moment { at, after }).await?.json::<StateThen>().await?)
    };
    let mut state = page(at.into(), 0).await?;
    while let Some(last) = state.items.last().filter(|_| state.items.len().is_multiple_of(PAGE as usize)) {
        let more = page(state.position.to_string(), last.position).await?.items;
        if more.is_empty() {
            break;
        }
        state.items.extend(more);
    }
    Ok(state)
}

fn state(StateThen { position, time, off, items }: &StateThen) -> String {
    let time = time.map(|time| time.format(", at %F %T UTC").to_string()).unwrap_or_default();
    let lines = items
        .iter()
        .map(|item| format!("\n{}  {:<18} {}", item.id, item.state.to_string(), item.title.replace('\n', " ")));
    format!(
        "After event {position}{time}. Off: {}.{}",
        if off.is_empty() { "nothing".into() } else { off.join(", ") },
        lines.collect::<String>()
    )
}

fn check(Checked { events, items, letters, faults }: &Checked) -> String {
    match &faults[..] {
        [] => format!(
            "Checked {events} events, {items} items and {letters} letters. Every decision follows, and every rule holds."
        ),
        faults => Vec::from_iter(faults.iter().map(|fault| format!("Event {}: {}.", fault.position, fault.problem)))
            .join("\n"),
    }
}

fn backtest(Backtest { decisions, changed, cannot_tell }: &Backtest) -> String {
    let mut lines = vec![format!("Of {decisions} decisions, {} would have been different.", changed.len())];
    for ChangedDecision { item, position, time, was, would_be, became, cannot_tell } in changed {
        lines.push(format!(
            "{item}, {} (event {position})\n    Was: {was}\n    Would be: {would_be}\n    Afterwards: {became}",
            time.format("%F")
        ));
        lines.extend(cannot_tell.iter().map(|what| format!("    The log cannot tell {what}.")));
    }
    [lines, cannot_tell.clone()].concat().join("\n")
}

fn replay(Replayed { events, broken_at, differed }: &Replayed) -> String {
    match broken_at {
        Some(position) => {
            format!("The log was altered: event {position} is missing or breaks its hash link. Nothing was rebuilt.")
        }
        None if differed.is_empty() => {
            format!("Replayed {events} events. Every hash link holds, and the live state matched.")
        }
        None => format!(
            "Replayed {events} events and rebuilt the read models. These did not match the log: {}.",
            differed.join(", ")
        ),
    }
}

fn status(status: &Status) -> String {
    let [spent, cap] = [status.spent_today_usd, status.daily_cap_usd].map(Money::from_dollars);
    let mut lines = vec![
        format!("Events: {}, of which {} are yet to be handled.", status.events, status.pending),
        format!(
            "Today: {spent} of {cap} spent or reserved. Fixes started: {}. Running now: {}.",
            status.fixes_today, status.fixers_running
        ),
    ];
    lines.extend(status.failing.iter().map(|work| {
        let fate = if work.parked { "parked until `roost retry`" } else { "being retried" };
        format!("Event {} fails in {} and is {fate}: {}", work.position, work.stage, work.error)
    }));
    lines.extend(status.switched_off.iter().map(crate::controls::switch_line));
    lines.extend(
        (status.letters > 0).then(|| format!("Letters that have not gone: {}. See `roost outbox`.", status.letters)),
    );
    lines.extend(status.notices.iter().filter_map(|notice| notice.lines().next().map(String::from)));
    lines.extend(
        status.incidents.iter().map(|incident| format!("Incident {} holds {} items.", incident.id, incident.held)),
    );
    lines.extend(status.sources.iter().map(|source| match (source.polled_at, &source.error) {
        (_, Some(error)) => format!("Polling {} fails: {error}", source.source),
        (Some(time), None) => format!("Polled {} at {}.", source.source, time.format("%F %T")),
        (None, None) => format!("{} has not been polled yet.", source.source),
    }));
    lines.extend(status.set_aside.iter().map(|delivery| {
        let fate = if delivery.unreadable { "Unreadable" } else { "Ignored" };
        format!(
            "{fate} {} delivery of {} (`roost log --body {}`): {}",
            delivery.source,
            delivery.time.format("%F %T"),
            delivery.position,
            delivery.reason
        )
    }));
    lines.join("\n")
}
