//! The submodules of a commit.

use std::path::{Component, Path};

use anyhow::Result;
use roost_events::job::Submodule;
use url::Url;

use crate::{Repository, Revision, line};

const MAX_SUBMODULES: usize = 200;

impl Revision {
    /// A submodule comes before those that it contains. Nested ones are listed only if their parent is checked out.
    pub async fn list_submodules(&self) -> Result<Vec<Submodule>> {
        Ok(self.find_submodules().await?.into_iter().map(|(submodule, _)| submodule).collect())
    }

    /// Returns each submodule with its revision, if the repository's own `modules` directory has that.
    pub(crate) async fn find_submodules(&self) -> Result<Vec<(Submodule, Option<Revision>)>> {
        let (mut found, mut pending) = (Vec::new(), vec![(String::new(), self.clone())]);
        while let Some((prefix, parent)) = pending.pop() {
            let (repository, blob) = (&parent.repository, format!("--blob={}:.gitmodules", parent.tree));
            let settings = line(&mut repository.git(["config", "--no-includes", "-z", "--list", &blob]), b"")
                .await
                .unwrap_or_default();
            let settings = Vec::from_iter(
                settings.split('\0').filter_map(|entry| entry.strip_prefix("submodule.")?.split_once('\n')),
            );
            let paths = settings.iter().filter_map(|(key, path)| Some((key.strip_suffix(".path")?, path)));
            for (name, path) in paths.take(MAX_SUBMODULES.saturating_sub(found.len())) {
                let entry = line(&mut repository.git(["ls-tree", "-z", &parent.tree, "--", path]), b"")
                    .await
                    .unwrap_or_default();
                let entry =
                    entry.trim_end_matches('\0').strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'));
                let Some((commit, _)) = entry.filter(|(_, listed_path)| listed_path == path) else { continue };
                let url =
                    settings.iter().find(|(key, _)| key.strip_suffix(".url") == Some(name)).map_or("", |(_, url)| url);
                // The name comes from the repository, and must not lead to another repository of this host.
                let is_contained =
                    Path::new(name).components().all(|component| matches!(component, Component::Normal(_)));
                let module = Repository { git_dir: repository.git_dir.join("modules").join(name) };
                let revision =
                    if is_contained && module.git_dir.is_dir() { module.revision(commit).await.ok() } else { None };
                let (path, tree) = (format!("{prefix}{path}"), revision.as_ref().map(|revision| revision.tree.clone()));
                pending.extend(revision.clone().map(|revision| (format!("{path}/"), revision)));
                found.push((
                    Submodule { path, url: repository.resolve_url(url).await, commit: commit.into(), tree },
                    revision,
                ));
            }
        }
        Ok(found)
    }
}

impl Repository {
    /// Returns an HTTP URL without credentials, or empty text. A relative `url` starts from the remote `origin`.
    async fn resolve_url(&self, url: &str) -> String {
        let resolved = match url.starts_with('.') {
            true => {
                let origin = line(&mut self.git(["config", "remote.origin.url"]), b"").await.unwrap_or_default();
                parse_remote_url(&format!("{origin}/")).and_then(|origin| origin.join(url).ok())
            }
            false => parse_remote_url(url),
        };
        resolved.map(String::from).unwrap_or_default()
    }
}

fn parse_remote_url(text: &str) -> Option<Url> {
    let text = if text.contains("://") { text.into() } else { format!("ssh://{}", text.replacen(':', "/", 1)) };
    let url = Url::parse(&text).ok()?;
    let origin = if url.scheme().starts_with("http") {
        url.origin().ascii_serialization()
    } else {
        format!("https://{}", url.host_str()?)
    };
    Url::parse(&(origin + url.path())).ok()
}
