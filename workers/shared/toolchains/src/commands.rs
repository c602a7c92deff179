//! Determines what a shell command is for, by looking through wrappers, scripts and Makefiles.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::shell::{Statement, parse_script};
use crate::{Directory, TOOLCHAINS, Toolchain, make, pattern};

const MAX_SCRIPT_DEPTH: usize = 6;
const MAX_EXPANDED_SCRIPTS: usize = 100;

/// In ascending priority: a statement with several commands has the greatest of their kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandKind {
    /// Has no effect that a test could need, such as `echo` or a coverage upload.
    Ignored,
    FileOperation,
    /// Installs a package manager, which the environment's tools provide instead.
    InstallTool,
    SystemPackages,
    /// Needs a network, root or a container engine.
    External,
    StartService,
    /// A linter, formatter or type checker.
    Check,
    Unknown,
    /// Generates code from a schema, and may download its generator.
    Generate,
    /// Compiles source that the tests may load.
    Build,
    /// Bundles an application's front end.
    BuildAssets,
    /// Installs packages that no manifest lists.
    InstallExtra,
    Install,
    Migrate,
    BrowserTest,
    /// Runs tests in environments that it installs itself, as tox does.
    IsolatedTest,
    Test,
}

const GENERIC_WRAPPER: &str = r"(sudo( -u \S+| -\S+)*|env|time|exec|timeout \S+|xvfb-run( -\S+)*|\w+=\S*) ";

const GENERIC_COMMANDS: &[(CommandKind, &str)] = &[
    (CommandKind::Ignored, r"\S+ (--version|-v|-V|version)$"),
    (CommandKind::FileOperation, r"(mkdir|cp|mv|rm|ln|touch|chmod|sed|echo|printf|cat|tee|find|xargs)( |$)"),
    (
        CommandKind::Ignored,
        r"(:|true|false|\[|test|exit|set|export|unset|source|\.|cd|pushd|popd|ls|pwd|which|date|sleep|printenv|env|df|free|nproc|grep|head|tail|wc|git|pg_isready|mysqladmin|redis-cli|nc|wait-for\S*|dockerize|codecov|coveralls)( |$)",
    ),
    (CommandKind::SystemPackages, r"(apt|apt-get|apk|dnf|yum|brew|add-apt-repository|docker-php-ext-\w+|pecl) "),
    (
        CommandKind::StartService,
        r"docker[ -]compose .*\b(up|start|run .*(-d|--detach))\b|docker run .*(-d\w*|--detach)\b",
    ),
    (CommandKind::StartService, r"systemctl (re)?start |service \S+ (re)?start|/etc/init\.d/\S+ start"),
    (CommandKind::StartService, r"supabase (db )?start|redis-server|mongod |pg_ctlcluster "),
    (
        CommandKind::External,
        r"(docker|docker-compose|podman|curl|wget|gh|aws|gcloud|az|kubectl|helm|ssh|supabase|systemctl|service|sysctl|pre-commit|prek)( |$)",
    ),
    (CommandKind::Migrate, r"(psql|createdb|createuser|dropdb|mysql|sqlite3|dbmate|goose|migrate|flyway|atlas) "),
    (CommandKind::Check, r"shellcheck "),
];

struct Classifier {
    patterns: RegexSet,
    /// The kind and the index in `TOOLCHAINS` for each of `patterns`.
    rules: Vec<(CommandKind, Option<usize>)>,
    wrapper: Regex,
}

static CLASSIFIER: LazyLock<Classifier> = LazyLock::new(|| {
    let mut rules = vec![(GENERIC_COMMANDS[0], None)];
    let mut wrappers = vec![GENERIC_WRAPPER];
    for (index, definition) in crate::list_definitions().enumerate() {
        rules.extend(definition.commands.iter().map(|rule| (*rule, Some(index))));
        wrappers.extend((!definition.command_wrapper.is_empty()).then_some(definition.command_wrapper));
    }
    rules.extend(GENERIC_COMMANDS[1..].iter().map(|rule| (*rule, None)));
    let patterns = rules.iter().map(|((_, pattern), _)| format!("^(?:{pattern})"));
    Classifier {
        patterns: RegexSetBuilder::new(patterns).unicode(false).build().expect("valid command patterns"),
        rules: rules.iter().map(|((kind, _), toolchain)| (*kind, *toolchain)).collect(),
        wrapper: RegexBuilder::new(&format!("^(?:{})", wrappers.join("|")))
            .unicode(false)
            .build()
            .expect("valid wrappers"),
    }
});

/// A command that is not a script of the repository.
#[derive(Clone)]
pub struct Invocation {
    pub kind: CommandKind,
    pub toolchain: Option<&'static dyn Toolchain>,
    /// Without wrappers.
    pub words: Vec<String>,
}

/// All that a piece of shell text runs.
#[derive(Default)]
pub struct Expansion {
    pub invocations: Vec<Invocation>,
    /// The names of all programs, including wrappers.
    pub programs: BTreeSet<String>,
    /// The repository paths of the shell scripts that were expanded.
    pub scripts: BTreeSet<String>,
    /// The repository paths of all files that a word names.
    pub named_files: BTreeSet<String>,
    script_count: usize,
}

impl Expansion {
    pub fn from_script(directory: &Directory, script: &str) -> Self {
        let mut expansion = Self::default();
        expansion.add_script(directory.clone(), script, 0);
        expansion
    }

    pub fn from_statement(directory: &Directory, statement: &Statement) -> Self {
        let mut expansion = Self::default();
        expansion.add_statement(&mut directory.clone(), statement, 0);
        expansion
    }

    pub fn get_kind(&self) -> CommandKind {
        self.invocations.iter().map(|invocation| invocation.kind).max().unwrap_or(CommandKind::Ignored)
    }

    pub fn has_kind(&self, kind: CommandKind) -> bool {
        self.invocations.iter().any(|invocation| invocation.kind == kind)
    }

    /// Returns the toolchain of the first invocation that has the greatest kind.
    pub fn get_toolchain(&self) -> Option<&'static dyn Toolchain> {
        let kind = self.get_kind();
        self.invocations.iter().filter(|invocation| invocation.kind == kind).find_map(|invocation| invocation.toolchain)
    }

    fn add_script(&mut self, mut directory: Directory, script: &str, depth: usize) {
        self.script_count += 1;
        match parse_script(script) {
            Ok(statements) if depth <= MAX_SCRIPT_DEPTH && self.script_count <= MAX_EXPANDED_SCRIPTS => {
                statements.iter().for_each(|statement| self.add_statement(&mut directory, statement, depth));
            }
            _ => self.invocations.push(Invocation { kind: CommandKind::Unknown, toolchain: None, words: Vec::new() }),
        }
    }

    fn add_statement(&mut self, outer_directory: &mut Directory, statement: &Statement, depth: usize) {
        let mut directory = outer_directory.clone();
        for words in &statement.commands {
            if let [program, path] = &words[..]
                && program == "cd"
            {
                directory = directory.get_subdirectory(path);
            }
            self.add_command(&directory, words, depth);
        }
        let redirected_files = pattern!(r"< *([^\s<;)]+)").captures_iter(&statement.text);
        let redirected_files = redirected_files.filter(|captures| directory.has_file(&captures[1]));
        self.named_files.extend(redirected_files.map(|captures| directory.resolve_path(&captures[1])));
        if statement.is_simple {
            *outer_directory = directory;
        }
    }

    fn add_command(&mut self, directory: &Directory, words: &[String], depth: usize) {
        let paths = words.iter().map(|word| word.rsplit('=').next().unwrap_or(word));
        self.named_files.extend(paths.filter(|path| directory.has_file(path)).map(|path| directory.resolve_path(path)));
        for (start, _) in words.iter().filter_map(|word| word.split_once('*')).filter(|(start, _)| start.contains('/'))
        {
            let matching = directory.list_files().filter(|path| path.starts_with(start.trim_start_matches("./")));
            self.named_files.extend(matching.map(|path| directory.resolve_path(path)));
        }
        let mut words = words;
        loop {
            self.programs.extend(words.first().map(|program| get_program_name(program).into()));
            if let Some(script) = find_script(directory, words) {
                self.scripts.extend(script.path);
                return self.add_script(script.directory, &script.text, depth + 1);
            }
            match strip_wrapper(words) {
                Some(inner_words) => words = inner_words,
                None => break,
            }
        }
        let rule = CLASSIFIER.patterns.matches(format_line(words).as_bytes()).iter().next();
        let (kind, toolchain) = rule.map_or((CommandKind::Unknown, None), |index| CLASSIFIER.rules[index]);
        self.invocations.push(Invocation {
            kind,
            toolchain: toolchain.map(|index| TOOLCHAINS[index]),
            words: words.into(),
        });
    }
}

pub struct Script<'a> {
    /// Its working directory.
    pub directory: Directory<'a>,
    pub text: String,
    /// `None` for a script inside a manifest or a Makefile.
    pub path: Option<String>,
}

/// Returns the script that `words` runs, behind any wrappers.
pub fn find_wrapped_script<'a>(directory: &Directory<'a>, words: &[String]) -> Option<Script<'a>> {
    std::iter::successors(Some(words), |words| strip_wrapper(words)).find_map(|words| find_script(directory, words))
}

fn find_script<'a>(directory: &Directory<'a>, words: &[String]) -> Option<Script<'a>> {
    let create_script = |(directory, text)| Script { directory, text, path: None };
    let read_script = |path: &String| Script {
        directory: directory.clone(),
        text: directory.read_text(path).into(),
        path: Some(directory.resolve_path(path)),
    };
    let has_shell_shebang = |path: &str| pattern!(r"^#!.*[/ ](ba)?sh(?-u:\b)").is_match(directory.read_text(path));
    let is_build_wrapper = |path: &str| ["mvnw", "gradlew"].contains(&get_program_name(path));
    match words {
        [shell, flag, text, ..] if is_shell(shell) && pattern!(r"^-[a-z]*c$").is_match(flag) => {
            Some(create_script((directory.clone(), text.clone())))
        }
        [shell, arguments @ ..] if is_shell(shell) => {
            let path = arguments.iter().find(|word| !word.starts_with('-'))?;
            match is_build_wrapper(path) {
                true => Some(create_script((directory.clone(), crate::shell::join_words(arguments)))),
                false => directory.has_file(path).then(|| read_script(path)),
            }
        }
        [program, arguments @ ..] if program == "make" => make::find_recipe(directory, arguments).map(create_script),
        [path, ..] if path.contains('/') && !is_build_wrapper(path) && has_shell_shebang(path) => {
            Some(read_script(path))
        }
        _ => TOOLCHAINS.iter().find_map(|toolchain| toolchain.find_script(directory, words)).map(create_script),
    }
}

fn is_shell(program: &str) -> bool {
    matches!(get_program_name(program), "sh" | "bash")
}

fn get_program_name(word: &str) -> &str {
    crate::paths::file_name(word)
}

/// Joins `words` with single spaces, so that a match's number of spaces is its number of words.
fn format_line(words: &[String]) -> String {
    let Some((program, arguments)) = words.split_first() else { return String::new() };
    let is_path = !program.contains('=') && !program.starts_with("/etc/");
    let program = if is_path { get_program_name(program) } else { program };
    let words = [program].into_iter().chain(arguments.iter().map(String::as_str));
    Vec::from_iter(words.map(|word| word.replace(char::is_whitespace, "_"))).join(" ")
}

fn strip_wrapper(words: &[String]) -> Option<&[String]> {
    let line = format_line(words);
    let word_count = CLASSIFIER.wrapper.find(line.as_bytes())?.as_bytes().iter().filter(|byte| **byte == b' ').count();
    words.get(word_count..).filter(|rest| word_count > 0 && rest.first().is_some_and(|word| !word.starts_with('-')))
}

/// Removes each flag that matches the regular expression `flags`, which must include the flag's value.
pub fn remove_flags(command: &str, flags: &str) -> String {
    let flag = regex::Regex::new(&format!(" (?:{flags})( |$)")).expect("a valid flag pattern");
    let mut command = command.to_owned();
    while flag.is_match(&command) {
        command = flag.replace(&command, |captures: &regex::Captures| captures[captures.len() - 1].to_owned()).into();
    }
    command.trim_end().trim_end_matches(" --").into()
}
