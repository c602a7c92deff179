pub use roost_brief::Brief;
use roost_events::item::{ItemKind, Member, Order, State};
use roost_events::job::{self, ProofVerdict, TestRun};
use roost_events::question::Analysis;
use roost_events::signal::{Author, Exception, Source};
use roost_events::{Position, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LetterSummary, View};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewReport {
    pub text: Option<String>,
    /// A file, in place of `text`.
    pub content_base64: Option<String>,
    /// Its ending says how the content is read.
    pub file_name: Option<String>,
    pub kind: Option<ItemKind>,
    pub project: Option<String>,
    /// Whose words these are, if not the caller's.
    pub reporter: Option<String>,
    /// Fix it now, as `roost fix` does.
    pub order: Option<Order>,
    pub skip_panel: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    pub view: View,
    /// Words, a reporter's address, or the start of an id.
    pub q: String,
    pub source: Option<Source>,
    pub project: Option<String>,
    /// A program's id.
    pub program: Option<String>,
    /// Counted from 0.
    pub page: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub items: Vec<ItemSummary>,
    pub has_more: bool,
    pub seen: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShowItem {
    pub id: String,
    /// Leaves out the part of the story up to this position.
    #[serde(default)]
    pub after: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Approve {
    pub id: String,
    /// The fix that was read. Without it, the item is approved for an attempt.
    pub commit: Option<String>,
    /// Drafted as a letter to each of its reporters.
    pub reply: Option<String>,
    /// The `seen` of what you were shown. If a person has decided since, this is refused.
    pub seen: Option<Position>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decline {
    pub id: String,
    pub reason: Option<String>,
    /// Drafted as a letter to each of its reporters.
    pub reply: Option<String>,
    /// The `seen` of what you were shown. If a person has decided since, this is refused.
    pub seen: Option<Position>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Merge {
    pub id: String,
    pub into: String,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewRequest {
    /// An item. Without one, the text is a new task.
    pub id: Option<String>,
    pub text: Option<String>,
    pub project: Option<String>,
    /// The `seen` of what you were shown. If a person has decided since, this is refused.
    pub seen: Option<Position>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ItemSummary {
    pub id: String,
    pub title: String,
    pub state: State,
    pub reporters: Vec<String>,
    pub signals: i64,
    /// The sum of its reporters' weights.
    pub weight: i64,
    /// The items that are merged into it, whose signals and reporters it counts.
    pub merged: Vec<String>,
    pub merged_into: Option<String>,
    pub project: String,
    pub cost_usd: f64,
    pub pull_request: Option<i64>,
    pub waits_for: Option<String>,
    /// When it will look again, at the latest.
    pub waits_until: Option<Time>,
    /// Where it entered the log.
    pub position: Position,
    pub source: String,
    pub opened: Time,
    /// Why it needs a person.
    pub need: Option<String>,
    pub awaits_commit_approval: bool,
    pub scores: Vec<(Member, u8)>,
    pub is_request: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ItemStory {
    #[serde(flatten)]
    pub item: ItemSummary,
    /// Where it stands and what to do, in one line.
    pub summary: String,
    pub branch: Option<String>,
    pub proof: Option<Proof>,
    pub story: Vec<Line>,
    /// What its workers are doing at this moment.
    pub doing: Vec<String>,
    pub latest_signals: Vec<SignalSummary>,
    pub letters: Vec<LetterSummary>,
    pub brief: Option<Brief>,
    pub panel: Vec<Opinion>,
    pub commit: Option<String>,
    /// Its id.
    pub program: Option<String>,
    /// Its last event.
    pub seen: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Opinion {
    pub member: Member,
    pub finding: String,
    pub reasoning: String,
    /// What it says that it relied on.
    pub sources: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SignalSummary {
    pub position: Position,
    pub time: Time,
    pub source: Source,
    pub author: Author,
    /// A colleague's answer, and no report.
    pub is_answer: bool,
    pub reporter: Option<String>,
    pub title: String,
    /// Its start.
    pub body: String,
    pub attachments: Vec<String>,
    pub exceptions: Vec<Exception>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    pub proven: bool,
    pub base: String,
    pub head: String,
    /// Why it is not proven.
    pub reasons: Vec<String>,
    pub flags: Vec<String>,
    pub new_tests: Vec<String>,
    pub old_tests: usize,
    pub red_on_base: Vec<String>,
    pub flaky_on_base: Vec<String>,
    pub runs: Vec<TestRun>,
}

impl Proof {
    pub fn new(proof: job::Proof, base: String, head: String) -> Self {
        let job::Proof { verdict, reasons, flags, new_tests, old_tests, red_on_base, flaky_on_base, runs, .. } = proof;
        let (proven, flags) = (verdict == ProofVerdict::Proven, flags.iter().map(ToString::to_string).collect());
        Self { proven, base, head, reasons, flags, new_tests, old_tests, red_on_base, flaky_on_base, runs }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub position: Position,
    pub time: Time,
    pub text: String,
    /// Reasoning, or a program's output.
    pub detail: String,
    pub has_transcript: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewQuestion {
    pub text: String,
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub id: Position,
    pub by: String,
    pub time: Time,
    pub text: String,
    pub answer: Option<Analysis>,
    pub doing: Option<String>,
}
