//! The outside services that signals come from.

use std::time::Duration;

use anyhow::{Result, ensure};
use roost_events::landing::Gate;
use roost_events::system::Round;
use serde::Deserialize;
use url::Url;

use crate::{Config, ForgeConfig, ForgeKind};

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Intake {
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub poll_every: Duration,
    /// More new items than this from one release or test run, in ten minutes, are an incident.
    pub burst: u32,
}

impl Default for Intake {
    fn default() -> Self {
        Self { poll_every: Duration::from_secs(600), burst: 20 }
    }
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sentry {
    pub url: Option<Url>,
    /// The API is used only if this is set.
    pub organization: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mail {
    /// Servers that add their verdicts to every mail, by the name that they give themselves.
    pub receivers: Vec<String>,
    pub resend_url: Option<Url>,
    pub ses_topic: Option<String>,
    pub ses_bucket: Option<String>,
    /// In place of the address of the topic's region.
    pub sns_url: Option<Url>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mailbox {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// Holds the password, or the OAuth client's secret.
    pub password_variable: String,
    pub oauth: Option<OAuth>,
    pub folder: String,
    /// The one that the server marks as sent mail, when absent.
    pub sent_folder: Option<String>,
    pub project: Option<String>,
}

impl Default for Mailbox {
    fn default() -> Self {
        Self {
            host: String::new(),
            port: 993,
            user: String::new(),
            password_variable: crate::secrets::IMAP_PASSWORD.into(),
            oauth: None,
            folder: "INBOX".into(),
            sent_folder: None,
            project: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub token_url: Url,
    pub client_id: String,
    /// Without it the client signs in as itself.
    pub refresh_token_variable: Option<String>,
    pub scope: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slack {
    pub url: Option<Url>,
    /// Ids of other bots whose messages are reports.
    pub bots: Vec<String>,
    /// The channel where the team is told things.
    pub notices: Option<String>,
}

impl Config {
    /// The sources that are polled.
    pub fn polls(&self) -> Vec<Round> {
        let hosted = self
            .projects
            .iter()
            .filter(|(_, project)| project.forge.as_ref().is_some_and(|forge| forge.kind != ForgeKind::Git));
        let sentry = self.sentry.organization.iter().map(|_| Round::Sentry);
        let mailboxes = self.mailboxes.keys().cloned().map(Round::Mailbox);
        sentry.chain(mailboxes).chain(hosted.map(|(name, _)| Round::Issues(name.clone()))).collect()
    }

    /// All work that comes round, with its interval.
    pub fn rounds(&self) -> Vec<(Round, Duration)> {
        let every = self.intake.poll_every;
        let mut rounds: Vec<_> = self.polls().into_iter().map(|round| (round, every)).collect();
        for (name, project) in &self.projects {
            rounds.extend(project.has_code().then(|| (Round::Landing(name.clone()), every)));
            if project.has_code() && project.check_environment != Some(false) {
                rounds.push((Round::Environment(name.clone()), Duration::from_secs(24 * 3600)));
            }
            rounds.extend(self.gates_of(name).into_iter().map(|gate| match gate {
                Gate::Budget => (Round::Budget(name.clone()), every),
                Gate::Canary => (Round::Canary(name.clone()), project.production.canary_every),
            }));
        }
        rounds
    }

    pub(crate) fn check_sources(&self) -> Result<()> {
        ensure!(self.intake.poll_every.as_secs() > 0, "intake.poll_every must be at least \"1s\"");
        ensure!(self.intake.burst > 0, "intake.burst must be at least 1");
        let is_amazon = self.blobs.s3_endpoint.as_ref().is_none_or(|url| url.contains(".amazonaws.com"));
        ensure!(
            is_amazon || self.mail.ses_bucket.is_none(),
            "mail.ses_bucket is read with the blobs' keys, so blobs.s3_endpoint must be Amazon's"
        );
        for (name, mailbox) in &self.mailboxes {
            ensure!(!mailbox.host.is_empty() && !mailbox.user.is_empty(), "mailboxes.{name} needs a host and a user");
            let is_known = mailbox.project.as_ref().is_none_or(|project| self.projects.contains_key(project));
            ensure!(is_known, "mailboxes.{name}.project is none of the projects");
        }
        for (name, forge) in self.projects.iter().filter_map(|(name, project)| Some((name, project.forge.as_ref()?))) {
            let is_word = |part: &str| {
                !part.is_empty() && part.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter))
            };
            let is_named = match forge.kind {
                ForgeKind::Git => !forge.repository.is_empty() && !forge.repository.starts_with('-'),
                _ => forge.repository.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)),
            };
            ensure!(
                is_named,
                "projects.{name}.forge.repository should be OWNER/NAME, or the remote's address for kind \"git\""
            );
            ensure!(forge.kind != ForgeKind::Gitea || forge.url.is_some(), "projects.{name}.forge needs its url");
            ensure!(
                forge.app_id.is_some() == forge.app_key_file.is_some(),
                "projects.{name}.forge needs app_id and app_key_file together"
            );
            let is_github = forge.kind == ForgeKind::Github;
            ensure!(
                is_github || !(forge.merge_queue || forge.app_id.is_some()),
                "projects.{name}.forge: only GitHub has apps and a merge queue"
            );
            let shares_token = |other: &ForgeConfig| {
                other.app_id.is_none()
                    && other.token_variables().0 == forge.token_variables().0
                    && other.host() != forge.host()
            };
            let mut others = self.projects.values().filter_map(|project| project.forge.as_ref());
            ensure!(
                forge.app_id.is_some() || !others.any(shares_token),
                "one forge's token would be sent to another: set projects.{name}.forge.token_variable"
            );
        }
        for (name, project) in &self.projects {
            let Some(canary) = &project.canary else { continue };
            ensure!(
                canary.command.is_some() || !canary.steps.is_empty(),
                "projects.{name}.canary needs a command or steps"
            );
            ensure!(
                project.production.canary_every.as_secs() > 0,
                "projects.{name}.production.canary_every must be at least \"1s\""
            );
            if let Some(variable) = canary.variables.iter().find(|variable| self.is_credential(variable)) {
                anyhow::bail!(
                    "{variable} may not be in projects.{name}.canary.variables: give the canary an account of its own"
                );
            }
        }
        Ok(())
    }
}
