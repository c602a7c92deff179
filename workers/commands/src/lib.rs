//! Everything that a person or an agent can ask of an instance. The API, the console, MCP and Slack's buttons all come
//! through [`Command::run`], so each rule exists once.

pub mod agents;
pub mod case_file;
mod command;
pub mod credentials;
mod gauges;
mod hindsight;
pub mod items;
pub mod landing;
mod landing_story;
pub mod ledger;
pub mod lessons;
pub mod outbox;
pub mod papers;
pub mod people;
pub mod proposals;
pub mod questions;
pub mod record;
pub mod requests;
mod sources;
mod story;
mod table;
pub mod wire;

use std::sync::Arc;

use roost_config::Config;
use roost_log::{Commit, Log};

pub use command::{Command, Effect, Input, Output, Raw};
pub use people::{Caller, Directory};
pub use table::COMMANDS;

#[derive(Clone)]
pub struct Instance {
    pub log: Log,
    pub config: Arc<Config>,
}

/// An instance, and who is asking.
#[derive(Clone)]
pub struct Call {
    pub log: Log,
    pub config: Arc<Config>,
    pub caller: Caller,
}

impl Instance {
    pub fn called_by(&self, caller: Caller) -> Call {
        Call { log: self.log.clone(), config: self.config.clone(), caller }
    }
}

impl Call {
    fn commit(&self) -> Commit {
        Commit::new(self.caller.actor(), String::new())
    }

    pub async fn directory(&self) -> anyhow::Result<Directory> {
        Directory::read(&self.log, &self.config).await
    }
}

/// With its HTTP status.
#[derive(Debug)]
pub struct Problem(pub u16, pub String);

pub type Answer<T> = Result<T, Problem>;

pub fn invalid(message: impl ToString) -> Problem {
    Problem(422, message.to_string())
}

fn forbidden(message: impl ToString) -> Problem {
    Problem(403, message.to_string())
}

fn missing(message: impl ToString) -> Problem {
    Problem(404, message.to_string())
}

/// A considered no.
fn refused(message: impl ToString) -> Problem {
    Problem(409, message.to_string())
}

/// Our own failures, nearly always the database's. The cause goes to the operator's log and not to the caller.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::warn!("cannot answer a request: {error:#}");
        Self(503, "the event log cannot be reached: try again".into())
    }
}

/// Trimmed, and neither empty nor longer than `most` characters.
fn typed<'a>(what: &str, text: &'a str, most: usize) -> Answer<&'a str> {
    match text.trim() {
        "" => Err(invalid(format!("{what} is empty"))),
        text if text.chars().count() > most => Err(invalid(format!("{what} is longer than {most} characters"))),
        text => Ok(text),
    }
}
