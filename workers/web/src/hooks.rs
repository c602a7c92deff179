//! An authentic hook gets 200 once it is committed, whatever it holds: some senders do not try twice.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use roost_config::secrets::variable;
use roost_intake::hooks::{self, Hook};
use roost_intake::{Delivery, Label, Receipt};
use serde_json::{Value, json};

use crate::{Problem, Web, read_body};

const PUBLIC_PER_MINUTE: u32 = 30;
const PUBLIC_BYTES: usize = 1 << 20;
const THANKS: &str = "<!doctype html><meta name=viewport content='width=device-width'><title>Thank you</title><p>Thank you. We have your report.";

/// The minute, and how many requests with a public key it has had.
static PUBLIC_REQUESTS: Mutex<(i64, u32)> = Mutex::new((0, 0));

pub fn routes() -> Router<Arc<Web>> {
    hooks::ALL.iter().fold(Router::new(), |router, &hook| {
        let Some(path) = hook.path() else { return router };
        let handle = move |State(web): State<Arc<Web>>, RawQuery(query), headers: HeaderMap, body| async move {
            let mut response = take(&web, hook, label(hook, &headers, query), body).await.into_response();
            // SNS sends its password only after it has been asked for one.
            if response.status() == StatusCode::UNAUTHORIZED && hook.public_key().is_none() {
                response
                    .headers_mut()
                    .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"hooks\""));
            }
            if hook.public_key().is_some() {
                response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
            }
            response
        };
        let preflight = async || {
            [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"), (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type")]
        };
        router.route(
            &format!("/{path}"),
            if hook.public_key().is_some() { post(handle).options(preflight) } else { post(handle) },
        )
    })
}

fn label(hook: &dyn Hook, headers: &HeaderMap, query: Option<String>) -> Label {
    Label {
        hook: hook.name().into(),
        headers: headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
            .collect(),
        query: form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect(),
        is_public: false,
    }
}

#[tracing::instrument(name = "hook", skip_all, fields(otel.name = %format!("{} hook", hook.name())))]
async fn take(web: &Web, hook: &dyn Hook, mut label: Label, body: Body) -> Result<Response, Problem> {
    let checks_signatures = hook.checks_signatures(&web.instance.config);
    let has_token = hook.tokens().iter().any(|name| label.has_token(name));
    label.is_public = !has_token && hook.public_key().is_some_and(|name| label.has_token(name));
    if label.is_public {
        count_public_request()?;
    } else if !has_token && !checks_signatures {
        // The sender sees no answer until it has been heard out.
        let _ = read_body(body, 0).await;
        return Err(refusal(hook, false));
    }
    let body = read_body(body, if label.is_public { PUBLIC_BYTES } else { hook.max_bytes() }).await?;
    let delivery = Delivery { label, body: body.into() };
    if !(has_token || delivery.label.is_public || hook.is_signed(&delivery, &web.instance.config).await?) {
        return Err(refusal(hook, true));
    }

    let receipt = roost_intake::receive(&web.instance.log, &web.instance.config, hook, &delivery).await?;
    Ok(match receipt {
        Receipt::Replayed => {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "this signature has been used for another message"));
        }
        Receipt::Pressed(reporter, press) => web.instance.press(&reporter, press).await.map(|()| ().into_response())?,
        Receipt::Filed(_) if delivery.label.header("accept").starts_with("text/html") => Html(THANKS).into_response(),
        // Which item it joined is the team's business.
        Receipt::Filed(_) if delivery.label.is_public => Json(json!({})).into_response(),
        receipt => Json(answer(receipt)).into_response(),
    })
}

fn answer(receipt: Receipt) -> Value {
    match receipt {
        Receipt::Filed(items) => json!({ "item": items.first(), "items": items }),
        Receipt::Ignored(reason) | Receipt::Unreadable(reason) => json!({ "set_aside": reason }),
        Receipt::Deferred | Receipt::Replayed | Receipt::Pressed(..) => json!({}),
        Receipt::Echo(answer) => answer,
    }
}

fn refusal(hook: &dyn Hook, checks_signatures: bool) -> Problem {
    let (place, setting) = hook.signature().unzip();
    if let Some(place) = place.filter(|_| checks_signatures) {
        return Problem::new(StatusCode::UNAUTHORIZED, format!("{place} is missing or is not this body's signature"));
    }
    if hook.tokens().iter().any(|name| variable(name).is_some()) {
        return Problem::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong");
    }
    let mut settings: Vec<_> = setting.into_iter().chain(hook.tokens().iter().copied()).collect();
    settings.dedup();
    Problem::new(StatusCode::NOT_FOUND, format!("this hook is off: set {}", settings.join(" or ")))
}

fn count_public_request() -> Result<(), Problem> {
    let minute = chrono::Utc::now().timestamp() / 60;
    let mut counted = PUBLIC_REQUESTS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    *counted = (minute, if counted.0 == minute { counted.1.saturating_add(1) } else { 1 });
    let too_many = || {
        Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("more than {PUBLIC_PER_MINUTE} reports a minute: try again shortly"),
        )
    };
    (counted.1 <= PUBLIC_PER_MINUTE).then_some(()).ok_or_else(too_many)
}
