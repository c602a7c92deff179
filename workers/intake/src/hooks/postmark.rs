//! Postmark's inbound webhook. It signs nothing, so the token goes in the address as its password.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use roost_config::Config;
use roost_events::signal::Source;
use roost_services::Lenient;
use serde_json::{Value, json};

use super::Hook;
use super::raw_mail::read_mail;
use crate::mail::{Mail, Parts, Received};
use crate::{Delivery, Read};

pub struct Postmark;

impl Hook for Postmark {
    fn name(&self) -> &'static str {
        "postmark"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    /// It takes 35 MB of attachments, and sends them in base64.
    fn max_bytes(&self) -> usize {
        50 << 20
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let body = delivery.json()?;
        let headers: Vec<_> =
            body["Headers"].list().map(|header| (header["Name"].str().into(), header["Value"].str().into())).collect();
        let received = received(&headers, &body, config);
        let mail = match body["RawEmail"].text() {
            Some(raw) => Mail::parse_received(raw.as_bytes(), config, |_| received)?,
            None => Mail::assemble(parts(&body, headers)?, config, |_| received)?,
        };
        read_mail(mail, delivery, config, json!({ "event": "inbound", "outside_id": body["MessageID"] }))
    }
}

fn parts(body: &Value, others: Vec<(String, String)>) -> Result<Parts> {
    let from = body["FromFull"]["Email"]
        .text()
        .map(|address| format!("\"{}\" <{address}>", body["FromFull"]["Name"].str().replace(['"', '\\'], "")));
    let named = [("To", "To"), ("Cc", "Cc"), ("Reply-To", "ReplyTo"), ("Subject", "Subject"), ("Date", "Date")];
    let named = named
        .map(|(name, field)| (name, body[field].text()))
        .into_iter()
        .chain([("From", from.or(body["From"].text()))]);
    let attachment = |attachment: &Value| {
        let content = BASE64_STANDARD.decode(attachment.any(&["/Content", "/Data"]).str().replace(['\r', '\n'], ""));
        Ok((attachment["Name"].str().into(), content.context("an attachment is not base64")?.into()))
    };
    Ok(Parts {
        headers: named.filter_map(|(name, value)| Some((name.into(), value?))).chain(others).collect(),
        text: body["TextBody"].str().into(),
        html: body["HtmlBody"].str().into(),
        attachments: body["Attachments"].list().map(attachment).collect::<Result<_>>()?,
    })
}

fn received(headers: &[(String, String)], body: &Value, config: &Config) -> Received {
    // With two of a kind, one is the sender's.
    let only =
        |name: &str| match headers.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name)).collect::<Vec<_>>()[..]
        {
            [(_, value)] => value.as_str(),
            _ => "",
        };
    let has = |test: &str| only("X-Spam-Tests").split([',', ' ']).any(|found| found == test);
    let mut received =
        Received { recipients: body["OriginalRecipient"].text().into_iter().collect(), ..Received::default() };
    received.verdicts.spf = only("Received-SPF")
        .split(' ')
        .next()
        .filter(|word| !word.is_empty())
        .or(has("SPF_PASS").then_some("pass"))
        .map(str::to_lowercase);
    received.verdicts.dkim = has("DKIM_VALID").then(|| "pass".into());
    received.verdicts.spam = only("X-Spam-Status").starts_with("Yes");
    received.vouches_for_from = has("DKIM_VALID_AU") && config.mail.receivers.iter().any(|name| name == "postmark");
    received
}
