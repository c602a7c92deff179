//! A project's repository: the operator's own, or a copy of the forge's in the cache.

use std::fs::File;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use roost_config::{ForgeConfig, Project};
use roost_git::{Remote, Repository};
use roost_services::Trouble;
use sha2::{Digest, Sha256};

use crate::Context;

/// A panel's members need not each ask the forge.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    Now,
    Recent,
    Any,
}

impl Context {
    pub async fn repository(&self, project: &Project, age: Age) -> Result<Repository> {
        let Some(forge) = &project.forge else {
            return Repository::open(project.repository.as_deref().context("the project has no repository")?).await;
        };
        mirror(forge, self.role, &self.cache, age).await
    }

    pub async fn remote(&self, forge: &ForgeConfig) -> Result<Remote> {
        remote(forge, self.role).await
    }
}

async fn remote(forge: &ForgeConfig, role: roost_events::Role) -> Result<Remote> {
    let (url, authorization) = roost_forge::git_access(forge, role).await?;
    Ok(Remote { url, authorization })
}

/// A failure to reach the remote is a [`Trouble`].
pub async fn mirror(
    forge: &ForgeConfig,
    role: roost_events::Role,
    cache: &std::path::Path,
    age: Age,
) -> Result<Repository> {
    let folder = cache.join(format!(
        "mirror-{}",
        hex::encode(&Sha256::digest(format!("{} {}", forge.web_url(), forge.repository))[..8])
    ));
    let stamp = folder.join("synced");
    let is_fresh =
        |since: SystemTime| stamp.metadata().and_then(|about| about.modified()).is_ok_and(|began| began >= since);
    let wanted = match age {
        Age::Now => SystemTime::now(),
        Age::Recent => SystemTime::now() - RECENT,
        Age::Any => SystemTime::UNIX_EPOCH,
    };
    if is_fresh(wanted) {
        return Repository::mirror(&folder).await;
    }
    roost_host::private_folder(&folder)?;
    let lock = File::open(&folder)?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    let (repository, began) = (Repository::mirror(&folder).await?, SystemTime::now());
    if !is_fresh(wanted) {
        // A git that was killed leaves its locks behind, and no other runs here while ours is held.
        repository.remove_stale_locks()?;
        let synced = repository.sync(&remote(forge, role).await?).await;
        synced.map_err(|error| Trouble::Unanswered("The forge", format!("{error:#}").replace('\n', " ")))?;
        File::create(&stamp)?.set_modified(began)?;
    }
    Ok(repository)
}
