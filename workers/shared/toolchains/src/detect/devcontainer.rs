//! Reads `devcontainer.json`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::images;
use crate::files::{format_scalar, list_elements, list_entries};
use crate::{Declared, Directory, ToolDefinition, find_tool, paths};

/// Returns the file's directory, its name and its content.
fn read_settings<'a>(directory: &Directory<'a>) -> Option<(Directory<'a>, &'static str, Value)> {
    let root = directory.files.get_directory("");
    let candidates = [(root.get_subdirectory(".devcontainer"), "devcontainer.json"), (root, ".devcontainer.json")];
    let (owner, name) = candidates.into_iter().find(|(owner, name)| owner.has_file(name))?;
    let settings = owner.read_json(name);
    Some((owner, name, settings))
}

pub fn list_compose_files(directory: &Directory) -> Vec<String> {
    let Some((owner, _, settings)) = read_settings(directory) else { return Vec::new() };
    list_elements(&settings["dockerComposeFile"])
        .iter()
        .filter_map(Value::as_str)
        .map(|name| owner.resolve_path(name))
        .collect()
}

/// A value that refers to the developer's machine, as `${localEnv:TOKEN}` does, is left out.
pub fn read_env_vars(directory: &Directory) -> BTreeMap<String, Declared> {
    let Some((owner, file, settings)) = read_settings(directory) else { return BTreeMap::new() };
    let entries = list_entries(&settings["containerEnv"]).chain(list_entries(&settings["remoteEnv"]));
    let values =
        entries.filter_map(|(name, value)| Some((name, format_scalar(value).filter(|text| !text.contains("${"))?)));
    values.map(|(name, value)| (name.clone(), owner.declare_value(value, file))).collect()
}

pub fn find_tool_version(directory: &Directory, tool: &ToolDefinition) -> Option<Declared> {
    let (owner, file, settings) = read_settings(directory)?;
    let in_features = list_entries(&settings["features"]).filter_map(|(id, options)| {
        let name = paths::file_name(id).split([':', '@']).next()?;
        Some((find_tool(name)?, format_scalar(options.get("version").unwrap_or(options))?))
    });
    let in_image = settings["image"].as_str().and_then(images::find_image_tool);
    let version = in_features.chain(in_image).find(|(found, _)| found.name == tool.name);
    version
        .map(|(_, version)| owner.declare_value(version, file))
        .or_else(|| images::find_dockerfile_version(&owner, tool))
}
