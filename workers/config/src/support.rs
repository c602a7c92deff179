//! Wren, the facts that it may look up, and the outbox.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{Config, Rank};

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Support {
    /// Otherwise mail goes straight to the panel, and is not answered.
    pub wren: bool,
    /// What any customer may be told about the product.
    pub about: String,
    pub signature: String,
    /// A key of `people`.
    pub escalate_to: Option<String>,
    /// The only addresses that an answer may link to.
    pub links: Vec<String>,
    /// Further words that a customer should not read.
    pub jargon: Vec<String>,
    pub sources: BTreeMap<String, FactSource>,
}

impl Default for Support {
    fn default() -> Self {
        let (about, signature, escalate_to, links, jargon, sources) = Default::default();
        Self { wren: true, about, signature, escalate_to, links, jargon, sources }
    }
}

/// A query with `$1` for the customer's address, or a URL with `{email}` for it.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FactSource {
    pub query: Option<String>,
    pub database_variable: Option<String>,
    pub url: Option<String>,
    /// Holds the value of `token_header`, or else a bearer token.
    pub token_variable: Option<String>,
    pub token_header: Option<String>,
    /// The field of the answer that holds its rows.
    pub list: Option<String>,
    /// A row is kept only if this field of it is the customer's address, or lists it.
    pub address_field: Option<String>,
    /// The fields to keep of each row. All, when empty.
    pub fields: Vec<String>,
    pub rows: usize,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub time_limit: Duration,
    /// Never shown to the job that writes to a customer.
    pub team_only: bool,
}

impl Default for FactSource {
    fn default() -> Self {
        let (query, database_variable, url, token_variable, token_header, list, address_field, fields) =
            Default::default();
        let time_limit = Duration::from_secs(5);
        Self {
            query,
            database_variable,
            url,
            token_variable,
            token_header,
            list,
            address_field,
            fields,
            rows: 20,
            time_limit,
            team_only: false,
        }
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outbox {
    /// `Name <address>`, or an address.
    pub from: Option<String>,
    /// Keys of `people`, who are mailed notices. The founders, when absent.
    notify: Option<Vec<String>>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub answer_window: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub fixed_window: Duration,
    /// These three are for a day, and for what no person has sent.
    pub per_thread: u32,
    pub per_recipient: u32,
    pub per_day: u32,
}

impl Default for Outbox {
    fn default() -> Self {
        let [answer_window, fixed_window] = [1, 24].map(|hours| Duration::from_secs(hours * 3600));
        Self { from: None, notify: None, answer_window, fixed_window, per_thread: 5, per_recipient: 20, per_day: 200 }
    }
}

impl Config {
    /// Keys of `people`.
    pub fn notified(&self) -> Vec<&str> {
        let is_notified = |name: &String, role| {
            self.outbox.notify.as_ref().map_or(role == Rank::Founder, |names| names.contains(name))
        };
        self.people
            .iter()
            .filter(|(name, person)| person.email.is_some() && is_notified(name, person.role))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// One that the team receives support mail at, or sends it from.
    pub fn is_own_address(&self, address: &str) -> bool {
        let from = self.outbox.from.iter().filter_map(|from| from.trim_end_matches('>').rsplit('<').next());
        let listed = self
            .projects
            .values()
            .flat_map(|project| &project.mail_addresses)
            .chain(self.mailboxes.values().map(|mailbox| &mailbox.user));
        listed.map(String::as_str).chain(from).any(|own| own.trim().eq_ignore_ascii_case(address))
    }

    pub(crate) fn check_support(&self) -> Result<()> {
        let escalated = self.projects.values().filter_map(|project| project.support.escalate_to.as_ref());
        for name in escalated.chain(self.outbox.notify.iter().flatten()) {
            ensure!(
                self.people.get(name).is_some_and(|person| person.email.is_some()),
                "{name} is to be sent mail: set people.{name}.email"
            );
        }
        for (name, source) in self.projects.values().flat_map(|project| &project.support.sources) {
            // Without either, every customer would be shown the same rows.
            let is_for_one = |text: &String, mark: &str| text.contains(mark) || source.address_field.is_some();
            match (&source.query, &source.database_variable, &source.url) {
                (Some(query), Some(_), None) => {
                    ensure!(query.contains("$1"), "the source {name} needs $1 for the customer's address")
                }
                (None, None, Some(url)) => {
                    ensure!(
                        is_for_one(url, "{email}"),
                        "the source {name} needs {{email}} in its url, or an address_field"
                    );
                    let host = url.split('/').nth(2).unwrap_or_default();
                    ensure!(
                        !host.is_empty() && !host.contains('{'),
                        "the url of the source {name} should start like https://host/"
                    );
                }
                _ => anyhow::bail!("the source {name} needs a query and its database_variable, or else a url"),
            }
        }
        Ok(())
    }
}
