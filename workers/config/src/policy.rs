//! A repository's own settings, always read from the base commit so that a patch cannot change its own trial.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Deserialize;

use crate::environment_policy::{EnvValue, ServicePolicy, ToolVersion};

pub const POLICY_PATH: &str = ".roost/policy.toml";

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Runs with access to the package registries, before any service starts.
    pub setup: Option<String>,
    /// Runs with the services and without network. The services' data is cached afterwards.
    pub prepare: Option<String>,
    pub test: Option<String>,
    pub checks: Vec<String>,
    /// Each is `NAME`, `NAME@VERSION`, or a table with these keys.
    pub services: Option<Vec<ServicePolicy>>,
    /// The version of an interpreter, a package manager or any conda-forge package.
    pub tools: BTreeMap<String, ToolVersion>,
    pub env: BTreeMap<String, EnvValue>,
    /// Labels that a worker must carry.
    pub needs: Vec<String>,
    #[serde(rename = "package")]
    pub packages: Vec<PackagePolicy>,
    // Read apart, so that a mistake in it stops no fix and no proof.
    #[schemars(with = "BandsPolicy")]
    bands: toml::Table,
    #[serde(rename = "guard")]
    pub guards: Vec<GuardPolicy>,
    pub max_instruction_kb: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BandsPolicy {
    pub direct: Vec<String>,
    pub founder: Vec<String>,
    pub owner: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardPolicy {
    pub name: String,
    pub pattern: String,
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default)]
    pub except: Vec<String>,
    pub message: Option<String>,
}

/// One part of a monorepo. Its commands run in its folder.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PackagePolicy {
    pub path: String,
    pub setup: Option<String>,
    pub prepare: Option<String>,
    pub test: Option<String>,
    pub checks: Vec<String>,
    pub services: Option<Vec<ServicePolicy>>,
    pub tools: BTreeMap<String, ToolVersion>,
    pub env: BTreeMap<String, EnvValue>,
    /// The paths of other packages, beyond those that its manifest names.
    pub depends_on: Vec<String>,
}

impl Policy {
    pub fn bands(&self) -> Result<BandsPolicy> {
        let bands = self.bands.clone().try_into();
        bands.map_err(|error| {
            anyhow!("{POLICY_PATH}, [bands]: {}", crate::text::with_suggestion(error.message().trim()))
        })
    }

    /// Returns true if a person has chosen the commands. The set-up agent then proposes none.
    pub fn has_commands(&self) -> bool {
        self.setup.is_some() || self.test.is_some() || !self.packages.is_empty()
    }

    /// Fills the environment's keys that are absent from the set-up agent's `proposal`. Its other keys are ignored.
    pub fn with_proposal(mut self, proposal: &str) -> Result<Self> {
        let Self { setup, prepare, test, services, tools, env, packages, .. } = Self::parse(proposal.as_bytes())?;
        (self.setup, self.test, self.packages) = (setup, test, packages);
        (self.prepare, self.services) = (self.prepare.or(prepare), self.services.or(services));
        self.tools = tools.into_iter().chain(self.tools).collect();
        self.env = env.into_iter().chain(self.env).collect();
        self.packages.iter_mut().for_each(|package| package.checks = self.checks.clone());
        Ok(self)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut policy: Self = crate::text::parse_toml(POLICY_PATH, bytes)?;
        for path in
            policy.packages.iter_mut().flat_map(|package| package.depends_on.iter_mut().chain([&mut package.path]))
        {
            *path = path.split(['/', '\\']).filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        }
        Ok(policy)
    }
}
