//! The team, and how much each outside reporter counts.

use roost_events::people::Rank;
use roost_events::signal::Author;
use serde::Deserialize;

use crate::Config;

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Person {
    pub role: Rank,
    pub email: Option<String>,
    /// Their user id.
    pub slack: Option<String>,
    /// Their login.
    pub forge: Option<String>,
    /// As bands and CODEOWNERS name them, such as `@payments`.
    pub teams: Vec<String>,
}

impl Person {
    /// As events name them. Another address under the same name is another person.
    pub fn id(&self, name: &str) -> String {
        let email = self.email.as_deref().unwrap_or_default().to_lowercase();
        roost_events::ItemId::derive(&[b"person", name.as_bytes(), email.as_bytes()]).0
    }
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    /// Where people reach it, if not at the address that it listens on.
    pub url: Option<url::Url>,
    pub oidc: Option<Oidc>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
}

impl Console {
    /// Only the path, if its address is not known.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default())
    }
}

impl Config {
    /// By a reporter's name: an address, `slack:ID` or `forge:LOGIN`.
    pub fn person(&self, reporter: &str) -> Option<(&str, &Person)> {
        let is_them = |person: &Person| {
            let (known, given) = match reporter.split_once(':') {
                Some(("slack", id)) => (&person.slack, id),
                Some(("forge", login)) => (&person.forge, login),
                _ => (&person.email, reporter),
            };
            known.as_ref().is_some_and(|known| known.eq_ignore_ascii_case(given))
        };
        self.people.iter().find(|(_, person)| is_them(person)).map(|(name, person)| (name.as_str(), person))
    }

    /// For words that are known to be this reporter's own.
    pub fn author(&self, reporter: &str) -> Author {
        match self.person(reporter).map(|(_, person)| person.role) {
            Some(Rank::Founder) => Author::Owner,
            Some(Rank::Operator) => Author::TrustedReporter,
            _ if self.approval.trusted_reporters.iter().any(|trusted| trusted.eq_ignore_ascii_case(reporter)) => {
                Author::TrustedReporter
            }
            _ => Author::Anyone,
        }
    }

    /// By a plan's name, or by a reporter's address and then its domain.
    pub fn weight(&self, name: &str) -> Option<u32> {
        let listed = |name: &str| self.weights.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        listed(name).or_else(|| listed(name.rsplit_once('@')?.1)).map(|(_, weight)| *weight)
    }
}
