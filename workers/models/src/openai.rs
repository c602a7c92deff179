//! Chat Completions, as OpenAI, llama.cpp, Ollama and vLLM speak it.

use roost_config::Api;
use roost_events::job::Tokens;
use serde_json::{Value, json};

use crate::turns::{Ending, Reply, Request, ToolCall, Turn, schema_without};

pub fn body(request: &Request, api: Api) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": request.prompt.system })];
    for turn in request.turns {
        match turn {
            // These servers cache by prefix unasked, so the shared dossier goes before the question.
            Turn::User(ask) if messages.len() == 1 => {
                messages.push(json!({ "role": "user", "content": format!("{}\n\n{ask}", request.prompt.dossier) }));
            }
            Turn::User(ask) => messages.push(json!({ "role": "user", "content": ask })),
            Turn::Assistant(reply) => messages.push(assistant(reply)),
            Turn::Results(results) => messages.extend(results.iter().map(|result| {
                let content = result.output.clone().unwrap_or_else(|error| format!("Error: {error}"));
                json!({ "role": "tool", "tool_call_id": result.id, "content": content })
            })),
        }
    }

    let mut body = json!({ "model": request.model.name, "messages": messages });
    switch_thinking_off(&mut body, &request.model.name, api);
    for (name, value) in &request.model.parameters {
        body[name] = value.clone();
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let parameters = schema_without(&tool.schema, &[]);
            json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": parameters } })
        });
        body["tools"] = tools.collect();
    }
    if let Some(schema) = request.schema {
        let schema =
            json!({ "name": "answer", "strict": true, "schema": schema_without(schema, &["minLength", "maxLength"]) });
        body["response_format"] = json!({ "type": "json_schema", "json_schema": schema });
    }
    body
}

/// Qwen thinks by default, and can spend its whole output limit on that and answer nothing.
pub fn switch_thinking_off(body: &mut Value, model: &str, api: Api) {
    if matches!(api, Api::Ollama | Api::Compatible) && model.to_lowercase().contains("qwen") {
        body["chat_template_kwargs"] = json!({ "enable_thinking": false });
        if api == Api::Ollama {
            body["reasoning_effort"] = "none".into();
        }
    }
}

fn assistant(reply: &Reply) -> Value {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if !reply.calls.is_empty() {
        let calls = reply.calls.iter().map(|call| {
            json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments.to_string() } })
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

pub fn reply(answer: &Value) -> Option<Reply> {
    let choice = answer["choices"].get(0)?;
    let message = &choice["message"];
    let call = |call: &Value| {
        let written = call["function"]["arguments"].as_str().filter(|written| !written.is_empty()).unwrap_or("{}");
        let arguments = serde_json::from_str(written).unwrap_or_else(|_| written.into());
        Some(ToolCall { id: call["id"].as_str()?.into(), name: call["function"]["name"].as_str()?.into(), arguments })
    };
    // A server without a reasoning parser leaves the thinking in the text.
    let text = message["content"].as_str().unwrap_or_default();
    let thought = text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    Some(Reply {
        text: thought.map_or(text, |(_, answer)| answer).into(),
        calls: message["tool_calls"].as_array().into_iter().flatten().filter_map(call).collect(),
        ending: match choice["finish_reason"].as_str() {
            Some("length") => Ending::CutOff,
            Some("content_filter") => Ending::Refused,
            _ if message["refusal"].is_string() => Ending::Refused,
            _ => Ending::Complete,
        },
        blocks: None,
    })
}

/// Also reads the Responses API's names. Unlike Anthropic's, these prompt counts include the cached tokens.
pub fn tokens(usage: &Value) -> Option<Tokens> {
    let count = |chat: &str, responses: &str| usage.pointer(chat).or(usage.pointer(responses))?.as_u64();
    let cache_read = count("/prompt_tokens_details/cached_tokens", "/input_tokens_details/cached_tokens").unwrap_or(0);
    let input = count("/prompt_tokens", "/input_tokens")?.saturating_sub(cache_read);
    Some(Tokens { input, cache_write: 0, cache_read, output: count("/completion_tokens", "/output_tokens")? })
}
