//! Reads the inputs of third-party actions as declarations of tools and services. No action is ever run.

use super::job::{EnvVars, Job};
use crate::detect::images::create_service;
use crate::detect::tools::read_version_file;
use crate::services::{find_kind, validate_service};
use crate::{Declared, Directory, list_definitions, pattern};

impl Job {
    /// `action` is the step's `uses`, and `inputs` is its `with`.
    pub(super) fn add_action(&mut self, root: &Directory, action: &str, inputs: &EnvVars, env_vars: &EnvVars) {
        let (name, reference) = action.split_once('@').unwrap_or((action, ""));
        let (name, inputs) = (
            name.to_lowercase(),
            EnvVars::from_iter(inputs.iter().map(|(key, value)| (key.replace(['_', ' '], "-"), value.clone()))),
        );
        let get_input = |key: &str| inputs.get(key).filter(|value| !value.is_empty()).cloned();

        for tool in list_definitions().flat_map(|definition| definition.tools) {
            let is_named =
                name.split(['/', '-', '_']).any(|word| word == tool.name || (word == "rs" && tool.name == "rust"));
            let in_file = || read_version_file(root, &get_input(&format!("{}-version-file", tool.name))?, tool);
            let own_version = || get_input("version").or(get_input("toolchain")).filter(|_| is_named);
            let in_reference = || {
                (name.ends_with("/rust-toolchain") && is_named && !reference.starts_with('v') && reference.len() < 12)
                    .then(|| reference.into())
            };
            let version = get_input(&format!("{}-version", tool.name))
                .or_else(in_file)
                .or_else(own_version)
                .or_else(in_reference);
            // Ruby's action also takes the name of a version file here.
            let version = version
                .and_then(|text| if root.has_file(&text) { read_version_file(root, &text, tool) } else { Some(text) });
            self.tools.extend(version.map(|version| (tool.name.into(), version)));
        }

        let is_server_action = pattern!("setup|action").is_match(&name) && !name.starts_with("supabase/");
        if let Some(kind) = find_kind(&name).filter(|_| is_server_action) {
            let find_input = |suffixes: &[&str]| {
                let mut matching = inputs.iter().filter(|(key, _)| suffixes.iter().any(|suffix| key.ends_with(suffix)));
                matching.find(|(_, value)| !value.is_empty()).map(|(_, value)| value.clone())
            };
            let version = find_input(&["version"]).filter(|_| !name.contains("mariadb"));
            let mut service = create_service(kind, &version.unwrap_or_default());
            service.port = find_input(&["port"]).and_then(|port| port.parse().ok());
            (service.user, service.password) = (find_input(&["user", "username"]), find_input(&["password"]));
            service.database = find_input(&["database", "db"]);
            self.runtime
                .services
                .extend(validate_service(&service).ok().map(|()| Declared::new(service, &self.origin)));
        } else if let Some(command) = get_input("command").filter(|_| name.ends_with("/cargo")) {
            self.add_script(root, &format!("cargo {command} {}", get_input("args").unwrap_or_default()), env_vars);
        } else if let Some(script) =
            get_input("command").or(get_input("run")).filter(|_| pattern!("retry|xvfb").is_match(&name))
        {
            self.add_script(root, &script, env_vars);
        } else if let Some(packages) = get_input("packages").filter(|_| name.contains("apt")) {
            self.system_packages.extend(packages.split_whitespace().map(String::from));
        }
    }
}
