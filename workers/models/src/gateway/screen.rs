//! Keeps a request from reaching the network through the provider, or costing more than its tokens.

use serde_json::Value;

/// Tools that the client runs. Any other kind runs at the provider.
const CLIENT_TOOLS: &[&str] = &["custom", "function", "namespace", "local_shell", "apply_patch"];
/// Fields that make the provider fetch something, or bring in a prompt that we cannot measure.
const REFUSED_FIELDS: &[&str] =
    &["mcp_servers", "container", "web_search_options", "previous_response_id", "conversation", "prompt"];
/// Fields that raise the price, or multiply the answer, or choose another model.
const DROPPED_FIELDS: &[&str] =
    &["n", "best_of", "n_predict", "service_tier", "speed", "inference_geo", "background", "models", "fallbacks"];

/// Unknown fields pass, because coding agents add new ones often.
pub fn screen(body: &[u8]) -> Result<Value, String> {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else {
        return Err("the body is no JSON object".into());
    };
    if let Some(field) = REFUSED_FIELDS.iter().find(|field| fields.get(**field).is_some_and(|value| !value.is_null())) {
        return Err(format!("`{field}` is not allowed here"));
    }
    fields.retain(|name, _| !DROPPED_FIELDS.contains(&name.as_str()));
    let mut body = Value::Object(fields);
    check(&mut body)?;
    Ok(body)
}

fn check(value: &mut Value) -> Result<(), String> {
    let fields = match value {
        Value::Array(values) => return values.iter_mut().try_for_each(check),
        Value::Object(fields) => fields,
        _ => return Ok(()),
    };
    let is_tool_call = fields.get("type").is_some_and(|kind| kind == "tool_use");
    for (name, value) in fields {
        match name.as_str() {
            // The client's own data, which the provider does not act on.
            "input_schema" | "parameters" | "schema" => continue,
            "input" if is_tool_call => continue,
            "tools" => {
                let kinds = value.as_array().into_iter().flatten().filter_map(|tool| tool["type"].as_str());
                if let Some(kind) = kinds.into_iter().find(|kind| !CLIENT_TOOLS.contains(kind)) {
                    return Err(format!("the tool `{kind}` runs at the provider, which is not allowed here"));
                }
            }
            // An hour's cache costs more to write than the price that was reserved.
            "cache_control" => drop(value.as_object_mut().map(|control| control.remove("ttl"))),
            // A compressed file can hold more tokens than bytes.
            "file_id" | "file_data" if !value.is_null() => return Err("files are not allowed here".into()),
            "media_type" if value == "application/pdf" => return Err("files are not allowed here".into()),
            _ if (name == "url" || name.ends_with("_url"))
                && value.as_str().is_some_and(|url| !url.starts_with("data:image/")) =>
            {
                return Err("remote URLs are not allowed here".into());
            }
            _ => {}
        }
        check(value)?;
    }
    Ok(())
}
