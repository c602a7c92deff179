//! Tokens: the operator's own, or those of a GitHub App.

use std::collections::BTreeMap;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{TimeDelta, Utc};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use roost_config::{ForgeConfig, ForgeKind, secrets};
use roost_events::{Role, Time};
use roost_services::{Api, Lenient, Trouble};
use serde_json::json;

use crate::{NAME, Result};

/// An installation's token lasts an hour. By repository and role, with when to get the next.
static APP_TOKENS: Mutex<BTreeMap<String, (String, Time)>> = Mutex::new(BTreeMap::new());

pub fn api(config: &ForgeConfig, token: &str) -> Result<Api> {
    let base = match (config.kind, config.web_url()) {
        (ForgeKind::Github, "https://github.com") => "https://api.github.com".into(),
        (ForgeKind::Github, web) if web.ends_with(".ghe.com") => web.replacen("://", "://api.", 1),
        (ForgeKind::Github, web) => format!("{web}/api/v3"),
        (_, web) => {
            return Ok(Api::new(NAME, &format!("{web}/api/v1"))?.with("authorization", format!("token {token}")));
        }
    };
    let api = Api::new(NAME, &base)?.with_token(token);
    Ok(api.with("accept", "application/vnd.github+json").with("x-github-api-version", "2022-11-28"))
}

pub async fn token(config: &ForgeConfig, role: Role) -> Result<String> {
    let Some(app) = config.app_id else {
        let variable = secrets::token_for(role, config.token_variables());
        return secrets::variable(variable).ok_or_else(|| Trouble::Denied(NAME, format!("{variable} is not set")));
    };
    let (name, now) = (format!("{} {} {role}", config.web_url(), config.repository), Utc::now());
    let tokens = || APP_TOKENS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if let Some((token, _)) = tokens().get(&name).filter(|(_, renew_at)| *renew_at > now) {
        return Ok(token.clone());
    }

    let api = api(
        config,
        &app_jwt(config, app, now).map_err(|error| Trouble::Denied(NAME, format!("app_key_file: {error}")))?,
    )?;
    let (owner, repository) = config.repository.split_once('/').unwrap_or_default();
    let installation = api.get(&["repos", owner, repository, "installation"], &[]).await?["id"].to_string();
    let mut scope = json!({ "repositories": [repository] });
    if role == Role::Fetch {
        scope["permissions"] = json!({ "contents": "read", "issues": "read", "pull_requests": "read" });
    }
    let granted = api.write(Method::POST, &["app", "installations", &installation, "access_tokens"], scope).await?;
    let token = granted["token"].text().ok_or(Trouble::Unanswered(NAME, "there is no token".into()))?;
    tokens().insert(name, (token.clone(), granted["expires_at"].time().unwrap_or(now) - TimeDelta::minutes(20)));
    Ok(token)
}

fn app_jwt(config: &ForgeConfig, app: u64, now: Time) -> anyhow::Result<String> {
    let key = EncodingKey::from_rsa_pem(&std::fs::read(config.app_key_file.clone().unwrap_or_default())?)?;
    let claims = json!({ "iat": now.timestamp() - 60, "exp": now.timestamp() + 480, "iss": app.to_string() });
    Ok(jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key)?)
}

/// The remote's address, and the value of the `Authorization` header for it.
pub async fn git_access(config: &ForgeConfig, role: Role) -> Result<(String, Option<String>)> {
    let (url, token) = match config.kind {
        // Plain git may do without, and use SSH.
        ForgeKind::Git => (config.repository.clone(), token(config, role).await.ok()),
        _ => (format!("{}/{}.git", config.web_url(), config.repository), Some(token(config, role).await?)),
    };
    Ok((url, token.map(|token| format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}"))))))
}
