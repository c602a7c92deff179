//! Authority follows what a change touches and who could have written its input. No model's opinion grants any.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::*;
use crate::Time;
use crate::item::{Item, State};

/// Those that are not our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    None,
    Pending,
    Red,
    Green,
}

/// How a pull request and its project stand at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeFacts {
    pub head: String,
    /// No draft, and aimed at the project's branch.
    pub is_ready: bool,
    pub has_conflict: bool,
    pub changes_requested: bool,
    pub band: Band,
    /// For this head, on the forge or here, by someone whose word covers its band.
    pub is_approved: bool,
    pub checks: Checks,
    pub work_is_on: bool,
    pub merging_is_on: bool,
    pub lane_is_on: bool,
    pub gate_holds: bool,
}

/// A signal that came after a fix.
pub struct Recurrence {
    pub at: Time,
    pub has_returned: bool,
    /// `None` if it names no release, or one that is unknown.
    pub release_has_fix: Option<bool>,
}

impl Item {
    pub fn is_trusted(&self) -> bool {
        self.fix.patch.as_ref().is_some_and(|patch| patch.trusted)
    }

    /// Those given here, for the commit that now waits.
    pub fn approvals(&self) -> impl Iterator<Item = &CommitApproved> {
        self.landing.approvals.iter().filter(|approved| Some(&approved.commit) == self.fix.commit.as_ref())
    }

    pub fn founder_has_approved(&self) -> bool {
        self.approvals().any(|approved| approved.by.is_none())
    }

    /// A push runs the patch in CI, beside CI's secrets, and may publish it.
    pub fn may_push(&self, ci_has_no_secrets: bool, holds_private_data: bool) -> Result<PushGround, Obstacle> {
        match () {
            () if self.approvals().next().is_some() => Ok(PushGround::Approved),
            () if holds_private_data => Err(Obstacle::PrivateData),
            () if self.is_trusted() => Ok(PushGround::Trusted),
            () if ci_has_no_secrets => Ok(PushGround::CiHasNoSecrets),
            () => Err(Obstacle::Untrusted),
        }
    }

    /// Returns whether policy alone allows it, with no person.
    pub fn may_merge(&self, facts: &MergeFacts) -> Result<bool, Obstacle> {
        let require = |holds: bool, obstacle| if holds { Ok(()) } else { Err(obstacle) };
        require(self.fix.commit.as_ref() == Some(&facts.head), Obstacle::ForeignPush)?;
        require(facts.work_is_on && !self.declined, Obstacle::Paused)?;
        require(self.request.is_none(), Obstacle::Requested)?;
        require(facts.is_ready, Obstacle::NotReady)?;
        require(!facts.has_conflict, Obstacle::Conflict)?;
        require(!facts.changes_requested, Obstacle::ChangesRequested)?;
        require(!self.landing.dropped_from_queue, Obstacle::DroppedFromQueue)?;

        let by_policy = !(facts.is_approved || self.founder_has_approved());
        if by_policy {
            let is_clean = self.fix.proof.as_ref().zip(self.fix.review.as_ref());
            let is_clean = is_clean
                .is_some_and(|((proof, _), review)| proof.proven && proof.flags.is_empty() && review.flags.is_empty());
            require(facts.band == Band::Direct, Obstacle::Band(facts.band))?;
            require(self.is_trusted(), Obstacle::Untrusted)?;
            require(is_clean, Obstacle::Flagged)?;
            require(!self.landing.revision_failed, Obstacle::RevisionFailed)?;
            require(facts.lane_is_on, Obstacle::LanePaused)?;
        }
        match facts.checks {
            Checks::None => Err(Obstacle::NoChecks),
            Checks::Pending => Err(Obstacle::ChecksPending),
            Checks::Red => Err(Obstacle::ChecksRed),
            Checks::Green => Ok(()),
        }?;
        require(facts.merging_is_on, Obstacle::MergingOff)?;
        require(!facts.gate_holds, Obstacle::Gate)?;
        Ok(by_policy)
    }

    /// `blind_after` is how long after its merge a fix is taken to be out, in a project that reports no deploys.
    pub fn is_regression(&self, signal: &Recurrence, blind_after: Option<TimeDelta>) -> bool {
        let Some((_, merged_at)) = &self.landing.merged else {
            return self.state() == State::AlreadyFixed && signal.has_returned;
        };
        signal.release_has_fix.unwrap_or_else(|| match self.landing.live_since {
            Some(since) => signal.at > since || self.landing.has_held && signal.has_returned,
            None => blind_after.is_some_and(|wait| signal.has_returned || signal.at > *merged_at + wait),
        })
    }
}
