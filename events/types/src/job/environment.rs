//! What a package's commands need at run time: tools, environment variables, services and migrated data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// The version requirement of each tool, by name. `*` accepts any version.
    pub tools: BTreeMap<String, String>,
    pub env_vars: BTreeMap<String, String>,
    pub services: Vec<Service>,
    /// Runs in the package's directory, with the services and without network.
    pub prepare: Option<String>,
    /// A hash of the migrations and the other files on which the result of `prepare` depends.
    pub prepare_key: String,
    /// The files that `prepare` and the services' `init_scripts` name.
    pub prepare_inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum ServiceKind {
    Postgres,
    /// Postgres with the roles and schemas that Supabase creates.
    Supabase,
    Mysql,
    Redis,
    Mongodb,
}

/// A server that runs inside each sandbox, on the sandbox's loopback interface.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub kind: ServiceKind,
    /// A version requirement. `*` accepts any version.
    pub version: String,
    pub port: Option<u16>,
    /// Resolves to the service, in addition to `localhost`.
    pub hostname: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// MySQL only: the password of `root`, if `user` is another user.
    pub root_password: Option<String>,
    pub database: Option<String>,
    pub extensions: Vec<String>,
    /// Repository paths of `.sql` and `.sh` files that run once, after initialization.
    pub init_scripts: Vec<String>,
}

impl ServiceKind {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

impl Service {
    pub fn new(kind: ServiceKind, version: &str) -> Self {
        Self {
            kind,
            version: version.into(),
            port: None,
            hostname: None,
            user: None,
            password: None,
            root_password: None,
            database: None,
            extensions: Vec::new(),
            init_scripts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submodule {
    pub path: String,
    pub url: String,
    pub commit: String,
    /// Present if the snapshot contains the submodule's files. Otherwise they are fetched from `url`.
    pub tree: Option<String>,
}
