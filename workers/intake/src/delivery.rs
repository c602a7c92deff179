//! A request to a hook, and the ways in which senders prove who they are.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use roost_config::secrets::variable;
use roost_proof::pattern;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::Sha256;
use subtle::ConstantTimeEq;

/// The headers that say how to read a body. None is a secret.
const KEPT_HEADERS: [&str; 4] = ["content-type", "sentry-hook-resource", "x-github-event", "x-gitea-event"];

/// All of a request but its body.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Label {
    pub hook: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    /// It came with a key that is in a web page for all to see.
    pub is_public: bool,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub label: Label,
    pub body: Bytes,
}

impl Label {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn without_secrets(&self) -> Self {
        let mut kept = self.clone();
        kept.headers.retain(|name, _| KEPT_HEADERS.contains(&name.as_str()));
        kept.query.retain(|name, _| name == "project");
        kept
    }

    /// Whether it has the secret in this variable: as a bearer token, as the password, or as `?token=`.
    pub fn has_token(&self, name: &str) -> bool {
        let (scheme, credentials) = self.header("authorization").split_once(' ').unwrap_or_default();
        let login = String::from_utf8(BASE64_STANDARD.decode(credentials).unwrap_or_default()).unwrap_or_default();
        let in_header = if scheme.eq_ignore_ascii_case("basic") {
            login.split_once(':').unwrap_or_default().1
        } else {
            credentials
        };
        let given = [in_header, self.query.get("token").map_or("", String::as_str)];
        variable(name).is_some_and(|secret| given.iter().any(|given| given.as_bytes().ct_eq(secret.as_bytes()).into()))
    }
}

impl Delivery {
    pub fn json(&self) -> Result<Value> {
        parse_json(&self.body)
    }
}

pub fn parse_json(bytes: &[u8]) -> Result<Value> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // A sender that shortens a string may cut an emoji's pair of escapes in two.
    let escapes = pattern!(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..");
    let whole = if memchr::memmem::find(bytes, b"\\ud").is_some() {
        escapes.replace_all(&text, "$1")
    } else {
        text.as_ref().into()
    };
    serde_json::from_str(&whole).context("the body is not valid JSON")
}

pub fn is_hmac(key: &[u8], parts: &[&[u8]], signature: &[u8]) -> bool {
    let mac = Hmac::<Sha256>::new_from_slice(key).map(|mac| parts.iter().fold(mac, Mac::chain_update));
    mac.is_ok_and(|mac| mac.verify_slice(signature).is_ok())
}

/// Whether `signature` is the hex HMAC-SHA256 of the parts, keyed with the secret in this variable.
pub fn is_signed(name: &str, parts: &[&[u8]], signature: &str) -> bool {
    variable(name)
        .zip(hex::decode(signature.trim()).ok())
        .is_some_and(|(secret, signature)| is_hmac(secret.as_bytes(), parts, &signature))
}

/// `timestamp` is in seconds since 1970.
pub fn is_recent(timestamp: &str, seconds: u64) -> bool {
    timestamp.parse::<i64>().is_ok_and(|then| then.abs_diff(chrono::Utc::now().timestamp()) <= seconds)
}
