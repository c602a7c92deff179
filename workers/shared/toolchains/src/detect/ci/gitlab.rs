//! Reads `.gitlab-ci.yml`.

use serde_json::{Value, json};

use super::job::{EnvVars, Job};
use super::matrix::select_combination;
use crate::Directory;
use crate::detect::env_files::expand_variables;
use crate::detect::images::Container;
use crate::files::{format_scalar, list_elements, list_entries};

const CONFIGURATION_PATH: &str = ".gitlab-ci.yml";
/// The total number of `include`, `extends` and `!reference` uses that are followed. They may form a cycle.
const MAX_REFERENCES: usize = 500;
const MAX_JOBS: usize = 300;

pub fn read_jobs(root: &Directory, warnings: &mut Vec<String>) -> Vec<Job> {
    if !root.has_file(CONFIGURATION_PATH) {
        return Vec::new();
    }
    let document = read_with_includes(root, warnings);
    let definitions = list_entries(&document)
        .filter(|(id, definition)| !id.starts_with('.') && definition.is_object())
        .take(MAX_JOBS);
    let definitions =
        definitions.map(|(id, definition)| (id, resolve_extends(&document, definition, &mut { MAX_REFERENCES })));
    let definitions = definitions.filter(|(_, definition)| !definition["script"].is_null());
    definitions.map(|(id, definition)| read_job(root, &document, id, &definition)).collect()
}

fn read_with_includes(root: &Directory, warnings: &mut Vec<String>) -> Value {
    let (mut paths, mut documents) = (vec![CONFIGURATION_PATH.to_owned()], Vec::new());
    while let Some(path) = paths.get(documents.len()).filter(|_| documents.len() < MAX_REFERENCES).cloned() {
        let document = root
            .read_yaml(&path)
            .map_err(|error| warnings.push(format!("{path} was not used: {error}.")))
            .unwrap_or_default();
        for include in list_elements(&document["include"]) {
            match include
                .get("local")
                .unwrap_or(include)
                .as_str()
                .filter(|name| root.has_file(name))
                .map(|name| root.resolve_path(name))
            {
                Some(included) if paths.contains(&included) => {}
                Some(included) => paths.push(included),
                None => warnings.push(format!(
                    "{path} includes {include}, which was not used: it is not a file of this repository."
                )),
            }
        }
        documents.push(document);
    }
    documents.iter().rev().filter(|document| document.is_object()).fold(json!({}), merge_values)
}

/// Merges objects recursively. Any other value of `overlay` replaces that of `base`.
fn merge_values(base: Value, overlay: &Value) -> Value {
    let (Value::Object(mut merged), Value::Object(overlay)) = (base, overlay) else { return overlay.clone() };
    for (key, value) in overlay {
        let entry = merged.entry(key).or_insert(Value::Null);
        *entry = merge_values(entry.take(), value);
    }
    merged.into()
}

fn resolve_extends(document: &Value, definition: &Value, remaining_references: &mut usize) -> Value {
    let mut resolved = json!({});
    for parent in list_elements(&definition["extends"]).iter().filter_map(|name| document.get(name.as_str()?)) {
        let Some(remaining) = remaining_references.checked_sub(1) else { break };
        *remaining_references = remaining;
        resolved = merge_values(resolved, &resolve_extends(document, parent, remaining_references));
    }
    merge_values(resolved, definition)
}

/// Flattens nested lists and follows `!reference` tags.
fn list_lines(document: &Value, script: &Value, remaining_references: &mut usize) -> Vec<String> {
    match (script, script.get("!reference")) {
        (Value::Array(items), _) => {
            items.iter().flat_map(|item| list_lines(document, item, remaining_references)).collect()
        }
        (_, Some(keys)) if *remaining_references > 0 => {
            *remaining_references -= 1;
            let target = list_elements(keys).iter().filter_map(Value::as_str).fold(document, |value, key| &value[key]);
            list_lines(document, target, remaining_references)
        }
        _ => Vec::from_iter(format_scalar(script)),
    }
}

fn read_job(root: &Directory, document: &Value, id: &str, definition: &Value) -> Job {
    let get_setting = |key: &str| definition.get(key).or(document["default"].get(key)).unwrap_or(&document[key]);
    let combination = select_combination(&definition["parallel"]["matrix"][0]);
    let mut known = EnvVars::from([("CI_PROJECT_DIR".into(), crate::WORK_DIRECTORY.into())]);
    for variables in [&document["variables"], &definition["variables"], &combination] {
        add_variables(&mut known, variables);
    }
    // A variable may refer to one that is defined later.
    let mut env_vars =
        EnvVars::from_iter(known.iter().map(|(name, value)| (name.clone(), expand_variables(value, &known))));
    env_vars.remove("CI_PROJECT_DIR");
    let get_image =
        |image: &Value| expand_variables(image.get("name").unwrap_or(image).as_str().unwrap_or_default(), &env_vars);

    let mut job = Job::new(CONFIGURATION_PATH, id, "");
    job.is_occasional = definition["when"] == "manual";
    job.set_image(&get_image(get_setting("image")));
    for service in list_elements(get_setting("services")) {
        let (image, mut service_env_vars) = (get_image(service), env_vars.clone());
        add_variables(&mut service_env_vars, &service["variables"]);
        let default_alias = image.split(':').next().unwrap_or_default().replace('/', "-");
        let alias = service["alias"].as_str().and_then(|aliases| aliases.split([',', ' ']).next());
        let hostname = Some(alias.map_or(default_alias, String::from));
        job.add_container(&Container { image, hostname, env_vars: service_env_vars, ..Container::default() });
    }
    let lines = [get_setting("before_script"), &definition["script"]]
        .map(|script| list_lines(document, script, &mut { MAX_REFERENCES }));
    job.add_script(root, &lines.concat().join("\n"), &env_vars);
    job
}

fn add_variables(env_vars: &mut EnvVars, variables: &Value) {
    let get_value = |variable: &Value| format_scalar(variable.get("value").unwrap_or(variable));
    env_vars.extend(list_entries(variables).filter_map(|(name, variable)| Some((name.clone(), get_value(variable)?))));
}
