//! A paper starts where the last one ended, so a slot that is skipped or fired twice loses and repeats nothing.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_events::Stream;
use roost_events::paper::{Genre, Mark, PaperBegun, PaperDue};
use roost_git::{History, Revision};
use roost_log::Commit;
use roost_services::Trouble;
use roost_stages::{Age, Context};

use crate::Desk;

const FIRST_COVERS: TimeDelta = TimeDelta::days(7);
/// What has reached nobody is said again for this long.
const REPEATED_FOR: TimeDelta = TimeDelta::days(31);

pub struct Period<'a> {
    pub context: &'a Context,
    pub genre: Genre,
    pub project: &'a str,
    pub since: Mark,
    pub until: Mark,
    pub is_first: bool,
}

impl Period<'_> {
    /// What a branch, or else the project's, has gained. `None` if the project has no repository.
    pub async fn history(&mut self, branch: Option<&str>) -> Result<Option<(Revision, History)>> {
        if !self.context.config.project(self.project).is_some_and(|project| project.has_code()) {
            return Ok(None);
        }
        let mut tip = self.context.tip(self.project, Age::Now).await?;
        if let Some(branch) = branch {
            tip = tip.repository.revision(&format!("refs/heads/{branch}")).await?;
        }
        // A forced push may have taken the last paper's commit away.
        let start = match &self.since.commit {
            Some(commit) if tip.repository.revision(commit).await.is_ok() => Some(commit.clone()),
            _ => tip.as_of(self.since.time).await?,
        };
        let range = start.as_ref().map_or(tip.commit.clone(), |start| format!("{start}...{}", tip.commit));
        let history = tip.repository.history(&range).await?;
        (self.since.commit, self.until.commit) = (start, Some(tip.commit.clone()));
        Ok(Some((tip, history)))
    }
}

pub async fn begin(context: &Context, desk: &dyn Desk, due: &PaperDue, commit: &mut Commit) -> Result<()> {
    let (log, genre, project, now) = (&context.log, due.genre, due.project.as_str(), Utc::now());
    let stream = Stream::papers(genre, project);
    commit.expect(stream.clone(), log.version(&stream).await?);
    let last = log.papers(genre, project, 1).await?.pop();
    let is_busy = last.as_ref().is_some_and(|last| last.final_writing().is_none());
    if is_busy || log.switches().await?.holding(project, genre.agent()).is_some() {
        return Ok(());
    }
    let since = match &last {
        Some(last)
            if last.is_undelivered() && context.config.has_team() && last.begun.since.time > now - REPEATED_FOR =>
        {
            last.begun.since.clone()
        }
        Some(last) => last.begun.until.clone(),
        None => Mark { position: log.position_at(now - FIRST_COVERS).await?, time: now - FIRST_COVERS, commit: None },
    };
    let until = Mark { position: log.head().await?, time: now, commit: None };
    let mut period = Period { context, genre, project, since, until, is_first: last.is_none() };
    match desk.gather(&mut period).await {
        Ok(None) => {}
        Ok(Some(material)) => {
            let Period { since, until, .. } = period;
            let begun = PaperBegun { genre, project: project.into(), since, until, material: commit.value(&material) };
            commit.push(stream, begun);
        }
        // A forge may be down for longer than retries last.
        Err(error) if error.is::<Trouble>() => {
            commit.notice(&format!("The {genre} of {project} is put off, and the next will cover its time: {error}."))
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
