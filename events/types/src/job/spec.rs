//! A job as data: what fetch hands the agent and verify stages, and what they hand back.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allowance, Checkout, Failure, Fallback, ModelUse, Outcome, Patch, Proof, Tokens};
use crate::{Money, Role};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub work: Work,
    pub checkout: Option<Checkout>,
    /// The models to try, in order.
    pub route: Vec<Model>,
    /// From the fetch half to the apply half.
    #[serde(default)]
    pub notes: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// One answer that fits `schema`.
    Answer { prompt: Prompt, ask: String, schema: Value },
    /// A fixed sequence of edits. It ends early when the tests pass after a step.
    Steps { prompt: Prompt, steps: Vec<Step> },
    /// The model reads, searches, edits and runs the tests until it stops asking.
    ToolLoop { prompt: Prompt, ask: String },
    /// The model lists, searches and reads, and its last words are the answer.
    Explore { prompt: Prompt, ask: String },
    /// The model reads the repository and tries environments in the set-up sandbox. Its answer is a policy.
    FindEnvironment { prompt: Prompt, ask: String },
    /// `sh -c command`, with the task on stdin.
    Command { command: String, task: String },
    /// A vendor's coding agent, headless, with the task on stdin.
    CodingAgent { agent: CodingAgent, task: String },
    /// Run the tests of the packages that hold `paths`, or of all.
    CheckBase { paths: Vec<String> },
    /// `needs_test` is false for a change that a person asked for and no test can show.
    Prove { patch: Patch, needs_test: bool },
    /// The steps, and then the command.
    Canary(Canary),
}

/// As the operator writes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Canary {
    pub steps: Vec<HttpStep>,
    pub command: Option<String>,
    /// What the command may reach, as `host` or `host:port`.
    pub hosts: Vec<String>,
    /// The command gets these, and a step may use them as `${NAME}`.
    pub variables: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpStep {
    pub url: String,
    pub method: Option<String>,
    #[serde(default)]
    pub headers: std::collections::BTreeMap<String, String>,
    pub body: Option<String>,
    /// Any of 200 to 299, when absent.
    pub status: Option<u16>,
    pub contains: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodingAgent {
    ClaudeCode,
    Codex,
}

impl Spec {
    pub fn new(work: Work, checkout: Option<Checkout>) -> Self {
        Self { work, checkout, route: Vec::new(), notes: String::new() }
    }
}

/// What one that has been erased reads as.
impl Default for Work {
    fn default() -> Self {
        Self::CheckBase { paths: Vec::new() }
    }
}

/// Likewise.
impl Default for Output {
    fn default() -> Self {
        Self::Answer(Value::Null)
    }
}

impl Work {
    /// What a model is told of the case, if one is asked.
    pub fn dossier(&mut self) -> Option<&mut String> {
        match self {
            Self::Answer { prompt, .. }
            | Self::Steps { prompt, .. }
            | Self::ToolLoop { prompt, .. }
            | Self::FindEnvironment { prompt, .. }
            | Self::Explore { prompt, .. } => Some(&mut prompt.dossier),
            Self::Command { task, .. } | Self::CodingAgent { task, .. } => Some(task),
            Self::CheckBase { .. } | Self::Prove { .. } | Self::Canary(_) => None,
        }
    }

    pub fn stage(&self) -> Role {
        match self {
            Self::CheckBase { .. } | Self::Prove { .. } | Self::Canary(_) => Role::Verify,
            _ => Role::Agent,
        }
    }
}

/// The part of a conversation that related jobs share, so that a provider can cache it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    pub dossier: String,
    /// One with the fields of all those jobs. Hosted models put it before the rest, so each job's own would miss the cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
}

impl Prompt {
    pub fn new(system: impl Into<String>, dossier: String) -> Self {
        Self { system: system.into(), dossier, schema: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A code block of the answer becomes the whole file.
    Write { ask: String, path: String },
    /// Replace text in existing files, in `paths` if there are any.
    Change { ask: String, paths: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Only the agent stage knows a provider's address and key, so a job cannot send a key elsewhere.
    pub provider: String,
    /// The variable of one of its keys, if it has several.
    #[serde(default)]
    pub key: Option<String>,
    pub name: String,
    pub price: Price,
    pub context_tokens: u64,
    pub output_tokens: u64,
    /// Further top-level fields of each request.
    pub parameters: serde_json::Map<String, Value>,
}

/// Dollars for a million tokens, which is also [`Money`]'s unit for one token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub cache_write: f64,
    pub cache_read: f64,
    pub output: f64,
}

impl Price {
    pub fn of(self, tokens: Tokens) -> Money {
        let cost = self.input * tokens.input as f64
            + self.cache_write * tokens.cache_write as f64
            + self.cache_read * tokens.cache_read as f64
            + self.output * tokens.output as f64;
        Money(cost.ceil() as i64)
    }

    /// The most that a request can cost, however its prompt meets the cache.
    pub fn worst_case(self, prompt: u64, output: u64) -> Money {
        let dearest = self.input.max(self.cache_write).max(self.cache_read);
        Self { input: dearest, ..self }.of(Tokens { input: prompt, output, ..Tokens::default() })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Answer(Value),
    Diff(Bytes),
    Proof(Proof),
    /// With what failed, if anything did.
    Canary(Option<String>),
}

/// What a worker can take on, sent with its claim.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub labels: Vec<String>,
    /// Whether its host's memory budget admits another workspace.
    pub has_room: bool,
}

/// What the broker gives the worker that claims an attempt.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub spec: Spec,
    pub allowance: Allowance,
}

/// Renews a claim. If the worker vanishes, its last heartbeat says how many tool calls it had made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub doing: String,
    pub tool_calls: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AttemptResult {
    pub outcome: Outcome,
    pub output: Option<Output>,
    pub detail: String,
    pub models: Vec<ModelUse>,
    pub fallbacks: Vec<Fallback>,
    pub tool_calls: u32,
    pub transcript: String,
}

/// Why an attempt ends without an output.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Halt {
    pub outcome: Outcome,
    pub detail: String,
}

impl Halt {
    pub fn failed(failure: Failure, detail: impl Into<String>) -> Self {
        Self { outcome: Outcome::Failed(failure), detail: detail.into() }
    }

    pub fn paused(pause: super::Pause, detail: impl Into<String>) -> Self {
        Self { outcome: Outcome::Paused(pause), detail: detail.into() }
    }
}
