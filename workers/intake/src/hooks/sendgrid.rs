//! SendGrid's Inbound Parse, raw or parsed. The token goes in the address as its password.

use anyhow::Result;
use roost_config::Config;
use roost_events::signal::Source;
use roost_proof::pattern;
use roost_services::Lenient;
use serde_json::{Value, json};

use super::Hook;
use super::raw_mail::read_mail;
use crate::form::Form;
use crate::mail::{Headers, Mail, Parts, Received};
use crate::{Delivery, Read};

/// SpamAssassin's own threshold.
const SPAM_SCORE: f32 = 5.0;

pub struct SendGrid;

impl Hook for SendGrid {
    fn name(&self) -> &'static str {
        "sendgrid"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let form = Form::of(delivery)?;
        let mut mail = match form.bytes("email") {
            Some(raw) => Mail::parse_received(raw, config, |_| received(&form))?,
            None => {
                let charsets: Value = serde_json::from_str(&form.text("charsets")).unwrap_or_default();
                let decoded = |name: &str| {
                    let encoding =
                        encoding_rs::Encoding::for_label(charsets[name].str().as_bytes()).unwrap_or(encoding_rs::UTF_8);
                    encoding.decode(form.bytes(name).map_or(&[][..], |bytes| bytes)).0.into_owned()
                };
                let mut headers = Headers::split(&decoded("headers"));
                if headers.is_empty() {
                    headers.extend(["from", "to", "subject"].map(|name| (name.into(), decoded(name))));
                }
                let parts =
                    Parts { headers, text: decoded("text"), html: decoded("html"), attachments: form.files.clone() };
                Mail::assemble(parts, config, |_| received(&form))?
            }
        };
        mail.envelope.may_answer &=
            serde_json::from_str::<Value>(&form.text("envelope")).unwrap_or_default()["from"] != "";
        read_mail(mail, delivery, config, json!({ "event": "inbound" }))
    }
}

fn received(form: &Form) -> Received {
    let envelope: Value = serde_json::from_str(&form.text("envelope")).unwrap_or_default();
    let mut received =
        Received { recipients: envelope["to"].list().filter_map(Lenient::text).collect(), ..Received::default() };
    let (spf, dkim) = (form.text("SPF").trim().to_lowercase(), form.text("dkim"));
    if spf == "pass" {
        received.passed_for.extend(envelope["from"].text());
    }
    // As in `{@shop.example : pass, @other.example : fail}`.
    for found in pattern!(r"[{,] ?@([\w.-]+) : (\w+)").captures_iter(&dkim) {
        if &found[2] == "pass" {
            received.passed_for.push(found[1].into());
        }
        received.verdicts.dkim = received.verdicts.dkim.filter(|earlier| earlier == "pass").or(Some(found[2].into()));
    }
    received.verdicts.spf = Some(spf).filter(|spf| !spf.is_empty());
    received.verdicts.spam = form.text("spam_score").trim().parse().is_ok_and(|score: f32| score >= SPAM_SCORE);
    received
}
