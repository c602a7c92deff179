//! A CI job, reduced to its tools, its services and its classified commands.

use std::collections::BTreeMap;

use roost_events::job::ServiceKind;

use crate::commands::{Expansion, Invocation, find_wrapped_script};
use crate::detect::compose::{Project, list_default_files};
use crate::detect::images::{Container, create_service, find_image_tool};
use crate::detect::package::Runtime;
use crate::detect::service_urls::find_supabase;
use crate::shell::{Statement, join_words, make_portable, parse_script};
use crate::{CommandKind, Declared, Directory, Toolchain, find_tool, find_version_number, paths, pattern, services};

/// Stands for a `secrets.*` expression in text whose other expressions have been replaced.
pub const SECRET_MARKER: &str = "ROOST_UNRESOLVED_SECRET";
const MAX_INLINE_DEPTH: usize = 4;
const MAX_COMMANDS: usize = 500;

pub type EnvVars = BTreeMap<String, String>;

#[derive(Default)]
pub struct Job {
    /// The file's name with the job's id and display name, for ranking.
    pub name: String,
    pub origin: String,
    /// True if only schedules, tags or people trigger it.
    pub is_occasional: bool,
    pub tools: BTreeMap<String, String>,
    pub system_packages: Vec<String>,
    /// Its services, and the environment variables of a Compose service in which its tests run.
    pub runtime: Runtime,
    pub commands: Vec<Command>,
    pub warnings: Vec<String>,
    /// What earlier steps wrote to `$GITHUB_ENV`.
    exported_env_vars: EnvVars,
}

pub struct Command {
    pub directory: String,
    /// Adapted to a sandbox.
    pub text: String,
    pub kind: CommandKind,
    pub toolchain: Option<&'static dyn Toolchain>,
    pub env_vars: EnvVars,
    /// The names of the linters and type checkers that it runs.
    pub checkers: Vec<String>,
}

impl Command {
    pub fn uses_toolchain(&self, toolchain: &dyn Toolchain) -> bool {
        let get_name = |toolchain: &dyn Toolchain| toolchain.get_definition().get_runtime_name();
        self.toolchain.map(get_name) == Some(get_name(toolchain))
    }
}

/// The state of the shell that runs one step.
#[derive(Clone)]
struct Shell<'a> {
    directory: Directory<'a>,
    env_vars: EnvVars,
    depth: usize,
    /// True after a download that was left out. The step's later file operations would fail without it.
    lacks_download: bool,
}

impl Job {
    pub fn new(path: &str, id: &str, display_name: &str) -> Self {
        let name = format!("{} {id} {display_name}", paths::file_name(path));
        Self { name, origin: format!("{path}, job {id}"), ..Self::default() }
    }

    pub fn is_for_changes(&self) -> bool {
        !self.is_occasional
    }

    pub fn has_browser_tests(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.kind == CommandKind::BrowserTest || command.text.contains("playwright install"))
    }

    pub fn list_tests(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter().filter(|command| command.kind >= CommandKind::IsolatedTest)
    }

    /// Records the tool that the job's own container image provides.
    pub fn set_image(&mut self, image: &str) {
        self.tools.extend(find_image_tool(image).map(|(tool, version)| (tool.name.into(), version)));
    }

    pub fn add_container(&mut self, container: &Container) {
        match container.create_service() {
            Ok(service) => self.runtime.services.push(Declared::new(service, &self.origin)),
            Err(error) => self.warnings.push(format!("{error} ({}), so the tests run without it.", self.origin)),
        }
    }

    pub fn add_script(&mut self, directory: &Directory, script: &str, env_vars: &EnvVars) {
        let env_vars = self.exported_env_vars.clone().into_iter().chain(env_vars.clone()).collect();
        self.add_statements(Shell { directory: directory.clone(), env_vars, depth: 0, lacks_download: false }, script);
    }

    fn add_statements(&mut self, mut shell: Shell, script: &str) {
        match parse_script(script) {
            Ok(statements) => {
                statements.iter().take(MAX_COMMANDS).for_each(|statement| self.add_statement(&mut shell, statement))
            }
            Err(error) => self
                .warnings
                .push(format!("A step of {} was left out, because its script cannot be read: {error}.", self.origin)),
        }
    }

    fn add_statement(&mut self, shell: &mut Shell, statement: &Statement) {
        let words = statement.commands.first().map_or(&[][..], Vec::as_slice);
        let parse_assignment =
            |text: &String| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        let expand = |(name, value): (String, String)| {
            let mut known = shell.env_vars.clone();
            known.extend(
                ["PWD", "GITHUB_WORKSPACE", "CI_PROJECT_DIR"].map(|name| (name.into(), crate::WORK_DIRECTORY.into())),
            );
            (!value.contains("$(") && !value.contains('`'))
                .then(|| (name, crate::detect::env_files::expand_variables(&value, &known)))
        };
        match words {
            _ if self.commands.len() >= MAX_COMMANDS => {}
            [program, path] if statement.is_simple && ["cd", "pushd"].contains(&program.as_str()) => {
                shell.directory = shell.directory.get_subdirectory(path);
            }
            [program, assignments @ ..] if statement.is_simple && program == "export" => {
                let assignments = Vec::from_iter(assignments.iter().filter_map(parse_assignment).filter_map(expand));
                shell.env_vars.extend(assignments);
            }
            [_, assignment] if statement.is_simple && statement.text.contains("GITHUB_ENV") => {
                self.exported_env_vars.extend(parse_assignment(assignment).and_then(expand));
            }
            _ if pattern!(r"GITHUB_(ENV|OUTPUT|PATH|STEP_SUMMARY|EVENT_PATH)").is_match(&statement.text) => {}
            _ => self.classify_statement(shell, statement, words),
        }
    }

    fn classify_statement(&mut self, shell: &mut Shell, statement: &Statement, words: &[String]) {
        use CommandKind::*;
        let expansion = Expansion::from_statement(&shell.directory, statement);
        let inner_shell = Shell { depth: shell.depth + 1, ..shell.clone() };
        let can_inline = statement.is_simple && shell.depth < MAX_INLINE_DEPTH;
        if can_inline && let Some(inner_words) = self.unwrap_compose_command(shell, words) {
            return self.add_statements(inner_shell, &join_words(inner_words));
        }
        // A script that mixes phases is taken apart, because each phase runs in another sandbox.
        let kind = expansion.get_kind();
        let mixes_phases =
            [SystemPackages, External, StartService, InstallTool].iter().any(|other| expansion.has_kind(*other))
                || (kind > Install && (expansion.has_kind(Install) || expansion.has_kind(InstallExtra)))
                || (kind == Test && expansion.has_kind(BrowserTest));
        let has_unwanted_flags = |invocation: &Invocation| {
            let text = join_words(&invocation.words);
            invocation.kind == Test
                && invocation
                    .toolchain
                    .is_some_and(|toolchain| toolchain.adapt_command(&shell.directory, Test, &text) != text)
        };
        let needs_adaptation = words.first().is_some_and(|program| program == "make")
            && expansion.invocations.iter().any(has_unwanted_flags);
        if can_inline
            && (mixes_phases || needs_adaptation)
            && let Some(script) = find_wrapped_script(&shell.directory, words)
        {
            return self.add_statements(Shell { directory: script.directory, ..inner_shell }, &script.text);
        }

        for invocation in &expansion.invocations {
            match invocation.kind {
                SystemPackages => self.system_packages.extend(invocation.words.clone()),
                StartService => self.add_started_service(shell, &invocation.words),
                InstallTool | Ignored => {
                    self.tools.extend(invocation.words.iter().filter_map(|word| parse_tool_pin(word)))
                }
                _ => {}
            }
        }
        let only_prints = kind == FileOperation && pattern!("^(echo|printf|cat|find) [^>]*$").is_match(&statement.text);
        shell.lacks_download |= ["curl", "wget"].iter().any(|program| expansion.programs.contains(*program));
        let needs_download = (shell.lacks_download && kind == FileOperation)
            || ((shell.lacks_download || expansion.has_kind(External)) && kind == Unknown);
        if statement.is_background || only_prints || needs_download {
            return;
        }
        if statement.text.contains(SECRET_MARKER) && kind != Test {
            let program = words.first().map_or("", String::as_str);
            let warning = format!("The `{program}` command of {} needs a secret, so it was left out.", self.origin);
            return self.warnings.extend((kind >= Unknown || kind == FileOperation).then_some(warning));
        }
        let (toolchain, text) = (expansion.get_toolchain(), statement.text.replace(SECRET_MARKER, ""));
        let text = make_portable(&pattern!(r"^sudo( -u \S+| -\S+)* ").replace(&text, ""));
        let checkers = expansion.invocations.iter().filter(|invocation| invocation.kind == Check);
        self.commands.push(Command {
            directory: shell.directory.path.clone(),
            text: toolchain.map_or(text.clone(), |toolchain| toolchain.adapt_command(&shell.directory, kind, &text)),
            kind,
            toolchain,
            env_vars: shell.env_vars.clone(),
            checkers: checkers.map(|checker| paths::file_name(&checker.words[0]).into()).collect(),
        });
    }

    /// For `docker compose run web pytest`, takes on the service's dependencies and environment, and returns `pytest`.
    fn unwrap_compose_command<'w>(&mut self, shell: &Shell, words: &'w [String]) -> Option<&'w [String]> {
        pattern!(r"^docker[ -]compose ").is_match(&words.join(" ")).then_some(())?;
        let mut arguments = &words[words.iter().position(|word| word == "run" || word == "exec")? + 1..];
        while let [flag, rest @ ..] = arguments
            && flag.starts_with('-')
        {
            let has_value =
                ["-e", "--env", "-u", "--user", "-w", "--workdir", "-p", "--name", "-v"].contains(&flag.as_str());
            arguments = rest.get(usize::from(has_value)..)?;
        }
        let (service_name, inner_words) = arguments.split_first().filter(|(_, inner_words)| !inner_words.is_empty())?;
        let project = self.read_compose_project(shell, words)?;
        project.add_services(std::slice::from_ref(service_name), &mut self.runtime, &mut self.warnings);
        project.add_env_vars(service_name, &mut self.runtime);
        Some(inner_words)
    }

    fn read_compose_project(&mut self, shell: &Shell, words: &[String]) -> Option<Project> {
        let flagged = words.array_windows().filter(|[flag, _]| flag == "-f" || flag == "--file").map(|[_, path]| path);
        let mut paths = Vec::from_iter(
            flagged.chain(shell.env_vars.get("COMPOSE_FILE")).map(|path| shell.directory.resolve_path(path)),
        );
        if paths.is_empty() {
            paths = shell
                .directory
                .list_ancestors()
                .map(|ancestor| list_default_files(&ancestor))
                .find(|paths| !paths.is_empty())?;
        }
        Project::read(&shell.directory, &paths, &shell.env_vars)
            .map_err(|error| self.warnings.push(format!("{error:#}.")))
            .ok()
    }

    fn add_started_service(&mut self, shell: &Shell, words: &[String]) {
        let line = words.join(" ");
        let list_values = |flags: [&'static str; 2]| {
            words
                .array_windows()
                .filter(move |[flag, _]| flags.contains(&flag.as_str()))
                .map(|[_, value]| value.clone())
        };
        if pattern!("^docker[ -]compose").is_match(&line) {
            if let Some(project) = self.read_compose_project(shell, words) {
                project.add_services(words, &mut self.runtime, &mut self.warnings);
            }
        } else if line.starts_with("docker run") {
            let is_image = |[previous, word]: &&[String; 2]| {
                !word.starts_with('-')
                    && !pattern!("^(-[epv]|--(env|publish|name|volume|network|health-[a-z]+))$").is_match(previous)
            };
            let env_vars = list_values(["-e", "--env"])
                .filter_map(|entry| entry.split_once('=').map(|(name, value)| (name.into(), value.into())));
            self.add_container(&Container {
                image: words[1..].array_windows().find(is_image).map(|[_, image]| image.clone()).unwrap_or_default(),
                env_vars: env_vars.collect(),
                ports: list_values(["-p", "--publish"]).collect(),
                ..Container::default()
            });
        } else if let Some(kind) = services::find_kind(&line) {
            let service = match kind {
                ServiceKind::Supabase => find_supabase(&shell.directory),
                // The server that GitHub's runners have installed.
                ServiceKind::Mysql => {
                    let service =
                        roost_events::job::Service { password: Some("root".into()), ..create_service(kind, "8.0") };
                    Some(Declared::new(service, &self.origin))
                }
                _ => Some(Declared::new(create_service(kind, ""), &self.origin)),
            };
            self.runtime.services.extend(service);
        }
    }
}

/// Reads `pnpm@9` and `poetry==1.8.3`.
fn parse_tool_pin(word: &str) -> Option<(String, String)> {
    let (name, version) = word.split_once("==").or(word.split_once('@'))?;
    Some((find_tool(name)?.name.into(), find_version_number(version)?.into()))
}
