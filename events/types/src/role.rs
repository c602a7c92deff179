use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// A kind of process. Each has its own secrets, database login and NATS user.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Web,
    Relay,
    Broker,
    Fetch,
    Agent,
    Verify,
    Apply,
}

impl Role {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// The roles that take work from the bus.
    pub const STAGES: [Self; 4] = [Self::Fetch, Self::Agent, Self::Verify, Self::Apply];

    /// These run a model or repository code, and so never reach the log.
    pub fn is_confined(self) -> bool {
        matches!(self, Self::Agent | Self::Verify)
    }

    pub fn uses_bus(self) -> bool {
        self == Self::Relay || Self::STAGES.contains(&self)
    }
}
