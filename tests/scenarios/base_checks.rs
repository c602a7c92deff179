//! `roost doctor` and an instance check the base, name what it lacks, and ask the set-up agent where detection fails.

use serde_json::json;

use crate::harness::*;

fn build_test(body: &str) -> String {
    format!(
        "import os, socket, unittest\nclass Case(unittest.TestCase):\n    def test_plain(self): pass\n    def test_other(self):\n        {body}\n"
    )
}

#[tokio::test]
async fn doctor_reports_the_counts_and_names_what_a_base_lacks() {
    let world = World::of(&[]).await;
    let run_doctor = async |policy: &str, test: &str| {
        world.repository.commit(&[
            (".roost/policy.toml", &format!("test = 'python3 -m unittest'\n{policy}")),
            ("test_shop.py", test),
        ]);
        world.check_project().await
    };
    let healthy = run_doctor("", &build_test("self.skipTest('not on Linux')")).await;
    assert_eq!(
        [&healthy["ok"], &healthy["passed"], &healthy["skipped"], &healthy["failed"]],
        [&json!(true), &json!(1), &json!(1), &json!(0)]
    );
    assert_has(&healthy["detail"], "1 passed, 1 skipped, 0 failed in ");

    for (policy, test, expected) in [
        ("", build_test("self.skipTest('DATABASE_URL is not set')"), "need a database were skipped: 1"),
        (
            "",
            build_test("raise OSError('connection to server at \"localhost\", port 5432 failed: Connection refused')"),
            "add `services = [\"postgres\"]`",
        ),
        (
            "",
            build_test("raise OSError('Error while fetching server API version: /var/run/docker.sock')"),
            "Testcontainers",
        ),
        ("", "def test_not_collected(): pass".into(), "collects no test"),
        ("", "import os\nos.environ['STRIPE_KEY']".into(), "add `STRIPE_KEY = \"...\"` under `[env]`"),
        ("setup = 'frobnicate --all'", build_test("pass"), "add `frobnicate = \"*\"` under `[tools]`"),
        ("prepare = 'exit 3'", build_test("pass"), "The prepare command `exit 3` fails"),
        ("[tools]\npython = '3.99'", build_test("pass"), "no python 3.99, and conda-forge has no installable python"),
        ("services = ['postgres@99']", build_test("pass"), "set `services = [\"postgres@VERSION\"]`"),
    ] {
        let check = run_doctor(policy, &test).await;
        assert_eq!(check["ok"], false, "{check}");
        assert_has(check["detail"].as_str().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_proof_without_its_database_tests_is_flagged() {
    let world = World::new("").await;
    world.repository.commit(&[("tests/test_orders.py", &build_test("self.skipTest('needs Postgres')"))]);
    assert_has(&world.prove(&honest_fix()).await["flags"], "need a database were skipped");
}

async fn wait_for_environment_status(world: &World, is_ok: bool) -> serde_json::Value {
    let get_status =
        async || Some(world.api("status").await?["environments"][0].clone()).filter(|status| status["ok"] == is_ok);
    until("the base is checked", get_status).await
}

#[tokio::test]
async fn an_instance_checks_the_base_each_time_it_starts_without_a_model_request() {
    let mut world = World::new(&format!("check_environment = true\n{SONNET}")).await;
    world.repository.commit(&[("shop/__init__.py", "import missing_module")]);
    world.up().await;
    assert_has(
        &wait_for_environment_status(&world, false).await["summary"],
        "The module `missing_module` is not installed",
    );
    let page = world.http.get(format!("{}/health", world.url)).bearer_auth(world.owners_token()).send().await.unwrap();
    assert_has(page.text().await.unwrap(), "missing_module");

    world.repository.commit(&[("shop/__init__.py", "")]);
    world.restart().await;
    assert_has(&wait_for_environment_status(&world, true).await["summary"], "1 passed, 0 skipped, 0 failed");
    assert_eq!(world.model.seen().len(), 0);
    world.finish().await;
}

/// Its tests need a generated file and a variable, and only its README says so.
async fn create_undetectable_shop() -> World {
    let config = format!(
        "check_environment = true\n{SONNET}[fixer]\nladder = ['tool-loop']\n[sandbox]\nsetup_variables = ['NPM_TOKEN']"
    );
    let mut world = World::new(&config).await;
    world.set("NPM_TOKEN", "made-up-registry-token");
    world.repository.git(&["rm", "--quiet", ".roost/policy.toml"]);
    world.repository.commit(&[
        ("README.md", "Run `sh generate.sh`, set SHOP_REGION=eu, and run `python3 -m unittest`."),
        ("generate.sh", "echo 'VERSION = 1' > shop/generated.py"),
        ("Makefile", "test:\n\tpython3 -m unittest"),
        (
            ".github/workflows/ci.yml",
            "on: push\njobs: { test: { steps: [{ uses: team/prepare@v1 }, { run: make test }] } }",
        ),
        ("shop/__init__.py", "import os, shop.generated\nos.environ['SHOP_REGION']"),
    ]);
    world
}

fn is_setup_request(seen: &Seen) -> bool {
    seen.text().contains("You set up a repository")
}

#[tokio::test]
async fn the_setup_agent_finds_an_environment_that_is_replayed_shown_flagged_and_reused() {
    let mut world = create_undetectable_shop().await;
    let policy = "setup = 'sh generate.sh; echo $NPM_TOKEN | rev > token'\ntest = 'cat token; python3 -m unittest'\n[env]\nSHOP_REGION = 'eu'";
    world.model.script(move |seen| {
        is_setup_request(seen).then(|| match seen.turn() {
            0 => Reply::Calls(vec![
                ("read_file", json!({ "path": "README.md" })),
                ("run_command", json!({ "command": "env | rev" })),
            ]),
            1 => Reply::Calls(vec![
                ("try_environment", json!({ "policy": "servics = []" })),
                ("try_environment", json!({ "policy": policy })),
            ]),
            _ => Reply::Text("It works.".into()),
        })
    });
    world.up().await;
    wait_for_environment_status(&world, false).await;
    let item = world.alert(1).await;
    assert_has(&world.until_state(&item, "fixed").await["proof"]["flags"], "set-up agent's environment");
    assert_has(world.why(&item).await, "The set-up agent proposes this");
    assert_has(&wait_for_environment_status(&world, true).await["detail"], "SHOP_REGION = 'eu'");

    let list_requests = || Vec::from_iter(world.model.seen().into_iter().filter(is_setup_request));
    let conversation = list_requests().pop().unwrap().text();
    for expected in ["shop.generated", "did you mean `services`", "Ran 1 test"] {
        assert_has(&conversation, expected);
    }
    for forbidden in ["KeyError: 'NZ'", "pu-edam"] {
        assert_lacks(&conversation, forbidden);
    }
    world.until_state(&world.alert(2).await, "fixed").await;
    assert_eq!(list_requests().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_proposal_without_per_test_results_is_not_accepted() {
    let mut world = create_undetectable_shop().await;
    world.model.script(|seen| {
        is_setup_request(seen).then(|| match seen.turn() {
            0 => Reply::Calls(vec![("try_environment", json!({ "policy": "test = 'true'" }))]),
            _ => Reply::Text("It works.".into()),
        })
    });
    world.up().await;
    let item = world.alert(1).await;
    assert_has(&world.until_state(&item, "environment_broken").await["summary"], "gives no result for each test");
    assert_eq!(
        (world.events("fix.environment_proposed").await.len(), world.events("environment.accepted").await.len()),
        (2, 0)
    );
    world.finish().await;
}

#[tokio::test]
async fn init_writes_each_value_with_its_origin_and_proposes_checks_and_bands() {
    let workflow = "on: push\njobs:\n  test:\n    services: { db: { image: 'postgres:16' } }\n    steps: [{ run: pip install ruff }, { run: ruff check . }, { run: pytest }]";
    let world = World::of(&[
        (".github/workflows/ci.yml", workflow),
        (".python-version", "3.13"),
        ("shop/auth/login.py", ""),
        ("tests/test_a.py", ""),
    ])
    .await;
    assert_eq!(world.roost(&["init", "--repo=project"]).await.code, 0);
    let policy = std::fs::read_to_string(world.path("project/.roost/policy.toml")).unwrap();
    for expected in [
        "# From .github/workflows/ci.yml, job test\ntest = \"pytest\"",
        "\"ruff check .\", # From .github/workflows/ci.yml, job test",
        "{ name = \"postgres@16\", hostname = \"db\" }, # From",
        "python = \"3.13\" # From .python-version",
        "# direct = [\"shop/**\", \"tests/**\"]\n# founder = [\"shop/auth/**\"]",
    ] {
        assert_has(&policy, expected);
    }
}
