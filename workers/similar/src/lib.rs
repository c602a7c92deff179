//! Finds earlier reports that a report may repeat: by its crash, which is proof, and by its words, which is only a hint.

mod crash;
mod index;
mod postings;
mod traces;
mod words;

pub use crash::fingerprint;
pub use index::{Index, Terms};
