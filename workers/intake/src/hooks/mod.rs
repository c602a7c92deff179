//! A file for each source, which turns a request into signals. To add one, implement [`Hook`] and list it in [`ALL`].

pub(crate) mod forge;
mod mailgun;
mod postmark;
pub(crate) mod raw_mail;
mod report;
mod resend;
mod sendgrid;
pub(crate) mod sentry;
mod sentry_sdk;
mod ses;
mod slack;

use anyhow::{Result, bail};
use bytes::Bytes;
use roost_config::{Config, secrets};
use roost_events::signal::Source;

use crate::{Delivery, Label, Outcome, Read};

pub const ALL: &[&dyn Hook] = &[
    &sentry::Sentry,
    &sentry_sdk::SentrySdk,
    &forge::Forge("github"),
    &forge::Forge("gitea"),
    &slack::Slack,
    &raw_mail::RawMail,
    &postmark::Postmark,
    &mailgun::Mailgun,
    &sendgrid::SendGrid,
    &ses::Ses,
    &resend::Resend,
    &report::Report,
];

pub fn named(name: &str) -> Option<&'static dyn Hook> {
    ALL.iter().copied().find(|hook| hook.name() == name)
}

#[async_trait::async_trait]
pub trait Hook: Sync {
    /// As `roost inspect --source` takes it.
    fn name(&self) -> &'static str;

    fn source(&self) -> Source;

    /// What follows `/hooks/`, if it has a route.
    fn path(&self) -> Option<String> {
        Some(if self.source() == Source::Mail { format!("mail/{}", self.name()) } else { self.name().into() })
    }

    fn max_bytes(&self) -> usize {
        if self.source() == Source::Mail { crate::mail::MAX_BYTES } else { 5 << 20 }
    }

    /// Variables whose value a request may carry as its token.
    fn tokens(&self) -> &'static [&'static str] {
        if self.source() == Source::Mail { &[secrets::MAIL_TOKEN] } else { &[] }
    }

    /// The variable of a key that may be published, with which a request counts as anyone's.
    fn public_key(&self) -> Option<&'static str> {
        None
    }

    /// Where the sender puts its signature, and the setting that it is checked with.
    fn signature(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    fn checks_signatures(&self, _config: &Config) -> bool {
        self.signature().is_some_and(|(_, secret)| secrets::variable(secret).is_some())
    }

    /// An error means that it could not be checked just now.
    async fn is_signed(&self, _delivery: &Delivery, _config: &Config) -> Result<bool> {
        Ok(false)
    }

    /// An error means that it is unreadable.
    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read>;

    /// In the fetch stage, after [`Outcome::Defer`]. The outer error is retried, and the inner one is the content's.
    async fn complete(&self, _delivery: &Delivery, _config: &Config) -> Result<Result<Outcome>> {
        bail!("{} defers nothing", self.name())
    }

    /// A body without any secret that it holds.
    fn storable(&self, body: &Bytes) -> Bytes {
        body.clone()
    }
}

/// The project that the hook's address names with `?project=`.
fn project_in<'a>(label: &Label, config: &'a Config) -> Result<Option<&'a str>> {
    label.query.get("project").map(|name| config.project_named(Some(name))).transpose()
}
