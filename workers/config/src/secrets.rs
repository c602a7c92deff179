//! Which role may hold which secret. Secrets come only from `ROOST_*` variables and what the configuration names.

use anyhow::{Context, Result};
use roost_events::Role;

use crate::Config;

pub const DATABASE_URL: &str = "ROOST_DATABASE_URL";
pub const NATS_URL: &str = "ROOST_NATS_URL";
pub const BROKER_URL: &str = "ROOST_BROKER_URL";
pub const DEFAULT_BROKER: &str = "127.0.0.1:7879";
pub const TOKEN: &str = "ROOST_TOKEN";
pub const SENTRY_SECRET: &str = "ROOST_SENTRY_SECRET";
pub const SENTRY_TOKEN: &str = "ROOST_SENTRY_TOKEN";
pub const SENTRY_READ_TOKEN: &str = "ROOST_SENTRY_READ_TOKEN";
pub const FORGE_WEBHOOK_SECRET: &str = "ROOST_FORGE_WEBHOOK_SECRET";
pub const FORGE_TOKEN: &str = "ROOST_FORGE_TOKEN";
pub const FORGE_READ_TOKEN: &str = "ROOST_FORGE_READ_TOKEN";
pub const SLACK_SIGNING_SECRET: &str = "ROOST_SLACK_SIGNING_SECRET";
pub const SLACK_TOKEN: &str = "ROOST_SLACK_TOKEN";
pub const MAIL_TOKEN: &str = "ROOST_MAIL_TOKEN";
pub const MAILGUN_SIGNING_KEY: &str = "ROOST_MAILGUN_SIGNING_KEY";
pub const RESEND_WEBHOOK_SECRET: &str = "ROOST_RESEND_WEBHOOK_SECRET";
pub const RESEND_KEY: &str = "ROOST_RESEND_KEY";
pub const IMAP_PASSWORD: &str = "ROOST_IMAP_PASSWORD";
pub const SMTP_URL: &str = "ROOST_SMTP_URL";
pub const REPORT_TOKEN: &str = "ROOST_REPORT_TOKEN";
pub const FEEDBACK_KEY: &str = "ROOST_FEEDBACK_KEY";
pub const OIDC_SECRET: &str = "ROOST_OIDC_SECRET";
pub const S3_ACCESS_KEY: &str = "ROOST_S3_ACCESS_KEY";
pub const S3_SECRET_KEY: &str = "ROOST_S3_SECRET_KEY";
pub const MODEL: &str = "ROOST_MODEL";
pub const MODEL_URL: &str = "ROOST_MODEL_URL";
pub const MODEL_KEY: &str = "ROOST_MODEL_KEY";

const HOOK_SECRETS: [&str; 8] = [
    SENTRY_SECRET,
    FORGE_WEBHOOK_SECRET,
    SLACK_SIGNING_SECRET,
    MAIL_TOKEN,
    MAILGUN_SIGNING_KEY,
    RESEND_WEBHOOK_SECRET,
    REPORT_TOKEN,
    FEEDBACK_KEY,
];

/// Settings without a secret, which agent and verify may be given.
const HARMLESS: &[&str] = &[
    NATS_URL,
    BROKER_URL,
    MODEL,
    MODEL_URL,
    "ROOST_CONFIG",
    "ROOST_DATA",
    "ROOST_LOG",
    "ROOST_LOG_FORMAT",
    "ROOST_PROBE",
];

/// What other programs call their database, forge and mail credentials.
const FOREIGN_CREDENTIALS: &[&str] = &[
    "DATABASE_URL",
    "PGPASSWORD",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "GITLAB_TOKEN",
    "SMTP_PASSWORD",
    "SMTP_URL",
    "SENTRY_AUTH_TOKEN",
    "SLACK_BOT_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
];

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn required(name: &str) -> Result<String> {
    variable(name).with_context(|| format!("set {name}"))
}

/// The variable that a role takes a service's token from. Fetch does without the one that may write, if it can.
pub fn token_for<'a>(role: Role, (write, read): (&'a str, &'a str)) -> &'a str {
    if role == Role::Fetch && variable(read).is_some() { read } else { write }
}

impl Config {
    /// The operator's variables that a role is started with.
    pub fn secrets_of(&self, role: Role) -> Vec<&str> {
        let forges = self.projects.values().filter_map(|project| Some(project.forge.as_ref()?.token_variables()));
        let tokens = forges.chain([(SENTRY_TOKEN, SENTRY_READ_TOKEN)]).map(|both| token_for(role, both));
        let mailboxes = self.mailboxes.values().flat_map(|mailbox| {
            let refresh_token = mailbox.oauth.iter().filter_map(|oauth| oauth.refresh_token_variable.as_deref());
            refresh_token.chain([mailbox.password_variable.as_str()])
        });
        let facts = self.projects.values().flat_map(|project| project.support.sources.values());
        let facts = facts.filter_map(|source| source.database_variable.as_deref().or(source.token_variable.as_deref()));
        let for_setup = self.sandbox.setup_variables.iter().map(String::as_str);
        let canaries = self.projects.values().filter_map(|project| project.canary.as_ref());
        let own = match role {
            Role::Web => HOOK_SECRETS.into_iter().chain([OIDC_SECRET]).collect(),
            Role::Fetch => tokens.chain(mailboxes).chain(facts).chain([RESEND_KEY]).collect(),
            Role::Apply => tokens.chain([SLACK_TOKEN, SMTP_URL]).collect(),
            Role::Relay | Role::Broker => Vec::new(),
            Role::Agent => return self.model_keys().chain(for_setup).collect(),
            Role::Verify => {
                return for_setup.chain(canaries.flat_map(|canary| &canary.variables).map(String::as_str)).collect();
            }
        };
        [own, vec![S3_ACCESS_KEY, S3_SECRET_KEY]].concat()
    }

    fn model_keys(&self) -> impl Iterator<Item = &str> {
        self.models.values().flat_map(|model| model.key_variable.iter().chain(model.keys.keys())).map(String::as_str)
    }

    pub(crate) fn is_credential(&self, name: &str) -> bool {
        let is_ours = [Role::Fetch, Role::Apply].into_iter().any(|role| self.secrets_of(role).contains(&name));
        is_ours
            || name.starts_with("ROOST_")
            || FOREIGN_CREDENTIALS.contains(&name)
            || self.model_keys().any(|key| key == name)
    }

    /// Those of the variables that agent or verify must not be started with. Any `ROOST_*` variable is refused unless
    /// it is known to be theirs, so a new kind of credential is refused without anyone remembering to list it.
    pub fn forbidden_for(&self, role: Role, variables: impl Iterator<Item = String>) -> Vec<String> {
        let own = self.secrets_of(role);
        let allowed =
            |name: &str| HARMLESS.contains(&name) || own.contains(&name) || (role == Role::Agent && name == MODEL_KEY);
        variables.filter(|name| self.is_credential(name) && !allowed(name)).collect()
    }
}
