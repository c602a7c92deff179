//! The `roost-agent` executable. It links no database, mail, S3 or forge client: it can reach only the broker.

mod attempt;
mod broker;
mod local;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use roost_bus::Bus;
use roost_config::{Config, secrets};
use roost_events::Role;
use roost_models::Providers;
use roost_sandbox::Sandbox;

const VERIFY_SLOTS: u16 = 2;

/// The half of Nightroost that runs models and repository code. `roost` starts it.
#[derive(Parser)]
#[command(name = "roost-agent", version)]
struct Arguments {
    #[arg(long, global = true, env = "ROOST_CONFIG")]
    config: Option<PathBuf>,
    /// Where workspaces are kept
    #[arg(long, global = true, env = "ROOST_DATA")]
    data: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent stage
    Agent,
    /// Run the verify stage
    Verify,
    /// Do one job of the verify stage, for `roost prove`
    VerifyOnce,
    /// Start one sandbox
    RehearseSandbox,
    /// Check one configured model's address and key
    RehearseModel { label: String },
    /// Install conda packages and print the version of the first. It runs inside a sandbox
    #[command(hide = true)]
    InstallPackages {
        #[arg(long, env = "ROOST_CONDA_CHANNEL")]
        channel: reqwest::Url,
        #[arg(long)]
        prefix: PathBuf,
        #[arg(long)]
        cache: PathBuf,
        #[arg(long)]
        lock_file: PathBuf,
        #[arg(long)]
        constraint: Vec<String>,
        packages: Vec<String>,
    },
    #[command(hide = true)]
    Bridge {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let service = if matches!(arguments.command, Command::Verify) { "roost-verify" } else { "roost-agent" };
    roost_runtime::main(service, roost_runtime::Threads::One, run(arguments))
}

async fn run(Arguments { config, data, command }: Arguments) -> Result<ExitCode> {
    let config = || Config::load(config.as_deref());
    let sandbox = |config: &Config| Sandbox::new(&roost_config::data_folder(data.clone())?, config);
    match command {
        Command::Bridge { command } => return roost_sandbox::bridge(&command).await,
        Command::InstallPackages { channel, prefix, cache, lock_file, constraint, packages } => {
            let (prefix, cache_directory, lock_file) = (&prefix, &cache, &lock_file);
            let installation = roost_conda::Installation {
                channel,
                prefix,
                cache_directory,
                lock_file,
                constraints: &constraint,
                packages: &packages,
            };
            println!("{}", installation.install_packages().await?);
        }
        Command::VerifyOnce => local::verify_once(sandbox(&config()?)).await?,
        Command::RehearseSandbox => sandbox(&config()?)?.rehearse().await?,
        Command::RehearseModel { label } => Providers::new(&config()?)?.rehearse(&label).await?,
        Command::Agent | Command::Verify => {
            let config = config()?;
            let (stage, slots) = match command {
                Command::Agent => (Role::Agent, config.workers.at_once.get()),
                _ => (Role::Verify, VERIFY_SLOTS),
            };
            let set = std::env::vars_os()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, _)| name.to_string_lossy().into_owned());
            let forbidden = config.forbidden_for(stage, set).join(", ");
            ensure!(
                forbidden.is_empty(),
                "the {stage} stage must hold no credential but its own: start it without {forbidden}"
            );

            let stop = roost_runtime::stop_signal()?;
            let providers = if stage == Role::Agent { Some(Providers::new(&config)?) } else { None };
            let broker = broker::Broker::new(
                secrets::variable(secrets::BROKER_URL).unwrap_or(format!("http://{}", secrets::DEFAULT_BROKER)),
            )?;
            let sandbox = sandbox(&config)?;
            sandbox.rehearse().await?;
            let bus = Bus::connect(&secrets::required(secrets::NATS_URL)?, stage).await?;
            let probed = bus.clone();
            let has_queue = move || {
                let bus = probed.clone();
                async move { bus.queue(stage).await.map(drop) }
            };
            roost_runtime::offer_probe(stop.clone(), has_queue).await?;
            roost_runtime::consume(
                bus,
                stage,
                slots,
                attempt::Runner { broker, sandbox, providers, labels: config.sandbox.labels },
                stop,
            )
            .await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
