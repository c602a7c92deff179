//! Reads container image names as services and tool versions. No image is ever pulled.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use roost_events::job::{Service, ServiceKind};

use crate::services::{find_kind, get_facts, validate_service};
use crate::{Declared, Directory, ToolDefinition, VersionRequirement, find_tool, find_version_number, paths, pattern};

/// A container as CI or Compose declares it.
#[derive(Clone, Default)]
pub struct Container {
    pub image: String,
    pub hostname: Option<String>,
    pub env_vars: BTreeMap<String, String>,
    /// Each as `HOST:CONTAINER` or `CONTAINER`. Empty if clients use the container's own ports.
    pub ports: Vec<String>,
    pub init_scripts: Vec<String>,
}

fn split_image(image: &str) -> (&str, &str) {
    let image = image.split('@').next().unwrap_or(image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""))
}

impl Container {
    pub fn create_service(&self) -> Result<Service> {
        let (name, tag) = split_image(&self.image);
        let kind = find_kind(name).with_context(|| format!("The service image `{}` is not supported", self.image))?;
        let version = match pattern!(r"pg([0-9]+)").captures(tag) {
            Some(captures) => captures.extract::<1>().1[0],
            // These tags are not versions of the server that replaces the image.
            None if pattern!("pgvector|valkey|mariadb|redis-stack").is_match(name) => "",
            None => pattern!(r"^[0-9.]+").find(tag).map_or("", |version| version.as_str()),
        };
        let mut service = create_service(kind, version);
        service
            .extensions
            .extend(["vector", "postgis"].into_iter().filter(|extension| name.contains(extension)).map(String::from));

        let get_setting = |names: &str| {
            let is_named = |name: &String| {
                let (prefix, setting) = name.split_once('_').unwrap_or_default();
                find_kind(&prefix.to_lowercase()).is_some_and(|other| get_facts(other).tool == get_facts(kind).tool)
                    && names.split(' ').any(|known| known == setting)
            };
            self.env_vars
                .iter()
                .find(|(name, value)| is_named(name) && !value.is_empty())
                .map(|(_, value)| value.clone())
        };
        service.user = get_setting("USER USERNAME INITDB_ROOT_USERNAME");
        service.password = get_setting("PASSWORD INITDB_ROOT_PASSWORD");
        service.database = get_setting("DB DATABASE INITDB_DATABASE");
        match &service.user {
            Some(user) if kind == ServiceKind::Mysql && user != "root" => {
                service.root_password = get_setting("ROOT_PASSWORD")
            }
            _ if kind == ServiceKind::Mysql => service.password = get_setting("ROOT_PASSWORD"),
            _ => {}
        }
        if kind == ServiceKind::Postgres {
            service.database = service.database.or(service.user.clone());
        }

        let default_port = get_facts(kind).default_port;
        let find_published_port = |mapping: &String| {
            let mut parts = mapping.trim_end_matches("/tcp").rsplit(':').map(str::parse::<u16>);
            parts.next()?.ok().filter(|port| *port == default_port).and(parts.next()?.ok())
        };
        service.port = self.ports.iter().find_map(find_published_port).filter(|port| *port != default_port);
        (service.hostname, service.init_scripts) = (self.hostname.clone(), self.init_scripts.clone());
        validate_service(&service)?;
        Ok(service)
    }
}

/// Keeps only the series of `version`, because images have releases that conda-forge lacks.
pub fn create_service(kind: ServiceKind, version: &str) -> Service {
    let oldest_series = get_facts(kind).oldest_series;
    let component_count = if matches!(kind, ServiceKind::Mysql | ServiceKind::Mongodb) { 2 } else { 1 };
    let series = Vec::from_iter(find_version_number(version).unwrap_or("*").split('.').take(component_count)).join(".");
    let is_too_old =
        VersionRequirement::parse(&format!("<{oldest_series}")).is_some_and(|older| older.accepts_version(&series));
    Service::new(kind, if is_too_old { oldest_series } else { &series })
}

/// Returns the tool and the version that an image such as `python:3.13-slim` provides.
pub fn find_image_tool(image: &str) -> Option<(&'static ToolDefinition, String)> {
    let (name, tag) = split_image(image);
    if let Some(captures) = pattern!(r"(python|jdk|temurin)-?([0-9][0-9.]*)").captures(tag) {
        return Some((find_tool(if &captures[1] == "python" { "python" } else { "java" })?, captures[2].into()));
    }
    // A devcontainer's tag starts with the image's own version, as in `1-3.12-bookworm`.
    let numbers = tag.split('-').take_while(|part| part.starts_with(|character: char| character.is_ascii_digit()));
    let is_image_version = |version: &&str| name.contains("devcontainers") && version.len() == 1;
    Some((find_tool(paths::file_name(name))?, numbers.last().filter(|version| !is_image_version(version))?.into()))
}

pub fn find_dockerfile_version(directory: &Directory, tool: &ToolDefinition) -> Option<Declared> {
    let dockerfile = directory.read_text("Dockerfile");
    let arguments = pattern!(r#"(?m)^ARG +(\w+)="?([^\s"]+)"#).captures_iter(dockerfile);
    let arguments = BTreeMap::from_iter(arguments.map(|captures| (captures[1].to_owned(), captures[2].to_owned())));
    let mut images = pattern!(r"(?mi)^FROM +(?:--\S+ +)*(\S+)").captures_iter(dockerfile);
    images.find_map(|captures| {
        let (found, version) = find_image_tool(&super::env_files::expand_variables(&captures[1], &arguments))?;
        (found.name == tool.name).then(|| directory.declare_value(version, "Dockerfile"))
    })
}
