use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::agent::Agent;
use crate::item::{FixMode, Member};
use crate::landing::Switch;
use crate::lesson::LessonUse;
use crate::paper::Genre;
use crate::signal::Source;
use crate::support::WrenTask;
use crate::system::Scheduled;
use crate::{BlobRef, Money, Role, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Panel(Member),
    /// Install dependencies and run the suite on the base, before any token is spent on a fix.
    CheckBase,
    /// Run set-up and the suite on the head of a project's branch, for the Health page.
    CheckEnvironment,
    /// Ask the set-up agent for an environment, after the detected one failed.
    ProposeEnvironment,
    Fix,
    Prove,
    /// A second opinion on a proven patch, from the report and the diff alone.
    Review,
    /// Tries production as a user would.
    Canary,
    Wren(WrenTask),
    /// Answers a question about the code.
    Analyse,
    Write(Genre),
    /// Reads a draft by its agent's critic prompt.
    Criticise(Genre),
}

impl Task {
    /// Its pause, caps, spend and lessons are that agent's.
    pub fn agent(self) -> Agent {
        match self {
            Self::Panel(_) => Agent::Panel,
            Self::Fix => Agent::Fixer,
            Self::CheckBase | Self::CheckEnvironment | Self::Prove => Agent::Proof,
            Self::ProposeEnvironment => Agent::EnvironmentSetup,
            Self::Review => Agent::Reviewer,
            Self::Canary => Agent::Canary,
            Self::Wren(_) => Agent::Wren,
            Self::Analyse => Agent::Analyst,
            Self::Write(genre) | Self::Criticise(genre) => genre.agent(),
        }
    }

    /// Its paper can be written without a model, and is better plain than late.
    pub fn never_waits_for_room(self) -> bool {
        matches!(self, Self::Write(Genre::Changelog | Genre::Brief | Genre::Tasks))
    }
}

/// Appended to the stream of whatever wants the job done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRequested {
    pub task: Task,
    /// What earlier tries cost. A retry shares their cap.
    pub spent_before: Money,
    /// A person is waiting at a terminal: no schedule applies, and a model outage is not waited out.
    pub attended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobWaiting {
    pub reason: Wait,
    pub until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Model,
    Repository,
    Schedule(Scheduled),
    Provider(Pause),
    /// A person's open pull request says that it fixes the item.
    Pull(u64),
    /// It cannot be reached, or refuses us.
    Forge,
    /// To be turned on.
    Switch(Switch),
    /// Until the counter has fallen to `at_most`.
    Room {
        counter: Counter,
        at_most: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobWoken {}

/// Fetch built the inputs of one attempt and reserved what it may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPrepared {
    pub attempt: u32,
    pub stage: Role,
    /// A [`Spec`](super::Spec).
    pub spec: BlobRef,
    pub prompt_version: Option<String>,
    pub rung: Option<Rung>,
    pub allowance: Allowance,
    pub draws: Vec<Draw>,
    /// Its inputs hold no text that an outsider could have written.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub trusted: bool,
    /// For the broker, which has no configuration to look it up in.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub project: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub lessons: Vec<LessonUse>,
}

/// Where on the fixer's ladder an attempt runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rung {
    pub mode: FixMode,
    /// Absent on the ladder's first rung.
    pub stepped_up: Option<StepUp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum StepUp {
    #[strum(to_string = "the last try failed")]
    FailedTry,
    #[strum(to_string = "the work touches money")]
    Money,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub spend: Money,
    pub seconds: u32,
    pub tool_calls: u32,
}

/// A number that a cap bounds. Days are UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// Spent and reserved, in [`Money`]'s unit.
    Spend(NaiveDate),
    FixesStarted(NaiveDate),
    FixersRunning,
    /// Fixers at work on one file, which is named by a hash.
    FixersInFile(u32),
    /// One source's part of [`Self::Spend`].
    SpendOn(Source, NaiveDate),
    /// One source's part of [`Self::FixesStarted`].
    FixesFor(Source, NaiveDate),
    /// One source's items that the aggregator is reading.
    Sorting(Source),
    /// Of one project, which is named by a hash.
    OpenPulls(u32),
    /// Letters that no person sent: all, to one recipient, in one thread, and Wren's answers to one recipient.
    Letters(NaiveDate),
    LettersTo(u32, NaiveDate),
    LettersIn(u32, NaiveDate),
    AnswersTo(u32, NaiveDate),
    /// In one project, which is named by a hash.
    AgentJobs(Agent, u32, NaiveDate),
    AgentSpend(Agent, u32, NaiveDate),
    /// With one of a provider's keys, which is named by a hash of its variable.
    KeySpend(u32, NaiveDate),
}

impl Counter {
    /// For a counter that is named by text.
    pub fn hash(name: &str) -> u32 {
        let hash = Sha256::digest(name);
        u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
    }

    /// `None` for one that does not start afresh each day.
    pub fn day(self) -> Option<NaiveDate> {
        use Counter::*;
        match self {
            Spend(day)
            | FixesStarted(day)
            | SpendOn(_, day)
            | FixesFor(_, day)
            | Letters(day)
            | LettersTo(_, day)
            | LettersIn(_, day)
            | AnswersTo(_, day)
            | AgentJobs(.., day)
            | AgentSpend(.., day)
            | KeySpend(_, day) => Some(day),
            FixersRunning | FixersInFile(_) | Sorting(_) | OpenPulls(_) => None,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Spend(day) => format!("spend/{day}"),
            Self::FixesStarted(day) => format!("fixes-started/{day}"),
            Self::FixersRunning => "fixers-running".into(),
            Self::FixersInFile(file) => format!("fixers-in-file/{file:08x}"),
            Self::SpendOn(source, day) => format!("spend/{day}/{source}"),
            Self::FixesFor(source, day) => format!("fixes-started/{day}/{source}"),
            Self::OpenPulls(project) => format!("open-pulls/{project:08x}"),
            Self::Letters(day) => format!("letters/{day}"),
            Self::LettersTo(recipient, day) => format!("letters/{day}/to/{recipient:08x}"),
            Self::LettersIn(thread, day) => format!("letters/{day}/in/{thread:08x}"),
            Self::AnswersTo(recipient, day) => format!("answers/{day}/{recipient:08x}"),
            Self::AgentJobs(agent, project, day) => format!("agent-jobs/{day}/{agent}/{project:08x}"),
            Self::AgentSpend(agent, project, day) => format!("agent-spend/{day}/{agent}/{project:08x}"),
            Self::KeySpend(key, day) => format!("key-spend/{day}/{key:08x}"),
            Self::Sorting(source) => format!("sorting/{source}"),
        }
    }
}

/// The log refuses a commit whose draw would take a counter past `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draw {
    pub counter: Counter,
    pub amount: i64,
    pub limit: Option<i64>,
}

/// Fetch will make no further attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobAbandoned {
    pub failure: Failure,
    pub detail: Option<BlobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobClaimed {
    /// Random for each delivery, so that a worker can repeat its claim and no other can share it.
    pub claimant: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnded {
    pub outcome: Outcome,
    pub used: Allowance,
    pub models: Vec<ModelUse>,
    pub fallbacks: Vec<Fallback>,
    /// An [`Output`](super::Output).
    pub output: Option<BlobRef>,
    pub detail: Option<BlobRef>,
    pub transcript: Option<BlobRef>,
    pub draws: Vec<Draw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed(Failure),
    /// Not the job's fault, so it gets another attempt.
    Paused(Pause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    RateLimited {
        seconds: Option<u32>,
    },
    ModelUnavailable,
    Interrupted,
    /// The worker vanished. What it spent is unknown, so its whole reservation is charged.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    #[strum(to_string = "it ran out of time")]
    Timeout,
    #[strum(to_string = "it reached the spend cap")]
    SpendCap,
    #[strum(to_string = "it reached the limit on tool calls")]
    ToolLimit,
    #[strum(to_string = "it outgrew the model's context")]
    ContextFull,
    #[strum(to_string = "the model's answer could not be used")]
    InvalidAnswer,
    #[strum(to_string = "the model's provider refused the request")]
    ModelRefused,
    #[strum(to_string = "the model could not be reached")]
    ModelUnavailable,
    #[strum(to_string = "it passed a limit of the sandbox")]
    SandboxLimit,
    #[strum(to_string = "the project's environment is broken")]
    Environment,
    #[strum(to_string = "its worker kept dying")]
    Crashes,
    #[strum(to_string = "no model is configured")]
    NoModel,
    #[strum(to_string = "it is no longer wanted")]
    Withdrawn,
}

/// What one model was used for in one attempt, under the name that its provider answered with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelUse {
    pub model: String,
    pub requests: u32,
    pub tokens: Tokens,
    pub cost: Money,
    /// The part of `cost` that is a worst case, for requests whose usage was never reported.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub assumed: Money,
    /// As [`Counter::KeySpend`] names it, if the model has several.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub key: Option<u32>,
}

impl AttemptEnded {
    /// What providers reported. The rest of its spend is assumed.
    pub fn measured(&self) -> Money {
        self.models.iter().map(|used| used.cost - used.assumed).sum()
    }
}

/// `input` leaves out the cached tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tokens {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
}

impl Tokens {
    pub fn prompt(self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            output: self.output.saturating_add(other.output),
        }
    }
}

/// The route moved on from one model to the next. `status` is absent when there was no HTTP answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub from: String,
    pub to: String,
    pub status: Option<u16>,
}
