//! Switches, which people and failing lanes set, and gates, which production's health sets.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::agent::{Agent, Autonomy};
use crate::item::Lane;
use crate::{BlobRef, Event, ItemId, Position, Record, Time};

const OVERRIDE_LASTS: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Switch {
    /// Every job, push, merge and message. Signals still come in.
    Work,
    /// Off while a project is on trial.
    Merging,
    /// To anyone outside the team. Off while a project is on trial.
    Sending,
    #[strum(to_string = "{0}")]
    Lane(Lane),
    #[strum(to_string = "{0}")]
    Agent(Agent),
}

impl Switch {
    /// Besides one for each agent.
    pub const ALL: [Self; 7] = [
        Self::Work,
        Self::Merging,
        Self::Sending,
        Self::Lane(Lane::Owner),
        Self::Lane(Lane::Sentry),
        Self::Lane(Lane::TrustedReporter),
        Self::Lane(Lane::Qa),
    ];

    pub fn starts_on(self) -> bool {
        !matches!(self, Self::Merging | Self::Sending)
    }
}

/// A kind of its own, because only `web` may append it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchTurnedOn {
    /// Every project, when absent.
    pub project: Option<String>,
    pub switch: Switch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchTurnedOff {
    pub project: Option<String>,
    pub switch: Switch,
    pub why: Option<BlobRef>,
}

pub struct Switches(pub Vec<Record>);

impl Switches {
    pub fn version(&self) -> i64 {
        self.0.last().map_or(0, |last| last.version)
    }

    pub fn before(&self, position: Position) -> Self {
        Self(self.0.iter().take_while(|record| record.position < position).cloned().collect())
    }

    /// What an item's project may have been called here. One that came before any configuration is in the only project.
    pub fn projects_for<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.0.iter().filter_map(|record| match &record.event {
            Event::SwitchTurnedOn(turned) => turned.project.as_deref(),
            _ => None,
        });
        named.filter(move |_| name == "default").chain([name])
    }

    pub fn last_turned(&self, name: &str, wanted: Switch) -> Option<&Record> {
        self.0.iter().rfind(|record| match &record.event {
            Event::SwitchTurnedOn(SwitchTurnedOn { project, switch })
            | Event::SwitchTurnedOff(SwitchTurnedOff { project, switch, .. }) => {
                *switch == wanted && project.as_ref().is_none_or(|project| project == name)
            }
            _ => false,
        })
    }

    /// The first switch that holds an agent's jobs. A canary goes on watching while all work is paused.
    pub fn holding(&self, project: &str, agent: Agent) -> Option<Switch> {
        let work = (agent != Agent::Canary).then_some(Switch::Work);
        work.into_iter().chain([Switch::Agent(agent)]).find(|switch| !self.is_on(project, *switch))
    }

    /// With the position at which it was set, or 0. The fixer's top rung is the switch for merging.
    pub fn rung(&self, project: &str, agent: Agent) -> (Autonomy, Position) {
        let granted = self.0.iter().rev().find_map(|record| match &record.event {
            Event::RungGranted(granted) if granted.project == project && granted.agent == agent => {
                Some((granted.rung, record.position)).filter(|(rung, _)| agent.rungs().contains(rung))
            }
            _ => None,
        });
        let (rung, since) = granted.unwrap_or((agent.first_rung(), 0));
        let Some(turned) = self.last_turned(project, Switch::Merging).filter(|_| agent == Agent::Fixer) else {
            return (rung, since);
        };
        let rung = match rung {
            _ if self.is_on(project, Switch::Merging) => Autonomy::Auto,
            Autonomy::Auto => Autonomy::DraftForReview,
            lower => lower,
        };
        (rung, since.max(turned.position))
    }

    pub fn is_on(&self, project: &str, switch: Switch) -> bool {
        self.last_turned(project, switch)
            .map_or(switch.starts_on(), |last| matches!(last.event, Event::SwitchTurnedOn(_)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Gate {
    Budget,
    Canary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Good,
    /// Sentry is down, which is no reason to stop.
    Unknown,
    /// Production is failing.
    Broken,
    /// The check cannot be made, and will not be until a person mends it.
    Misconfigured,
}

impl Health {
    pub fn closes(self) -> bool {
        matches!(self, Self::Broken | Self::Misconfigured)
    }
}

/// Appended when a gate's reading changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateChecked {
    pub gate: Gate,
    pub health: Health,
    /// The problems that closed it.
    pub culprits: Vec<ItemId>,
    pub detail: Option<BlobRef>,
}

/// For a day, or until a gate closes anew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateOverridden {
    pub reason: BlobRef,
}

/// One project's gates.
#[derive(Default)]
pub struct Gates {
    /// Each with when its health became what it is.
    readings: Vec<(GateChecked, Time)>,
    overridden: Option<(GateOverridden, Time)>,
    pub version: i64,
}

impl Gates {
    pub fn from_records(records: &[Record]) -> Self {
        let mut gates = Self::default();
        for record in records {
            gates.version = record.version;
            match &record.event {
                Event::GateChecked(checked) => {
                    let unchanged = gates.reading(checked.gate).filter(|(last, _)| last.health == checked.health);
                    let since = unchanged.map(|(_, since)| *since);
                    gates.overridden.take_if(|_| since.is_none() && checked.health.closes());
                    gates.readings.retain(|(last, _)| last.gate != checked.gate);
                    gates.readings.push((checked.clone(), since.unwrap_or(record.time)));
                }
                Event::GateOverridden(overridden) => gates.overridden = Some((overridden.clone(), record.time)),
                _ => {}
            }
        }
        gates
    }

    pub fn reading(&self, gate: Gate) -> Option<&(GateChecked, Time)> {
        self.readings.iter().find(|(checked, _)| checked.gate == gate)
    }

    pub fn overridden(&self, now: Time) -> Option<&GateOverridden> {
        self.overridden.as_ref().filter(|(_, at)| now < *at + OVERRIDE_LASTS).map(|(overridden, _)| overridden)
    }

    /// The first of the configured gates that holds a change back. One that has never been checked does.
    /// `fixed` are the problems that the change fixes.
    pub fn holding(&self, configured: &[Gate], fixed: &[ItemId], now: Time) -> Option<Gate> {
        let holds = |gate: &Gate| {
            self.reading(*gate).is_none_or(|(checked, _)| {
                checked.health.closes() && !checked.culprits.iter().any(|culprit| fixed.contains(culprit))
            })
        };
        configured.iter().copied().find(holds).filter(|_| self.overridden(now).is_none())
    }
}
