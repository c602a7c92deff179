//! What an operator sees and reads: metrics, logs, limits, remedies and the manual.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::*;

#[tokio::test]
async fn metrics_and_logs_show_stuck_work_and_hold_no_secret_and_no_mail() {
    let mut world = World::new(&support_config("", "")).await.with_hooks();
    let (smtp, collector) = (
        Smtp::for_world(&mut world).await,
        files(["/v1/traces", "/v1/metrics"].map(|path| (path.into(), Vec::new())).into()).await,
    );
    smtp.state().meddler = Box::new(|step, _| (step == "RCPT").then_some("451 <sam@shop.test> is busy"));
    for (name, value) in
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("ROOST_LOG_FORMAT", "json"), ("ROOST_LOG", "trace")]
    {
        world.set(name, value);
    }
    world.model.script(answers_plainly);
    world.up().await;
    world.mail(signed_mail(AGENT, "Fwd:1", "", &forward_of("kim@one.test", "My marmalade is missing."))).await;
    world.until_letter(AGENT, "deferred").await;
    world.until_settled().await;
    send_signal(world.pid("apply"), nix::sys::signal::Signal::SIGSTOP);
    world.alert(1).await;

    let scrape = || world.http.get(format!("{}/metrics", world.url));
    assert_eq!(scrape().send().await.unwrap().status(), 401);
    let text = async || scrape().bearer_auth(world.owners_token()).send().await.unwrap().text().await.unwrap();
    let aged =
        async || Some(text().await).filter(|text| !text.contains("roost_work_oldest_seconds{stage=\"apply\"} 0"));
    let metrics = until("the work has an age", aged).await;
    for line in [
        "roost_work_open{stage=\"apply\"} 1",
        "roost_letters{state=\"deferred\"} 1",
        "roost_spend_cap_dollars 50",
        "roost_items{state=\"noise\"} 0",
    ] {
        assert_has(&metrics, &format!("{line}\n"));
    }
    for name in regex::Regex::new(r"\broost_\w+").unwrap().find_iter(include_str!("../../infra/deploy/alerts.yml")) {
        assert_has(&metrics, &format!("# TYPE {} gauge", name.as_str()));
    }
    send_signal(world.pid("apply"), nix::sys::signal::Signal::SIGCONT);

    let nats = world.environment_of("relay")["ROOST_NATS_URL"].clone();
    let secrets = [reqwest::Url::parse(&nats).unwrap().password().unwrap().into(), world.owners_token()];
    world.stop(nix::sys::signal::Signal::SIGTERM).await;
    let log = std::fs::read_to_string(world.path("up.log")).unwrap();
    assert!(log.lines().all(|line| line.parse::<Value>().is_ok_and(|entry| entry["message"].is_string())), "{log}");
    let sent = |path: &str| -> String {
        collector
            .state()
            .1
            .iter()
            .filter(|request| request.path == path)
            .map(|request| String::from_utf8_lossy(&request.body).into_owned())
            .collect()
    };
    assert_has(sent("/v1/metrics"), "roost_timer_overdue_seconds");
    assert_has(sent("/v1/traces"), "roost-apply");
    for private in ["marmalade", "one.test", "shop.test", "made-up", "/sign-in/", &secrets[0], &secrets[1]] {
        assert_lacks([metrics.as_str(), &log, &sent("/v1/metrics"), &sent("/v1/traces")].concat(), private);
    }
}

#[tokio::test]
async fn input_past_each_limit_is_refused_within_a_cap_on_memory() {
    const CAP: &str = "--data=400000000";
    let world = World::new("").await.with_hooks().started().await;
    let web = world.pid("web");
    assert_eq!(Ran::from(Command::new("prlimit").args([CAP, &format!("--pid={web}")])).await.code, 0);
    let (large, nested) = (axum::body::Bytes::from(vec![b' '; 61 << 20]), "[".repeat(500_000));
    let hooks = [
        "mail/raw",
        "mail/postmark",
        "mail/mailgun",
        "mail/sendgrid",
        "mail/ses",
        "mail/resend",
        "report",
        "slack",
        "github",
        "gitea",
        "sentry",
    ];
    let api = |path| world.http.post(format!("{}/api/{path}", world.url)).bearer_auth(world.owners_token());
    let requests = hooks
        .map(|hook| world.with_token(hook, large.clone()))
        .into_iter()
        .chain(["reports", "requests"].map(|path| api(path).body(large.clone())));
    for request in requests {
        let answer = request.send().await.unwrap();
        assert_eq!(answer.status(), 413, "{}", answer.url());
    }
    assert_eq!(api("requests").body(nested.clone()).send().await.unwrap().status(), 422);
    assert_has(world.hook("event_alert", &nested).await, "recursion limit");
    assert_eq!(world.pid("web"), web);

    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&large[..1 << 20]).unwrap();
    world.write("bomb", bomb.finish().unwrap().repeat(2000));
    std::fs::File::create(world.path("huge")).unwrap().set_len(1 << 32).unwrap();
    let part = |level| format!("Content-Type: multipart/mixed; boundary={level}x\r\n\r\n--{level}x\r\n");
    world.write("deep", format!("From: kim@one.test\r\n{}", (0..100_000).map(part).collect::<String>()));
    world.write("wide", format!("From: kim@one.test\r\n{}{}", part(0), "\r\n\r\n--0x\r\n".repeat(3_000_000)));
    world.write("headers", format!("From: kim@one.test\r\n{}\r\nHello", "A:b\r\n".repeat(7_000_000)));
    for (arguments, cause) in [
        (&["inspect", "huge"][..], "larger than 40 MB"),
        (&["locate", "huge", "--repo=shop"], "larger than 40 MB"),
        (&["inspect", "bomb", "--source=sentry_sdk", "--header=Content-Encoding: gzip"], ""),
        (&["inspect", "deep"], "more than"),
        (&["inspect", "wide"], "more than"),
        (&["inspect", "headers"], "1 MB"),
    ] {
        Ran::from(
            Command::new("prlimit")
                .args([CAP, ROOST])
                .args(arguments)
                .env_clear()
                .env("PATH", "/usr/bin")
                .env("HOME", world.path("home"))
                .current_dir(world.path("")),
        )
        .await
        .assert_error(cause);
    }
    world.finish().await;
}

/// The real bubblewrap cannot be made old or forbidden here, so a script says what it would.
#[tokio::test]
async fn doctor_names_the_remedy_for_a_sandbox_that_cannot_start() {
    let mut world = World::new("").await;
    std::fs::create_dir(world.path("bin")).unwrap();
    world.set("PATH", format!("{}:{}", world.path("bin").display(), world.variables["PATH"]));
    for (says, remedy) in [
        ("Unknown option --overlay-src", "install bubblewrap 0.11 or later"),
        ("setting up uid map: Permission denied", "apparmor_restrict_unprivileged_userns"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_restrict_unprivileged_userns"),
    ] {
        world.write("bin/bwrap", format!("#!/bin/sh\necho 'bwrap: {says}' >&2; exit 1"));
        std::fs::set_permissions(world.path("bin/bwrap"), PermissionsExt::from_mode(0o755)).unwrap();
        let doctor = world.roost(&["doctor"]).await;
        assert_eq!(doctor.code, 1);
        assert_has(doctor.stdout, remedy);
    }
}

#[tokio::test]
async fn environments_that_are_no_longer_used_are_removed_by_a_running_worker() {
    let world = World::running("").await;
    let layers = world.path("data/sandbox/layers/environments");
    for hours in (7..52).chain([200]) {
        std::fs::create_dir(layers.join(format!("old-{hours}"))).unwrap();
        let used = std::time::SystemTime::now() - std::time::Duration::from_secs(hours * 3600);
        std::fs::File::open(layers.join(format!("old-{hours}"))).unwrap().set_modified(used).unwrap();
    }
    world.until_state(&world.alert(1).await, "fixed").await;
    let kept = |hours| layers.join(format!("old-{hours}")).exists();
    assert_eq!([7, 44, 45, 200].map(kept), [true, true, false, false]);
    world.finish().await;
}

#[tokio::test]
async fn a_sandbox_that_a_killed_worker_has_left_is_ended_by_the_next() {
    let world = World::new("").await;
    let [mut left, mut other] = ["data/sandbox/layers/scratch/dead/layer", "elsewhere"].map(|name| {
        std::fs::create_dir_all(world.path(name)).unwrap();
        let mut sandbox = tokio::process::Command::new("bwrap");
        sandbox.args(["--die-with-parent", "--ro-bind", "/", "/", "--bind"]).arg(world.path(name));
        sandbox.args(["/mnt", "sleep", "600"]).kill_on_drop(true).spawn().unwrap()
    });
    let world = world.started().await;
    until("the sandbox has ended", async || left.try_wait().unwrap()).await;
    assert!(other.try_wait().unwrap().is_none());
    world.finish().await;
}

#[tokio::test]
async fn an_old_snapshot_is_dropped_on_record_and_made_again_when_a_job_needs_it() {
    let mut world = World::new("").await;
    let clock = Clock(world.path("clock"));
    clock.set(chrono::Utc::now() - chrono::TimeDelta::days(4));
    let postgres = Postgres::with(clock.variables()).await;
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.up().await;
    let log =
        roost_log::Log::connect(&postgres.url, roost_blobs::Store::Folder(world.path("data/blobs"))).await.unwrap();
    let mut commit = roost_log::Commit::new("fetch", String::new());
    let pack = commit.blob(vec![7; 300_000]);
    commit.push(
        roost_events::Stream::snapshot(&world.repository.git(&["rev-parse", "HEAD^{tree}"])),
        roost_events::system::SnapshotTaken { pack },
    );
    log.append(commit).await.unwrap();
    clock.set(chrono::Utc::now());
    world.restart().await;
    until("it is dropped", async || {
        std::fs::read_dir(world.path("data/blobs")).unwrap().next().is_none().then_some(())
    })
    .await;
    assert_eq!(world.fix_with(&honest_fix()).await.value()["outcome"], "fixed");
    world.assert_verifies().await;
    world.finish().await;
}

/// `UPDATE=1` rewrites the two references.
#[tokio::test]
async fn the_manual_is_current_and_its_examples_hold() {
    let (world, top) = (World::new("").await, Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    let commands = world.roost(&["manual"]).await.stdout;
    for (page, text) in [
        ("docs/command-reference.md", &commands),
        ("docs/settings.md", &world.roost(&["manual", "--settings"]).await.stdout),
    ] {
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(top.join(page), text).unwrap();
        }
        assert!(std::fs::read_to_string(top.join(page)).unwrap() == *text, "run UPDATE=1 make test, for {page}");
    }
    assert_has(world.roost(&["manual", "--man"]).await.stdout, "roost audit verify");
    assert_has(world.roost(&["completions", "bash"]).await.stdout, "--agent-command");

    let pattern = |text| regex::Regex::new(text).unwrap();
    let (typed, link, toml) = (
        pattern(r"(?m)(?:^|`)roost ([a-z]+)([^`#\n|&]*)"),
        pattern(r"\]\(([\w./-]*)(?:#([\w-]+))?\)"),
        pattern(r"(?s)```toml\n(.*?)```"),
    );
    let pages = std::fs::read_dir(top.join("docs"))
        .unwrap()
        .map(|page| page.unwrap().path())
        .chain(["README.md", "CHANGELOG.md"].map(|name| top.join(name)));
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for found in typed.captures_iter(&text) {
            let own: String = commands
                .split("\n## `roost ")
                .filter(|section| section.starts_with(&found[1]) || section.starts_with('['))
                .collect();
            assert!(own.contains(&found[1]), "{}: {}", page.display(), &found[0]);
            let mut options = found[2].split([' ', '[', ']', '=']).filter(|word| word.starts_with("--"));
            assert!(options.all(|option| own.contains(option)), "{}: {}", page.display(), &found[0]);
        }
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name("").join(&found[1]) };
            let headings = String::from_utf8_lossy(&std::fs::read(target).unwrap_or_else(|_| panic!("{}", &found[0])))
                .to_lowercase()
                .replace(' ', "-")
                .replace(['.', '/', ',', '`', '\''], "");
            assert!(
                found.get(2).is_none_or(|anchor| headings.contains(&format!("#-{}\n", anchor.as_str()))),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
        for found in toml.captures_iter(&text) {
            let as_policy = roost_config::Policy::parse(found[1].as_bytes()).and_then(|policy| policy.bands());
            let as_config = toml::from_str::<roost_config::Config>(&found[1]);
            let as_trial = roost_config::Trial::parse(found[1].as_bytes());
            assert!(
                as_policy.is_ok() || as_config.is_ok() || as_trial.is_ok(),
                "{}: {:?}",
                page.display(),
                as_config.err()
            );
        }
    }
}

#[tokio::test]
async fn init_writes_the_manifests_for_a_public_address() {
    let world = World::new("").await;
    let init = async |url: &str| {
        Ran::from(world.command(&["init", "--public-url", url]).current_dir(&world.repository.0)).await
    };
    assert_has(init("roost.example.com/console").await.stderr, "write it as https://");
    assert_has(
        init("https://roost.example.com/").await.stdout,
        "webhook_url=https%3A%2F%2Froost.example.com%2Fhooks%2Fgithub",
    );
    let read = |name| std::fs::read_to_string(world.repository.0.join(name)).unwrap();
    let [github, slack] = ["github-app.json", "slack-app.json"].map(|name| read(name).parse::<Value>().unwrap());
    assert_eq!(github["default_permissions"]["checks"], "read");
    assert_eq!(slack["settings"]["interactivity"]["request_url"], json!("https://roost.example.com/hooks/slack"));
    assert_has(read("roost.toml"), "[console]\nurl = \"https://roost.example.com\"");
}
