//! `roost locate`: what the panel and the fixer are shown first.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use roost_dossier::Codebase;
use roost_git::Repository;

use crate::print::show;
use crate::{Common, daily, yes_if};

#[derive(Args)]
pub struct Locate {
    /// A text file, an .eml file, Sentry's JSON, - for stdin, or a sentence
    report: String,
    /// Its HEAD is searched
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
}

impl Locate {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let (_, _, signal) = daily::read_report(&self.report)?;
        let codebase = Codebase::at(Repository::open(&self.repo).await?.revision("HEAD").await?).await?;
        let files: Vec<_> =
            codebase.locate(&signal, &common.cache()?).await?.into_iter().map(|suspect| suspect.path).collect();
        show(common.json, &serde_json::json!({ "files": files }), |_| {
            if files.is_empty() { "No file matches the report.".into() } else { files.join("\n") }
        })?;
        Ok(yes_if(!files.is_empty()))
    }
}
