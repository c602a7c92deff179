//! Sends one metered request to a provider, and sorts its refusals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response};
use roost_config::{Api, Config};
use roost_events::job::{Failure, Halt, Model, Pause, Tokens};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::meter::{Meter, Reservation};
use crate::{anthropic, openai};

/// Vendors add instructions of their own for tools and schemas.
pub(crate) const HIDDEN_PROMPT_TOKENS: u64 = 1000;
/// A used-up quota looks like a rate limit or a bad request, and no quick retry helps.
const QUOTA_SIGNS: &[&str] = &["insufficient_quota", "enforced_spend_limit_reached", "credit balance", "usage limits"];
const CONTEXT_SIGNS: &[&str] = &["prompt is too long", "context_length_exceeded", "context size", "context length"];

#[derive(Clone)]
pub struct Providers(Arc<BTreeMap<(String, Option<String>), Provider>>);

pub(crate) struct Provider {
    pub api: Api,
    pub patience: Duration,
    base_url: String,
    key: Option<SecretString>,
    http: reqwest::Client,
}

/// A request that got no answer, with the HTTP status if there was one.
#[derive(Debug)]
pub(crate) struct Unanswered {
    pub halt: Halt,
    pub status: Option<u16>,
}

impl From<Halt> for Unanswered {
    fn from(halt: Halt) -> Self {
        Self { halt, status: None }
    }
}

/// A request before its output limit is known.
pub(crate) struct Outgoing<'a> {
    pub model: &'a Model,
    pub path: &'static str,
    pub body: Value,
    pub headers: HeaderMap,
    pub prompt_tokens_at_most: u64,
    pub wanted_output: u64,
}

impl Providers {
    pub fn new(config: &Config) -> Result<Self> {
        // A redirect would carry the key, in a header that clients do not know to strip, to a server nobody configured.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(10)).build()?;
        let mut providers = BTreeMap::new();
        for (label, model) in &config.models {
            for (chosen, key) in model.keys()? {
                let (api, patience, base_url, http) = (model.api(), model.patience(), model.base_url(), http.clone());
                providers.insert((label.clone(), chosen), Provider { api, patience, base_url, key, http });
            }
        }
        Ok(Self(Arc::new(providers)))
    }

    pub(crate) fn of(&self, model: &Model) -> Result<&Provider, Halt> {
        let missing = || format!("The agent stage's configuration has no model {}.", model.provider);
        let provider = self.0.get(&(model.provider.clone(), model.key.clone()));
        provider.ok_or_else(|| Halt::paused(Pause::ModelUnavailable, missing()))
    }

    /// Lists the provider's models, which checks its address and key and costs nothing.
    pub async fn rehearse(&self, label: &str) -> Result<()> {
        for (_, provider) in self.0.iter().filter(|((known, _), _)| known == label) {
            Self::rehearse_key(provider).await?;
        }
        Ok(())
    }

    async fn rehearse_key(provider: &Provider) -> Result<()> {
        let response = provider.request(Method::GET, "/models").timeout(Duration::from_secs(15)).send().await;
        match response.map_err(|error| provider.unreachable(error))? {
            response if response.status().is_success() => Ok(()),
            response => Err(provider.refusal(response).await.halt.into()),
        }
    }
}

impl Provider {
    pub fn chat_path(&self) -> &'static str {
        if self.api == Api::Anthropic { "/messages" } else { "/chat/completions" }
    }

    /// Ollama reads only `max_tokens`, which OpenAI's reasoning models refuse.
    pub fn output_limit_field(&self, path: &str) -> &'static str {
        match (path, self.api) {
            ("/responses", _) => "max_output_tokens",
            (_, Api::OpenAi) => "max_completion_tokens",
            _ => "max_tokens",
        }
    }

    pub fn tokens(&self, usage: &Value) -> Option<Tokens> {
        if self.api == Api::Anthropic { anthropic::tokens(usage) } else { openai::tokens(usage) }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base_url));
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        match (self.api, key) {
            (Api::Anthropic, key) => {
                request.header("anthropic-version", "2023-06-01").header("x-api-key", key.unwrap_or_default())
            }
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }

    pub async fn send(&self, meter: &Meter, mut outgoing: Outgoing<'_>) -> Result<(Response, Reservation), Unanswered> {
        let reservation = meter.reserve(outgoing.model, outgoing.prompt_tokens_at_most, outgoing.wanted_output)?;
        outgoing.body[self.output_limit_field(outgoing.path)] = reservation.output_tokens.into();
        // Anthropic refuses a budget for thinking that is not below that limit, or is below 1,024.
        if outgoing.body["thinking"]["budget_tokens"].as_u64().is_some_and(|budget| budget >= reservation.output_tokens)
        {
            outgoing.body["thinking"] = match reservation.output_tokens / 2 {
                budget @ 1024.. => serde_json::json!({ "type": "enabled", "budget_tokens": budget }),
                _ => serde_json::json!({ "type": "disabled" }),
            };
        }
        match self.request(Method::POST, outgoing.path).headers(outgoing.headers).json(&outgoing.body).send().await {
            Ok(response) if response.status().is_success() => Ok((response, reservation)),
            Ok(response) => {
                reservation.refund();
                Err(self.refusal(response).await)
            }
            Err(error) => {
                if error.is_connect() || error.is_builder() {
                    reservation.refund();
                }
                Err(self.unreachable(error).into())
            }
        }
    }

    pub fn unreachable(&self, error: reqwest::Error) -> Halt {
        let error = anyhow::Error::from(error.without_url());
        Halt::paused(Pause::ModelUnavailable, format!("{} did not answer: {}.", self.base_url, error.root_cause()))
    }

    async fn refusal(&self, response: Response) -> Unanswered {
        let status = response.status().as_u16();
        let retry_after =
            response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
        let mut body = response.text().await.unwrap_or_default();
        if let Some(key) = self.key.as_ref().map(ExposeSecret::expose_secret).filter(|key| !key.is_empty()) {
            body = body.replace(key, "[key]");
        }
        let says = |signs: &[&str]| signs.iter().any(|sign| body.contains(sign));
        let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
        let message = parsed["error"]["message"].as_str().unwrap_or(&body);
        let detail = format!("{} answered {status}: {}", self.base_url, &message[..message.floor_char_boundary(500)]);
        let halt = match status {
            400..=429 if status == 402 || says(QUOTA_SIGNS) => {
                Halt::paused(Pause::RateLimited { seconds: Some(3600) }, detail)
            }
            429 => {
                Halt::paused(Pause::RateLimited { seconds: retry_after.map(|seconds| seconds.ceil() as u32) }, detail)
            }
            408 | 409 | 500.. => Halt::paused(Pause::ModelUnavailable, detail),
            _ if status == 413 || says(CONTEXT_SIGNS) => Halt::failed(Failure::ContextFull, detail),
            _ => Halt::failed(Failure::ModelRefused, detail),
        };
        Unanswered { halt, status: Some(status) }
    }
}
