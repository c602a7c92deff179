//! What every HTTP client shares: limits, paging, and telling one kind of failure from another.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use chrono::{TimeDelta, Utc};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, Url};
use roost_events::Time;
use serde_json::Value;

use crate::Lenient;

const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_PAGES: usize = 1000;

/// A redirect would lead to an address that nobody configured.
static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    let client = Client::builder().user_agent("nightroost").redirect(reqwest::redirect::Policy::none());
    client.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(60)).build()
});

/// By base address. Carrying on while limited risks a ban.
static LIMITED_UNTIL: Mutex<BTreeMap<String, Time>> = Mutex::new(BTreeMap::new());

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("{0} does not accept the token ({1}): check that it is valid and has the rights")]
    Denied(&'static str, String),
    #[error("{0} asks for a pause until {until}", until = .1.format("%F %T UTC"))]
    Limited(&'static str, Time),
    /// Nothing was sent.
    #[error("{0} cannot be reached: {1}")]
    Unreachable(&'static str, String),
    /// A write may have happened.
    #[error("{0} gave no usable answer: {1}")]
    Unanswered(&'static str, String),
    #[error("{0} refused with {1}: {2}")]
    Refused(&'static str, u16, String),
}

impl Trouble {
    /// Whether it is likely to pass by itself.
    pub fn is_passing(&self) -> bool {
        !matches!(self, Self::Denied(..) | Self::Refused(..))
    }

    pub fn is_status(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused(_, status, _) if *status == wanted)
    }
}

#[derive(Clone)]
pub struct Api {
    name: &'static str,
    base: Url,
    headers: Vec<(&'static str, String)>,
}

impl Api {
    pub fn new(name: &'static str, base: &str) -> Result<Self, Trouble> {
        let base = Url::parse(base).ok().filter(Url::has_host);
        Ok(Self {
            name,
            base: base.ok_or(Trouble::Unreachable(name, "its address is no URL".into()))?,
            headers: Vec::new(),
        })
    }

    pub fn with(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((header, value.into()));
        self
    }

    /// Without the base address's last segment, if that is this one.
    pub fn above(mut self, last: &str) -> Self {
        let path = self.base.path().trim_end_matches(last).to_owned();
        self.base.set_path(&path);
        self
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with("authorization", format!("Bearer {token}"))
    }

    /// Each part is one segment of the path, whatever it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Trouble> {
        let client = CLIENT.as_ref().map_err(|error| Trouble::Unreachable(self.name, error.to_string()))?;
        let mut url = self.base.clone();
        if let Some(mut segments) = url.path_segments_mut().ok().filter(|_| !path.is_empty()) {
            segments.pop_if_empty().extend(path);
        }
        Ok(self.headers.iter().fold(client.request(method, url), |request, (name, value)| request.header(*name, value)))
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Trouble> {
        self.json(self.request(Method::GET, path)?.query(query)).await
    }

    pub async fn write(&self, method: Method, path: &[&str], body: Value) -> Result<Value, Trouble> {
        self.json(self.request(method, path)?.json(&body)).await
    }

    /// An empty answer is null.
    pub async fn json(&self, request: RequestBuilder) -> Result<Value, Trouble> {
        self.parse(&self.send(request).await?.1)
    }

    /// Every page of a list, which is the answer itself or the field `inside` it.
    pub async fn list(&self, path: &[&str], query: &[(&str, &str)], inside: &str) -> Result<Vec<Value>, Trouble> {
        let (mut all, mut request) = (Vec::new(), self.request(Method::GET, path)?.query(query));
        for _ in 0..MAX_PAGES {
            let (headers, body) = self.send(request).await?;
            match self.parse(&body)?.pointer_mut(inside).map(Value::take) {
                Some(Value::Array(page)) => all.extend(page),
                Some(Value::Null) if !body.is_empty() => {}
                _ => return Err(Trouble::Unanswered(self.name, "it is not a list".into())),
            }
            let links = parse_link_header::parse_with_rel(header(&headers, "link")).unwrap_or_default();
            // Sentry always gives a next page, and says that it is empty.
            let next =
                links.get("next").filter(|next| next.params.get("results").is_none_or(|results| results != "false"));
            let Some(next) = next else { return Ok(all) };
            // Only its query is followed, so that the token goes nowhere else.
            let query: Vec<_> = url::form_urlencoded::parse(next.uri.query().unwrap_or_default().as_bytes()).collect();
            request = self.request(Method::GET, path)?.query(&query);
        }
        Err(Trouble::Unanswered(self.name, format!("the list has more than {MAX_PAGES} pages")))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<(HeaderMap, Bytes), Trouble> {
        let limits = || LIMITED_UNTIL.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(until) = limits().get(self.base.as_str()).filter(|until| **until > Utc::now()) {
            return Err(Trouble::Limited(self.name, *until));
        }
        let mut response = request.send().await.map_err(|error| self.broke(error))?;
        let (status, headers, mut body) = (response.status().as_u16(), response.headers().clone(), BytesMut::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broke(error))? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(Trouble::Unanswered(self.name, format!("it is over {} MB", MAX_ANSWER_BYTES >> 20)));
            }
        }
        if (200..300).contains(&status) {
            return Ok((headers, body.freeze()));
        }
        let said = complaint(&body);
        if let Some(until) = pause_asked(status, &headers, &said) {
            limits().insert(self.base.to_string(), until);
            return Err(Trouble::Limited(self.name, until));
        }
        Err(match status {
            401 | 403 => Trouble::Denied(self.name, format!("{status} {said}").trim().into()),
            500.. => Trouble::Unanswered(self.name, format!("HTTP {status}")),
            _ => Trouble::Refused(self.name, status, said),
        })
    }

    fn parse(&self, body: &[u8]) -> Result<Value, Trouble> {
        let body = if body.is_empty() { b"null" } else { body };
        serde_json::from_slice(body).map_err(|_| Trouble::Unanswered(self.name, "it is not JSON".into()))
    }

    fn broke(&self, error: reqwest::Error) -> Trouble {
        let trouble = if error.is_connect() || error.is_builder() { Trouble::Unreachable } else { Trouble::Unanswered };
        trouble(self.name, anyhow::Error::from(error.without_url()).root_cause().to_string())
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn complaint(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = json["errors"].list().map(|error| error["message"].str());
    let said: Vec<_> =
        [json.any(&["/message", "/detail", "/error_description", "/error"]).str()].into_iter().chain(details).collect();
    said.join(" ").trim().chars().take(300).collect()
}

/// GitHub says so with 403 as often as with 429.
fn pause_asked(status: u16, headers: &HeaderMap, said: &str) -> Option<Time> {
    let number = |name| header(headers, name).parse::<i64>().ok();
    let is_spent = number("x-ratelimit-remaining") == Some(0);
    let is_limit =
        status == 429 || status == 403 && (is_spent || number("retry-after").is_some() || said.contains("rate limit"));
    let reset = number("x-ratelimit-reset").filter(|_| is_spent).or(number("x-sentry-rate-limit-reset"));
    let seconds = number("retry-after").or(reset.map(|reset| reset - Utc::now().timestamp())).unwrap_or(60);
    is_limit.then(|| Utc::now() + TimeDelta::seconds(seconds.clamp(1, 3600)))
}
