//! Events about the instance itself.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::letter::Announcement;
use crate::{BlobRef, ItemId, Position, Role, Time};

/// Work that a schedule can hold back until its next slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scheduled {
    Panel,
    Fixer,
    Wren,
}

impl Scheduled {
    pub const ALL: &[Self] = Self::VARIANTS;
}

/// Releases the jobs that were requested up to `slot`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleFired {
    pub name: Scheduled,
    pub slot: Time,
}

/// Wakes waiting jobs, because what they wait for may now be there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigurationChanged {
    pub digest: String,
}

/// A git pack of one tree, without history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotTaken {
    pub pack: BlobRef,
}

/// An event's handler kept failing. It is not delivered again until a person asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkParked {
    pub position: Position,
    pub stage: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WorkResumed {
    pub positions: Vec<Position>,
}

/// Work that is done again and again, at an interval and when something says that it is time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    #[strum(to_string = "sentry")]
    Sentry,
    #[strum(to_string = "mail/{0}")]
    Mailbox(String),
    /// Of a project's forge.
    #[strum(to_string = "issues/{0}")]
    Issues(String),
    #[strum(to_string = "landing/{0}")]
    Landing(String),
    #[strum(to_string = "budget/{0}")]
    Budget(String),
    #[strum(to_string = "canary/{0}")]
    Canary(String),
    /// The check of a project's base. It is also due when an instance starts.
    #[strum(to_string = "environment/{0}")]
    Environment(String),
}

impl Round {
    /// As `roost trigger` takes it.
    pub fn job(&self) -> &'static str {
        match self {
            Self::Sentry | Self::Mailbox(_) | Self::Issues(_) => "poll",
            Self::Landing(_) => "landing",
            Self::Budget(_) => "budget",
            Self::Canary(_) => "canary",
            Self::Environment(_) => "check_environment",
        }
    }

    pub fn stage(&self) -> Role {
        if matches!(self, Self::Landing(_) | Self::Canary(_) | Self::Environment(_)) {
            Role::Apply
        } else {
            Role::Fetch
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundDue {
    pub round: Round,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourcePolled {
    /// Where the next poll starts.
    pub cursor: BlobRef,
    pub found: u32,
    pub error: Option<BlobRef>,
}

/// Fetch answers with a [`SourcePolled`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportAsked {
    pub round: Round,
    pub since: Time,
    pub count_only: bool,
}

/// Something that the team should know at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoticeRaised {
    pub text: BlobRef,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub announces: Vec<Announcement>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub audience: Audience,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub asks: Option<Ask>,
}

impl NoticeRaised {
    pub fn new(text: BlobRef) -> Self {
        Self { text, announces: Vec::new(), audience: Audience::Team, asks: None }
    }
}

/// Each of these includes the team's channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    #[default]
    Team,
    /// The person whom this project escalates to.
    EscalatedIn(String),
    /// The owner of one of the operator's own agents.
    OwnerOf(crate::agent::Agent),
    Channel,
}

/// What a notice wants a yes or a no to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Item(ItemId),
    /// A letter's id, or an item's for all of its drafts.
    Drafts(String),
    Proposal(Position),
    /// Whether to release a paper.
    Paper(Position),
    /// The notice is this paper. It wants no yes or no, and a reply to it may give tasks.
    Tasks(Position),
}

/// What one of a notice's buttons stands for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Press {
    pub ask: Ask,
    pub yes: bool,
    /// How far the log had got when the notice was written.
    pub seen: Position,
}

/// These blobs are deleted. The events that point at them stay as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlobsErased {
    pub blobs: Vec<crate::BlobId>,
    /// Those whose signals are among them.
    pub items: Vec<ItemId>,
    /// Those whose texts are.
    pub letters: Vec<String>,
    /// Present if it is for their age: how far the log has been gone through. Otherwise it is for a person.
    pub expired_to: Option<Position>,
}

/// The log goes on from a backup, and its checkpoints from here have another origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRestored {
    pub had_journal: bool,
}

/// How long a snapshot's files are kept. New jobs use one for the first third of that.
pub const SNAPSHOT_KEPT: chrono::TimeDelta = chrono::TimeDelta::days(3);
