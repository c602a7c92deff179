//! Each bug once, and no source at the cost of the others.

use futures::StreamExt;
use serde_json::{Value, json};

use crate::harness::*;

const NO_FIXES: &str = "[approval]\nlanes = []\n";

async fn running(config: &str) -> World {
    World::new(&format!("{SONNET}{config}")).await.with_hooks().started().await
}

/// Names the earlier item with this title, if it is shown one.
fn finds(title: &'static str) -> impl FnMut(&Seen) -> Option<Reply> {
    move |seen| {
        let text = seen.text();
        let at = text.find(&format!(": {title}")).filter(|_| seen.asker() == "aggregator")?;
        Some(panel_answer("aggregator", json!({ "duplicate_of": text[at - 12..at] })))
    }
}

fn panels(world: &World) -> usize {
    world.model.askers().iter().filter(|asker| **asker == "synthesizer").count()
}

#[tokio::test]
async fn a_storm_three_mails_and_a_slack_message_become_one_item_that_remembers_everyone() {
    let world = running(NO_FIXES).await;
    world.model.script(finds("KeyError: 'NZ' |"));
    let item = world.alert(1).await;
    // Sentry splits the same crash when its lines move.
    let moved = |event| {
        sentry_alert(1, event)
            .replace("\"issue_id\":\"1\"", "\"issue_id\":\"2\"")
            .replace("\"lineno\":4", "\"lineno\":44")
    };
    futures::future::join_all(
        (2..20)
            .map(|event| world.hook("event_alert", if event % 2 == 0 { moved(event) } else { sentry_alert(1, event) })),
    )
    .await;
    world.until_state(&item, "needs_human").await;

    // Enough others that the crash is not among the latest, and must be found by its words.
    world
        .model
        .script(member_says("aggregator", json!({ "looks_like": "question", "extra": "makes the answer fail" })));
    for number in 0..11 {
        world
            .mail(mail("x@one.test", &format!("x{number}"), &format!("Invoice {number}"), "", "Please resend it."))
            .await;
    }
    world.until_settled().await;
    until("all are judged", async || {
        world.items().await.iter().all(|item| item["state"] == "needs_human").then_some(())
    })
    .await;

    world.model.script(finds("KeyError: 'NZ' |"));
    let mut others = Vec::new();
    for name in ["a", "b", "c"] {
        others.push(
            world
                .mail(mail(&format!("{name}@one.test"), name, "Checkout", "", "The shipping cost for NZ never shows."))
                .await,
        );
    }
    others.push(
        filed(world.slack_event(
            json!({ "type": "message", "channel": "C1", "user": "U1", "ts": "1.1", "text": "NZ shipping is down" }),
        ))
        .await,
    );
    for other in &others {
        world.until_state(other, "duplicate").await;
    }
    let told = world.item(&item).await;
    assert_eq!(
        (&told["signals"], &told["reporters"]),
        (&json!(23), &json!(["a@one.test", "b@one.test", "c@one.test", "slack:U1"]))
    );
    assert_eq!((panels(&world), world.items().await.len()), (1, 16));

    // A person's word is final, though the aggregator would say the same again.
    world.model.script(member_says("aggregator", json!({ "duplicate_of": item })));
    assert_eq!(world.roost(&["split", &others[0]]).await.code, 0);
    world.until_state(&others[0], "needs_human").await;
    assert_eq!(world.item(&item).await["reporters"], json!(["b@one.test", "c@one.test", "slack:U1"]));
    world.finish().await;
}

#[tokio::test]
async fn similar_words_merge_nothing_by_themselves_and_a_closed_crash_swallows_none() {
    let world = running(NO_FIXES).await;
    for name in ["a", "b"] {
        world
            .until_state(
                &world
                    .mail(mail(
                        &format!("{name}@one.test"),
                        name,
                        "Export fails",
                        "",
                        "The export button does nothing.",
                    ))
                    .await,
                "needs_human",
            )
            .await;
    }
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    world.until_state(&world.alert(1).await, "noise").await;
    world.model.script(|_| None);
    let again = world.hook("event_alert", sentry_alert(1, 2).replace("\"issue_id\":\"1\"", "\"issue_id\":\"2\"")).await;
    world.until_state(again["item"].as_str().unwrap(), "needs_human").await;
    world.finish().await;
}

#[tokio::test]
async fn merges_that_race_form_no_cycle() {
    let world = World::new("").await.with_hooks().started().await;
    let token = std::fs::read_to_string(world.path("data/token")).unwrap();
    let merge = async |item: &str, into: &str| {
        let request = world.http.post(format!("{}/api/items/{item}/merge", world.url)).bearer_auth(&token);
        request.json(&json!({ "into": into })).send().await.unwrap().status().as_u16()
    };
    for round in 0..5 {
        let ring = [world.alert(3 * round).await, world.alert(3 * round + 1).await, world.alert(3 * round + 2).await];
        let mut statuses = futures::future::join_all((0..3).map(|n| merge(&ring[n], &ring[(n + 1) % 3]))).await;
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 200, 409]);
        assert_eq!(merge(&ring[0], &ring[0]).await, 409);
    }
    let roots: Vec<Value> = world.items().await.into_iter().filter(|item| item["state"] != "duplicate").collect();
    assert_eq!(roots.iter().map(|item| item["signals"].as_u64().unwrap()).collect::<Vec<_>>(), [3; 5]);
    world.finish().await;
}

#[tokio::test]
async fn a_burst_from_one_release_is_one_incident_and_one_notice() {
    let world = running(&format!("{NO_FIXES}[intake]\nburst = 2")).await;
    let from = |issue, release: &str| {
        sentry_alert(issue, 1).replace("\"level\"", &format!("\"release\":\"{release}\",\"level\""))
    };
    futures::stream::iter(0..40)
        .for_each_concurrent(8, async |issue| drop(world.hook("event_alert", from(issue, "v2")).await))
        .await;
    world.hook("event_alert", from(99, "v1")).await;
    until("three are judged", async || (world.events("panel.ruled").await.len() == 3).then_some(())).await;

    let status = world.json(&["status"]).await.value();
    let (incident, held) = (id_of(&status["incidents"][0]), status["incidents"][0]["held"].as_i64().unwrap());
    assert_eq!((held, status["notices"].as_array().unwrap().len(), panels(&world)), (38, 1, 3));
    assert_has(&status["notices"][0], &format!("roost reopen --incident {incident}"));

    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    assert_eq!(world.json(&["reopen", "--incident", incident]).await.lines().len(), 38);
    until("they are judged", async || {
        (world.items().await.iter().filter(|item| item["state"] == "noise").count() == 38).then_some(())
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn a_flood_of_mail_takes_neither_every_turn_nor_the_whole_budget() {
    let world = running(&format!("{NO_FIXES}[spend]\nday = 10")).await;
    world.model.script(|seen| seen.text().contains("Cheap watches").then_some(Reply::Hang));
    for number in 0..30 {
        world.mail(mail("x@spam.test", &number.to_string(), "Cheap watches", "", "Buy.")).await;
    }
    until("four are read", async || (world.model.seen().len() == 4).then_some(())).await;
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    world.until_state(&world.alert(1).await, "noise").await;
    assert_eq!(world.model.seen().len(), 5);
    drop(world);

    let world = running(&format!("{NO_FIXES}[spend]\nday = 0.22\njob = 0.06\nsource_share = 0.5")).await;
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    for number in 0..30 {
        world.mail(mail("x@spam.test", &number.to_string(), "Cheap watches", "", "Buy.")).await;
    }
    until("mail has used its part", async || {
        world.items().await.last()?["waits_for"].as_str().filter(|_| world.model.seen().len() >= 16).map(drop)
    })
    .await;
    world.until_state(&world.alert(1).await, "noise").await;
    until("the rest waits", async || {
        world.roost(&["items"]).await.stdout.contains("mail has used its part").then_some(())
    })
    .await;
    assert!(world.json(&["status"]).await.value()["spent_today_usd"].as_f64().unwrap() < 0.12);
    world.finish().await;
}

#[tokio::test]
async fn similar_lists_earlier_reports_and_merges_only_the_same_crash() {
    let world = World::new("").await;
    let trace = |id| format!("TypeError: no order {id}\n    at total (/srv/cart.js:{id}:1)");
    let reports = [
        json!({ "id": 1, "title": "Die Größe fehlt", "body": "Im Warenkorb fehlt die Größe." }),
        json!({ "id": 2, "title": "CsvExporter drops rows", "body": trace(10), "created": "2026-01-01" }),
        json!({ "id": 3, "title": "导出报表失败", "body": null }),
        json!({ "id": 4, "title": "Die Größe fehlt", "body": "Im Warenkorb fehlt die Größe." }),
        json!({ "id": 5, "title": "Checkout", "body": trace(77) }),
        json!({ "id": 6, "title": "报表无法导出" }),
        json!({ "id": 7, "title": "The csv export is dropping a row" }),
    ];
    world.write(
        "backlog.jsonl",
        reports.iter().fold("\u{feff}".to_owned(), |text, report| format!("{text}{report}\r\n\r\n")),
    );
    let found = world.roost(&["similar", "backlog.jsonl"]).await.lines();
    let firsts: Vec<_> =
        found.iter().map(|line| (line["candidates"][0].as_str().unwrap_or(""), line["merged"] == true)).collect();
    assert_eq!(firsts[3..], [("1", false), ("2", true), ("3", false), ("2", false)]);
    assert_eq!(found[0], json!({ "id": "1", "candidates": [], "merged": false }));

    world.write("backlog.jsonl", "{\"id\":1,\"title\":\"a\"}\n{\"title\":\"b\"}\n");
    world.roost(&["similar", "backlog.jsonl"]).await.assert_error("line 2: it has no id");
}
