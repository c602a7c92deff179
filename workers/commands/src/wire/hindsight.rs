use roost_events::item::State;
use roost_events::{Position, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    /// A position, a UTC day or a time.
    pub at: String,
    /// The `position` of the last item of the page before.
    #[serde(default)]
    pub after: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StateThen {
    pub position: Position,
    pub time: Option<Time>,
    /// Switches.
    pub off: Vec<String>,
    pub items: Vec<ItemThen>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ItemThen {
    pub id: String,
    pub position: Position,
    pub project: String,
    pub title: String,
    pub state: State,
    pub pull_request: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PolicyText {
    /// TOML with any of the tables `bands`, `panel` and `approval`.
    pub policy: String,
    pub project: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Backtest {
    /// How many were looked at.
    pub decisions: u64,
    pub changed: Vec<ChangedDecision>,
    pub cannot_tell: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangedDecision {
    pub item: String,
    pub position: Position,
    pub time: Time,
    pub was: String,
    pub would_be: String,
    /// What really happened afterwards.
    pub became: String,
    pub cannot_tell: Option<String>,
}
