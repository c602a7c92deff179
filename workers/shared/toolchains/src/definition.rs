//! The constant facts about a language and its tools.

use crate::CommandKind;

pub struct Definition {
    /// The first is the language's interpreter or compiler.
    pub tools: &'static [ToolDefinition],
    pub source_extensions: &'static [&'static str],
    /// The names of the manifests that define a package.
    pub package_manifests: &'static [&'static str],
    /// The names of the files that mark a directory as a project of its own.
    pub lock_files: &'static [&'static str],
    /// Globs of the other files on which installation depends.
    pub installer_settings: &'static [&'static str],
    /// Globs of the files that decide how tests and checks run.
    pub runner_settings: &'static [&'static str],
    /// Patterns, as in `.gitignore`, of generated files that belong in no diff.
    pub generated_files: &'static [&'static str],
    /// Substrings of a stack frame's path that place it in a dependency.
    pub dependency_frame_markers: &'static [&'static str],
    /// A pattern for the start of a command that runs the rest of it, such as `bundle exec `.
    pub command_wrapper: &'static str,
    /// Patterns for the start of an unwrapped command. The first match applies.
    pub commands: &'static [(CommandKind, &'static str)],
    /// The hosts that set-up may always reach.
    pub registries: &'static [&'static str],
    /// The host's environment variables that name mirrors. Set-up gets them, and may reach their hosts.
    pub mirror_env_vars: &'static [&'static str],
    /// Directories of installed programs for `PATH`. A relative one applies to the package and its ancestors.
    pub program_directories: &'static [&'static str],
    /// For every command.
    pub env_vars: &'static [(&'static str, &'static str)],
    /// For every command that has no network.
    pub offline_env_vars: &'static [(&'static str, &'static str)],
    /// For every command that has a network. They override the repository's own. `{host}` and `{port}` stand for the
    /// address of the proxy.
    pub online_env_vars: &'static [(&'static str, &'static str)],
    /// The name and content of each file in `$ROOST_REPORTERS`, which is put first on `PATH` after `reporter_script`.
    pub reporter_files: &'static [(&'static str, &'static str)],
    /// Shell text that makes the language's runners write a result for each test into `$ROOST_REPORTS`.
    pub reporter_script: &'static str,
    pub host_directories: &'static [HostDirectory],
    pub host_programs: &'static [HostProgram],
    /// Globs below `/etc` of the configuration that the system's packages need. None may match a credential.
    pub host_configuration: &'static [&'static str],
}

impl Definition {
    pub const EMPTY: Self = Self {
        tools: &[],
        source_extensions: &[],
        package_manifests: &[],
        lock_files: &[],
        installer_settings: &[],
        runner_settings: &[],
        generated_files: &[],
        dependency_frame_markers: &[],
        command_wrapper: "",
        commands: &[],
        registries: &[],
        mirror_env_vars: &[],
        program_directories: &[],
        env_vars: &[],
        offline_env_vars: &[],
        online_env_vars: &[],
        reporter_files: &[],
        reporter_script: "",
        host_directories: &[],
        host_programs: &[],
        host_configuration: &[],
    };

    pub fn get_runtime_name(&self) -> &'static str {
        self.tools[0].name
    }
}

/// A version manager's directory that sandboxes see read-only.
pub struct HostDirectory {
    /// The environment variable that overrides `default`. Sandboxes get it too, unless `subdirectory` is set.
    pub env_var: Option<&'static str>,
    /// Relative to the home directory.
    pub default: &'static str,
    /// The part that is mounted, where the rest may contain credentials.
    pub subdirectory: Option<&'static str>,
}

/// A program that sandboxes see wherever the host's `PATH` has it.
pub struct HostProgram {
    pub name: &'static str,
    /// A path that distinguishes the program's own tree from a user's directory. `None` for a single file.
    pub tree_marker: Option<&'static str>,
}

/// An interpreter, compiler, package manager or server: a key of the policy's `[tools]`.
pub struct ToolDefinition {
    pub name: &'static str,
    /// Its names in `.tool-versions`, mise, container images and CI actions.
    pub aliases: &'static [&'static str],
    /// A command that runs one of these needs the tool.
    pub programs: &'static [&'static str],
    pub requires: Option<&'static str>,
    /// Files that contain only its version.
    pub version_files: &'static [&'static str],
    pub source: ToolSource,
    /// `{prefix}` stands for the installation's root directory, and `{version}` for its exact version.
    pub env_vars: &'static [(&'static str, &'static str)],
}

pub enum ToolSource {
    /// The host's installation if one has a matching version, and otherwise conda-forge's.
    HostOrConda {
        /// The first is the tool itself.
        packages: &'static [&'static str],
        /// Shell words for the directories that may contain the program. `$HOST_HOME` is the host's home directory.
        host_directories: &'static str,
        /// Shell text that prints the version of the program in the directory `$1`.
        version_command: &'static str,
        /// How many leading components of a version identify compatible releases.
        series_length: usize,
        /// The series that is preferred where a requirement allows several.
        default_series: Option<&'static str>,
    },
    /// Installed during set-up from its language's registry.
    Registry {
        /// Shell text that installs version `$2` into the directory `$1`. `$2` is empty for any version.
        install_script: &'static str,
    },
}

impl ToolDefinition {
    pub const fn new(name: &'static str, programs: &'static [&'static str], source: ToolSource) -> Self {
        Self { name, aliases: &[], programs, requires: None, version_files: &[], source, env_vars: &[] }
    }

    pub const fn with_runtime(self, runtime: &'static str) -> Self {
        Self { requires: Some(runtime), ..self }
    }
}
