use super::*;
use crate::item::{Fix, Item};
use crate::job::Draw;
use crate::{Event, Time};

/// How far an item's fix has got beyond its commit.
#[derive(Clone, Debug, Default)]
pub struct Landing {
    pub approvals: Vec<CommitApproved>,
    pub follow_ups: Vec<crate::BlobRef>,
    pub held: Option<LandingHeld>,
    /// The commit that people have been asked to approve.
    pub asked_about: Option<String>,
    pub push_allowed: Option<String>,
    /// The last push was of an untrusted patch that no person had seen.
    pub pushed_unseen: bool,
    /// Its place among the open pull requests, from its first push until it is merged or closed.
    pub place: Option<Draw>,
    pub pushed: Option<FixPushed>,
    /// Under way, with the fix that stands if it fails.
    pub revision: Option<(RevisionAsked, Box<Fix>)>,
    pub revision_failed: bool,
    pub causes: Vec<RevisionCause>,
    pub merge_allowed: Option<MergeAllowed>,
    pub enqueued: bool,
    pub dropped_from_queue: bool,
    pub merged: Option<(FixMerged, Time)>,
    pub live_since: Option<Time>,
    pub has_held: bool,
    pub revert: Option<RevertOffered>,
}

impl Landing {
    pub fn pull(&self) -> Option<u64> {
        self.pushed.as_ref()?.pull
    }

    pub fn has_answered(&self, remark: Remark) -> bool {
        self.causes.iter().any(|cause| matches!(cause, RevisionCause::Review(remarks) if remarks.contains(&remark)))
    }

    pub fn times(&self, cause: &RevisionCause) -> usize {
        self.causes.iter().filter(|earlier| *earlier == cause).count()
    }

    /// What gives its place back.
    pub fn release(&self) -> Vec<Draw> {
        self.place.iter().map(|place| Draw { amount: -place.amount, limit: None, ..*place }).collect()
    }
}

impl Item {
    /// Whether there is anything for landing to watch. What `roost fix` makes is the operator's to land.
    pub fn is_landing(&self) -> bool {
        let landing = &self.landing;
        self.order.is_none()
            && !landing.has_held
            && (landing.place.is_some() || self.fix.commit.is_some() && !self.declined)
    }

    pub(crate) fn fold_landing(&mut self, event: &Event, time: Time) {
        let landing = &mut self.landing;
        match event {
            Event::CommitApproved(approved) => {
                landing.approvals.push(approved.clone());
                landing.held = None;
            }
            Event::LandingHeld(held) => {
                // A call that got no answer may have merged or enqueued it.
                if held.reason != Obstacle::Forge {
                    (landing.merge_allowed, landing.enqueued) = (None, false);
                }
                if held.reason.wants_approval() {
                    landing.asked_about = Some(held.commit.clone());
                }
                landing.dropped_from_queue |= held.reason == Obstacle::DroppedFromQueue;
                landing.held = Some(held.clone());
            }
            Event::PushAllowed(allowed) => {
                (landing.push_allowed, landing.held) = (Some(allowed.commit.clone()), None);
                landing.pushed_unseen = allowed.because == PushGround::CiHasNoSecrets;
                landing.place = landing.place.or(allowed.draws.first().copied());
            }
            Event::FixPushed(pushed) => {
                (landing.pushed, landing.revision, landing.held) = (Some(pushed.clone()), None, None);
                (landing.revision_failed, landing.dropped_from_queue) = (false, false);
            }
            Event::RevisionAsked(asked) => {
                landing.causes.push(asked.cause.clone());
                (landing.held, landing.merge_allowed, landing.enqueued, landing.approvals) = Default::default();
                landing.revision = Some((asked.clone(), Box::new(std::mem::take(&mut self.fix))));
            }
            Event::MergeAllowed(allowed) => (landing.merge_allowed, landing.held) = (Some(allowed.clone()), None),
            Event::FixEnqueued(_) => (landing.enqueued, landing.held) = (true, None),
            Event::FixMerged(merged) => {
                (landing.merged, landing.place, landing.held) = (Some((merged.clone(), time)), None, None);
                self.declined = false;
                self.drop_revision();
            }
            Event::PullClosed(_) => {
                self.drop_revision();
                self.begin_afresh();
                self.declined = true;
            }
            Event::FixDeployed(deployed) => landing.live_since = deployed.live_since,
            Event::FixHeld(_) => landing.has_held = true,
            Event::RevertOffered(offered) => landing.revert = Some(offered.clone()),
            _ => {}
        }
    }

    /// The fix from before stands again.
    pub(crate) fn drop_revision(&mut self) {
        if let Some((_, earlier)) = self.landing.revision.take() {
            self.fix = *earlier;
            self.withdraw_jobs();
        }
    }

    /// The commit that a revision adds to.
    pub fn builds_on(&self) -> Option<&str> {
        let (asked, _) = self.landing.revision.as_ref()?;
        (asked.cause != RevisionCause::Conflict).then_some(&asked.head)
    }
}
