//! A file that a person hands in: text, a mail, JUnit XML, or Sentry's JSON.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use roost_config::{Config, decode_text};
use roost_events::signal::{Author, Signal, Source};

use crate::mail::Mail;
use crate::{Reading, digest, junit, sentry_event, title_from};

pub const MAX_BYTES: usize = crate::mail::MAX_BYTES;

/// `reporter` is whose words they are, if not those of whoever hands them in.
pub fn read(file_name: &str, bytes: Bytes, reporter: Option<&str>, config: &Config) -> Result<Reading> {
    ensure!(bytes.len() <= MAX_BYTES, "it is larger than {} MB", MAX_BYTES >> 20);
    let file_name = file_name.to_lowercase();
    let mut reading =
        if file_name.ends_with(".eml") { read_mail(bytes, config)? } else { read_text(&file_name, bytes)? };
    if let Some(reporter) = reporter {
        reading.signal.reporter = Some(reporter.trim().to_lowercase());
        reading.occurrence += reporter;
    }
    if reading.source == Source::Report {
        reading.author = match reading.signal.reporter.as_ref().map(|reporter| config.author(reporter)) {
            // Nothing but the operator's word says who wrote it.
            Some(Author::Owner) => Author::TrustedReporter,
            Some(author) => author,
            None => reading.author,
        };
    }
    Ok(reading)
}

/// A teammate's own words, whatever they look like.
pub fn task(text: &str) -> Reading {
    let signal = Signal { title: title_from(text), body: text.into(), ..Signal::default() };
    Reading { author: Author::Owner, ..identified_by(text, signal, text.to_owned().into()) }
}

fn read_text(file_name: &str, bytes: Bytes) -> Result<Reading> {
    let text = decode_text(&bytes)?;
    let text = text.trim();
    ensure!(!text.is_empty(), "it is empty: describe the problem in it");
    if file_name.ends_with(".json") {
        return sentry_event::read_saved(&serde_json::from_str(text).context("it is not valid JSON")?, bytes);
    }
    if let Some(reading) =
        serde_json::from_str(text).ok().and_then(|json| sentry_event::read_saved(&json, bytes.clone()).ok())
    {
        return Ok(reading);
    }
    let signal = match junit::failures(text) {
        Some(failures) => junit::summary(&failures).context("no test fails in it")?,
        None => Signal { title: title_from(text.trim_start_matches('#')), body: text.into(), ..Signal::default() },
    };
    Ok(Reading { author: Author::Owner, ..identified_by(text, signal, bytes) })
}

fn read_mail(bytes: Bytes, config: &Config) -> Result<Reading> {
    let mail = Mail::parse(&bytes, config, &[]).context("save the whole message, or give the file another ending")?;
    let Reading { signal, attachments, thread, .. } = mail.into_reading(bytes.clone(), config);
    let message_id = signal.envelope().and_then(|envelope| envelope.message_id.as_deref());
    let identity = format!("{:?} {message_id:?} {} {}", signal.reporter, signal.title, signal.body);
    Ok(Reading { attachments, thread, ..identified_by(&identity, signal, bytes) })
}

fn identified_by(identity: &str, signal: Signal, bytes: Bytes) -> Reading {
    let problem = format!("report/{}", digest(identity));
    Reading::new(Source::Report, problem.clone(), problem, signal, bytes)
}
