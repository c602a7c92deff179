use chrono::NaiveDate;
use roost_events::agent::{Autonomy, TrackRecord};
use roost_events::lesson::{LessonState, Teaching};
use roost_events::{Position, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AgentStatus {
    pub name: String,
    pub project: String,
    pub does: String,
    pub owner: Option<String>,
    pub is_paused: bool,
    pub rung: Autonomy,
    /// Those that it can stand on.
    pub rungs: Vec<Autonomy>,
    pub record: TrackRecord,
    pub suggested_rung: Option<Autonomy>,
    /// Each scheduled job with its cron line. Its other work starts on an event.
    pub schedules: Vec<(String, String)>,
    pub route: Vec<String>,
    pub jobs_today: i64,
    pub jobs_cap: Option<u32>,
    /// With what is reserved.
    pub spent_today_usd: f64,
    pub spend_cap_usd: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewRung {
    pub name: String,
    pub rung: Autonomy,
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PaperSummary {
    pub id: Position,
    pub genre: String,
    pub agent: String,
    pub project: String,
    pub day: String,
    pub is_public: bool,
    pub state: PaperState,
    pub text: String,
    pub remarks: Vec<String>,
    pub branch: Option<String>,
    pub pull_request: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PaperState {
    Writing,
    Draft,
    InReview,
    Merged,
    Published,
    /// Released to the team, and not known to have reached anyone.
    Undelivered,
    Delivered,
    Discarded,
    /// It has no text for anyone to read.
    Filed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PaperVerdict {
    pub id: String,
    /// In place of the agent's.
    pub text: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewCorrection {
    pub agent: String,
    /// What was wrong, or what would have been right.
    pub text: String,
    /// The item that its work was on.
    pub item: Option<String>,
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LessonSummary {
    pub id: String,
    pub project: String,
    pub agent: String,
    #[serde(flatten)]
    pub teaching: Teaching,
    pub state: LessonState,
    pub since: Time,
    pub replaces: Option<String>,
    /// The events that it is drawn from.
    pub corrections: Vec<Position>,
    /// How many of those came after it was accepted.
    pub came_back: usize,
    pub uses: i64,
    pub last_used: Option<NaiveDate>,
    pub branch: Option<String>,
    pub pull_request: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewLesson {
    /// Of a lesson that is to have these words, or to keep its id from another instance.
    pub id: Option<String>,
    pub agent: String,
    #[serde(flatten)]
    pub teaching: Teaching,
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewTask {
    pub text: String,
    pub project: Option<String>,
}
