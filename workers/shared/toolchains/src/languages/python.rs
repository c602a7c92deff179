//! Python: pip, uv, Poetry, Pipenv and PDM; pytest, unittest and Django's runner.

use roost_events::job::Service;
use serde_json::Value;

use super::has_test_files;
use crate::CommandKind::*;
use crate::commands::remove_flags;
use crate::files::list_entries;
use crate::shell::quote_word;
use crate::*;

pub struct Python;

macro_rules! install_from_pypi {
    ($name:literal) => {
        ToolSource::Registry {
            install_script: concat!(
                r#"python3 -m venv "$1/venv" && case $2 in [0-9]*) set -- "$1" "==$2.*";; esac && "$1/venv/bin/pip" install -q "#,
                $name,
                r#""$2" && mkdir "$1/bin" && ln -s "$1/venv/bin/"#,
                $name,
                r#"" "$1/bin""#
            ),
        }
    };
}

static DEFINITION: Definition = Definition {
    tools: &[
        ToolDefinition {
            version_files: &[".python-version", "runtime.txt"],
            env_vars: &[("UV_PYTHON", "{version}")],
            ..ToolDefinition::new(
                "python",
                &["python", "python3", "pytest", "manage.py"],
                ToolSource::HostOrConda {
                    packages: &["python"],
                    host_directories: r#"$(python3 -c 'import os, sys; print(os.path.dirname(sys.executable))') $(ls -dvr "$PYENV_ROOT"/versions/*/bin "$UV_PYTHON_INSTALL_DIR"/*/bin "$HOST_HOME"/.local/share/mise/installs/python/*/bin)"#,
                    version_command: r#""$1/python3" -S -c 'import ensurepip, sys; print("%d.%d.%d" % sys.version_info[:3])'"#,
                    series_length: 2,
                    default_series: Some("3.13"),
                },
            )
        },
        // The interpreter is read-only, so pip installs into a virtual environment.
        ToolDefinition::new(
            "pip",
            &["pip", "pip3"],
            ToolSource::Registry { install_script: r#"python3 -m venv "$1""# },
        )
        .with_runtime("python"),
        ToolDefinition::new(
            "uv",
            &["uv", "uvx"],
            ToolSource::HostOrConda {
                packages: &["uv"],
                host_directories: r#"$(dirname "$(command -v uv)")"#,
                version_command: r#""$1/uv" --version"#,
                series_length: 1,
                default_series: None,
            },
        )
        .with_runtime("python"),
        ToolDefinition::new("poetry", &["poetry"], install_from_pypi!("poetry")).with_runtime("python"),
        ToolDefinition::new("pipenv", &["pipenv"], install_from_pypi!("pipenv")).with_runtime("python"),
        ToolDefinition::new("pdm", &["pdm"], install_from_pypi!("pdm")).with_runtime("python"),
    ],
    source_extensions: &["py"],
    package_manifests: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile", "manage.py"],
    lock_files: &["uv.lock", "poetry.lock", "Pipfile.lock", "pdm.lock"],
    installer_settings: &[
        "{setup.cfg,uv.toml,poetry.toml,pdm.toml,*requirements*.{txt,in},constraints*.txt}",
        "requirements/*",
    ],
    runner_settings: &[
        "{conftest,sitecustomize,usercustomize,noxfile,pytest,unittest}.py",
        "{pytest,_pytest,unittest}/{__init__,__main__}.py",
        "{pytest.ini,.pytest.ini,pytest.toml,tox.ini,*.pth}",
        "{ruff.toml,.ruff.toml,.flake8,mypy.ini,.mypy.ini}",
    ],
    generated_files: &[
        "__pycache__/",
        ".pytest_cache/",
        ".mypy_cache/",
        ".ruff_cache/",
        ".hypothesis/",
        ".coverage",
        "*.egg-info/",
        ".venv/",
    ],
    dependency_frame_markers: &["site-packages", "dist-packages", "python2", "python3"],
    command_wrapper: r"(uv run( --(with|group|extra|package|python|env-file|project|directory) \S+| -\S+)*|(poetry|pipenv|pdm) run|coverage run( --(source|omit|include|rcfile) \S+| -\S+)*|python[\d.]*( -[WX] \S+| -[WXbuB]\S*)*( -m)?) ",
    commands: &[
        (Test, r"(pytest|py\.test|unittest|runtests\.py|(manage\.py|django-admin|django) test)( |$)"),
        (IsolatedTest, r"(tox|nox|hatch (run|test))( |$)"),
        (BrowserTest, r"behave( |$)"),
        (
            Ignored,
            r"uv (python|cache|lock) |poetry (config|env|check|self|lock)|pip3? (list|freeze|check|cache|config)|coverage ",
        ),
        (Ignored, r"pip3? install( -\S+| pip| wheel| setuptools)+$"),
        (
            InstallTool,
            r"(pip3?|pipx|uv tool) install( -\S+| pip| wheel| setuptools| (poetry|pipenv|pdm|uv)([=<>~]\S*)?)+$",
        ),
        (
            Install,
            r"(uv )?pip3? (install|sync).* (-r|-e|--requirement|--editable|\.|\S+\.txt)|uv sync|(poetry|pipenv|pdm) (install|sync)",
        ),
        (InstallExtra, r"(uv )?pip3? install |(uv )?venv( |$)|virtualenv "),
        (Check, r"(ruff (check|format .*--check)|ruff \.|flake8|mypy|pyright|pylint|(black|isort) .*--check)"),
        (Check, r"manage\.py (check|makemigrations .*--check)"),
        (Migrate, r"manage\.py (migrate|loaddata|createcachetable)|alembic .*upgrade|flask db upgrade|aerich upgrade"),
        (Build, r"manage\.py (collectstatic|compilemessages|compress)|setup\.py build_ext|maturin develop"),
        (External, r"pipx |uvx |twine "),
    ],
    registries: &["pypi.org", "files.pythonhosted.org"],
    mirror_env_vars: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX"],
    program_directories: &[".venv/bin"],
    env_vars: &[
        // Python trusts a cached file whose source has the same size and second, as after a quick one-character edit.
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("UV_COMPILE_BYTECODE", "1"),
        ("UV_PYTHON_DOWNLOADS", "never"),
        ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
        ("POETRY_VIRTUALENVS_PREFER_ACTIVE_PYTHON", "false"),
        ("PIPENV_VENV_IN_PROJECT", "1"),
        ("PDM_CHECK_UPDATE", "false"),
    ],
    // A suite may turn warnings into errors, which installers do not survive.
    online_env_vars: &[("PYTHONWARNINGS", "")],
    offline_env_vars: &[("UV_NO_SYNC", "1"), ("UV_OFFLINE", "1")],
    reporter_files: &[("sitecustomize.py", include_str!("../../reporters/sitecustomize.py"))],
    reporter_script: r#"export PYTHONPATH="$ROOST_REPORTERS${PYTHONPATH:+:$PYTHONPATH}"
export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml=$ROOST_REPORTS/pytest-\$ROOST_PID.xml --continue-on-collection-errors""#,
    host_directories: &[
        HostDirectory { env_var: Some("PYENV_ROOT"), default: ".pyenv", subdirectory: None },
        HostDirectory { env_var: Some("UV_PYTHON_INSTALL_DIR"), default: ".local/share/uv/python", subdirectory: None },
    ],
    host_programs: &[HostProgram { name: "uv", tree_marker: None }],
    ..Definition::EMPTY
};

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Pip,
    Uv,
    Poetry,
    Pipenv,
    Pdm,
}

impl Installer {
    /// Returns the installer and the file that shows it.
    fn from_directory(directory: &Directory) -> (Self, String) {
        let is_uv_workspace = |root: &Directory| {
            root.has_file("uv.lock") && root.read_text("pyproject.toml").contains("[tool.uv.workspace]")
        };
        let files =
            [("uv.lock", Self::Uv), ("poetry.lock", Self::Poetry), ("pdm.lock", Self::Pdm), ("Pipfile", Self::Pipenv)];
        if let Some((name, installer)) = files.into_iter().find(|(name, _)| directory.has_file(name)) {
            (installer, directory.resolve_path(name))
        } else if let Some(root) = directory.list_ancestors().find(is_uv_workspace) {
            (Self::Uv, root.resolve_path("uv.lock"))
        } else if directory.read_text("pyproject.toml").contains("[tool.poetry") {
            (Self::Poetry, directory.resolve_path("pyproject.toml"))
        } else {
            let manifest = directory.find_file(DEFINITION.package_manifests);
            (Self::Pip, manifest.map_or("the test files".into(), |name| directory.resolve_path(name)))
        }
    }

    /// The other installers create `.venv`, which is on `PATH`.
    fn get_command_prefix(self) -> &'static str {
        if self == Self::Uv { "uv run --no-sync " } else { "" }
    }
}

impl Toolchain for Python {
    fn get_definition(&self) -> &'static Definition {
        &DEFINITION
    }

    fn detect_test_command(&self, directory: &Directory) -> Option<Declared> {
        let has_manifest = directory.find_file(DEFINITION.package_manifests).is_some();
        if !has_test_files(directory, ".py") || (directory.has_file("package.json") && !has_manifest) {
            return None;
        }
        let (installer, origin) = Installer::from_directory(directory);
        let prefix = installer.get_command_prefix();
        let settings = read_manifests(directory, &["pytest.ini", "tox.ini", "setup.cfg"]);
        let manage_script = directory.find_file(&["manage.py", "src/manage.py"]);
        Some(match (manage_script, settings.contains("pytest-django") || settings.contains("pytest_django")) {
            (Some(script), false) => {
                let start_directory = if script.starts_with("src/") { " src" } else { "" };
                directory.declare_value(format!("{prefix}python3 {script} test{start_directory} --no-input"), script)
            }
            (Some(script), true) if !settings.contains("DJANGO_SETTINGS_MODULE") && !settings.contains("--ds") => {
                let module =
                    pattern!(r#"DJANGO_SETTINGS_MODULE["'],\s*["']([\w.]+)"#).captures(directory.read_text(script));
                let flag = module.map(|module| format!(" --ds={}", &module[1])).unwrap_or_default();
                Declared::new(
                    format!("{prefix}python3 -m pytest -q{flag}{}", get_collection_flag(directory, &settings)),
                    origin,
                )
            }
            _ if installer == Installer::Uv => {
                Declared::new(format!("{prefix}pytest -q{}", get_collection_flag(directory, &settings)), origin)
            }
            _ => Declared::new(format!("python3 -m pytest -q{}", get_collection_flag(directory, &settings)), origin),
        })
    }

    fn detect_setup(&self, directory: &Directory, test_command: &str) -> Option<Declared> {
        let (installer, origin) = Installer::from_directory(directory);
        let manifest = directory.read_toml("pyproject.toml");
        let extras = list_test_groups(&manifest["project"]["optional-dependencies"]);
        let groups = list_test_groups(&manifest["dependency-groups"]);
        let format_flags =
            |flag: &str, names: &[&str]| String::from_iter(names.iter().map(|name| format!(" {flag} {name}")));
        let lacks_pytest =
            test_command.contains("pytest") && !read_manifests(directory, DEFINITION.lock_files).contains("pytest");
        let add_pytest = |command: String, installation: &str| match lacks_pytest {
            true => format!("{command} && {installation} pytest"),
            false => command,
        };
        let command = match installer {
            Installer::Uv => {
                let given = pattern!(r" --(all-(extras|groups|packages)|(group|extra|package)[ =][\w-]+)")
                    .find_iter(test_command);
                let groups = Vec::from_iter(groups.into_iter().filter(|name| *name != "dev"));
                let flags = format_flags("--extra", &extras) + &format_flags("--group", &groups);
                add_pytest(
                    format!("uv sync --frozen{flags}{}", String::from_iter(given.map(|flag| flag.as_str()))),
                    "uv pip install",
                )
            }
            Installer::Poetry => {
                let groups = list_test_groups(&manifest["tool"]["poetry"]["group"]);
                let name = manifest["tool"]["poetry"]["name"].as_str().or(manifest["project"]["name"].as_str());
                let module = name.unwrap_or("unnamed").to_lowercase().replace('-', "_");
                let is_installable = manifest["tool"]["poetry"]["packages"].is_array()
                    || [module.clone(), format!("src/{module}")].iter().any(|path| directory.has_directory(path));
                let root_flag = if is_installable { "" } else { " --no-root" };
                let flags = format_flags("--with", &groups) + &format_flags("--extras", &extras);
                add_pytest(format!("poetry install --no-interaction{root_flag}{flags}"), "poetry run pip install")
            }
            Installer::Pipenv if directory.has_file("Pipfile.lock") => {
                add_pytest("pipenv sync --dev".into(), "pipenv run pip install")
            }
            Installer::Pipenv => add_pytest("pipenv install --dev --skip-lock".into(), "pipenv run pip install"),
            Installer::Pdm => format!("pdm install --frozen-lockfile{}", format_flags("--group", &extras)),
            Installer::Pip => build_pip_command(directory, &manifest, test_command)?,
        };
        Some(Declared::new(command, origin))
    }

    /// Django's runner and pytest-django migrate their own test database.
    fn detect_prepare(&self, directory: &Directory, services: &[Service]) -> Option<Declared> {
        let prefix = Installer::from_directory(directory).0.get_command_prefix();
        let settings = directory.find_file(&["alembic.ini"]).filter(|_| !services.is_empty())?;
        Some(directory.declare_value(format!("{prefix}alembic upgrade head"), settings))
    }

    fn detect_tool_version(&self, directory: &Directory, tool: &str) -> Option<Declared> {
        match tool {
            "python" => {
                let (manifest, pipfile) = (directory.read_toml("pyproject.toml"), directory.read_toml("Pipfile"));
                let in_setup =
                    pattern!(r#"python_requires\s*=\s*["']([^"']+)"#).captures(directory.read_text("setup.py"));
                let candidates = [
                    (manifest["project"]["requires-python"].as_str(), "pyproject.toml"),
                    (manifest["tool"]["poetry"]["dependencies"]["python"].as_str(), "pyproject.toml"),
                    (pipfile["requires"]["python_version"].as_str(), "Pipfile"),
                    (in_setup.as_ref().map(|captures| &captures[1]), "setup.py"),
                ];
                candidates.into_iter().find_map(|(version, name)| Some(directory.declare_value(version?, name)))
            }
            "poetry" => {
                let generator =
                    pattern!(r"generated by Poetry ([0-9]+)\.").captures(directory.read_text("poetry.lock"))?;
                Some(directory.declare_value(&generator[1], "poetry.lock"))
            }
            _ => None,
        }
    }

    fn find_script<'a>(&self, directory: &Directory<'a>, words: &[String]) -> Option<(Directory<'a>, String)> {
        let (manifest, table, name) = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["pdm", "run", name, ..] => ("pyproject.toml", "/tool/pdm/scripts", *name),
            ["poe", name, ..] => ("pyproject.toml", "/tool/poe/tasks", *name),
            ["task", name, ..] => ("pyproject.toml", "/tool/taskipy/tasks", *name),
            ["pipenv", "run", name, ..] => ("Pipfile", "/scripts", *name),
            _ => return None,
        };
        let manifest = directory.read_toml(manifest);
        let script = manifest.pointer(table)?.get(name)?;
        let text = [script, &script["cmd"], &script["shell"]].into_iter().find_map(Value::as_str)?;
        Some((directory.clone(), text.into()))
    }

    fn adapt_command(&self, _: &Directory, kind: CommandKind, command: &str) -> String {
        let command = pattern!(r"(^| )(python(3\.[0-9]+)?|(python3? -m )?coverage run( --(source|omit|include|rcfile) \S+| --\S+| -[ap])*) ")
            .replace(command, "${1}python3 ");
        // A copy of the package would not show a patch to its tests.
        let is_copied = kind == Install && !pattern!(" (-e|--editable) ").is_match(&command);
        let editable =
            pattern!(r#"(pip3? install.*) (["']?\.(\[[^\]]*\])?["']?)( |$)"#).replace(&command, "$1 -e $2$4");
        let command = if is_copied { &editable } else { &command };
        match kind {
            Test => remove_flags(
                command,
                r"-x|--exitfirst|--failfast|--maxfail[= ]\S+|--cov(-report|-config|-fail-under)?[= ][^-\s]\S*|--cov(-branch|-append|-report=)?|--junit-?xml[= ]\S+|--(splits|shard-id|num-shards)[= ]\S+|--group[= ][0-9]+",
            ),
            Install | InstallExtra if command.contains("--system") => {
                remove_flags(&command.replace("uv pip ", "pip "), "--system")
            }
            // `--locked` fails where a mirror's URL differs from the one in the lock file.
            Install | InstallExtra => {
                remove_flags(&command.replace("--locked", "--frozen"), "--user|--break-system-packages")
            }
            _ => command.to_string(),
        }
    }

    fn builds_on_install(&self, manifest_name: &str, manifest: &str, install_command: &str) -> bool {
        let copies_source = pattern!(r#"--no-editable|pip3? install( +([^- ]\S*|-[^e]\S*))* +["']?\.(["'\[ ]|$)"#);
        copies_source.is_match(install_command)
            || (manifest_name == "pyproject.toml" && pattern!("maturin|setuptools.rust").is_match(manifest))
    }

    fn get_new_test_path(&self, names: &TestNames) -> String {
        format!("{}test_{}_{}.py", names.test_directory, names.source_stem, names.tag)
    }
}

/// Returns the text of the manifests and requirement lists, followed by that of `other_names`.
fn read_manifests(directory: &Directory, other_names: &[&str]) -> String {
    let names = DEFINITION.package_manifests.iter().copied().filter(|name| *name != "manage.py");
    let names = names.chain(list_requirement_files(directory)).chain(other_names.iter().copied());
    names.map(|name| directory.read_text(name)).collect()
}

/// pytest does not collect `tests.py`, the name that Django generates, unless it is told to.
fn get_collection_flag(directory: &Directory, settings: &str) -> &'static str {
    let has_tests_module = directory.list_files().any(|path| paths::file_name(path) == "tests.py");
    let is_django = directory.find_file(&["manage.py", "src/manage.py"]).is_some();
    match has_tests_module && is_django && !settings.contains("python_files") {
        true => " -o 'python_files=tests.py test_*.py *_test.py'",
        false => "",
    }
}

fn list_test_groups(table: &Value) -> Vec<&str> {
    let names = list_entries(table).map(|(name, _)| name.as_str());
    let names = Vec::from_iter(names.filter(|name| ["test", "tests", "testing", "dev"].contains(name)));
    let has_pytest = |name: &&str| *name != "dev" && table[*name].to_string().contains("pytest");
    if names.iter().any(has_pytest) { names.into_iter().filter(|name| *name != "dev").collect() } else { names }
}

fn list_requirement_files<'a>(directory: &Directory<'a>) -> Vec<&'a str> {
    let is_for_tests = pattern!(
        r"^(requirements([-_./](base|common|dev|develop|development|local|tests?|testing))?|(dev|test)[-_]requirements)\.txt$"
    );
    directory.list_files().filter(|path| path.contains("requirements") && is_for_tests.is_match(path)).collect()
}

fn build_pip_command(directory: &Directory, manifest: &Value, test_command: &str) -> Option<String> {
    let mut arguments = Vec::new();
    let requirement_files = list_requirement_files(directory);
    let is_application = directory.has_file("manage.py") && manifest["build-system"].is_null();
    if directory.has_file("setup.py")
        || manifest["build-system"].is_object()
        || (manifest["project"].is_object() && !is_application)
    {
        let in_setup =
            pattern!(r#"(?m)^\s*["']?(tests?|testing)["']?\s*[:=]\s*\["#).captures(directory.read_text("setup.py"));
        let mut extras = list_test_groups(&manifest["project"]["optional-dependencies"]);
        extras.extend(in_setup.as_ref().map(|captures| &captures[1]));
        arguments.push(if extras.is_empty() { "-e .".into() } else { format!("-e '.[{}]'", extras.join(",")) });
    } else {
        let dependencies = files::list_elements(&manifest["project"]["dependencies"]);
        arguments.extend(dependencies.iter().filter_map(Value::as_str).map(quote_word));
    }
    // The pip that an interpreter bundles may be older than `--group`.
    for group in list_test_groups(&manifest["dependency-groups"]) {
        let dependencies = files::list_elements(&manifest["dependency-groups"][group]);
        arguments.extend(dependencies.iter().filter_map(Value::as_str).map(quote_word));
    }
    arguments.extend(requirement_files.iter().map(|path| format!("-r {path}")));
    if test_command.contains("pytest") && !arguments.iter().any(|argument| argument == "pytest") {
        arguments.push("pytest".into());
    }
    (!arguments.is_empty()).then(|| format!("pip install {}", arguments.join(" ")))
}
