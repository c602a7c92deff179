//! Runs one job of the verify stage without an instance, for `roost prove` and `roost doctor`.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use roost_config::Config;
use roost_events::job::{Allowance, Assignment, Halt, Outcome, Output, Proof, Spec};
use roost_events::{Role, pack, unpack};
use roost_git::Revision;
use roost_stages::Failed;
use tokio::io::AsyncWriteExt;

use crate::Common;

pub async fn run_verify_job(
    common: &Common,
    config: &Config,
    base: &Revision,
    spec: Spec,
) -> Result<Result<Proof, Failed>> {
    let assignment =
        Assignment { spec, allowance: Allowance { seconds: config.fixer.seconds(), ..Allowance::default() } };
    let result = match run_agent(common, config, pack(&(&assignment, ()))).await? {
        // The base's files are not cached.
        Err(Halt { outcome: Outcome::Paused(_), .. }) => {
            run_agent(common, config, pack(&(&assignment, base.pack().await?))).await?
        }
        result => result,
    };
    match result {
        Ok(Output::Proof(proof)) => Ok(Ok(proof)),
        Err(Halt { outcome: Outcome::Failed(failure), detail }) => Ok(Err(Failed { failure, detail })),
        _ => bail!("roost-agent gave no proof: install both executables from one release"),
    }
}

async fn run_agent(common: &Common, config: &Config, input: Vec<u8>) -> Result<Result<Output, Halt>> {
    let mut command = roost_supervisor::agent_command(Role::Verify, config, &common.data()?)?;
    let mut child = command.arg("verify-once").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().context("roost-agent has no stdin")?.write_all(&input).await;
    let answer: Result<_, String> =
        unpack(&child.wait_with_output().await?.stdout).context("roost-agent gave no answer")?;
    answer.map_err(anyhow::Error::msg)
}
