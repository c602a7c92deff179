//! What the panel's answers lead to.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_rules_send_an_item_to_a_person_and_no_fix_starts() {
    let world = World::running("").await;
    for (issue, member, answer, reason) in [
        (1, "devils_advocate", json!({ "score": 5 }), "scores are too far apart"),
        (2, "architect", json!({ "isolated": false }), "would not be isolated"),
        (3, "effort", json!({ "size": "M" }), "larger than size S"),
        (4, "synthesizer", json!({ "verdict": "defer" }), "does not recommend"),
        (5, "aggregator", json!({ "looks_like": "feature" }), "only bugs"),
    ] {
        world.model.script(member_says(member, answer));
        let item = world.alert(issue).await;
        assert_has(&world.until_state(&item, "needs_human").await["summary"], reason);
    }
    assert!(!world.model.askers().contains(&"fixer"));
    world.finish().await;
}

#[tokio::test]
async fn works_as_intended_closes_an_item_even_for_roost_fix() {
    let world = World::running("").await;
    world.model.script(member_says("synthesizer", json!({ "verdict": "works_as_intended" })));
    world.until_state(&world.alert(1).await, "not_a_bug").await;
    for _ in 0..2 {
        let ran = world.json(&["fix", "Shipping to Mars is refused", "--repo=shop"]).await;
        assert_eq!((ran.code, &ran.value()["outcome"]), (1, &json!("not_a_bug")));
    }

    // Any other doubt of the panel's yields to the operator's request.
    world.model.script(member_says("architect", json!({ "isolated": false, "score": 1 })));
    assert_eq!(world.json(&["fix", "Shipping to NZ crashes", "--repo=shop"]).await.value()["outcome"], "fixed");
    world.finish().await;
}

#[tokio::test]
async fn the_aggregator_ends_noise_and_duplicates_with_one_request() {
    let world = World::running("[approval]\nlanes = []").await;
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    let noise = world.alert(1).await;
    world.until_state(&noise, "noise").await;
    assert_eq!(world.model.askers(), ["aggregator"]);

    // A closed item is no candidate, so naming it counts for nothing.
    world.model.script(member_says("aggregator", json!({ "duplicate_of": noise })));
    let original = world.alert(2).await;
    world.until_state(&original, "needs_human").await;

    let asked = world.model.seen().len();
    world.model.script(member_says("aggregator", json!({ "duplicate_of": original })));
    assert_has(&world.until_state(&world.alert(3).await, "duplicate").await["summary"], &original);
    assert_eq!(world.model.seen().len(), asked + 1);
    assert_has(world.model.seen()[asked].text(), &format!("{original}: KeyError"));
    world.finish().await;
}

#[tokio::test]
async fn an_answer_gets_one_repair_and_is_then_missing_rather_than_zero() {
    let world = World::running("").await;
    world.model.script(|seen| match (seen.asker(), seen.turn()) {
        ("ux", _) => Some(panel_answer("ux", json!({ "score": 0 }))),
        ("effort", 0) => Some(Reply::Text("It looks small to me.".into())),
        _ => None,
    });
    let item = world.alert(1).await;
    assert_has(&world.until_state(&item, "needs_human").await["summary"], "an answer of the panel is missing");

    let times = |member| world.model.askers().iter().filter(|asker| **asker == member).count();
    assert_eq!([times("ux"), times("effort"), times("devils_advocate")], [2, 2, 1]);
    assert_eq!(world.events("panel.ruled").await[0]["spread"], 3);
    assert_has(world.model.seen().pop().unwrap().text(), "ux: the answer is missing");
    world.finish().await;
}

#[tokio::test]
async fn who_filed_an_item_and_as_what_decides_its_panel_and_its_lane() {
    let world = World::running("[approval]\ntrusted_reporters = ['Qa@example.com']").await;
    world.write(
        "mail.eml",
        "From: qa@example.com\r\nSubject: =?UTF-8?Q?Versand_schl=C3=A4gt_fehl?=\r\n\r\nNZ crashes.\r\n",
    );
    for (arguments, state, part) in [
        (&["NZ crashes for me"][..], "fixed", "in the owner lane"),
        (&["mail.eml"], "fixed", "Versand schlägt fehl"),
        (&["It crashes in NZ", "--from=stranger@example.com"], "needs_human", "no approval lane"),
        (&["Offer pick-up in NZ", "--type=feature"], "needs_human", "strategic fit: 7 of 10"),
    ] {
        let item = world.json(&[&["report"], arguments].concat()).await.value();
        let id = item["id"].as_str().unwrap();
        world.until_state(id, state).await;
        assert_has(world.why(id).await, part);
    }
    assert_eq!(world.json(&["items"]).await.lines()[1]["reporters"], json!(["qa@example.com"]));
    world.finish().await;
}
