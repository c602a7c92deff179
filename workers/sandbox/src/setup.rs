//! The runs that have a network: set-up, the set-up agent's shell, and the canary.

use std::path::Path;
use std::sync::{Arc, Mutex};

use roost_config::secrets::variable;
use roost_events::job::{Checkout, Environment, Failure, Halt};
use roost_runtime::Progress;
use roost_toolchains::diagnosis::explain_failure;
use roost_toolchains::{ToolSource, find_tool, host, list_definitions};
use tokio_util::task::AbortOnDropHandle;

use crate::environment::Installation;
use crate::registries::{self, ProxyLog};
use crate::run::Launch;
use crate::{BRIDGE_URL, Ran, Run, Sandbox, WORK, Workspace, broken};

/// A sandbox has no SSH key, so a git dependency on a public forge is fetched over HTTPS.
const GIT_REWRITES: &str = "'url.https://github.com/.insteadOf=ssh://git@github.com/' 'url.https://github.com/.insteadOf=git@github.com:' \
    'url.https://gitlab.com/.insteadOf=ssh://git@gitlab.com/' 'url.https://gitlab.com/.insteadOf=git@gitlab.com:'";

impl Workspace {
    /// A command that may reach these hosts over HTTP or TLS, and no others.
    pub async fn run_reaching(
        &self,
        command: &str,
        hosts: &[String],
        variables: &[(&str, String)],
    ) -> Result<Ran, Halt> {
        let installation = self.get_installation()?;
        let tools = installation.tools.list_tools(&installation.checkout.get_shared_environment());
        let variables = Vec::from_iter(variables.iter().map(|(name, value)| (*name, value.as_str())));
        let command = [command];
        let run = Run { variables: &variables, ..Run::command(&command) };
        let (launch, hosts) = (
            self.sandbox.add_tools(self.create_launch(), tools, ""),
            hosts.iter().map(|host| registries::with_port(host)),
        );
        Ok(self.sandbox.run_online(launch, self.upper.path(), run, hosts.collect()).await?.0)
    }

    /// Runs a model's command with the registries. Returns whether it succeeded, and its output.
    pub async fn run_setup_command(&self, command: &str) -> Result<(bool, String), Halt> {
        let installation = self.get_installation()?;
        let environment = installation.checkout.get_shared_environment();
        let step = SetupStep { environment: &environment, directory: "", git_directory: None };
        let (ran, proxy_log) = self.run_step(installation, &step, Run::command(&[command])).await?;
        Ok((ran.succeeded, ran.output() + &proxy_log.describe_failures().unwrap_or_default()))
    }

    /// Installs the registry tools, and runs the shared `setup` and then each package's.
    pub(crate) async fn run_setup(
        &self,
        installation: &Installation,
        git_directory: &Path,
        progress: &Progress,
    ) -> Result<(), Halt> {
        let (checkout, git_directory) = (&installation.checkout, Some(git_directory));
        let shared_environment = checkout.get_shared_environment();
        let package_steps =
            checkout.packages.iter().map(|package| (&package.environment, package.path.as_str(), &package.setup));
        let (mut installed_directories, mut has_run) = (Vec::new(), false);
        for (environment, directory, command) in
            [(&shared_environment, "", &checkout.setup)].into_iter().chain(package_steps)
        {
            let step = SetupStep { environment, directory, git_directory };
            for tool in installation.tools.list_tools(environment) {
                let Some(ToolSource::Registry { install_script }) =
                    find_tool(&tool.name).map(|definition| &definition.source)
                else {
                    continue;
                };
                if !installed_directories.contains(&&tool.bin_directory) {
                    installed_directories.push(&tool.bin_directory);
                    progress.doing(format!("installing {} {}", tool.name, tool.requirement));
                    let arguments = [tool.get_prefix(), tool.requirement.trim_start_matches('*')];
                    let script = format!("exec 2>&1; cd /tmp\n{install_script}");
                    let summary = format!("{} {} cannot be installed.", tool.name, tool.requirement);
                    let remedy = format!("Set `{} = \"VERSION\"` under `[tools]` in .roost/policy.toml.", tool.name);
                    self.run_required_step(
                        installation,
                        &step,
                        Run { arguments: &arguments, ..Run::script(&script) },
                        &summary,
                        &remedy,
                    )
                    .await?;
                    has_run = true;
                }
            }
            if let Some(command) = command {
                progress.doing(format!("running `{command}`"));
                let (summary, remedy) =
                    (format!("The set-up command `{command}` fails."), "Fix it, or set `setup` in .roost/policy.toml.");
                self.run_required_step(installation, &step, Run::command_in(&[command, directory]), &summary, remedy)
                    .await?;
                has_run = true;
            }
        }
        if has_run {
            self.run(Run::script("rmdir .git")).await?;
        }
        let (tokens, layer) = (self.sandbox.list_registry_tokens(), self.upper.path().to_owned());
        tokio::task::spawn_blocking(move || remove_files_with(&tokens, &layer)).await.map_err(broken)?.map_err(broken)
    }

    async fn run_required_step(
        &self,
        installation: &Installation,
        step: &SetupStep<'_>,
        run: Run<'_>,
        summary: &str,
        remedy: &str,
    ) -> Result<(), Halt> {
        let (ran, proxy_log) = self.run_step(installation, step, run).await?;
        if ran.succeeded {
            return Ok(());
        }
        let output = ran.output();
        let notes = [Vec::from_iter(proxy_log.describe_failures()), installation.checkout.warnings.clone()].concat();
        // No service runs during set-up, so the diagnosis must not ask for one.
        let explanation = explain_failure(&output, None, &notes, remedy);
        Err(Halt::failed(
            Failure::Environment,
            self.sandbox.redact_tokens(format!("{} {explanation}\n{output}", summary.replace('\n', " "))),
        ))
    }

    async fn run_step(
        &self,
        installation: &Installation,
        step: &SetupStep<'_>,
        run: Run<'_>,
    ) -> Result<(Ran, ProxyLog), Halt> {
        let mut launch = self.sandbox.add_tools(
            self.create_launch(),
            installation.tools.list_tools(step.environment),
            step.directory,
        );
        launch.env_vars.extend(step.environment.env_vars.clone());
        if let Some(git_directory) = step.git_directory {
            launch = launch.mount_copy(git_directory, &format!("{WORK}/.git"));
        }
        let variables = self.sandbox.list_setup_variables(installation.checkout.is_proposed);
        let variables = Vec::from_iter(variables.iter().map(|(name, value)| (*name, value.as_str())));
        let hosts = self.sandbox.list_setup_hosts(&installation.checkout);
        self.sandbox.run_online(launch, self.upper.path(), Run { variables: &variables, ..run }, hosts).await
    }
}

struct SetupStep<'a> {
    environment: &'a Environment,
    directory: &'a str,
    /// Appears as `.git`. Writes to it are discarded.
    git_directory: Option<&'a Path>,
}

impl Sandbox {
    /// Runs with a proxy to `allowed_addresses`, and with the host's certificate authorities.
    pub(crate) async fn run_online(
        &self,
        launch: Launch,
        written: &Path,
        run: Run<'_>,
        allowed_addresses: Vec<String>,
    ) -> Result<(Ran, ProxyLog), Halt> {
        let ((door, listener), log) = (self.door().map_err(broken)?, Arc::<Mutex<ProxyLog>>::default());
        let _proxy = AbortOnDropHandle::new(tokio::spawn(registries::serve(listener, allowed_addresses, log.clone())));
        let (proxy_host, proxy_port) = BRIDGE_URL.trim_start_matches("http://").split_once(':').unwrap_or_default();
        let generic =
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, "http://{host}:{port}"));
        let templates = list_definitions().flat_map(|definition| definition.online_env_vars).copied().chain(generic);
        let mut variables = Vec::from_iter(
            templates.map(|(name, value)| (name, value.replace("{host}", proxy_host).replace("{port}", proxy_port))),
        );
        variables.push(("GIT_CONFIG_PARAMETERS", GIT_REWRITES.into()));
        let mut shown = Vec::new();
        for name in host::TRUST_STORES {
            if let Some(file) = variable(name).and_then(|file| Path::new(&file).canonicalize().ok()) {
                let inside = format!("/run/roost/{name}");
                shown.push((file, inside.clone().into()));
                variables.push((name, inside));
            }
        }
        let variables = Vec::from_iter(
            variables.iter().map(|(name, value)| (*name, value.as_str())).chain(run.variables.iter().copied()),
        );
        let ran =
            self.run(launch, written, Run { variables: &variables, door: Some(&door), shown: &shown, ..run }).await?;
        Ok((ran, log.lock().map(|log| log.clone()).unwrap_or_default()))
    }

    pub(crate) fn list_setup_hosts(&self, checkout: &Checkout) -> Vec<String> {
        registries::list_allowed_addresses(
            self.0.limits.registries.iter().chain(&checkout.download_hosts).map(String::as_str),
        )
    }

    /// A model reads the output of the commands that it wrote, so those get no variable that contains a token.
    fn list_setup_variables(&self, is_proposed: bool) -> Vec<(&str, String)> {
        let configured = self.0.limits.setup_variables.iter().map(String::as_str).filter(|_| !is_proposed);
        let has_credentials = |value: &str| {
            value
                .split([' ', ',', '|'])
                .flat_map(url::Url::parse)
                .any(|url| !url.username().is_empty() || url.password().is_some())
        };
        let mut names = Vec::from_iter(configured);
        host::list_mirror_env_vars().for_each(|name| names.push(name));
        names
            .into_iter()
            .filter_map(|name| Some((name, variable(name).filter(|value| !(is_proposed && has_credentials(value)))?)))
            .collect()
    }

    pub(crate) fn redact_tokens(&self, text: String) -> String {
        self.list_registry_tokens().iter().fold(text, |text, token| text.replace(token, "[token]"))
    }

    /// Returns the values of `sandbox.setup_variables`, and any credential in a mirror's URL.
    fn list_registry_tokens(&self) -> Vec<String> {
        // Installed files have good reason to contain these.
        let is_plain =
            |name: &str| ["GOPRIVATE", "GONOSUMDB", "GONOPROXY"].contains(&name) || name.ends_with("_USERNAME");
        let named =
            self.0.limits.setup_variables.iter().filter(|name| !is_plain(name)).filter_map(|name| variable(name));
        let values: Vec<_> = named.clone().chain(host::list_mirror_env_vars().filter_map(variable)).collect();
        let urls = values.iter().flat_map(|list| list.split([' ', ',', '|'])).flat_map(url::Url::parse);
        // Some registries take their token as the user name.
        let credential =
            |url: url::Url| url.password().or(Some(url.username()).filter(|user| user.len() >= 20)).map(String::from);
        // A short one would match files by chance.
        urls.filter_map(credential).chain(named).filter(|token| token.len() >= 8).collect()
    }
}

/// Installers copy a token into their settings and logs, where a model could later read it.
fn remove_files_with(tokens: &[String], layer: &Path) -> std::io::Result<()> {
    if tokens.is_empty() {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(layer) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let content = std::fs::read(entry.path())?;
            if tokens.iter().any(|token| memchr::memmem::find(&content, token.as_bytes()).is_some()) {
                std::fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
