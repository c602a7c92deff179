//! An item's repository, as every feature reads them.

use anyhow::{Context as _, Result, bail};
use roost_config::ForgeConfig;
use roost_dossier::Overrides;
use roost_events::item::{Fix, Item, Order};
use roost_events::job::Wait;
use roost_events::system::{SNAPSHOT_KEPT, SnapshotTaken};
use roost_events::{BlobRef, Event, Record, Role, Stream};
use roost_git::{Repository, Revision};
use roost_log::Commit;

use crate::{Age, Context, Hold, unless_forge_fails};

impl Context {
    pub async fn order(&self, item: &Item) -> Result<Option<Order>> {
        match &item.order {
            Some(ordered) => self.log.value(&ordered.order).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the commands that `roost fix` was given for the item.
    pub async fn get_overrides(&self, item: &Item) -> Result<Overrides> {
        Ok(self
            .order(item)
            .await?
            .map_or_else(Overrides::default, |order| Overrides { setup: order.setup, test: order.test }))
    }

    /// Where the item's fix is pushed. What `roost fix` makes stays local.
    pub fn forge_of(&self, item: &Item) -> Option<&ForgeConfig> {
        self.config.project(&item.opened.project)?.forge.as_ref().filter(|_| item.order.is_none())
    }

    /// The commit that new work on the item starts from.
    pub async fn head(&self, item: &Item, age: Age) -> Result<Revision, Hold> {
        if let Some(order) = self.order(item).await? {
            // A project's repository may come back, so that is retried. Someone is waiting on an order.
            return self.revision(item, &order.commit).await.map_err(|error| Hold::Broken(format!("{error:#}")));
        }
        self.head_of(&item.opened.project, age).await
    }

    pub async fn head_of(&self, project: &str, age: Age) -> Result<Revision, Hold> {
        let project =
            self.config.project(project).filter(|project| project.has_code()).ok_or(Hold::Wait(Wait::Repository))?;
        let name = match (&project.branch, &project.forge) {
            // Anyone who can push could give a tag the branch's name.
            (Some(branch), Some(_)) => format!("refs/heads/{branch}"),
            (branch, _) => branch.clone().unwrap_or("HEAD".into()),
        };
        Ok(unless_forge_fails(self.repository(project, age).await)?.revision(&name).await?)
    }

    pub async fn revision(&self, item: &Item, commit: &str) -> Result<Revision> {
        if let Some(order) = self.order(item).await? {
            return Repository::open(order.repository.as_ref()).await?.revision(commit).await;
        }
        self.revision_in(&item.opened.project, commit).await
    }

    pub async fn revision_in(&self, project: &str, commit: &str) -> Result<Revision> {
        let project = self.config.project(project).context("the project is no longer configured")?;
        match self.repository(project, Age::Any).await?.revision(commit).await {
            // Another machine's copy may be ahead of this one's.
            Err(_) => self.repository(project, Age::Now).await?.revision(commit).await,
            found => found,
        }
    }

    /// It is made only from what the log froze, so every worker makes the same one.
    pub async fn make_commit(&self, item: &Item, message: &str) -> Result<String> {
        let Fix { base: Some(base), patch: Some(patch), proof: Some((_, proven_at)), .. } = &item.fix else {
            bail!("the item has no proven fix")
        };
        let parent = self.revision(item, item.builds_on().unwrap_or(&base.commit)).await?;
        let base = self.revision(item, &base.commit).await?;
        base.commit_patch(&self.log.value(&patch.patch).await?, &parent.commit, message, *proven_at).await
    }

    /// The revision's files as a blob, stored once a day for each tree.
    pub async fn snapshot(&self, revision: &Revision) -> Result<BlobRef> {
        let stream = Stream::snapshot(&revision.tree);
        if let Some(Record { event: Event::SnapshotTaken(taken), time, .. }) = self.log.last(&stream).await?
            && chrono::Utc::now() - time < SNAPSHOT_KEPT / 3
        {
            return Ok(taken.pack);
        }
        let mut commit = Commit::new(Role::Fetch, roost_runtime::trace::current());
        let pack = commit.blob(revision.pack().await?);
        commit.push(stream, SnapshotTaken { pack });
        self.log.append(commit).await?;
        Ok(pack)
    }
}
