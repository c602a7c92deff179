//! `roost.toml`, the operator's, and `.roost/policy.toml`, a repository's. Neither holds a secret.

mod agents;
pub mod environment_policy;
mod models;
mod people;
mod policy;
mod project;
mod reference;
mod schedule;
pub mod secrets;
mod sources;
mod support;
#[cfg(test)]
mod tests;
mod text;
mod trial;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use roost_events::Money;
use roost_events::item::{FixMode, Lane, Rules};
use roost_events::job::{Caps, Counter, Draw};
use roost_events::signal::Source;
use serde::Deserialize;

pub use agents::{AgentCap, BuiltIn, Confidential, Input, Teammate};
pub use models::{Api, ModelConfig};
pub use people::{Console, Oidc, Person};
pub use policy::{BandsPolicy, POLICY_PATH, PackagePolicy, Policy};
pub use project::{ForgeConfig, ForgeKind, Level, MergeMethod, Project};
pub use reference::{reference, schema};
pub use roost_events::people::Rank;
pub use schedule::{Schedule, parse_time};
pub use sources::{Intake, Mail, Mailbox, OAuth, Sentry, Slack};
pub use support::{FactSource, Outbox, Support};
pub use text::{decode_text, unknown};
pub use trial::Trial;

pub const CONFIG_FILE: &str = "roost.toml";

/// `--data`, or else `nightroost` in the user's folder for data.
pub fn data_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    let shared = secrets::variable("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or(std::env::home_dir().map(|home| home.join(".local/share")));
    let folder =
        given.or(shared.map(|shared| shared.join("nightroost"))).context("say where to keep data, with --data DIR")?;
    Ok(std::path::absolute(folder)?)
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub path: Option<PathBuf>,
    pub projects: BTreeMap<String, Project>,
    pub models: BTreeMap<String, ModelConfig>,
    routes: BTreeMap<String, Vec<String>>,
    panel: Panel,
    pub approval: Approval,
    pub fixer: Fixer,
    spend: Spend,
    schedules: BTreeMap<String, Schedule>,
    caps: BTreeMap<String, AgentCap>,
    agents: BTreeMap<String, Teammate>,
    prompts: BTreeMap<String, String>,
    pub confidential: Confidential,
    pub workers: Workers,
    pub sandbox: Sandbox,
    pub blobs: Blobs,
    pub backup: Backups,
    pub intake: Intake,
    pub sentry: Sentry,
    pub mail: Mail,
    pub mailboxes: BTreeMap<String, Mailbox>,
    pub slack: Slack,
    pub outbox: Outbox,
    pub console: Console,
    pub people: BTreeMap<String, Person>,
    /// By address, domain or plan.
    weights: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Panel {
    spread: u8,
}

impl Default for Panel {
    fn default() -> Self {
        Self { spread: 4 }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    lanes: Vec<Lane>,
    pub trusted_reporters: Vec<String>,
    max_changed_lines: u32,
}

impl Default for Approval {
    fn default() -> Self {
        let lanes = vec![Lane::Owner, Lane::Sentry, Lane::TrustedReporter];
        Self { lanes, trusted_reporters: Vec::new(), max_changed_lines: 50 }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fixer {
    /// How each try runs. The last rung repeats.
    pub ladder: Vec<FixMode>,
    pub agent_command: Option<String>,
    pub at_once: u32,
    pub per_day: u32,
    /// For each project.
    pub open_pulls: u32,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    time_limit: Duration,
    pub tool_calls: u32,
    retries: u32,
}

impl Default for Fixer {
    fn default() -> Self {
        let time_limit = Duration::from_secs(25 * 60);
        Self {
            ladder: Vec::new(),
            agent_command: None,
            at_once: 2,
            per_day: 45,
            open_pulls: 10,
            time_limit,
            tool_calls: 300,
            retries: 1,
        }
    }
}

impl Fixer {
    pub fn seconds(&self) -> u32 {
        u32::try_from(self.time_limit.as_secs()).unwrap_or(u32::MAX)
    }
}

/// In dollars.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Spend {
    job: f64,
    day: f64,
    /// The part of the day's spend and fixes that one source may use.
    source_share: f64,
}

impl Default for Spend {
    fn default() -> Self {
        Self { job: 3.0, day: 50.0, source_share: 0.75 }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Workers {
    /// What each fetch, agent and apply process works on at the same time. For agent, that is model conversations.
    pub at_once: NonZeroU16,
}

impl Default for Workers {
    fn default() -> Self {
        Self { at_once: NonZeroU16::MIN.saturating_add(15) }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub memory_mb: u64,
    pub disk_mb: u64,
    pub processes: u64,
    /// Further toolchain folders to show.
    pub read_only: Vec<PathBuf>,
    /// Further hosts that set-up may reach, as `host` or `host:port`.
    pub registries: Vec<String>,
    /// Variables, such as a private registry's token, that set-up gets and nothing else does.
    pub setup_variables: Vec<String>,
    /// For all of a host's sandboxes together. Three quarters of its memory when absent.
    pub host_memory_mb: Option<u64>,
    /// What this host's workers offer to a policy's `needs`.
    pub labels: Vec<String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            memory_mb: 4096,
            disk_mb: 10_240,
            processes: 1024,
            read_only: Vec::new(),
            registries: Vec::new(),
            setup_variables: Vec::new(),
            host_memory_mb: None,
            labels: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Blobs {
    pub s3_bucket: Option<String>,
    pub s3_region: Option<String>,
    pub s3_endpoint: Option<String>,
    /// How long what people and models wrote about a case is kept. For ever, when absent.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub keep: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Backups {
    pub schedule: Schedule,
    pub keep: NonZeroUsize,
    pub folder: Option<PathBuf>,
}

impl Default for Backups {
    fn default() -> Self {
        let schedule = Schedule::try_from("0 3 * * * UTC".to_owned()).unwrap_or(Schedule::Off);
        Self { schedule, keep: NonZeroUsize::MIN.saturating_add(2), folder: None }
    }
}

impl Config {
    /// Reads `path`, or else `roost.toml` in the current folder if there is one.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let path = path.or(Some(Path::new(CONFIG_FILE)).filter(|default| default.exists()));
        Self::read(path, &secrets::variable)
    }

    fn read(path: Option<&Path>, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut config = Self::default();
        if let Some(path) = path {
            let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            config = text::parse_toml(&path.display().to_string(), &bytes)?;
            config.anchor(std::path::absolute(path)?);
        }
        if config.projects.is_empty() {
            config.projects.insert("default".into(), Project::default());
        }
        config.adopt_model_from(variable)?;
        config.check_agents()?;
        config.check_models()?;
        config.check_limits()?;
        config.check_sources()?;
        config.check_support()?;
        let Console { url, oidc } = &config.console;
        ensure!(
            oidc.is_none() || url.is_some(),
            "console.oidc needs console.url, for the provider to send people back to"
        );
        let is_bare = |url: &url::Url| url.path() == "/" && url.scheme().starts_with("http");
        ensure!(
            url.as_ref().is_none_or(is_bare),
            "console.url should look like https://roost.example.com, with no path"
        );
        Ok(config)
    }

    /// Paths in the file are relative to the file.
    fn anchor(&mut self, file: PathBuf) {
        let repositories = self.projects.values_mut().flat_map(|project| {
            project.repository.iter_mut().chain(project.forge.iter_mut().flat_map(|forge| &mut forge.app_key_file))
        });
        let key_files = self.models.values_mut().filter_map(|model| model.key_file.as_mut());
        for path in repositories.chain(key_files).chain(&mut self.sandbox.read_only).chain(&mut self.backup.folder) {
            *path = match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => file.with_file_name("").join(&path),
            };
        }
        self.path = Some(file);
    }

    fn check_limits(&self) -> Result<()> {
        for (key, dollars) in [("job", self.spend.job), ("day", self.spend.day)] {
            ensure!((0.0..1e9).contains(&dollars), "spend.{key} must be a number of dollars, 0 or more");
        }
        ensure!((0.5..=1.0).contains(&self.spend.source_share), "spend.source_share must be from 0.5 to 1");
        ensure!((1..=10).contains(&self.panel.spread), "panel.spread must be from 1 to 10");
        let has_command = self.fixer.agent_command.is_some() || !self.fixer.ladder.contains(&FixMode::Command);
        ensure!(has_command, "fixer.ladder has \"command\", so set fixer.agent_command");
        if let Some(name) = self.sandbox.setup_variables.iter().find(|name| self.is_credential(name)) {
            anyhow::bail!(
                "{name} may not be in sandbox.setup_variables: give the registry a read-only token of its own"
            );
        }
        ensure!(
            self.blobs.keep.is_none_or(|keep| (1..1 << 32).contains(&keep.as_secs())),
            "blobs.keep should be a time such as \"400d\""
        );
        ensure!(!matches!(self.backup.schedule, Schedule::OnEvent), "backup.schedule is a cron line, or \"off\"");
        ensure!(self.fixer.at_once > 0, "fixer.at_once must be at least 1; to start no fixes, set fixer.per_day = 0");
        ensure!(self.fixer.time_limit.as_secs() > 0, "fixer.time_limit must be at least \"1s\"");
        Ok(())
    }

    pub fn rules(&self) -> Rules {
        Rules {
            spread: self.panel.spread,
            lanes: self.approval.lanes.clone(),
            max_changed_lines: self.approval.max_changed_lines,
            tries: self.fixer.retries.saturating_add(1),
            rung: None,
        }
    }

    pub fn caps(&self) -> Caps {
        Caps { job: Money::from_dollars(self.spend.job), day: Money::from_dollars(self.spend.day) }
    }

    /// One source's part of a daily limit. What an owner hands in has all of it.
    pub fn share_for(&self, source: Source, limit: i64) -> Option<i64> {
        Some((limit as f64 * self.spend.source_share).ceil() as i64)
            .filter(|share| source != Source::Report && *share < limit)
    }

    /// One place among a project's open pull requests.
    pub fn open_pull(&self, project: &str) -> Draw {
        Draw {
            counter: Counter::OpenPulls(Counter::hash(project)),
            amount: 1,
            limit: Some(self.fixer.open_pulls.into()),
        }
    }
}
