//! An open pull request: revise it, hold it, or merge that exact commit.

use anyhow::{Context as _, Result};
use backon::{ConstantBuilder, Retryable};
use chrono::{TimeDelta, Utc};
use roost_config::{ForgeConfig, Rank};
use roost_events::Stream;
use roost_events::item::Item;
use roost_events::landing::*;
use roost_forge::{Check, CheckState, Forge, Pull};
use roost_git::Revision;
use roost_log::Commit;
use roost_policy::{Approver, Banded};
use roost_services::Lenient;

use crate::review::Opinions;
use crate::round::{Round, Step};

/// A slow check may not have been created by the time that a quick one has passed.
const CHECKS_SETTLE: TimeDelta = TimeDelta::minutes(2);
const MAX_REDOS_FOR_CONFLICTS: usize = 3;
const COULD_NOT: &str = "I could not make that change and still prove the fix, so this pull request is as it was.";

/// A pull request as it was just read.
struct Look<'a> {
    forge: &'a Forge<'a>,
    settings: &'a ForgeConfig,
    item: &'a Item,
    pull: &'a Pull,
    head: Revision,
    banded: Banded,
    opinions: Opinions,
    checks: Vec<Check>,
}

impl Round<'_> {
    pub async fn follow_pull(&self, item: &Item, pull: &Pull, commit: &mut Commit) -> Result<Step> {
        let (forge, settings) =
            self.forge.as_ref().zip(self.project.forge.as_ref()).context("the project has no forge")?;
        // The forge's API lags behind a push, so the branch itself says what the head is.
        self.sync().await?;
        let head = self.tip_of(&item.branch()).await.context("its branch has been deleted")?;
        let pull = &Pull { head: head.commit.clone(), ..pull.clone() };
        let (mut opinions, checks) =
            tokio::try_join!(self.opinions(forge, pull), async { Ok(forge.checks(&pull.head).await?) })?;
        let here = item
            .approvals()
            .filter(|approved| approved.commit == pull.head)
            .filter_map(|approved| approved.by.as_ref());
        opinions.approvers.extend(here.map(|person| Approver::with_id(&self.context.config, person)));
        let look = Look {
            forge,
            settings,
            item,
            pull,
            banded: self.band_of(&self.branch, &head).await?,
            head,
            opinions,
            checks,
        };
        let facts = self.facts(&look, commit).await?;
        let is_approved =
            facts.is_approved || item.founder_has_approved() && item.fix.commit.as_ref() == Some(&pull.head);
        if facts.work_is_on {
            let gate = (pull.target == self.production_branch()).then_some(facts.gate_holds);
            self.stamp(forge, &pull.head, &look.checks, &look.banded, is_approved, gate).await?;
        }

        let revision = if facts.work_is_on { self.revision_wanted(&look, &facts, commit).await? } else { None };
        let is_queued = settings.merge_queue && item.landing.merge_allowed.is_some() && forge.is_queued(pull).await?;
        let verdict = item.may_merge(&facts);
        if is_queued && (revision.is_some() || verdict.is_err()) {
            forge.dequeue(pull).await?;
        }
        match (revision, verdict) {
            (Some(revision), _) => Ok(Step::record(revision)),
            (None, Err(obstacle)) => self.wait(&look, obstacle).await,
            (None, Ok(by_policy))
                if item.landing.merge_allowed.as_ref().is_none_or(|allowed| allowed.by_policy != by_policy) =>
            {
                let approvers = commit.text(&look.opinions.logins.join(" "));
                Ok(Step::record(MergeAllowed { commit: pull.head.clone(), by_policy, facts, approvers }))
            }
            (None, Ok(_)) => self.merge(&look, is_queued).await,
        }
    }

    /// The commit will hold only if no switch and no gate has changed meanwhile.
    async fn facts(&self, look: &Look<'_>, commit: &mut Commit) -> Result<MergeFacts> {
        let Look { item, pull, opinions, banded, .. } = look;
        let has_conflict = pull.seems_unmergeable && {
            let tip = self.tip().await?;
            tip.examine(&tip.diff_to(&look.head).await?).await?.is_err()
        };
        let log = &self.context.log;
        let (fixed, switches, gates) =
            (log.family(&item.id).await?, log.switches().await?, log.gates(self.name).await?);
        commit.expect(Stream::switches(), switches.version());
        commit.expect(Stream::gates(self.name), gates.version);
        let gate = gates.holding(&self.context.config.gates_of(self.name), &fixed, Utc::now());
        Ok(MergeFacts {
            head: pull.head.clone(),
            is_ready: !pull.is_draft && pull.target == self.branch,
            has_conflict,
            changes_requested: opinions.changes_requested,
            band: banded.band,
            is_approved: !opinions.approvers.is_empty() && banded.is_covered_by(&opinions.approvers),
            checks: summarize(&look.checks, &look.settings.required_checks),
            work_is_on: switches.is_on(self.name, Switch::Work),
            merging_is_on: switches.is_on(self.name, Switch::Merging),
            lane_is_on: item.lane().is_none_or(|lane| switches.is_on(self.name, Switch::Lane(lane))),
            gate_holds: gate.is_some() && self.branch == self.production_branch(),
        })
    }

    async fn revision_wanted(
        &self,
        look: &Look<'_>,
        facts: &MergeFacts,
        commit: &mut Commit,
    ) -> Result<Option<RevisionAsked>> {
        let Look { forge, item, pull, .. } = look;
        let (remarks, asked) = self.new_remarks(forge, item, pull, &look.opinions).await?;
        let is_ours = item.fix.commit.as_ref() == Some(&pull.head);
        let (cause, request) = if !remarks.is_empty() {
            (RevisionCause::Review(remarks), asked)
        } else if is_ours && facts.checks == Checks::Red && item.landing.times(&RevisionCause::RedChecks) == 0 {
            let failed = others(&look.checks).filter(|check| check.state == CheckState::Failed);
            (
                RevisionCause::RedChecks,
                failed.map(|check| format!("The check `{}` fails.\n{}\n", check.name, check.summary)).collect(),
            )
        } else if is_ours
            && facts.has_conflict
            && item.landing.times(&RevisionCause::Conflict) < MAX_REDOS_FOR_CONFLICTS
            // A fresh fix would drop what reviewers asked for, and what people pushed.
            && !item.landing.causes.iter().any(|cause| matches!(cause, RevisionCause::Review(_)))
            && look.head.is_all_ours_since(&self.tip().await?).await?
        {
            (RevisionCause::Conflict, String::new())
        } else {
            return Ok(None);
        };
        Ok(Some(RevisionAsked { head: pull.head.clone(), cause, request: commit.text(&request) }))
    }

    /// Tells those whom it waits for, once.
    async fn wait(&self, look: &Look<'_>, obstacle: Obstacle) -> Result<Step> {
        let Look { forge, item, pull, banded, .. } = look;
        let may_write = obstacle != Obstacle::Paused;
        if may_write && item.landing.revision_failed && item.landing.held.is_none() {
            let note = format!("{COULD_NOT} (Run {}.)", item.landing.causes.len());
            if forge.comments(pull.number).await?.iter().all(|comment| !comment["body"].str().contains(&note)) {
                forge.comment(pull.number, &note).await?;
            }
        }
        let Obstacle::Band(band) = obstacle else { return Ok(obstacle.into()) };
        let (people, owners) = (self.context.config.people.values(), banded.owners());
        let is_wanted = |person: &&roost_config::Person| match band {
            Band::Owner => person.teams.iter().chain(&person.email).any(|name| owners.contains(name.as_str())),
            _ => person.role == Rank::Founder,
        };
        let named = owners.iter().filter(|_| band == Band::Owner).filter_map(|owner| owner.strip_prefix('@'));
        let named = named.filter(|name| !people.clone().any(|person| person.teams.contains(&format!("@{name}"))));
        let asked: Vec<_> =
            people.clone().filter(is_wanted).filter_map(|person| person.forge.as_deref()).chain(named).collect();
        for name in asked.iter().filter(|_| item.landing.asked_about.as_ref() != Some(&pull.head)) {
            match forge.ask_for_review(pull.number, name).await {
                Err(trouble) if trouble.is_passing() => return Err(trouble.into()),
                // The name may be nobody's on the forge. The notice still goes out.
                _ => {}
            }
        }
        let detail = if asked.is_empty() { String::new() } else { format!("Asked: {}.", asked.join(", ")) };
        Ok(Step::Hold(obstacle, detail))
    }

    async fn merge(&self, look: &Look<'_>, is_queued: bool) -> Result<Step> {
        let Look { forge, item, pull, settings, .. } = look;
        match (settings.merge_queue, is_queued, item.landing.enqueued) {
            (true, true, true) => return Ok(Step::Rest),
            (true, true, false) => return Ok(Step::record(FixEnqueued {})),
            // It may have left the queue by being merged, just now.
            (true, false, true) if forge.pull(pull.number).await?.is_open => {
                return Ok(Obstacle::DroppedFromQueue.into());
            }
            (true, false, true) => {}
            (true, false, false) => forge.enqueue(pull, &pull.head).await?,
            (false, ..) => {
                let message = self.context.log.text(item.fix.message).await?;
                let (title, message) = message.split_once("\n\n").unwrap_or_default();
                let merge = async || forge.merge(pull.number, &pull.head, title, message).await;
                // Gitea says this while it is still looking for conflicts.
                let is_early = |trouble: &roost_services::Trouble| {
                    trouble.is_status(405) && trouble.to_string().contains("try again")
                };
                merge.retry(ConstantBuilder::new().with_max_times(5)).when(is_early).await?;
            }
        }
        Ok(Step::LookAgain)
    }
}

fn others(checks: &[Check]) -> impl Iterator<Item = &Check> + Clone {
    checks.iter().filter(|check| !check.name.to_lowercase().starts_with("roost"))
}

fn summarize(checks: &[Check], required: &[String]) -> Checks {
    let has = |state| others(checks).any(|check| check.state == state);
    let has_passed =
        |name: &String| others(checks).any(|check| check.name == *name && check.state == CheckState::Passed);
    let is_complete = match required {
        [] => others(checks).all(|check| check.changed_at.is_none_or(|time| time + CHECKS_SETTLE <= Utc::now())),
        _ => required.iter().all(has_passed),
    };
    match () {
        () if has(CheckState::Failed) => Checks::Red,
        () if has(CheckState::Pending) => Checks::Pending,
        () if !has(CheckState::Passed) => Checks::None,
        () if is_complete => Checks::Green,
        () => Checks::Pending,
    }
}
