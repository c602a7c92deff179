//! Determines which tools a package needs, and in which versions.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use roost_config::POLICY_PATH;
use roost_config::environment_policy::ToolVersion;

use super::ci::Job;
use super::{compose, devcontainer, images};
use crate::commands::Expansion;
use crate::files::{format_scalar, list_elements, list_entries};
use crate::libraries::LIBRARIES;
use crate::version::normalize_requirement;
use crate::*;

pub struct ToolSources<'a> {
    pub directory: &'a Directory<'a>,
    pub toolchain: Option<&'static dyn Toolchain>,
    /// The CI job that tests the package.
    pub job: Option<&'a Job>,
    pub all_jobs: &'a [Job],
}

impl ToolSources<'_> {
    /// Returns the tools that `commands` run, the libraries that the dependencies need, and the policy's tools.
    pub fn resolve_tools<'p>(
        &self,
        commands: &[Expansion],
        policy_tools: impl Iterator<Item = (&'p String, &'p ToolVersion)>,
    ) -> Result<BTreeMap<String, Declared>> {
        let mut tools = self.detect_libraries();
        for (name, ToolVersion(version)) in policy_tools {
            ensure!(
                pattern!(r"^[a-z0-9][a-z0-9_.-]*$").is_match(name),
                "[tools] has {name:?}, which is not a package name"
            );
            let version = if version == "latest" { "*" } else { version.trim() };
            ensure!(
                VersionRequirement::parse(version).is_some(),
                "tools.{name} is {version:?}, which is not a version such as \"3.13\", \">=20\" or \"*\""
            );
            tools.insert(
                find_tool(name).map_or(name.as_str(), |tool| tool.name).into(),
                Declared::new(version, POLICY_PATH),
            );
        }

        let is_run = |program: &str| commands.iter().any(|expansion| expansion.programs.contains(program));
        let own_runtime = self.toolchain.map(|toolchain| toolchain.get_definition().get_runtime_name());
        let is_needed = |tool: &&ToolDefinition| {
            tool.programs.iter().any(|program| is_run(program))
                || own_runtime == Some(tool.name)
                || tools.contains_key(tool.name)
                || (tool.programs.is_empty() && is_run(tool.name) && self.detect_version(tool).is_some())
        };
        let needed = Vec::from_iter(list_definitions().flat_map(|definition| definition.tools).filter(is_needed));
        let runtimes = needed.iter().filter_map(|tool| find_tool(tool.requires?));
        for tool in needed.iter().copied().chain(runtimes) {
            let any_version = || Declared::new("*", "the commands");
            tools.entry(tool.name.into()).or_insert_with(|| self.detect_version(tool).unwrap_or_else(any_version));
        }
        Ok(tools)
    }

    fn detect_version(&self, tool: &ToolDefinition) -> Option<Declared> {
        let in_job = |job: &Job| job.tools.get(tool.name).map(|version| Declared::new(version, &job.origin));
        let in_manifests = |directory: Directory| {
            let owner =
                TOOLCHAINS.iter().find(|owner| owner.get_definition().tools.iter().any(|own| own.name == tool.name))?;
            owner.detect_tool_version(&directory, tool.name)
        };
        let in_ancestors =
            |find: &dyn Fn(Directory) -> Option<Declared>| self.directory.list_ancestors().find_map(find);
        // A package manager refuses to run in another version than `packageManager` names.
        let is_package_manager = tool.requires == Some("node");
        // If CI asks for `stable` or `latest`, an image's older version is not what the tests pass with.
        let uses_images = self.job.and_then(in_job).is_none();
        let sources: [&dyn Fn() -> Option<Declared>; 8] = [
            &|| {
                in_ancestors(&in_manifests)
                    .filter(|version| is_package_manager && version.origin.ends_with("package.json"))
            },
            &|| self.job.and_then(in_job),
            &|| self.all_jobs.iter().filter(|job| self.job.is_none() && job.is_for_changes()).find_map(in_job),
            &|| uses_images.then(|| compose::find_project(self.directory).ok()??.find_tool_version(tool))?,
            &|| uses_images.then(|| devcontainer::find_tool_version(self.directory, tool))?,
            &|| in_ancestors(&|directory| read_version_files(&directory, tool)),
            &|| uses_images.then(|| images::find_dockerfile_version(self.directory, tool))?,
            &|| in_ancestors(&in_manifests),
        ];
        sources.into_iter().find_map(|find_version| {
            let declared = find_version()?;
            Some(Declared::new(normalize_requirement(&declared.value)?, declared.origin))
        })
    }

    fn detect_libraries(&self) -> BTreeMap<String, Declared> {
        let mut libraries = BTreeMap::new();
        let is_dependency_list = |path: &&str| !path.contains('/') || path.starts_with("requirements/");
        let manifests = self.directory.list_files().filter(is_dependency_list).filter(|path| paths::is_manifest(path));
        // npm has packages with the same names, which need no library.
        let manifests = Vec::from_iter(
            manifests.filter(|path| !pattern!(r"\.json$|pnpm|yarn|bun|(uv|pdm|poetry)\.lock").is_match(path)),
        );
        for library in LIBRARIES {
            let in_ci = self
                .job
                .filter(|job| job.system_packages.iter().any(|name| library.system_packages.contains(&name.as_str())));
            let in_manifest = || {
                let dependent = regex::Regex::new(&format!("(?m){}", library.dependent?)).ok()?;
                let name = manifests.iter().find(|name| dependent.is_match(self.directory.read_text(name)))?;
                Some(self.directory.resolve_path(name))
            };
            let origin = in_ci.map(|job| job.origin.clone()).or_else(|| manifests.first().and_then(|_| in_manifest()));
            libraries.extend(origin.map(|origin| (library.name.to_owned(), Declared::new("*", origin))));
        }
        libraries
    }
}

fn read_version_files(directory: &Directory, tool: &ToolDefinition) -> Option<Declared> {
    let names = tool.version_files.iter().chain(&[".tool-versions", "mise.toml", ".mise.toml"]);
    names.into_iter().find_map(|name| Some(directory.declare_value(read_version_file(directory, name, tool)?, name)))
}

/// Returns the version of `tool` in the file `name`, which is a version file or a manifest.
pub fn read_version_file(directory: &Directory, name: &str, tool: &ToolDefinition) -> Option<String> {
    let is_tool = |key: &str| key == tool.name || tool.aliases.contains(&key);
    match paths::file_name(name) {
        ".tool-versions" => directory.read_text(name).lines().find_map(|line| {
            let mut words = line.split_whitespace();
            words.next().filter(|key| is_tool(key)).and(words.next()).map(String::from)
        }),
        "mise.toml" | ".mise.toml" => {
            let settings = directory.read_toml(name);
            let version = list_elements(list_entries(&settings["tools"]).find(|(key, _)| is_tool(key))?.1).first()?;
            format_scalar(version.get("version").unwrap_or(version))
        }
        // The later sources read manifests.
        "package.json" | "pyproject.toml" | "go.mod" | "Gemfile" | "composer.json" => None,
        _ => normalize_requirement(directory.read_text(name)),
    }
}
