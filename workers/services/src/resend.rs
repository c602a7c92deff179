//! Resend's hook has no text, so the mail is fetched.

use bytes::Bytes;
use reqwest::Method;
use roost_config::Config;
use serde_json::Value;

use crate::{Api, Trouble};

pub enum Received {
    Raw(Bytes),
    /// With `headers`, `text` and `html`.
    Parsed(Value),
}

pub async fn received(config: &Config, key: &str, id: &str) -> Result<Received, Trouble> {
    let base = config.mail.resend_url.as_ref().map_or("https://api.resend.com", |url| url.as_str());
    let mail = Api::new("Resend", base)?.with_token(key).get(&["emails", "receiving", id], &[]).await?;
    let Some(url) = mail["raw"]["download_url"].as_str() else { return Ok(Received::Parsed(mail)) };
    // The address comes from Resend's own API, and is not sent the key.
    let storage = Api::new("Resend's storage", url)?;
    Ok(Received::Raw(storage.send(storage.request(Method::GET, &[])?).await?.1))
}
