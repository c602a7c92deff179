use roost_events::letter::{LetterState, Purpose};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WhichLetters {
    /// A letter's id, or an item's.
    pub name: Option<String>,
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LetterSummary {
    pub id: String,
    pub item: Option<String>,
    pub purpose: Purpose,
    pub state: LetterState,
    pub to: String,
    /// The start of what its recipient wrote.
    pub answers: String,
    pub text: String,
    /// Why it is in that state.
    pub detail: String,
    /// Of running time. Absent unless its veto window runs.
    pub goes_in_seconds: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub address: String,
}
