//! The operator's own agents, and every agent's caps, schedules and prompts.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use roost_events::agent::{Agent, Name};
use roost_events::paper::Genre;
use roost_events::system::Scheduled;
use serde::Deserialize;

use crate::text::unknown;
use crate::{Config, Schedule};

/// For one agent in one project, for a UTC day.
#[derive(Clone, Copy, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentCap {
    pub jobs: Option<u32>,
    /// In dollars.
    pub spend: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Teammate {
    pub prompt: String,
    pub critic: Option<String>,
    #[serde(default)]
    pub inputs: Vec<Input>,
    /// Paths in the repository.
    #[serde(default)]
    pub files: Vec<String>,
    schedule: Schedule,
    /// A key of `people`.
    pub owner: String,
    /// All, when empty.
    #[serde(default)]
    projects: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// What has been merged since its last note.
    Changes,
    /// The items that have come in since then.
    Items,
    /// What needs a person now.
    Inbox,
}

/// What a public text may not say.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Confidential {
    pub customers: Vec<String>,
    /// With all that is under them.
    pub hosts: Vec<String>,
    /// Advisories that are public, such as `CVE-2027-1234`. A change that names one may be described.
    pub disclosed: Vec<String>,
}

/// A prompt that is compiled in. `[prompts]` replaces it by its name.
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

/// Declares a crate's prompts, from its `prompts` folder, and lists them as `PROMPTS`.
#[macro_export]
macro_rules! prompts {
    ($agent:literal: $($constant:ident = $file:literal),*) => {
        $(const $constant: $crate::BuiltIn = $crate::BuiltIn {
            name: concat!($agent, "/", $file),
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/", $file, ".md")),
        };)*
        pub const PROMPTS: &[$crate::BuiltIn] = &[$($constant),*];
    };
}

/// Lessons come before the brief, which lists those that wait.
const USUAL_SCHEDULES: [(Genre, &str); 4] = [
    (Genre::Changelog, "0 6 * * * UTC"),
    (Genre::Lessons, "0 6 * * * UTC"),
    (Genre::Brief, "0 7 * * * UTC"),
    (Genre::Digest, "0 7 * * MON UTC"),
];
/// What `roost pause`, `roost trigger` and `[routes]` already mean something else by.
const TAKEN: &str =
    "work merging sending owner sentry trusted_reporter qa poll landing budget check_environment default one_shot";

impl Config {
    pub fn prompt(&self, built_in: BuiltIn) -> &str {
        self.prompts.get(built_in.name).map_or(built_in.text, String::as_str)
    }

    pub fn check_prompts(&self, known: &[&BuiltIn]) -> Result<()> {
        let names: Vec<_> = known.iter().map(|prompt| prompt.name).collect();
        for (name, text) in &self.prompts {
            ensure!(names.contains(&name.as_str()), "prompts: {}", unknown("key", name, &names));
            ensure!(!text.trim().is_empty(), "prompts: {name} is empty");
        }
        Ok(())
    }

    fn own_in(&self, project: &str) -> impl Iterator<Item = Name> {
        let works_in = move |own: &Teammate| own.projects.is_empty() || own.projects.iter().any(|name| name == project);
        self.agents.iter().filter(move |(_, own)| works_in(own)).map(|(name, _)| name.as_str().into())
    }

    pub fn agents_in(&self, project: &str) -> Vec<Agent> {
        Agent::BUILT_IN.into_iter().chain(self.own_in(project).map(Agent::Own)).collect()
    }

    pub fn genres_in(&self, project: &str) -> Vec<Genre> {
        Genre::SCHEDULED.into_iter().chain(self.own_in(project).map(Genre::Own)).collect()
    }

    pub fn teammate(&self, agent: Agent) -> Option<&Teammate> {
        self.agents.get(&agent.to_string())
    }

    pub fn agent_named(&self, project: &str, name: &str) -> Result<Agent> {
        let agents = self.agents_in(project);
        let names: Vec<_> = agents.iter().map(Agent::to_string).collect();
        agents
            .into_iter()
            .find(|agent| agent.to_string() == name)
            .ok_or_else(|| anyhow!(unknown("agent", name, &names)))
    }

    pub fn cap(&self, project: &str, agent: Agent) -> AgentCap {
        let of = |caps: &BTreeMap<String, AgentCap>| caps.get(&agent.to_string()).copied().unwrap_or_default();
        let (own, common) =
            (self.project(project).map(|project| of(&project.caps)).unwrap_or_default(), of(&self.caps));
        AgentCap { jobs: own.jobs.or(common.jobs), spend: own.spend.or(common.spend) }
    }

    /// `None` for a job that starts on its event, or is off.
    pub fn schedule(&self, project: &str, job: impl ToString) -> Option<&Schedule> {
        let job = job.to_string();
        let own = self.project(project).and_then(|project| project.schedules.get(&job));
        own.or(self.schedules.get(&job)).filter(|schedule| schedule.has_slots())
    }

    /// A key of `people`: who answers for the project, or else the first who is told of things.
    pub fn owner_of(&self, project: &str) -> Option<&str> {
        self.project(project).and_then(|project| project.owner.as_deref()).or(self.notified().first().copied())
    }

    /// In the time zone of the paper's schedule.
    pub fn day_of(&self, project: &str, genre: Genre, time: roost_events::Time) -> String {
        self.schedule(project, genre)
            .and_then(|schedule| schedule.day_of(time))
            .unwrap_or(time.date_naive().to_string())
    }

    /// The repository's file that a public paper is added to.
    pub fn file_for(&self, project: &str, genre: Genre) -> Option<&str> {
        let project = self.project(project).filter(|project| project.has_code())?;
        match genre {
            Genre::Changelog => project.changelog_file.as_deref(),
            Genre::Journal => project.journal_file.as_deref(),
            _ => None,
        }
    }

    pub fn has_team(&self) -> bool {
        !self.notified().is_empty() || self.slack.notices.is_some()
    }

    pub(crate) fn check_agents(&mut self) -> Result<()> {
        for (name, own) in &self.agents {
            let is_plain =
                |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter);
            ensure!(
                (1..=Name::LONGEST).contains(&name.len()) && name.chars().all(is_plain),
                "agents.{name}: a name has at most {} small letters, digits, - and _",
                Name::LONGEST
            );
            let is_free = matches!((name.parse(), name.parse()), (Ok(Agent::Own(_)), Ok(Genre::Own(_))))
                && TAKEN.split(' ').all(|taken| taken != name)
                && roost_events::item::Member::ALL.iter().all(|member| member.to_string() != *name);
            ensure!(is_free, "agents.{name}: that name is taken by a built-in agent, job or switch");
            ensure!(!own.prompt.trim().is_empty(), "agents.{name}.prompt is empty");
            ensure!(self.people.contains_key(&own.owner), "agents.{name}.owner: add {} to the people", own.owner);
            if let Some(project) = own.projects.iter().find(|project| !self.projects.contains_key(*project)) {
                bail!("agents.{name}.projects: there is no project {project}");
            }
            self.schedules.entry(name.clone()).or_insert(own.schedule.clone());
        }
        for (genre, line) in USUAL_SCHEDULES {
            self.schedules.entry(genre.to_string()).or_insert(line.to_owned().try_into().map_err(anyhow::Error::msg)?);
        }

        let own = || self.agents.keys().cloned();
        let agents: Vec<_> = Agent::BUILT_IN.iter().map(Agent::to_string).chain(own()).collect();
        let held: Vec<_> = Scheduled::ALL.iter().map(Scheduled::to_string).collect();
        let jobs: Vec<_> =
            held.iter().cloned().chain(Genre::SCHEDULED.iter().map(Genre::to_string)).chain(own()).collect();
        for (name, schedule) in self.projects.values().flat_map(|project| &project.schedules).chain(&self.schedules) {
            ensure!(jobs.contains(name), "schedules: {}", unknown("key", name, &jobs));
            match (held.contains(name), schedule) {
                (true, Schedule::Off) => bail!("schedules.{name} cannot be off: stop it with `roost pause {name}`"),
                (false, Schedule::OnEvent) => bail!("{name} has no event to start on: give it a cron line, or \"off\""),
                _ => {}
            }
        }
        for (name, cap) in self.projects.values().flat_map(|project| &project.caps).chain(&self.caps) {
            ensure!(agents.contains(name), "caps: {}", unknown("agent", name, &agents));
            ensure!(cap.spend.is_none_or(|spend| (0.0..1e9).contains(&spend)), "caps.{name}.spend must be 0 or more");
        }
        for (name, project) in &self.projects {
            let is_known = project.owner.as_ref().is_none_or(|owner| self.people.contains_key(owner));
            ensure!(is_known, "projects.{name}.owner is none of the people");
            for file in project.changelog_file.iter().chain(&project.journal_file) {
                let is_inside = file.split('/').all(|part| !["", ".", "..", ".git"].contains(&part));
                ensure!(
                    is_inside,
                    "projects.{name}: {file} should be a path from the repository's top, as in docs/NEWS.md"
                );
            }
        }
        Ok(())
    }
}
