//! `roost audit`. Verifying and reporting need only a bundle and a key.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use roost_audit::{Entry, Fault, Verified, Verifier};
use roost_commands::Directory;
use roost_commands::case_file::CaseFile;
use roost_events::{ItemId, StoredEvent, Time};
use roost_keeper::Scope;
use serde_json::json;

use crate::print::{progress, show};
use crate::{Common, keeping, yes_if};

#[derive(Subcommand)]
pub enum Command {
    /// Print the public key that checkpoints are signed with
    Key,
    /// Sign the log as it is now, and print the checkpoint
    Checkpoint,
    /// Write a bundle of the whole log, a period, or one item
    Export {
        /// A new folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Only this item's case file
        #[arg(long, conflicts_with_all = ["from", "to"])]
        item: Option<String>,
        /// From the start of this UTC day, or from this time
        #[arg(long, value_name = "TIME", value_parser = roost_config::parse_time)]
        from: Option<Time>,
        /// Up to the start of this day, or up to this time
        #[arg(long, value_name = "TIME", value_parser = roost_config::parse_time)]
        to: Option<Time>,
        /// Add the proof that the log extends this earlier checkpoint
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
    /// Check a bundle, offline, and name the first thing wrong
    Verify(Bundle),
    /// Check a case file, and print it as one HTML page
    Report(Bundle),
}

#[derive(Args)]
pub struct Bundle {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The line that `roost audit key` prints, or a file that holds it
    #[arg(long)]
    key: String,
    /// An earlier checkpoint, which the bundle's must extend
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

/// As it was saved, or copied from a pull request.
fn read_text(path: &Path) -> Result<String> {
    let text = crate::input::read(&path.to_string_lossy(), 1 << 20).and_then(|bytes| roost_config::decode_text(&bytes));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim().lines().map(|line| format!("{}\n", line.trim())).collect())
}

impl Command {
    pub async fn run(&self, common: &Common) -> Result<ExitCode> {
        match self {
            Self::Key => {
                let key = roost_keeper::signer(&keeping::data_of_instance(common)?)?.verifier.to_string();
                show(common.json, &json!({ "key": key }), |_| key.clone()).map(|()| ExitCode::SUCCESS)
            }
            Self::Checkpoint => {
                keeping::with(common, async |keeper, _| {
                    let note = keeper.checkpoint_now().await?;
                    show(common.json, &json!({ "checkpoint": note }), |_| note.trim_end().into())
                        .map(|()| ExitCode::SUCCESS)
                })
                .await
            }
            Self::Export { out, item, from, to, checkpoint } => {
                keeping::with(common, async |keeper, _| {
                    let scope = match (item, from.or(*to)) {
                        (Some(name), _) => Scope::Item(item_named(&keeper.log, name).await?),
                        (None, Some(_)) => Scope::Period(*from, *to),
                        (None, None) => Scope::Whole,
                    };
                    let accounts = Directory::read(&keeper.log, &common.config()?)
                        .await
                        .map(|directory| directory.everyone())
                        .unwrap_or_default();
                    let earlier = checkpoint.as_deref().map(read_text).transpose()?;
                    let (events, fault) = keeper.export(scope, earlier.as_deref(), accounts, out).await?;
                    fault.iter().for_each(|fault| {
                        progress(format!("roost: the bundle ends at the last checkpoint, because {fault}"))
                    });
                    show(common.json, &json!({ "events": events, "folder": out, "problem": fault }), |_| {
                        format!("Exported {events} events to {}.", out.display())
                    })?;
                    Ok(yes_if(fault.is_none()))
                })
                .await
            }
            Self::Verify(bundle) => {
                let outcome = bundle.verify(&bundle.key()?, |_| {})?;
                let mut value = outcome.as_ref().map_or_else(|fault| json!(fault), |verified| json!(verified));
                value["verified"] = outcome.is_ok().into();
                show(common.json, &value, |_| match &outcome {
                    Ok(Verified { events, blobs, erased_blobs, size, .. }) => {
                        format!(
                            "Verified {events} events of the log's {size}, with {blobs} blobs. Erased on record: {erased_blobs}."
                        )
                    }
                    Err(fault) => format!("Not verified: {}.", fault.problem),
                })?;
                Ok(yes_if(outcome.is_ok()))
            }
            Self::Report(bundle) => bundle.report().await,
        }
    }
}

async fn item_named(log: &roost_log::Log, name: &str) -> Result<ItemId> {
    // A log that has been tampered with may no longer be readable to its end.
    let _ = log.catch_up().await;
    let found = log.items_starting_with(&name.trim().to_lowercase()).await?;
    ensure!(
        found.len() == 1,
        "{} items start with {name}: `roost items` lists them",
        if found.is_empty() { "no" } else { "several" }
    );
    Ok(ItemId(found[0].id.clone()))
}

impl Bundle {
    fn key(&self) -> Result<Verifier> {
        if Path::new(&self.key).is_file() { read_text(self.key.as_ref())?.parse() } else { self.key.parse() }
    }

    fn verify(&self, key: &Verifier, visit: impl FnMut(Entry)) -> Result<Result<Verified, Fault>> {
        ensure!(
            self.folder.is_dir(),
            "{} is not a folder: give the one that `roost audit export` wrote",
            self.folder.display()
        );
        Ok(roost_audit::verify(
            &self.folder,
            key,
            self.checkpoint.as_deref().map(read_text).transpose()?.as_deref(),
            visit,
        ))
    }

    async fn report(&self) -> Result<ExitCode> {
        let (key, mut stored, mut blobs) = (self.key()?, Vec::new(), HashMap::new());
        // Checked before it is read into memory, and again as it is.
        let mut outcome = self.verify(&key, |_| {})?;
        if outcome.as_ref().is_ok_and(|verified| verified.manifest.item.is_some()) {
            outcome = self.verify(&key, |entry| {
                stored.extend(StoredEvent::from_hashed(entry.bytes));
                blobs.extend(entry.blobs.iter().filter_map(|(blob, bytes)| {
                    Some((blob.id, roost_blobs::unseal(blob, bytes.clone()?.into()).ok()?))
                }));
            })?;
        }
        let verified = match outcome {
            Ok(verified) => verified,
            Err(fault) => {
                progress(format!("roost: there is no report, because the bundle is not verified: {}", fault.problem));
                return Ok(yes_if(false));
            }
        };
        let records = stored.into_iter().map(StoredEvent::decode).collect::<Result<Vec<_>, _>>()?;
        let case = CaseFile::read(&verified, &records, &blobs).await?;
        std::io::stdout().write_all(roost_console::case_file(&case, &verified, &key.to_string()).as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
