//! A job is one model conversation or one command. It may take several attempts, each with its own reservation.

mod checkout;
mod environment;
mod events;
mod proof;
mod spec;
mod state;
#[cfg(test)]
mod tests;

pub use checkout::{Checkout, Package};
pub use environment::{Environment, Service, ServiceKind, Submodule};
pub use events::*;
pub use proof::*;
pub use spec::*;
pub use state::{Caps, Job, Next, Running};
