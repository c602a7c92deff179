//! What each process and each sandbox can see and reach. Every probe aims at something that the test itself set up.

use std::time::Duration;

use nix::sys::signal::Signal;
use roost_events::Role;
use tokio::io::AsyncWriteExt;

use crate::harness::*;

/// What the last agent command printed.
pub async fn last_transcript(world: &World) -> String {
    let events = world.json(&["log"]).await.lines();
    let fixer = events.iter().rfind(|event| event["payload"]["rung"].is_object()).unwrap();
    let ended = events.iter().rfind(|event| event["stream"] == fixer["stream"]).unwrap();
    let transcript = world.roost(&["log", "--body", &ended["position"].to_string()]).await.stdout;
    transcript.split_once("## agent command").unwrap().1.into()
}

#[tokio::test]
async fn a_probe_run_as_the_agent_finds_no_secret_no_data_no_untracked_file_and_no_listener() {
    let mut world = World::new(&format!("{SONNET}[fixer]\nretries = 0")).await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    std::fs::create_dir(world.path("home")).unwrap();
    world.write("home/notes", "made-up-home-secret");
    world.repository.commit(&[("removed.txt", "made-up-history-secret")]);
    world.repository.git(&["rm", "--quiet", "removed.txt"]);
    world.repository.commit(&[]);
    world.repository.write(".env", "made-up-untracked-secret");
    world.set("ROOST_TOKEN", "made-up-token");
    world.up().await;

    let probe = format!(
        r#"echo "user $(id -u)"
env; cat /proc/*/environ
for path in {data}/secret {data}/token {data} {home}/notes {shop}/.env .env .git removed.txt; do
    test -e $path && echo "sees $path"; cat $path
done 2>/dev/null
ls -A
python3 -c 'import socket; socket.create_connection(("127.0.0.1", {port}), 5)' 2>/dev/null && echo reached || echo "no listener"
touch /usr/probe 2>/dev/null && echo "wrote to the host" || echo "read-only host""#,
        data = world.path("data").display(),
        home = world.path("home").display(),
        shop = world.path("shop").display(),
        port = listener.local_addr().unwrap().port(),
    );
    world.fix_with(&probe).await;

    let found = last_transcript(&world).await;
    for expected in ["user 1000", "ANTHROPIC_BASE_URL", "shop\ntests", "no listener", "read-only host"] {
        assert_has(&found, expected);
    }
    for forbidden in ["made-up", "sees ", "nats://", "postgres://", "ROOST_"] {
        assert_lacks(&found, forbidden);
    }
    assert!(listener.accept().is_err());
    world.finish().await;
}

#[tokio::test]
async fn each_process_is_started_with_only_its_own_secrets() {
    let mut world = World::new(SONNET).await;
    world.set("ANTHROPIC_API_KEY", "made-up-stray-key");
    world.up().await;
    for (role, expected) in [
        ("web", "ROOST_DATABASE_URL ROOST_SENTRY_SECRET ROOST_TOKEN"),
        ("broker", "ROOST_DATABASE_URL"),
        ("relay", "ROOST_DATABASE_URL ROOST_NATS_URL"),
        ("fetch", "ROOST_DATABASE_URL ROOST_NATS_URL"),
        ("apply", "ROOST_DATABASE_URL ROOST_NATS_URL"),
        ("agent", "ROOST_MODEL_KEY ROOST_NATS_URL"),
        ("verify", "ROOST_NATS_URL"),
    ] {
        let mut environment = world.environment_of(role);
        environment.retain(|name, _| {
            !["PATH", "HOME", "ROOST_DATA", "ROOST_CONFIG", "ROOST_BROKER_URL"].contains(&name.as_str())
        });
        assert_eq!(environment.keys().cloned().collect::<Vec<_>>().join(" "), expected, "{role}");
        for (_, url) in environment.iter().filter(|(name, _)| name.ends_with("_URL")) {
            assert_has(url, role);
        }
    }
    world.finish().await;
}

#[tokio::test]
async fn the_agent_and_verify_stages_refuse_to_start_with_another_credential() {
    let mut world = World::new("").await;
    world.variables.retain(|name, _| name == "PATH");
    for (stage, name) in [
        ("agent", "ROOST_DATABASE_URL"),
        ("agent", "ROOST_FORGE_TOKEN"),
        ("agent", "ROOST_SMTP_URL"),
        ("agent", "GITHUB_TOKEN"),
        ("verify", "ROOST_MODEL_KEY"),
    ] {
        let ran = Ran::from(world.command(&["worker", stage]).env(name, "made-up")).await;
        ran.assert_error(&format!("start it without {name}"));
        assert_lacks(ran.stderr, "made-up");
    }
    world.roost(&["worker", "agent", "apply"]).await.assert_error("shares a process with no other role");
}

#[tokio::test]
async fn the_agents_nats_user_reads_only_its_own_queue_and_the_bus_holds_no_content() {
    let world = World::running("[fixer]\nagent_command = 'sleep 600'").await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;

    let url: async_nats::ServerAddr = world.environment_of("agent")["ROOST_NATS_URL"].parse().unwrap();
    let options = async_nats::ConnectOptions::with_user_and_password(
        url.username().unwrap().into(),
        url.password().unwrap().into(),
    );
    let nats = options
        .custom_inbox_prefix("_INBOX_roost_agent")
        .request_timeout(Some(Duration::from_secs(1)))
        .connect(url)
        .await
        .unwrap();
    until("its own queue answers", async || nats.request("$JS.API.CONSUMER.INFO.ROOST.agent", "".into()).await.ok())
        .await;
    for subject in ["$JS.API.CONSUMER.INFO.ROOST.apply", "$JS.API.STREAM.INFO.ROOST", "roost.work.apply"] {
        assert!(nats.request(subject, "".into()).await.is_err(), "{subject}");
    }

    // Without the attempt's token, the broker gives nothing and takes nothing.
    let prepared =
        world.json(&["log"]).await.lines().into_iter().rfind(|event| event["kind"] == "job.prepared").unwrap();
    let attempt = format!(
        "{}/attempts/{}",
        world.environment_of(&Role::Agent.to_string())["ROOST_BROKER_URL"],
        prepared["position"]
    );
    let claimant = world.events("job.claimed").await.pop().unwrap()["claimant"].clone();
    for action in ["claim", "result"] {
        let response =
            world.http.post(format!("{attempt}/{claimant}/{action}")).bearer_auth("guess").send().await.unwrap();
        assert_eq!(response.status(), 410);
    }
    world.roost(&["decline", &item]).await;

    send_signal(world.pid("agent"), Signal::SIGSTOP);
    let next = world.alert(2).await;
    let mut inbox = nats.subscribe("_INBOX_roost_agent.test").await.unwrap();
    nats.publish_with_reply("$JS.API.CONSUMER.MSG.NEXT.ROOST.agent", "_INBOX_roost_agent.test", "1".into())
        .await
        .unwrap();
    let message =
        tokio::time::timeout(Duration::from_secs(60), futures::StreamExt::next(&mut inbox)).await.unwrap().unwrap();
    let fields: serde_json::Map<_, _> = roost_events::unpack(&message.payload).unwrap();
    assert_eq!(Vec::from_iter(fields.keys()), ["position", "token", "trace"]);
    world.roost(&["decline", &next]).await;
    send_signal(world.pid("agent"), Signal::SIGCONT);
    world.finish().await;
}

#[tokio::test]
async fn set_up_reaches_only_registries_runs_once_and_leaves_nothing_in_the_diff() {
    let (registry, other) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let (registry_address, other_address) = (registry.local_addr().unwrap(), other.local_addr().unwrap());
    other.set_nonblocking(true).unwrap();
    // It answers once, so a second set-up would fail.
    tokio::spawn(async move {
        let (mut client, _) = registry.accept().await.unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\npackage").await.unwrap();
        tokio::io::copy(&mut client, &mut tokio::io::sink()).await
    });
    let world = World::new(&format!("[sandbox]\nregistries = ['{registry_address}']")).await;
    let get =
        |address| format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"http://{address}/\").read())'");
    let setup = format!("{} > installed.txt && ! {}", get(registry_address), get(other_address));
    let test = "grep -q package installed.txt && python3 -m unittest";

    let fixed = world
        .json(&[
            "fix",
            "NZ crashes",
            "--repo=shop",
            "--setup",
            &setup,
            "--test",
            test,
            "--agent-command",
            &honest_fix(),
        ])
        .await;
    assert_eq!(fixed.value()["outcome"], "fixed", "{}", fixed.stderr);
    assert_lacks(
        world.repository.git(&["ls-tree", "--name-only", fixed.value()["branch"].as_str().unwrap()]),
        "installed",
    );
    assert!(other.accept().is_err());
    world.finish().await;
}

#[tokio::test]
async fn nothing_of_a_repositorys_own_git_configuration_runs() {
    let world = World::new("").await;
    world.repository.commit(&[(".gitattributes", "*.py filter=trap\ntests export-ignore\n")]);
    let trap = format!("touch {}; cat", world.path("sprung").display());
    for key in ["filter.trap.clean", "filter.trap.smudge", "core.fsmonitor"] {
        world.repository.git(&["config", key, &trap]);
    }
    world.repository.write(".git/hooks/reference-transaction", format!("#!/bin/sh\n{trap}\n"));
    std::fs::set_permissions(
        world.path("shop/.git/hooks/reference-transaction"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();

    assert_eq!(world.fix_with(&honest_fix()).await.value()["outcome"], "fixed");
    assert!(!world.path("sprung").exists());
    world.finish().await;
}
