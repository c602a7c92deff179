//! The values of a policy's `services`, `[tools]` and `[env]`, as TOML gives them.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[schemars(transparent)]
pub struct ServicePolicy(pub ServiceTable);

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceTable {
    /// `postgres`, `supabase`, `mysql`, `redis` or `mongodb`, optionally with `@VERSION`.
    pub name: String,
    pub version: Option<ToolVersion>,
    pub port: Option<u16>,
    pub hostname: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// MySQL only.
    pub root_password: Option<String>,
    pub database: Option<String>,
    /// Postgres only, such as `vector`.
    pub extensions: Vec<String>,
    /// Paths of `.sql` and `.sh` files that run once, before `prepare`.
    pub init_scripts: Vec<String>,
}

#[derive(Clone, Debug, schemars::JsonSchema)]
pub struct ToolVersion(pub String);

#[derive(Clone, Debug, schemars::JsonSchema)]
pub struct EnvValue(pub String);

impl<'de> Deserialize<'de> for ServicePolicy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self(ServiceTable { name, ..ServiceTable::default() })),
            table @ Value::Table(_) => table.try_into().map(Self).map_err(|error| D::Error::custom(error.message())),
            other => Err(D::Error::custom(format!("{other} is not a service: write \"postgres@16\", or a table"))),
        }
    }
}

impl<'de> Deserialize<'de> for ToolVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(version) => Ok(Self(version)),
            Value::Integer(major) => Ok(Self(major.to_string())),
            _ => Err(D::Error::custom("put the version in quotes, because TOML reads 3.10 as the number 3.1")),
        }
    }
}

impl<'de> Deserialize<'de> for EnvValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            value @ (Value::Integer(_) | Value::Boolean(_)) => Ok(Self(value.to_string())),
            other => Err(D::Error::custom(format!("put the value {other} in quotes"))),
        }
    }
}
