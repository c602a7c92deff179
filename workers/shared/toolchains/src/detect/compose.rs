//! Reads Compose files as declarations of services and environment variables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::env_files::{expand_variables, find_example_file, read_env_file};
use super::images::{Container, find_image_tool};
use super::package::Runtime;
use crate::files::{format_scalar, list_elements, list_entries};
use crate::{Declared, Directory, ToolDefinition, pattern};

const DEFAULT_FILES: &[&str] = &["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

#[derive(Default)]
pub struct Project {
    origin: String,
    services: BTreeMap<String, ComposeService>,
}

#[derive(Default)]
struct ComposeService {
    container: Container,
    /// True if it is built from the repository, or mounts it.
    is_application: bool,
    depends_on: Vec<String>,
}

/// Returns the Compose project that a developer would start for `directory`. One for tests is preferred.
pub fn find_project(directory: &Directory) -> Result<Option<Project>> {
    let find_variant = |ancestor: &Directory, variants: &[&str]| {
        let stems = variants.iter().flat_map(|variant| {
            [format!("docker-compose.{variant}"), format!("compose.{variant}"), format!("docker-compose-{variant}")]
        });
        let mut names = stems.flat_map(|stem| [format!("{stem}.yml"), format!("{stem}.yaml")]);
        names.find(|name| ancestor.has_file(name)).map(|name| ancestor.resolve_path(&name))
    };
    let list_files = |ancestor: Directory| {
        let variant = find_variant(&ancestor, &["test", "ci", "dev", "local"]);
        Some([list_default_files(&ancestor), Vec::from_iter(variant)].concat()).filter(|paths| !paths.is_empty())
    };
    let candidates = directory.list_ancestors().chain([directory.get_subdirectory("docker")]);
    let paths = candidates
        .into_iter()
        .find_map(list_files)
        .unwrap_or_else(|| super::devcontainer::list_compose_files(directory));
    (!paths.is_empty()).then(|| Project::read(directory, &paths, &BTreeMap::new())).transpose()
}

/// Returns the repository paths of the files that `docker compose` reads in `directory` when it is given none.
pub fn list_default_files(directory: &Directory) -> Vec<String> {
    let Some(name) = directory.find_file(DEFAULT_FILES) else { return Vec::new() };
    let names = [name.to_owned(), name.replace(".y", ".override.y")];
    names.iter().filter(|name| directory.has_file(name)).map(|name| directory.resolve_path(name)).collect()
}

impl Project {
    /// Later `paths` override earlier ones. `shell_env_vars` override the `.env` file, as in Compose.
    pub fn read(directory: &Directory, paths: &[String], shell_env_vars: &BTreeMap<String, String>) -> Result<Self> {
        let root = directory.files.get_directory("");
        let origin = paths.first().context("no Compose file was found")?.clone();
        let base = root.get_subdirectory(&origin).get_subdirectory("..");
        let mut variables = read_env_or_example(&base, ".env");
        variables.extend(shell_env_vars.clone());
        let mut project = Self { origin, services: BTreeMap::new() };
        for path in paths {
            let document = root.read_yaml(path).with_context(|| format!("{path} was not used"))?;
            for (name, definition) in list_entries(&document["services"]) {
                let service = project.services.entry(name.clone()).or_default();
                service.container.hostname = Some(name.clone());
                service.merge_definition(&base, definition, &variables);
            }
        }
        Ok(project)
    }

    /// Adds every supported service, and the environment variables of the first application.
    pub fn add_to_runtime(&self, runtime: &mut Runtime, warnings: &mut Vec<String>) {
        let application =
            self.services.iter().find(|(_, service)| service.is_application && !service.depends_on.is_empty());
        let application = application.or_else(|| self.services.iter().find(|(_, service)| service.is_application));
        application.into_iter().for_each(|(name, _)| self.add_env_vars(name, runtime));
        self.add_services(&[], runtime, warnings);
    }

    pub fn add_env_vars(&self, service_name: &str, runtime: &mut Runtime) {
        let env_vars = self.services.get(service_name).into_iter().flat_map(|service| &service.container.env_vars);
        runtime.env_vars.extend(env_vars.map(|(name, value)| (name.clone(), Declared::new(value, &self.origin))));
    }

    /// Adds the services among `words` with their dependencies, or all services if `words` names none.
    pub fn add_services(&self, words: &[String], runtime: &mut Runtime, warnings: &mut Vec<String>) {
        let mut pending = Vec::from_iter(words.iter().filter(|word| self.services.contains_key(*word)));
        if pending.is_empty() {
            pending.extend(self.services.keys());
        }
        let mut selected = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(service) = self.services.get(name).filter(|_| selected.insert(name)) {
                pending.extend(&service.depends_on);
            }
        }
        for service in selected.into_iter().map(|name| &self.services[name]) {
            let container = &service.container;
            let is_added = runtime.services.iter().any(|known| known.value.hostname == container.hostname);
            match container.create_service() {
                _ if is_added || service.is_application => {}
                Ok(created) => runtime.services.push(Declared::new(created, &self.origin)),
                Err(error) => warnings.push(format!("{error} ({}), so the tests run without it.", self.origin)),
            }
        }
    }

    pub fn find_tool_version(&self, tool: &ToolDefinition) -> Option<Declared> {
        let mut tools = self.services.values().filter_map(|service| find_image_tool(&service.container.image));
        tools.find(|(found, _)| found.name == tool.name).map(|(_, version)| Declared::new(version, &self.origin))
    }
}

impl ComposeService {
    fn merge_definition(&mut self, base: &Directory, definition: &Value, variables: &BTreeMap<String, String>) {
        let get_text = |value: &Value| format_scalar(value).map(|text| expand_variables(&text, variables));
        let container = &mut self.container;
        container.image = get_text(&definition["image"]).unwrap_or(container.image.clone());
        self.is_application |= !definition["build"].is_null();
        if self.is_application && container.create_service().is_ok() {
            self.is_application = false;
        }

        for file in
            list_elements(&definition["env_file"]).iter().filter_map(|file| get_text(file.get("path").unwrap_or(file)))
        {
            container.env_vars.extend(read_env_or_example(base, &file));
        }
        let listed = list_elements(&definition["environment"]).iter().filter_map(get_text);
        container
            .env_vars
            .extend(listed.filter_map(|entry| entry.split_once('=').map(|(name, value)| (name.into(), value.into()))));
        let mapped = list_entries(&definition["environment"]);
        container.env_vars.extend(mapped.filter_map(|(name, value)| Some((name.clone(), get_text(value)?))));

        let join_fields = |entry: &Value, first: &str, second: &str| {
            get_text(entry).or_else(|| Some(format!("{}:{}", get_text(&entry[first])?, get_text(&entry[second])?)))
        };
        container.ports.extend(
            list_elements(&definition["ports"]).iter().filter_map(|port| join_fields(port, "published", "target")),
        );
        for volume in
            list_elements(&definition["volumes"]).iter().filter_map(|volume| join_fields(volume, "source", "target"))
        {
            let Some((source, target)) = volume.split_once(':').filter(|(source, _)| source.starts_with('.')) else {
                continue;
            };
            self.is_application |= base.resolve_path(source).is_empty();
            if target.starts_with("/docker-entrypoint-initdb.d") {
                let files = base.get_subdirectory(source).list_files().filter(|name| !name.contains('/'));
                let files = files.map(|name| format!("{source}/{name}")).chain([source.to_owned()]);
                let scripts = files.filter(|name| base.has_file(name) && pattern!(r"\.(sql|sh)$").is_match(name));
                container.init_scripts.extend(scripts.map(|name| base.resolve_path(&name)));
            }
        }
        let dependencies = &definition["depends_on"];
        self.depends_on.extend(list_elements(dependencies).iter().filter_map(format_scalar));
        self.depends_on.extend(list_entries(dependencies).map(|(name, _)| name.clone()));
    }
}

/// An env file is usually ignored by git, and developers copy it from its example.
fn read_env_or_example(directory: &Directory, name: &str) -> BTreeMap<String, String> {
    let example = format!("{name}.example");
    match (directory.find_file(&[name, &example]), find_example_file(directory)) {
        (Some(name), _) => read_env_file(directory, name),
        (None, Some((owner, example))) => read_env_file(&owner, example),
        (None, None) => BTreeMap::new(),
    }
}
