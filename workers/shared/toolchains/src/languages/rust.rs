//! Rust: Cargo and its test harness.

use crate::CommandKind::*;
use crate::commands::remove_flags;
use crate::results::{Results, Status};
use crate::*;

pub struct Rust;

static DEFINITION: Definition = Definition {
    tools: &[ToolDefinition {
        version_files: &["rust-toolchain"],
        ..ToolDefinition::new(
            "rust",
            &["cargo", "rustc"],
            ToolSource::HostOrConda {
                packages: &["rust"],
                // A toolchain's own directory bypasses rustup, which would try to install what `rust-toolchain.toml` names.
                host_directories: r#"$(rustc --print sysroot)/bin $(ls -dvr "$RUSTUP_HOME"/toolchains/*/bin)"#,
                version_command: r#"test -x "$1/cargo" && "$1/rustc" --version"#,
                series_length: 2,
                default_series: None,
            },
        )
    }],
    source_extensions: &["rs"],
    package_manifests: &["Cargo.toml"],
    lock_files: &["Cargo.lock"],
    installer_settings: &["{rust-toolchain*,.cargo/*}"],
    runner_settings: &["{build.rs,.config/nextest.toml,clippy.toml,.clippy.toml}"],
    generated_files: &["/target/"],
    dependency_frame_markers: &[".cargo"],
    commands: &[
        (Ignored, r"cargo( \+\S+)? (miri|install|binstall|doc|audit|deny|bench|publish|fetch|build|update)|rustup "),
        (Install, r"cargo( \+\S+)? test .*--no-run"),
        (Test, r"cargo( \+\S+)? (test|t|nextest run|tarpaulin|llvm-cov( nextest)?)( -|$| [^rc])"),
        (Check, r"cargo( \+\S+)? (clippy|check|fmt .*--check)"),
        (Migrate, r"(cargo )?sqlx (migrate|database) |diesel (migration|setup)"),
    ],
    registries: &["index.crates.io", "static.crates.io"],
    program_directories: &["/sandbox/home/.cargo/bin"],
    // Before 1.70 the default index is a git repository on GitHub.
    env_vars: &[("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse")],
    offline_env_vars: &[("CARGO_NET_OFFLINE", "true")],
    reporter_files: &[("cargo", include_str!("../../reporters/cargo"))],
    host_directories: &[
        HostDirectory { env_var: Some("RUSTUP_HOME"), default: ".rustup", subdirectory: None },
        HostDirectory { env_var: Some("CARGO_HOME"), default: ".cargo", subdirectory: Some("bin") },
    ],
    ..Definition::EMPTY
};

impl Toolchain for Rust {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let is_python_extension = directory.has_file("uv.lock") && super::has_test_files(directory, ".py");
        (directory.has_file("Cargo.toml") && !is_python_extension)
            .then(|| directory.declare_value("cargo test --offline", "Cargo.toml"))
    }

    /// Compiles the tests once, so that later runs compile only the workspace's own crates.
    fn detect_setup(&self, directory: &Directory, test_command: &str) -> Option<Declared> {
        let command = format!("cargo test --no-run{}", get_build_flags(test_command));
        directory.has_file("Cargo.toml").then(|| directory.declare_value(command, "Cargo.toml"))
    }

    fn detect_tool_version(&self, directory: &Directory, _tool: &str) -> Option<Declared> {
        if let Some(channel) = directory.read_toml("rust-toolchain.toml")["toolchain"]["channel"].as_str() {
            return Some(directory.declare_value(channel, "rust-toolchain.toml"));
        }
        // Rust 1.80 changed type inference, so these releases of a widely used crate no longer compile.
        if pattern!(r#"name = "time"\nversion = "0\.3\.([12][0-9]|3[0-4])""#)
            .is_match(directory.read_text("Cargo.lock"))
        {
            return Some(directory.declare_value("1.79", "Cargo.lock"));
        }
        let manifest = directory.read_toml("Cargo.toml");
        let minimum = manifest["package"]["rust-version"]
            .as_str()
            .or(manifest["workspace"]["package"]["rust-version"].as_str())?;
        Some(directory.declare_value(format!(">={minimum}"), "Cargo.toml"))
    }

    /// Coverage tools and nextest run the same tests as `cargo test`.
    fn adapt_command(&self, _: &Directory, kind: CommandKind, command: &str) -> String {
        let command = pattern!(r"cargo \+\S+").replace(command, "cargo");
        match pattern!(r"cargo (nextest run|tarpaulin|llvm-cov)").find(&command) {
            Some(runner) if kind == Test => {
                let harness_flags =
                    command.split_once(" -- ").map(|(_, flags)| format!(" -- {flags}")).unwrap_or_default();
                format!("{}cargo test{}{harness_flags}", &command[..runner.start()], get_build_flags(&command))
            }
            _ => remove_flags(&command, "--verbose|-vv?"),
        }
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        let package = names.source_directory.rsplit_once("src/").map_or("", |(package, _)| package);
        format!("{package}tests/{}_{}.rs", names.source_stem, names.tag)
    }

    fn read_results(&self, _reports: &[Vec<u8>], output: &str, results: &mut Results) {
        let (mut target, mut is_listing) = ("", false);
        for line in output.lines() {
            if let Some(captures) = pattern!(r"^ +(?:Running .*/([\w-]+)-[0-9a-f]+\)?|Doc-tests (\S+))$").captures(line)
            {
                target = captures.iter().flatten().last().map_or("", |name| name.as_str());
            } else if pattern!(r"^running \d+ tests?$").is_match(line) && !target.is_empty() {
                (is_listing, results.has_runner) = (true, true);
            } else if line == "failures:" || line.starts_with("test result: ") {
                is_listing = false;
            } else if is_listing
                && let Some(captures) =
                    pattern!(r"^test (.+?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)(.*)")
                        .captures(line)
            {
                // A doc test's line number is no part of its name here, because a fix moves it.
                let status = match &captures[2] {
                    "ok" => Status::Passed,
                    "FAILED" => {
                        let message =
                            output.split_once(&format!("---- {} ", &captures[1])).map_or("", |(_, rest)| rest);
                        Status::Failed(message.split("\n---- ").next().unwrap_or_default().chars().take(4000).collect())
                    }
                    _ => Status::Skipped(captures[3].trim_start_matches(", ").into()),
                };
                results.add_result(format!("{target} {}", &captures[1]), status);
            }
        }
    }
}

/// Returns the flags of `command` that decide what Cargo compiles.
fn get_build_flags(command: &str) -> String {
    let cargo_part = command.split(" -- ").next().unwrap_or_default();
    let flag = pattern!(
        r#" (--(workspace|all-features|all-targets|all|no-default-features|release|lib|bins|tests)(?-u:\b)|(--features|-F|--package|-p|--exclude|--manifest-path)[ =]("[^"]*"|'[^']*'|[^\s;&|)]+))"#
    );
    flag.find_iter(cargo_part).map(|flag| flag.as_str()).collect()
}
