//! An item is one problem, however many signals report it.

mod attention;
mod decide;
mod events;
mod panel;
mod recheck;
mod state;
#[cfg(test)]
mod tests;

pub use attention::{Milestone, Need};
pub use decide::{Refusal, Rules};
pub use events::*;
pub use recheck::recheck;
pub use state::{Fix, Item, State};
