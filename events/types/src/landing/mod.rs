//! From a proven fix to a problem that has stopped: who may push, who may merge, and whether the fix held.

mod controls;
mod events;
mod rules;
mod state;

pub use controls::*;
pub use events::*;
pub use rules::{Checks, MergeFacts, Recurrence};
pub use state::Landing;
