//! Resolves the commands and the environment of one package.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use roost_config::{POLICY_PATH, PackagePolicy, Policy};
use roost_events::job::{Environment, Package, Service};

use super::ci::{self, Job, JobCommands};
use super::{cache_keys, compose, devcontainer, env_files, service_urls, tools};
use crate::commands::Expansion;
use crate::services::parse_service;
use crate::{CommandKind, Declared, Directory, TOOLCHAINS, Toolchain, paths, pattern};

pub struct Resolver<'a> {
    pub policy: &'a Policy,
    pub jobs: &'a [Job],
    /// If present, no package gets a detected `setup`.
    pub shared_setup: Option<String>,
    /// The detected set-up steps that run outside their package's directory, each once.
    pub workspace_steps: Vec<String>,
    pub warnings: Vec<String>,
}

/// The services and environment variables that one source declares.
#[derive(Clone, Default)]
pub struct Runtime {
    pub services: Vec<Declared<Service>>,
    pub env_vars: BTreeMap<String, Declared>,
}

impl Resolver<'_> {
    /// The package's `test` is empty if none was found. An error describes an invalid value in the policy.
    pub fn resolve_package(&mut self, root: &Directory, policy: &PackagePolicy) -> Result<Package> {
        let directory = root.get_subdirectory(&policy.path);
        let toolchain = self.select_toolchain(&directory, policy.test.as_deref());
        let job = toolchain.and_then(|toolchain| ci::select_job(self.jobs, &directory, toolchain));
        self.warnings.extend(job.iter().flat_map(|job| job.warnings.clone()));
        let in_ci =
            job.zip(toolchain).map(|(job, toolchain)| job.extract_commands(&directory, toolchain)).unwrap_or_default();
        let from_policy =
            |command: &Option<String>| command.as_ref().map(|command| Declared::new(command, POLICY_PATH));

        let conventional_test = || {
            let test = toolchain?.detect_test_command(&directory)?;
            Some(Declared::new(in_ci.prefix_build_steps(&test.value), test.origin))
        };
        let test = from_policy(&policy.test).or(in_ci.test.clone()).or_else(conventional_test);
        let test_command = test.as_ref().map_or("", |test| &test.value);
        let setup = match (&policy.setup, &self.shared_setup, toolchain) {
            (None, None, Some(toolchain)) => self.detect_setup(&directory, toolchain, test_command, &in_ci),
            _ => from_policy(&policy.setup),
        };
        let setup_command = setup.as_ref().map_or("", |setup| &setup.value);

        let mut runtime = match job {
            Some(job) => job.get_runtime(&directory, &in_ci),
            None => self.detect_local_runtime(&directory, setup_command),
        };
        // A test command that starts its own server would find the port in use.
        if policy.test.as_ref().is_some_and(|test| pattern!("pg_ctl|redis-server|mysqld|mongod ").is_match(test)) {
            runtime.services.clear();
        }
        self.apply_policy(&mut runtime, policy)?;
        let services = Vec::from_iter(runtime.services.iter().map(|service| service.value.clone()));

        let shared_prepare = self.policy.prepare.as_ref().map(|command| directory.wrap_command("", command));
        let prepare = match Vec::from_iter(shared_prepare.into_iter().chain(policy.prepare.clone())) {
            given if !given.is_empty() => Some(Declared::new(given.join(" && "), POLICY_PATH)),
            _ if job.is_some() => in_ci.prepare.clone(),
            _ if policy.test.is_some() => None,
            _ => toolchain.and_then(|toolchain| toolchain.detect_prepare(&directory, &services)),
        };
        let prepare = prepare.filter(|prepare| !prepare.value.trim().is_empty());
        let prepare_command = prepare.as_ref().map(|prepare| prepare.value.clone());

        let shared_setup = self.shared_setup.clone().unwrap_or(self.workspace_steps.join("\n"));
        let own_commands = [setup_command, prepare_command.as_deref().unwrap_or_default(), test_command];
        let own_commands = own_commands.into_iter().chain(policy.checks.iter().map(String::as_str));
        let expansions = own_commands.map(|command| Expansion::from_script(&directory, command));
        let expansions = Vec::from_iter(expansions.chain([Expansion::from_script(root, &shared_setup)]));
        let sources = tools::ToolSources { directory: &directory, toolchain, job, all_jobs: self.jobs };
        let tools = sources.resolve_tools(&expansions, self.policy.tools.iter().chain(&policy.tools))?;

        let mut origins = BTreeMap::new();
        for (key, command) in [("setup", &setup), ("prepare", &prepare), ("test", &test)] {
            origins.extend(command.as_ref().map(|command| (key.to_owned(), command.origin.clone())));
        }
        for (table, values) in [("tools", &tools), ("env", &runtime.env_vars)] {
            origins.extend(values.iter().map(|(name, value)| (format!("{table}.{name}"), value.origin.clone())));
        }
        let service_origins = runtime.services.iter().enumerate();
        origins.extend(service_origins.map(|(index, service)| (format!("services.{index}"), service.origin.clone())));

        let get_values =
            |values: BTreeMap<String, Declared>| values.into_iter().map(|(name, value)| (name, value.value)).collect();
        let mut environment = Environment {
            tools: get_values(tools),
            env_vars: get_values(runtime.env_vars),
            services,
            prepare: prepare_command,
            ..Environment::default()
        };
        cache_keys::add_prepare_inputs(&directory, &mut environment);
        Ok(Package {
            path: policy.path.clone(),
            test_scripts: Expansion::from_script(&directory, test_command).scripts.into_iter().collect(),
            has_test_files: toolchain.is_some_and(|toolchain| has_test_cases(&directory, toolchain)),
            setup: setup.map(|setup| setup.value).filter(|setup| !setup.trim().is_empty()),
            test: test.map(|test| test.value).unwrap_or_default(),
            checks: policy.checks.clone(),
            depends_on: policy.depends_on.clone(),
            environment,
            origins,
        })
    }

    /// A given test command says which of several languages is meant.
    fn select_toolchain(&self, directory: &Directory, test_command: Option<&str>) -> Option<&'static dyn Toolchain> {
        let find_toolchain = |matches: &dyn Fn(&'static dyn Toolchain) -> bool| {
            TOOLCHAINS.iter().copied().find(|toolchain| matches(*toolchain))
        };
        let by_convention = || find_toolchain(&|toolchain| toolchain.detect_test_command(directory).is_some());
        let Some(test_command) = test_command else {
            return find_toolchain(&|toolchain| ci::has_tests(self.jobs, directory, toolchain)).or_else(by_convention);
        };
        let expansion = Expansion::from_script(directory, test_command);
        let is_used = |toolchain: &'static dyn Toolchain| {
            let mut programs = toolchain.get_definition().tools.iter().flat_map(|tool| tool.programs);
            programs.any(|program| expansion.programs.contains(*program))
        };
        let runs_script = !expansion.scripts.is_empty() || expansion.programs.contains("make");
        expansion.get_toolchain().or_else(|| find_toolchain(&is_used)).or_else(|| runs_script.then(by_convention)?)
    }

    fn detect_setup(
        &mut self,
        directory: &Directory,
        toolchain: &dyn Toolchain,
        test_command: &str,
        in_ci: &JobCommands,
    ) -> Option<Declared> {
        let (mut steps, mut origins) = (Vec::new(), Vec::new());
        // CI may leave the installation to an action or to the test command, and may not install the policy's runner.
        let get_runner = |command: &str| {
            let invocations = Expansion::from_script(directory, command).invocations;
            invocations
                .into_iter()
                .find(|invocation| invocation.kind == CommandKind::Test)
                .map(|test| test.words[0].clone())
        };
        let has_other_runner =
            in_ci.test.as_ref().is_some_and(|test| get_runner(&test.value) != get_runner(test_command));
        if !in_ci.installs_dependencies || has_other_runner {
            steps.extend(toolchain.detect_workspace_setup(directory));
            let own_setup = toolchain.detect_setup(directory, test_command);
            origins.extend(own_setup.as_ref().map(|setup| setup.origin.clone()));
            steps.extend(own_setup.map(|setup| (directory.path.clone(), setup.value)));
        }
        origins.extend((!in_ci.setup_steps.is_empty()).then(|| in_ci.origin.clone()));
        steps.extend(in_ci.setup_steps.clone());
        steps.dedup();

        let mut own_steps = Vec::new();
        for (path, command) in steps {
            if path != directory.path && directory.list_ancestors().any(|ancestor| ancestor.path == path) {
                let step = directory.files.get_directory("").wrap_command(&path, &command);
                if !self.workspace_steps.contains(&step) {
                    self.workspace_steps.push(step);
                }
            } else {
                own_steps.push(directory.wrap_command(&path, &command));
            }
        }
        (!own_steps.is_empty()).then(|| Declared::new(own_steps.join(" && "), origins.join(" and ")))
    }

    /// Without a CI test job, the tests need what a developer's machine has.
    fn detect_local_runtime(&mut self, directory: &Directory, setup_command: &str) -> Runtime {
        let mut runtime =
            Runtime { services: Vec::new(), env_vars: env_files::read_example_env(directory, setup_command) };
        runtime.env_vars.extend(devcontainer::read_env_vars(directory));
        match compose::find_project(directory) {
            Ok(project) => {
                project.into_iter().for_each(|project| project.add_to_runtime(&mut runtime, &mut self.warnings))
            }
            Err(error) => self.warnings.push(format!("{error:#}.")),
        }
        runtime.env_vars.retain(|name, value| env_files::is_usable_in_tests(directory, name, &value.value));
        service_urls::add_missing_services(directory, &mut runtime);
        service_urls::complete_services(&mut runtime, "");
        runtime
    }

    fn apply_policy(&self, runtime: &mut Runtime, policy: &PackagePolicy) -> Result<()> {
        if let Some(tables) = policy.services.as_ref().or(self.policy.services.as_ref()) {
            let services = tables.iter().map(|table| Ok(Declared::new(parse_service(&table.0)?, POLICY_PATH)));
            runtime.services = services.collect::<Result<_>>()?;
        }
        for (name, value) in self.policy.env.iter().chain(&policy.env) {
            ensure!(
                env_files::is_settable(name, &value.0),
                "[env] cannot set {name:?}: a name has only letters, digits and `_`, and is not PATH, HOME or ROOST_*"
            );
            runtime.env_vars.insert(name.clone(), Declared::new(&value.0, POLICY_PATH));
        }
        Ok(())
    }
}

/// Shared fixtures and helpers do not count, and neither does a `tests.py` that Django's `startapp` left empty.
fn has_test_cases(directory: &Directory, toolchain: &dyn Toolchain) -> bool {
    let extensions = toolchain.get_definition().source_extensions;
    let is_source = |path: &&str| path.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension));
    let is_case = |path: &&str| paths::is_test(path) && !paths::is_fixture(path) && !paths::steers_tests(path);
    let declaration = pattern!(r"def test|func Test|(?-u:\b)(it|test)[ (]+['\x22`]|#\[test|@Test|function test");
    directory
        .list_files()
        .filter(is_source)
        .filter(is_case)
        .take(20)
        .filter(|path| declaration.is_match(directory.read_text(path)))
        .count()
        > 0
}
