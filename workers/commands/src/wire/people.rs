use roost_events::people::{Grants, Rank};
use roost_events::{Position, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub email: Option<String>,
    #[serde(rename = "role")]
    pub rank: Rank,
    /// Otherwise it is the owner, or from roost.toml.
    pub is_invited: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    #[serde(flatten)]
    pub account: Account,
    /// Without the commands that are denied.
    pub grants: Grants,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    pub name: String,
    pub email: Option<String>,
    #[serde(default)]
    pub role: Rank,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewLink {
    pub person: Option<String>,
    /// Gives none once anyone has signed in.
    pub only_at_first: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// Only a path, unless `console.url` is set.
    pub link: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub label: String,
    /// It reads by itself, and proposes the rest.
    #[serde(default)]
    pub agent: bool,
    /// Exceptions to that. Giving any makes it an agent's.
    pub grants: Option<Grants>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    /// It cannot be shown again.
    pub token: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub label: String,
    pub person: String,
    pub made: Time,
    pub grants: Option<Grants>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settlement {
    pub proposal: Position,
    pub allow: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub id: Position,
    pub by: String,
    pub command: String,
    pub input: serde_json::Value,
    pub expires: Time,
    pub state: ProposalState,
    pub settled_by: Option<String>,
    pub error: String,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProposalState {
    Open,
    Allowed,
    Refused,
    Expired,
    /// Allowed, but its command was refused.
    Failed,
}
