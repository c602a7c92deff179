//! `roost up`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use roost_commands::wire::{Link, NewLink};
use roost_config::{Config, secrets};
use roost_git::Repository;
use roost_supervisor::{DataFolder, Instance, Options, running_instance};

use crate::Common;
use crate::client::{BUSY_TIMEOUT, Client};
use crate::print::progress;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7878";

#[derive(Args)]
pub struct Up {
    /// Where the console, hooks and the API are served
    #[arg(long, default_value = DEFAULT_LISTEN, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
}

pub fn address(text: &str) -> Result<SocketAddr> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|found| found.min());
    found.context("write it as HOST:PORT, such as 127.0.0.1:7878")
}

impl Up {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let (config, path, started) = (common.config()?, common.data()?, Instant::now());
        for (name, project) in &config.projects {
            if let Some(repository) = project.repository.as_ref().filter(|_| project.forge.is_none()) {
                let head = async {
                    Repository::open(repository).await?.revision(project.branch.as_deref().unwrap_or("HEAD")).await
                };
                head.await.with_context(|| format!("project {name}"))?;
            }
        }
        // A command may hold the folder for a moment.
        let data = loop {
            if let Ok(data) = DataFolder::lock(&path)? {
                break data;
            }
            let is_taken = running_instance(&path).is_some() || started.elapsed() > BUSY_TIMEOUT;
            ensure!(
                !is_taken,
                "{} is in use by another instance: stop that one, or pass another --data",
                path.display()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        };

        let stop = roost_runtime::stop_signal()?;
        let instance = Instance::start(
            data,
            Options { config: &config, listen: Some(self.listen), with_workers: true, quiet: false },
        )
        .await?;
        progress(format!("Nightroost is ready at {}, with its data in {}.", instance.url, path.display()));
        what_is_missing(&config).iter().for_each(progress);
        let client = Client::new(common, (instance.url.clone(), instance.token.clone()), None)?;
        // A link signs its reader in, and JSON logs are collected for many to read.
        if roost_runtime::trace::is_json() {
            progress("To sign in to the console, run `roost open`.");
        } else if let Ok(Link { link: Some(link) }) =
            client.post(&["links"], &NewLink { person: None, only_at_first: true }).await
        {
            progress(format!("Open the console as its owner, once and within an hour: {}", client.absolute(&link)));
        }
        stop.cancelled().await;
        instance.stop().await;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn what_is_missing(config: &Config) -> Vec<&'static str> {
    let gaps = [
        (
            secrets::variable(secrets::SENTRY_SECRET).is_none(),
            "The Sentry hook is off. Set ROOST_SENTRY_SECRET to turn it on.",
        ),
        (
            config.models.is_empty(),
            "No model is set, so items wait. Set ROOST_MODEL, with ROOST_MODEL_KEY or ROOST_MODEL_URL.",
        ),
        (
            config.projects.values().any(|project| !project.has_code()),
            "A project has no repository, so its items wait. Run `roost init` in the repository.",
        ),
    ];
    gaps.into_iter().filter_map(|(is_missing, advice)| is_missing.then_some(advice)).collect()
}
