//! Sign-in by OpenID Connect: the code flow with PKCE. The provider says who someone is, and never that they may enter.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::time::Duration;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Validation};
use roost_config::{Oidc, secrets};
use roost_services::{Api, Lenient};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::doors::Onward;
use crate::{Problem, Shared, Web};

const NAME: &str = "The identity provider";
/// Holds the secret of a sign-in that is under way, and where it leads.
const ATTEMPT: &str = "roost_sign_in";
const CALLBACK: &str = "/oidc/callback";

pub fn routes() -> Router<Arc<Web>> {
    Router::new().route("/oidc", get(start)).route(CALLBACK, get(finish))
}

/// The state, the nonce and the verifier all follow from the secret, so nothing is stored.
fn derived(purpose: &str, secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{purpose}{secret}")))
}

async fn fetch(url: &str) -> Result<Value> {
    Ok(Api::new(NAME, url)?.get(&[], &[]).await?)
}

async fn provider(web: &Web) -> Result<(&Oidc, Value)> {
    let oidc = web.instance.config.console.oidc.as_ref().context("console.oidc is not set")?;
    let issuer = oidc.issuer.trim_end_matches('/');
    let described = fetch(&format!("{issuer}/.well-known/openid-configuration")).await?;
    ensure!(
        described["issuer"].str().trim_end_matches('/') == issuer,
        "the provider calls itself {}",
        described["issuer"]
    );
    Ok((oidc, described))
}

async fn start(State(web): Shared, Query(Onward { next }): Query<Onward>) -> Response {
    let secret = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
    let address = provider(&web).await.and_then(|(oidc, described)| {
        let parameters = [
            ("response_type", "code"),
            ("scope", "openid email"),
            ("client_id", &oidc.client_id),
            ("redirect_uri", &web.instance.config.console.link(CALLBACK)),
            ("state", &derived("state", &secret)),
            ("nonce", &derived("nonce", &secret)),
            ("code_challenge", &derived("", &derived("verifier", &secret))),
            ("code_challenge_method", "S256"),
        ];
        Ok(url::Url::parse_with_params(described["authorization_endpoint"].str(), parameters)?)
    });
    let attempt =
        web.set_cookie(ATTEMPT, format!("{secret}.{}", BASE64_URL_SAFE_NO_PAD.encode(&next)), Duration::minutes(10));
    match address {
        Ok(address) => (attempt, Redirect::to(address.as_str())).into_response(),
        Err(error) => web.turn_away(Some(&error.to_string()), &next),
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Returned {
    state: String,
    code: String,
}

async fn finish(State(web): Shared, Query(returned): Query<Returned>, headers: HeaderMap) -> Result<Response, Problem> {
    let attempt = web.cookie(&headers, ATTEMPT).unwrap_or_default();
    let (secret, next) = attempt.split_once('.').unwrap_or_default();
    let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).unwrap_or_default()).unwrap_or_default();
    Ok(match verified_email(&web, secret, &returned).await {
        Ok(email) => match web.instance.sign_in_by_email(&email).await? {
            Some(session) => web.welcome(session, &next),
            None => web.turn_away(
                Some(&format!("the address {email} is not among the people: ask a founder to invite you")),
                &next,
            ),
        },
        Err(error) => web.turn_away(Some(&error.to_string()), &next),
    })
}

async fn verified_email(web: &Web, secret: &str, returned: &Returned) -> Result<String> {
    ensure!(
        !secret.is_empty() && returned.state == derived("state", secret),
        "that sign-in did not start in this browser, or took too long"
    );
    ensure!(!returned.code.is_empty(), "the identity provider did not sign you in");
    let (oidc, described) = provider(web).await?;
    let form = [
        ("grant_type", "authorization_code"),
        ("code", &returned.code),
        ("redirect_uri", &web.instance.config.console.link(CALLBACK)),
        ("code_verifier", &derived("verifier", secret)),
    ];
    let api = Api::new(NAME, described["token_endpoint"].str())?;
    let request =
        api.request(Method::POST, &[])?.basic_auth(&oidc.client_id, Some(secrets::required(secrets::OIDC_SECRET)?));
    let tokens = api.json(request.form(&form)).await?;

    let (token, keys) =
        (tokens["id_token"].str(), serde_json::from_value::<JwkSet>(fetch(described["jwks_uri"].str()).await?)?);
    let header = jsonwebtoken::decode_header(token)?;
    let key = header
        .kid
        .map_or(keys.keys.first(), |id| keys.find(&id))
        .context("the identity provider signed with an unknown key")?;
    let mut validation = Validation::new(header.alg);
    validation.set_audience(&[&oidc.client_id]);
    validation.set_issuer(&[described["issuer"].str()]);
    validation.set_required_spec_claims(&["exp", "aud", "iss", "sub"]);
    let mut claims = jsonwebtoken::decode::<Value>(token, &DecodingKey::from_jwk(key)?, &validation)?.claims;
    ensure!(claims["nonce"] == derived("nonce", secret), "the identity provider answered another sign-in");
    // A provider may keep the address for this request.
    if claims["email_verified"].is_null() {
        let told = Api::new(NAME, described["userinfo_endpoint"].str())?
            .with_token(tokens["access_token"].str())
            .get(&[], &[])
            .await?;
        ensure!(told["sub"] == claims["sub"], "the identity provider answered for someone else");
        claims = told;
    }
    claims["email"]
        .text()
        .filter(|_| claims["email_verified"] == true)
        .context("the identity provider has not verified your address")
}
