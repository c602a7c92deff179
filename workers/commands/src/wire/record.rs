use roost_events::signal::Source;
use roost_events::{ItemId, Position, Role, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SwitchStatus;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub position: Position,
    pub number: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LoggedEvent {
    pub position: Position,
    pub time: Time,
    pub stream: String,
    pub version: i64,
    pub kind: String,
    pub schema: i16,
    pub actor: String,
    pub cause: Option<Position>,
    pub trace: String,
    pub hash: String,
    pub payload: serde_json::Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub events: Position,
    /// Events that a stage has yet to handle.
    pub pending: i64,
    pub stages: Vec<StageLoad>,
    /// With what running attempts have reserved.
    pub spent_today_usd: f64,
    pub daily_cap_usd: f64,
    pub fixes_today: i64,
    pub fixers_running: i64,
    /// Work whose last try failed.
    pub failing: Vec<FailingWork>,
    pub set_aside: Vec<SetAside>,
    pub sources: Vec<SourceStatus>,
    /// The last day on which each source gave a signal.
    pub last_signals: Vec<(String, chrono::NaiveDate)>,
    pub incidents: Vec<Incident>,
    /// What the team has been told in the last day.
    pub notices: Vec<String>,
    /// Letters that have not gone.
    pub letters: usize,
    pub switched_off: Vec<SwitchStatus>,
    /// The last check of each project's base.
    pub environments: Vec<EnvironmentStatus>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EnvironmentStatus {
    pub project: String,
    pub ok: bool,
    pub checked_at: Time,
    /// The test counts, or the cause of the failure.
    pub summary: String,
    /// The output of the failed command, or the set-up agent's policy.
    pub detail: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StageLoad {
    pub stage: Role,
    pub open: i64,
    pub running: i64,
    /// When the oldest work that is not running arose.
    pub waiting_since: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FailingWork {
    pub position: Position,
    pub stage: Role,
    pub parked: bool,
    pub error: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SetAside {
    pub position: Position,
    pub time: Time,
    pub source: Source,
    pub unreadable: bool,
    pub reason: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SourceStatus {
    pub source: String,
    pub polled_at: Option<Time>,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub id: String,
    pub held: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RereadWhich {
    /// All that are unreadable, when absent.
    pub position: Option<Position>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reread {
    pub position: Position,
    pub items: Vec<ItemId>,
    pub set_aside: Option<String>,
    pub unreadable: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewImport {
    pub source: String,
    pub since: Time,
    pub count_only: bool,
}

/// `None` until it is done.
pub type Import = Option<Imported>;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub found: u32,
    /// For the panels. Absent if no model is set.
    pub estimated_usd: Option<f64>,
    pub daily_cap_usd: f64,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Triggered {
    pub name: String,
    pub slot: Time,
}
