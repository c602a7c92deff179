//! What came in from outside.

use serde::{Deserialize, Serialize};

use crate::mail::Envelope;
use crate::{BlobRef, ItemId, Position, Time, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Sentry,
    /// A file handed to `roost report` or `roost fix`.
    Report,
    Mail,
    Slack,
    /// An issue on GitHub, Gitea or Forgejo.
    Forge,
    /// A failed test, from JUnit XML.
    Qa,
    /// In-app feedback, or a helpdesk's ticket.
    Feedback,
}

/// Who could have written a signal's text. A valid signature says nothing about this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Owner,
    TrustedReporter,
    Anyone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignalReceived {
    pub source: Source,
    pub author: Author,
    /// A [`Signal`].
    pub signal: BlobRef,
    /// The bytes as they arrived.
    pub body: BlobRef,
    pub has_reporter: bool,
    /// How much its reporter counts, if the operator has said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub weight: Option<u32>,
    /// In the order of the signal's names for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments: Vec<BlobRef>,
    /// A colleague's answer to a reporter, and no report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_answer: bool,
    /// It came from a source's backlog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
}

/// An authentic delivery that became no signal. Its sender will not send it again, so it is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliverySetAside {
    pub source: Source,
    pub unreadable: bool,
    pub reason: BlobRef,
    pub body: BlobRef,
    /// The hook and headers that it came with. A delivery without them is Sentry's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<BlobRef>,
}

/// A delivery that only points at its content, which fetch has the credentials to get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryDeferred {
    pub label: BlobRef,
    pub body: BlobRef,
}

/// The delivery that was set aside at this position has been read after all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryReread {
    pub position: Position,
}

/// A signature that covers no content has been used for the content with this digest, and is good for no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignatureUsed {
    pub digest: String,
}

/// The stream's name, such as a mail's id or a crash's fingerprint, now leads to this item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemNamed {
    pub item: ItemId,
}

/// A new item came from the release or test run that the stream is named for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BurstGrew {
    /// The item that began the incident, if this one is part of one.
    pub incident: Option<ItemId>,
}

/// A signal matched an item that has a fix. Apply decides whether that is a regression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProblemRecurred {
    pub item: ItemId,
    /// A [`Signal`].
    pub signal: BlobRef,
}

/// One report of a problem, whatever its source. Always stored as a blob.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signal {
    pub title: String,
    pub body: String,
    pub reporter: Option<String>,
    /// The root cause first, the reported one last.
    pub exceptions: Vec<Exception>,
    pub place: Option<Place>,
    pub happened_at: Option<Time>,
    pub release: Option<String>,
    /// Its source had it down as resolved, and says that it is back.
    pub has_returned: bool,
    pub attachments: Vec<String>,
}

/// Where a signal lives at its source, which is also where an answer goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Sentry { issue: String, short_id: Option<String> },
    Mail(Box<Envelope>),
    Slack { channel: String, thread: String },
    Issue { repository: String, number: u64 },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Exception {
    pub class: String,
    pub message: String,
    /// The frame that raised comes last.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Frame {
    pub file: String,
    pub module: Option<String>,
    pub function: Option<String>,
    pub line: Option<u32>,
    pub in_app: Option<bool>,
    /// The line that ran, as the sender saw it.
    pub code: Option<String>,
    /// That line with its neighbours.
    pub context: Vec<String>,
}

/// The name of the problem that a Sentry issue is.
pub fn sentry_problem(issue: &str) -> String {
    format!("sentry-issue/{issue}")
}

/// The name by which replies to a mail find its item.
pub fn mail_name(message_id: &str) -> String {
    format!("mail {message_id}")
}

impl Signal {
    pub fn is_spam(&self) -> bool {
        self.envelope().is_some_and(|envelope| envelope.verdicts.spam)
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        match &self.place {
            Some(Place::Mail(envelope)) => Some(envelope),
            _ => None,
        }
    }

    /// Frames that may be the project's own, nearest to the error first.
    pub fn own_frames(&self) -> impl Iterator<Item = &Frame> {
        self.exceptions.iter().flat_map(|error| &error.frames).rev().filter(|frame| frame.in_app != Some(false))
    }
}
