//! Amazon SNS, which carries SES's mail. Its address comes from the configured topic, never from a message.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use aws_lc_rs::signature::{self, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use roost_config::Config;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Api, Lenient};

/// Public keys, by their certificate's file name.
static KEYS: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::const_new(BTreeMap::new());

pub struct Topic<'a> {
    arn: &'a str,
    api: Api,
}

impl<'a> Topic<'a> {
    pub fn of(config: &'a Config) -> Result<Self> {
        let arn = config.mail.ses_topic.as_deref().context("mail.ses_topic is not set")?;
        let regional = format!("https://sns.{}.amazonaws.com", Self::region_in(arn)?);
        Ok(Self { arn, api: Api::new("SNS", config.mail.sns_url.as_ref().map_or(&regional, |url| url.as_str()))? })
    }

    pub fn region_in(arn: &str) -> Result<&str> {
        arn.split(':').nth(3).context("mail.ses_topic should look like arn:aws:sns:REGION:ACCOUNT:NAME")
    }

    /// Amazon signs for any of its customers' topics, so the topic must be ours as well.
    pub async fn has_signed(&self, message: &Value) -> Result<bool> {
        let file = message["SigningCertURL"].str().rsplit('/').next().unwrap_or_default();
        let is_certificate = file.starts_with("SimpleNotificationService-") && file.ends_with(".pem");
        if message["TopicArn"] != self.arn || !is_certificate {
            return Ok(false);
        }
        let fields: &[&str] = match message["Type"].str() {
            "Notification" => &["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"],
            _ => &["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"],
        };
        let signed: String =
            fields.iter().filter_map(|name| Some(format!("{name}\n{}\n", message[name].as_str()?))).collect();
        let algorithm = match message["SignatureVersion"].str() {
            "2" => &signature::RSA_PKCS1_2048_8192_SHA256,
            _ => &signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
        };
        let signature = BASE64_STANDARD.decode(message["Signature"].str()).unwrap_or_default();
        Ok(UnparsedPublicKey::new(algorithm, self.key(file).await?).verify(signed.as_bytes(), &signature).is_ok())
    }

    async fn key(&self, file: &str) -> Result<Vec<u8>> {
        if let Some(key) = KEYS.lock().await.get(file) {
            return Ok(key.clone());
        }
        let (_, pem) = self.api.send(self.api.request(Method::GET, &[file])?).await?;
        let (_, pem) = x509_parser::pem::parse_x509_pem(&pem).ok().context("SNS gave no certificate")?;
        let key = pem.parse_x509()?.public_key().subject_public_key.data.to_vec();
        KEYS.lock().await.insert(file.into(), key.clone());
        Ok(key)
    }

    pub async fn confirm_subscription(&self, token: &str) -> Result<()> {
        let query = [("Action", "ConfirmSubscription"), ("TopicArn", self.arn), ("Token", token)];
        self.api.send(self.api.request(Method::GET, &[])?.query(&query)).await?;
        Ok(())
    }
}
