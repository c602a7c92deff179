//! What is in production, from whichever of the forge, Sentry and `roost deployed` says so.

use anyhow::Result;
use chrono::Utc;
use roost_events::landing::Deployed;
use roost_events::{Event, Stream, Time};
use roost_git::Revision;
use roost_log::Commit;
use roost_proof::pattern;
use roost_services::sentry::Sentry;
use roost_services::{Lenient, Trouble};
use roost_stages::Context;

use crate::round::Round;

const DEPLOYS_READ: i64 = 200;

fn commit_in(release: &str) -> Option<&str> {
    pattern!(r"(?:^|[^0-9A-Za-z.])g?([0-9a-f]{7,64})$")
        .captures(release)
        .and_then(|found| found.get(1))
        .map(|commit| commit.as_str())
}

async fn record(context: &Context, project: &str, commit: &str, at: Time, release: Option<&str>) -> Result<()> {
    match Commit::deployed(context.role, project, commit, at, release) {
        Some(news) => context.log.append(news).await.map(drop),
        None => Ok(()),
    }
}

/// The poll of Sentry's issues reports any trouble with Sentry.
pub async fn learn_from_sentry(context: &Context) -> Result<()> {
    let Ok(releases) = (async { Sentry::open(&context.config, context.role)?.latest_releases().await }).await else {
        return Ok(());
    };
    for (name, project) in &context.config.projects {
        let deploys = releases.list().filter_map(|release| {
            let slugs: Vec<_> = release["projects"]
                .list()
                .flat_map(|project| [project["slug"].text(), project["id"].text()])
                .flatten()
                .collect();
            let (deploy, version) = (&release["lastDeploy"], release["version"].str());
            let is_ours = context.config.project_for_sentry(&slugs) == Some(name)
                && deploy["environment"].str().eq_ignore_ascii_case(&project.production.environment);
            let commit =
                [release["ref"].str(), release["lastCommit"]["id"].str(), version].into_iter().find_map(commit_in)?;
            Some((deploy["dateFinished"].time().filter(|_| is_ours)?, commit, version))
        });
        if let Some((at, commit, version)) = deploys.max() {
            record(context, name, commit, at, Some(version)).await?;
        }
    }
    Ok(())
}

impl Round<'_> {
    pub async fn learn_of_deploys(&self) -> Result<()> {
        let production = &self.project.production;
        if production.deploys_on_merge
            && let Some(tip) = self.tip_of(self.production_branch()).await
            && self.deploys().await?.first().is_none_or(|last| last.commit != tip.commit)
        {
            return record(self.context, self.name, &tip.commit, Utc::now(), None).await;
        }
        let Some(forge) = &self.forge else { return Ok(()) };
        match forge.last_deployment(&production.environment).await {
            Ok(Some((commit, at))) => record(self.context, self.name, &commit, at, None).await,
            // The token need not have the right to read deployments.
            Ok(None) | Err(Trouble::Denied(..) | Trouble::Refused(..)) => Ok(()),
            Err(trouble) => Err(trouble.into()),
        }
    }

    /// The latest first, in whatever order the news came.
    async fn deploys(&self) -> Result<Vec<Deployed>> {
        let records = self.context.log.latest(&Stream::deploys(self.name), DEPLOYS_READ).await?.into_iter();
        let mut deploys: Vec<_> = records
            .filter_map(|record| if let Event::Deployed(deployed) = record.event { Some(deployed) } else { None })
            .collect();
        deploys.sort_by_key(|deployed| std::cmp::Reverse(deployed.at));
        Ok(deploys)
    }

    /// With when it was deployed. `None` if no deploy is known, or its commit is not the repository's.
    pub async fn in_production(&self) -> Result<Option<(Revision, Time)>> {
        let Some(last) = self.deploys().await?.into_iter().next() else { return Ok(None) };
        Ok(self.repository.revision(&last.commit).await.ok().map(|revision| (revision, last.at)))
    }

    /// By a deploy under that name, a commit's id in it, or a tag.
    pub async fn release_named(&self, release: &str) -> Result<Option<Revision>> {
        let named: Vec<_> = self
            .deploys()
            .await?
            .into_iter()
            .filter_map(|deployed| Some((deployed.release?, deployed.commit)))
            .collect();
        let names = self.context.log.blobs(&named.iter().map(|(name, _)| *name).collect::<Vec<_>>()).await?;
        let deployed = named
            .into_iter()
            .zip(names)
            .find(|(_, name)| name.as_deref() == Some(release.as_bytes()))
            .map(|((_, commit), _)| commit);
        // Anyone can send a release's name, and git reads more than a name into some.
        let version = release.rsplit('@').next().filter(|version| pattern!(r"^\w[\w.+-]{0,99}$").is_match(version));
        let tags =
            version.into_iter().flat_map(|version| [format!("refs/tags/{version}"), format!("refs/tags/v{version}")]);
        for name in deployed.into_iter().chain(commit_in(release).map(String::from)).chain(tags) {
            if let Ok(revision) = self.repository.revision(&name).await {
                return Ok(Some(revision));
            }
        }
        Ok(None)
    }
}
