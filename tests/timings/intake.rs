//! Floods of alerts, duplicate search, and support mail.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{RUNS, peers, report, words};
use crate::harness::*;

/// Posts that many alerts from eight clients, each of which is given its own number. Returns how many that was a second.
async fn flood(what: &str, world: &World, count: u32, request: impl Fn(u32, u32) -> reqwest::RequestBuilder) -> f64 {
    let (started, request) = (Instant::now(), &request);
    let client = async |client: u32| {
        let mut replies = Vec::new();
        for number in (client..count).step_by(8) {
            let (request, sent) = (request(client, number), Instant::now());
            accepted(request).await;
            replies.push(sent.elapsed());
        }
        replies
    };
    let mut replies = futures::future::join_all((0..8).map(client)).await.concat();
    let megabytes = world.own_megabytes("Pss");
    while world.api("status").await.is_none_or(|status| status["pending"] != 0) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let rate = f64::from(count) / started.elapsed().as_secs_f64();
    replies.sort();
    let [p50, p99] = [50, 99].map(|share| replies[replies.len() * share / 100].as_secs_f64() * 1000.0);
    println!(
        "{what}: {rate:.0} a second, until nothing is pending; replies p50 {p50:.1} ms, p99 {p99:.1} ms; {megabytes:.0} MB"
    );
    rate
}

fn alert(world: &World, event: Value) -> reqwest::RequestBuilder {
    world.signed_hook("event_alert", json!({ "action": "triggered", "data": { "event": event } }).to_string())
}

/// The peers' own events, of 10 to 50 KB in 100 issues. No model is set, as Bugsink has none.
pub async fn alerts() {
    const WARM_UP: u32 = 200;
    const COUNT: u32 = 2000;
    let program = format!(
        "import json, workloads\nfor n in range({}): print(json.dumps(workloads.sentry_event(n)))",
        WARM_UP + COUNT
    );
    let Some(lines) = peers::python(&["-c", &program]).await else { return };
    let world = World::new("[intake]\nburst = 1000").await.started().await;
    let requests = Vec::from_iter(lines.lines().zip(0_u32..).map(|(line, number)| {
        let mut event: Value = line.parse().unwrap();
        event["issue_id"] = (number % 100).to_string().into();
        alert(&world, event)
    }));
    flood("the first 200 alerts of 10 to 50 KB", &world, WARM_UP, |_, number| {
        requests[number as usize].try_clone().unwrap()
    })
    .await;
    let rate =
        flood("2,000 more", &world, COUNT, |_, number| requests[(WARM_UP + number) as usize].try_clone().unwrap())
            .await;
    assert_eq!(Vec::from_iter(world.items().await.iter().map(|item| item["signals"].as_u64())), [Some(22); 100]);
    world.finish().await;
    peers::compare("peer_bugsink.py", &[("/digested_per_s", rate)]).await;
}

pub async fn storm() {
    let world = World::running("[approval]\nlanes = []").await;
    flood("50,000 alerts for 20 issues", &world, 50_000, |_, number| alert(&world, sentry_event(number % 20, number)))
        .await;
    let counts: Vec<_> = world.items().await.iter().map(|item| item["signals"].clone()).collect();
    assert_eq!(counts, vec![json!(2500); 20]);
    let panels = world.model.askers().iter().filter(|asker| **asker == "aggregator").count();
    println!("they made 20 items of 2,500 signals each, and {panels} panels");
    world.finish().await;
}

/// The items are held as incidents, so that they stay open without a panel each.
pub async fn backlog() {
    let world = World::running("[intake]\nburst = 1").await;
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    let event = |release: u32, number: u32| {
        json!({
            "event_id": format!("{number:032x}"), "issue_id": number.to_string(), "release": release.to_string(),
            "title": words(number, 8), "message": words(number, 120),
        })
    };
    flood("100,000 alerts that are each a new item", &world, 100_000, |client, number| {
        alert(&world, event(client, number))
    })
    .await;
    let (mut delays, mut fetches) = (Vec::new(), Vec::new());
    for number in 100_000..=100_000 + RUNS {
        let head = world.api("status").await.unwrap()["events"].take();
        let (sent, body) = (Instant::now(), json!({ "data": { "event": event(number, number) } }).to_string());
        world.until_state(&filed(world.signed_hook("event_alert", body)).await, "noise").await;
        delays.push(world.model.seen().pop().unwrap().at - sent);
        let events = world.api(&format!("log?after={head}")).await.unwrap();
        let time_of = |kind: &str| {
            let event = events.as_array().unwrap().iter().find(|event| event["kind"] == kind).unwrap();
            event["time"].as_str().unwrap().parse::<roost_events::Time>().unwrap()
        };
        fetches.push((time_of("job.prepared") - time_of("job.requested")).to_std().unwrap());
    }
    report("the aggregator's whole dossier with its candidates, 100,000 items", fetches.split_off(1));
    report("alert to a model request with its candidates, 100,000 items, building the index", vec![delays.remove(0)]);
    report("alert to a model request with its candidates, 100,000 items", delays);
    crate::instance::idle_memory("with that index", &world).await;
}

pub async fn support() {
    let hangs = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = |name| {
        let url = format!("http://{}/{{email}}", hangs.local_addr().unwrap());
        format!("[projects.shop.support.sources.{name}]\nurl = '{url}'\ntime_limit = '1s'\n")
    };
    for (what, sources) in
        [("no sources", String::new()), ("three sources that hang for their 1 s", ["a", "b", "c"].map(source).concat())]
    {
        let mut world = World::new(&support_config(&sources, "")).await.with_hooks();
        let smtp = Smtp::for_world(&mut world).await;
        world.model.script(answers_plainly);
        world.up().await;
        let (mut dossiers, mut answers) = (Vec::new(), Vec::new());
        for run in 0..RUNS {
            let (sent, customer) = (Instant::now(), format!("customer{run}@one.test"));
            world.mail(signed_mail(AGENT, &format!("Fwd:{run}"), "", &forward_of(&customer, "Where is it?"))).await;
            while smtp.to(AGENT).len() <= run as usize {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            answers.push(sent.elapsed());
            dossiers.push(world.model.seen().iter().rfind(|seen| seen.asker() == "investigate").unwrap().at - sent);
        }
        report(&format!("a forward to the model request with its facts, {what}"), dossiers);
        report(&format!("a forward to the findings at the SMTP server, {what}"), answers);
        world.finish().await;
    }
}
