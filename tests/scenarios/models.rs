//! The dispatcher: vendors, routes, caching, and a provider's bad days.

use serde_json::json;

use crate::harness::*;

const SPARE: &str = "[models.spare]\nname = 'Qwen3-8B'\nurl = '{url}'\nkey_variable = 'ROOST_MODEL_KEY'\n";

#[tokio::test]
async fn variables_alone_set_a_local_qwen_which_gets_one_shot_mode_and_no_thinking() {
    let mut world = World::new("").await;
    world.set("ROOST_MODEL", "qwen3:8b");
    world.set("ROOST_MODEL_URL", world.model.url.clone());
    world.write("event.json", sentry_event(1, 1).to_string());
    let fixed = world.json(&["fix", "event.json", "--repo=shop"]).await.value();
    assert_eq!(
        (&fixed["outcome"], &fixed["cost_usd"], &fixed["proof"]["proven"]),
        (&json!("fixed"), &json!(0.0), &json!(true))
    );

    for seen in world.model.seen() {
        assert_eq!(
            (seen.path.as_str(), &seen.body["chat_template_kwargs"]),
            ("/v1/chat/completions", &json!({ "enable_thinking": false }))
        );
        assert!(seen.body["max_tokens"].is_u64() && seen.body["tools"].is_null());
    }
    assert_eq!(world.model.seen()[0].body["response_format"]["json_schema"]["strict"], true);
    let used = &world.events("job.attempt_ended").await[1]["models"][0];
    assert_eq!(used["tokens"], json!({ "input": 1000, "cache_write": 0, "cache_read": 2000, "output": 100 }));
    world.finish().await;
}

#[tokio::test]
async fn the_panel_shares_a_cached_prefix_and_each_prompt_takes_its_own_route() {
    let world = World::running(&format!("{SPARE}[routes]\ndefault = ['main']\naggregator = ['spare']")).await;
    world.until_state(&world.alert(1).await, "fixed").await;

    let seen = world.model.seen();
    assert_eq!(seen[0].body["model"], "Qwen3-8B");
    let prefix = |seen: &Seen| {
        (
            [&seen.body["system"], &seen.body["output_config"]].map(Clone::clone),
            seen.body["messages"][0]["content"][0].clone(),
        )
    };
    assert!(seen[1..7].iter().all(|member| prefix(member) == prefix(&seen[1])));
    assert_eq!(prefix(&seen[1]).1["cache_control"]["type"], "ephemeral");
    let last_turn = &seen[10].body["messages"];
    assert_has(last_turn.as_array().unwrap().last().unwrap(), "cache_control");
    assert_eq!(last_turn[1]["content"][0]["type"], "thinking", "Anthropic wants its own blocks back");
    world.finish().await;
}

#[tokio::test]
async fn a_fallback_is_announced_and_carries_a_conversation_to_another_vendor() {
    let world = World::running(&format!("{SPARE}[routes]\ndefault = ['main', 'spare']")).await;
    world.model.script(|seen| (seen.path == "/v1/messages" && seen.turn() == 2).then_some(Reply::Status(529, None)));
    let item = world.alert(1).await;
    world.until_state(&item, "fixed").await;
    let why = world.why(&item).await;
    assert_has(&why, "fell back from claude-sonnet-5 to Qwen3-8B after HTTP 529");
    assert_has(&why, "used Qwen3-8B-20270101");
    assert!(world.events("fix.try_failed").await.is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_model_that_stalls_gives_way_to_the_next_on_its_route() {
    let world = World::running(&format!("patience = '1s'\n{SPARE}[routes]\ndefault = ['main', 'spare']")).await;
    world.model.script(|seen| match seen.path.as_str() {
        "/v1/messages" => Some(Reply::Hang),
        _ => member_says("aggregator", json!({ "looks_like": "noise" }))(seen),
    });
    let item = world.alert(1).await;
    world.until_state(&item, "noise").await;
    assert_has(world.why(&item).await, "fell back from claude-sonnet-5 to Qwen3-8B");
    world.finish().await;
}

#[tokio::test]
async fn a_rate_limit_parks_the_job_and_does_not_use_its_retry() {
    let world = World::running("[fixer]\nretries = 0").await;
    let mut refusals = 0..3;
    world.model.script(move |seen| {
        (seen.asker() == "fixer" && refusals.next().is_some()).then_some(Reply::Status(429, Some(1)))
    });
    let item = world.alert(1).await;
    world.until_state(&item, "fixed").await;
    assert_eq!(world.why(&item).await.matches("waited for the model's rate limit").count(), 3);

    world.model.script(|_| Some(Reply::Status(429, Some(3600))));
    let ran = world.roost(&["fix", "AU crashes", "--repo=shop"]).await;
    assert_eq!(ran.code, 1, "nobody is kept at a terminal for an hour");
    assert_has(ran.stdout, "Waiting for the model's rate limit");
    world.finish().await;
}

#[tokio::test]
async fn a_wrong_key_or_a_dead_server_ends_roost_fix_with_the_cause() {
    let mut world = World::new(SONNET).await;
    world.set("ROOST_MODEL_KEY", "wrong");
    let ran = world.roost(&["fix", "NZ crashes", "--repo=shop"]).await;
    assert_eq!(ran.code, 1);
    assert_has(ran.stderr, "answered 401: invalid key");

    world.configure(&SONNET.replace("{url}", &format!("http://127.0.0.1:{}", free_port())));
    let ran = world.json(&["fix", "NZ crashes again", "--repo=shop", "--no-panel"]).await;
    assert_has(&ran.stderr, "did not answer: Connection refused");
    assert_eq!((&ran.value()["outcome"], &ran.value()["cost_usd"]), (&json!("needs_human"), &json!(0.0)));
    world.finish().await;
}
