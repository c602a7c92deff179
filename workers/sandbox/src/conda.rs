//! Installs conda-forge packages into a cached prefix. The installer runs in a sandbox that has no repository.

use std::fs;

use roost_config::{POLICY_PATH, secrets};
use roost_events::job::{Failure, Halt};
use roost_runtime::Progress;
use roost_toolchains::detect::hash_parts;
use roost_toolchains::services::SERVER_TOOLS;
use roost_toolchains::{VersionRequirement, host};

use crate::folders::{lock_layer, mark_used};
use crate::run::{Launch, OWN_EXECUTABLE};
use crate::tools::InstalledTool;
use crate::{Run, Sandbox, broken, registries};

const DEFAULT_CHANNEL_ALIAS: &str = "https://conda.anaconda.org";

pub(crate) struct CondaRequest<'a> {
    /// The tool's name in the policy.
    pub name: &'a str,
    pub requirement: &'a str,
    /// `requirement` applies to the first.
    pub packages: Vec<String>,
    pub series_length: usize,
    pub default_series: Option<&'a str>,
}

impl Sandbox {
    pub(crate) async fn install_from_conda(
        &self,
        request: CondaRequest<'_>,
        progress: &Progress,
    ) -> Result<InstalledTool, Halt> {
        let CondaRequest { name, requirement, .. } = request;
        let layer_name =
            format!("tool-{:.16}", hash_parts(request.packages.iter().map(String::as_str).chain([requirement])));
        let (layer, prefix) = (self.0.folders.environments.join(&layer_name), format!("/opt/roost/{layer_name}"));
        let _lock = lock_layer(&layer).await.map_err(broken)?;
        if mark_used(&layer).is_err() {
            progress.doing(format!("installing {name} {requirement} from conda-forge"));
            self.run_installer(&request, &layer, &prefix).await?;
        }
        Ok(InstalledTool {
            name: name.into(),
            requirement: requirement.into(),
            version: fs::read_to_string(layer.join("version")).map_err(broken)?,
            bin_directory: format!("{prefix}/bin"),
            conda_layer: Some(layer_name),
            has_libraries: false,
        })
    }

    /// The lock file outlives the layer, so a prefix that was evicted comes back with the same packages.
    async fn run_installer(
        &self,
        request: &CondaRequest<'_>,
        layer: &std::path::Path,
        prefix: &str,
    ) -> Result<(), Halt> {
        let (scratch, complete_layer) =
            (self.0.folders.scratch().map_err(broken)?, self.0.folders.scratch().map_err(broken)?);
        let (lock_file, scratch_lock_file) = (layer.with_extension("json"), scratch.path().join("work/lock.json"));
        if lock_file.exists() {
            fs::copy(&lock_file, &scratch_lock_file).map_err(broken)?;
        }
        let parsed = VersionRequirement::parse(request.requirement);
        let constraints =
            parsed.iter().flat_map(|parsed| parsed.to_conda_constraints(request.series_length, request.default_series));
        let mut arguments =
            vec![format!("--prefix={prefix}"), "--lock-file=lock.json".into(), "--cache=/sandbox/cache".into()];
        arguments
            .extend(constraints.map(|constraint| format!("--constraint={constraint}")).chain(request.packages.clone()));

        let alias = secrets::variable(host::CONDA_MIRROR).unwrap_or(DEFAULT_CHANNEL_ALIAS.into());
        let channel = format!("{}/conda-forge/", alias.trim_end_matches('/'));
        let script = format!(r#"HOME=/tmp exec {OWN_EXECUTABLE} install-packages "$@""#);
        let run = Run {
            arguments: &Vec::from_iter(arguments.iter().map(String::as_str)),
            variables: &[("ROOST_CONDA_CHANNEL", &channel)],
            ..Run::script(&script)
        };
        let launch = Launch::default()
            .mount_writable(scratch.path(), "/sandbox")
            .mount_writable(&scratch.path().join("home"), prefix);
        let hosts = registries::parse_address(&channel)
            .into_iter()
            .chain(self.0.limits.registries.iter().map(|host| registries::with_port(host)));
        let (ran, proxy_log) = self.run_online(launch, scratch.path(), run, hosts.collect()).await?;
        if !ran.succeeded {
            let output = self.redact_tokens(ran.stderr.text());
            let (cause, details) = output.trim_start_matches("roost: ").split_once('\n').unwrap_or((&output, ""));
            let CondaRequest { name, requirement, .. } = request;
            let setting = match SERVER_TOOLS.iter().any(|server| server.name == *name) {
                true => format!("`services = [\"{name}@VERSION\"]`"),
                false => format!("`{name} = \"VERSION\"` under `[tools]`"),
            };
            let remedy = proxy_log
                .describe_failures()
                .unwrap_or(format!("Install it on the host, or set {setting} in {POLICY_PATH}."));
            let detail = format!("The host has no {name} {requirement}, and {cause}. {remedy}\n{details}");
            return Err(Halt::failed(Failure::Environment, detail));
        }
        fs::rename(scratch_lock_file, lock_file).map_err(broken)?;
        fs::rename(scratch.path().join("home"), complete_layer.path().join("prefix")).map_err(broken)?;
        fs::write(complete_layer.path().join("version"), ran.stdout.text().trim()).map_err(broken)?;
        self.0.folders.replace_layer(complete_layer.path(), layer).map_err(broken)
    }
}
