//! PHP: Composer; PHPUnit and Pest; Laravel.

use serde_json::Value;

use crate::CommandKind::*;
use crate::commands::remove_flags;
use crate::files::list_elements;
use crate::*;

pub struct Php;

static DEFINITION: Definition = Definition {
    tools: &[
        ToolDefinition {
            version_files: &[".php-version"],
            ..ToolDefinition::new(
                "php",
                &["php", "phpunit", "pest"],
                ToolSource::HostOrConda {
                    packages: &["php"],
                    host_directories: r#"$(dirname "$(command -v php)")"#,
                    version_command: r#""$1/php" --version"#,
                    series_length: 2,
                    default_series: None,
                },
            )
        },
        ToolDefinition::new(
            "composer",
            &["composer"],
            ToolSource::Registry {
                // Composer is one PHP archive that runs on any interpreter, and no package registry has it.
                install_script: r#"mkdir -p "$1/bin"
if host_copy=$(command -v composer); then ln -s "$host_copy" "$1/bin"; exit; fi
case $2 in *.*.*) release=$2;; 1*) release=latest-1.x;; *) release=latest-stable;; esac
curl -fsSL -o "$1/bin/composer" "https://getcomposer.org/download/$release/composer.phar" && chmod +x "$1/bin/composer""#,
            },
        )
        .with_runtime("php"),
    ],
    source_extensions: &["php"],
    package_manifests: &["composer.json"],
    lock_files: &["composer.lock"],
    runner_settings: &["{phpunit*.xml*,Pest.php,phpstan*.neon*,psalm.xml*,phpcs.xml*}"],
    generated_files: &[".phpunit.cache/", ".phpunit.result.cache"],
    dependency_frame_markers: &["/vendor/"],
    command_wrapper: r"php[\d.]*( -d ?\S+)* ",
    commands: &[
        (Test, r"(phpunit|simple-phpunit|pest|paratest|artisan test)( |$)"),
        (BrowserTest, r"artisan dusk|behat( |$)"),
        (Install, r"composer (install|update|dump-?autoload)"),
        (InstallExtra, r"composer require "),
        (Ignored, r"composer (validate|config|audit|self-update|show)"),
        (Migrate, r"artisan (migrate|db:seed)|console .*doctrine:"),
        (Generate, r"artisan key:generate"),
        (Check, r"(phpstan|psalm|phpcs|pint .*--test|php-cs-fixer .*--dry-run)( |$)"),
    ],
    registries: &["repo.packagist.org", "packagist.org", "getcomposer.org"],
    program_directories: &["vendor/bin"],
    env_vars: &[("COMPOSER_NO_INTERACTION", "1")],
    reporter_files: &[
        ("reporter.php", include_str!("../../reporters/reporter.php")),
        ("reporter.ini", "auto_prepend_file = ${ROOST_REPORTERS}/reporter.php\n"),
    ],
    // An empty entry stands for the directory that PHP was built with.
    reporter_script: r#"export PHP_INI_SCAN_DIR="$PHP_INI_SCAN_DIR:$ROOST_REPORTERS""#,
    host_programs: &[HostProgram { name: "composer", tree_marker: None }],
    host_configuration: &["php/*/mods-available", "php/*/cli/conf.d", "php.d"],
    ..Definition::EMPTY
};

impl Toolchain for Php {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let manifest = directory.read_text("composer.json");
        let runner = match (manifest.contains("\"pestphp/pest\""), manifest.contains("\"phpunit/phpunit\"")) {
            (true, _) => "vendor/bin/pest",
            (_, true) => "vendor/bin/phpunit",
            _ => "phpunit",
        };
        match directory.find_file(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"]) {
            Some(settings) => Some(directory.declare_value(runner, settings)),
            None if directory.has_file("composer.json") && super::has_test_files(directory, ".php") => {
                Some(directory.declare_value(format!("{runner} tests"), "composer.json"))
            }
            None => None,
        }
    }

    fn detect_setup(&self, directory: &Directory, _test_command: &str) -> Option<Declared> {
        let is_laravel =
            directory.has_file("artisan") && directory.has_file(".env.example") && !directory.has_file(".env");
        let command = match is_laravel {
            true => "composer install && cp .env.example .env && php artisan key:generate",
            false => "composer install",
        };
        directory.has_file("composer.json").then(|| directory.declare_value(command, "composer.json"))
    }

    fn detect_tool_version(&self, directory: &Directory, tool: &str) -> Option<Declared> {
        Some(directory.declare_value(directory.read_json("composer.json")["require"][tool].as_str()?, "composer.json"))
    }

    fn find_script<'a>(&self, directory: &Directory<'a>, words: &[String]) -> Option<(Directory<'a>, String)> {
        let (_, arguments) = words.split_first().filter(|(program, _)| *program == "composer")?;
        let name =
            arguments.iter().find(|word| !word.starts_with('-') && !["run", "run-script"].contains(&word.as_str()))?;
        let manifest = directory.read_json("composer.json");
        let steps = list_elements(manifest["scripts"].get(name)?).iter().filter_map(Value::as_str);
        let lines = steps
            .filter(|step| !step.contains("::"))
            .map(|step| step.replace("@php ", "php ").replace('@', "composer ") + "\n");
        Some((directory.clone(), lines.collect()))
    }

    fn adapt_command(&self, _: &Directory, kind: CommandKind, command: &str) -> String {
        let command = pattern!(r"(^| )php[0-9.]+ ").replace(command, "${1}php ");
        match kind {
            Test => remove_flags(
                &command,
                r"--stop-on-\S+|--bail|--coverage(-text)?|--(coverage-\w+|log-junit|min)[= ][^-\s]\S*",
            ),
            _ => command.into(),
        }
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        format!("{}{}{}Test.php", names.test_directory, names.source_stem, names.tag)
    }
}
