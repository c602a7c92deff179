//! A sandboxed agent's one way out. It adds the key, pins the path and the model, and meters every request.

mod screen;
mod usage;

use std::sync::{Arc, Mutex, PoisonError};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use roost_config::Api;
use roost_events::job::{Failure, Halt, Model, Outcome};
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::sync::Notify;

use crate::provider::{HIDDEN_PROMPT_TOKENS, Outgoing, Provider, Unanswered};
use crate::{Meter, Providers, openai};

const MAX_REQUEST_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    providers: Providers,
    meter: Meter,
    route: Vec<Model>,
    /// Called for each request. An agent's requests stand in for its tool calls, which happen out of sight.
    admit: Box<dyn Fn() -> Result<(), Halt> + Send + Sync>,
    /// Why the latest request got no answer.
    trouble: Mutex<Option<Halt>>,
    out_of_allowance: Notify,
}

impl Gateway {
    pub fn new(
        providers: Providers,
        meter: Meter,
        route: Vec<Model>,
        admit: impl Fn() -> Result<(), Halt> + Send + Sync + 'static,
    ) -> Self {
        let (trouble, out_of_allowance) = Default::default();
        Self(Arc::new(Shared { providers, meter, route, admit: Box::new(admit), trouble, out_of_allowance }))
    }

    /// Serves until the allowance is used up, which no waiting will mend.
    pub async fn serve(&self, listener: UnixListener) {
        let router = Router::new().fallback(post(relay)).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
        tokio::select! {
            _ = axum::serve(listener, router.with_state(self.clone())).into_future() => {}
            () = self.0.out_of_allowance.notified() => {}
        }
    }

    /// Present if the agent's latest request went unanswered. Its own account of that cannot be relied on.
    pub fn trouble(&self) -> Option<Halt> {
        self.set_trouble(None)
    }

    fn set_trouble(&self, halt: Option<Halt>) -> Option<Halt> {
        std::mem::replace(&mut self.0.trouble.lock().unwrap_or_else(PoisonError::into_inner), halt)
    }

    async fn forward(
        &self,
        model: &Model,
        provider: &Provider,
        path: &'static str,
        headers: &HeaderMap,
        mut body: Value,
    ) -> Result<Response, Unanswered> {
        let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let asked = limits.map(|field| body.as_object_mut().and_then(|body| body.remove(field)?.as_u64()));
        body["model"] = model.name.clone().into();
        if path == "/chat/completions" {
            openai::switch_thinking_off(&mut body, &model.name, provider.api);
            if body["stream"] == true {
                body["stream_options"] = json!({ "include_usage": true });
            }
        }
        let bytes = body.to_string().len() as u64;
        if bytes / 5 > model.context_tokens {
            return Err(Halt::failed(
                Failure::ContextFull,
                format!("prompt is too long for {} tokens", model.context_tokens),
            )
            .into());
        }
        let outgoing = Outgoing {
            model,
            path,
            body,
            headers: headers
                .iter()
                .filter(|(name, _)| *name == "anthropic-beta")
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            prompt_tokens_at_most: bytes + HIDDEN_PROMPT_TOKENS,
            wanted_output: asked.into_iter().flatten().chain([model.output_tokens]).min().unwrap_or(1),
        };
        let (response, reservation) = provider.send(&self.0.meter, outgoing).await?;
        let kind = response
            .headers()
            .get(header::CONTENT_TYPE)
            .cloned()
            .unwrap_or(header::HeaderValue::from_static("application/json"));
        let body = usage::pass_through(response, self.0.providers.clone(), model.clone(), reservation);
        Ok(([(header::CONTENT_TYPE, kind)], Body::from_stream(body)).into_response())
    }
}

async fn relay(State(gateway): State<Gateway>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let paths = ["/messages", "/chat/completions", "/responses"];
    let path = paths.into_iter().find(|path| uri.path().strip_prefix("/v1") == Some(path)).unwrap_or_default();
    let route = gateway.0.route.iter().filter_map(|model| Some((model, gateway.0.providers.of(model).ok()?)));
    let route: Vec<_> = route
        .filter(|(_, provider)| !path.is_empty() && (provider.api == Api::Anthropic) == (path == "/messages"))
        .collect();
    if route.is_empty() {
        return refusal(StatusCode::NOT_FOUND, "no model on this job's route answers at this path");
    }
    let body = match screen::screen(&body) {
        Ok(body) => body,
        Err(why) => return refusal(StatusCode::BAD_REQUEST, &why),
    };

    let mut last = (gateway.0.admit)().err().map(Unanswered::from);
    if last.is_none() {
        for (index, (model, provider)) in route.iter().enumerate() {
            match gateway.forward(model, provider, path, &headers, body.clone()).await {
                Ok(response) => {
                    gateway.set_trouble(None);
                    return response;
                }
                Err(unanswered) => {
                    route
                        .get(index + 1)
                        .inspect(|(next, _)| gateway.0.meter.announce_fallback(model, next, unanswered.status));
                    // The first model may do once its pause is over, whatever its fallback says.
                    last =
                        last.filter(|earlier| matches!(earlier.halt.outcome, Outcome::Paused(_))).or(Some(unanswered));
                }
            }
        }
    }
    let Some(Unanswered { halt, status }) = last else { return StatusCode::NOT_FOUND.into_response() };
    let is_final = matches!(halt.outcome, Outcome::Failed(Failure::SpendCap | Failure::ToolLimit));
    let own_status = match halt.outcome {
        _ if is_final => StatusCode::PAYMENT_REQUIRED,
        Outcome::Paused(_) => StatusCode::BAD_GATEWAY,
        _ => StatusCode::BAD_REQUEST,
    };
    let response =
        refusal(status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or(own_status), &halt.detail);
    gateway.set_trouble(Some(halt));
    if is_final {
        gateway.0.out_of_allowance.notify_one();
    }
    response
}

/// In a shape that both vendors' clients read.
fn refusal(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "type": "error", "error": { "type": "invalid_request_error", "message": message } })))
        .into_response()
}
