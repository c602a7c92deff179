//! `roost changelog`, which needs no instance and no model.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use roost_changelog::{Format, Grouping, Screen};
use roost_git::Repository;

use crate::Common;
use crate::print::progress;

#[derive(Args)]
pub struct Changelog {
    /// As git takes it, such as v1.0..HEAD [default: all history]
    range: Option<String>,
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// Only the latest release
    #[arg(long, conflicts_with = "range")]
    latest: bool,
    /// release or day [default: release, if the range has a tag like v1 or 1.0]
    #[arg(long, value_name = "WHAT", value_parser = |text: &str| text.parse::<Grouping>().or(Err("use release or day")))]
    by: Option<Grouping>,
    /// markdown, json, atom or html
    #[arg(long, default_value = "markdown", value_parser = |text: &str| text.parse::<Format>().or(Err("use markdown, json, atom or html")))]
    format: Format,
}

impl Changelog {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        Screen::warm_up();
        let repository = Repository::open(&self.repo).await?;
        let mut range = self.range.unwrap_or("HEAD".into());
        if self.latest {
            let latest = repository.release_behind("HEAD").await.context("the history has no tag like v1 or 1.0")?;
            let before = repository.release_behind(&format!("refs/tags/{latest}^")).await;
            range = format!(
                "{}refs/tags/{latest}",
                before.map(|before| format!("refs/tags/{before}..")).unwrap_or_default()
            );
        }
        let (history, screen) = (repository.history(&range).await?, Screen::new(&common.config()?.confidential)?);
        let sections = roost_changelog::sections(&repository, &history.commits(), self.by, &screen).await?;
        let garbled =
            sections.iter().flat_map(|section| &section.entries).filter(|entry| entry.text.contains('\u{fffd}'));
        for entry in garbled.take(10) {
            progress(format!(
                "roost: the message of {} is not UTF-8 and names no encoding, so letters are missing",
                entry.changes.join(", ")
            ));
        }
        let format = if common.json { Format::Json } else { self.format };
        std::io::stdout().write_all(format.write("Changelog", &sections).as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
