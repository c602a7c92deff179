//! Events about a project's test environment, and about the set-up agent's proposals for it.

use serde::{Deserialize, Serialize};

use crate::{BlobRef, JobId, Money};

/// The result of running set-up and the whole suite on the head of a project's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentChecked {
    pub is_ok: bool,
    /// The test counts, or the cause of the failure, as text.
    pub report: BlobRef,
}

/// An item's base cannot be tested in the detected or proposed environment, so the set-up agent runs next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentFailed {
    pub job: JobId,
    /// The cause and the output of the failed command, as text.
    pub detail: BlobRef,
}

/// The set-up agent's result. The item's base is checked in it next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentProposed {
    pub job: JobId,
    /// Text in the format of `.roost/policy.toml`.
    pub policy: BlobRef,
    pub cost: Money,
}

/// A proposed environment gave per-test results. Later items of the repository use it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentAccepted {
    pub policy: BlobRef,
    /// A hash of the detected environment that failed. When detection gives another, `policy` no longer applies.
    pub detection_hash: String,
}
