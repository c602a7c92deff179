//! One type for every mail, however it arrived.

mod acceptance;
mod content;
mod forward;
mod headers;
mod kind;
mod returned;
mod verdicts;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use mail_parser::{Message, MessageParser};
use roost_config::Config;
use roost_events::Time;
use roost_events::mail::{Envelope, MailKind};
use roost_events::signal::{Author, Place, Signal, Source, mail_name};

use crate::reading::Thread;
use crate::{Reading, digest, title_from};
pub use acceptance::Acceptance;
use content::Content;
pub use headers::Headers;
pub use returned::Returned;
pub use verdicts::Received;

pub const MAX_BYTES: usize = 40 << 20;
/// The first, which is the thread's root, and the latest.
const REFERENCES_KEPT: usize = 20;

pub struct Mail {
    pub envelope: Envelope,
    pub text: String,
    /// With their names.
    pub attachments: Vec<(String, Bytes)>,
    sent_at: Option<Time>,
}

/// A mail that a provider has taken apart.
#[derive(Default)]
pub struct Parts {
    pub headers: Vec<(String, String)>,
    pub text: String,
    pub html: String,
    pub attachments: Vec<(String, Bytes)>,
}

impl Mail {
    /// `receivers` are the servers whose `Authentication-Results` are believed.
    pub fn parse(raw: &[u8], config: &Config, receivers: &[String]) -> Result<Self> {
        Self::parse_received(raw, config, |headers| Received::from_headers(headers, receivers))
    }

    pub fn parse_received(raw: &[u8], config: &Config, received: impl FnOnce(&Headers) -> Received) -> Result<Self> {
        ensure!(raw.len() <= MAX_BYTES, "the mail is larger than {} MB", MAX_BYTES >> 20);
        ensure!(raw.contains(&b'\n') || !raw.contains(&b'\r'), "its lines end in CR alone: save it with CRLF or LF");
        content::with_message(raw, |message| Self::new(message, Content::of(message)?, config, received))
    }

    pub fn assemble(parts: Parts, config: &Config, received: impl FnOnce(&Headers) -> Received) -> Result<Self> {
        let line = |(name, value): &(String, String)| format!("{name}: {value}").replace(['\r', '\n'], " ") + "\r\n";
        let block = parts.headers.iter().map(line).collect::<String>() + "\r\n";
        let message = MessageParser::default().parse_headers(&block).context("the mail has no headers")?;
        Self::new(&message, Content::of_parts(parts)?, config, received)
    }

    fn new(
        message: &Message,
        content: Content,
        config: &Config,
        received: impl FnOnce(&Headers) -> Received,
    ) -> Result<Self> {
        let headers = Headers(message);
        ensure!(headers.has("From") || headers.has("Subject"), "it has no From or Subject header");
        let (from, subject, mut received) = (headers.address("From"), headers.subject(), received(&headers));
        let mut recipients: Vec<_> = received.recipients.drain(..).map(|address| address.to_lowercase()).collect();
        recipients.extend(
            ["Delivered-To", "X-Original-To", "To", "Cc"]
                .iter()
                .flat_map(|name| headers.addresses(name))
                .map(|(address, _)| address),
        );
        recipients.truncate(100);

        let sorted = kind::sort(&headers, &content, config);
        let writer = sorted.relayed_for.or(from.clone());
        let is_own = writer == from && headers.addresses("From").len() == 1;
        let forwarded = match sorted.kind {
            MailKind::Human => forward::mails_in(subject.as_deref().unwrap_or_default(), &content),
            _ => Vec::new(),
        };
        let (writer, writer_name) = writer.unzip();
        let envelope = Envelope {
            kind: sorted.kind,
            verdicts: received.verdicts_for(writer.as_deref().filter(|_| is_own)),
            from: from.map(|(address, _)| address),
            writer,
            writer_name: writer_name.flatten(),
            reply_to: headers.address("Reply-To").map(|(address, _)| address),
            recipients,
            subject,
            message_id: message.message_id().map(|id| id.trim().to_owned()).filter(|id| !id.is_empty()),
            references: references(message),
            forwarded,
            may_answer: sorted.may_answer,
        };
        let sent_at = message.date().and_then(|date| Time::from_timestamp(date.to_timestamp(), 0));
        Ok(Self { envelope, sent_at, text: content.whole_text(), attachments: content.attachments })
    }

    pub fn into_reading(self, body: Bytes, config: &Config) -> Reading {
        let Self { envelope, text, attachments, sent_at } = self;
        let Envelope { writer, subject, message_id, references, .. } = &envelope;
        // A reply or a forward quotes other people.
        let is_all_own = envelope.verdicts.authenticated && references.is_empty() && envelope.forwarded.is_empty();
        let author = writer.as_ref().filter(|_| is_all_own).map_or(Author::Anyone, |writer| config.author(writer));

        let sizes: Vec<_> = attachments.iter().map(|(_, content)| content.len()).collect();
        let occurrence = digest(format!("{:?} {sizes:?}", text.split_whitespace().collect::<Vec<_>>()));
        // Some clients give no id, and some give the same one every time.
        let id = message_id.clone().unwrap_or_else(|| format!("{sent_at:?} {occurrence}"));
        let problem = format!("mail/{id} {writer:?} {subject:?}");
        let (known, awaited) = (|id: &String| mail_name(id), |id: &String| format!("awaited mail {id}"));
        let thread = Thread {
            follows: references.iter().rev().map(known).chain(references.iter().map(awaited)).collect(),
            own: message_id.as_ref().map(known),
            awaited_as: message_id.as_ref().map(awaited),
            awaits: references.first().into_iter().chain(references.last()).map(awaited).collect(),
        };
        let (names, attachments) = attachments.into_iter().unzip();
        let signal = Signal {
            title: title_from(subject.as_ref().unwrap_or(&text)),
            body: text,
            reporter: writer.clone(),
            happened_at: sent_at,
            attachments: names,
            place: Some(Place::Mail(Box::new(envelope))),
            ..Signal::default()
        };
        Reading { author, attachments, thread, ..Reading::new(Source::Mail, problem, occurrence, signal, body) }
    }
}

fn references(message: &Message) -> Vec<String> {
    let listed = [message.references(), message.in_reply_to()].into_iter().flatten().flat_map(|list| list.iter());
    // What is left of an empty or broken header would put strangers in one thread.
    let mut ids: Vec<String> = listed
        .map(|id| id.trim().to_owned())
        .filter(|id| id.contains('@') || id.len() > 15 && !id.contains(' '))
        .collect();
    ids.retain(|id| Some(id.as_str()) != message.message_id());
    ids.dedup();
    if ids.len() > REFERENCES_KEPT {
        ids.drain(1..=ids.len() - REFERENCES_KEPT);
    }
    ids
}
