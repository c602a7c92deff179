//! The command line as a newcomer meets it.

use std::path::Path;

use roost_host::Account;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn roost_fix_starts_an_instance_stops_it_and_leaves_a_story_to_ask_about() {
    let world = World::new("").await;
    let ran = world.fix_with(&format!("grep -q 'Shipping to NZ' || exit\n{}", honest_fix())).await;
    let fixed = ran.value();
    assert_eq!((ran.code, &fixed["outcome"]), (0, &json!("fixed")));
    assert_eq!(world.repository.fix_branches(), [fixed["branch"].as_str().unwrap()]);
    assert_has(&ran.stderr, "The tests run on the base");
    assert!(!world.path("data/postgres/data/postmaster.pid").exists());
    assert_has(world.why(fixed["branch"].as_str().unwrap()).await, "Fixed and proven");
    world.finish().await;
}

#[tokio::test]
async fn two_fixes_share_a_data_folder_though_the_first_stops_its_instance() {
    let world = World::new("").await;
    let (quick, slow) = (honest_fix(), format!("sleep 3\n{}", honest_fix()));
    let second = async {
        until("the first has an instance", async || world.path("data/run/url").exists().then_some(())).await;
        world.fix_with(&slow).await
    };
    let (first, second) = tokio::join!(world.fix_with(&quick), second);
    assert_eq!((first.code, second.code), (0, 0), "{}{}", first.stderr, second.stderr);
    world.finish().await;
}

#[tokio::test]
async fn it_works_for_an_ordinary_user_and_from_a_closed_and_deep_folder() {
    let mut world = World::new("").await;
    let deep = world.path(&format!("closed/{}", "a folder with a long name/".repeat(5)));
    roost_host::private_folder(&deep).unwrap();
    world.set("ROOST_DATA", deep.display());
    assert_eq!(world.fix_with(&honest_fix()).await.code, 0);

    let (user, home) = (Account::unprivileged("nobody").unwrap(), world.path("user"));
    Repository::shop(&home.join("shop"));
    walkdir::WalkDir::new(&home).into_iter().for_each(|entry| user.give(entry.unwrap().path()).unwrap());
    let mut fix = user.command(Path::new(ROOST), &[Path::new(ROOST).parent().unwrap()], "KILL").unwrap();
    fix.env("HOME", &home).env("PATH", "/usr/local/bin:/usr/bin:/bin").args([
        "fix",
        "NZ crashes",
        "--agent-command",
        &honest_fix(),
        "--repo",
    ]);
    let ran = Ran::from(fix.arg(home.join("shop"))).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert!(home.join(".local/share/nightroost/secret").exists());
    world.finish().await;
}

#[tokio::test]
async fn a_mistake_gets_one_line_that_says_what_to_do() {
    let mut world = World::new("").await;
    world.write("empty.txt", " \n");
    world.write("other.json", "{\"name\": \"shop\"}");
    world.write("latin.txt", b"Versand schl\xe4gt fehl");
    std::fs::create_dir(world.path("plain")).unwrap();
    for (arguments, says) in [
        (&["items"][..], "holds no instance: run `roost up`"),
        (&["fix", "NZ crashes", "--repo=plain"], "plain is not a git repository"),
        (&["fix", "NZ crashes", "--repo=nowhere"], "nowhere is not a folder"),
        (&["fix", "my report.txt", "--repo=shop"], "cannot read my report.txt"),
        (&["report", "empty.txt"], "describe the problem"),
        (&["report", "other.json"], "no Sentry event"),
        (&["report", "latin.txt"], "save it as UTF-8"),
        (&["fix", "NZ crashes", "--repo=shop"], "set ROOST_MODEL"),
        (&["why", "zzz"], "there is no item zzz"),
        (&["items", "--url", &world.url], "set ROOST_TOKEN"),
    ] {
        world.roost(arguments).await.assert_error(says);
    }
    for (config, says) in [
        ("[fixer]\nat_onse = 1", "line 5: unknown key `at_onse`; did you mean `at_once`?"),
        ("[projects.other]\nrepository = 'plain'", "is not a git repository"),
        ("[models.a]\nname = 'mystery'\nurl = 'https://models.example.com/v1'", "mystery has no known price"),
        ("[models.a]\nname = 'claude-sonnet-5'\nkey_variable = 'UNSET_KEY'", "set UNSET_KEY"),
    ] {
        world.configure(config);
        world.roost(&["up", "--listen=127.0.0.1:0"]).await.assert_error(says);
    }

    world.configure("");
    std::fs::create_dir(world.path("bin")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/git", world.path("bin/git")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/setpriv", world.path("bin/setpriv")).unwrap();
    world.set("PATH", world.path("bin").display());
    world.roost(&["up", "--listen=127.0.0.1:0"]).await.assert_error("run `sudo apt-get install bubblewrap`");
    world.repository.change(&honest_fix());
    world.roost(&["prove", "--repo=shop", "--base=main", "--head=change"]).await.assert_error("install bubblewrap");
}

#[tokio::test]
async fn a_failing_test_or_set_up_command_is_a_broken_environment_and_costs_nothing() {
    let world = World::running("").await;
    for (option, says) in [
        ("--test=python3 -m no_such_runner", "fails before any change"),
        ("--setup=exit 3", "The set-up command `exit 3` fails"),
    ] {
        let ran = world.json(&["fix", "NZ crashes", "--repo=shop", option]).await;
        assert_eq!((ran.code, &ran.value()["outcome"]), (1, &json!("environment_broken")));
        assert_has(&ran.value()["summary"], says);
    }
    world.repository.commit(&[(".roost/policy.toml", "tests = 'true'")]);
    assert_has(world.roost(&["fix", "NZ crashes", "--repo=shop", "--no-panel"]).await.stdout, "did you mean `test`?");
    assert!(world.model.seen().is_empty());

    world.roost(&["up", "--listen=127.0.0.1:0"]).await.assert_error("is in use by another instance");
    world.finish().await;
}

#[tokio::test]
async fn a_report_is_the_same_item_however_it_was_saved() {
    let world = World::running("[schedules]\npanel = '0 3 29 2 * UTC'").await;
    let text = "# Größe 送料 crashes\n\nIt happens for NZ.\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        world.write("report.md", content);
        assert_eq!(world.json(&["report", "report.md"]).await.value()["title"], "Größe 送料 crashes");
    }
    assert_eq!(world.json(&["items"]).await.value()["signals"], 1);
    world.finish().await;
}

#[tokio::test]
async fn init_writes_files_that_doctor_accepts_and_overwrites_nothing() {
    let mut world = World::new("").await;
    let repository = Repository::with(
        &world.path("web app"),
        &[("package.json", r#"{"scripts": {"test": "jest"}}"#), ("package-lock.json", "{}")],
    );
    let inside = async |world: &World, command| Ran::from(world.command(&[command]).current_dir(&repository.0)).await;
    assert_has(inside(&world, "init").await.stdout, "Wrote");
    assert_has(std::fs::read_to_string(repository.0.join(".roost/policy.toml")).unwrap(), "setup = \"npm ci\"");
    repository.commit(&[(".roost/policy.toml", "setup = ''\ntest = 'node --test'")]);
    assert_has(inside(&world, "doctor").await.stdout, "FAIL  project web-app: at ");
    repository.commit(&[("a.test.js", "require('node:test')('runs', () => {});")]);
    assert_has(inside(&world, "init").await.stdout, "Kept");

    world.set("ROOST_MODEL", "local");
    world.set("ROOST_MODEL_URL", world.model.url.clone());
    let doctor = inside(&world, "doctor").await;
    assert_eq!(doctor.code, 0, "{}", doctor.stdout);
    assert_has(doctor.stdout, "tested with `node --test`");

    world.set("ROOST_MODEL_KEY", "wrong");
    let doctor = inside(&world, "doctor").await;
    assert_eq!(doctor.code, 1);
    assert_has(doctor.stdout, "FAIL  model");
}

#[tokio::test]
async fn roost_worker_runs_the_roles_against_outside_services() {
    let mut world = World::new(SONNET).await;
    let cluster = Cluster::on(Postgres::start().await, &world).await;
    // Two of each stage, to show that replicas share the work and double none of it.
    let roles =
        ["web", "relay", "broker", "relay", "fetch", "fetch", "agent", "agent", "verify", "verify", "apply", "apply"];
    let _workers = cluster.start(&world, &roles).await;

    world.set("ROOST_TOKEN", CLUSTER_TOKEN);
    let ran = world.json(&["fix", "NZ crashes in shop/shipping.py", "--repo=shop", "--url", &world.url]).await;
    assert_eq!(ran.value()["outcome"], "fixed", "{}", ran.stderr);
    assert_eq!(world.model.seen().len(), 10, "{}", ran.stderr);
    assert_eq!(world.roost(&["replay", "--url", &world.url]).await.code, 0);
}
