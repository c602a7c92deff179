//! Go: modules and `go test`.

use crate::CommandKind::*;
use crate::commands::remove_flags;
use crate::results::{Results, Status};
use crate::*;

pub struct Go;

static DEFINITION: Definition = Definition {
    tools: &[ToolDefinition {
        aliases: &["golang"],
        version_files: &[".go-version"],
        // conda-forge's build defaults to no cgo, and to the names of conda's own compilers.
        env_vars: &[("CGO_ENABLED", "1"), ("CC", "gcc"), ("CXX", "g++")],
        ..ToolDefinition::new(
            "go",
            &["go", "gofmt"],
            ToolSource::HostOrConda {
                packages: &["go-nocgo"],
                host_directories: r#"$(dirname "$(command -v go)") /usr/local/go/bin $(ls -dvr /usr/lib/go-*/bin "$HOST_HOME"/.local/share/mise/installs/go/*/bin)"#,
                version_command: r#""$1/go" version"#,
                series_length: 2,
                default_series: None,
            },
        )
    }],
    source_extensions: &["go"],
    package_manifests: &["go.mod"],
    lock_files: &["go.mod"],
    installer_settings: &["{go.sum,go.work,go.work.sum}"],
    runner_settings: &[".golangci.*"],
    dependency_frame_markers: &["pkg/mod"],
    commands: &[
        (Install, r"go test .*-run \^\$"),
        (Test, r"(go test|gotestsum)( |$)"),
        (Check, r"go vet"),
        (Ignored, r"go (mod|get|install|build|env|tool)( |$)|gofmt |golangci-lint |staticcheck "),
    ],
    registries: &["proxy.golang.org", "sum.golang.org"],
    mirror_env_vars: &["GOPROXY"],
    program_directories: &["/sandbox/home/go/bin"],
    reporter_script: r#"export GOFLAGS="$GOFLAGS -v -count=1""#,
    host_programs: &[HostProgram { name: "go", tree_marker: Some("pkg/tool") }],
    ..Definition::EMPTY
};

impl Toolchain for Go {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        directory.has_file("go.mod").then(|| directory.declare_value("go test ./...", "go.mod"))
    }

    /// Compiles the tests once, which fills the build cache for every later run. `-exec` keeps `TestMain` from running.
    fn detect_setup(&self, directory: &Directory, _test_command: &str) -> Option<Declared> {
        let command = "go mod download && go test -vet=off -exec true -run '^$' ./...";
        directory.has_file("go.mod").then(|| directory.declare_value(command, "go.mod"))
    }

    fn detect_tool_version(&self, directory: &Directory, _tool: &str) -> Option<Declared> {
        let directives = pattern!(r"(?m)^(?:go |toolchain go)([0-9.]+)").captures_iter(directory.read_text("go.mod"));
        Some(directory.declare_value(format!(">={}", &directives.last()?[1]), "go.mod"))
    }

    fn adapt_command(&self, _: &Directory, kind: CommandKind, command: &str) -> String {
        if kind != Test {
            return command.into();
        }
        let command = match (command.split_once("gotestsum"), command.split_once(" -- ")) {
            (Some((prefix, _)), flags) => format!("{prefix}go test {}", flags.map_or("./...", |(_, flags)| flags)),
            _ => command.into(),
        };
        remove_flags(&command, r"--?(race|json|failfast|cover|cover(profile|mode|pkg)[= ]\S+|shuffle[= ]\S+)")
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        format!("{}{}_{}_test.go", names.source_directory, names.source_stem, names.tag)
    }

    /// Reads `go test -v`, which prints a package's name after its tests.
    fn read_results(&self, _reports: &[Vec<u8>], output: &str, results: &mut Results) {
        let (mut tests, mut message) = (Vec::new(), String::new());
        for line in output.lines() {
            if let Some(captures) = pattern!(r"^\s*--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$").captures(line) {
                let status = match &captures[1] {
                    "PASS" => Status::Passed,
                    "FAIL" => Status::Failed(message.clone()),
                    _ => Status::Skipped(message.clone()),
                };
                tests.push((captures[2].to_owned(), status));
            } else if let Some(captures) = pattern!(r"^(ok  |FAIL|\?   )\t(\S+)").captures(line) {
                results.has_runner = true;
                if &captures[1] == "FAIL" && !tests.iter().any(|(_, status)| matches!(status, Status::Failed(_))) {
                    results.add_result(captures[2].to_owned(), Status::Failed(message.clone()));
                }
                tests
                    .drain(..)
                    .for_each(|(name, status)| results.add_result(format!("{} {name}", &captures[2]), status));
            } else if line.starts_with("=== RUN") && !line.contains('/') {
                message.clear();
            } else if message.len() < 4000 {
                message.extend([line, "\n"]);
            }
        }
    }
}
