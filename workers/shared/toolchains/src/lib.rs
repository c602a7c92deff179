//! Everything that Nightroost knows about programming languages, and the detection of a repository's environment.
//!
//! Nothing here does I/O or runs repository code. To add a language, implement [`Toolchain`] in `languages/`, and list
//! it in [`TOOLCHAINS`].

mod commands;
mod definition;
pub mod detect;
pub mod diagnosis;
mod files;
pub mod host;
mod languages;
pub mod libraries;
mod make;
pub mod paths;
mod policy_text;
pub mod results;
pub mod services;
mod shell;
mod version;

use roost_events::job::Service;

pub use commands::CommandKind;
pub use definition::{Definition, HostDirectory, HostProgram, ToolDefinition, ToolSource};
pub use files::{Declared, Directory, RepositoryFiles};
pub use policy_text::render_policy;
use results::Results;
pub use shell::quote_word;
pub use version::{VersionRequirement, find_version_number};

/// In order of priority: a directory belongs to the first toolchain that finds a test command in it.
pub static TOOLCHAINS: &[&dyn Toolchain] = &[
    &languages::php::Php,
    &languages::ruby::Ruby,
    &languages::jvm::Jvm,
    &languages::rust::Rust,
    &languages::go::Go,
    &languages::python::Python,
    &languages::node::Node,
];

/// The repository's root directory inside a sandbox.
pub const WORK_DIRECTORY: &str = "/sandbox/work";

/// A language, with its package managers and test runners.
pub trait Toolchain: Sync {
    fn get_definition(&self) -> &'static Definition;

    /// Returns the conventional test command, if `directory` is a project of this language that has tests.
    fn detect_test_command(&self, directory: &Directory) -> Option<Declared>;

    /// Returns the command that installs what `test_command` needs. It runs in `directory`.
    fn detect_setup(&self, directory: &Directory, test_command: &str) -> Option<Declared>;

    /// Returns the path of the workspace that `directory` is a member of, and the command that installs all members.
    fn detect_workspace_setup(&self, _directory: &Directory) -> Option<(String, String)> {
        None
    }

    /// Returns the command that migrates `services`, for a repository whose CI does not show one.
    fn detect_prepare(&self, _directory: &Directory, _services: &[Service]) -> Option<Declared> {
        None
    }

    /// Returns the version requirement for `tool` in the manifests of `directory`.
    fn detect_tool_version(&self, _directory: &Directory, _tool: &str) -> Option<Declared> {
        None
    }

    /// Returns the directories of the members, if `directory` is the root of a workspace whose members are tested apart.
    fn find_workspace_members(&self, _directory: &Directory) -> Vec<String> {
        Vec::new()
    }

    /// Returns the directory and the shell text of the manifest script that `words` runs, as in `npm run build`.
    fn find_script<'a>(&self, _directory: &Directory<'a>, _words: &[String]) -> Option<(Directory<'a>, String)> {
        None
    }

    /// Rewrites a command of CI for a sandbox. For example, it removes flags for coverage and sharding.
    fn adapt_command(&self, _directory: &Directory, _kind: CommandKind, command: &str) -> String {
        command.into()
    }

    /// Returns true if `install_command` also builds the package whose manifest has this name and text.
    fn builds_on_install(&self, _manifest_name: &str, _manifest: &str, _install_command: &str) -> bool {
        false
    }

    /// Returns a path for a new test that the language's runners collect.
    fn get_new_test_path(&self, names: &TestNames) -> String;

    /// Adds the results in `reports` and `output`. JUnit XML and TAP are read for every language already.
    fn read_results(&self, _reports: &[Vec<u8>], _output: &str, _results: &mut Results) {}
}

/// The parts from which the path of a new test is built. Each directory is empty or ends in a slash.
pub struct TestNames<'a> {
    pub source_directory: &'a str,
    pub source_stem: &'a str,
    pub test_directory: &'a str,
    /// All that follows the first dot in the name of an existing test, such as `spec.ts`.
    pub test_extension: &'a str,
    /// Distinguishes the tests of two fixes to one file.
    pub tag: &'a str,
}

pub fn list_definitions() -> impl Iterator<Item = &'static Definition> {
    TOOLCHAINS.iter().map(|toolchain| toolchain.get_definition())
}

/// Returns the definitions of all interpreters, package managers and servers.
pub fn list_tools() -> impl Iterator<Item = &'static ToolDefinition> {
    list_definitions().flat_map(|definition| definition.tools).chain(services::SERVER_TOOLS)
}

pub fn find_tool(name: &str) -> Option<&'static ToolDefinition> {
    list_tools().find(|tool| tool.name == name || tool.aliases.contains(&name))
}

/// Compiles a constant regular expression once.
#[macro_export]
macro_rules! pattern {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}
