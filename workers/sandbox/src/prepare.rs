//! Runs a package's commands with its tools, its variables and its services.
//!
//! The services' data is two more cached layers: the initialized servers, and what `prepare` added. Each run writes to
//! a layer of its own above them, so it starts from the same data and no other run sees its writes.

use std::path::{Path, PathBuf};

use roost_events::job::{Failure, Halt, Package};
use roost_runtime::Progress;
use roost_toolchains::detect::hash_parts;
use roost_toolchains::diagnosis::explain_failure;
use roost_toolchains::{list_definitions, paths};
use walkdir::WalkDir;

use crate::environment::Installation;
use crate::folders::{lock_layer, mark_used};
use crate::run::Launch;
use crate::services::ServiceScripts;
use crate::{Ran, Run, Workspace, broken};

struct PreparedLayers {
    initialized: PathBuf,
    prepared: PathBuf,
    /// True if `prepare` generated code or replaced a tracked file. Its layer then belongs to one commit.
    depends_on_source: bool,
}

impl Workspace {
    /// Builds the package's layers unless they are cached, so that a later run's duration does not include that.
    pub async fn prepare_package(&self, package: &Package, progress: &Progress) -> Result<(), Halt> {
        self.get_prepared_layers(package, progress).await.map(drop)
    }

    /// Starts the package's services, and then runs `run` without network. If this workspace has changed a migration,
    /// the services start empty and `prepare` runs first.
    pub async fn run_in_package(&self, package: &Package, run: Run<'_>) -> Result<Ran, Halt> {
        let installation = self.get_installation()?;
        let scripts = create_scripts(installation, package);
        let (mut lower, mut preamble) = (self.lower.clone(), String::new());
        if let Some(layers) = self.get_prepared_layers(package, &Progress::default()).await? {
            let is_input = |path: &String| {
                paths::affects_prepare(path, &package.environment)
                    || (layers.depends_on_source && !paths::is_test(path))
            };
            let changed_layers = self.lower.iter().skip(installation.list_layers().len()).map(PathBuf::as_path);
            let is_outdated =
                changed_layers.chain([self.upper.path()]).flat_map(list_written_files).any(|path| is_input(&path));
            preamble = scripts.build_start_script();
            if is_outdated {
                preamble += &format!(
                    "( {}\n) </dev/null >/tmp/prepare.log 2>&1 || {{ cat /tmp/prepare.log; exit 1; }}\n",
                    scripts.build_prepare_script()
                );
            } else {
                let is_below_files = !layers.depends_on_source && installation.checkout.locks.is_some();
                lower.insert(if is_below_files { 1 } else { 2 }, layers.prepared);
            }
            lower.insert(0, layers.initialized);
        }
        let script = preamble + run.script;
        self.run_with_layers(installation, package, &lower, Run { script: &script, ..run }).await
    }

    /// Returns the name and the version of each tool and server of `package`.
    pub fn list_tool_versions(&self, package: &Package) -> Vec<String> {
        let tools =
            self.installation.iter().flat_map(|installation| installation.tools.list_tools(&package.environment));
        tools.filter(|tool| tool.version != "*").map(|tool| format!("{} {}", tool.name, tool.version)).collect()
    }

    async fn run_with_layers(
        &self,
        installation: &Installation,
        package: &Package,
        lower: &[PathBuf],
        run: Run<'_>,
    ) -> Result<Ran, Halt> {
        let (environment, scripts) = (&package.environment, create_scripts(installation, package));
        let launch = Launch::default().mount_overlay(lower, self.upper.path(), self.overlay_work.path());
        let mut launch = self.sandbox.add_tools(launch, installation.tools.list_tools(environment), &package.path);
        let offline_env_vars = list_definitions().flat_map(|definition| definition.offline_env_vars);
        launch.env_vars.extend(offline_env_vars.map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        launch.env_vars.extend(scripts.list_env_vars().into_iter().chain(environment.env_vars.clone()));
        let mut _hosts_directory = None;
        if !environment.services.is_empty() {
            let hosts_file =
                _hosts_directory.insert(self.sandbox.0.folders.scratch().map_err(broken)?).path().join("hosts");
            crate::view::write_public_file(&hosts_file, &scripts.build_hosts_file()).map_err(broken)?;
            launch = launch.mount_read_only(&hosts_file, "/etc/hosts").mount_service_paths();
        }
        self.sandbox.run(launch, self.upper.path(), run).await
    }

    /// Returns `None` if the package has neither services nor `prepare`.
    async fn get_prepared_layers(
        &self,
        package: &Package,
        progress: &Progress,
    ) -> Result<Option<PreparedLayers>, Halt> {
        let (installation, environment) = (self.get_installation()?, &package.environment);
        if environment.services.is_empty() && environment.prepare.is_none() {
            return Ok(None);
        }
        let (directory, scripts) = (&self.sandbox.0.folders.environments, create_scripts(installation, package));
        let (start, stop) = (scripts.build_start_script(), scripts.build_stop_script());
        let initialization =
            format!("exec 2>&1\n{}{start}{}{stop}", scripts.build_create_script(), scripts.build_configure_script());
        let preparation = format!("exec 2>&1\n{start}( {}\n) || exit\n{stop}", scripts.build_prepare_script());
        let versions = self.list_tool_versions(package).join(" ");
        let initialized = directory.join(format!("services-{}", hash_parts([initialization.as_str(), &versions])));
        let installed_layer = installation.installed_layer.to_string_lossy();
        let shared = directory.join(format!(
            "prepared-{}",
            hash_parts([&installed_layer, initialization.as_str(), &preparation, &environment.prepare_key])
        ));
        let for_commit = shared.with_extension(&installation.checkout.tree);
        let find_layers = || {
            let prepared = [&shared, &for_commit].into_iter().find(|layer| mark_used(layer).is_ok())?.clone();
            mark_used(&initialized).ok()?;
            Some(PreparedLayers {
                initialized: initialized.clone(),
                depends_on_source: prepared == for_commit,
                prepared,
            })
        };
        if let Some(layers) = find_layers() {
            return Ok(Some(layers));
        }

        let _lock = lock_layer(&initialized).await.map_err(broken)?;
        if let Some(layers) = find_layers() {
            return Ok(Some(layers));
        }
        let run_script = async |lower: Vec<PathBuf>, script: &str, summary: String, remedy: &str| {
            let workspace = Workspace::over(self.sandbox.clone(), lower, None).map_err(broken)?;
            let ran = workspace.run_with_layers(installation, package, &workspace.lower, Run::script(script)).await?;
            let output = ran.output();
            let explanation = explain_failure(&output, Some(environment), &installation.checkout.warnings, remedy);
            if ran.succeeded {
                Ok(workspace)
            } else {
                Err(Halt::failed(Failure::Environment, format!("{summary} {explanation}\n{output}")))
            }
        };
        if mark_used(&initialized).is_err() {
            let names = Vec::from_iter(environment.services.iter().map(|service| service.kind.to_string())).join(", ");
            progress.doing(format!("initializing {}", if names.is_empty() { "the environment" } else { &names }));
            let (summary, remedy) =
                (format!("The services ({names}) cannot be initialized."), "Check `services` in .roost/policy.toml.");
            let workspace = run_script(installation.list_layers(), &initialization, summary, remedy).await?;
            self.sandbox.0.folders.replace_layer(workspace.upper.path(), &initialized).map_err(broken)?;
        }
        let (summary, remedy) = match &environment.prepare {
            Some(command) => {
                progress.doing(format!("running `{command}`"));
                (
                    format!("The prepare command `{}` fails.", command.replace('\n', " ")),
                    "Fix it, or set `prepare` in .roost/policy.toml.",
                )
            }
            None => (
                "An init script or an extension of the services fails.".into(),
                "Check `services` in .roost/policy.toml.",
            ),
        };
        let workspace =
            run_script([vec![initialized.clone()], installation.list_layers()].concat(), &preparation, summary, remedy)
                .await?;
        let is_source = |path: String| {
            paths::is_code(&path) || installation.files_layer.join("work").join(path).symlink_metadata().is_ok()
        };
        let depends_on_source = list_written_files(workspace.upper.path()).any(is_source);
        let prepared = if depends_on_source { for_commit.clone() } else { shared.clone() };
        self.sandbox.0.folders.replace_layer(workspace.upper.path(), &prepared).map_err(broken)?;
        Ok(Some(PreparedLayers { initialized, prepared, depends_on_source }))
    }
}

fn create_scripts<'a>(installation: &'a Installation, package: &'a Package) -> ServiceScripts<'a> {
    ServiceScripts::new(package, installation.tools.list_servers(&package.environment))
}

/// Returns the repository paths of the files that `layer` adds, replaces or deletes.
fn list_written_files(layer: &Path) -> impl Iterator<Item = String> + use<> {
    let layer = layer.to_owned();
    let entries =
        WalkDir::new(&layer).into_iter().filter_entry(|entry| entry.depth() != 1 || entry.file_name() == "work");
    let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    files.filter_map(move |entry| {
        Some(entry.path().strip_prefix(layer.join("work")).ok()?.to_string_lossy().into_owned())
    })
}
