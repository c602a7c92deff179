//! `roost doctor` rehearses what `roost up` will need.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use roost_bus::Bus;
use roost_config::{Config, Mailbox, Project, secrets};
use roost_dossier::{Codebase, Overrides};
use roost_events::Role;
use roost_events::job::{Spec, TestRun, Work};
use roost_forge::Forge;
use roost_git::Repository;
use roost_policy::{Bands, Guards};
use roost_services::sentry::Sentry;
use roost_services::{imap, smtp};
use roost_stages::Age;
use serde::Serialize;

use crate::print::{progress, show};
use crate::verify::run_verify_job;
use crate::{Common, serve, yes_if};

#[derive(Serialize)]
struct Check {
    check: String,
    ok: bool,
    detail: String,
    /// For a project whose suite ran.
    #[serde(flatten)]
    suite: Option<SuiteResult>,
}

#[derive(Serialize)]
struct SuiteResult {
    passed: usize,
    skipped: usize,
    failed: usize,
    seconds: f64,
    tools: Vec<String>,
    failing_tests: Vec<String>,
    warnings: Vec<String>,
}

impl Check {
    fn new(name: &str, outcome: Result<String>) -> Self {
        Self {
            check: name.into(),
            ok: outcome.is_ok(),
            detail: outcome.unwrap_or_else(|error| format!("{error:#}")),
            suite: None,
        }
    }
}

pub async fn run(common: &Common) -> Result<ExitCode> {
    let config = common.config()?;
    // Beside the data folder's own content, because the sandbox depends on its file system.
    let data = common.data()?;
    let mut all_ok = true;
    let mut show_check = |check: Check| {
        all_ok &= check.ok;
        show(common.json, &check, |Check { check, ok, detail, .. }| {
            format!("{}  {check}: {detail}", if *ok { "ok  " } else { "FAIL" })
        })
    };
    let mut report = |name: &str, outcome: Result<String>| show_check(Check::new(name, outcome));

    report("git", roost_host::program("git", "git").map(|path| path.display().to_string()))?;
    report("postgres", postgres(&data).await)?;
    report("nats", nats().await)?;
    report("blobs", blobs(common, &config).await)?;
    report("sandbox", roost_supervisor::rehearse_sandbox(&config, &data).await.map(|()| "starts".into()))?;
    for (label, model) in &config.models {
        let answers = roost_supervisor::rehearse_model(&config, &data, label).await;
        report(&format!("model {label}"), answers.map(|()| format!("{} answers", model.base_url())))?;
    }
    if config.sentry.organization.is_some() {
        let projects = async { anyhow::Ok(Sentry::open(&config, Role::Fetch)?.projects().await?.len()) }.await;
        report("sentry", projects.map(|count| format!("lists {count} projects")))?;
    }
    for (name, mailbox) in &config.mailboxes {
        report(&format!("mailbox {name}"), self::mailbox(mailbox).await)?;
    }
    for (name, source) in config.projects.values().flat_map(|project| &project.support.sources) {
        report(
            &format!("source {name}"),
            roost_wren::look_up(source, "nobody@example.invalid").await.map(|_| "answers".into()),
        )?;
    }
    if let Some(url) = secrets::variable(secrets::SMTP_URL) {
        let signs_in = async {
            let from = config.outbox.from.as_ref().context("set outbox.from")?;
            smtp::rehearse(&url, from).await.map(|()| from)
        }
        .await;
        report("smtp", signs_in.map(|from| format!("signs in, to send as {from}")))?;
    }
    // Last, because set-up and the suite may take minutes.
    for (name, project) in config.projects.iter().filter(|(_, project)| project.has_code()) {
        let name = format!("project {name}");
        show_check(
            check_project(common, &config, &name, project).await.unwrap_or_else(|error| Check::new(&name, Err(error))),
        )?;
    }
    serve::what_is_missing(&config).iter().for_each(progress);
    Ok(yes_if(all_ok))
}

async fn postgres(data: &std::path::Path) -> Result<String> {
    match secrets::variable(secrets::DATABASE_URL) {
        Some(url) => roost_log::rehearse(&url).await.map(|()| "logs in".into()),
        None => Ok(roost_supervisor::postgres_programs(data)?.display().to_string()),
    }
}

async fn nats() -> Result<String> {
    match secrets::variable(secrets::NATS_URL) {
        Some(url) => Bus::connect(&url, Role::Relay).await.map(|_| "connects".into()),
        None => Ok(roost_supervisor::nats_server()?.display().to_string()),
    }
}

async fn mailbox(mailbox: &Mailbox) -> Result<String> {
    let mut session = imap::Session::open(mailbox).await?;
    session.list(&mailbox.folder, imap::Mark::default(), chrono::Utc::now()).await?;
    let sent = mailbox.sent_folder.clone().or(session.sent_folder().await?);
    session.close().await;
    Ok(sent.map_or("signs in, but has no folder of sent mail: set sent_folder".into(), |sent| {
        format!("signs in, with sent mail in {sent}")
    }))
}

async fn blobs(common: &Common, config: &Config) -> Result<String> {
    roost_keeper::blob_store(config, &common.data()?)?.rehearse().await.map(|()| "written, read and deleted".into())
}

async fn check_project(common: &Common, config: &Config, name: &str, project: &Project) -> Result<Check> {
    let repository = match &project.forge {
        Some(settings) => {
            if let Some(forge) = Forge::open(settings, Role::Apply).await? {
                forge.rehearse().await?;
            }
            roost_stages::mirror(settings, Role::Fetch, &common.cache()?, Age::Now).await?
        }
        None => Repository::open(project.repository.as_deref().context("it has no repository")?).await?,
    };
    let codebase = Codebase::at(repository.revision(project.branch.as_deref().unwrap_or("HEAD")).await?).await?;
    tokio::try_join!(Bands::at(&codebase.revision), Guards::at(&codebase.revision))?;
    let checkout = codebase.checkout(&Overrides::default(), None).await??;
    let (summary, warnings) =
        (format!("at {:.10}, tested with `{}`", checkout.commit, checkout.test_commands()), checkout.warnings.clone());
    let spec = Spec::new(Work::CheckBase { paths: Vec::new() }, Some(checkout));
    let proof = run_verify_job(common, config, &codebase.revision, spec).await?.map_err(|failed| {
        let (cause, output) = failed.detail.split_once('\n').unwrap_or((&failed.detail, ""));
        progress(output.trim_end());
        anyhow!("{cause}")
    })?;
    warnings.iter().for_each(progress);
    let &TestRun { passed, skipped, failed, milliseconds, .. } = proof.runs.first().context("the suite did not run")?;
    Ok(Check {
        check: name.into(),
        ok: proof.environment_problems.is_empty(),
        detail: format!("{summary}: {}", proof.describe_base()),
        suite: Some(SuiteResult {
            passed,
            skipped,
            failed,
            seconds: milliseconds as f64 / 1e3,
            tools: proof.tool_versions,
            failing_tests: proof.red_on_base,
            warnings,
        }),
    })
}
