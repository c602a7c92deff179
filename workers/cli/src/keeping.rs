//! Commands that work as the database's owner, on the machine that has the data folder.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use roost_config::secrets;
use roost_keeper::{Backup, Erasure, Keeper, Restored};

use crate::print::show;
use crate::{Common, client, yes_if};

#[derive(Subcommand)]
pub enum Command {
    /// Show what there is of a person, or with --yes remove it for good
    Erase {
        /// Their mail address, slack:ID or forge:LOGIN
        address: String,
        #[arg(long)]
        yes: bool,
    },
    /// Copy the log, its blobs and its keys to a folder
    Backup {
        /// A new folder [default: one among the instance's backups]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Make a stopped instance, or an empty data folder, go on from a backup
    Restore {
        #[arg(value_name = "DIR")]
        backup: PathBuf,
        /// Also if the data folder has a database, which is then moved among its backups
        #[arg(long)]
        yes: bool,
    },
    /// Sign checkpoints, make backups and erase what expires, for roles that you run yourself
    Keeper,
}

pub fn data_of_instance(common: &Common) -> Result<PathBuf> {
    ensure!(common.url.is_none(), "this command needs the instance's keys: run it on its machine, with --data");
    let data = common.data()?;
    ensure!(data.join("secret").exists(), "{} holds no instance: run `roost up`, or pass --data", data.display());
    Ok(data)
}

/// The command is also told whether workers may be running.
pub async fn with(common: &Common, command: impl AsyncFnOnce(&Keeper, bool) -> Result<ExitCode>) -> Result<ExitCode> {
    let (data, config) = (data_of_instance(common)?, common.config()?);
    if let Some(url) = secrets::variable(secrets::DATABASE_URL) {
        let keeper = Keeper::open(&url, &config, &data).await?;
        return command(&keeper, keeper.log.has_workers().await?).await;
    }
    ensure!(
        data.join("postgres").exists(),
        "the instance has no database of its own: set {} to its owner's",
        secrets::DATABASE_URL
    );
    client::with(common, false, async |client| {
        let url = roost_supervisor::private_database(&data)
            .context("the instance is on another database: set ROOST_DATABASE_URL to its owner's")?;
        command(&Keeper::open(&url, &config, &data).await?, !client.is_own()).await
    })
    .await
}

impl Command {
    pub async fn run(&self, common: &Common) -> Result<ExitCode> {
        match self {
            Self::Erase { address, yes } => {
                with(common, async |keeper, has_workers| {
                    let erasure = keeper.erase(address, *yes, has_workers).await?;
                    show(common.json, &erasure, erasure_lines).map(|()| yes_if(*yes || erasure.blobs.is_empty()))
                })
                .await
            }
            Self::Backup { out } => {
                with(common, async |keeper, _| {
                    let Backup { folder, events, .. } = keeper.back_up(out.as_deref().ok_or("manual-")).await?;
                    let done = |_: &_| {
                        format!(
                            "Backed up {events} events to {}. It holds the instance's keys: keep it private.",
                            folder.display()
                        )
                    };
                    show(common.json, &serde_json::json!({ "folder": folder, "events": events }), done)
                        .map(|()| ExitCode::SUCCESS)
                })
                .await
            }
            Self::Restore { backup, yes } => {
                let (data, backup) = (common.data()?, Backup::open(backup)?);
                ensure!(
                    *yes || !data.join("postgres").exists(),
                    "{} has a database: add --yes to move that aside",
                    data.display()
                );
                let restored = roost_supervisor::restore(&backup, &common.config()?, &data).await?;
                show(common.json, &restored, restored_lines).map(|()| ExitCode::SUCCESS)
            }
            Self::Keeper => {
                secrets::required(secrets::DATABASE_URL).context("the keeper needs the URL of the database's owner")?;
                let stop = roost_runtime::stop_signal()?;
                with(common, async |keeper, _| {
                    stop.run_until_cancelled(keeper.keep()).await;
                    keeper.checkpoint_now().await.map(|_| ExitCode::SUCCESS)
                })
                .await
            }
        }
    }
}

fn erasure_lines(Erasure { erased, signals, items, blobs, elsewhere }: &Erasure) -> String {
    let (count, items) =
        (blobs.values().sum::<usize>(), Vec::from_iter(items.iter().map(ToString::to_string)).join(", "));
    let mut lines = vec![match (count, erased) {
        (0, _) => "The log holds nothing of theirs.".into(),
        (_, true) => format!("Erased {count} blobs. Their signals: {signals}. Items: {items}"),
        (_, false) => {
            format!("With --yes, {count} blobs are erased for good. Their signals: {signals}. Items: {items}")
        }
    }];
    lines.extend(blobs.iter().map(|(kind, count)| format!("{count:>7}  {kind}")));
    lines.extend((!elsewhere.is_empty()).then(|| "Out of reach:".into()));
    lines.extend(elsewhere.iter().map(|copy| format!("  {copy}")));
    lines.join("\n")
}

fn restored_lines(Restored { events, had_journal, erased_again }: &Restored) -> String {
    let journal = match had_journal {
        true => format!("Blobs erased again: {erased_again}. No letter that has gone since is sent again."),
        false => "There is no journal, so letters that had not gone wait for a person. Repeat any `roost erase` since the backup.".into(),
    };
    format!(
        "Restored {events} events, and began a new epoch of checkpoints. {journal}\nMerging and sending are off until `roost resume` turns each on."
    )
}
