//! `roost band` and `roost guard`: a repository's own rules, on anyone's change and with no instance.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use roost_git::Repository;
use roost_policy::{Approver, BASELINE_PATH, Banded, Bands, Baseline, Guards};
use serde_json::json;

use crate::print::{progress, show};
use crate::{Common, yes_if};

const PATHS_SHOWN: usize = 50;

#[derive(Args)]
pub struct Band {
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// Its policy and CODEOWNERS apply
    #[arg(long, value_name = "REF")]
    base: String,
    #[arg(long, default_value = "HEAD", value_name = "REF")]
    head: String,
    /// Exit with 1 unless the band is direct, or those who approved it cover it
    #[arg(long)]
    check: bool,
    /// Logins with write access that approved this head
    #[arg(long, value_name = "LOGINS", value_delimiter = ',', requires = "check")]
    approved_by: Vec<String>,
    /// Logins of founders, where roost.toml names none
    #[arg(long, value_name = "LOGINS", value_delimiter = ',', requires = "check")]
    founders: Vec<String>,
}

impl Band {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let repository = Repository::open(&self.repo).await?;
        let (base, head) = tokio::try_join!(repository.revision(&self.base), repository.revision(&self.head))?;
        let (bands, changes) = tokio::try_join!(Bands::at(&base), base.changes_to(&head))?;
        let banded = bands.of(changes);
        show(common.json, &banded, |Banded { band, paths }| {
            let lines = paths.iter().take(PATHS_SHOWN).map(|path| {
                format!(
                    "\n  {:<8} {} ({})",
                    path.band,
                    path.path,
                    [&[path.why.to_owned()], &path.owners[..]].concat().join(", ")
                )
            });
            let more = paths.len().checked_sub(PATHS_SHOWN + 1).map(|more| format!("\n  and {} more", more + 1));
            format!("{band}{}", lines.chain(more).collect::<String>())
        })?;
        if !self.check {
            return Ok(ExitCode::SUCCESS);
        }
        let config = common.config()?;
        let is_founder = |login: &str| self.founders.iter().any(|founder| founder.trim().eq_ignore_ascii_case(login));
        let logins = self.approved_by.iter().map(|login| login.trim()).filter(|login| !login.is_empty());
        Ok(yes_if(
            banded.is_covered_by(
                &logins.map(|login| Approver::new(&config, login, is_founder(login))).collect::<Vec<_>>(),
            ),
        ))
    }
}

#[derive(Args)]
pub struct Guard {
    /// Only its commits are read
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// Its rules apply, and the baseline may not have grown since [default: the head's rules]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    #[arg(long, default_value = "HEAD", value_name = "REF")]
    head: String,
    /// Write the baseline: lower its rows, and add those of rules that have none
    #[arg(long, conflicts_with = "base")]
    update: bool,
}

impl Guard {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let repository = Repository::open(&self.repo).await?;
        let head = repository.revision(&self.head).await?;
        let base = match &self.base {
            Some(base) => Some(repository.revision(base).await?),
            None => None,
        };
        let guards = Guards::at(base.as_ref().unwrap_or(&head)).await?;
        let findings = if self.update {
            let all = guards.scan(&head, |_| true).await?;
            let (baseline, file) = (
                Baseline::at(&head).await?.lowered_to(Baseline::of(&all)),
                Repository::top_of(&self.repo).await?.join(BASELINE_PATH),
            );
            std::fs::create_dir_all(file.with_file_name(""))?;
            std::fs::write(file, baseline.to_string())?;
            progress(format!("Wrote {BASELINE_PATH}: commit it."));
            baseline.excess(all)
        } else {
            guards.check(&head, base.as_ref()).await?
        };
        show(common.json, &json!({ "passed": findings.is_empty(), "findings": findings }), |_| match findings.len() {
            0 => format!("Commit {:.10} breaks no guard.", head.commit),
            _ => findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        })?;
        Ok(yes_if(findings.is_empty()))
    }
}
