//! What Nightroost records, and what it decides from the record. Nothing here does I/O.

pub mod agent;
mod blob;
mod catalogue;
pub mod environment;
mod ids;
pub mod item;
pub mod job;
pub mod landing;
pub mod lesson;
pub mod letter;
pub mod mail;
mod money;
pub mod paper;
pub mod people;
pub mod question;
mod record;
mod role;
pub mod signal;
pub mod support;
pub mod system;

pub use blob::{BlobId, BlobRef};
pub use catalogue::{DecodeError, Event, KINDS, Kind};
pub use ids::{ItemId, JobId, Position, Stream};
pub use money::Money;
pub use record::{Chain, Record, StoredEvent, Time, Unreadable, pack, unpack};
pub use role::Role;

/// A field that was added later is left out at its default, so that older events keep their bytes.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
