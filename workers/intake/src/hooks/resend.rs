//! Resend's webhook, which names a mail and holds none of its text.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use roost_config::{Config, secrets};
use roost_events::signal::Source;
use roost_services::{Lenient, resend};
use serde_json::{Value, json};

use super::Hook;
use super::raw_mail::read_mail;
use crate::delivery::{is_hmac, is_recent};
use crate::mail::{Mail, Parts, Received};
use crate::{Delivery, Outcome, Read};

pub struct Resend;

#[async_trait::async_trait]
impl Hook for Resend {
    fn name(&self) -> &'static str {
        "resend"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the svix-signature header, from the last five minutes,", secrets::RESEND_WEBHOOK_SECRET))
    }

    async fn is_signed(&self, delivery: &Delivery, _: &Config) -> Result<bool> {
        let secret = secrets::required(secrets::RESEND_WEBHOOK_SECRET)?;
        let Ok(key) = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")) else { return Ok(false) };
        let [id, time, signatures] =
            ["svix-id", "svix-timestamp", "svix-signature"].map(|name| delivery.label.header(name));
        let signed: [&[u8]; 5] = [id.as_bytes(), b".", time.as_bytes(), b".", &delivery.body];
        let signatures =
            signatures.split(' ').filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        Ok(!key.is_empty()
            && is_recent(time, 300)
            && signatures.take(5).any(|signature| is_hmac(&key, &signed, &signature)))
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let body = delivery.json()?;
        if body["type"] != "email.received" {
            let outcome = Outcome::Ignore(format!("`{:.40}` is no received mail", body["type"].str()));
            return Ok(Read::new(json!({ "event": body["type"], "outside_id": body["data"]["email_id"] }), outcome));
        }
        Ok(Read { outcome: Outcome::Defer, ..read_parsed(&body, &Value::Null, delivery, config)? })
    }

    async fn complete(&self, delivery: &Delivery, config: &Config) -> Result<Result<Outcome>> {
        let body = delivery.json()?;
        let fetched = match secrets::variable(secrets::RESEND_KEY) {
            Some(key) => resend::received(config, &key, body["data"]["email_id"].str()).await?,
            None => resend::Received::Parsed(
                json!({ "text": format!("This mail's text is at Resend. Set {} to have it fetched.", secrets::RESEND_KEY) }),
            ),
        };
        let read = match fetched {
            resend::Received::Raw(raw) => Mail::parse_received(&raw, config, |headers| {
                let mut received = Received::from_headers(headers, &config.mail.receivers);
                received.recipients.splice(..0, recipients(&body));
                received
            })
            .and_then(|mail| read_mail(mail, &Delivery { body: raw, ..delivery.clone() }, config, Value::Null)),
            resend::Received::Parsed(content) => read_parsed(&body, &content, delivery, config),
        };
        Ok(read.map(|read| read.outcome))
    }
}

fn read_parsed(body: &Value, content: &Value, delivery: &Delivery, config: &Config) -> Result<Read> {
    let data = &body["data"];
    let named = [("From", "from"), ("Subject", "subject"), ("Message-ID", "message_id")];
    let mut headers: Vec<(String, String)> = named.map(|(name, field)| (name.into(), data[field].str().into())).into();
    let others = content["headers"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| named.iter().all(|(known, _)| !known.eq_ignore_ascii_case(name)));
    headers.extend(others.map(|(name, value)| (name.clone(), value.str().into())));
    let parts = Parts {
        headers,
        text: content["text"].str().into(),
        html: content["html"].str().into(),
        attachments: Vec::new(),
    };
    let mail = Mail::assemble(parts, config, |_| Received { recipients: recipients(body), ..Received::default() })?;
    read_mail(mail, delivery, config, json!({ "event": body["type"], "outside_id": data["email_id"] }))
}

fn recipients(body: &Value) -> Vec<String> {
    body["data"]["received_for"].list().chain(body["data"]["to"].list()).filter_map(Lenient::text).collect()
}
