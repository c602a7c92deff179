//! Amazon SES, through SNS: with the mail inside, or in an S3 bucket.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use roost_blobs::{S3Options, Store};
use roost_config::{Config, secrets};
use roost_events::signal::Source;
use roost_services::Lenient;
use roost_services::sns::Topic;
use serde_json::{Value, json};

use super::Hook;
use super::raw_mail::read_mail;
use crate::delivery::parse_json;
use crate::mail::{Mail, Parts, Received};
use crate::{Delivery, Outcome, Read};

pub struct Ses;

#[async_trait::async_trait]
impl Hook for Ses {
    fn name(&self) -> &'static str {
        "ses"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the Signature field", "mail.ses_topic"))
    }

    fn checks_signatures(&self, config: &Config) -> bool {
        config.mail.ses_topic.is_some()
    }

    async fn is_signed(&self, delivery: &Delivery, config: &Config) -> Result<bool> {
        Topic::of(config)?.has_signed(&delivery.json().unwrap_or_default()).await
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let body = delivery.json()?;
        let about_topic = |outcome| Ok(Read::new(json!({ "event": body["Type"] }), outcome));
        match body["Type"].str() {
            "SubscriptionConfirmation" if config.mail.ses_topic.is_some() => return about_topic(Outcome::Defer),
            "SubscriptionConfirmation" => {
                return about_topic(Outcome::Ignore("set mail.ses_topic to have the subscription confirmed".into()));
            }
            "UnsubscribeConfirmation" => {
                return about_topic(Outcome::Alarm("SNS has ended the subscription that brings mail from SES.".into()));
            }
            _ => {}
        }
        let notification = notification(&body)?;
        if notification["receipt"].is_null() {
            return about_topic(Outcome::Ignore("it is no received mail".into()));
        }
        let content =
            notification["content"].as_str().map(|content| match notification["receipt"]["action"]["encoding"].str() {
                "BASE64" => BASE64_STANDARD.decode(content).context("the mail is not base64"),
                _ => Ok(content.into()),
            });
        let mut read = read_notification(&body, content.transpose()?.as_deref(), delivery, config)?;
        if notification["content"].is_null()
            && notification["receipt"]["action"]["objectKey"].is_string()
            && config.mail.ses_bucket.is_some()
        {
            read.outcome = Outcome::Defer;
        }
        Ok(read)
    }

    async fn complete(&self, delivery: &Delivery, config: &Config) -> Result<Result<Outcome>> {
        let body = delivery.json()?;
        if body["Type"] == "SubscriptionConfirmation" {
            Topic::of(config)?.confirm_subscription(body["Token"].str()).await?;
            return Ok(Ok(Outcome::Ignore("the subscription is confirmed".into())));
        }
        let region =
            config.mail.ses_topic.as_deref().map(Topic::region_in).transpose()?.or(config.blobs.s3_region.as_deref());
        let bucket = Store::s3(S3Options {
            bucket: config.mail.ses_bucket.clone().context("mail.ses_bucket is not set")?,
            region: region.unwrap_or("us-east-1").into(),
            endpoint: config.blobs.s3_endpoint.clone(),
            access_key: secrets::required(secrets::S3_ACCESS_KEY)?,
            secret_key: secrets::required(secrets::S3_SECRET_KEY)?,
        });
        let raw = bucket.object(notification(&body)?["receipt"]["action"]["objectKey"].str()).await?;
        let raw = raw.context("the mail is not in mail.ses_bucket")?;
        let fetched = Delivery { body: raw.clone(), ..delivery.clone() };
        Ok(read_notification(&body, Some(&raw), &fetched, config).map(|read| read.outcome))
    }
}

/// Inside an SNS message or a Lambda event, or bare.
fn notification(body: &Value) -> Result<Value> {
    match body["Message"].as_str() {
        Some(message) => parse_json(message.as_bytes()),
        None => Ok(body.pointer("/Records/0/ses").unwrap_or(body).clone()),
    }
}

fn read_notification(body: &Value, raw: Option<&[u8]>, delivery: &Delivery, config: &Config) -> Result<Read> {
    let notification = notification(body)?;
    let (receipt, about) = (&notification["receipt"], &notification["mail"]);
    let verdict = |name: &str| receipt[format!("{name}Verdict")]["status"].text().map(|status| status.to_lowercase());
    let mut received = Received {
        recipients: receipt["recipients"].list().filter_map(Lenient::text).collect(),
        ..Received::default()
    };
    [received.verdicts.spf, received.verdicts.dkim, received.verdicts.dmarc] = ["spf", "dkim", "dmarc"].map(verdict);
    received.verdicts.spam = ["spam", "virus"].map(verdict).contains(&Some("fail".into()));
    received.vouches_for_from = received.verdicts.dmarc.as_deref() == Some("pass");

    let mail = match raw {
        Some(raw) => Mail::parse_received(raw, config, |_| received)?,
        None => {
            let headers = about["headers"]
                .list()
                .map(|header| (header["name"].str().into(), header["value"].str().into()))
                .collect();
            let text =
                "SES sent this mail's headers only. Use its SNS action, or its S3 action with mail.ses_bucket.".into();
            Mail::assemble(Parts { headers, text, ..Parts::default() }, config, |_| received)?
        }
    };
    let event = if body["Records"].is_array() { "lambda_event" } else { "sns_notification" };
    read_mail(mail, delivery, config, json!({ "event": event, "outside_id": about["messageId"] }))
}
