//! Every route and tool that reads, and the commands of daily work, on whatever instance it is given.

use std::time::Instant;

use serde_json::json;

use super::RUNS;
use crate::harness::*;

async fn median_ms(mut run: impl AsyncFnMut(u32)) -> f64 {
    let mut times = Vec::new();
    for number in 0..RUNS {
        let started = Instant::now();
        run(number).await;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn print(what: &str, mut times: Vec<(f64, String)>) {
    times.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!(
        "{what}, in ms: {}",
        Vec::from_iter(times.iter().map(|(time, name)| format!("{name} {time:.0}"))).join(", ")
    );
}

/// `fixed` has a fix, and each of `parked` needs a person.
pub async fn doors(world: &World, fixed: &str, parked: &[String]) {
    let (token, mut routes, mut tools) = (world.owners_token(), Vec::new(), Vec::new());
    let signal = world.item(fixed).await["latest_signals"][0]["position"].to_string();
    let described = world.api("openapi.json").await.unwrap();
    for (path, route) in described["paths"].as_object().unwrap().iter().filter(|(_, route)| route["get"].is_object()) {
        // These go through the whole log, and `audit` times them.
        if ["check", "state"].iter().any(|name| path.ends_with(name)) {
            continue;
        }
        let id = if path.contains("/items/") { fixed } else { &signal };
        let filled = path.replace("{id}", id).replace("{position}", &signal).replace("{number}", "1");
        let get = async |_| {
            assert!(
                world.call(&token, filled.trim_start_matches("/api").trim_start_matches('/'), json!(null)).await.0
                    < 500
            )
        };
        routes.push((median_ms(get).await, path.clone()));
        let (name, arguments) = (
            route["get"]["operationId"].as_str().unwrap(),
            if path.contains("/items/") { json!({ "id": id }) } else { json!({}) },
        );
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        let request = || {
            world
                .http
                .post(format!("{}/mcp", world.url))
                .bearer_auth(&token)
                .header("Accept", "application/json, text/event-stream")
                .json(&message)
        };
        tools.push((
            median_ms(async |_| drop(request().send().await.unwrap().error_for_status().unwrap().bytes().await)).await,
            name.into(),
        ));
    }
    let scrape = async |_| {
        drop(
            world
                .http
                .get(format!("{}/metrics", world.url))
                .bearer_auth(&token)
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap(),
        )
    };
    routes.push((median_ms(scrape).await, "/metrics".into()));
    print("routes", routes);
    print("tools over MCP", tools);

    let mut commands = Vec::new();
    for line in [
        "items",
        "why FIXED",
        "diff FIXED",
        "status",
        "gate",
        "outbox",
        "agents",
        "papers",
        "lessons",
        "pause merging",
        "resume merging",
        "decline PARKED",
        "retry",
        "reread",
        "token PARKED",
        "invite PARKED",
        "deployed --repo=shop",
        "trigger digest",
        "audit key",
        "audit checkpoint",
        "report PARKED. Blank",
    ] {
        let run = async |number: u32| {
            let line = line.replace("FIXED", fixed).replace("PARKED", &parked[number as usize]);
            let ran = world.roost(&Vec::from_iter(line.splitn(2, ' '))).await;
            assert!(ran.code < 2, "{line}: {}", ran.stderr);
        };
        commands
            .push((median_ms(run).await, line.trim_end_matches(|letter: char| letter.is_uppercase()).trim().into()));
    }
    print("commands", commands);
}

pub async fn small() {
    let (world, mut parked) = (World::running("").await, Vec::new());
    let fixed = world.alert(0).await;
    world.until_state(&fixed, "fixed").await;
    world.model.script(member_says("architect", json!({ "isolated": false })));
    for issue in 1..=RUNS {
        parked.push(world.alert(issue).await);
        world.until_state(&parked[parked.len() - 1], "needs_human").await;
    }
    doors(&world, &fixed, &parked).await;
}
