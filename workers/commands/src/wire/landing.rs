use roost_events::Time;
use roost_events::landing::{Gate, Health};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    pub commit: String,
    pub trusted: bool,
    pub diff: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// work, merging, sending, or a lane.
    pub switch: String,
    pub project: Option<String>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SwitchStatus {
    pub project: String,
    pub switch: String,
    pub why: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OfProject {
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Override {
    pub project: Option<String>,
    pub reason: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GateStatus {
    pub open: bool,
    pub project: String,
    pub gates: Vec<GateReading>,
    /// A founder's reason.
    pub overridden: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GateReading {
    pub gate: Gate,
    /// Absent before its first check.
    pub health: Option<Health>,
    pub since: Option<Time>,
    pub detail: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewDeploy {
    pub commit: String,
    pub release: Option<String>,
    pub project: Option<String>,
}
