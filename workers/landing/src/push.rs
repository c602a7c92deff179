//! From a commit to a pull request, and noticing what people do with it.

use anyhow::{Context as _, Result, ensure};
use roost_events::agent::{Agent, Autonomy};
use roost_events::item::{Concern, Item, ItemStopped, Stop};
use roost_events::job::Patch;
use roost_events::landing::{FixMerged, FixPushed, Obstacle, PullClosed, PushAllowed, Switch};
use roost_forge::Pull;
use roost_git::{Holds, Revision};
use roost_log::Commit;

use crate::round::{Round, Step};
use crate::{leaks, wording};

impl Round<'_> {
    pub async fn follow_unmerged(&self, item: &Item, commit: &mut Commit) -> Result<Step> {
        let pull = match (&self.forge, item.landing.pull()) {
            (Some(forge), Some(number)) => Some(forge.pull(number).await?),
            // It may have been opened by a worker that died before it could say so.
            (Some(forge), None) if item.landing.place.is_some() => forge.pull_from(&item.branch()).await?,
            _ => None,
        };
        let is_on = self.context.log.switches().await?.is_on(self.name, Switch::Work);
        if let Some(merged) = self.find_merged(item, pull.as_ref(), commit).await? {
            // Someone took the change another way.
            if let Some((forge, pull)) = self.forge.as_ref().zip(pull).filter(|(_, pull)| pull.is_open && is_on) {
                forge.close(pull.number).await?;
            }
            self.score(item, true, commit).await?;
            return Ok(Step::record(merged));
        }
        let is_gone =
            self.forge.is_none() && item.landing.pushed.is_some() && self.tip_of(&item.branch()).await.is_none();
        match (&self.forge, &pull) {
            (_, Some(pull)) if pull.is_merged => return Ok(Obstacle::NotOnBranch.into()),
            (Some(forge), Some(pull)) if item.declined && pull.is_open => {
                return forge.close(pull.number).await.map(|()| Step::LookAgain).map_err(Into::into);
            }
            _ if item.declined || is_gone || pull.as_ref().is_some_and(|pull| !pull.is_open) => {
                self.score(item, false, commit).await?;
                return Ok(Step::record(PullClosed { draws: item.landing.release() }));
            }
            _ => {}
        }

        let Some(wanted) = item.fix.commit.as_ref().filter(|_| self.project.forge.is_some()) else {
            return Ok(Step::Rest);
        };
        if item.landing.pushed.as_ref().is_none_or(|pushed| pushed.commit != *wanted) || item.landing.revision.is_some()
        {
            return if is_on { self.push(item, wanted, pull).await } else { Ok(Obstacle::Paused.into()) };
        }
        match pull {
            Some(pull) => self.follow_pull(item, &pull, commit).await,
            None => Ok(Obstacle::NoPullRequests.into()),
        }
    }

    async fn push(&self, item: &Item, wanted: &str, pull: Option<Pull>) -> Result<Step> {
        let (context, settings) = (self.context, self.project.forge.as_ref().context("the project has no forge")?);
        // An older release wrote it to a local branch.
        let Some(message) = item.fix.message else { return Ok(Obstacle::NoPullRequests.into()) };
        let branch = item.branch();
        let there = self.tip_of(&branch).await;
        let is_there = match &there {
            Some(tip) => tip.descends_from(wanted).await,
            None => false,
        };
        if !is_there {
            let revised = item.landing.revision.as_ref().map(|(asked, _)| asked.head.as_str());
            let expected = revised
                .or(item.landing.pushed.as_ref().map(|pushed| pushed.commit.as_str()))
                .filter(|_| there.is_some());
            if there.as_ref().map(|tip| tip.commit.as_str()) != expected {
                let given_up = ItemStopped { stop: Stop::NeedsHuman(Concern::BranchTaken), detail: None };
                return Ok(if revised.is_some() { Step::record(given_up) } else { Obstacle::BranchTaken.into() });
            }
            if item.landing.push_allowed.as_deref() != Some(wanted) {
                return self.allow_push(item, wanted, settings.ci_has_no_secrets).await;
            }
            ensure!(
                context.make_commit(item, &context.log.text(Some(message)).await?).await? == wanted,
                "its commit cannot be made again"
            );
            let pushed = self.repository.push(&context.remote(settings).await?, wanted, &branch, expected).await;
            self.sync().await?;
            return pushed.map(|()| Step::LookAgain);
        }

        let mut pushed = FixPushed { commit: wanted.into(), pull: None };
        if let Some(forge) = &self.forge {
            let banded = self.band_of(&self.branch, &self.repository.revision(wanted).await?).await?;
            let (title, body) = wording::pull_request(context, item, &banded).await?;
            pushed.pull = Some(match pull {
                Some(pull) => forge.rewrite(pull.number, &body).await.map(|()| pull.number)?,
                None => forge.ensure_pull(&branch, &self.branch, &title, &body).await?.number,
            });
        }
        Ok(Step::record(pushed))
    }

    async fn allow_push(&self, item: &Item, wanted: &str, ci_has_no_secrets: bool) -> Result<Step> {
        let private = leaks::in_patch(self.context, item).await?;
        let because = match item.may_push(ci_has_no_secrets, private.is_some()) {
            Ok(because) => because,
            Err(obstacle) => return Ok(Step::Hold(obstacle, private.unwrap_or_default())),
        };
        let (rung, _) = self.context.log.switches().await?.rung(self.name, Agent::Fixer);
        if rung == Autonomy::ProposalOnly && item.approvals().next().is_none() {
            return Ok(Obstacle::OnlyProposed.into());
        }
        let is_first = item.landing.place.is_none();
        if is_first && let Some(other) = self.context.pull_fixing(item).await? {
            return Ok(Obstacle::Competing(other).into());
        }
        let draws = Vec::from_iter(is_first.then(|| self.context.config.open_pull(self.name)));
        Ok(Step::record(PushAllowed { commit: wanted.into(), because, draws }))
    }

    /// A forge's word is not enough: a pull request may have been merged into another branch, or undone since.
    async fn find_merged(&self, item: &Item, pull: Option<&Pull>, commit: &mut Commit) -> Result<Option<FixMerged>> {
        let fix = item.landing.revision.as_ref().map_or(&item.fix, |(_, earlier)| earlier);
        let (Some(own), Some(base), Some(patch)) = (&fix.commit, &fix.base, &fix.patch) else { return Ok(None) };
        let mut change: Patch = self.context.log.value(&patch.patch).await?;
        let merged = pull.filter(|pull| pull.is_merged);
        if let Some(pull) = merged {
            self.sync().await?;
            if pull.head != *own {
                change = self.with_peoples_changes(pull, &base.commit, change).await?;
            }
        }
        let tip = self.tip().await?;
        let landed = merged.and_then(|pull| pull.merge_commit.as_ref()).unwrap_or(own);
        let (holds, is_in_history) = (holds_fix(&tip, &change).await?, tip.descends_from(landed).await);
        if !(holds == Holds::Yes || holds == Holds::Unclear && is_in_history) {
            return Ok(None);
        }
        let allowed = item
            .landing
            .merge_allowed
            .as_ref()
            .filter(|allowed| merged.is_some_and(|pull| pull.head == allowed.commit));
        Ok(Some(FixMerged {
            commit: if is_in_history { landed.clone() } else { tip.commit },
            change: commit.value(&change),
            automatic: allowed.is_some_and(|allowed| allowed.by_policy),
            draws: item.landing.release(),
        }))
    }

    /// What its head does to the files that we changed.
    async fn with_peoples_changes(&self, pull: &Pull, base: &str, ours: Patch) -> Result<Patch> {
        let (base, head) = (self.repository.revision(base).await?, self.head_of(pull).await?);
        let Ok(mut whole) = base.examine(&base.diff_to(&head).await?).await? else { return Ok(ours) };
        whole.files.retain(|file| ours.paths().any(|path| path == file.path));
        Ok(if whole.files.is_empty() { ours } else { whole })
    }

    pub async fn head_of(&self, pull: &Pull) -> Result<Revision> {
        if let (Err(_), Some(settings)) = (self.repository.revision(&pull.head).await, &self.project.forge) {
            self.repository.fetch_pull(&self.context.remote(settings).await?, pull.number).await?;
        }
        self.repository.revision(&pull.head).await
    }
}

/// Tests are left out, since they may be moved, or be kept by a revert.
pub async fn holds_fix(revision: &Revision, change: &Patch) -> Result<Holds> {
    let source =
        Patch { files: change.files.iter().filter(|file| !roost_proof::paths::is_test(&file.path)).cloned().collect() };
    revision.holds(if source.files.is_empty() { change } else { &source }).await
}
