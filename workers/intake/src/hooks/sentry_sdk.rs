//! An event as an SDK sends it to Sentry, bare or in its envelope. It has no route: only `roost inspect` reads it.

use std::io::Read as _;

use anyhow::{Context, Result, ensure};
use roost_config::Config;
use roost_events::signal::Source;
use roost_services::Lenient;
use serde_json::{Value, json};

use super::Hook;
use crate::delivery::parse_json;
use crate::reading::extend;
use crate::sentry_event::Alert;
use crate::{Delivery, Read};

pub struct SentrySdk;

impl Hook for SentrySdk {
    fn name(&self) -> &'static str {
        "sentry_sdk"
    }

    fn source(&self) -> Source {
        Source::Sentry
    }

    fn path(&self) -> Option<String> {
        None
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let mut body = delivery.body.to_vec();
        if delivery.label.header("content-encoding") == "gzip" {
            body.clear();
            flate2::read::GzDecoder::new(&delivery.body[..])
                .take(self.max_bytes() as u64 + 1)
                .read_to_end(&mut body)?;
            ensure!(body.len() <= self.max_bytes(), "it expands to more than {} MB", self.max_bytes() >> 20);
        }
        let event = parse_json(&body).or_else(|error| event_in_envelope(&body).ok_or(error))?;
        let event = Some(event).filter(Value::is_object).context("it is no event")?;
        let alert = Alert::of_event(&event, None, body.into());
        let mut fields = alert.fields();
        let facts = json!({ "platform": event["platform"], "exceptions": alert.reading.signal.exceptions.len() });
        extend(&mut fields, json!({ "event": "event", "outside_id": event["event_id"], "facts": facts }));
        Ok(Read::new(fields, alert.filtered(config)))
    }
}

/// A line of headers, then for each item a line and its payload, which is of a stated length or ends with its line.
fn event_in_envelope(envelope: &[u8]) -> Option<Value> {
    let line_end = |bytes: &[u8]| memchr::memchr(b'\n', bytes).unwrap_or(bytes.len());
    let mut rest = envelope.get(line_end(envelope) + 1..)?;
    loop {
        let (header, after) = (parse_json(&rest[..line_end(rest)]).ok()?, rest.get(line_end(rest) + 1..)?);
        let payload = after.get(..header["length"].number().map_or(line_end(after), |length| length as usize))?;
        if header["type"] == "event" {
            return parse_json(payload).ok();
        }
        rest = after.get(payload.len() + 1..)?;
    }
}
