//! Tamper evidence: an RFC 6962 tree over the log, signed checkpoints, and bundles that can be checked offline.

pub mod bundle;
pub mod merkle;
mod note;
mod tree;
mod verify;

pub use note::{Checkpoint, Signer, Verifier};
pub use tree::Tree;
pub use verify::{Blob, Entry, Fault, Verified, verify};
