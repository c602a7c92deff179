//! Real servers in the sandbox, each declared by another source.

use super::proof::{add, assert_proven};
use crate::harness::*;

/// A test module whose one test runs a shell command and compares its output.
fn build_shell_test(command: &str, expected: &str) -> String {
    format!(
        "import subprocess, unittest\nclass Service(unittest.TestCase):\n    def test_output(self):\n        \
        self.assertEqual(subprocess.check_output(r'''{command} ''', shell=True, text=True).split(), {expected:?}.split())\n"
    )
}

async fn assert_test_passes(files: &[(&str, &str)], command: &str, expected: &str) {
    let world = World::of(&[files, &[("test_service.py", &build_shell_test(command, expected))]].concat()).await;
    let check = world.check_project().await;
    assert_eq!((&check["ok"], &check["passed"]), (&true.into(), &1.into()), "{check}");
}

const WORKFLOW: &str = "on: [push]
jobs:
  test:
    services:
      postgres: { image: postgres, env: { POSTGRES_USER: shop, POSTGRES_PASSWORD: secret }, ports: ['5544:5432'] }
      cache: { image: 'redis:7', ports: ['6379:6379'] }
    env: { DATABASE_URL: 'postgres://shop:secret@localhost:5544/shop' }
    steps:
      - run: sh migrate.sh
      - run: python -m unittest
";

/// Its test fails if it sees the writes of an earlier run.
async fn create_shop_with_services() -> World {
    let writes = r#"psql -Atq "$DATABASE_URL" -c "insert into visits values (1)" -c "select count(*) from visits"; redis-cli -h cache incr visits"#;
    World::of(&[
        (".github/workflows/ci.yml", WORKFLOW),
        ("migrate.sh", "set -e\ncat migrations/*.sql | psql \"$DATABASE_URL\"\nredis-cli set visits 10\n"),
        (
            "migrations/1.sql",
            "create table visits (id int); create table rates (country text); insert into rates values ('DE');\n",
        ),
        ("query.sh", "psql -At \"$DATABASE_URL\" -c \"select count(*) from rates where country = 'de'\"\n"),
        ("test_writes.py", &build_shell_test(writes, "1 11")),
    ])
    .await
}

#[tokio::test]
async fn every_run_starts_from_the_same_migrated_data_which_is_cached_by_the_migrations() {
    let world = create_shop_with_services().await;
    let fix = add("test_query.py", &build_shell_test("sh query.sh", "1")) + "sed -i \"s/'de'/'DE'/\" query.sh";
    let runs_prepare = async |files: &[(&str, &str)]| {
        world.repository.commit(files);
        let proof = assert_proven(&world, &fix).await;
        assert_eq!((&proof["old_tests"], &proof["flags"]), (&1.into(), &serde_json::json!([])), "{proof:#}");
        proof["stderr"].to_string().contains("running `sh migrate.sh`")
    };
    assert!(runs_prepare(&[]).await);
    assert!(!runs_prepare(&[("other.py", "")]).await);
    assert!(runs_prepare(&[("migrations/2.sql", "create table other ();")]).await);

    let migration = add("test_new.py", &build_shell_test(r#"psql -At -c "select count(*) from rates""#, "2"))
        + &add("migrations/3.sql", "insert into rates values ('NZ');");
    assert_proven(&world, &migration).await;
}

#[tokio::test]
async fn the_fixers_command_has_the_services_and_its_writes_reach_no_proof() {
    let world = create_shop_with_services().await;
    let agent = add("test_query.py", &build_shell_test("sh query.sh", "1"))
        + r#"psql -c "insert into visits values (2)" && sed -i "s/'de'/'$(psql -At -c 'select country from rates')'/" query.sh"#;
    let ran = world.json(&["fix", "No rate is found", "--repo=project", "--no-panel", "--agent-command", &agent]).await;
    assert_eq!(
        (&ran.value()["outcome"], &ran.value()["proof"]["old_tests"]),
        (&"fixed".into(), &1.into()),
        "{}",
        ran.stderr
    );
    world.finish().await;
}

#[tokio::test]
async fn mysql_comes_from_a_compose_file_with_its_init_script() {
    let compose = "services:
  app: { build: ., depends_on: [db], environment: { DB_HOST: db } }
  db:
    image: mysql:8.4
    environment: [MYSQL_USER=shop, 'MYSQL_PASSWORD=${PASSWORD:-it''s}', MYSQL_ROOT_PASSWORD=root, MYSQL_DATABASE=shop]
    volumes: ['./init:/docker-entrypoint-initdb.d']";
    let files =
        [("compose.yaml", compose), ("init/1.sql", "create table rates (rate int); insert into rates values (5);")];
    let query = r#"MYSQL_PWD="it's" mysql -N -h $DB_HOST -u shop shop -e "select rate, left(version(), 3) from rates""#;
    assert_test_passes(&files, query, "5 8.4").await;
}

#[tokio::test]
async fn mongodb_comes_from_a_gitlab_job_under_its_alias() {
    let pipeline = "test:
  services: [{ name: 'mongo:8.0', alias: documents }]
  variables: { MONGO_INITDB_ROOT_USERNAME: shop, MONGO_INITDB_ROOT_PASSWORD: secret }
  script: [pip install pymongo, python -m unittest]";
    let count = r#"python -c 'import pymongo; rates = pymongo.MongoClient("mongodb://shop:secret@documents").shop.rates; rates.insert_one({}); print(rates.count_documents({}))'"#;
    assert_test_passes(&[(".gitlab-ci.yml", pipeline)], count, "1").await;
}

#[tokio::test]
async fn pgvector_comes_from_a_devcontainers_compose_file_and_its_address_from_the_example_env_file() {
    let files = [
        (".devcontainer/devcontainer.json", r#"{"dockerComposeFile": "services.yml"}"#),
        (".devcontainer/services.yml", "services: { db: { image: 'pgvector/pgvector:pg17' } }"),
        (".env.example", "DATABASE_URL=postgres://app:app@db:5432/shop"),
    ];
    let query = r#"psql -At "$DATABASE_URL" -c "select '[0,0]'::vector <-> '[3,4]'" -c "select left(current_setting('server_version'), 2)""#;
    assert_test_passes(&files, query, "5 17").await;
}

#[tokio::test]
async fn a_supabase_project_gets_its_roles_its_auth_schema_and_its_migrations() {
    let owner = "00000000-0000-0000-0000-000000000001";
    let migration = "create table notes (id uuid default uuid_generate_v4(), owner uuid references auth.users);
        alter table notes enable row level security;
        create policy own on notes to authenticated using (owner = auth.uid());";
    let seed = format!(
        "insert into auth.users (id) values ('{owner}'); insert into notes (owner) values ('{owner}'), (null);"
    );
    let files = [
        ("supabase/config.toml", "[db]\nport = 54322"),
        ("supabase/migrations/1_notes.sql", migration),
        ("supabase/seed.sql", &seed),
    ];
    let query = format!(
        r#"psql -Atq postgres://postgres:postgres@127.0.0.1:54322/postgres -c "set role authenticated; set request.jwt.claim.sub = '{owner}'" -c "select count(*) from notes""#
    );
    assert_test_passes(&files, &query, "1").await;
}

#[tokio::test]
async fn no_ci_step_service_or_variable_reaches_the_host() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut world = World::of(&[]).await;
    world.set("DEPLOY_KEY", "made-up-secret");
    world.write("host-file", "made-up-secret");
    let (host_file, loader_log) = (world.path("host-file").display().to_string(), format!("/tmp/loader-log-{port}"));
    let probe = format!(
        "env; cat {host_file}; python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))' && echo reached; echo probed"
    );
    let workflow = format!(
        "on: push
env: {{ KEY: '${{{{ secrets.DEPLOY_KEY }}}}', LD_DEBUG: statistics, LD_DEBUG_OUTPUT: '{loader_log}' }}
jobs:
  test:
    services: {{ db: {{ image: postgres, volumes: ['{host_file}:/docker-entrypoint-initdb.d/1.sql'] }} }}
    steps:
      - run: sh probe.sh > prepare.log 2>&1
      - run: psql -c \"copy (select 1) to program 'sh /sandbox/work/probe.sh > /sandbox/work/service.log 2>&1'\"
      - run: python -m unittest"
    );
    let test = "import unittest\nclass Probe(unittest.TestCase):\n    def test_logs(self):\n        self.fail(open('prepare.log').read() + open('service.log').read())";
    world.repository.commit(&[
        (".github/workflows/ci.yml", &workflow),
        ("probe.sh", &probe),
        ("test_probe.py", test),
        (".env.example", "KEY=${DEPLOY_KEY}"),
    ]);

    let output = world.check_project().await["stderr"].to_string();
    assert!(output.matches("probed").count() >= 2, "{output}");
    for forbidden in ["made-up", "reached"] {
        assert_lacks(&output, forbidden);
    }
    assert!(listener.accept().is_err());
    // Each process that had the variables wrote such a file, and a sandbox has a `/tmp` of its own.
    let mut host_files = std::fs::read_dir("/tmp").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    assert_eq!(host_files.find(|path| path.starts_with(&loader_log)), None);
}
