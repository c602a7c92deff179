//! Caps on money, time, calls and starts, and schedules.

use serde_json::json;

use crate::harness::*;

fn keep_searching(seen: &Seen) -> Option<Reply> {
    (seen.asker() == "fixer").then(|| Reply::Calls(vec![("search", json!({ "pattern": "nothing" }))]))
}

#[tokio::test]
async fn a_fix_and_its_retry_together_stay_under_the_jobs_spend_cap() {
    let world = World::running("[spend]\njob = 0.2").await;
    world.model.script(keep_searching);
    let ran = world.json(&["fix", "NZ crashes", "--repo=shop", "--no-panel"]).await;
    assert_eq!(ran.value()["outcome"], "needs_human");
    assert_eq!(ran.stderr.matches("The try failed: it reached the spend cap").count(), 2);

    let seen = world.model.seen();
    let billed = seen.len() as f64 * ANSWER_COST;
    assert!((0.1..=0.2).contains(&billed), "{billed}");
    assert!((ran.value()["cost_usd"].as_f64().unwrap() - billed).abs() < 1e-3);
    assert!(
        seen.last().unwrap().body["max_tokens"].as_u64() < seen[0].body["max_tokens"].as_u64(),
        "the output limit shrinks to fit"
    );
    world.finish().await;
}

#[tokio::test]
async fn the_daily_cap_holds_across_items_and_restarts_until_it_is_raised() {
    let mut world = World::running("[spend]\nday = 0.08\nsource_share = 1\n[approval]\nlanes = []").await;
    let items = [world.alert(1).await, world.alert(2).await];
    for _ in 0..2 {
        // Half the cap is reserved for each attempt, so work stops once more than half is spent.
        let is_spent =
            |status: &serde_json::Value| status["pending"] == 0 && status["spent_today_usd"].as_f64() > Some(0.04);
        until("the cap is reached", async || world.api("status").await.filter(is_spent)).await;
        assert_has(world.roost(&["items"]).await.stdout, "waits for room under the daily spend cap");
        assert_eq!(world.model.seen().len(), 8);
        world.restart().await;
    }
    world.configure(&format!("{SONNET}[approval]\nlanes = []"));
    world.restart().await;
    for item in items {
        world.until_state(&item, "needs_human").await;
    }
    assert_eq!(world.model.seen().len(), 14, "no answer was paid for twice");
    world.finish().await;
}

#[tokio::test]
async fn a_fixer_that_runs_out_of_time_is_stopped_and_pays_for_its_open_request() {
    let world = World::running("[fixer]\ntime_limit = '10s'\nretries = 0").await;
    world.model.script(|_| Some(Reply::Hang));
    let ran = world.json(&["fix", "NZ crashes", "--repo=shop", "--no-panel"]).await;
    assert_has(&ran.stderr, "The try failed: it ran out of time");
    assert!(ran.value()["cost_usd"].as_f64().unwrap() > 0.1, "the worst case is charged");

    let marker = format!("86400.{}", rand::random::<u32>());
    assert_has(
        world.fix_with(&format!("setsid sleep {marker} & sleep 600")).await.stderr,
        "The try failed: it ran out of time",
    );
    let has_marker = |process: procfs::process::Process| process.cmdline().is_ok_and(|line| line == ["sleep", &marker]);
    until("the sandbox is gone", async || {
        (!procfs::process::all_processes().unwrap().flatten().any(has_marker)).then_some(())
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn the_limit_on_tool_calls_survives_a_restart() {
    let mut world = World::running("[fixer]\nladder = ['tool-loop']\ntool_calls = 5\nretries = 0").await;
    let mut hangs = 0..1;
    world.model.script(move |seen| {
        if seen.turn() == 3 && hangs.next().is_some() { Some(Reply::Hang) } else { keep_searching(seen) }
    });
    let item = world.alert(1).await;
    until("three calls are made", async || world.model.seen().pop().filter(|seen| seen.turn() == 3)).await;
    world.restart().await;

    world.until_state(&item, "needs_human").await;
    assert_has(world.why(&item).await, "reached the limit on tool calls");
    assert_eq!(world.model.seen().pop().unwrap().turn(), 2, "two calls were left");
    world.finish().await;
}

#[tokio::test]
async fn a_conversation_stops_at_its_routes_context() {
    let world = World::running("context_tokens = 4000\noutput_tokens = 1000").await;
    let ran = world.json(&["fix", "NZ crashes", "--repo=shop", "--no-panel"]).await;
    assert_has(ran.stderr, "outgrew the model's context");
    assert_eq!(world.model.seen().len(), 2, "one request for each try");
    world.finish().await;
}

#[tokio::test]
async fn fixers_take_turns_and_the_days_count_survives_a_restart() {
    let mut world = World::running("[fixer]\nat_once = 1\nper_day = 2").await;
    for issue in 1..=3 {
        world.alert(issue).await;
    }
    for _ in 0..2 {
        let settled = |items: &serde_json::Value| {
            items.to_string().matches("\"fixed\"").count() == 2 && items.to_string().contains("per_day")
        };
        until("two are fixed and one waits for tomorrow", async || world.api("items").await.filter(settled)).await;
        world.restart().await;
    }
    let mut running = 0;
    for event in world.json(&["log"]).await.lines() {
        let draws = event["payload"]["draws"].as_array().cloned().unwrap_or_default();
        running += draws
            .iter()
            .filter(|draw| draw["counter"] == "fixers_running")
            .map(|draw| draw["amount"].as_i64().unwrap())
            .sum::<i64>();
        assert!(running <= 1);
    }
    assert_eq!(world.repository.fix_branches().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_schedule_holds_work_until_its_slot_or_a_trigger() {
    let world = World::running("[schedules]\npanel = '*/2 * * * * * UTC'\nfixer = '0 3 29 2 * Europe/Berlin'").await;
    let item = world.alert(1).await;
    let waits_for_fixer = |told: &serde_json::Value| told["waits_for"].to_string().contains("roost trigger fixer");
    until("the fix waits", async || world.api(&format!("items/{item}")).await.filter(waits_for_fixer)).await;
    assert!(!world.model.askers().contains(&"fixer"));

    assert_eq!(world.roost(&["trigger", "fixer"]).await.code, 0);
    world.until_state(&item, "fixed").await;
    world.roost(&["trigger", "fixxer"]).await.assert_error("use one of brief, changelog, digest, fixer");
    world.finish().await;
}

#[tokio::test]
async fn the_sandbox_stops_what_takes_too_much_memory_disk_or_output() {
    let mut world = World::new("[fixer]\nretries = 0\n[sandbox]\nmemory_mb = 200\ndisk_mb = 20\nprocesses = 40").await;
    world.up().await;
    let hog = "python3 -c 'import time; kept = b\"x\" * (90 << 20); time.sleep(600)'";
    assert_has(world.fix_with(&format!("{hog} & {hog} & {hog}")).await.stderr, "more than 200 MB of memory");
    assert_has(
        world.fix_with("for n in 1 2 3; do head -c 9000000 /dev/zero > $HOME/$n; done; sleep 600").await.stderr,
        "wrote 20 MB or more",
    );

    let crowd = "(for n in $(seq 100); do sleep 5 & done) 2>&1 | grep -qi fork";
    let flood = "head -c 100000000 /dev/zero | tr '\\0' x";
    assert_eq!(
        world.fix_with(&format!("{flood}; {crowd} || exit\n{}", honest_fix())).await.value()["outcome"],
        "fixed"
    );
    let transcripts = world.events("job.attempt_ended").await;
    assert!(transcripts.iter().all(|ended| ended["transcript"]["size"].as_u64().unwrap_or(0) < 1 << 20));
    world.finish().await;
}
