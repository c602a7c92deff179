//! What an item needs of a person, and how far it has come.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::*;
use crate::Event;
use crate::landing::Obstacle;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    #[strum(to_string = "{0}")]
    Verdict(Concern),
    #[strum(to_string = "its tests cannot be run")]
    Repair,
    #[strum(to_string = "its fix waits for {0}")]
    Approval(Obstacle),
}

/// The way from a report to a problem that has stopped.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Milestone {
    Opened,
    Judged,
    Approved,
    Proven,
    Merged,
    Resolved,
}

impl Milestone {
    pub const ALL: &[Self] = Self::VARIANTS;
}

impl Item {
    pub fn need(&self) -> Option<Need> {
        match (self.state(), &self.stopped, &self.landing.held) {
            (State::EnvironmentBroken, ..) => Some(Need::Repair),
            (State::NeedsHuman, Some(ItemStopped { stop: Stop::NeedsHuman(concern), .. }), _) => {
                Some(Need::Verdict(*concern))
            }
            (State::Fixed | State::InReview, _, Some(held)) if held.reason.wants_approval() => {
                Some(Need::Approval(held.reason))
            }
            _ => None,
        }
    }

    pub fn milestone(&self) -> Milestone {
        match self.state() {
            State::Resolved => Milestone::Resolved,
            State::Merged | State::Live => Milestone::Merged,
            State::Fixed | State::InReview => Milestone::Proven,
            // Between a ruling and the stop that follows from it, the state is also `Fixing`.
            State::Fixing if self.approved || self.cleared.is_some() || self.order.is_some() => Milestone::Approved,
            _ if self.ruling.is_some() => Milestone::Judged,
            _ => Milestone::Opened,
        }
    }

    /// In the order of the members.
    pub fn scores(&self) -> Vec<(Member, u8)> {
        let score = |member: &Member| match self.finding(*member)? {
            Finding::Scored { score, .. } => Some((*member, *score)),
            _ => None,
        };
        Member::ALL.iter().filter_map(score).collect()
    }
}

impl Event {
    /// What a person did to an item, if this is such a decision.
    pub fn verdict(&self) -> Option<&'static str> {
        Some(match self {
            Self::ItemApproved(_) => "approved it",
            Self::CommitApproved(_) => "approved its fix",
            Self::ItemDeclined(_) => "declined it",
            Self::ItemMerged(ItemMerged { same_crash: false, .. }) => "merged it into another item",
            Self::ItemReopened(_) => "sent it to the panel",
            Self::FixRequested(_) => "sent it to the coding agent",
            _ => return None,
        })
    }
}
