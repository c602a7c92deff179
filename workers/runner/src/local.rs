//! The verify stage with `roost prove` in the broker's place, over stdin and stdout.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use bytes::Bytes;
use roost_events::job::{Assignment, Halt, Output, Pause};
use roost_events::{pack, unpack};
use roost_runtime::Progress;
use roost_sandbox::Sandbox;

use crate::attempt::within;

/// Reads an assignment and perhaps the repository's pack. Without a pack that it needs, it answers with a pause.
/// An error goes in the answer too, so that the caller tells it in one line.
pub async fn verify_once(sandbox: Result<Sandbox>) -> Result<()> {
    let answer = async { verify(&sandbox?).await }.await.map_err(|error| format!("{error:#}"));
    Ok(std::io::stdout().write_all(&pack(&answer))?)
}

async fn verify(sandbox: &Sandbox) -> Result<Result<Output, Halt>> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let (Assignment { spec, allowance }, files): (_, Option<Bytes>) = unpack(&input)?;
    let checkout = spec.checkout.context("the job has no workspace")?;
    if files.is_some() {
        sandbox.rehearse().await?;
    }

    let progress = Progress::default();
    let mut changes = progress.watch();
    tokio::spawn(async move {
        while changes.changed().await.is_ok() {
            eprintln!("... {}", changes.borrow_and_update().doing.replace(char::is_control, " "));
        }
    });
    let work = async {
        let files = async { files.ok_or_else(|| Halt::paused(Pause::Interrupted, "")) };
        let workspace = sandbox.workspace(&checkout, files, &progress).await?;
        roost_verify::perform(&spec.work, &checkout, &workspace, &progress).await
    };
    Ok(within(allowance.seconds, &progress, work).await)
}
