//! An agent command's way to the model.

use serde_json::{Value, json};

use super::isolation::last_transcript;
use crate::harness::*;

/// Shell that posts each body to its path through the gateway, and prints each status.
fn posting(requests: &[(&str, Value)]) -> String {
    format!(
        r#"python3 - <<'END'
import json, os, urllib.error, urllib.request
for path, body in json.loads('{}'):
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, json.dumps(body).encode())
    try:
        print(urllib.request.urlopen(request).read() and 200, end=" ", flush=True)
    except urllib.error.HTTPError as error:
        print(error.code, end=" ", flush=True)
END
"#,
        json!(requests)
    )
}

fn message(extra: Value) -> Value {
    let mut body =
        json!({ "model": "dearest", "max_tokens": 128_000, "messages": [{ "role": "user", "content": "Hello" }] });
    body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    body
}

#[tokio::test]
async fn the_gateway_adds_the_key_pins_the_model_meters_streams_and_refuses_the_rest() {
    let world = World::new(SONNET).await;
    let image = json!([{ "role": "user", "content": [{ "type": "image", "source": { "type": "url", "url": world.model.url } }] }]);
    let requests = [
        (
            "/v1/messages?beta=true",
            message(
                json!({ "stream": true, "new_field": 1, "thinking": { "type": "enabled", "budget_tokens": 31_999 }, "service_tier": "priority" }),
            ),
        ),
        ("/v1/messages", message(json!({}))),
        ("/v1/files", message(json!({}))),
        ("/v1/chat/completions", message(json!({}))),
        ("/v1/messages", message(json!({ "tools": [{ "type": "web_search_20250305", "name": "web_search" }] }))),
        ("/v1/messages", message(json!({ "mcp_servers": [{ "name": "any" }] }))),
        ("/v1/messages", message(json!({ "messages": image }))),
    ];
    let fixed = world.fix_with(&(posting(&requests) + &honest_fix())).await.value();
    assert_has(last_transcript(&world).await, "200 200 404 404 400 400 400");

    let seen = world.model.seen();
    assert_eq!(world.model.askers(), ["fixer", "fixer", "reviewer"]);
    let passed = ["model", "max_tokens", "new_field", "service_tier"].map(|field| seen[0].body[field].clone());
    assert_eq!(passed, [json!("claude-sonnet-5"), json!(8192), json!(1), json!(null)]);
    assert_eq!(seen[0].body["thinking"]["budget_tokens"], 4096);
    assert!((fixed["cost_usd"].as_f64().unwrap() - 3.0 * ANSWER_COST).abs() < 1e-5, "{fixed}");
    world.finish().await;
}

#[tokio::test]
async fn an_agent_command_is_stopped_at_its_allowance() {
    let world = World::new(&format!("{SONNET}[spend]\njob = 0.1\n[fixer]\nretries = 0")).await;
    let ran = world.fix_with(&(posting(&vec![("/v1/messages", message(json!({}))); 50]) + "sleep 600")).await;
    assert_has(ran.stderr, "it reached the spend cap");
    assert!((0.03..=0.05).contains(&(world.model.seen().len() as f64 * ANSWER_COST)));
    world.finish().await;
}
