//! Reaches an instance, starting one for the length of a command if none runs.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use roost_commands::wire;
use roost_config::secrets;
use roost_supervisor::{DataFolder, Instance, Options, running_instance};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Common, NO, print};

/// How long another command may take to start or stop its instance.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    url: String,
    token: String,
    http: reqwest::Client,
    pub json: bool,
    /// Present if this command started it.
    own: Option<Instance>,
    is_lasting: bool,
}

/// The instance understood, and said no.
#[derive(Debug)]
struct Refused(String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The instance did not answer, or its database did not.
#[derive(Debug)]
pub struct Unreachable(String);

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Runs a command that needs no workers.
pub async fn with(
    common: &Common,
    may_create: bool,
    command: impl AsyncFnOnce(&Client) -> Result<ExitCode>,
) -> Result<ExitCode> {
    with_instance(common, may_create, false, command).await
}

pub async fn with_instance(
    common: &Common,
    may_create: bool,
    with_workers: bool,
    command: impl AsyncFnOnce(&Client) -> Result<ExitCode>,
) -> Result<ExitCode> {
    if common.url.is_none() && !may_create {
        let data = common.data()?;
        ensure!(
            data.join("secret").exists(),
            "{} holds no instance: run `roost up`, or pass --data or --url",
            data.display()
        );
    }
    let client = Client::open(common, with_workers).await?;
    let outcome = command(&client).await;
    client.close().await;
    outcome.or_else(|error| {
        print::progress(format!("roost: {}", error.downcast::<Refused>()?));
        Ok(ExitCode::from(NO))
    })
}

impl Client {
    pub fn new(common: &Common, (url, token): (String, String), own: Option<Instance>) -> Result<Self> {
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if common.url.is_none() {
            http = http.no_proxy().tls_certs_only([]);
        }
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            token,
            http: http.build()?,
            json: common.json,
            own,
            is_lasting: false,
        })
    }

    /// With the token in `ROOST_TOKEN`, if there is one.
    pub fn to_running(common: &Common) -> Result<Self> {
        let given = secrets::required(secrets::TOKEN);
        let (url, token) = match &common.url {
            Some(url) => (url.clone(), given.context("--url needs the instance's token")?),
            None => {
                let (url, own) = running_instance(&common.data()?)
                    .context("no instance is running: start `roost up`, or pass --url")?;
                (url, given.unwrap_or(own))
            }
        };
        Self::new(common, (url, token), None)
    }

    pub fn absolute(&self, link: &str) -> String {
        // One that this command started is gone before the link is used.
        let base = if self.is_own() && !self.is_lasting {
            &format!("http://{}", crate::serve::DEFAULT_LISTEN)
        } else {
            &self.url
        };
        if link.starts_with('/') { format!("{base}{link}") } else { link.into() }
    }

    pub async fn open(common: &Common, with_workers: bool) -> Result<Self> {
        let client =
            |address, own| Self::new(common, address, own).map(|client| Self { is_lasting: with_workers, ..client });
        if common.url.is_some() {
            return Self::to_running(common);
        }
        let (path, started) = (common.data()?, Instant::now());
        loop {
            if let Ok(data) = DataFolder::lock(&path)? {
                let config = common.config()?;
                let instance =
                    Instance::start(data, Options { config: &config, listen: None, with_workers, quiet: true }).await?;
                return client((instance.url.clone(), instance.token.clone()), Some(instance));
            }
            if let Some(running) = running_instance(&path) {
                return client(running, None);
            }
            ensure!(
                started.elapsed() < BUSY_TIMEOUT,
                "{} is in use by an instance that does not answer",
                path.display()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    /// For a command whose effect needs workers.
    pub fn warn_if_idle(&self) {
        if self.is_own() {
            print::progress("Recorded. No instance is running, so the work starts with the next `roost up`.");
        }
    }

    pub async fn close(self) {
        if let Some(instance) = self.own {
            instance.stop().await;
        }
    }

    /// Each part is one segment of the path, whatever it holds.
    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let unusable = || anyhow!("{} is no address: it should look like http://127.0.0.1:7878", self.url);
        let mut url = reqwest::Url::parse(&self.url).map_err(|_| unusable())?;
        url.path_segments_mut().map_err(|()| unusable())?.pop_if_empty().push("api").extend(path);
        Ok(self.http.request(method, url).bearer_auth(&self.token))
    }

    pub async fn fetch(&self, path: &[&str], after: i64) -> Result<Response> {
        self.query(path, &wire::Page { after }).await
    }

    pub async fn query(&self, path: &[&str], query: &impl Serialize) -> Result<Response> {
        self.send(self.request(Method::GET, path)?.query(query)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], after: i64) -> Result<T> {
        Ok(self.fetch(path, after).await?.json().await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        Ok(self.send(self.request(Method::POST, path)?.json(body)).await?.json().await?)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let unreachable = |error: reqwest::Error| {
            anyhow!(Unreachable(format!("cannot reach {}: {}", self.url, anyhow!(error).root_cause())))
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status == StatusCode::ACCEPTED {
            return Err(anyhow!(Refused(
                response.json::<serde_json::Value>().await?["message"].as_str().unwrap_or_default().into()
            )));
        }
        if status.is_success() {
            return Ok(response);
        }
        let message = response
            .json()
            .await
            .map_or(format!("{} answered {status}", self.url), |problem: wire::Error| problem.error);
        Err(match status {
            StatusCode::CONFLICT => anyhow!(Refused(message)),
            StatusCode::SERVICE_UNAVAILABLE => anyhow!(Unreachable(message)),
            _ => anyhow!(message),
        })
    }
}
