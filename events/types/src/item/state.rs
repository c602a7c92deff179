use serde::{Deserialize, Serialize};

use super::*;
use crate::environment::{EnvironmentFailed, EnvironmentProposed};
use crate::job::Task;
use crate::landing::Landing;
use crate::{BlobRef, Event, ItemId, JobId, Money, Position, Record, Time};

/// An item's state, folded from its stream.
#[derive(Clone, Debug)]
pub struct Item {
    pub id: ItemId,
    pub opened: ItemOpened,
    pub opened_at: Position,
    /// Of the first event, so that what a person does later joins the same trace.
    pub trace: String,
    pub version: i64,
    pub order: Option<FixOrdered>,
    pub answers: Vec<PanelAnswered>,
    pub missed: Vec<Member>,
    pub ruling: Option<Ruling>,
    pub approved: bool,
    pub cleared: Option<ItemCleared>,
    pub fix: Fix,
    pub landing: Landing,
    pub stopped: Option<ItemStopped>,
    pub declined: bool,
    /// A person has taken it out of a merge or a closed state, so no model merges it.
    pub reopened: bool,
    /// Fixes that shipped and did not hold.
    pub earlier_fixes: u32,
    /// A person's instructions, if they have sent it to the coding agent.
    pub request: Option<Vec<BlobRef>>,
    pub program: Option<String>,
    open_jobs: Vec<(JobId, Task)>,
}

#[derive(Clone, Debug, Default)]
pub struct Fix {
    pub base: Option<BaseChecked>,
    /// Each is answered by one of `environment_proposals`.
    pub environment_failures: Vec<EnvironmentFailed>,
    pub environment_proposals: Vec<EnvironmentProposed>,
    pub patch: Option<PatchProposed>,
    pub failed_tries: Vec<TryFailed>,
    pub proof: Option<(FixVerified, Time)>,
    pub review: Option<FixReviewed>,
    pub base_moves: u32,
    pub commit: Option<String>,
    pub message: Option<BlobRef>,
    pub spent: Money,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// With Wren.
    Support,
    Judging,
    Fixing,
    /// Judging or fixing, but held up. Only the read models know that, from the item's jobs.
    Waiting,
    NeedsHuman,
    EnvironmentBroken,
    Fixed,
    /// On the forge.
    InReview,
    Merged,
    /// Deployed, and in its quiet period.
    Live,
    Resolved,
    AlreadyFixed,
    NotABug,
    Noise,
    Duplicate,
    Incident,
    Declined,
}

impl State {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Support | Self::Judging | Self::Fixing | Self::Waiting)
    }

    /// Whether a new report may be merged into an item in this state. A match with a closed item is news.
    pub fn takes_duplicates(self) -> bool {
        !matches!(
            self,
            Self::Support | Self::AlreadyFixed | Self::NotABug | Self::Noise | Self::Duplicate | Self::Declined
        )
    }

    /// Whether another signal could mean that a fix has not held.
    pub fn has_fix(self) -> bool {
        matches!(self, Self::Fixed | Self::Merged | Self::Live | Self::Resolved | Self::AlreadyFixed)
    }
}

impl Fix {
    /// All that is left is to write its branch.
    pub fn is_ready(&self) -> bool {
        self.proof.is_some() && self.review.is_some()
    }
}

impl Item {
    /// `None` if the records do not start with the item's opening.
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> Option<Self> {
        let mut records = records.into_iter();
        let first = records.next()?;
        let Event::ItemOpened(opened) = &first.event else { return None };
        let mut item = Self {
            id: first.stream.item_id()?,
            opened: opened.clone(),
            opened_at: first.position,
            trace: first.trace.clone(),
            version: first.version,
            order: None,
            answers: Vec::new(),
            missed: Vec::new(),
            ruling: None,
            approved: false,
            cleared: None,
            fix: Fix::default(),
            landing: Landing::default(),
            stopped: None,
            declined: false,
            reopened: false,
            earlier_fixes: 0,
            request: None,
            program: None,
            open_jobs: Vec::new(),
        };
        records.for_each(|record| item.take(record));
        Some(item)
    }

    /// The next record of its stream.
    pub fn take(&mut self, record: &Record) {
        self.fold(&record.event, record.position, record.time);
        self.version = record.version;
    }

    pub(super) fn fold(&mut self, event: &Event, position: Position, time: Time) {
        match event {
            Event::FixOrdered(order) => {
                self.order = Some(order.clone());
                // Asking twice must not be a way past the panel.
                (self.answers, self.missed, self.ruling) = Default::default();
                self.restart();
            }
            Event::ItemApproved(_) => {
                self.approved = true;
                self.restart();
            }
            Event::FixRequested(FixRequested { instructions, is_follow_up }) => {
                let mut request = self.request.take().unwrap_or_default();
                if *is_follow_up {
                    self.landing.follow_ups.extend(instructions);
                } else {
                    // The panel's answers are still worth reading.
                    let answers = std::mem::take(&mut self.answers);
                    self.begin_afresh();
                    request.extend(instructions);
                    (self.answers, self.approved) = (answers, true);
                }
                (self.request, self.cleared) = (Some(request), None);
            }
            Event::ItemAssigned(assigned) => self.program = assigned.program.clone(),
            Event::ItemDeclined(_) => {
                self.declined = true;
                self.open_jobs.clear();
            }
            Event::ItemCleared(cleared) => self.cleared = Some(cleared.clone()),
            // The pull request stands as it was.
            Event::ItemStopped(_) if self.landing.revision.is_some() => {
                self.drop_revision();
                (self.landing.revision_failed, self.landing.held) = (true, None);
            }
            Event::FixReverted(_) => {
                self.begin_afresh();
                self.stop(Stop::NeedsHuman(Concern::Reverted), None);
            }
            Event::ItemStopped(stopped) => self.stop(stopped.stop.clone(), stopped.detail),
            Event::ItemMerged(merged) => {
                self.declined = false;
                self.stop(Stop::Duplicate(merged.into.clone()), None);
            }
            Event::ItemHeld(ItemHeld::Spam) => self.stop(Stop::Noise, None),
            Event::ItemHeld(ItemHeld::Incident(first)) => self.stop(Stop::Incident(first.clone()), None),
            Event::ItemHeld(ItemHeld::ForWren) => self.stop(Stop::WithWren, None),
            Event::ItemSorted(sorted) => match sorted.sorting {
                Sorting::Bug => self.begin_afresh(),
                Sorting::Requested => self.fold(&ItemApproved {}.into(), position, time),
                Sorting::Answered => self.stop(Stop::Answered, None),
                Sorting::Escalated => self.stop(Stop::NeedsHuman(Concern::Escalated), None),
                Sorting::Noise => self.stop(Stop::Noise, None),
            },
            Event::ItemReopened(_) => {
                self.reopened = true;
                self.begin_afresh();
            }
            Event::ItemRegressed(_) => {
                self.begin_afresh();
                self.stop(Stop::NeedsHuman(Concern::Regressed), None);
            }
            Event::JobRequested(request) => self.open_jobs.push((JobId(position), request.task)),
            Event::PanelAnswered(answer) => {
                self.close(answer.job);
                self.answers.push(answer.clone());
            }
            Event::PanelMissed(missed) => {
                self.close(missed.job);
                self.missed.push(missed.member);
            }
            Event::PanelRuled(ruled) => self.ruling = Some(ruled.ruling.clone()),
            Event::BaseChecked(base) => {
                self.close(base.job);
                self.fix.base = Some(base.clone());
            }
            Event::EnvironmentFailed(failed) => {
                self.close(failed.job);
                self.fix.environment_failures.push(failed.clone());
            }
            Event::EnvironmentProposed(proposed) => {
                self.close(proposed.job);
                self.fix.environment_proposals.push(proposed.clone());
            }
            Event::PatchProposed(patch) => {
                self.close(patch.job);
                self.fix.spent = self.fix.spent + patch.cost;
                self.fix.patch = Some(patch.clone());
            }
            Event::TryFailed(failed) => {
                self.close(failed.job);
                self.fix.spent = self.fix.spent + failed.cost;
                (self.fix.patch, self.fix.review) = (None, None);
                self.fix.failed_tries.push(failed.clone());
            }
            Event::FixVerified(verified) => {
                self.close(verified.job);
                self.fix.proof = Some((verified.clone(), time));
            }
            Event::FixReviewed(review) => {
                self.close(review.job);
                self.fix.review = Some(review.clone());
            }
            Event::BaseMoved(_) => {
                (self.fix.base, self.fix.proof) = (None, None);
                self.fix.base_moves += 1;
            }
            Event::BranchWritten(written) => {
                (self.fix.commit, self.fix.message) = (Some(written.commit.clone()), written.message)
            }
            _ => self.fold_landing(event, time),
        }
    }

    pub(crate) fn withdraw_jobs(&mut self) {
        self.open_jobs.clear();
    }

    fn close(&mut self, job: JobId) {
        self.open_jobs.retain(|(open, _)| *open != job);
    }

    fn stop(&mut self, stop: Stop, detail: Option<BlobRef>) {
        self.stopped = Some(ItemStopped { stop, detail });
        self.open_jobs.clear();
    }

    /// Forgets the panel, the approval and the fix.
    pub(crate) fn begin_afresh(&mut self) {
        self.earlier_fixes += u32::from(self.fix.commit.is_some());
        (self.answers, self.missed, self.ruling, self.approved, self.fix, self.landing, self.request) =
            Default::default();
        self.restart();
    }

    pub fn branch(&self) -> String {
        match self.earlier_fixes {
            0 => format!("roost/{}", self.id),
            earlier => format!("roost/{}-{}", self.id, earlier + 1),
        }
    }

    pub fn merged_into(&self) -> Option<&ItemId> {
        match &self.stopped {
            Some(ItemStopped { stop: Stop::Duplicate(other), .. }) => Some(other),
            _ => None,
        }
    }

    /// A person asked again. A proven fix stands, and only its branch is written anew.
    fn restart(&mut self) {
        self.stopped = None;
        self.declined = false;
        self.cleared = None;
        self.open_jobs.clear();
        self.fix.commit = None;
        if !self.fix.is_ready() {
            self.fix = Fix::default();
        }
    }

    /// False once a job's result has been taken, or is no longer wanted.
    pub fn awaits(&self, job: JobId) -> bool {
        self.open_jobs.iter().any(|(open, _)| *open == job)
    }

    pub(super) fn has_requested(&self, task: Task) -> bool {
        self.open_jobs.iter().any(|(_, open)| *open == task)
    }

    /// Returns true for a revision, a rebase, or a base check in a proposed environment. These do not count against
    /// `fixer.per_day`, and do not wait for the fixer's schedule.
    pub fn fix_has_begun(&self) -> bool {
        self.fix.base_moves > 0 || self.landing.revision.is_some() || !self.fix.environment_proposals.is_empty()
    }

    pub fn state(&self) -> State {
        match self.stopped.as_ref().map(|stopped| &stopped.stop) {
            _ if self.declined => State::Declined,
            Some(Stop::Noise) => State::Noise,
            Some(Stop::Duplicate(_)) => State::Duplicate,
            Some(Stop::Incident(_)) => State::Incident,
            Some(Stop::WithWren) => State::Support,
            Some(Stop::WorksAsIntended | Stop::Answered) => State::NotABug,
            Some(Stop::AlreadyFixed) => State::AlreadyFixed,
            Some(Stop::EnvironmentBroken) => State::EnvironmentBroken,
            Some(Stop::NeedsHuman(_)) => State::NeedsHuman,
            None if self.landing.has_held => State::Resolved,
            None if self.landing.live_since.is_some() => State::Live,
            None if self.landing.merged.is_some() => State::Merged,
            None if self.fix.commit.is_some() && self.landing.pushed.is_some() => State::InReview,
            None if self.fix.commit.is_some() => State::Fixed,
            None if self.approved || self.ruling.is_some() || self.fix.is_ready() => State::Fixing,
            None if self.order.as_ref().is_some_and(|order| !order.panel_first) => State::Fixing,
            None => State::Judging,
        }
    }
}
