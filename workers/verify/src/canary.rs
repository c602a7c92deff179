//! Tries production: HTTP steps from this process, and a command from a sandbox that reaches only the listed hosts.

use std::time::Duration;

use anyhow::{Result, ensure};
use roost_config::secrets::variable;
use roost_events::job::{Canary, Halt, HttpStep, Output};
use roost_sandbox::Workspace;

const STEP_TIMEOUT: Duration = Duration::from_secs(30);
/// One failure may be a deploy's last moment.
const SECOND_TRY_AFTER: Duration = Duration::from_secs(3);

pub async fn perform(canary: &Canary, workspace: Option<&Workspace>) -> Result<Output, Halt> {
    let secrets: Vec<_> = canary.variables.iter().filter_map(|name| Some((name.as_str(), variable(name)?))).collect();
    let mut failure = attempt(canary, workspace, &secrets).await?;
    if failure.is_some() {
        tokio::time::sleep(SECOND_TRY_AFTER).await;
        failure = attempt(canary, workspace, &secrets).await?;
    }
    Ok(Output::Canary(
        failure
            .map(|text| secrets.iter().fold(text, |text, (name, value)| text.replace(value, &format!("${{{name}}}")))),
    ))
}

async fn attempt(
    canary: &Canary,
    workspace: Option<&Workspace>,
    secrets: &[(&str, String)],
) -> Result<Option<String>, Halt> {
    for (step, number) in canary.steps.iter().zip(1..) {
        if let Err(error) = take_step(step, secrets).await {
            return Ok(Some(format!("Step {number}, {}: {}", step.url, error.root_cause())));
        }
    }
    let Some((command, workspace)) = canary.command.as_ref().zip(workspace) else { return Ok(None) };
    let ran = workspace.fork()?.run_reaching(command, &canary.hosts, secrets).await?;
    Ok((!ran.succeeded).then(|| format!("Its command failed.\n{}", ran.output())))
}

async fn take_step(step: &HttpStep, secrets: &[(&str, String)]) -> Result<()> {
    let fill = |text: &str| {
        secrets.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
    };
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(STEP_TIMEOUT).build()?;
    let method = step.method.as_deref().unwrap_or(if step.body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let request = client.request(method.parse()?, fill(&step.url)).body(fill(step.body.as_deref().unwrap_or_default()));
    let response =
        step.headers.iter().fold(request, |request, (name, value)| request.header(name, fill(value))).send().await?;
    let status = response.status();
    ensure!(step.status.map_or(status.is_success(), |wanted| status == wanted), "it answered {status}");
    if let Some(wanted) = &step.contains {
        ensure!(response.text().await?.contains(wanted), "its answer lacks {wanted:?}");
    }
    Ok(())
}
