//! Ways in: the console, invitations, tokens and MCP.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use roost_commands::wire::{Account, Invitation, ItemSummary, Link, Me, NewLink, NewToken, Secret};
use roost_events::people::{Grant, Grants, Rank};
use serde_json::Value;

use crate::Common;
use crate::client::{self, Client};
use crate::print::{progress, show};

#[derive(Subcommand)]
pub enum Command {
    /// Add a person, and print the link that signs them in
    Invite {
        name: String,
        /// viewer, operator or founder
        #[arg(long, default_value = "operator")]
        role: Rank,
        /// For OpenID Connect
        #[arg(long, value_name = "ADDRESS")]
        email: Option<String>,
    },
    /// Remove an invited person, which ends their sessions and tokens
    Remove { name: String },
    /// Make a token that acts as you
    Token {
        label: String,
        /// For an agent, which reads by itself and proposes the rest
        #[arg(long)]
        agent: bool,
        /// Commands that the agent may give by itself
        #[arg(long, value_name = "COMMANDS", value_delimiter = ',')]
        auto: Vec<String>,
        /// Commands that it may not even propose
        #[arg(long, value_name = "COMMANDS", value_delimiter = ',')]
        deny: Vec<String>,
    },
}

impl Command {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Invite { name, role, email } => {
                let link = client
                    .post(&["people"], &Invitation { name: name.clone(), email: email.clone(), role: *role })
                    .await?;
                show_link(client, link)?;
                progress("The link works once, for seven days.");
            }
            Self::Remove { name } => {
                let removed: Account = client.post(&["people", name, "remove"], &()).await?;
                show(client.json, &removed, |removed| format!("Removed {}.", removed.name))?;
            }
            Self::Token { label, agent, auto, deny } => {
                let granted = auto
                    .iter()
                    .map(|name| (name.clone(), Grant::Auto))
                    .chain(deny.iter().map(|name| (name.clone(), Grant::Deny)));
                let grants = Some(granted.collect::<Grants>()).filter(|grants| !grants.is_empty());
                let secret: Secret =
                    client.post(&["tokens"], &NewToken { label: label.clone(), agent: *agent, grants }).await?;
                show(client.json, &secret, |secret| secret.token.clone())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn show_link(client: &Client, link: Link) -> Result<String> {
    let link = client.absolute(&link.link.context("the instance gave no link")?);
    show(client.json, &Link { link: Some(link.clone()) }, |_| link.clone()).map(|()| link)
}

#[derive(Args)]
pub struct Open {
    /// Start at this item
    item: Option<String>,
}

impl Open {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let stop = roost_runtime::stop_signal()?;
        client::with_instance(common, false, true, async |client| {
            let mut link: Link = client.post(&["links"], &NewLink::default()).await?;
            if let Some((item, link)) = self.item.as_ref().zip(link.link.as_mut()) {
                *link += &format!("?next=/items/{}", client.get::<ItemSummary>(&["items", item], 0).await?.id);
            }
            let link = show_link(client, link)?;
            if std::io::stdout().is_terminal() && open::that_detached(&link).is_err() {
                progress("Open that link in a browser. It works once, for an hour.");
            }
            if client.is_own() {
                progress("No instance was running, so this one runs until Ctrl-C.");
                stop.cancelled().await;
            }
            Ok(ExitCode::SUCCESS)
        })
        .await
    }
}

struct Remote(Client);

impl roost_mcp::Door for Remote {
    async fn grants(&self, _: &roost_mcp::Context) -> Result<Grants, String> {
        self.0.get::<Me>(&["me"], 0).await.map(|me| me.grants).map_err(|error| error.to_string())
    }

    async fn call(&self, name: &str, input: Value, _: &roost_mcp::Context) -> Result<Value, String> {
        self.0.post(&["tools", name], &input).await.map_err(|error| error.to_string())
    }
}

/// It starts no instance: an agent's client would keep the data folder from `roost up` for as long as it runs.
pub async fn serve_mcp(common: &Common) -> Result<ExitCode> {
    roost_mcp::stdio(Remote(Client::to_running(common)?)).await.map(|()| ExitCode::SUCCESS)
}
