//! Node.js: npm, pnpm, both Yarns and Bun; Jest, Vitest, Mocha, tape and the built-in runners; Prisma.

mod prisma;
mod results;

use globset::GlobBuilder;
use roost_events::job::Service;
use serde_json::Value;

use crate::CommandKind::*;
use crate::commands::{Expansion, remove_flags};
use crate::files::{list_elements, list_entries};
use crate::results::Results;
use crate::*;

pub struct Node;

macro_rules! install_from_npm {
    ($package:literal) => {
        ToolSource::Registry {
            install_script: concat!(
                r#"npm install --global --no-fund --no-audit --prefix "$1" ""#,
                $package,
                r#"@${2:-latest}""#
            ),
        }
    };
}

static DEFINITION: Definition = Definition {
    tools: &[
        ToolDefinition {
            aliases: &["nodejs", "javascript-node", "typescript-node"],
            version_files: &[".nvmrc", ".node-version"],
            // node-gyp then compiles against the installation's own headers, and downloads none.
            env_vars: &[("npm_package_config_node_gyp_nodedir", "{prefix}"), ("npm_config_nodedir", "{prefix}")],
            ..ToolDefinition::new(
                "node",
                &["node", "npm", "npx"],
                ToolSource::HostOrConda {
                    packages: &["nodejs"],
                    host_directories: r#"$(dirname "$(readlink -f "$(command -v node)")") $(ls -dvr "$HOST_NVM_DIR"/versions/node/*/bin "$HOST_HOME"/.local/share/mise/installs/node/*/bin)"#,
                    version_command: r#""$1/node" --version"#,
                    series_length: 1,
                    default_series: Some("24"),
                },
            )
        },
        // Node.js includes npm, so this applies only where a version is declared.
        ToolDefinition::new("npm", &[], install_from_npm!("npm")).with_runtime("node"),
        ToolDefinition::new("pnpm", &["pnpm"], install_from_npm!("pnpm")).with_runtime("node"),
        ToolDefinition::new(
            "yarn",
            &["yarn"],
            ToolSource::Registry {
                install_script: r#"case $2 in [2-9]*) package=@yarnpkg/cli-dist;; *) package=yarn;; esac
npm install --global --no-fund --no-audit --prefix "$1" "$package@${2:-1}""#,
            },
        )
        .with_runtime("node"),
        ToolDefinition {
            version_files: &[".bun-version"],
            ..ToolDefinition::new("bun", &["bun", "bunx"], install_from_npm!("bun"))
        }
        .with_runtime("node"),
        ToolDefinition::new("corepack", &["corepack"], install_from_npm!("corepack")).with_runtime("node"),
    ],
    source_extensions: &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte"],
    package_manifests: &["package.json"],
    lock_files: &["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json"],
    installer_settings: &[
        "{pnpm-workspace.yaml,.pnpmfile.cjs,.npmrc,.yarnrc*,bunfig.toml,.yarn/**,patches/*.patch,*.prisma}",
    ],
    runner_settings: &[
        "{.mocharc*,.taprc,.babelrc*,setupTests.*,node_modules/**}",
        "{jest,vitest,vite,babel,ava}.{config,setup,workspace}.*",
        "{eslint.config.*,.eslintrc*,.eslintignore,tsconfig*.json}",
    ],
    generated_files: &["node_modules/"],
    dependency_frame_markers: &["node_modules", "node:"],
    command_wrapper: r"((npx|bunx)( -\S+)*|corepack|(npm|pnpm|yarn) (exec|dlx)( --)?|cross-env|(dotenv|dotenvx run|env-cmd)( -[efc] \S+)*( --)?|(nyc|c8)( --(reporter) \S+| -\S+)*) ",
    commands: &[
        (
            Test,
            r"(jest|jest\.js|vitest|mocha|_mocha|tape|tap|ava|(react-scripts|craco|bun) test|(node|tsx)( \S+)* (--test|\S*/jest(\.js)?))( |$)",
        ),
        (
            IsolatedTest,
            r"(turbo|nx|lerna|pnpm (-r|--recursive|--filter|-F)|yarn workspaces?|npm .*(-w|--workspaces?))\b.*[ =]test\b|npm (run )?test.* (-w|--workspace)",
        ),
        (BrowserTest, r"(playwright test|cypress (run|open)|wdio|testcafe|karma|ng test|start-server-and-test)( |$)"),
        (External, r"playwright install|cypress (install|verify)|(npm|pnpm|yarn) (publish|audit)|semantic-release"),
        (
            InstallTool,
            r"npm (i|install|add)( -\S+| (npm|pnpm|yarn|bun|corepack)(@\S+)?)* (npm|pnpm|yarn|bun|corepack)(@\S+)?( -\S+)*$",
        ),
        (Ignored, r"enable|prepare |(npm|pnpm|yarn) (config|cache|store|set|ls|list|dedupe) |husky|is-ci"),
        (InstallExtra, r"(npm|pnpm|yarn|bun) (i|install|add|global add)( -\S+)* [a-z@]"),
        (
            Install,
            r"(npm|pnpm|yarn|bun)(@\S+)?( --?\S+( [^- ]\S*)?)* (ci|i|install|clean-install|rebuild)( |$)|yarn( --\S+)*$",
        ),
        (Generate, r"prisma generate|patch-package"),
        (
            Migrate,
            r"prisma (migrate|db) |(knex|sequelize|sequelize-cli|typeorm\S*|mikro-orm) .*(migrat|seed)|drizzle-kit (push|migrate)|node-pg-migrate|db-migrate",
        ),
        (
            Check,
            r"(eslint|oxlint|stylelint|svelte-check|vue-tsc|standard|xo|next lint|biome (ci|check|lint)|tsc .*--noEmit|prettier .*(--check|-c)\b)",
        ),
        (
            BuildAssets,
            r"((next|nuxt|nuxi|vite|astro|remix|react-scripts|ng|gatsby|parcel) build|webpack|mix|postcss|tailwindcss|sass)( |$)",
        ),
        (
            Build,
            r"(tsc|tsup|tsdown|rollup|esbuild|babel|swc|nest build|unbuild|graphql-codegen|nuxt prepare|svelte-kit sync)( |$)|(turbo|nx|lerna|pnpm|yarn|npm) .*[ =]build\b",
        ),
    ],
    registries: &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "nodejs.org", "binaries.prisma.sh"],
    mirror_env_vars: &[
        "NPM_CONFIG_REGISTRY",
        "COREPACK_NPM_REGISTRY",
        "YARN_NPM_REGISTRY_SERVER",
        "PRISMA_ENGINES_MIRROR",
    ],
    program_directories: &["node_modules/.bin"],
    env_vars: &[
        ("NPM_CONFIG_PREFIX", "/sandbox/home/.local"),
        ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
        ("YARN_ENABLE_TELEMETRY", "0"),
        ("CHECKPOINT_DISABLE", "1"),
        ("NEXT_TELEMETRY_DISABLED", "1"),
        // No test run has a browser or uploads a source map, so these installers need not download anything.
        ("CYPRESS_INSTALL_BINARY", "0"),
        ("PUPPETEER_SKIP_DOWNLOAD", "1"),
        ("PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD", "1"),
        ("SENTRYCLI_SKIP_DOWNLOAD", "1"),
        ("HUSKY", "0"),
    ],
    offline_env_vars: &[("pnpm_config_verify_deps_before_run", "false")],
    online_env_vars: &[
        ("NODE_USE_ENV_PROXY", "1"),
        ("YARN_HTTP_PROXY", "http://{host}:{port}"),
        ("YARN_HTTPS_PROXY", "http://{host}:{port}"),
    ],
    reporter_files: &[
        ("preload.cjs", include_str!("../../reporters/preload.cjs")),
        ("node", include_str!("../../reporters/node")),
        ("bun", include_str!("../../reporters/bun")),
    ],
    reporter_script: r#"export ROOST_NODE="$(command -v node)" ROOST_BUN="$(command -v bun)"
export NODE_OPTIONS="$NODE_OPTIONS --require=$ROOST_REPORTERS/preload.cjs""#,
    host_directories: &[
        HostDirectory { env_var: Some("NVM_DIR"), default: ".nvm", subdirectory: Some("versions") },
        HostDirectory { env_var: None, default: ".bun", subdirectory: Some("bin") },
    ],
    host_programs: &[
        HostProgram { name: "node", tree_marker: Some("include/node") },
        HostProgram { name: "npm", tree_marker: Some("bin/npx-cli.js") },
        HostProgram { name: "npx", tree_marker: Some("bin/npx-cli.js") },
    ],
    host_configuration: &[],
};

const INSTALL_SCRIPTS: [&str; 5] = ["preinstall", "install", "postinstall", "prepublish", "prepare"];

/// The directory that a package is installed from, and its package manager.
struct Installation<'a> {
    root: Directory<'a>,
    manager: &'static str,
    lock_file: Option<&'static str>,
}

impl<'a> Installation<'a> {
    fn from_directory(directory: &Directory<'a>) -> Self {
        let has_lock_file = |candidate: &Directory| candidate.find_file(DEFINITION.lock_files).is_some();
        let root = directory.list_ancestors().find(has_lock_file).unwrap_or(directory.clone());
        let manifest = root.read_json("package.json");
        let declared =
            manifest["packageManager"].as_str().or(manifest["devEngines"]["packageManager"]["name"].as_str());
        let managers = [("pnpm", "pnpm-"), ("yarn", "yarn."), ("bun", "bun."), ("npm", "")];
        let find_lock_file = |prefix: &str| {
            let is_npm_file = |name: &str| name.ends_with(".json");
            let mut names = DEFINITION.lock_files.iter().copied().filter(|name| root.has_file(name));
            names.find(|name| if prefix.is_empty() { is_npm_file(name) } else { name.starts_with(prefix) })
        };
        let by_name = managers.iter().find(|(name, _)| declared.is_some_and(|declared| declared.starts_with(name)));
        let by_lock_file = || managers.iter().find(|(_, prefix)| find_lock_file(prefix).is_some());
        let (manager, prefix) = *by_name.or_else(by_lock_file).unwrap_or(&managers[3]);
        Self { lock_file: find_lock_file(prefix), manager, root }
    }

    fn is_modern_yarn(&self) -> bool {
        self.manager == "yarn"
            && Node.detect_tool_version(&self.root, "yarn").is_some_and(|version| !version.value.starts_with('1'))
    }

    fn build_install_command(&self) -> String {
        self.adapt_install_command(match (self.manager, self.lock_file) {
            ("npm", Some(_)) => "npm ci",
            ("npm", None) => "npm install --no-package-lock",
            ("pnpm", Some(_)) => "pnpm install --frozen-lockfile",
            ("pnpm", None) => "pnpm install",
            ("bun", Some(_)) => "bun install --frozen-lockfile",
            ("bun", None) => "bun install",
            (_, None) if self.is_modern_yarn() => "yarn install --no-immutable",
            (_, None) => "yarn install",
            _ if self.is_modern_yarn() => "yarn install --immutable",
            _ => "yarn install --frozen-lockfile",
        })
    }

    /// No service runs during set-up, and Prisma's generator has a step of its own. So where the package's own install
    /// scripts use either, only the dependencies' scripts run.
    fn adapt_install_command(&self, command: &str) -> String {
        let scripts = self.root.read_json("package.json");
        let scripts = INSTALL_SCRIPTS.map(|name| scripts["scripts"][name].as_str().unwrap_or_default()).join("\n");
        let expansion = Expansion::from_script(&self.root, &scripts);
        if command.contains("--ignore-scripts")
            || !(expansion.has_kind(Migrate) || expansion.programs.contains("prisma"))
        {
            return command.into();
        }
        match self.manager {
            "yarn" if self.is_modern_yarn() => format!("{command} --mode=skip-build && (yarn rebuild || true)"),
            "pnpm" => format!("{command} --ignore-scripts && (pnpm rebuild || true)"),
            _ => format!("{command} --ignore-scripts && (npm rebuild || true)"),
        }
    }
}

impl Toolchain for Node {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let (manifest, installation) = (directory.read_json("package.json"), Installation::from_directory(directory));
        let is_usable = |name: &&str| {
            manifest["scripts"][*name].as_str().is_some_and(|script| {
                let expansion = Expansion::from_script(directory, script);
                let is_watching = script.contains("--watch") && !script.contains("=false");
                !expansion.has_kind(BrowserTest) && !is_watching && expansion.get_kind() >= Unknown
            })
        };
        let Some(script) = ["test", "test:ci", "test:unit", "test:run"].into_iter().find(is_usable) else {
            let has_tests = directory.list_files().any(|path| pattern!(r"\.(test|spec)\.[cm]?[jt]sx?$").is_match(path));
            let uses_bun =
                installation.manager == "bun" && manifest.is_object() && manifest["scripts"]["test"].is_null();
            return (uses_bun && has_tests).then(|| directory.declare_value("bun test", "package.json"));
        };
        // `pretest` and `posttest` are mostly linters and audits.
        let pretest = manifest["scripts"][format!("pre{script}")].as_str().unwrap_or_default();
        let builds_first = pattern!("build|tsc|compile|generate|migrat").is_match(pretest);
        let run = if script == "test" { "test".into() } else { format!("run {script}") };
        let command = match installation.manager {
            "bun" => format!("bun run {script}"),
            "yarn" if installation.is_modern_yarn() => format!("yarn {script}"),
            manager if manager != "npm" && manifest["scripts"][script].to_string().contains(manager) => {
                format!("{manager} {run}")
            }
            // npm runs a script whichever manager installed its tools.
            _ if builds_first => format!("npm {run}"),
            _ => format!("npm {run} --ignore-scripts"),
        };
        Some(directory.declare_value(command, "package.json"))
    }

    fn detect_setup(&self, directory: &Directory, _test_command: &str) -> Option<Declared> {
        let installation = Installation::from_directory(directory);
        let has_dependencies =
            installation.lock_file.is_some() || directory.read_text("package.json").contains("ependencies\"");
        let install = (has_dependencies && installation.root.path == directory.path)
            .then(|| installation.build_install_command());
        let steps = Vec::from_iter(install.into_iter().chain(prisma::detect_generate_command(directory)));
        (!steps.is_empty()).then(|| {
            installation.root.declare_value(steps.join(" && "), installation.lock_file.unwrap_or("package.json"))
        })
    }

    fn detect_workspace_setup(&self, directory: &Directory) -> Option<(String, String)> {
        let installation = Installation::from_directory(directory);
        (installation.root.path != directory.path)
            .then(|| (installation.root.path.clone(), installation.build_install_command()))
    }

    fn detect_prepare(&self, directory: &Directory, services: &[Service]) -> Option<Declared> {
        services.first()?;
        prisma::detect_migrate_command(directory).or_else(|| {
            let manifest = directory.read_json("package.json");
            let names = ["db:migrate", "migrate", "migration:run", "migrate:up", "db:push"];
            let script = names.into_iter().find(|name| manifest["scripts"][*name].is_string())?;
            Some(directory.declare_value(
                format!("{} run {script}", Installation::from_directory(directory).manager),
                "package.json",
            ))
        })
    }

    fn detect_tool_version(&self, directory: &Directory, tool: &str) -> Option<Declared> {
        let manifest = directory.read_json("package.json");
        let pinned = manifest["packageManager"]
            .as_str()
            .and_then(|pin| pin.strip_prefix(tool)?.strip_prefix('@')?.split('+').next());
        let development_engine =
            list_entries(&manifest["devEngines"]).map(|(_, engine)| engine).find(|engine| engine["name"] == tool);
        let declared = pinned
            .or(manifest["volta"][tool].as_str())
            .or(development_engine.and_then(|engine| engine["version"].as_str()));
        if let Some(version) = declared.or(manifest["engines"][tool].as_str().filter(|_| tool == "node")) {
            return Some(directory.declare_value(version, "package.json"));
        }
        let (lock_file, format) = match tool {
            "pnpm" => ("pnpm-lock.yaml", pattern!(r"^lockfileVersion: '?([0-9]+)")),
            "yarn" => ("yarn.lock", pattern!(r"(?m)^__metadata:\s+version: ([0-9]+)")),
            _ => return None,
        };
        let major = match (tool, &format.captures(directory.read_text(lock_file))?[1]) {
            ("pnpm", "5") => "7",
            ("pnpm", "6") => "8",
            ("pnpm", _) => "10",
            (_, "4" | "5" | "6") => "3",
            _ => "4",
        };
        Some(directory.declare_value(major, lock_file))
    }

    fn find_workspace_members(&self, directory: &Directory) -> Vec<String> {
        let (manifest, pnpm) =
            (directory.read_json("package.json"), directory.read_yaml("pnpm-workspace.yaml").unwrap_or_default());
        let lists = [&pnpm["packages"], &manifest["workspaces"], &manifest["workspaces"]["packages"]];
        let patterns = lists.into_iter().flat_map(list_elements).filter_map(Value::as_str);
        let compile = |pattern: &str| {
            GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/'))
                .literal_separator(true)
                .build()
                .ok()
        };
        let globs = Vec::from_iter(patterns.filter_map(compile).map(|glob| glob.compile_matcher()));
        let packages = directory.list_files().filter_map(|path| path.strip_suffix("/package.json"));
        packages
            .filter(|path| globs.iter().any(|glob| glob.is_match(path)))
            .map(|path| directory.resolve_path(path))
            .collect()
    }

    fn find_script<'a>(&self, directory: &Directory<'a>, words: &[String]) -> Option<(Directory<'a>, String)> {
        let (manager, arguments) = words.split_first()?;
        if matches!(manager.as_str(), "npm-run-all" | "run-s" | "run-p") {
            let names = arguments.iter().filter(|name| !name.starts_with('-'));
            return Some((
                directory.clone(),
                String::from_iter(names.map(|name| format!("npm run {}\n", shell::quote_word(name)))),
            ));
        }
        let (mut directory, mut arguments) = (directory.clone(), arguments);
        ["npm", "pnpm", "yarn", "bun"].contains(&manager.as_str()).then_some(())?;
        let mut is_explicit = false;
        let name = loop {
            arguments = match arguments {
                [flag, path, rest @ ..] if ["--prefix", "--cwd", "--dir", "-C"].contains(&flag.as_str()) => {
                    directory = directory.get_subdirectory(path);
                    rest
                }
                [word, rest @ ..]
                    if ["run", "run-script", "-s", "--silent", "--if-present"].contains(&word.as_str()) =>
                {
                    is_explicit |= word.starts_with("run");
                    rest
                }
                [name, ..] => break if name == "t" { "test" } else { name },
                [] => return None,
            };
        };
        let is_built_in = ["install", "ci", "rebuild", "audit"].contains(&name) || (manager == "bun" && name == "test");
        let manifest = directory.read_json("package.json");
        match manifest["scripts"][name].as_str() {
            Some(script) if is_explicit || !is_built_in => Some((directory, script.into())),
            // All but npm also run an installed program by its name, as in `yarn jest`.
            _ if manager != "npm"
                && !is_built_in
                && (manifest["devDependencies"][name].is_string()
                    || ["tsc", "prisma", "playwright"].contains(&name)) =>
            {
                Some((directory, shell::join_words(arguments)))
            }
            _ => None,
        }
    }

    fn adapt_command(&self, directory: &Directory, kind: CommandKind, command: &str) -> String {
        match kind {
            Test => remove_flags(command, r"--coverage\S*|--bail(=\S+)?|--shard[= ]\S+|--(changed|onlyChanged)\S*"),
            Install => Installation::from_directory(directory).adapt_install_command(command),
            Generate if command.contains("prisma generate") => prisma::add_generate_fallback(command),
            Migrate if command.contains("prisma migrate") => prisma::add_migrate_fallback(directory, command),
            _ => command.into(),
        }
    }

    fn builds_on_install(&self, manifest_name: &str, manifest: &str, install_command: &str) -> bool {
        let build_script =
            pattern!(r#""(prepare|prepublish|(pre|post)?install)"\s*:\s*"[^"]*(build|tsc|generate|compile|dist)"#);
        let runs_scripts = pattern!(r"(?-u:\b)(npm|pnpm|yarn|bun)(?-u:\b)").is_match(install_command)
            && (!install_command.contains("--ignore-scripts") || install_command.contains("rebuild"));
        // The schema, from which Prisma generates, is part of the cache key.
        manifest_name == "package.json"
            && runs_scripts
            && build_script.is_match(&manifest.replace("prisma generate", ""))
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        let marker = if names.test_extension.contains('.') { "" } else { "test." };
        format!("{}{}-{}.{marker}{}", names.test_directory, names.source_stem, names.tag, names.test_extension)
    }

    fn read_results(&self, reports: &[Vec<u8>], output: &str, results: &mut Results) {
        reports.iter().for_each(|report| results::read_jest_report(report, results));
        // Other output can look like this format, so it counts only when no other runner was found.
        if !results.has_runner {
            results::read_spec_output(output, results);
        }
    }
}
