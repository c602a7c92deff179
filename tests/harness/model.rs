//! A scripted model server. It speaks Anthropic Messages, Chat Completions and streamed Responses, and refuses what they refuse.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

pub const KEY: &str = "made-up-model-key";
/// Every answer reports 1,000 fresh tokens in, 2,000 from the cache, and 100 out.
const USAGE: (u64, u64, u64) = (1000, 2000, 100);

pub enum Reply {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
    Status(u16, Option<u32>),
    Hang,
}

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub body: Value,
    pub key: String,
    #[allow(dead_code, reason = "only the timings read it")]
    pub at: std::time::Instant,
}

impl Seen {
    pub fn text(&self) -> String {
        self.body.to_string()
    }

    /// How many answers the conversation already holds.
    pub fn turn(&self) -> usize {
        let messages = self.body["messages"].as_array().or(self.body["input"].as_array()).unwrap();
        messages.iter().filter(|message| message["role"] == "assistant" || message["type"] == "function_call").count()
    }
}

type Script = Box<dyn FnMut(&Seen) -> Option<Reply> + Send>;

#[derive(Clone)]
pub struct Model {
    pub url: String,
    shared: Arc<Mutex<(Vec<Seen>, Script)>>,
}

impl Model {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let model = Self { url, shared: Arc::new(Mutex::new((Vec::new(), Box::new(|_| None)))) };
        let list = async |headers: HeaderMap| {
            if key_in(&headers).is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
        };
        let router = Router::new().route("/v1/models", get(list)).fallback(post(answer)).with_state(model.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        model
    }

    /// Where the script gives `None`, the model agrees that the bug is small and fixes it.
    pub fn script(&self, script: impl FnMut(&Seen) -> Option<Reply> + Send + 'static) {
        self.shared.lock().unwrap().1 = Box::new(script);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.lock().unwrap().0.clone()
    }

    /// Who asked, in order: a member of the panel, or "fixer".
    pub fn askers(&self) -> Vec<&'static str> {
        self.seen().iter().map(Seen::asker).collect()
    }
}

/// Any key that starts with [`KEY`] is valid.
fn key_in(headers: &HeaderMap) -> Option<String> {
    let given = [("x-api-key", ""), ("authorization", "Bearer ")].into_iter();
    let mut keys = given.filter_map(|(name, scheme)| headers.get(name)?.to_str().ok()?.strip_prefix(scheme));
    keys.find(|key| key.starts_with(KEY)).map(String::from)
}

fn error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "type": "error", "error": { "message": message } })))
        .into_response()
}

fn anthropic_fault(headers: &HeaderMap, body: &Value) -> Option<&'static str> {
    let messages = body["messages"].as_array()?;
    let count = |kind: &str| {
        messages
            .iter()
            .filter_map(|message| message["content"].as_array())
            .flatten()
            .filter(|block| block["type"] == kind)
            .count()
    };
    let schema = body["output_config"].to_string();
    let faults = [
        (!headers.contains_key("anthropic-version"), "anthropic-version is required"),
        (!body["max_tokens"].is_u64(), "max_tokens is required"),
        (!body["temperature"].is_null(), "temperature is not supported"),
        (messages.last()?["role"] == "assistant", "the last message must be the user's"),
        (count("tool_use") != count("tool_result"), "every tool_use needs its tool_result"),
        (body.to_string().matches("cache_control").count() > 4, "at most 4 blocks may have cache_control"),
        (
            ["minimum", "maximum", "maxItems", "uint8"].iter().any(|word| schema.contains(word)),
            "the schema has an unsupported keyword",
        ),
    ];
    faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
}

async fn answer(State(model): State<Model>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let is_anthropic = uri.path() == "/v1/messages";
    let Some(key) = key_in(&headers) else { return error(401, "invalid key") };
    if let Some(fault) = anthropic_fault(&headers, &body).filter(|_| is_anthropic) {
        return error(400, fault);
    }
    let seen = Seen { path: uri.path().into(), body, key, at: std::time::Instant::now() };
    let reply = {
        let (log, script) = &mut *model.shared.lock().unwrap();
        log.push(seen.clone());
        script(&seen).unwrap_or_else(|| super::agreeable(&seen))
    };
    let (text, calls) = match reply {
        Reply::Text(text) => (with_every_field(text, &seen.body["output_config"]["format"]["schema"]), Vec::new()),
        Reply::Calls(calls) => (String::new(), calls),
        Reply::Hang => return std::future::pending().await,
        Reply::Status(status, retry_after) => {
            let mut response = error(status, "scripted refusal");
            response.headers_mut().extend(retry_after.map(|seconds| (axum::http::header::RETRY_AFTER, seconds.into())));
            return response;
        }
    };
    // Providers answer under a more exact name than the one that was asked for.
    let name = format!("{}-20270101", seen.body["model"].as_str().unwrap());
    let calls = calls
        .into_iter()
        .enumerate()
        .map(|(index, (tool, input))| (format!("call_{}_{index}", seen.turn()), tool, input));
    match (is_anthropic, seen.body["stream"] == true) {
        (true, false) => Json(anthropic_message(&name, &text, calls.collect())).into_response(),
        (true, true) => anthropic_stream(anthropic_message(&name, &text, calls.collect())),
        (false, true) => responses_stream(&name, &text, calls.collect()),
        (false, false) => Json(chat_completion(&name, &text, calls.collect())).into_response(),
    }
}

/// A model that is held to a schema leaves out no field. It gives null for one that it has nothing for.
fn with_every_field(text: String, schema: &Value) -> String {
    let (Ok(Value::Object(mut answer)), Some(fields)) = (text.parse(), schema["properties"].as_object()) else {
        return text;
    };
    for (name, _) in fields.iter().filter(|(_, field)| field["anyOf"].is_array()) {
        answer.entry(name).or_insert(Value::Null);
    }
    Value::Object(answer).to_string()
}

fn anthropic_message(name: &str, text: &str, calls: Vec<(String, &str, Value)>) -> Value {
    let stop_reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let mut content = vec![json!({ "type": "thinking", "thinking": "", "signature": "sig" })];
    content.extend((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
    content.extend(
        calls
            .into_iter()
            .map(|(id, tool, input)| json!({ "type": "tool_use", "id": id, "name": tool, "input": input })),
    );
    let usage = json!({ "input_tokens": USAGE.0, "cache_read_input_tokens": USAGE.1, "cache_creation_input_tokens": null, "output_tokens": USAGE.2 });
    json!({ "id": format!("msg_{}", rand::random::<u32>()), "type": "message", "role": "assistant", "model": name, "content": content, "stop_reason": stop_reason, "usage": usage })
}

fn anthropic_stream(mut message: Value) -> Response {
    let (content, stop_reason) = (message["content"].take(), message["stop_reason"].take());
    (message["content"], message["usage"]["output_tokens"]) = (json!([]), json!(1));
    let mut events = vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
    for (index, mut block) in content.as_array().unwrap().iter().cloned().enumerate() {
        let delta = match block["type"].as_str().unwrap() {
            "text" => json!({ "type": "text_delta", "text": std::mem::replace(&mut block["text"], json!("")) }),
            "thinking" => json!({ "type": "signature_delta", "signature": "sig" }),
            _ => {
                json!({ "type": "input_json_delta", "partial_json": std::mem::replace(&mut block["input"], json!({})).to_string() })
            }
        };
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": USAGE.2 } }));
    events.push(json!({ "type": "message_stop" }));
    event_stream(&events)
}

fn event_stream(events: &[Value]) -> Response {
    let body: String =
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect();
    ([("content-type", "text/event-stream")], body).into_response()
}

fn chat_completion(name: &str, text: &str, calls: Vec<(String, &str, Value)>) -> Value {
    let finish_reason = if calls.is_empty() { "stop" } else { "tool_calls" };
    let calls = calls.into_iter().map(|(id, tool, input)| json!({ "id": id, "type": "function", "function": { "name": tool, "arguments": input.to_string() } }));
    let message = json!({ "role": "assistant", "content": Some(text).filter(|text| !text.is_empty()), "tool_calls": Value::from_iter(calls) });
    let usage = json!({ "prompt_tokens": USAGE.0 + USAGE.1, "prompt_tokens_details": { "cached_tokens": USAGE.1 }, "completion_tokens": USAGE.2 });
    json!({ "model": name, "choices": [{ "message": message, "finish_reason": finish_reason }], "usage": usage })
}

fn responses_stream(name: &str, text: &str, calls: Vec<(String, &str, Value)>) -> Response {
    let message = json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": [{ "type": "output_text", "text": text }] });
    let calls = calls.into_iter().map(|(id, tool, input)| json!({ "type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string() }));
    let items = (!text.is_empty()).then_some(message).into_iter().chain(calls);
    let usage = json!({
        "input_tokens": USAGE.0 + USAGE.1, "input_tokens_details": { "cached_tokens": USAGE.1 },
        "output_tokens": USAGE.2, "total_tokens": USAGE.0 + USAGE.1 + USAGE.2,
    });
    let mut events = vec![json!({ "type": "response.created", "response": { "id": "resp_1", "usage": null } })];
    events.extend(items.map(|item| json!({ "type": "response.output_item.done", "item": item })));
    events.push(json!({ "type": "response.completed", "response": { "id": "resp_1", "model": name, "usage": usage } }));
    event_stream(&events)
}
