//! Detection on small repositories, each of which declares its environment in one way.

use roost_events::job::Package;

use super::*;
use crate::services::get_port;

const PYTHON_TEST: (&str, &str) = ("tests/test_shop.py", "def test_cost(): pass");
const WORKFLOW: &str = ".github/workflows/ci.yml";

fn try_detect(files: &[(&str, &str)]) -> Result<Checkout> {
    let hash_file = |(path, text): &(&str, &str)| ((*path).to_owned(), hash_parts([*text]));
    let mut repository = RepositoryFiles::new(files.iter().map(hash_file).collect());
    files.iter().for_each(|(path, text)| repository.load_file((*path).into(), text.as_bytes()));
    let policy = files.iter().find(|(path, _)| *path == POLICY_PATH).map_or("", |(_, text)| text);
    detect_checkout(&repository, &Policy::parse(policy.as_bytes())?, &Overrides::default())
}

fn detect_package(files: &[(&str, &str)]) -> Package {
    try_detect(files).unwrap().packages.remove(0)
}

fn describe_services(package: &Package) -> Vec<String> {
    let describe = |service: &roost_events::job::Service| {
        let [host, user, database] =
            [&service.hostname, &service.user, &service.database].map(|part| part.clone().unwrap_or_default());
        format!("{}@{} {user}@{host}:{}/{database}", service.kind, service.version, get_port(service))
    };
    package.environment.services.iter().map(describe).collect()
}

const MATRIX_WORKFLOW: &str = r#"
on: [pull_request]
env: { TZ: UTC }
jobs:
  e2e:
    steps: [{ run: "playwright install && pytest e2e" }]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: ["3.15-dev", "3.11", "3.12"]
        exclude: [{ python: "3.11" }]
        include: [{ python: "3.12", database: shop }]
    services:
      db:
        image: pgvector/pgvector:pg16
        env: { POSTGRES_USER: app, POSTGRES_DB: "${{ matrix.database }}" }
        ports: ["5433:5432"]
      search: { image: "elasticsearch:8" }
    steps:
      - uses: actions/setup-python@v6
        with: { python-version: "${{ matrix.python }}" }
      - run: |
          sudo apt-get install -y libvips
          pip install -r requirements.txt
          echo "MODE=test" >> $GITHUB_ENV
      - run: curl -O https://example.com/tool.tgz && tar xf tool.tgz && mv tool bin/
      - run: mysql -e 'select 1'
        if: matrix.database == 'other'
      - run: ./login --token ${{ secrets.TOKEN }}
      - run: alembic upgrade head
      - run: pytest -x --cov=shop
        env: { API_KEY: "${{ secrets.API_KEY }}", SECRET_KEY: "${{ secrets.KEY }}" }
"#;

#[test]
fn a_github_job_gives_the_whole_environment_from_one_linux_combination() {
    let example = (".env.example", "SECRET_KEY=example\nOTHER=unused");
    let checkout = try_detect(&[PYTHON_TEST, (WORKFLOW, MATRIX_WORKFLOW), ("requirements.txt", ""), example]).unwrap();
    let package @ Package { environment, .. } = &checkout.packages[0];
    assert_eq!(package.setup.as_deref(), Some("pip install -r requirements.txt"));
    assert_eq!((environment.prepare.as_deref(), package.test.as_str()), (Some("alembic upgrade head"), "pytest"));
    assert_eq!((environment.tools["python"].as_str(), environment.tools["libvips"].as_str()), ("3.12", "*"));
    assert_eq!(describe_services(package), ["postgres@16 app@db:5433/shop"]);
    assert_eq!(environment.services[0].extensions, ["vector"]);
    assert_eq!(format!("{:?}", environment.env_vars), r#"{"MODE": "test", "SECRET_KEY": "example", "TZ": "UTC"}"#);
    assert_eq!(package.origins["tools.python"], ".github/workflows/ci.yml, job test");
    assert!(
        checkout.warnings[0].contains("`elasticsearch:8` is not supported")
            && checkout.warnings[1].contains("needs a secret")
    );
}

#[test]
fn a_workflow_saved_on_windows_gives_the_same_environment() {
    let saved = format!("\u{feff}{}", MATRIX_WORKFLOW.trim_start().replace('\n', "\r\n"));
    assert_eq!(
        detect_package(&[PYTHON_TEST, (WORKFLOW, &saved)]),
        detect_package(&[PYTHON_TEST, (WORKFLOW, MATRIX_WORKFLOW)])
    );
}

#[test]
fn a_rendered_policy_gives_the_same_environment_again() {
    let files = [PYTHON_TEST, (WORKFLOW, MATRIX_WORKFLOW), ("requirements.txt", "")];
    let detected = try_detect(&files).unwrap();
    let policy = crate::render_policy(&detected, &ProposedBands::default());
    let mut from_policy = try_detect(&[PYTHON_TEST, ("requirements.txt", ""), (POLICY_PATH, &policy)]).unwrap();
    let (setup, origins) = (from_policy.setup, detected.packages[0].origins.clone());
    assert_eq!(Package { setup, origins, ..from_policy.packages.remove(0) }, detected.packages[0]);
}

#[test]
fn local_reusable_workflows_and_composite_actions_are_read_with_their_inputs() {
    let package = detect_package(&[
        (WORKFLOW, "on: push\njobs:\n  call:\n    uses: ./.github/workflows/shared.yml\n    with: { node: '22' }"),
        (
            ".github/workflows/shared.yml",
            "on: { workflow_call: { inputs: { node: { default: '18' } } } }\njobs:\n  test:\n    defaults: { run: { working-directory: web } }\n    steps:\n      - uses: ./.github/setup\n        with: { version: '${{ inputs.node }}' }\n      - run: pnpm test --coverage\n  again: { uses: ./.github/workflows/shared.yml }",
        ),
        (
            ".github/setup/action.yml",
            "runs:\n  steps:\n    - uses: actions/setup-node@v4\n      with: { node-version: '${{ inputs.version }}' }",
        ),
        ("web/package.json", r#"{"packageManager": "pnpm@9.1.0+sha512.abc", "scripts": {"test": "vitest"}}"#),
        ("web/pnpm-lock.yaml", "lockfileVersion: '9.0'"),
    ]);
    assert_eq!((package.path.as_str(), package.test.as_str()), ("web", "pnpm test"));
    assert_eq!(package.setup.as_deref(), Some("pnpm install --frozen-lockfile"));
    assert_eq!(format!("{:?}", package.environment.tools), r#"{"node": "22", "pnpm": "9.1.0"}"#);
}

#[test]
fn a_workflow_that_cannot_be_used_is_named_and_the_conventions_apply() {
    let aliases =
        String::from_iter((1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)));
    for (workflow, expected) in [
        ("jobs: [unclosed".into(), "ci.yml was not used: it is not valid YAML"),
        (format!("a0: &a0 x\n{aliases}"), "not valid YAML"),
        ("[".repeat(100_000), "not valid YAML"),
        ("#".repeat(2 << 20), "larger than 1 MB"),
        (
            "on: push\njobs: { test: { uses: team/ci/.github/workflows/test.yml@v1 } }".into(),
            "reusable workflow team/ci/",
        ),
    ] {
        let checkout = try_detect(&[PYTHON_TEST, (WORKFLOW, &workflow)]).unwrap();
        assert!(checkout.warnings[0].contains(expected), "{:?}", checkout.warnings);
        assert_eq!(checkout.packages[0].test, "python3 -m pytest -q");
    }
}

#[test]
fn a_gitlab_job_is_read_through_includes_extends_and_references() {
    let package = detect_package(&[
        (
            ".gitlab-ci.yml",
            "include: [{ local: /ci/base.yml }]\nvariables: { MYSQL_DATABASE: shop }\nspecs:\n  extends: .rails\n  script: [!reference [.install, script], bundle exec rspec]",
        ),
        (
            "ci/base.yml",
            ".install: { script: [bundle install] }\n.rails:\n  extends: .rails\n  image: ruby:3.3-slim\n  services: [{ name: 'mysql:5.7', alias: db }, redis]\n  variables: { URL: 'mysql2://root@db/$MYSQL_DATABASE' }",
        ),
    ]);
    assert_eq!((package.setup.as_deref(), package.test.as_str()), (Some("bundle install"), "bundle exec rspec"));
    assert_eq!(describe_services(&package), ["mysql@8.0 root@db:3306/shop", "redis@* @redis:6379/"]);
    assert_eq!(package.environment.tools["ruby"], "3.3");
}

#[test]
fn tests_that_ci_runs_in_a_compose_service_get_its_variables_and_dependencies() {
    let compose = "services:\n  web: { build: ., depends_on: [db], environment: ['DB_HOST=db'] }\n  db: { image: 'postgres:15.3', ports: ['6000:5432'] }\n  cache: { image: redis }";
    let workflow = "on: push\njobs: { test: { steps: [{ run: docker compose -f local.yml run --rm web pytest }] } }";
    let package = detect_package(&[PYTHON_TEST, ("local.yml", compose), (WORKFLOW, workflow)]);
    assert_eq!((package.test.as_str(), describe_services(&package)), ("pytest", vec!["postgres@15 @db:5432/".into()]));
}

#[test]
fn an_example_env_file_gives_services_and_never_a_value_of_this_process() {
    let example = "DATABASE_URL=postgresql+asyncpg://app:p%40ss@localhost:5440/shop\nCACHE=redis://cache.example.com\nNODE_ENV=production\nEMPTY=\nLEAK=a${PATH}b";
    let package = detect_package(&[PYTHON_TEST, (".env.example", example)]);
    assert_eq!(describe_services(&package), ["postgres@* app@:5440/shop"]);
    assert_eq!(package.environment.services[0].password.as_deref(), Some("p@ss"));
    assert_eq!(Vec::from_iter(package.environment.env_vars.keys()), ["CACHE", "DATABASE_URL", "LEAK"]);
    assert_eq!(package.environment.env_vars["LEAK"], "ab");
}

#[test]
fn a_tool_version_comes_from_the_first_source_that_declares_one() {
    let sources = [
        (POLICY_PATH, "[tools]\npython = '3.14'", "3.14"),
        (WORKFLOW, "on: push\njobs: { test: { container: 'python:3.13-slim', steps: [{ run: pytest }] } }", "3.13"),
        (
            ".devcontainer/devcontainer.json",
            "// comment\n{\"image\": \"example.com/devcontainers/python:1-3.12-bookworm\",}",
            "3.12",
        ),
        (".python-version", "3.11\n", "3.11"),
        (".tool-versions", "nodejs 20\npython 3.10.4", "3.10.4"),
        ("pyproject.toml", "[project]\nrequires-python = '>=3.9'", ">=3.9"),
    ];
    for (index, (.., expected)) in sources.iter().enumerate() {
        let files = Vec::from_iter(sources[index..].iter().map(|(path, text, _)| (*path, *text)).chain([PYTHON_TEST]));
        assert_eq!(detect_package(&files).environment.tools["python"], *expected);
    }
}

#[test]
fn each_package_manager_gets_its_own_commands() {
    let manifest = ("package.json", r#"{"scripts": {"test": "jest"}}"#);
    let pytest = ("pyproject.toml", "[dependency-groups]\ntest = ['pytest']");
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: &[(Files, &str, &str)] = &[
        (&[PYTHON_TEST, pytest, ("uv.lock", "")], "uv sync --frozen --group test", "uv run --no-sync pytest -q"),
        (
            &[PYTHON_TEST, pytest, ("poetry.lock", "")],
            "poetry install --no-interaction --no-root",
            "python3 -m pytest -q",
        ),
        (&[PYTHON_TEST, pytest, ("pdm.lock", "")], "pdm install --frozen-lockfile", "python3 -m pytest -q"),
        (&[PYTHON_TEST, ("Pipfile", "pytest"), ("Pipfile.lock", "")], "pipenv sync --dev", "python3 -m pytest -q"),
        (
            &[("shop/tests.py", ""), ("manage.py", ""), ("requirements.txt", "")],
            "pip install -r requirements.txt",
            "python3 manage.py test --no-input",
        ),
        (&[manifest, ("package-lock.json", "")], "npm ci", "npm test --ignore-scripts"),
        (
            &[manifest, ("yarn.lock", "# yarn lockfile v1")],
            "yarn install --frozen-lockfile",
            "npm test --ignore-scripts",
        ),
        (&[manifest, ("yarn.lock", "__metadata:\n  version: 8")], "yarn install --immutable", "yarn test"),
        (&[manifest, ("bun.lock", "")], "bun install --frozen-lockfile", "bun run test"),
        (
            &[manifest, ("composer.json", r#"{"phpunit/phpunit": "*"}"#), ("phpunit.xml", "")],
            "composer install",
            "vendor/bin/phpunit",
        ),
        (&[manifest, ("Gemfile", ""), ("spec/a_spec.rb", "")], "bundle install", "bundle exec rspec"),
    ];
    for (files, setup, test) in cases {
        let package = detect_package(files);
        assert_eq!((package.setup.as_deref(), package.test.as_str()), (Some(*setup), *test));
    }
}

#[test]
fn the_cache_keys_change_only_with_their_inputs() {
    let get_keys = |setup: &str, extra_file: (&str, &str)| {
        let policy = format!("setup = '{setup}'\nprepare = 'sh migrate.sh'\ntest = 'pytest'");
        let checkout = try_detect(&[
            (POLICY_PATH, &policy),
            ("migrate.sh", "python3 tools/apply.py"),
            ("shop/cart.py", ""),
            extra_file,
        ])
        .unwrap();
        (checkout.locks, checkout.packages[0].environment.prepare_key.clone())
    };
    let (setup_key, prepare_key) = get_keys("uv sync", ("shop/models.py", ""));
    assert_eq!(get_keys("uv sync", ("shop/views.py", "")), (setup_key.clone(), prepare_key.clone()));
    assert_ne!(get_keys("uv sync", ("uv.lock", "")).0, setup_key);
    for input in ["shop/migrations/0002.py", "tools/apply.py"] {
        assert_ne!(get_keys("uv sync", (input, "")).1, prepare_key, "{input}");
    }
    for builds_source in ["pip install .", "uv sync --no-editable", "cp -r shop built", "make build"] {
        assert_eq!(get_keys(builds_source, ("README.md", "")).0, None, "{builds_source}");
    }
}

#[test]
fn a_repository_opens_only_well_known_download_hosts() {
    let get_hosts = |requirement| try_detect(&[PYTHON_TEST, ("requirements.txt", requirement)]).unwrap().download_hosts;
    assert_eq!(get_hosts("a @ git+https://gitlab.com/team/a.git"), ["gitlab.com"]);
    assert_eq!(get_hosts("a @ git+https://git.example.com/a.git\n# See https://github.com/team/a"), [""; 0]);
}

#[test]
fn an_invalid_policy_value_is_named() {
    for (policy, expected) in [
        ("services = ['postgress@16']", "did you mean `postgres`"),
        ("services = [{ name = 'redis', prot = 1 }]", "did you mean `port`"),
        ("services = [{ name = 'redis', port = 80 }]", "1024 or higher"),
        ("services = [{ name = 'postgres', user = 'a\"; --' }]", "may contain only letters"),
        ("[tools]\npython = 3.10", "line 2: put the version in quotes"),
        ("[tools]\npython = 'new'", "tools.python is \"new\""),
        ("[tools]\n'a; b' = '*'", "not a package name"),
        ("[env]\nPATH = '/tmp'", "cannot set \"PATH\""),
    ] {
        let error = format!("{:#}", try_detect(&[PYTHON_TEST, (POLICY_PATH, policy)]).unwrap_err());
        assert!(error.contains(expected) && error.contains(POLICY_PATH), "{error}");
    }
}

#[test]
fn set_up_from_ci_installs_the_package_as_editable_and_the_policys_runner_too() {
    let workflow =
        "on: push\njobs: { test: { steps: [{ run: \"pip install '.[test]'\" }, { run: python -m unittest }] } }";
    let get_setup = |policy| detect_package(&[PYTHON_TEST, (WORKFLOW, workflow), (POLICY_PATH, policy)]).setup.unwrap();
    assert_eq!(get_setup(""), "pip install -e '.[test]'");
    assert_eq!(get_setup("test = 'pytest'"), "pip install pytest && pip install -e '.[test]'");
}

#[test]
fn a_release_channel_in_ci_overrides_the_version_of_an_image() {
    for action in ["actions-rs/toolchain@v1, with: { toolchain: stable }", "dtolnay/rust-toolchain@stable"] {
        let workflow =
            format!("on: push\njobs: {{ test: {{ steps: [{{ uses: {action} }}, {{ run: cargo test }}] }} }}");
        let package = detect_package(&[("Cargo.toml", ""), ("Dockerfile", "FROM rust:1.67"), (WORKFLOW, &workflow)]);
        assert_eq!(package.environment.tools["rust"], "*", "{action}");
    }
}

#[test]
fn a_lock_file_that_current_rust_cannot_compile_gets_the_last_release_that_can() {
    for (version, expected) in [("0.3.34", "1.79"), ("0.3.36", "*")] {
        let lock_file = format!("[[package]]\nname = \"time\"\nversion = \"{version}\"");
        assert_eq!(
            detect_package(&[("Cargo.toml", ""), ("Cargo.lock", &lock_file)]).environment.tools["rust"],
            expected
        );
    }
}
