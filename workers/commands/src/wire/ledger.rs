use roost_events::{Position, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// Up to today, in UTC. 30 when absent.
    pub days: Option<u16>,
}

/// Measured is what providers reported. Assumed is the worst case, charged where a report never came.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ledger {
    pub days: Vec<DaySpend>,
    pub agents: Vec<AgentSpend>,
    pub models: Vec<ModelSpend>,
    /// How many signals came, and how many items reached each step.
    pub funnel: Vec<(String, i64)>,
    pub landed: i64,
    pub decisions: i64,
    /// For how long those items had waited, together.
    pub decision_seconds: i64,
    /// Of all time.
    pub programs: Vec<Program>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DaySpend {
    pub day: chrono::NaiveDate,
    pub measured_usd: f64,
    pub assumed_usd: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AgentSpend {
    pub agent: String,
    pub runs: i64,
    pub seconds: f64,
    pub measured_usd: f64,
    pub assumed_usd: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ModelSpend {
    pub model: String,
    pub measured_usd: f64,
    pub prompt_tokens: i64,
    pub cached_tokens: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub id: String,
    pub name: String,
    pub owner: String,
    pub items: i64,
    pub landed: i64,
    pub cost_usd: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Assignment {
    pub id: String,
    /// Its name. None takes the item out.
    pub program: Option<String>,
    /// You, for a new program without one.
    pub owner: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WhichRuns {
    pub before: Option<Position>,
    pub agent: Option<String>,
    /// 50 when absent, and at most 10,000.
    pub limit: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub position: Position,
    pub time: Time,
    pub agent: String,
    pub item: Option<String>,
    pub title: Option<String>,
    pub models: String,
    pub outcome: String,
    pub seconds: f64,
    pub measured_usd: f64,
    pub assumed_usd: f64,
    pub has_transcript: bool,
}
