//! The agents, and how far each may be trusted.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// Every task belongs to one: see [`Task::agent`](crate::job::Task::agent).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Agent {
    Panel,
    Fixer,
    Proof,
    Reviewer,
    Canary,
    Wren,
    Analyst,
    Changelog,
    Lark,
    Tutor,
    EnvironmentSetup,
    /// One that the operator has defined.
    #[serde(untagged)]
    #[strum(default)]
    Own(Name),
}

/// The ladder of trust.
#[derive(
    Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, schemars::JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Autonomy {
    ProposalOnly,
    DraftForReview,
    Auto,
}

impl Autonomy {
    pub const ALL: [Self; 3] = [Self::ProposalOnly, Self::DraftForReview, Self::Auto];
}

impl Agent {
    pub const BUILT_IN: [Self; 11] = [
        Self::Panel,
        Self::Fixer,
        Self::Proof,
        Self::Reviewer,
        Self::Canary,
        Self::Wren,
        Self::Analyst,
        Self::Changelog,
        Self::Lark,
        Self::Tutor,
        Self::EnvironmentSetup,
    ];

    /// Those whose work is for people outside the team, or changes what others are told, stop short of auto.
    pub fn rungs(self) -> RangeInclusive<Autonomy> {
        use Autonomy::*;
        match self {
            Self::Panel | Self::Fixer | Self::Lark | Self::Own(_) => ProposalOnly..=Auto,
            Self::Wren | Self::Changelog | Self::Tutor => ProposalOnly..=DraftForReview,
            Self::Reviewer | Self::Analyst | Self::EnvironmentSetup => ProposalOnly..=ProposalOnly,
            Self::Proof | Self::Canary => Auto..=Auto,
        }
    }

    pub fn first_rung(self) -> Autonomy {
        match self {
            Self::Fixer | Self::Own(_) => Autonomy::DraftForReview,
            _ => *self.rungs().end(),
        }
    }

    pub fn asks_a_model(self) -> bool {
        !matches!(self, Self::Proof | Self::Canary)
    }
}

/// Only `web` may append this, so only a person moves an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RungGranted {
    pub project: String,
    pub agent: Agent,
    pub rung: Autonomy,
}

/// What people made of one piece of an agent's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkMarked {
    pub kept: bool,
}

/// An agent's latest marks, since its rung was last set.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TrackRecord {
    pub kept: u32,
    pub corrected: u32,
}

impl TrackRecord {
    pub const LOOKED_AT: i64 = 20;

    pub fn suggests(self, agent: Agent, rung: Autonomy) -> Option<Autonomy> {
        let next = Autonomy::ALL.into_iter().find(|next| *next > rung && agent.rungs().contains(next));
        next.filter(|_| self.kept >= 10 + 9 * self.corrected)
    }
}

/// A key of the configuration's `agents`. It is held inline, as tasks and switches are copied freely.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Name([u8; Name::LONGEST]);

impl Name {
    pub const LONGEST: usize = 24;
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0)))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.to_string()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promotion_is_suggested_by_a_clean_record_and_never_past_the_top() {
        let suggested =
            |kept, corrected, agent| TrackRecord { kept, corrected }.suggests(agent, Autonomy::DraftForReview);
        assert_eq!(suggested(10, 0, Agent::Fixer), Some(Autonomy::Auto));
        assert_eq!(suggested(19, 1, Agent::Fixer), Some(Autonomy::Auto));
        assert_eq!(
            [suggested(9, 0, Agent::Fixer), suggested(18, 2, Agent::Fixer), suggested(20, 0, Agent::Wren)],
            [None; 3]
        );
    }
}
