//! `roost init`. It never overwrites a file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use roost_config::{CONFIG_FILE, POLICY_PATH};
use roost_dossier::Codebase;
use roost_git::Repository;
use serde::Serialize;

use crate::print::show;
use crate::{Common, manifests};

#[derive(Args)]
pub struct Init {
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// Where the instance will be reached. With it, the GitHub App's and Slack's manifests are written too
    #[arg(long, value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
}

fn origin(text: &str) -> Result<String> {
    let url = url::Url::parse(text).ok().filter(|url| url.path() == "/" && ["http", "https"].contains(&url.scheme()));
    Ok(url.context("write it as https://roost.example.com, with no path")?.origin().ascii_serialization())
}

#[derive(Default, Serialize)]
struct Written {
    written: Vec<PathBuf>,
    kept: Vec<PathBuf>,
}

impl Init {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let top = Repository::top_of(&self.repo).await?;
        let repository = Repository::open(&top).await?;
        let policy = Codebase::at(repository.revision("HEAD").await?).await?.render_policy().await?;
        let config_path = std::path::absolute(common.config.clone().unwrap_or(top.join(CONFIG_FILE)))?;
        let location = if config_path.parent() == Some(&top) { Path::new(".") } else { &top };
        let name = top.file_name().map_or("default".into(), |name| {
            name.to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
        });

        let config = include_str!("../templates/roost.toml")
            .replace("{project}", &name)
            .replace("{url}", &setting("url", self.public_url.as_deref(), "https://roost.example.com"))
            .replace("{repository}", &setting("repository", location.to_str(), "."))
            .replace("{branch}", &setting("branch", repository.current_branch().await.as_deref(), "main"));

        let mut files = Written::default();
        let manifests = self.public_url.iter().flat_map(|origin| {
            [("github-app.json", manifests::github_app(origin)), ("slack-app.json", manifests::slack_app(origin))]
        });
        let manifests = manifests.map(|(name, manifest)| (config_path.with_file_name(name), format!("{manifest:#}\n")));
        for (path, content) in
            [(config_path.clone(), config), (top.join(POLICY_PATH), policy)].into_iter().chain(manifests)
        {
            if path.exists() {
                files.kept.push(path);
                continue;
            }
            let written =
                std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, content));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            files.written.push(path);
        }
        show(common.json, &files, |files| {
            let written = files.written.iter().map(|path| format!("Wrote {}\n", path.display()));
            let kept = files.kept.iter().map(|path| format!("Kept {}, which was there\n", path.display()));
            let next =
                format!("Check both, commit {POLICY_PATH} (it is read from the commit), and run `roost doctor`.");
            let form = self
                .public_url
                .iter()
                .map(|origin| format!("To register the GitHub App, open {}\n", manifests::github_form(origin)));
            written.chain(kept).chain(form).chain([next]).collect()
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Commented out, with an example, where the repository does not show the value.
fn setting(key: &str, value: Option<&str>, example: &str) -> String {
    format!("{}{key} = {}", if value.is_some() { "" } else { "# " }, toml::Value::from(value.unwrap_or(example)))
}
