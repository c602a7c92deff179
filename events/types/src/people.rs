//! Who may act, by what credential, and what their agents ask of them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{BlobRef, Position, Time};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rank {
    Viewer,
    #[default]
    Operator,
    Founder,
}

/// What an agent may do with one command. The greater is the stricter.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Grant {
    Auto,
    Propose,
    Deny,
}

/// By command.
pub type Grants = BTreeMap<String, Grant>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PersonInvited {
    /// Random, so that inviting someone again revives none of their credentials.
    pub person: String,
    pub rank: Rank,
    pub name: BlobRef,
    pub email: Option<BlobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PersonRemoved {
    pub person: String,
}

/// Its stream is named for its kind and a hash of its secret, which is stored nowhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CredentialIssued {
    pub person: String,
    pub expires: Option<Time>,
    pub label: Option<BlobRef>,
    /// Present if it is an agent's.
    pub grants: Option<Grants>,
}

/// Used up, signed out of, or revoked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CredentialEnded {}

/// A person's agent asks for a command. A proposal is named by this event's position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposalMade {
    pub command: String,
    /// As JSON.
    pub input: BlobRef,
    pub expires: Time,
    /// Present if it is one of our own agents that asks.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub by: Option<crate::agent::Agent>,
}

impl ProposalMade {
    pub const LASTS: chrono::TimeDelta = chrono::TimeDelta::days(3);
    pub const HOW_TO_ALLOW: &str = "To allow it, answer this mail within three days with the word approve.";
}

/// A person has answered a proposal's mail. Their rank is checked when it is carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposalAccepted {
    pub proposal: Position,
    pub person: String,
}

/// Recorded before its command runs, so that it runs at most once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposalSettled {
    pub allowed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposalFailed {
    pub why: BlobRef,
}

/// A named group of items, with an owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramNamed {
    pub program: String,
    pub name: BlobRef,
    pub owner: String,
}
