//! What is known about a mail besides its text. It is personal data, so it is only ever part of a blob.

use serde::{Deserialize, Serialize};

/// Addresses are in lower case, and message ids have no angle brackets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    pub kind: MailKind,
    pub from: Option<String>,
    /// Who wrote it: `from`, unless a group or a contact form passed it on.
    pub writer: Option<String>,
    pub writer_name: Option<String>,
    pub reply_to: Option<String>,
    /// Those that it was delivered to come first.
    pub recipients: Vec<String>,
    pub subject: Option<String>,
    pub message_id: Option<String>,
    /// The mails that it answers, oldest first.
    pub references: Vec<String>,
    /// The mails that it forwards, outermost first.
    pub forwarded: Vec<Forwarded>,
    /// False if its headers ask for no automatic answer.
    pub may_answer: bool,
    pub verdicts: Verdicts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forwarded {
    /// As the forward claims. Nothing vouches for it.
    pub from: String,
    /// Up to where the next mail starts.
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum MailKind {
    #[default]
    #[strum(to_string = "a person's mail")]
    Human,
    #[strum(to_string = "an automatic reply or notice")]
    AutoReply,
    #[strum(to_string = "a bounce")]
    Bounce,
    #[strum(to_string = "a complaint")]
    Complaint,
    #[strum(to_string = "from a mailing list or a newsletter")]
    List,
}

/// What the receiving server found, in its own words, in lower case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdicts {
    pub spf: Option<String>,
    pub dkim: Option<String>,
    pub dmarc: Option<String>,
    pub spam: bool,
    /// A check passed for the writer's own domain, by a server that the sender cannot speak for.
    pub authenticated: bool,
}
