//! Every setting, from the types that read them.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use crate::{CONFIG_FILE, Config, POLICY_PATH, Policy};

fn schema_of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
}

/// Of `roost.toml`.
pub fn schema() -> Schema {
    schema_of::<Config>()
}

/// As Markdown.
pub fn reference() -> String {
    let table = |(file, schema): (&str, Schema)| {
        format!(
            "\n## {file}\n\n| Key | Takes | Default | Note |\n| --- | --- | --- | --- |\n{}",
            rows("", schema.as_value())
        )
    };
    let tables = [(CONFIG_FILE, schema()), (POLICY_PATH, schema_of::<Policy>())].map(table).concat();
    format!(
        "# Every setting\n\n`roost manual --settings` prints this page. [Configuration](configuration.md) explains them.\n{tables}"
    )
}

fn rows(key: &str, schema: &Value) -> String {
    let beneath = |name: &str| format!("{key}.{name}").trim_start_matches('.').to_owned();
    if let Some(fields) = schema["properties"].as_object() {
        return fields.iter().map(|(name, field)| rows(&beneath(name), field)).collect();
    }
    let (key, mut taken) = match (&schema["additionalProperties"], &schema["items"]) {
        (each @ Value::Object(_), _) => (beneath("NAME"), each),
        (_, each) if each["properties"].is_object() => (format!("{key}[]"), each),
        _ => (key.into(), schema),
    };
    if taken["properties"].is_object() {
        return rows(&key, taken);
    }
    taken = taken.pointer("/anyOf/0").unwrap_or(taken);
    let default = Some(&schema["default"])
        .filter(|value| !value.is_null() && !["[]", "{}", "\"\""].contains(&value.to_string().as_str()));
    let default = default.map(|value| format!("`{value}`")).unwrap_or_default();
    format!(
        "| `{key}` | {} | {default} | {} |\n",
        takes(taken),
        schema["description"].as_str().unwrap_or_default().replace('\n', " ")
    )
}

fn takes(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array().or(schema["oneOf"].as_array()) {
        let choice = |choice: &Value| choice.as_str().map_or_else(|| takes(choice), |name| format!("`{name}`"));
        return Vec::from_iter(choices.iter().filter(|choice| !choice.is_null()).map(choice)).join(", ");
    }
    match (schema["const"].as_str(), schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("anything")) {
        (Some(name), _) => format!("`{name}`"),
        (_, "array") => format!("list of {}", takes(&schema["items"])),
        (_, "string") => "text".into(),
        (_, "object") => "table".into(),
        (_, other) => other.into(),
    }
}
