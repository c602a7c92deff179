//! The API's description, from the commands' own types.

use roost_commands::{COMMANDS, Effect, wire};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

pub fn document() -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let (error, mut paths) = (content(generator.subschema_for::<wire::Error>().into()), json!({}));
    for command in COMMANDS {
        let (input, output) = (command.schemas)(&mut generator);
        let (mut input, is_read) = (input.to_value(), command.effect == Effect::Read);
        let is_in_path = |name: &str| command.path.contains(&format!("{{{name}}}"));
        let required = input["required"].as_array().cloned().unwrap_or_default();
        let fields = input["properties"].as_object().cloned().unwrap_or_default();
        let (parameters, in_body): (Vec<_>, Vec<_>) =
            fields.into_iter().partition(|(name, _)| is_read || is_in_path(name));
        let parameter = |(name, schema): (String, Value)| {
            let place = if is_in_path(&name) { "path" } else { "query" };
            json!({ "in": place, "required": required.iter().any(|other| *other == name), "name": name, "schema": schema })
        };
        let mut operation = json!({
            "operationId": command.name,
            "summary": command.about,
            "description": format!("Needs the role {}. An agent can be granted at most {}.", command.rank, command.grants().0),
            "x-role": command.rank,
            "parameters": Value::from_iter(parameters.into_iter().map(parameter)),
            "responses": {
                "200": { "description": "Done.", "content": output.map_or(json!({ "application/octet-stream": {} }), |output| content(output.into())) },
                "default": { "description": "Not done. 409 is a considered no.", "content": error },
            },
        });
        if matches!(command.effect, Effect::Change | Effect::Weighty) {
            operation["responses"]["202"] =
                json!({ "description": "The token is an agent's, so a person has been asked." });
        }
        if !is_read && !in_body.is_empty() {
            input["required"] =
                required.iter().filter(|name| !is_in_path(name.as_str().unwrap_or_default())).cloned().collect();
            input["properties"] = in_body.into_iter().collect();
            operation["requestBody"] = json!({ "content": content(input) });
        }
        paths[format!("/api{}", command.path)][if is_read { "get" } else { "post" }] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Nightroost", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "schemas": generator.take_definitions(true), "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}
