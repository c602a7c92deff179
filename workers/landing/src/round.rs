//! One look at a project's forge, in which each fix is taken as far as it can go.

use std::time::Duration;

use anyhow::{Context as _, Result};
use roost_config::Project;
use roost_events::item::{Item, ItemRegressed, State};
use roost_events::landing::{LandingHeld, Obstacle, Recurrence};
use roost_events::signal::{ProblemRecurred, Signal};
use roost_events::system::{Round as Due, SourcePolled};
use roost_events::{Event, ItemId, Record, Stream};
use roost_forge::Forge;
use roost_git::{Repository, Revision};
use roost_log::{Commit, Lock, Verdict};
use roost_runtime::trace;
use roost_stages::{Age, Context};

use crate::statuses::Stamped;

/// More than any fix needs from its commit to its end.
const MAX_STEPS: usize = 20;

pub struct Round<'a> {
    pub context: &'a Context,
    pub name: &'a str,
    pub project: &'a Project,
    pub repository: Repository,
    /// Absent for a local repository, and for plain git.
    pub forge: Option<Forge<'a>>,
    /// Where fixes go.
    pub branch: String,
}

pub enum Step {
    Record(Box<Event>),
    /// It cannot go on, for this reason and with this detail.
    Hold(Obstacle, String),
    /// Something has been done on the forge, and must be read back.
    LookAgain,
    Rest,
}

impl Step {
    pub fn record(event: impl Into<Event>) -> Self {
        Self::Record(Box::new(event.into()))
    }
}

impl From<Obstacle> for Step {
    fn from(obstacle: Obstacle) -> Self {
        Self::Hold(obstacle, String::new())
    }
}

pub async fn run(context: &Context, name: &str, due: &Record, stamped: &Stamped) -> Result<()> {
    let Some(project) = context.config.project(name).filter(|project| project.has_code()) else { return Ok(()) };
    // CI sends hooks by the dozen. Only the latest round that waits is done, and it sees what they all told of.
    let Some(_lock) = lock(context, name, Some(due)).await? else {
        return Ok(());
    };
    context.log.catch_up().await?;
    let mut items = context.log.items_landing().await?;
    items.retain(|(_, project)| context.config.project_name(project) == name);
    if items.is_empty() && project.forge.is_none() && !project.production.deploys_on_merge {
        return Ok(());
    }
    let outcome = async {
        let round = Round::open(context, name, project, Age::Now).await?;
        let mut outcome = round.learn_of_deploys().await;
        for (id, _) in items {
            outcome = outcome.and(round.tend(&ItemId(id), None).await);
        }
        outcome.and(round.stamp_all(stamped).await)
    };
    report(context, name, outcome.await).await
}

/// An item that is not watched any more, or is not to be watched for some minutes, is looked at now.
pub async fn recurred(context: &Context, recurred: &ProblemRecurred) -> Result<()> {
    let (log, config) = (&context.log, &context.config);
    let (item, signal): (_, Signal) = (log.item(&recurred.item).await?, log.value(&recurred.signal).await?);
    let name = config.project_name(&item.opened.project);
    if item.state() == State::AlreadyFixed {
        let recurrence =
            Recurrence { at: chrono::Utc::now(), has_returned: signal.has_returned, release_has_fix: None };
        let (mut commit, is_regression) = (new_commit(context, &item), item.is_regression(&recurrence, None));
        context.advance(
            item,
            Vec::from_iter(is_regression.then(|| ItemRegressed { signal: recurred.signal }.into())),
            &mut commit,
        );
        return log.append(commit).await.map(drop);
    }
    let Some(project) = config.project(name).filter(|project| project.has_code() && item.order.is_none()) else {
        return Ok(());
    };
    let _lock = lock(context, name, None).await?;
    let round = match Round::open(context, name, project, Age::Now).await {
        Ok(round) => round,
        Err(_) => Round::open(context, name, project, Age::Any).await?,
    };
    round.tend(&item.id, Some(recurred)).await
}

/// Gives up once `due` is no longer the latest of its stream.
async fn lock(context: &Context, project: &str, due: Option<&Record>) -> Result<Option<Lock>> {
    loop {
        if let Some(due) = due
            && context.log.version(&due.stream).await? != due.version
        {
            return Ok(None);
        }
        if let Some(lock) = context.log.try_lock(&format!("landing/{project}")).await? {
            return Ok(Some(lock));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// A failed round is shown in `roost status` until one succeeds. The next round is its retry.
async fn report(context: &Context, project: &str, outcome: Result<()>) -> Result<()> {
    let (log, stream) = (&context.log, Stream::polls(&Due::Landing(project.into())));
    let before = match log.last(&stream).await?.map(|last| last.event) {
        Some(Event::SourcePolled(last)) => log.text(last.error).await?,
        _ => String::new(),
    };
    let error = outcome.err().map(|error| format!("{error:#}")).unwrap_or_default();
    if error != before {
        let mut commit = Commit::new(context.role, trace::current());
        let polled = SourcePolled { cursor: commit.blob(""), found: 0, error: commit.text(&error) };
        commit.push(stream, polled);
        log.append(commit).await?;
    }
    Ok(())
}

fn new_commit(context: &Context, item: &Item) -> Commit {
    Commit::new(context.role, trace::continuing(&item.trace, tracing::info_span!("landing")).in_scope(trace::current))
}

impl<'a> Round<'a> {
    async fn open(context: &'a Context, name: &'a str, project: &'a Project, age: Age) -> Result<Self> {
        let repository = context.repository(project, age).await?;
        let branch = project.branch.clone().or(repository.current_branch().await).unwrap_or("HEAD".into());
        let forge = context.forge_in(project).await?;
        Ok(Self { context, name, project, repository, forge, branch })
    }

    /// The tip of the branch that fixes go to.
    pub async fn tip(&self) -> Result<Revision> {
        if self.project.forge.is_none() {
            return self.repository.revision(&self.branch).await;
        }
        self.tip_of(&self.branch).await.with_context(|| format!("the forge has no branch {}", self.branch))
    }

    /// Never a tag of that name.
    pub async fn tip_of(&self, branch: &str) -> Option<Revision> {
        self.repository.branch(branch).await
    }

    pub fn production_branch(&self) -> &str {
        self.project.production.branch.as_ref().unwrap_or(&self.branch)
    }

    pub async fn sync(&self) -> Result<()> {
        self.context.repository(self.project, Age::Now).await.map(drop)
    }

    /// Each step is committed before the next is chosen, from the log and the forge as they then are.
    async fn tend(&self, id: &ItemId, recurred: Option<&ProblemRecurred>) -> Result<()> {
        let mut is_full = false;
        for _ in 0..MAX_STEPS {
            let item = self.context.log.item(id).await?;
            let mut commit = new_commit(self.context, &item);
            let step = match () {
                () if is_full => Ok(Obstacle::TooManyOpen.into()),
                () if item.landing.merged.is_some() => Ok(self.follow_merged(&item, recurred, &mut commit).await?),
                () if item.is_landing() => self.follow_unmerged(&item, &mut commit).await,
                () => Ok(Step::Rest),
            };
            // One item's trouble is no reason to leave the others.
            let (event, is_last) = match step.unwrap_or_else(|error| Step::Hold(Obstacle::Forge, format!("{error:#}")))
            {
                Step::Record(event) => (*event, false),
                Step::Hold(obstacle, detail) => match self.hold(&item, obstacle, &detail, &mut commit).await? {
                    Some(held) => (held.into(), true),
                    None => break,
                },
                Step::LookAgain => continue,
                Step::Rest => break,
            };
            self.context.advance(item, vec![event], &mut commit);
            match self.context.log.append(commit).await? {
                Verdict::OverLimit(_) => is_full = true,
                Verdict::Appended(_) if is_last => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// `None` if the log says so already.
    async fn hold(
        &self,
        item: &Item,
        reason: Obstacle,
        detail: &str,
        commit: &mut Commit,
    ) -> Result<Option<LandingHeld>> {
        let (head, last) = (item.fix.commit.clone().unwrap_or_default(), item.landing.held.as_ref());
        if last.is_some_and(|last| last.reason == reason && last.commit == head) {
            return Ok(None);
        }
        if reason.wants_approval() && item.landing.asked_about.as_ref() != Some(&head) {
            let (id, pull) = (
                &item.id,
                item.landing.pull().map(|pull| format!(", or approve pull request #{pull}")).unwrap_or_default(),
            );
            let how = format!("Read `roost diff {id}`, then run `roost approve {id} --commit {head:.12}`{pull}.");
            commit.notice(&format!("The fix for {id} waits for {reason}. {}", [detail, &how].join(" ").trim()));
        }
        Ok(Some(LandingHeld { commit: head, reason, detail: commit.text(detail) }))
    }
}
