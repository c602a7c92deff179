use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::MergeFacts;
use crate::job::Draw;
use crate::{BlobRef, Time};

/// Who must agree to a change, by what it touches. A later one is stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Band {
    Direct,
    Owner,
    Founder,
}

/// An owner has seen this commit's diff. It holds for no other commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitApproved {
    pub commit: String,
    /// The person, unless they are a founder, whose word covers any band.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandingHeld {
    pub commit: String,
    pub reason: Obstacle,
    pub detail: Option<BlobRef>,
}

/// What a fix waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[strum(to_string = "a person to read its diff, because its fixer read text that anyone could have written")]
    Untrusted,
    #[strum(to_string = "a person to read its diff, which seems to hold a secret or someone's data")]
    PrivateData,
    #[strum(to_string = "pull request #{0}, which says that it fixes this, to be merged or closed")]
    Competing(u64),
    #[strum(to_string = "room among the open pull requests (fixer.open_pulls)")]
    TooManyOpen,
    #[strum(to_string = "its branch on the forge, which holds other work, to be deleted")]
    BranchTaken,
    #[strum(to_string = "the forge")]
    Forge,
    #[strum(to_string = "a person to merge its branch")]
    NoPullRequests,
    #[strum(
        to_string = "a person to merge it: someone has pushed to its branch, which voids its proof, band and approval"
    )]
    ForeignPush,
    #[strum(to_string = "its pull request to be out of draft, and aimed at the project's branch")]
    NotReady,
    #[strum(to_string = "a person to resolve its conflict")]
    Conflict,
    #[strum(to_string = "a reviewer who has asked for changes")]
    ChangesRequested,
    #[strum(to_string = "a person's approval, because the last change that was asked for could not be made")]
    RevisionFailed,
    #[strum(to_string = "a person's approval, because its proof is flagged")]
    Flagged,
    #[strum(to_string = "approval, because its band is {0}")]
    Band(Band),
    #[strum(to_string = "checks: it has none, and that is not green")]
    NoChecks,
    #[strum(to_string = "its checks to finish")]
    ChecksPending,
    #[strum(to_string = "its checks, which fail")]
    ChecksRed,
    #[strum(to_string = "merging to be turned on (`roost resume merging`), or a person to merge it")]
    MergingOff,
    #[strum(to_string = "its lane to be resumed, or a person's approval")]
    LanePaused,
    #[strum(to_string = "`roost resume`")]
    Paused,
    #[strum(to_string = "the gate to open (`roost gate`)")]
    Gate,
    #[strum(to_string = "a person to merge it: the merge queue dropped it")]
    DroppedFromQueue,
    #[strum(
        to_string = "its change to reach the project's branch: its pull request is merged, but the change is not there"
    )]
    NotOnBranch,
    #[strum(to_string = "a person to merge it, as with every request")]
    Requested,
    #[strum(to_string = "a person to read its diff, because the fixer may only propose")]
    OnlyProposed,
}

impl Obstacle {
    /// Whether approving the commit would lift it.
    pub fn wants_approval(self) -> bool {
        matches!(
            self,
            Self::Untrusted
                | Self::OnlyProposed
                | Self::PrivateData
                | Self::RevisionFailed
                | Self::Flagged
                | Self::Band(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PushAllowed {
    pub commit: String,
    pub because: PushGround,
    /// Its place among the open pull requests.
    pub draws: Vec<Draw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum PushGround {
    #[strum(to_string = "its fixer read only trusted text")]
    Trusted,
    #[strum(to_string = "an owner approved that commit")]
    Approved,
    #[strum(to_string = "CI on branches holds no secret")]
    CiHasNoSecrets,
}

/// Read back from the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixPushed {
    pub commit: String,
    /// Absent for plain git.
    pub pull: Option<u64>,
}

/// Another run of the fixer, for the same pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevisionAsked {
    /// The branch's commit at the time. Nothing later is ever overwritten.
    pub head: String,
    pub cause: RevisionCause,
    pub request: Option<BlobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevisionCause {
    Review(Vec<Remark>),
    RedChecks,
    /// The fix is made anew, and replaces our own commits.
    Conflict,
}

/// By the forge's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    Review(u64),
    Comment(u64),
    /// Counted from 0, among those given in the console.
    FollowUp(u64),
}

/// With all that it rested on. It is checked once more before the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeAllowed {
    pub commit: String,
    pub by_policy: bool,
    pub facts: MergeFacts,
    /// The forge's logins of those who approved it there.
    pub approvers: Option<BlobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixEnqueued {}

/// Its change is on the project's branch, by content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixMerged {
    /// A commit of that branch that has it.
    pub commit: String,
    /// A [`Patch`](crate::job::Patch), with whatever people added.
    pub change: BlobRef,
    /// No person approved it.
    pub automatic: bool,
    pub draws: Vec<Draw>,
}

/// Unmerged, which declines the item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullClosed {
    pub draws: Vec<Draw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixDeployed {
    /// Absent when a deploy has taken it out again.
    pub live_since: Option<Time>,
}

/// The quiet period has passed, and Sentry has been told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixHeld {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevertOffered {
    /// Absent if later changes are in the way.
    pub pull: Option<u64>,
}

/// The project's branch has lost the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixReverted {}

/// To production.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployed {
    pub commit: String,
    pub at: Time,
    /// Its name in Sentry.
    pub release: Option<BlobRef>,
}

/// What became of one of a lane's pull requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneScored {
    pub kept: bool,
}
