//! Which models there are, what they cost, and which prompt goes to which.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use roost_events::Money;
use roost_events::agent::Agent;
use roost_events::item::Member;
use roost_events::job::{Model, Price};
use secrecy::SecretString;
use serde::Deserialize;
use url::{Host, Url};

use crate::text::unknown;
use crate::{Config, secrets};

/// List prices in dollars for a million tokens: in, read from the cache, out.
const PRICES: &[(&str, f64, f64, f64)] = &[
    ("claude-haiku-4-5", 1.0, 0.1, 5.0),
    ("claude-sonnet-4-5", 3.0, 0.3, 15.0),
    ("claude-sonnet-4-6", 3.0, 0.3, 15.0),
    ("claude-sonnet-5", 3.0, 0.3, 15.0),
    ("claude-opus-4-5", 5.0, 0.5, 25.0),
    ("claude-opus-4-6", 5.0, 0.5, 25.0),
    ("claude-opus-4-7", 5.0, 0.5, 25.0),
    ("claude-opus-4-8", 5.0, 0.5, 25.0),
    ("claude-opus-5", 5.0, 0.5, 25.0),
    ("gpt-5", 1.25, 0.125, 10.0),
    ("gpt-5-mini", 0.25, 0.025, 2.0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Anthropic,
    OpenAi,
    Ollama,
    /// llama.cpp, vLLM and others that speak OpenAI's Chat Completions.
    Compatible,
}

#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    name: String,
    api: Option<Api>,
    url: Option<Url>,
    pub key_variable: Option<String>,
    pub key_file: Option<PathBuf>,
    /// In place of those: several variables, each with its cap in dollars for a day.
    pub keys: BTreeMap<String, f64>,
    price: Option<PriceConfig>,
    context_tokens: Option<u64>,
    output_tokens: Option<u64>,
    /// How long to wait for its answer before a route's next model is asked. Five minutes when absent.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    patience: Option<std::time::Duration>,
    parameters: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct PriceConfig {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

impl ModelConfig {
    pub fn api(&self) -> Api {
        self.api.unwrap_or(match &self.url {
            None if self.name.starts_with("claude") => Api::Anthropic,
            None => Api::OpenAi,
            Some(url) if url.host_str() == Some("api.anthropic.com") => Api::Anthropic,
            Some(url) if url.host_str() == Some("api.openai.com") => Api::OpenAi,
            Some(url) if url.port() == Some(11434) => Api::Ollama,
            Some(_) => Api::Compatible,
        })
    }

    pub fn patience(&self) -> std::time::Duration {
        self.patience.unwrap_or(std::time::Duration::from_secs(300))
    }

    /// Without a slash at the end. A URL without a path gets `/v1`.
    pub fn base_url(&self) -> String {
        match (&self.url, self.api()) {
            (Some(url), _) if url.path() == "/" => format!("{url}v1"),
            (Some(url), _) => url.as_str().trim_end_matches('/').into(),
            (None, Api::Anthropic) => "https://api.anthropic.com/v1".into(),
            (None, _) => "https://api.openai.com/v1".into(),
        }
    }

    /// Served from this machine or a private network, and so free unless it has a price.
    pub fn is_local(&self) -> bool {
        match self.url.as_ref().and_then(Url::host) {
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private(),
            Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unique_local(),
            Some(Host::Domain(name)) => !name.contains('.') || name.ends_with(".local") || name.ends_with(".internal"),
            None => false,
        }
    }

    /// Each by its name in `keys`. Its one key, if it has one, has no name.
    pub fn keys(&self) -> Result<Vec<(Option<String>, Option<SecretString>)>> {
        let names = self.keys.keys().map(Some).chain(self.keys.is_empty().then_some(None));
        names.map(|name| Ok((name.cloned(), self.key(name)?))).collect()
    }

    fn key(&self, chosen: Option<&String>) -> Result<Option<SecretString>> {
        let key = match (&self.key_file, chosen.or(self.key_variable.as_ref())) {
            (Some(file), _) => {
                std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?
            }
            (None, Some(variable)) => {
                secrets::required(variable).with_context(|| format!("{} needs its key", self.name))?
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(key.trim_start_matches('\u{feff}').trim().into()))
    }

    fn price(&self) -> Option<Price> {
        // A dated release, such as claude-haiku-4-5-20251001, costs what its family does.
        let family = self.name.split_once("-20").map_or(self.name.as_str(), |(family, _)| family);
        let listed = PRICES.iter().find(|(name, ..)| *name == family).map(|&(_, input, cache_read, output)| {
            PriceConfig { input, output, cache_read: Some(cache_read), cache_write: None }
        });
        let Some(PriceConfig { input, output, cache_read, cache_write }) = self.price.or(listed) else {
            return self.is_local().then(Price::default);
        };
        let cache_write = cache_write.unwrap_or(if self.api() == Api::Anthropic { input * 1.25 } else { input });
        Some(Price { input, output, cache_write, cache_read: cache_read.unwrap_or(input) })
    }

    fn resolve(&self, provider: &str) -> Result<Model> {
        let name = &self.name;
        ensure!(!name.is_empty(), "give it a `name`, the one that its provider knows it by");
        if let Some(url) = &self.url {
            ensure!(matches!(url.scheme(), "http" | "https"), "its URL must start with http:// or https://");
            ensure!(url.password().is_none(), "its URL must hold no password: use key_variable");
        } else {
            let has_home = self.api() == Api::Anthropic || self.api == Some(Api::OpenAi) || name.starts_with("gpt-");
            ensure!(has_home, "say where {name} is served, with `url` or {}", secrets::MODEL_URL);
        }
        let Some(price) = self.price() else {
            bail!(
                "{name} has no known price, so no cap could hold: \
                 define it in roost.toml with price = {{ input = 3, output = 15 }}, in dollars for a million tokens"
            );
        };
        let rates = [price.input, price.output, price.cache_read, price.cache_write];
        ensure!(rates.iter().all(|rate| (0.0..1e6).contains(rate)), "a price cannot be negative");
        // Ollama cuts a longer prompt without a word, and this is its default.
        let context_tokens = self.context_tokens.unwrap_or(if self.api() == Api::Ollama { 4096 } else { 200_000 });
        let output_tokens = self.output_tokens.unwrap_or(8192.min(context_tokens / 4));
        ensure!((1..context_tokens).contains(&output_tokens), "output_tokens must be less than context_tokens");
        let parameters = self.parameters.clone();
        Ok(Model {
            provider: provider.into(),
            key: None,
            name: name.clone(),
            price,
            context_tokens,
            output_tokens,
            parameters,
        })
    }
}

impl Config {
    /// `ROOST_MODEL` sets one model for everything, in place of the file's.
    pub(crate) fn adopt_model_from(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> Result<()> {
        let url = variable(secrets::MODEL_URL);
        let Some(name) = variable(secrets::MODEL) else {
            ensure!(url.is_none(), "{} is set, so set {} to the model's name", secrets::MODEL_URL, secrets::MODEL);
            return Ok(());
        };
        let url = url.map(|url| url.parse()).transpose();
        let url = url.context("ROOST_MODEL_URL should look like http://127.0.0.1:11434/v1")?;
        let mut model = ModelConfig { name, url, ..ModelConfig::default() };
        if !model.is_local() || variable(secrets::MODEL_KEY).is_some() {
            model.key_variable = Some(secrets::MODEL_KEY.into());
        }
        self.models = [(secrets::MODEL.into(), model)].into();
        self.routes.clear();
        self.projects.values_mut().for_each(|project| project.routes.clear());
        Ok(())
    }

    pub(crate) fn check_models(&mut self) -> Result<()> {
        for (label, model) in &mut self.models {
            model.resolve(label).with_context(|| format!("model {label}"))?;
            let has_one_key = model.key_file.is_some() || model.key_variable.is_some();
            ensure!(model.keys.is_empty() || !has_one_key, "model {label}: give it either `keys` or a single key");
            ensure!(
                model.keys.values().all(|cap| (0.0..1e9).contains(cap)),
                "model {label}: a key's cap must be 0 or more"
            );
            if !model.is_local() && model.key_file.is_none() && model.keys.is_empty() {
                model.key_variable.get_or_insert(secrets::MODEL_KEY.into());
            }
        }
        let sharing_key =
            self.models.values().filter(|model| model.key_variable.as_deref() == Some(secrets::MODEL_KEY));
        let hosts: std::collections::BTreeSet<_> = sharing_key.map(ModelConfig::base_url).collect();
        ensure!(hosts.len() <= 1, "one provider's key would be sent to another: give each model its own key_variable");

        let members = Member::ALL.iter().map(Member::to_string);
        let agents = Agent::BUILT_IN.into_iter().filter(|agent| agent.asks_a_model()).map(|agent| agent.to_string());
        let others = ["default", "one_shot"].map(String::from).into_iter().chain(self.agents.keys().cloned());
        let prompts: Vec<_> = others.chain(agents).chain(members).collect();
        let labels: Vec<_> = self.models.keys().collect();
        for (prompt, route) in self.projects.values().flat_map(|project| &project.routes).chain(&self.routes) {
            ensure!(prompts.contains(prompt), "routes: {}", unknown("key", prompt, &prompts));
            if let Some(label) = route.iter().find(|label| !labels.contains(label)) {
                bail!("routes.{prompt}: {}", unknown("model", label, &labels));
            }
        }
        let is_plain = labels.len() <= 1 || self.routes.contains_key("default");
        ensure!(is_plain, "there are several models, so give their order in routes.default");
        Ok(())
    }

    /// The models for the first of `prompts` that has a route, or else the default route. A project's own come first.
    pub fn route(&self, project: &str, prompts: &[&str]) -> Vec<Model> {
        let mut tables = self.project(project).map(|project| &project.routes).into_iter().chain([&self.routes]);
        let found = tables.find_map(|routes| prompts.iter().chain(&["default"]).find_map(|prompt| routes.get(*prompt)));
        let labels: Vec<_> = found.map_or_else(|| self.models.keys().collect(), |route| route.iter().collect());
        labels.into_iter().filter_map(|label| self.models[label].resolve(label).ok()).collect()
    }

    /// Each variable with its cap. Where models share a key, the lowest cap holds.
    pub fn keys_of(&self, model: &Model) -> Vec<(&str, Money)> {
        let lowest = |variable| {
            self.models.values().filter_map(|model| model.keys.get(variable).copied()).fold(f64::MAX, f64::min)
        };
        let variables = self.models.get(&model.provider).into_iter().flat_map(|model| model.keys.keys());
        variables.map(|variable| (variable.as_str(), Money::from_dollars(lowest(variable)))).collect()
    }
}
