//! Offers a change that no fixer made, as a pull request that only a person merges. Without a forge it is a branch.

use anyhow::{Context as _, Result};
use roost_config::Project;
use roost_events::paper::Offered;
use roost_events::{Stream, Time};
use roost_forge::Forge;
use roost_git::Revision;
use roost_log::Commit;

use crate::{Age, Context, Hold};

pub struct Offer<'a> {
    pub branch: String,
    /// The branch's tip if it has one, and otherwise the project's.
    pub on: &'a Revision,
    /// Each path with its whole new content. None, if the branch has the change already.
    pub files: Vec<(String, String)>,
    pub title: String,
    pub body: String,
    pub time: Time,
}

impl Context {
    pub async fn tip(&self, project: &str, age: Age) -> Result<Revision> {
        self.head_of(project, age).await.map_err(|hold| match hold {
            Hold::Error(error) => error,
            _ => roost_services::Trouble::Unanswered("The forge", "its repository cannot be read".into()).into(),
        })
    }

    /// `None` without a forge that has an API.
    pub async fn forge_in<'a>(&self, project: &'a Project) -> Result<Option<Forge<'a>>> {
        match &project.forge {
            Some(forge) => Ok(Forge::open(forge, self.role).await?),
            None => Ok(None),
        }
    }

    /// Runs work on offers, one process at a time. A failure is told once a day, and the next landing round tries again.
    pub async fn tend(&self, what: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
        let Some(_lock) = self.log.try_lock(what).await? else { return Ok(()) };
        let Err(error) = work.await else { return Ok(()) };
        let key = format!("{}/{}", Stream::hashed("untended", what).0, chrono::Utc::now().date_naive());
        let mut commit = Commit::new(self.role, String::new()).keyed(key);
        commit.notice(&format!("The pull request for {what} cannot be made or followed: {error:#}"));
        self.log.append(commit).await.map(drop)
    }

    /// Whether it is open, and whether the forge says that it is merged. A branch alone is open until it is deleted.
    pub async fn standing_of(&self, name: &str, offered: &Offered) -> Result<(bool, bool)> {
        let project = self.config.project(name).context("the project is gone")?;
        if let Some((forge, number)) = self.forge_in(project).await?.zip(offered.pull) {
            let pull = forge.pull(number).await?;
            return Ok((pull.is_open, pull.is_merged));
        }
        Ok((self.repository(project, Age::Now).await?.branch(&offered.branch).await.is_some(), false))
    }

    /// It only ever adds to the branch, so it overwrites nobody's commits.
    pub async fn offer(&self, project: &str, offer: Offer<'_>) -> Result<Offered> {
        let Offer { branch, on, files, title, body, time } = offer;
        let (project, repository) = (self.config.project(project).context("the project is gone")?, &on.repository);
        if !files.is_empty() {
            let commit = on.commit_files(&files, &title, time).await?;
            let expected = repository.branch(&branch).await.map(|_| on.commit.as_str());
            match &project.forge {
                Some(forge) => repository.push(&self.remote(forge).await?, &commit, &branch, expected).await?,
                None => repository.move_branch(&branch, &commit, expected).await?,
            }
        }
        let target = project.branch.clone().or(repository.current_branch().await).unwrap_or_default();
        let pull = match self.forge_in(project).await? {
            Some(forge) => Some(forge.ensure_pull(&branch, &target, &title, &body).await?.number),
            None => None,
        };
        Ok(Offered { branch, pull })
    }
}
