//! The `roost` executable. It links no dispatcher and no sandbox: it cannot run a model or a repository's code.

mod agents;
mod audit;
mod changelog;
mod client;
mod controls;
mod daily;
mod doctor;
mod fix;
mod init;
mod input;
mod inspect;
mod keeping;
mod lessons;
mod listen;
mod locate;
mod manifests;
mod manual;
mod outbox;
mod people;
mod print;
mod prompts;
mod prove;
mod provision;
mod record;
mod rules;
mod serve;
mod similar;
mod sources;
mod verify;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use roost_config::Config;

pub use worker::stage;

/// Takes bug reports to proven fixes, lands them, and checks that they held.
///
/// Exit codes: 0 is yes, 1 is a considered no, 2 is an error.
#[derive(Parser)]
#[command(name = "roost", version)]
struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// The operator's configuration [default: ./roost.toml, if there is one]
    #[arg(long, global = true, env = "ROOST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The instance's data folder [default: ~/.local/share/nightroost]
    #[arg(long, global = true, env = "ROOST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Talk to the instance at this address, with the token in ROOST_TOKEN
    #[arg(long, global = true)]
    url: Option<String>,
    /// Print JSON, with one line for each entry of a list
    #[arg(long, global = true)]
    json: bool,
}

impl Common {
    fn config(&self) -> Result<Config> {
        let config = Config::load(self.config.as_deref())?;
        config.check_prompts(&prompts::built_in())?;
        Ok(config)
    }

    fn data(&self) -> Result<PathBuf> {
        roost_config::data_folder(self.data.clone())
    }

    fn cache(&self) -> Result<PathBuf> {
        Ok(self.data()?.join("cache"))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Take one report to a proven branch
    Fix(fix::Fix),
    /// Check by machine that a change fixes what its test shows, and breaks nothing
    Prove(prove::Prove),
    /// Say who must agree to a change: direct, owner or founder
    Band(rules::Band),
    /// Check a commit against the repository's guards
    Guard(rules::Guard),
    /// List the files most likely at fault for a report
    Locate(locate::Locate),
    /// Show how a mail, a hook's body or a test report is read
    Inspect(inspect::Inspect),
    /// List likely duplicates for each report of an exported backlog
    Similar(similar::Similar),
    /// List what users would notice in a range of history
    Changelog(changelog::Changelog),
    /// List the built-in prompts, or print one
    Prompts { name: Option<String> },
    /// Run everything on this machine
    Up(serve::Up),
    /// Open the console, signed in
    Open(people::Open),
    /// Write roost.toml and .roost/policy.toml from what the repository shows
    Init(init::Init),
    /// Rehearse every connection and the sandbox
    Doctor,
    #[command(flatten)]
    Daily(daily::Command),
    #[command(flatten)]
    Controls(controls::Command),
    #[command(flatten)]
    Outbox(outbox::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Sources(sources::Command),
    #[command(flatten)]
    Record(record::Command),
    /// Export the record, and check it offline
    #[command(subcommand)]
    Audit(audit::Command),
    #[command(flatten)]
    Keeping(keeping::Command),
    #[command(flatten)]
    People(people::Command),
    /// Serve a running instance's commands to an agent, over MCP on stdin and stdout
    Mcp,
    /// Run only these roles, against an outside Postgres and NATS
    Worker(worker::Worker),
    /// Migrate an outside database, and make a database login and a NATS user for each role
    Provision(provision::Provision),
    /// Print the reference of every command, or of every setting
    Manual(manual::Manual),
    /// Print a shell's script for completing commands
    Completions { shell: clap_complete::Shell },
}

const NO: u8 = 1;

fn yes_if(condition: bool) -> ExitCode {
    if condition { ExitCode::SUCCESS } else { ExitCode::from(NO) }
}

pub fn main() -> ExitCode {
    let Arguments { common, command } = Arguments::parse();
    let (service, threads) = match &command {
        Command::Worker(worker) => (worker.service_name(), worker.threads()),
        _ => ("roost".into(), roost_runtime::Threads::EachCore),
    };
    roost_runtime::main(&service, threads, async {
        match command {
            Command::Fix(fix) => fix.run(&common).await,
            Command::Prove(prove) => prove.run(&common).await,
            Command::Locate(locate) => locate.run(&common).await,
            Command::Band(band) => band.run(&common).await,
            Command::Guard(guard) => guard.run(&common).await,
            Command::Controls(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::Outbox(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::Agents(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::Changelog(changelog) => changelog.run(&common).await,
            Command::Prompts { name } => prompts::run(&common, name.as_deref()),
            Command::Inspect(inspect) => inspect.run(&common),
            Command::Similar(similar) => similar.run(),
            Command::Sources(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::People(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::Audit(command) => command.run(&common).await,
            Command::Keeping(command) => command.run(&common).await,
            Command::Open(open) => open.run(&common).await,
            Command::Mcp => people::serve_mcp(&common).await,
            Command::Up(up) => up.run(&common).await,
            Command::Init(init) => init.run(&common).await,
            Command::Doctor => doctor::run(&common).await,
            Command::Daily(command) => {
                client::with(&common, command.may_create(), async |client| command.run(client).await).await
            }
            Command::Record(command) => client::with(&common, false, async |client| command.run(client).await).await,
            Command::Worker(worker) => worker.run(&common).await,
            Command::Provision(provision) => provision.run(&common).await,
            Command::Manual(manual) => manual.run(&common),
            Command::Completions { shell } => manual::completions(shell),
        }
    })
}
