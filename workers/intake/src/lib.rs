//! Reads what comes in, and files it: one item for each problem, however often it is reported.

mod delivery;
pub mod file;
mod filing;
mod form;
pub mod hooks;
mod junit;
mod mail;
mod polls;
mod reading;
mod receive;
mod routine;
mod sentry_event;

use sha2::{Digest, Sha256};

pub use delivery::{Delivery, Label};
pub use filing::{Filed, Filing};
pub use reading::{Outcome, Read, Reading};
pub use receive::{Receipt, receive, reread};
pub use routine::Intake;

const MAX_TITLE_CHARS: usize = 200;

fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// The first line with anything on it.
fn title_from(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty());
    line.unwrap_or("(no title)").chars().take(MAX_TITLE_CHARS).collect()
}
