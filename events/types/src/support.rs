//! A mail thread, as Wren works through it. Each new mail begins a turn, and ends the one before.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{BlobRef, Event, JobId, Position, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WrenTask {
    Sort,
    Investigate,
    /// For one customer, counted from 0, from that customer's words and facts alone.
    Reply(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MailLane {
    Do,
    Answer,
    Triage,
    Escalate,
    Support,
    Noise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    #[strum(to_string = "not a bug")]
    NotABug,
    #[strum(to_string = "a bug")]
    Bug,
    #[strum(to_string = "for a person")]
    Escalate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailTaken {
    /// Its `signal.received`.
    pub signal: Position,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailSorted {
    pub lane: MailLane,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailInvestigated {
    pub conclusion: Conclusion,
    /// For the team only.
    pub findings: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyWritten {
    pub customer: u8,
    pub text: Option<BlobRef>,
    /// Why it may not be sent.
    pub faults: Option<BlobRef>,
}

pub struct Turn {
    pub signal: Position,
    began: Position,
    /// Of the whole conversation.
    pub version: i64,
    pub lane: Option<MailLane>,
    pub investigated: Option<MailInvestigated>,
    pub replies: Vec<ReplyWritten>,
}

impl Turn {
    /// The latest turn.
    pub fn from_records(records: &[Record]) -> Option<Self> {
        let mut latest = None;
        for Record { event, position, version, .. } in records {
            if let Event::MailTaken(taken) = event {
                latest = Some(Self {
                    signal: taken.signal,
                    began: *position,
                    version: 0,
                    lane: None,
                    investigated: None,
                    replies: Vec::new(),
                });
            }
            let Some(turn) = &mut latest else { continue };
            turn.version = *version;
            match event {
                Event::MailSorted(sorted) => turn.lane = Some(sorted.lane),
                Event::MailInvestigated(investigated) => turn.investigated = Some(investigated.clone()),
                Event::ReplyWritten(reply) => turn.replies.push(reply.clone()),
                _ => {}
            }
        }
        latest
    }

    pub fn owns(&self, job: JobId) -> bool {
        job.0 > self.began
    }

    pub fn last_reply(&self, customer: u8) -> Option<&ReplyWritten> {
        self.replies.iter().rfind(|reply| reply.customer == customer)
    }

    /// A reply that fails gets one rewrite.
    pub fn is_settled(&self, customer: u8) -> bool {
        let tries = self.replies.iter().filter(|reply| reply.customer == customer).count();
        tries > 1 || self.last_reply(customer).is_some_and(|reply| reply.faults.is_none())
    }
}
