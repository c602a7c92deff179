//! Reads patches for the proof. The verify stage does the running.

pub mod diff;
pub mod inline_tests;
pub mod smells;

pub use roost_toolchains::{paths, pattern, results};
