//! What happens to an item next.

use serde::{Deserialize, Serialize};

use super::*;
use crate::job::{JobRequested, Task};
use crate::landing::CommitApproved;
use crate::{BlobRef, Event, Money, Time};

/// The operator's policy for deciding without a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// Scores this far apart, or further, go to a person.
    pub spread: u8,
    pub lanes: Vec<Lane>,
    pub max_changed_lines: u32,
    pub tries: u32,
    /// The panel's, unless it is auto.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub rung: Option<crate::agent::Autonomy>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is already being fixed")]
    BeingFixed,
    #[error("it already has a proven fix")]
    Proven,
    #[error("it is already declined")]
    Declined,
    #[error("it is not closed")]
    NotClosed,
    #[error("its fix is merged")]
    Merged,
    #[error("that is not the commit that waits to land: see `roost diff`")]
    OtherCommit,
    #[error("it is not merged into another item")]
    NotMerged,
    #[error("the other item is this one, or is merged into it")]
    Cycle,
    #[error("it was asked for with `roost fix`: give that command again")]
    Ordered,
    #[error("it has a pull request: say what should change in it")]
    NoInstructions,
}

impl Item {
    /// `happened`, followed by every event that the rules draw from it.
    pub fn advance(mut self, happened: Vec<Event>, rules: &Rules) -> Vec<Event> {
        let mut events = Vec::new();
        let mut step = if happened.is_empty() { self.next(rules) } else { happened };
        while !step.is_empty() {
            // The log gives these their positions and times. No decision here reads either.
            step.iter().for_each(|event| self.fold(event, 0, Time::UNIX_EPOCH));
            events.append(&mut step);
            step = self.next(rules);
        }
        events
    }

    fn next(&self, rules: &Rules) -> Vec<Event> {
        match self.state() {
            // An ordered fix will need its base checked anyway, and a broken one is then found before any token is spent.
            State::Judging if self.order.is_some() && self.fix.base.is_none() => self.request_base_check(),
            State::Judging => self.next_for_panel(rules),
            State::Fixing => self.next_for_fix(rules),
            _ => Vec::new(),
        }
    }

    fn next_for_fix(&self, rules: &Rules) -> Vec<Event> {
        if self.fix.is_ready() {
            Vec::new()
        } else if self.fix.proof.is_some() {
            self.request([Task::Review])
        } else if self.fix.base.is_none() {
            self.request_base_check()
        } else if self.fix.patch.is_some() {
            self.request([Task::Prove])
        } else if self.fix.failed_tries.len() < rules.tries as usize {
            self.request([Task::Fix])
        } else {
            let detail = self.fix.failed_tries.last().map(|failed| failed.detail);
            vec![ItemStopped { stop: Stop::NeedsHuman(Concern::TriesFailed), detail }.into()]
        }
    }

    fn request_base_check(&self) -> Vec<Event> {
        let needs_proposal = self.fix.environment_failures.len() > self.fix.environment_proposals.len();
        self.request([if needs_proposal { Task::ProposeEnvironment } else { Task::CheckBase }])
    }

    /// Requests those of the tasks that are not under way.
    pub(super) fn request(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<Event> {
        let spent_before = |task| match task {
            Task::Fix => self.fix.spent,
            Task::ProposeEnvironment => self.fix.environment_proposals.iter().map(|proposed| proposed.cost).sum(),
            _ => Money::ZERO,
        };
        let request =
            |task| JobRequested { task, spent_before: spent_before(task), attended: self.order.is_some() }.into();
        tasks.into_iter().filter(|task| !self.has_requested(*task)).map(request).collect()
    }

    /// A person may overrule the panel, before or after it has spoken, and may ask for fresh tries.
    pub fn approve(&self) -> Result<Event, Refusal> {
        match self.state() {
            State::Fixing => Err(Refusal::BeingFixed),
            State::Fixed | State::InReview => Err(Refusal::Proven),
            State::Merged | State::Live | State::Resolved => Err(Refusal::Merged),
            _ => Ok(ItemApproved {}.into()),
        }
    }

    /// `start` is as much of the commit's id as the person gave.
    pub fn approve_commit(&self, start: &str, by: Option<String>) -> Result<Event, Refusal> {
        let commit = self.fix.commit.clone().filter(|commit| start.len() >= 7 && commit.starts_with(start));
        match (self.state(), commit) {
            (State::Fixed | State::InReview, Some(commit)) => Ok(CommitApproved { commit, by }.into()),
            _ => Err(Refusal::OtherCommit),
        }
    }

    /// With a pull request this is a follow-up on it. Without one, the work starts again with all that has been said.
    pub fn send_to_agent(&self, instructions: Option<BlobRef>) -> Result<Event, Refusal> {
        match (self.state(), self.landing.pull()) {
            _ if self.order.is_some() => Err(Refusal::Ordered),
            (State::Merged | State::Live | State::Resolved, _) => Err(Refusal::Merged),
            (State::Declined, Some(_)) => Err(Refusal::Declined),
            (_, Some(_)) if instructions.is_none() => Err(Refusal::NoInstructions),
            (State::Fixing, None) => Err(Refusal::BeingFixed),
            (_, None) if self.landing.place.is_some() => Err(Refusal::Proven),
            (_, pull) => Ok(FixRequested { instructions, is_follow_up: pull.is_some() }.into()),
        }
    }

    pub fn reopen(&self) -> Result<Event, Refusal> {
        match self.state() {
            _ if self.order.is_some() => Err(Refusal::Ordered),
            State::Judging | State::Fixing => Err(Refusal::NotClosed),
            State::Fixed => Err(Refusal::Proven),
            _ if self.landing.place.is_some() => Err(Refusal::Proven),
            _ => Ok(ItemReopened {}.into()),
        }
    }

    /// Wren moves only an item that is with it or closed lightly, and never takes one away from a person.
    pub fn sort(&self, sorting: Sorting) -> Option<Event> {
        let stop = self.stopped.as_ref().map(|stopped| &stopped.stop).filter(|_| !self.declined);
        let may_move = match (sorting, stop) {
            (Sorting::Requested, _) => self.approve().is_ok(),
            (_, Some(Stop::WithWren)) => true,
            (Sorting::Bug | Sorting::Escalated, Some(Stop::Answered | Stop::Noise)) => true,
            _ => false,
        };
        may_move.then(|| ItemSorted { sorting }.into())
    }

    pub fn split(&self) -> Result<Event, Refusal> {
        self.merged_into().ok_or(Refusal::NotMerged).and_then(|_| self.reopen())
    }

    /// `chain` is the other item, then the one that it is merged into, and so on.
    pub fn merge(&self, chain: &[Item]) -> Result<Event, Refusal> {
        match chain.last() {
            _ if self.fix.is_ready() || self.landing.place.is_some() => Err(Refusal::Proven),
            Some(last) if chain.iter().all(|other| other.id != self.id) => {
                Ok(ItemMerged { into: last.id.clone(), same_crash: false }.into())
            }
            _ => Err(Refusal::Cycle),
        }
    }

    pub fn decline(&self, reason: Option<BlobRef>) -> Result<Event, Refusal> {
        match self.state() {
            State::Declined => Err(Refusal::Declined),
            State::Merged | State::Live | State::Resolved => Err(Refusal::Merged),
            // Its pull request is then closed.
            _ if self.landing.place.is_some() || self.landing.held.is_some() => Ok(ItemDeclined { reason }.into()),
            // Between the proof and the branch, a decline could not promise that no branch appears.
            State::Fixed | State::Fixing if self.fix.is_ready() => Err(Refusal::Proven),
            _ => Ok(ItemDeclined { reason }.into()),
        }
    }
}
