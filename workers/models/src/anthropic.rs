//! Anthropic's Messages API.

use roost_events::job::Tokens;
use serde_json::{Value, json};

use crate::turns::{Ending, Reply, Request, ToolCall, Turn, schema_without};

pub fn body(request: &Request) -> Value {
    let mut messages: Vec<Value> = request.turns.iter().map(|turn| message(turn, &request.model.provider)).collect();
    let cached = json!({ "type": "ephemeral" });
    // A conversation that goes on reads all of itself again. One that ends here would only pay to write the cache.
    if !request.tools.is_empty()
        && let Some(last) = messages.last_mut().and_then(|message| message["content"].as_array_mut()?.last_mut())
    {
        last["cache_control"] = cached.clone();
    }
    if let Some(first) = messages.first_mut().and_then(|message| message["content"].as_array_mut()) {
        first.insert(0, json!({ "type": "text", "text": request.prompt.dossier, "cache_control": cached }));
    }

    let mut body = json!({ "model": request.model.name, "system": request.prompt.system, "messages": messages });
    for (name, value) in &request.model.parameters {
        body[name] = value.clone();
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            json!({ "name": tool.name, "description": tool.description, "input_schema": schema_without(&tool.schema, &[]) })
        });
        body["tools"] = tools.collect();
    }
    if let Some(schema) = request.schema {
        let schema = schema_without(schema, &["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"]);
        body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
    }
    body
}

fn message(turn: &Turn, provider: &str) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": if text.trim().is_empty() { "(nothing)" } else { text } });
    match turn {
        Turn::User(ask) => json!({ "role": "user", "content": [text(ask)] }),
        Turn::Assistant(Reply { blocks: Some((from, blocks)), .. }) if from == provider => {
            json!({ "role": "assistant", "content": blocks })
        }
        Turn::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| {
                let input = if call.arguments.is_object() { call.arguments.clone() } else { json!({}) };
                json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
            });
            json!({ "role": "assistant", "content": Value::from_iter([text(&reply.text)].into_iter().chain(calls)) })
        }
        Turn::Results(results) => {
            let results = results.iter().map(|result| {
                let (Ok(content) | Err(content)) = &result.output;
                json!({ "type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": result.output.is_err() })
            });
            json!({ "role": "user", "content": Value::from_iter(results) })
        }
    }
}

pub fn reply(answer: &Value, provider: &str) -> Option<Reply> {
    let blocks = answer["content"].as_array()?;
    let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    let call = |block: &Value| {
        Some(ToolCall {
            id: block["id"].as_str()?.into(),
            name: block["name"].as_str()?.into(),
            arguments: block["input"].clone(),
        })
    };
    Some(Reply {
        text: of_type("text").filter_map(|block| block["text"].as_str()).collect(),
        calls: of_type("tool_use").filter_map(call).collect(),
        ending: match answer["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded") => Ending::CutOff,
            Some("refusal") => Ending::Refused,
            _ => Ending::Complete,
        },
        blocks: (!blocks.is_empty()).then(|| (provider.into(), answer["content"].clone())),
    })
}

pub fn tokens(usage: &Value) -> Option<Tokens> {
    Some(Tokens {
        input: usage["input_tokens"].as_u64()?,
        cache_write: usage["cache_creation_input_tokens"].as_u64().unwrap_or(0),
        cache_read: usage["cache_read_input_tokens"].as_u64().unwrap_or(0),
        output: usage["output_tokens"].as_u64()?,
    })
}
