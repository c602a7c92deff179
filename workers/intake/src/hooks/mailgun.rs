//! A Mailgun route that forwards to us.

use anyhow::Result;
use roost_config::{Config, secrets};
use roost_events::signal::Source;
use serde_json::json;

use super::Hook;
use super::raw_mail::read_mail;
use crate::delivery::{is_recent, is_signed};
use crate::form::Form;
use crate::mail::{Headers, Mail, Parts, Received};
use crate::{Delivery, Read};

/// Mailgun retries for eight hours, and may not sign again.
const SIGNATURE_SECONDS: u64 = 9 * 3600;

pub struct Mailgun;

#[async_trait::async_trait]
impl Hook for Mailgun {
    fn name(&self) -> &'static str {
        "mailgun"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the signature field, from the last nine hours,", secrets::MAILGUN_SIGNING_KEY))
    }

    async fn is_signed(&self, delivery: &Delivery, _: &Config) -> Result<bool> {
        let form = Form::of(delivery).unwrap_or_default();
        let [time, token, signature] = ["timestamp", "token", "signature"].map(|name| form.text(name));
        Ok(is_recent(&time, SIGNATURE_SECONDS)
            && is_signed(secrets::MAILGUN_SIGNING_KEY, &[time.as_bytes(), token.as_bytes()], &signature))
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let form = Form::of(delivery)?;
        let received = |headers: &Headers| received(headers, &form, config);
        let mut mail = match form.bytes("body-mime") {
            Some(raw) => Mail::parse_received(raw, config, received)?,
            None => {
                let listed: Vec<(String, serde_json::Value)> =
                    serde_json::from_str(&form.text("message-headers")).unwrap_or_default();
                let mut headers: Vec<_> =
                    listed.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect();
                if headers.is_empty() {
                    headers.extend(["from", "subject", "Message-Id"].map(|name| (name.into(), form.text(name))));
                }
                let parts = Parts {
                    headers,
                    text: form.text("body-plain"),
                    html: form.text("body-html"),
                    attachments: form.files.clone(),
                };
                Mail::assemble(parts, config, received)?
            }
        };
        mail.envelope.may_answer &= form.bytes("sender").is_none_or(|sender| !sender.is_empty());
        let read = read_mail(mail, delivery, config, json!({ "event": "inbound" }))?;
        let is_by_token = delivery.label.has_token(secrets::MAIL_TOKEN);
        Ok(Read { signature: (!is_by_token).then(|| form.text("token")), ..read })
    }
}

fn received(headers: &Headers, form: &Form, config: &Config) -> Received {
    let verdict = |name| headers.only(name).map(str::to_lowercase);
    let mut received = Received { recipients: vec![form.text("recipient")], ..Received::default() };
    (received.verdicts.spf, received.verdicts.dkim) =
        (verdict("X-Mailgun-Spf"), verdict("X-Mailgun-Dkim-Check-Result"));
    received.verdicts.spam = verdict("X-Mailgun-Sflag").is_some_and(|flag| flag == "yes");
    // Mailgun adds these headers only if it is set to. Otherwise they are the sender's.
    if config.mail.receivers.iter().any(|name| name == "mailgun") && received.verdicts.spf.as_deref() == Some("pass") {
        received.passed_for.push(form.text("sender"));
    }
    received
}
