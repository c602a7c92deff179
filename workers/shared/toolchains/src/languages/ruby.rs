//! Ruby: Bundler; RSpec and Minitest; Rails.

use roost_events::job::Service;

use crate::CommandKind::*;
use crate::commands::remove_flags;
use crate::*;

pub struct Ruby;

static DEFINITION: Definition = Definition {
    tools: &[ToolDefinition {
        version_files: &[".ruby-version"],
        ..ToolDefinition::new(
            "ruby",
            &["ruby", "bundle", "gem", "rake", "rails", "rspec"],
            ToolSource::HostOrConda {
                // conda-forge's Ruby compiles native gems with conda's compilers.
                packages: &["ruby", "c-compiler", "cxx-compiler", "make", "pkg-config", "yaml"],
                host_directories: r#"$(dirname "$(command -v ruby)") $(ls -dvr "$HOST_RBENV_ROOT"/versions/*/bin "$HOST_HOME"/.local/share/mise/installs/ruby/*/bin)"#,
                version_command: r#""$1/ruby" --version"#,
                series_length: 2,
                default_series: Some("3.4"),
            },
        )
    }],
    source_extensions: &["rb"],
    package_manifests: &["Gemfile"],
    lock_files: &["Gemfile.lock"],
    installer_settings: &["{*.gemspec,.bundle/config}"],
    runner_settings: &["{.rspec,Rakefile,spec_helper.rb,rails_helper.rb,test_helper.rb,.rubocop*.yml,.standard.yml}"],
    dependency_frame_markers: &["/gems/"],
    command_wrapper: r"bundle exec ",
    commands: &[
        (BrowserTest, r"(rails|rake) test:system$|cucumber( |$)"),
        (Test, r"(rspec|parallel_rspec|parallel_test)( |$)|(rails|rake)( \S+:\S+)* (test|spec)(:all)?( |$)|rake$"),
        (Ignored, r"bundle config |gem (update|install bundler)"),
        (Install, r"bundle( install| check| --|$)"),
        (Migrate, r"(rails|rake) (db|parallel):"),
        (BuildAssets, r"(rails|rake) (assets:precompile|tailwindcss:build|javascript:build|css:build)"),
        (Check, r"(rubocop|standardrb|erb_?lint|srb tc)( |$)"),
    ],
    registries: &["rubygems.org", "index.rubygems.org"],
    mirror_env_vars: &["BUNDLE_MIRROR__ALL"],
    program_directories: &["/sandbox/home/.gems/bin"],
    env_vars: &[("GEM_HOME", "/sandbox/home/.gems"), ("DISABLE_SPRING", "1")],
    reporter_files: &[("reporter.rb", include_str!("../../reporters/reporter.rb"))],
    reporter_script: r#"export RUBYOPT="$RUBYOPT -r$ROOST_REPORTERS/reporter.rb""#,
    host_directories: &[HostDirectory {
        env_var: Some("RBENV_ROOT"),
        default: ".rbenv",
        subdirectory: Some("versions"),
    }],
    ..Definition::EMPTY
};

impl Toolchain for Ruby {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let has_tests = |path: &str| directory.get_subdirectory(path).list_files().any(|path| path.ends_with(".rb"));
        let command = match (has_tests("spec"), has_tests("test")) {
            (true, _) => "bundle exec rspec",
            (_, true) if directory.has_file("bin/rails") => "bundle exec rails test",
            (_, true) if directory.has_file("Rakefile") => "bundle exec rake test",
            (_, true) => {
                r#"bundle exec ruby -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test}.rb"].each { require _1 }'"#
            }
            _ => return None,
        };
        directory.has_file("Gemfile").then(|| directory.declare_value(command, "Gemfile"))
    }

    fn detect_setup(&self, directory: &Directory, _test_command: &str) -> Option<Declared> {
        directory.has_file("Gemfile").then(|| directory.declare_value("bundle install", "Gemfile"))
    }

    fn detect_prepare(&self, directory: &Directory, _services: &[Service]) -> Option<Declared> {
        let schema =
            directory.find_file(&["db/schema.rb", "db/structure.sql"]).filter(|_| directory.has_file("bin/rails"))?;
        Some(directory.declare_value("RAILS_ENV=test bundle exec rails db:create db:schema:load", schema))
    }

    fn detect_tool_version(&self, directory: &Directory, _tool: &str) -> Option<Declared> {
        let directive = pattern!(r#"(?m)^ruby\s+["']([^"']+)"#).captures(directory.read_text("Gemfile"))?;
        Some(directory.declare_value(&directive[1], "Gemfile"))
    }

    fn adapt_command(&self, _: &Directory, kind: CommandKind, command: &str) -> String {
        if kind == Test { remove_flags(command, r"--fail-fast\S*|test:system") } else { command.into() }
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        let suffix = if names.test_directory.contains("spec/") { "spec" } else { "test" };
        format!("{}{}_{}_{suffix}.rb", names.test_directory, names.source_stem, names.tag)
    }
}
