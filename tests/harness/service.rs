//! An HTTP server for standing in for a service that cannot run here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub fn answer(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

pub struct Service<S> {
    pub url: String,
    state: Arc<Mutex<S>>,
}

impl<S: Send + 'static> Service<S> {
    pub async fn start(state: S, serve: fn(&mut S, Request) -> Response) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::new(Mutex::new(state)) };
        let state = service.state.clone();
        let handle = async move |method, uri: Uri, Query(query), headers, body| {
            let request = Request { method, path: uri.path().into(), query, headers, body };
            tokio::task::spawn_blocking(move || serve(&mut state.lock().unwrap(), request)).await.unwrap()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        service
    }

    pub fn state(&self) -> MutexGuard<'_, S> {
        self.state.lock().unwrap()
    }
}

/// Answers each path with its bytes, and keeps the requests.
pub async fn files(files: BTreeMap<String, Vec<u8>>) -> Service<(BTreeMap<String, Vec<u8>>, Vec<Request>)> {
    Service::start((files, Vec::new()), |(files, seen), request| {
        let found = files.get(&request.path).cloned();
        seen.push(request);
        found.map_or(StatusCode::NOT_FOUND.into_response(), IntoResponse::into_response)
    })
    .await
}

pub const SLACK_TOKEN: &str = "made-up-slack-token";

/// Keeps what is posted.
pub async fn slack() -> Service<Vec<Value>> {
    Service::start(Vec::new(), |posted, request| {
        let error = match request.json() {
            _ if request.path != "/chat.postMessage" => "unknown_method",
            _ if request.header("authorization") != format!("Bearer {SLACK_TOKEN}") => "invalid_auth",
            message if !message["channel"].as_str().unwrap_or_default().starts_with('C') => "channel_not_found",
            message => {
                posted.push(message);
                return answer(200, serde_json::json!({ "ok": true, "ts": "1700000000.000100" }));
            }
        };
        answer(200, serde_json::json!({ "ok": false, "error": error }))
    })
    .await
}
