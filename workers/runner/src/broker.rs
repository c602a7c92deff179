//! The broker's client.

use std::time::Duration;

use anyhow::Result;
use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use reqwest::{Method, StatusCode};
use roost_events::Position;

pub struct Broker {
    url: String,
    http: reqwest::Client,
}

/// One delivery's standing with the broker.
pub struct Claim<'a> {
    broker: &'a Broker,
    url: String,
    token: String,
}

pub enum Answer {
    Granted(Bytes),
    NotNow,
    Gone,
    NoLongerWanted,
}

impl Broker {
    pub fn new(url: String) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().connect_timeout(Duration::from_secs(2));
        Ok(Self { url: url.trim_end_matches('/').into(), http: http.read_timeout(Duration::from_secs(60)).build()? })
    }

    pub fn claim_on(&self, position: Position, token: String) -> Claim<'_> {
        Claim { broker: self, url: format!("{}/attempts/{position}/{}", self.url, rand::random::<u32>()), token }
    }
}

impl Claim<'_> {
    pub async fn send(&self, method: Method, action: &str, body: Bytes) -> Result<Answer> {
        let request = self.broker.http.request(method, format!("{}/{action}", self.url)).bearer_auth(&self.token);
        let response = request.header("traceparent", roost_runtime::trace::current()).body(body).send().await?;
        Ok(match response.status() {
            StatusCode::CONFLICT => Answer::NotNow,
            StatusCode::GONE => Answer::Gone,
            StatusCode::PRECONDITION_FAILED => Answer::NoLongerWanted,
            _ => Answer::Granted(response.error_for_status()?.bytes().await?),
        })
    }

    /// Outlasts a restart of the broker or of Postgres, so that neither costs an attempt. Every action is safe to repeat.
    pub async fn insist(&self, method: Method, action: &str, body: Bytes) -> Result<Answer> {
        let backoff = ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(240);
        (|| self.send(method.clone(), action, body.clone())).retry(backoff).await
    }
}
