//! Sorts the commands of a CI job into a package's `setup`, `prepare` and `test`.

use super::job::{Command, EnvVars, Job, SECRET_MARKER};
use crate::detect::package::Runtime;
use crate::detect::{env_files, service_urls};
use crate::{CommandKind, Declared, Directory, Toolchain, pattern};

#[derive(Default)]
pub struct JobCommands {
    pub origin: String,
    /// The directory and the text of each.
    pub setup_steps: Vec<(String, String)>,
    /// True if `setup_steps` install the package's own dependencies.
    pub installs_dependencies: bool,
    pub prepare: Option<Declared>,
    /// `None` if CI runs the tests through a program that a sandbox cannot use, or from another directory.
    pub test: Option<Declared>,
    build_steps: Vec<String>,
    env_vars: EnvVars,
}

impl JobCommands {
    /// A build runs again with each patch. If it fails, the tests still run and show which of them that breaks.
    pub fn prefix_build_steps(&self, test_command: &str) -> String {
        Vec::from_iter(self.build_steps.iter().map(String::as_str).chain([test_command])).join("; ")
    }
}

impl Job {
    pub fn extract_commands(&self, directory: &Directory, toolchain: &dyn Toolchain) -> JobCommands {
        use CommandKind::*;
        let is_ancestor = |path: &str| directory.list_ancestors().any(|ancestor| ancestor.path == path);
        let is_test = |command: &Command| command.kind >= IsolatedTest && command.uses_toolchain(toolchain);
        let is_own_test = |command: &Command| is_test(command) && command.directory == directory.path;
        let test_index = self.commands.iter().position(is_own_test);
        let test_index = test_index
            .or_else(|| self.commands.iter().position(|command| is_test(command) && is_ancestor(&command.directory)));
        let (earlier, later) = self.commands.split_at(test_index.unwrap_or(self.commands.len()));
        // One job may test several packages. The steps in another tested package's directory are that package's.
        let is_other_package = |path: &str| !is_ancestor(path) && self.list_tests().any(|test| test.directory == path);
        let earlier = Vec::from_iter(earlier.iter().filter(|command| !is_other_package(&command.directory)));

        let is_isolated = later.first().is_some_and(|test| test.kind == IsolatedTest);
        let is_node = toolchain.get_definition().get_runtime_name() == "node";
        let is_setup = |command: &Command| match command.kind {
            Install | Generate => true,
            InstallExtra => !is_isolated,
            // Tests in another language need the bundle's files, but do not test its source.
            BuildAssets => !is_node,
            _ => false,
        };
        let last_setup_index = earlier.iter().rposition(|command| is_setup(command));
        let mut commands = JobCommands { origin: self.origin.clone(), ..JobCommands::default() };
        let mut prepare_steps = Vec::new();
        for (index, command) in earlier.iter().enumerate() {
            let text = directory.wrap_command(&command.directory, &command.text);
            match command.kind {
                _ if is_setup(command) || (command.kind == FileOperation && Some(index) < last_setup_index) => {
                    commands.setup_steps.push((command.directory.clone(), command.text.clone()));
                }
                Migrate | FileOperation => prepare_steps.push(text),
                // It may need a network or a program of the CI runner. If the tests need its result, they say so.
                Unknown => prepare_steps.push(format!("({text} || true)")),
                Build => commands.build_steps.push(text),
                _ => continue,
            }
            commands.installs_dependencies |= command.kind == Install && command.uses_toolchain(toolchain);
            commands.env_vars.extend(command.env_vars.clone());
        }
        commands
            .env_vars
            .extend(later.first().or(earlier.last().copied()).into_iter().flat_map(|test| test.env_vars.clone()));

        let mut tests = Vec::from_iter(
            later.iter().filter(|command| is_own_test(command) && command.kind == Test).map(|test| test.text.as_str()),
        );
        tests.dedup();
        commands.test =
            (!tests.is_empty()).then(|| Declared::new(commands.prefix_build_steps(&tests.join("; ")), &self.origin));
        commands.prepare = (!prepare_steps.is_empty()).then(|| Declared::new(prepare_steps.join(" && "), &self.origin));
        commands
    }

    /// A variable whose value is a secret gets the value of the example env file, if that has one.
    pub fn get_runtime(&self, directory: &Directory, commands: &JobCommands) -> Runtime {
        let mut runtime = self.runtime.clone();
        let mut examples = env_files::read_example_env(directory, "");
        for (name, value) in &commands.env_vars {
            let value = if value.contains(SECRET_MARKER) {
                examples.remove(name)
            } else {
                Some(Declared::new(value, &self.origin))
            };
            runtime.env_vars.extend(value.map(|value| (name.clone(), value)));
        }
        // These describe the CI runner, or would change where the sandbox's tools install and look.
        let runner_setting = pattern!(
            r"^(CI|(FORCE|PY)_COLORS?|CARGO_(TERM_COLOR|HOME)|RUSTC_WRAPPER|GIT(HUB)?_.*|COMPOSE_.*|DOCKER_.*|UV_(PYTHON|SYSTEM_PYTHON|CACHE_DIR|LOCKED)|PIP_CACHE_DIR|GOPATH|(?i:(https?|no)_proxy))$"
        );
        runtime
            .env_vars
            .retain(|name, value| env_files::is_settable(name, &value.value) && !runner_setting.is_match(name));
        service_urls::complete_services(&mut runtime, commands.prepare.as_ref().map_or("", |prepare| &prepare.value));
        runtime
    }
}
