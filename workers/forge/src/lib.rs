//! GitHub, Gitea and Forgejo, behind one type. Their APIs differ in details, and each detail is a match on the kind.

mod access;
mod checks;
mod issues;
mod pulls;
mod reviews;

use roost_config::{ForgeConfig, ForgeKind};
use roost_events::Role;
use roost_services::{Api, Trouble};
use serde_json::Value;

pub use access::git_access;
pub use checks::{Check, CheckState};
pub use issues::OWN_MARK;
pub use pulls::Pull;
pub use reviews::{Access, Review, Stance};

const NAME: &str = "The forge";

pub type Result<T> = std::result::Result<T, Trouble>;

pub struct Forge<'a> {
    config: &'a ForgeConfig,
    api: Api,
}

impl<'a> Forge<'a> {
    /// `None` for plain git, which has no API.
    pub async fn open(config: &'a ForgeConfig, role: Role) -> Result<Option<Self>> {
        if config.kind == ForgeKind::Git {
            return Ok(None);
        }
        let token = access::token(config, role).await?;
        Ok(Some(Self { config, api: access::api(config, &token)? }))
    }

    fn is_github(&self) -> bool {
        self.config.kind == ForgeKind::Github
    }

    /// A path under the repository's own.
    fn path<'p>(&'p self, rest: &[&'p str]) -> Vec<&'p str> {
        ["repos"].into_iter().chain(self.config.repository.split('/')).chain(rest.iter().copied()).collect()
    }

    async fn get(&self, rest: &[&str]) -> Result<Value> {
        self.api.get(&self.path(rest), &[]).await
    }

    async fn post(&self, rest: &[&str], body: Value) -> Result<Value> {
        self.api.write(reqwest::Method::POST, &self.path(rest), body).await
    }

    async fn list(&self, rest: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>> {
        self.list_inside(rest, query, "").await
    }

    async fn list_inside(&self, rest: &[&str], query: &[(&str, &str)], inside: &str) -> Result<Vec<Value>> {
        let size = if self.is_github() { ("per_page", "100") } else { ("limit", "50") };
        self.api.list(&self.path(rest), &[query, &[size]].concat(), inside).await
    }

    pub async fn rehearse(&self) -> Result<()> {
        self.get(&[]).await.map(drop)
    }
}
