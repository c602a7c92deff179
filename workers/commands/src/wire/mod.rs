//! The commands' inputs and outputs: the API's JSON, which is also what `--json` prints.

mod agents;
mod hindsight;
mod items;
mod landing;
mod ledger;
mod letters;
mod people;
mod record;

pub use agents::*;
pub use hindsight::*;
pub use items::*;
pub use landing::*;
pub use ledger::*;
pub use letters::*;
pub use people::*;
pub use record::*;
use roost_events::Position;
pub use roost_log::View;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const PAGE: i64 = 1000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub error: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Page {
    pub after: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Id {
    pub id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Name {
    pub name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct At {
    pub position: Position,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Which {
    pub id: String,
    /// The `seen` of what you were shown. If a person has decided since, this is refused.
    pub seen: Option<Position>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewText {
    pub id: String,
    pub text: String,
    /// The `seen` of what you were shown. If a person has decided since, this is refused.
    pub seen: Option<Position>,
}
