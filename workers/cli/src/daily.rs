//! Daily work with items.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use clap::Subcommand;
use roost_commands::wire::{ItemStory, ItemSummary, NewReport, NewRequest, PAGE};
use roost_events::Money;
use roost_events::item::ItemKind;
use roost_events::signal::Signal;
use roost_intake::file;
use serde_json::json;

use crate::client::Client;
use crate::input;
use crate::print::{progress, show, story_line};

#[derive(Subcommand)]
pub enum Command {
    /// File a report as an item, for the panel to judge
    Report {
        /// A text file, an .eml file, Sentry's JSON, or - for stdin
        file: String,
        /// bug or feature
        #[arg(long = "type", default_value = "bug")]
        kind: ItemKind,
        /// Needed where there are several
        #[arg(long)]
        project: Option<String>,
        /// Whose words these are, if not yours
        #[arg(long, value_name = "ADDRESS")]
        from: Option<String>,
    },
    /// List all items
    Items,
    /// Tell an item's whole story, with its cost
    Why {
        /// Its id, or the start of it
        item: String,
    },
    /// Allow a fix to be attempted, or attempted again
    Approve {
        item: String,
        /// Approve the fix that `roost diff` showed instead, to be pushed and merged
        #[arg(long, value_name = "ID")]
        commit: Option<String>,
    },
    /// Close an item, and stop any work on it
    Decline {
        item: String,
        #[arg(long)]
        reason: Option<String>,
    },
    /// Give the coding agent a task. It opens a pull request, which only a person merges
    Request {
        task: String,
        /// Instructions for this item, or a follow-up on its pull request
        #[arg(long)]
        item: Option<String>,
        #[arg(long)]
        project: Option<String>,
    },
    /// Fold an item into another that is the same problem
    Merge { item: String, into: String },
    /// Undo a merge, and have the item judged by itself
    Split { item: String },
    /// Send a closed or held item to the panel
    Reopen {
        item: String,
        /// Every item of the incident with this id
        #[arg(long)]
        incident: bool,
    },
}

impl Command {
    pub fn may_create(&self) -> bool {
        matches!(self, Self::Report { .. })
    }

    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        let item: ItemSummary = match self {
            Self::Items => return list(client).await,
            Self::Why { item } => {
                return show(client.json, &client.get(&["items", item], 0).await?, why).map(|()| ExitCode::SUCCESS);
            }
            Self::Report { file, kind, project, from } => {
                let new = NewReport {
                    kind: Some(*kind),
                    project: project.clone(),
                    reporter: from.clone(),
                    ..new_report(file)?
                };
                client.post(&["reports"], &new).await?
            }
            Self::Approve { item, commit } => {
                client.post(&["items", item, "approve"], &json!({ "commit": commit })).await?
            }
            Self::Merge { item, into } => client.post(&["items", item, "merge"], &json!({ "into": into })).await?,
            Self::Request { task, item, project } => {
                client
                    .post(
                        &["requests"],
                        &NewRequest {
                            id: item.clone(),
                            text: Some(task.clone()),
                            project: project.clone(),
                            seen: None,
                        },
                    )
                    .await?
            }
            Self::Split { item } => client.post(&["items", item, "split"], &()).await?,
            Self::Reopen { item, incident: false } => client.post(&["items", item, "reopen"], &()).await?,
            Self::Reopen { item, incident: true } => {
                let items: Vec<ItemSummary> = client.post(&["incidents", item, "reopen"], &()).await?;
                return items
                    .iter()
                    .try_for_each(|item| show(client.json, item, item_line))
                    .map(|()| ExitCode::SUCCESS);
            }
            Self::Decline { item, reason } => {
                client.post(&["items", item, "decline"], &json!({ "reason": reason })).await?
            }
        };
        show(client.json, &item, item_line)?;
        if item.state.is_active() {
            client.warn_if_idle();
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Also checks that the report can be read, before anything is started for it.
pub fn new_report(argument: &str) -> Result<NewReport> {
    let (file_name, content, _) = read_report(argument)?;
    Ok(NewReport {
        file_name: Some(file_name),
        content_base64: Some(BASE64_STANDARD.encode(content)),
        ..NewReport::default()
    })
}

/// Its name, its bytes and what they say.
pub fn read_report(argument: &str) -> Result<(String, Bytes, Signal)> {
    let path = Path::new(argument);
    let has_ending =
        ["txt", "md", "eml", "json", "log", "xml"].iter().any(|ending| path.extension() == Some(ending.as_ref()));
    let is_sentence = argument.contains(char::is_whitespace) && !has_ending && !path.exists();
    let file_name = match argument {
        "-" => "stdin",
        _ if is_sentence => "the report",
        _ => argument,
    };
    let read = || {
        let content = Bytes::from(if is_sentence { argument.into() } else { input::read(argument, file::MAX_BYTES)? });
        anyhow::Ok((
            file_name.into(),
            content.clone(),
            file::read(file_name, content, None, &Default::default())?.signal,
        ))
    };
    read().with_context(|| format!("cannot read {file_name}"))
}

async fn list(client: &Client) -> Result<ExitCode> {
    let mut after = 0;
    loop {
        let page: Vec<ItemSummary> = client.get(&["items"], after).await?;
        page.iter().try_for_each(|item| show(client.json, item, item_line))?;
        match page.last() {
            Some(last) if page.len() == PAGE as usize => after = last.position,
            None if after == 0 && !client.json => break progress("No items yet. File one with `roost report FILE`."),
            _ => break,
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn item_line(item: &ItemSummary) -> String {
    let waiting = item.waits_for.as_ref().map(|what| format!("  (waits for {what})")).unwrap_or_default();
    format!("{}  {:<18} {:>4}x  {}{waiting}", item.id, item.state, item.signals, item.title)
}

fn why(told: &ItemStory) -> String {
    let item = &told.item;
    let mut lines = vec![format!("{}  {}", item.id, item.title), String::new()];
    for line in &told.story {
        lines.push(story_line(line, &line.time.with_timezone(&chrono::Local).format("%F %T").to_string(), 40));
    }
    lines.push(String::new());
    for signal in told.latest_signals.iter().filter(|signal| signal.reporter.is_some() || signal.is_answer) {
        let (position, who) = (signal.position, signal.reporter.as_deref().unwrap_or("a colleague's answer"));
        let attached: String = signal.attachments.iter().map(|name| format!(" [{name}]")).collect();
        lines.push(format!("By {}, {who} (`roost log --body {position}`): {}{attached}", signal.source, signal.title));
    }
    lines.extend(told.letters.iter().map(|letter| format!("Letter {}", crate::outbox::line(letter))));
    lines.extend((!item.merged.is_empty()).then(|| format!("Merged into it: {}.", item.merged.join(", "))));
    let reporters =
        if item.reporters.is_empty() { String::new() } else { format!(", from {}", item.reporters.join(", ")) };
    lines.push(format!("Signals: {}{reporters}. Cost: {}.", item.signals, Money::from_dollars(item.cost_usd)));
    lines.extend(told.brief.iter().map(|brief| format!("Recommendation: {}.", brief.recommendation)));
    lines.push(told.summary.clone());
    lines.extend(told.doing.iter().map(|doing| format!("Now: {doing}.")));
    lines.join("\n")
}
