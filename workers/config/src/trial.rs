//! A policy to try on the past: a repository's policy, an operator's configuration, or tables of both in one file.

use anyhow::{Result, anyhow, ensure};
use roost_events::item::{Lane, Rules};

use crate::policy::BandsPolicy;
use crate::text::{parse_toml, with_suggestion};
use crate::{Config, Policy};

/// What it does not set stays as it was at the time.
pub struct Trial {
    pub bands: Option<BandsPolicy>,
    pub max_changed_lines: Option<u32>,
    spread: Option<u8>,
    lanes: Option<Vec<Lane>>,
}

impl Trial {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let table: toml::Table = parse_toml("the policy", bytes)?;
        let is_set = |name: &str, key: &str| table.get(name).is_some_and(|inner| inner.get(key).is_some());
        let is_repositorys = |key: &str| {
            ["setup", "test", "checks", "needs", "package", "bands", "guard", "max_instruction_kb"].contains(&key)
        };
        let (policy, config): (toml::Table, toml::Table) =
            table.clone().into_iter().partition(|(key, _)| is_repositorys(key));
        let unreadable = |error: toml::de::Error| anyhow!("the policy: {}", with_suggestion(error.message().trim()));
        let (policy, config): (Policy, Config) =
            (policy.try_into().map_err(unreadable)?, config.try_into().map_err(unreadable)?);
        config.check_limits()?;
        let rules = config.rules();
        let trial = Self {
            bands: table.contains_key("bands").then(|| policy.bands()).transpose()?,
            max_changed_lines: is_set("approval", "max_changed_lines").then_some(rules.max_changed_lines),
            spread: is_set("panel", "spread").then_some(rules.spread),
            lanes: is_set("approval", "lanes").then_some(rules.lanes),
        };
        let is_empty = trial.bands.is_none()
            && trial.max_changed_lines.is_none()
            && trial.spread.is_none()
            && trial.lanes.is_none();
        ensure!(
            !is_empty,
            "the policy sets none of bands, panel.spread, approval.lanes and approval.max_changed_lines"
        );
        Ok(trial)
    }

    pub fn rules(&self, then: &Rules) -> Rules {
        Rules {
            spread: self.spread.unwrap_or(then.spread),
            lanes: self.lanes.clone().unwrap_or(then.lanes.clone()),
            ..then.clone()
        }
    }
}
