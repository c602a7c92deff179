//! Forges that fail, crashes in the middle of a call, the merge queue, and repositories with no forge.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use chrono::Utc;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_crash_before_and_after_each_forge_call_gives_one_pull_request_and_one_merge() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("").await;
    let (world, crashed) = (&team.world, Arc::new(Mutex::new(BTreeSet::new())));
    world.roost(&["resume", "merging"]).await;
    let item = world.alert(1).await;

    // The supervisor would wait longer after each crash, so the test stands in for it.
    let (variables, pid) = (world.environment_of("apply"), Arc::new(AtomicU32::new(0)));
    send_signal(world.pid("up"), Signal::SIGSTOP);
    send_signal(world.pid("apply"), Signal::SIGKILL);
    let (running, seen) = (pid.clone(), crashed.clone());
    team.github().state().meddler = Box::new(move |call, is_after| {
        let is_fetchs = call.ends_with("/issues") || call.ends_with("git-upload-pack") || call.ends_with("/info/refs");
        let is_new =
            !is_fetchs && running.load(SeqCst) != 0 && seen.lock().unwrap().insert((call.to_owned(), is_after));
        is_new.then(|| send_signal(running.swap(0, SeqCst), Signal::SIGKILL)).map(|()| answer(502, json!({})))
    });
    let (token, mut has_run_ci) = (std::fs::read_to_string(world.path("data/token")).unwrap(), false);
    let mut workers = Vec::new();
    until("it is merged", async || {
        if pid.load(SeqCst) == 0 {
            let worker = spawn_quietly(world.command(&["worker", "apply"]).env_clear().envs(&variables));
            pid.store(worker.id().unwrap(), SeqCst);
            workers.push(worker);
        }
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        accepted(world.http.post(format!("{}/api/schedules/landing/trigger", world.url)).bearer_auth(&token)).await;
        let state = world.item(&item).await["state"].clone();
        if state == "in_review" && !std::mem::replace(&mut has_run_ci, true) {
            let head = team.tip(&format!("roost/{item}"));
            let run = json!({ "at": "check-runs", "name": "ci", "status": "completed", "conclusion": "success", "head_sha": head });
            team.github().state().posted.push(run);
        }
        (state == "merged").then_some(())
    })
    .await;
    team.github().state().meddler = Box::new(|_, _| None);
    send_signal(world.pid("up"), Signal::SIGCONT);
    let counts = {
        let github = team.github().state();
        (github.pulls.len(), github.merges)
    };
    assert_eq!(counts, (1, 1));
    for call in ["git-receive-pack", "POST /api/v3/repos/founder/shop/pulls", "/statuses/", "/check-runs", "/merge"] {
        assert!(
            [false, true].iter().all(|when| crashed
                .lock()
                .unwrap()
                .iter()
                .any(|(seen, at)| seen.contains(call) && at == when)),
            "{call}"
        );
    }
    assert_eq!(world.events("fix.merged").await[0]["automatic"], true);
    team.world.finish().await;
}

#[tokio::test]
async fn a_rate_limit_an_empty_answer_a_revoked_token_and_a_conflict_end_in_a_reason_or_a_retry() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("[fixer]\nladder = ['one-shot']\nopen_pulls = 1").await;
    let (world, github) = (&team.world, team.github());
    github.state().meddler = Box::new(|call, is_after| {
        (call.starts_with("POST") && call.ends_with("/pulls") && is_after).then(|| "".into_response())
    });
    let (item, number) = team.fix_in_review(1).await;

    let limited = |call: &str, _| {
        call.contains("/reviews")
            .then(|| ([("retry-after", "1")], answer(403, json!({ "message": "secondary" }))).into_response())
    };
    github.state().meddler = Box::new(limited);
    team.until(&item, "asks for a pause").await;
    github.state().meddler = Box::new(|_, _| Some(answer(401, json!({ "message": "Bad credentials" }))));
    world.trigger("landing").await;
    assert_has(world.status().await, "landing/shop fails");
    github.state().meddler = Box::new(|_, _| None);
    team.until(&item, "it has none").await;
    assert_lacks(world.status().await, "fails");

    let second = world.alert(2).await;
    world.until_item_says(&second, "fixer.open_pulls").await;
    world.roost(&["decline", &second]).await;

    let main =
        team.push("main", "main", &[("shop/shipping.py", &shipping_with("    return RATES[country]  # In euros"))]);
    until("it is made anew", async || {
        world.trigger("landing").await;
        team.file(&format!("roost/{item}"), "shop/shipping.py");
        (team.git(&["rev-parse", "FETCH_HEAD~"]) == main).then_some(())
    })
    .await;
    team.until(&item, "it has none").await;
    let head = team.tip(&format!("roost/{item}"));
    for (suite, conclusion) in [(1, "cancelled"), (2, "success")] {
        let run = json!({ "at": "check-runs", "name": "ci", "status": "completed", "conclusion": conclusion, "head_sha": head, "check_suite": suite });
        github.state().posted.push(run);
    }
    team.until(&item, "merging").await;
    assert_eq!(world.roost(&["decline", &item]).await.code, 0);
    until("it is closed", async || (team.pull(&number).await["state"] == "closed").then_some(())).await;
    assert_eq!(github.state().pulls.len(), 1);
    team.world.finish().await;
}

#[tokio::test]
async fn an_app_enqueues_that_commit_and_dequeues_it_when_anything_changes() {
    let mut team = Team::on("github", DIRECT).await;
    let (key, _) = self_signed(&team.world.path(""));
    let convert = |options: &str| {
        assert!(
            std::process::Command::new("openssl")
                .current_dir(key.with_file_name(""))
                .args(options.split(' '))
                .output()
                .unwrap()
                .status
                .success()
        )
    };
    ["rsa -in key.pem -traditional -out app.pem", "rsa -in key.pem -pubout -out public.pem"]
        .into_iter()
        .for_each(convert);
    team.github().state().app_key = Some(team.world.path("public.pem"));
    team.github().state().has_queue = true;
    team.world.variables.remove("ROOST_FORGE_TOKEN");
    team.up("app_id = 7\napp_key_file = 'app.pem'\nmerge_queue = true").await;
    let (world, github) = (&team.world, team.github());
    world.roost(&["resume", "merging"]).await;
    let (item, _) = team.fix_in_review(1).await;
    team.ci(&item, "success").await;
    team.until(&item, "in the merge queue").await;

    world.roost(&["pause"]).await;
    team.until(&item, "`roost resume`").await;
    assert!(github.state().queued.is_empty());
    let waiting = world.alert(2).await;
    world.until_item_says(&waiting, "`roost resume`").await;
    world.roost(&["decline", &waiting]).await;
    world.roost(&["resume"]).await;
    team.until(&item, "in the merge queue").await;

    let candidate = github.state().squash(0, Some("gh-readonly-queue/main/pr-1-abc")).unwrap();
    accepted(
        world.github(
            "merge_group",
            json!({ "action": "checks_requested", "repository": { "full_name": "founder/shop" } }),
        ),
    )
    .await;
    until("the queue's commit has its band", async || {
        (team.status(&candidate, "roost/band").await == "success direct").then_some(())
    })
    .await;
    let merged = github.state().squash(0, None).unwrap();

    // The news of an older deploy comes last.
    let deployed = |commit: &str, minutes| {
        let status = json!({ "state": "success", "created_at": Utc::now() - chrono::TimeDelta::minutes(minutes) });
        let deployment = json!({ "sha": commit, "environment": "Production" });
        world.github("deployment_status", json!({ "repository": { "full_name": "founder/shop" }, "deployment": deployment, "deployment_status": status }))
    };
    let base = team.git(&["rev-parse", "main"]);
    accepted(deployed(&merged, 1)).await;
    accepted(deployed(&base, 2)).await;
    team.until(&item, "Deployed").await;
    // A rollback whose hook is lost.
    let rollback = team.call("writer", Method::POST, "deployments", json!({ "sha": base })).await;
    team.call(
        "writer",
        Method::POST,
        &format!("deployments/{}/statuses", rollback["id"]),
        json!({ "state": "success" }),
    )
    .await;
    team.until(&item, "waiting for a deploy").await;
    team.world.finish().await;
}

#[tokio::test]
async fn a_lane_whose_pull_requests_keep_being_closed_pauses_and_a_leak_is_not_pushed() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("ci_has_no_secrets = true").await;
    let world = &team.world;
    for issue in 1..=3 {
        let (item, number) = team.fix_in_review(issue).await;
        team.close(&number).await;
        team.until(&item, "Declined").await;
    }
    assert_has(
        world.status().await,
        "Off in shop: sentry, because 3 of its last 5 pull requests were closed or reverted",
    );
    let item = world.alert(4).await;
    world.until_item_says(&item, "`roost resume sentry`").await;

    let leaking = format!("```python\n{REGRESSION_TEST}# As seen for kim@kunde.de\n```");
    world.model.script(move |seen| (seen.asker() == "fixer" && seen.turn() == 0).then(|| Reply::Text(leaking.clone())));
    world.roost(&["resume", "sentry"]).await;
    assert_has(&team.until(&item, "a secret or someone's data").await["summary"], "See line 7 of tests/");
    assert_eq!(team.tip(&format!("roost/{item}")), "");
    team.world.finish().await;
}

#[tokio::test]
async fn the_gate_is_open_when_sentry_is_down_closed_when_it_refuses_and_lets_its_own_fix_through() {
    let mut team = Team::on("github", DIRECT).await;
    let (sentry, config) = Sentry::for_world(&mut team.world).await;
    let shop = files([("/health".into(), Vec::new())].into()).await;
    let canary = format!(
        "[projects.shop.canary]\ncommand = 'test -f shop/shipping.py && curl -sf {}/health'\nhosts = ['{}']",
        shop.url,
        &shop.url[7..]
    );
    team.up(&format!("[projects.shop.budget]\nevents_of_an_issue_in_24_hours = 2\n{canary}\n{config}")).await;
    let world = &team.world;
    for (outage, code, says) in [
        (Some(503), 0, "unknown"),
        (Some(401), 1, "does not accept the token"),
        (None, 0, "canary: good"),
        (Some(403), 1, "cannot be checked"),
    ] {
        sentry.state().outage = outage;
        world.trigger("budget").await;
        let gate = world.roost(&["gate"]).await;
        assert_eq!((gate.code, gate.stdout.contains(says)), (code, true), "{}", gate.stdout);
    }
    assert_has(world.roost(&["gate", "--override", "Sentry's token is being rotated"]).await.stdout, "is open");
    assert_eq!(world.events("gate.overridden").await.len(), 1);

    sentry.state().outage = None;
    (0..3).for_each(|number| drop(sentry.ingest(&sentry_event(1, number), Utc::now())));
    world.trigger("budget").await;
    assert_eq!(world.roost(&["gate"]).await.code, 1, "an override does not outlast what it was for");
    world.roost(&["resume", "merging"]).await;
    let (item, _) = team.fix_in_review(1).await;
    team.ci(&item, "success").await;
    team.until(&item, "Merged").await;

    let deploy = json!({ "environment": "production", "dateFinished": Utc::now() });
    sentry.state().releases.push(json!({ "version": format!("shop@{}", team.tip("main")), "projects": [{ "slug": "shop" }], "lastDeploy": deploy }));
    world.trigger("poll").await;
    team.until(&item, "Deployed").await;
    assert!(world.events("fix.revert_offered").await.is_empty());
    team.world.finish().await;
}

#[tokio::test]
async fn with_plain_git_or_no_forge_a_person_merges_and_a_new_report_of_a_live_fix_reopens_it() {
    for is_remote in [true, false] {
        let mut world = World::new("").await.with_hooks();
        world.repository.git(&["config", "receive.denyCurrentBranch", "ignore"]);
        let forge = format!("[projects.shop.forge]\nkind = 'git'\nrepository = '{}'\n", world.path("shop").display());
        world.configure(&format!(
            "{}[projects.shop.production]\ndeploys_on_merge = true\n{SONNET}",
            if is_remote { &forge } else { "" }
        ));
        world.up().await;
        let item = world.alert(1).await;
        world.until_item_says(&item, if is_remote { "a person to merge its branch" } else { "Fixed and proven" }).await;

        world.repository.commit(&[("README.md", "Moved on")]);
        world.repository.git(&["merge", "--quiet", "--squash", &format!("roost/{item}")]);
        world.repository.commit(&[]);
        world.trigger("landing").await;
        assert_eq!(world.item(&item).await["state"], "live");

        world.model.script(member_says("aggregator", json!({ "duplicate_of": item })));
        world.mail(mail("kim@one.test", "1", "NZ", "", "Shipping to NZ still crashes.")).await;
        let told = world.until_item_says(&item, "came back after its fix").await;
        assert_eq!(told["reporters"], json!(["kim@one.test"]));
        world.finish().await;
    }
}
