//! A project: one repository, and the signals that are about it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use roost_events::job::Canary;
use roost_events::landing::Gate;
use serde::Deserialize;
use url::Url;

use crate::{AgentCap, Config, Schedule, Support, secrets};

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Not used if there is a forge.
    pub repository: Option<PathBuf>,
    /// The repository's `HEAD` when absent.
    pub branch: Option<String>,
    /// What the team is working towards, for the panel.
    pub goals: String,
    /// Slugs or ids.
    pub sentry_projects: Vec<String>,
    /// All when empty.
    pub sentry_environments: Vec<String>,
    pub sentry_level: Level,
    /// An issue becomes an item once it has this many events.
    pub sentry_count: u64,
    /// Only the team's own servers can send events.
    pub private_dsn: bool,
    pub mail_addresses: Vec<String>,
    pub slack_channels: Vec<String>,
    pub forge: Option<ForgeConfig>,
    pub production: Production,
    pub budget: Budget,
    pub canary: Option<Canary>,
    /// Run set-up and the suite when the instance starts, and then daily. True when absent.
    pub check_environment: Option<bool>,
    pub support: Support,
    /// A key of `people`, who answers for what nobody else owns.
    pub owner: Option<String>,
    /// With one, editions are offered as pull requests that add to it.
    pub changelog_file: Option<String>,
    pub journal_file: Option<String>,
    /// These three come before the tables of the same names at the top.
    pub(crate) routes: BTreeMap<String, Vec<String>>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) caps: BTreeMap<String, AgentCap>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Production {
    /// The one that fixes go to, when absent.
    pub branch: Option<String>,
    /// As the forge and Sentry call it in their deploys.
    pub environment: String,
    /// Whatever reaches the branch is live.
    pub deploys_on_merge: bool,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub quiet_period: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub canary_every: Duration,
}

impl Default for Production {
    fn default() -> Self {
        Self {
            branch: None,
            environment: "production".into(),
            deploys_on_merge: false,
            quiet_period: Duration::from_secs(24 * 3600),
            canary_every: Duration::from_secs(30 * 60),
        }
    }
}

/// The most that leaves the gate open.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub errors_in_6_hours: u64,
    pub events_of_an_issue_in_24_hours: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { errors_in_6_hours: 150, events_of_an_issue_in_24_hours: 100 }
    }
}

impl Project {
    pub fn has_code(&self) -> bool {
        self.repository.is_some() || self.forge.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeConfig {
    pub kind: ForgeKind,
    /// `owner/name`, or for plain git the address of the remote.
    pub repository: String,
    /// The forge's web address.
    pub(crate) url: Option<Url>,
    pub(crate) token_variable: Option<String>,
    pub(crate) read_token_variable: Option<String>,
    pub app_id: Option<u64>,
    pub app_key_file: Option<PathBuf>,
    /// An issue counts if it has one of these. All count when empty.
    pub labels: Vec<String>,
    pub merge_method: MergeMethod,
    pub merge_queue: bool,
    /// Checks that must have passed, besides that none has failed.
    pub required_checks: Vec<String>,
    pub ci_has_no_secrets: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ForgeKind {
    #[default]
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
    Git,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    #[default]
    Squash,
    Merge,
    Rebase,
}

impl ForgeConfig {
    /// Without a slash at its end.
    pub fn web_url(&self) -> &str {
        self.url.as_ref().map_or("https://github.com", |url| url.as_str().trim_end_matches('/'))
    }

    /// Where its token is sent. Empty for git over SSH.
    pub(crate) fn host(&self) -> String {
        let address = if self.kind == ForgeKind::Git { &self.repository } else { self.web_url() };
        Url::parse(address).ok().and_then(|url| url.host_str().map(String::from)).unwrap_or_default()
    }

    /// The variables of the token that may write, and of the one that may only read.
    pub fn token_variables(&self) -> (&str, &str) {
        let write = self.token_variable.as_deref().unwrap_or(secrets::FORGE_TOKEN);
        // A project with a token of its own may be on another host, which must not be sent the common one.
        let read = self.read_token_variable.as_ref().or(self.token_variable.as_ref());
        (write, read.map_or(secrets::FORGE_READ_TOKEN, String::as_str))
    }
}

impl Config {
    /// An item keeps its project's name for good. Where there is only one project, it is that one under any name, so
    /// that items that came in before there was a configuration find their repository.
    pub fn project(&self, name: &str) -> Option<&Project> {
        self.projects.get(self.project_name(name))
    }

    pub fn project_name<'a>(&'a self, name: &'a str) -> &'a str {
        if name == "default" && self.projects.len() == 1 { self.first_project() } else { name }
    }

    pub fn gates_of(&self, project: &str) -> Vec<Gate> {
        let budget = self.sentry.organization.is_some().then_some(Gate::Budget);
        budget
            .into_iter()
            .chain(self.project(project).and_then(|project| project.canary.as_ref()).map(|_| Gate::Canary))
            .collect()
    }

    pub fn first_project(&self) -> &str {
        self.projects.keys().next().map_or("default", String::as_str)
    }

    /// The project whose list has one of the names, the earlier the better, or else the first whose list is empty.
    pub fn project_listing(&self, names: &[String], list: impl Fn(&Project) -> &[String]) -> Option<&str> {
        let lists = |name: &String| {
            self.projects
                .iter()
                .find(|(_, project)| list(project).iter().any(|listed| listed.eq_ignore_ascii_case(name)))
        };
        let catch_all = || self.projects.iter().find(|(_, project)| list(project).is_empty());
        names.iter().find_map(lists).or_else(catch_all).map(|(name, _)| name.as_str())
    }

    pub fn project_for_sentry(&self, names: &[String]) -> Option<&str> {
        self.project_listing(names, |project| &project.sentry_projects)
    }

    pub fn project_for_repository(&self, full_name: &str) -> Option<&str> {
        self.project_listing(&[full_name.into()], |project| {
            project.forge.as_ref().map_or(&[], |forge| std::slice::from_ref(&forge.repository))
        })
    }

    /// The project that a person or a caller has named, who need not if there is only one.
    pub fn project_named(&self, name: Option<&str>) -> anyhow::Result<&str> {
        let names: Vec<_> = self.projects.keys().map(String::as_str).collect();
        let found = names.iter().find(|known| name.map_or(names.len() == 1, |name| name == **known));
        found.copied().ok_or_else(|| anyhow::anyhow!("choose a project with --project: {}", names.join(", ")))
    }
}
