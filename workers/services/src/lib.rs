//! Clients of outside services. Each calls only the address in the configuration, whatever a payload names.

mod http;
pub mod imap;
pub mod resend;
pub mod sentry;
pub mod slack;
pub mod smtp;
pub mod sns;
mod values;

pub use http::{Api, Trouble};
pub use values::Lenient;
