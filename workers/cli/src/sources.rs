//! Commands about what has yet to come in.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use humantime_serde::re::humantime;
use roost_commands::wire::{Import, Imported, NewImport, Reread, RereadWhich};
use roost_events::{Money, Position};

use crate::client::Client;
use crate::print::{progress, show};
use crate::yes_if;

#[derive(Subcommand)]
pub enum Command {
    /// Show what a source's backlog would cost to judge, and with --yes bring it in
    Import {
        /// sentry, mail/MAILBOX or issues/PROJECT
        source: String,
        /// How far back
        #[arg(long, default_value = "30d", value_parser = humantime::parse_duration)]
        since: Duration,
        #[arg(long)]
        yes: bool,
    },
    /// Read the unreadable deliveries again, as after an upgrade
    Reread {
        /// Only this delivery, which may also be one that was ignored
        position: Option<Position>,
    },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Import { source, since, yes } => {
                ensure!(!client.is_own(), "an import needs a running instance: start `roost up`");
                let since = chrono::Utc::now() - (*since).min(Duration::from_secs(50 * 365 * 86_400));
                let new = |count_only| NewImport { source: source.clone(), since, count_only };
                let counted = import(client, new(true)).await?;
                if *yes {
                    progress(cost(&counted));
                    show(client.json, &import(client, new(false)).await?, |done| {
                        format!("Signals imported: {}.", done.found)
                    })?;
                } else {
                    show(client.json, &counted, |counted| {
                        format!("{} Nothing was imported: add --yes.", cost(counted))
                    })?;
                }
                Ok(ExitCode::SUCCESS)
            }
            Self::Reread { position } => {
                let all: Vec<Reread> = client.post(&["reread"], &RereadWhich { position: *position }).await?;
                all.iter().try_for_each(|reread| show(client.json, reread, fate))?;
                if all.is_empty() {
                    progress("No delivery is unreadable.");
                }
                Ok(yes_if(all.iter().all(|reread| !reread.unreadable)))
            }
        }
    }
}

async fn import(client: &Client, new: NewImport) -> Result<Imported> {
    let position: Position = client.post(&["imports"], &new).await?;
    loop {
        match client.get::<Import>(&["imports", &position.to_string()], 0).await? {
            Some(Imported { error: Some(error), .. }) => bail!(error),
            Some(imported) => return Ok(imported),
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn cost(Imported { found, estimated_usd, daily_cap_usd, .. }: &Imported) -> String {
    let cost = estimated_usd.map_or("No model is set, so they would wait.".into(), |estimate| {
        let [estimate, cap] = [estimate, *daily_cap_usd].map(Money::from_dollars);
        format!("Judging them would cost up to about {estimate}, and fixes come on top, all within {cap} a day.")
    });
    format!("New items: up to {found}. {cost}")
}

fn fate(Reread { position, items, set_aside, unreadable }: &Reread) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match set_aside {
        Some(reason) => format!("{position}: {}: {reason}", if *unreadable { "still unreadable" } else { "ignored" }),
        None => format!("{position}: filed {}", items.join(", ")),
    }
}
