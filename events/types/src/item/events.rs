use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::Rules;
use crate::job::{Failure, FlagKind};
use crate::signal::{Author, Source};
use crate::{BlobRef, ItemId, JobId, Money};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemOpened {
    pub project: String,
    pub kind: ItemKind,
    pub source: Source,
    pub author: Author,
    /// The first [`Signal`](crate::signal::Signal).
    pub signal: BlobRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemKind {
    Bug,
    Feature,
}

/// `roost fix`: the request is the approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixOrdered {
    /// An [`Order`].
    pub order: BlobRef,
    pub panel_first: bool,
}

/// What `roost fix` sets for one item, in place of its project's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub repository: String,
    pub commit: String,
    pub setup: Option<String>,
    pub test: Option<String>,
    pub agent_command: Option<String>,
    pub mode: Option<FixMode>,
    /// The change may be one that no test can show.
    pub allow_unproven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FixMode {
    OneShot,
    ToolLoop,
    ClaudeCode,
    Codex,
    /// The operator's `agent_command`.
    Command,
}

/// A person allows a fix to be attempted. Only `web` may append this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemApproved {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemDeclined {
    pub reason: Option<BlobRef>,
}

/// A person sends the item to the coding agent, or follows up on its pull request. Only a person merges the outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixRequested {
    /// Beyond what the item's report says.
    pub instructions: Option<BlobRef>,
    pub is_follow_up: bool,
}

/// A person's words for each of the item's reporters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemReplied {
    pub text: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemAssigned {
    pub program: Option<String>,
}

/// The item is the same problem as another. The aggregator says so with [`Stop::Duplicate`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemMerged {
    pub into: ItemId,
    /// Found on arrival by its stack. Otherwise a person said so.
    pub same_crash: bool,
}

/// Kept from the panel on arrival.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemHeld {
    Spam,
    ForWren,
    /// Named by the item that began it.
    Incident(ItemId),
}

/// What Wren made of a mail in the item's thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemSorted {
    pub sorting: Sorting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sorting {
    Bug,
    /// An authenticated teammate asks for a fix, which approves it.
    Requested,
    Answered,
    Escalated,
    Noise,
}

/// A person sends a closed, held or merged item to the panel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemReopened {}

/// The problem came back after its fix had shipped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemRegressed {
    /// A [`Signal`](crate::signal::Signal).
    pub signal: BlobRef,
}

/// Policy allows a small fix to be attempted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemCleared {
    pub lane: Lane,
    pub max_changed_lines: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Owner,
    Sentry,
    TrustedReporter,
    Qa,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemStopped {
    pub stop: Stop,
    pub detail: Option<BlobRef>,
}

/// Why nothing more happens to an item until a person acts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Noise,
    Duplicate(ItemId),
    Incident(ItemId),
    WithWren,
    Answered,
    WorksAsIntended,
    AlreadyFixed,
    EnvironmentBroken,
    NeedsHuman(Concern),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    #[strum(to_string = "an answer of the panel is missing")]
    MissingAnswer,
    #[strum(to_string = "the panel's scores are too far apart")]
    Spread,
    #[strum(to_string = "the panel does not recommend a fix now")]
    NotRecommended,
    #[strum(to_string = "only bugs are fixed without approval")]
    NotABug,
    #[strum(to_string = "the fix would not be isolated")]
    NotIsolated,
    #[strum(to_string = "the fix would be larger than size S")]
    TooLarge,
    #[strum(to_string = "no approval lane covers whoever filed it")]
    NoLane,
    #[strum(to_string = "every try at a fix failed")]
    TriesFailed,
    #[strum(to_string = "the fix needs an existing test to change")]
    ChangesOldTest,
    #[strum(to_string = "its branch exists and holds other work")]
    BranchTaken,
    #[strum(to_string = "the problem came back after its fix")]
    Regressed,
    #[strum(to_string = "its fix was reverted")]
    Reverted,
    #[strum(to_string = "Wren has escalated it")]
    Escalated,
    #[strum(to_string = "the panel's rung does not let it decide that")]
    PanelOnTrial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Member {
    Aggregator,
    BusinessValue,
    StrategicFit,
    Architect,
    Ux,
    Effort,
    DevilsAdvocate,
    Synthesizer,
}

impl Member {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn title(self) -> String {
        match self {
            Self::Ux => "UX".into(),
            Self::DevilsAdvocate => "devil's advocate".into(),
            member => member.to_string().replace('_', " "),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PanelAnswered {
    pub job: JobId,
    pub member: Member,
    pub finding: Finding,
    /// A [`Reasoning`].
    pub reasoning: BlobRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub text: String,
    pub sources: Vec<String>,
}

/// The part of an answer that the rules read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Sorted { looks_like: LooksLike, duplicate_of: Option<ItemId> },
    Scored { score: u8, isolated: Option<bool>, size: Option<Size> },
    Verdict(Verdict),
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sorted { duplicate_of: Some(other), .. } => write!(f, "a duplicate of {other}"),
            Self::Sorted { looks_like, .. } => write!(f, "{looks_like}"),
            Self::Scored { score, isolated: Some(true), .. } => write!(f, "{score} of 10, isolated"),
            Self::Scored { score, isolated: Some(false), .. } => write!(f, "{score} of 10, not isolated"),
            Self::Scored { score, size: Some(size), .. } => write!(f, "{score} of 10, size {size}"),
            Self::Scored { score, .. } => write!(f, "{score} of 10"),
            Self::Verdict(verdict) => write!(f, "{verdict}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LooksLike {
    Bug,
    Feature,
    Question,
    Noise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Size {
    Xs,
    S,
    M,
    L,
    Xl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Fix,
    Defer,
    #[strum(to_string = "works as intended")]
    WorksAsIntended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PanelMissed {
    pub job: JobId,
    pub member: Member,
    pub failure: Failure,
}

/// What the rules made of the answers, with the rules as they stood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PanelRuled {
    pub ruling: Ruling,
    pub spread: Option<u8>,
    pub rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    FixAutomatically(Lane),
    Stop(Stop),
}

/// The tests run on the commit that the fix will build on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseChecked {
    pub job: JobId,
    pub commit: String,
    /// A [`Checkout`](crate::job::Checkout).
    pub checkout: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PatchProposed {
    pub job: JobId,
    /// A [`Patch`](crate::job::Patch).
    pub patch: BlobRef,
    /// Outside tests.
    pub changed_lines: u32,
    pub cost: Money,
    /// All that its fixer read came from a trusted author, or from the repository.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub trusted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TryFailed {
    pub job: JobId,
    pub flaw: Flaw,
    /// Also what the next try is told.
    pub detail: BlobRef,
    pub cost: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    #[strum(to_string = "{0}")]
    Job(Failure),
    #[strum(to_string = "the agent changed nothing")]
    EmptyDiff,
    #[strum(to_string = "the patch was refused")]
    PatchRefused,
    #[strum(to_string = "the patch adds no regression test")]
    NoTest,
    #[strum(to_string = "the patch is too large for an automatic fix")]
    TooManyLines,
    #[strum(to_string = "the patch touches money, which one-shot mode may not")]
    TouchesMoney,
    #[strum(to_string = "the new test does not show the bug")]
    TestShowsNoBug,
    #[strum(to_string = "the new test fails on the base only for a name that the patch adds")]
    UsesNewName,
    #[strum(to_string = "the tests fail with the patch")]
    StillFails,
    #[strum(to_string = "the new test does not give the same result each time")]
    Unstable,
    #[strum(to_string = "the fix breaks an existing test")]
    BreaksOldTest,
    #[strum(to_string = "the fix needs an existing test to change")]
    ChangesOldTest,
    #[strum(to_string = "the patch tampers with the test run")]
    Tampers,
    #[strum(to_string = "a check gains a failure")]
    CheckFails,
    #[strum(to_string = "the patch breaks one of the repository's guards")]
    BreaksGuard,
}

/// Verify accepted the patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixVerified {
    pub job: JobId,
    /// False for a change that a person asked for and no test shows.
    pub proven: bool,
    pub flags: Vec<FlagKind>,
    /// A [`Proof`](crate::job::Proof).
    pub proof: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixReviewed {
    pub job: JobId,
    pub flags: Vec<FlagKind>,
    pub reasoning: Option<BlobRef>,
}

/// The project's branch has moved on since the proof, so the patch must be proven again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseMoved {
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchWritten {
    pub commit: String,
    /// With it, any worker can make the same commit again.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub message: Option<BlobRef>,
}
