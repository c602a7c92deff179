//! Drafts: read, edit, send or stop them.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use roost_commands::wire::{Address, LetterSummary, WhichLetters};
use roost_events::letter::LetterState;

use crate::client::Client;
use crate::input;
use crate::print::{progress, show};

#[derive(Subcommand)]
pub enum Command {
    /// List the letters that have not gone, or print some in full
    Outbox {
        /// A letter's id, or an item's
        letter: Option<String>,
        /// Also those that are sent, vetoed or void
        #[arg(long)]
        all: bool,
    },
    /// Send a draft now, or a letter again. An item's id sends all of its drafts
    Send { letter: String },
    /// Stop a letter. An item's id stops all of its drafts
    Veto { letter: String },
    /// Replace a draft's text
    Edit {
        letter: String,
        /// A text file, or - for stdin
        file: String,
    },
    /// Allow mail to an address that has bounced or complained
    Unsuppress { address: String },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        let letters: Vec<LetterSummary> = match self {
            Self::Outbox { letter, all } => {
                client.query(&["letters"], &WhichLetters { name: letter.clone(), all: *all }).await?.json().await?
            }
            Self::Send { letter } => {
                client.post(&["letters", letter, "send"], &()).await.inspect(|_| client.warn_if_idle())?
            }
            Self::Veto { letter } => client.post(&["letters", letter, "veto"], &()).await?,
            Self::Edit { letter, file } => {
                let text = input::read(file, 1 << 20)
                    .and_then(|bytes| roost_config::decode_text(&bytes))
                    .with_context(|| format!("cannot read {file}"))?;
                client.post(&["letters", letter, "edit"], &serde_json::json!({ "text": text })).await?
            }
            Self::Unsuppress { address } => {
                let allowed: Address = client.post(&["unsuppress"], &Address { address: address.clone() }).await?;
                return show(client.json, &allowed, |allowed| format!("Mail may go to {} again.", allowed.address))
                    .map(|()| ExitCode::SUCCESS);
            }
        };
        let in_full = matches!(self, Self::Outbox { letter: Some(_), .. } | Self::Edit { .. });
        for letter in &letters {
            show(client.json, letter, |letter| {
                if in_full { format!("{}\n\n{}\n", line(letter), letter.text) } else { line(letter) }
            })?;
        }
        if letters.is_empty() && !client.json {
            progress("No letter is waiting.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn line(letter: &LetterSummary) -> String {
    let note = match (letter.goes_in_seconds, letter.state) {
        (Some(seconds), _) => format!("  (goes in {} min)", (seconds as u64).div_ceil(60)),
        _ if !letter.detail.is_empty() => format!("  ({})", letter.detail),
        (_, LetterState::Draft) => "  (waits for `roost send`)".into(),
        _ => String::new(),
    };
    format!("{}  {:<9} {:<9} to {}{note}", letter.id, letter.state, letter.purpose, letter.to)
}
