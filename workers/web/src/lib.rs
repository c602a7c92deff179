//! All that is served over HTTP: webhooks, the API, MCP and the console.

mod api;
mod doors;
mod editions;
mod hooks;
mod oidc;
mod openapi;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::StreamExt;
use roost_commands::{Instance, wire};

const DISCARDED_BYTES: usize = 64 << 20;

pub struct Web {
    pub instance: Instance,
    /// The owner's.
    pub token: String,
}

type Shared = State<Arc<Web>>;

pub fn router(web: Web) -> Router {
    let web = Arc::new(web);
    let open = Router::new()
        .route("/healthz", get(health))
        .nest("/hooks", hooks::routes())
        .merge(editions::routes())
        .merge(doors::routes())
        .merge(oidc::routes());
    let for_programs = Router::new()
        .route("/metrics", get(metrics).with_state(web.clone()))
        .nest("/api", api::routes())
        .merge(roost_mcp::http());
    open.with_state(web.clone())
        .merge(roost_console::assets())
        .merge(for_programs.route_layer(from_fn_with_state(web.clone(), doors::admit_program)))
        .merge(roost_console::pages().layer(from_fn_with_state(web, doors::admit_person)))
        .layer(map_response(add_safe_headers))
}

async fn add_safe_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, roost_console::CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn health(State(web): Shared) -> Result<&'static str, Problem> {
    web.instance.log.head().await?;
    Ok("ok\n")
}

async fn metrics(State(web): Shared) -> Result<String, Problem> {
    Ok(web.instance.gauges().await?.iter().map(ToString::to_string).collect())
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Reads some way past the limit and discards it, because many clients see no answer until they have sent everything.
async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>, Problem> {
    let may_fit = axum::body::HttpBody::size_hint(&body).lower() <= limit as u64;
    let (mut chunks, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
    while length <= limit + DISCARDED_BYTES
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
        length += chunk.len();
        if may_fit && length <= limit {
            kept.extend_from_slice(&chunk);
        }
    }
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MB", limit >> 20));
    (length <= limit).then_some(kept).ok_or_else(too_large)
}

struct Problem(StatusCode, String);

impl Problem {
    fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }
}

impl From<roost_commands::Problem> for Problem {
    fn from(roost_commands::Problem(status, message): roost_commands::Problem) -> Self {
        Self(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), message)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        roost_commands::Problem::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(wire::Error { error: self.1 })).into_response()
    }
}
