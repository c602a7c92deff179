//! Provides each tool of an environment in the required version: from the host, from conda-forge, or from a registry.

use std::collections::BTreeMap;
use std::path::Path;

use roost_events::job::{Checkout, Environment, Halt, Service};
use roost_runtime::Progress;
use roost_toolchains::detect::hash_parts;
use roost_toolchains::libraries::find_library;
use roost_toolchains::services::get_facts;
use roost_toolchains::{
    ToolDefinition, ToolSource, VersionRequirement, find_tool, find_version_number, list_definitions, list_tools,
};
use serde::{Deserialize, Serialize};

use crate::conda::CondaRequest;
use crate::folders::mark_used;
use crate::run::Launch;
use crate::{Run, Sandbox, WORK, Workspace, broken, services};

/// Registry tools are part of the installed layer.
const REGISTRY_TOOLS_DIRECTORY: &str = "/sandbox/home/.tools";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InstalledTool {
    pub name: String,
    pub requirement: String,
    /// The exact version. For a tool from a registry, the requirement.
    pub version: String,
    /// The directory of its programs, inside a sandbox.
    pub bin_directory: String,
    /// The name of its cached layer, if it comes from conda-forge.
    pub conda_layer: Option<String>,
    /// True if builds are to find headers and libraries in its prefix.
    pub has_libraries: bool,
}

/// The tools and servers of each environment of a checkout, by `hash_tools`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct InstalledTools(BTreeMap<String, Vec<InstalledTool>>);

impl InstalledTool {
    pub fn get_prefix(&self) -> &str {
        self.bin_directory.rsplit_once('/').map_or("", |(prefix, _)| prefix)
    }
}

impl InstalledTools {
    pub fn list_tools(&self, environment: &Environment) -> &[InstalledTool] {
        self.0.get(&hash_tools(environment)).map_or(&[], Vec::as_slice)
    }

    /// Returns the server of each of `environment.services`. They come last, in the same order.
    pub fn list_servers(&self, environment: &Environment) -> &[InstalledTool] {
        let tools = self.list_tools(environment);
        &tools[tools.len().saturating_sub(environment.services.len())..]
    }
}

fn hash_tools(environment: &Environment) -> String {
    hash_parts([format!("{:?} {:?}", environment.tools, environment.services).as_str()])
}

impl Sandbox {
    /// Registry tools are only recorded here. Set-up installs them.
    pub(crate) async fn install_tools(&self, checkout: &Checkout, progress: &Progress) -> Result<InstalledTools, Halt> {
        let mut installed = InstalledTools::default();
        let shared_environment = checkout.get_shared_environment();
        for environment in checkout.packages.iter().map(|package| &package.environment).chain([&shared_environment]) {
            let key = hash_tools(environment);
            if !installed.0.contains_key(&key) {
                // The shared environment has the packages' tools, so it needs no search of its own.
                let is_same = |package: &&roost_events::job::Package| package.environment.tools == environment.tools;
                let known = checkout.packages.iter().find(is_same).and_then(|package| {
                    let tools = installed.0.get(&hash_tools(&package.environment))?;
                    Some(tools[..tools.len() - package.environment.services.len()].to_vec())
                });
                let mut tools = match known {
                    Some(tools) => tools,
                    None => self.install_environment_tools(environment, progress).await?,
                };
                for service in &environment.services {
                    tools.push(self.install_server(service, progress).await?);
                }
                installed.0.insert(key, tools);
            }
        }
        Ok(installed)
    }

    async fn install_environment_tools(
        &self,
        environment: &Environment,
        progress: &Progress,
    ) -> Result<Vec<InstalledTool>, Halt> {
        let (mut missing_libraries, mut other_packages) = (Vec::new(), Vec::new());
        for (name, requirement) in environment.tools.iter().filter(|(name, _)| find_tool(name).is_none()) {
            let library = find_library(name).filter(|_| requirement == "*");
            let host_check = library.map_or(format!("command -v {name}"), |library| library.host_check.into());
            match library {
                _ if requirement == "*" && self.probe_host(&host_check).await?.is_some() => {}
                Some(_) => missing_libraries.push(name.clone()),
                None => other_packages.push((name.clone(), requirement.as_str())),
            }
        }

        let mut tools = Vec::new();
        for (definition, requirement) in list_tools().filter_map(|tool| Some((tool, environment.tools.get(tool.name)?)))
        {
            // An interpreter and the libraries that it loads must agree on OpenSSL and the C++ runtime.
            let loads_libraries = ["python", "ruby"].contains(&definition.name);
            let libraries = if loads_libraries { std::mem::take(&mut missing_libraries) } else { Vec::new() };
            let has_libraries = !libraries.is_empty();
            let tool = self.install_tool(definition, requirement, libraries, environment, progress).await?;
            tools.push(InstalledTool { has_libraries, ..tool });
        }
        for (name, requirement) in
            other_packages.into_iter().chain(missing_libraries.into_iter().map(|name| (name, "*")))
        {
            let request = CondaRequest {
                name: &name,
                requirement,
                packages: vec![name.clone()],
                series_length: 1,
                default_series: None,
            };
            tools.push(InstalledTool { has_libraries: true, ..self.install_from_conda(request, progress).await? });
        }
        Ok(tools)
    }

    async fn install_server(&self, service: &Service, progress: &Progress) -> Result<InstalledTool, Halt> {
        let definition = find_tool(get_facts(service.kind).tool)
            .ok_or_else(|| broken(anyhow::anyhow!("{} has no server", service.kind)))?;
        self.install_tool(
            definition,
            &service.version,
            services::list_extra_packages(service),
            &Environment::default(),
            progress,
        )
        .await
    }

    /// With `extra_packages`, the host's installation is not used.
    async fn install_tool(
        &self,
        definition: &ToolDefinition,
        requirement: &str,
        extra_packages: Vec<String>,
        environment: &Environment,
        progress: &Progress,
    ) -> Result<InstalledTool, Halt> {
        let name = definition.name;
        let create_tool = |version: &str, bin_directory: String| InstalledTool {
            name: name.into(),
            requirement: requirement.into(),
            version: version.into(),
            bin_directory,
            conda_layer: None,
            has_libraries: false,
        };
        let ToolSource::HostOrConda { packages, host_directories, version_command, series_length, default_series } =
            definition.source
        else {
            let runtime =
                definition.requires.and_then(|runtime| environment.tools.get(runtime)).map_or("", String::as_str);
            let directory = format!("{REGISTRY_TOOLS_DIRECTORY}/{name}-{:.8}/bin", hash_parts([requirement, runtime]));
            return Ok(create_tool(requirement, directory));
        };
        if extra_packages.is_empty() {
            let stop = if requirement == "*" { "&& break" } else { "" };
            let script = format!(
                r#"print_version() {{ {version_command}; }}
for directory in {host_directories}; do
    version=$(print_version "$directory" | head -n 1) && [ -n "$version" ] && printf '%s\t%s\n' "$directory" "$version" {stop}
done; true"#
            );
            let (candidates, parsed) =
                (self.probe_host(&script).await?.unwrap_or_default(), VersionRequirement::parse(requirement));
            for (directory, output) in candidates.lines().filter_map(|line| line.split_once('\t')) {
                if let Some(version) = find_version_number(output)
                    .filter(|version| parsed.as_ref().is_some_and(|parsed| parsed.accepts_version(version)))
                {
                    return Ok(create_tool(version, directory.into()));
                }
            }
        }
        let packages = packages.iter().map(|package| (*package).to_owned()).chain(extra_packages).collect();
        self.install_from_conda(CondaRequest { name, requirement, packages, series_length, default_series }, progress)
            .await
    }

    /// Runs `script` in a sandbox without any repository. Returns its stdout if it succeeds.
    async fn probe_host(&self, script: &str) -> Result<Option<String>, Halt> {
        let empty_layer = self.0.folders.scratch().map_err(broken)?;
        let workspace = Workspace::over(self.clone(), vec![empty_layer.path().into()], None).map_err(broken)?;
        let locations =
            Vec::from_iter(self.0.view.host_locations.iter().map(|(name, path)| (name.as_str(), path.as_str())));
        let ran = workspace.run(Run { variables: &locations, ..Run::script(script) }).await?;
        Ok(ran.succeeded.then(|| ran.stdout.text()))
    }

    /// Marks the conda layers as used. Returns false if one of them, or a tool of the host, is gone.
    pub(crate) fn keep_tools(&self, tools: &InstalledTools) -> bool {
        tools.0.values().flatten().all(|tool| match &tool.conda_layer {
            Some(layer) => mark_used(&self.0.folders.environments.join(layer)).is_ok(),
            None => tool.bin_directory.starts_with(REGISTRY_TOOLS_DIRECTORY) || Path::new(&tool.bin_directory).exists(),
        })
    }

    /// Mounts `tools` and puts them on `PATH`, after the programs that are installed for the package at `package_path`.
    pub(crate) fn add_tools(&self, mut launch: Launch, tools: &[InstalledTool], package_path: &str) -> Launch {
        let package_directory = Path::new(WORK).join(package_path);
        let ancestors =
            Vec::from_iter(package_directory.ancestors().take_while(|directory| directory.starts_with(WORK)));
        let relative_directories = list_definitions().flat_map(|definition| definition.program_directories);
        let mut path = Vec::from_iter(
            relative_directories
                .flat_map(|name| ancestors.iter().map(move |ancestor| ancestor.join(name).display().to_string())),
        );
        path.dedup();
        path.push("/sandbox/home/.local/bin".into());

        let host_path = &self.0.view.path;
        // A package manager may replace a program of its runtime, so registry tools come first.
        let (from_registries, others): (Vec<_>, Vec<_>) =
            tools.iter().partition(|tool| tool.bin_directory.starts_with(REGISTRY_TOOLS_DIRECTORY));
        for tool in from_registries.into_iter().chain(others) {
            if let Some(layer) = &tool.conda_layer {
                launch =
                    launch.mount_read_only(&self.0.folders.environments.join(layer).join("prefix"), tool.get_prefix());
            }
            // MongoDB has no client to offer, and its prefix may have a Python.
            if !host_path.split(':').any(|directory| directory == tool.bin_directory) && tool.name != "mongodb" {
                path.push(tool.bin_directory.clone());
            }
            let fill_template =
                |value: &str| value.replace("{prefix}", tool.get_prefix()).replace("{version}", &tool.version);
            let templates = find_tool(&tool.name).map_or(&[][..], |definition| definition.env_vars);
            launch.env_vars.extend(templates.iter().map(|(name, value)| ((*name).to_owned(), fill_template(value))));
        }
        let library_prefixes =
            Vec::from_iter(tools.iter().filter(|tool| tool.has_libraries).map(InstalledTool::get_prefix));
        for (name, template, separator) in [
            ("PKG_CONFIG_PATH", "{prefix}/lib/pkgconfig", ":"),
            ("CPPFLAGS", "-I{prefix}/include", " "),
            ("LDFLAGS", "-L{prefix}/lib -Wl,-rpath,{prefix}/lib", " "),
        ] {
            let values = Vec::from_iter(library_prefixes.iter().map(|prefix| template.replace("{prefix}", prefix)));
            launch.env_vars.extend((!values.is_empty()).then(|| (name.to_owned(), values.join(separator))));
        }
        launch.env_vars.insert("PATH".into(), format!("{}:{host_path}", path.join(":")));
        launch
    }
}
