//! The JVM: Maven and Gradle. Both write JUnit XML by themselves.

use crate::CommandKind::*;
use crate::*;

pub struct Jvm;

const GRADLE_FILES: &[&str] = &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

const fn define_build_tool(
    name: &'static str,
    programs: &'static [&'static str],
    source: ToolSource,
) -> ToolDefinition {
    ToolDefinition::new(name, programs, source).with_runtime("java")
}

static DEFINITION: Definition = Definition {
    tools: &[
        ToolDefinition {
            aliases: &["openjdk", "jdk", "eclipse-temurin", "amazoncorretto"],
            version_files: &[".java-version"],
            ..ToolDefinition::new(
                "java",
                &["java", "mvnw", "gradlew"],
                ToolSource::HostOrConda {
                    packages: &["openjdk"],
                    host_directories: r#"$(dirname "$(readlink -f "$(command -v javac)")") $(ls -dvr /usr/lib/jvm/*/bin "$HOST_SDKMAN_DIR"/candidates/java/*/bin)"#,
                    version_command: r#""$1/javac" -version 2>&1 | sed -n 's/^javac \(1\.\)\{0,1\}//p'"#,
                    series_length: 1,
                    default_series: Some("21"),
                },
            )
        },
        define_build_tool(
            "maven",
            &["mvn"],
            ToolSource::HostOrConda {
                packages: &["maven"],
                host_directories: r#"$(dirname "$(command -v mvn)")"#,
                version_command: r#""$1/mvn" --batch-mode --version | sed -n 's/.*Apache Maven //p'"#,
                series_length: 1,
                default_series: Some("3"),
            },
        ),
        define_build_tool(
            "gradle",
            &["gradle"],
            ToolSource::HostOrConda {
                packages: &["gradle"],
                host_directories: r#"$(dirname "$(command -v gradle)")"#,
                version_command: r#""$1/gradle" --version | sed -n 's/^Gradle //p'"#,
                series_length: 1,
                default_series: None,
            },
        ),
    ],
    source_extensions: &["java", "kt", "scala"],
    package_manifests: &["pom.xml", "build.gradle", "build.gradle.kts"],
    lock_files: &["mvnw", "gradlew"],
    installer_settings: &["{.mvn/**,gradle/**,*.gradle,*.gradle.kts,gradle.properties,gradle.lockfile}"],
    runner_settings: &["junit-platform.properties"],
    generated_files: &["/target/", ".gradle/"],
    commands: &[
        (Install, r"(mvnw?|gradlew?) .*(-Dtest=\*#compileOnly|resolveTestDependencies)"),
        (Ignored, r"mvnw? .*-D(skipTests|maven\.test\.skip)|gradlew? .*-x test"),
        (Test, r"mvnw?( \S+)* (test|package|verify|install)( |$)|gradlew?( \S+)* \S*(test|check|build)( |$)"),
        (Ignored, r"(mvnw?|gradlew?)( |$)"),
    ],
    registries: &[
        "repo.maven.apache.org",
        "repo1.maven.org",
        "plugins.gradle.org",
        "plugins-artifacts.gradle.org",
        "services.gradle.org",
    ],
    env_vars: &[("GRADLE_OPTS", "-Dorg.gradle.daemon=false")],
    online_env_vars: &[(
        "JAVA_TOOL_OPTIONS",
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true",
    )],
    host_directories: &[HostDirectory {
        env_var: Some("SDKMAN_DIR"),
        default: ".sdkman",
        subdirectory: Some("candidates"),
    }],
    // Not `maven/settings.xml` or `management`, which may contain passwords.
    host_configuration: &[
        "maven/m2.conf",
        "maven/logging",
        "java-*/security",
        "java-*/*.cfg",
        "java-*/logging.properties",
        "java-*/net.properties",
    ],
    ..Definition::EMPTY
};

impl Toolchain for Jvm {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let manifest = directory.find_file(&["pom.xml"]).or(directory.find_file(GRADLE_FILES))?;
        Some(directory.declare_value(build_test_command(directory, manifest == "pom.xml", ""), manifest))
    }

    /// Downloads what a test run needs, and then removes the compiled classes, which belong to this commit only.
    fn detect_setup(&self, directory: &Directory, test_command: &str) -> Option<Declared> {
        let uses_maven = directory.has_file("pom.xml") && !test_command.contains("gradle");
        let (program, flags) = (get_program(directory, uses_maven), get_project_flags(test_command));
        if uses_maven {
            // Surefire downloads its provider only if a test class matches. No method has this name.
            let selection = "'-Dtest=*#compileOnly' -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false";
            let command =
                format!("{program} -B{flags} test {selection} && {}", remove_build_output("pom.xml", "target"));
            return Some(directory.declare_value(command, "pom.xml"));
        }
        let task = r#"allprojects { tasks.register("resolveTestDependencies") { def classpath = project.configurations.findByName("testRuntimeClasspath"); if (classpath) { dependsOn "testClasses"; inputs.files(classpath); doLast {} } } }"#;
        let resolve =
            format!("echo '{task}' > /tmp/init.gradle && {program} -I /tmp/init.gradle{flags} resolveTestDependencies");
        let command = format!("{resolve} && {}", remove_build_output("'build.gradle*'", "build"));
        Some(directory.declare_value(command, directory.find_file(GRADLE_FILES)?))
    }

    fn detect_tool_version(&self, directory: &Directory, tool: &str) -> Option<Declared> {
        let setting = pattern!(
            r#"(?:<(?:java\.version|maven\.compiler\.release|maven\.compiler\.source|release)>|(JavaLanguageVersion\.of\(|jvmToolchain\()|sourceCompatibility\s*=\s*(?:JavaVersion\.VERSION_|["'])?)(?:1[._])?([0-9]+)"#
        );
        ["pom.xml", "build.gradle", "build.gradle.kts"].into_iter().filter(|_| tool == "java").find_map(|name| {
            let captures = setting.captures(directory.read_text(name))?;
            // A Gradle toolchain is an exact version. The other settings are a minimum.
            let operator = if captures.get(1).is_some() { "" } else { ">=" };
            Some(directory.declare_value(format!("{operator}{}", &captures[2]), name))
        })
    }

    /// `package`, `verify` and `build` also run plugins that set-up has not downloaded.
    fn adapt_command(&self, directory: &Directory, kind: CommandKind, command: &str) -> String {
        match kind {
            Test if pattern!(r"^(\./)?(mvn|gradle)").is_match(command) => {
                build_test_command(directory, command.contains("mvn"), &get_project_flags(command))
            }
            _ => command.into(),
        }
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        let directory = names.source_directory.replace("src/main/", "src/test/");
        format!("{directory}{}{}Test.{}", names.source_stem, names.tag, names.test_extension)
    }
}

fn get_program(directory: &Directory, uses_maven: bool) -> &'static str {
    match uses_maven {
        true if directory.has_file("mvnw") => "./mvnw",
        true => "mvn",
        false if directory.has_file("gradlew") => "./gradlew",
        false => "gradle",
    }
}

fn build_test_command(directory: &Directory, uses_maven: bool, flags: &str) -> String {
    let program = get_program(directory, uses_maven);
    match uses_maven {
        true => format!("{program} -B --offline --fail-at-end{flags} test"),
        false => format!("{program} --offline --continue{flags} test"),
    }
}

/// Returns the profiles, properties and project selection of `command`.
fn get_project_flags(command: &str) -> String {
    let flags = pattern!(r" (-[PD] ?|(--file|-f|-pl|-s|--settings) )[A-Za-z0-9_.,:=/-]+").find_iter(command);
    flags.map(|flag| flag.as_str()).collect()
}

fn remove_build_output(manifest_glob: &str, output_directory: &str) -> String {
    format!("find . -name {manifest_glob} | sed 's|[^/]*$|{output_directory}|' | xargs -d '\\n' rm -rf")
}
