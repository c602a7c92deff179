//! From an alert to a proven branch, and the ways that a fix can fall short.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_signed_alert_goes_through_panel_approval_fix_and_proof_to_one_branch() {
    let world = World::running("").await;
    world.repository.write("notes.txt", "uncommitted work");
    let (head, status) = (world.repository.git(&["rev-parse", "HEAD"]), world.repository.git(&["status", "--short"]));

    let item = world.alert(1).await;
    let told = world.until_state(&item, "fixed").await;

    let askers = world.model.askers();
    assert_eq!(askers[0], "aggregator");
    assert_eq!(
        BTreeSet::from_iter(&askers[1..5]),
        BTreeSet::from_iter(&["business_value", "architect", "ux", "effort"])
    );
    assert_eq!(askers[5..], ["devils_advocate", "synthesizer", "fixer", "fixer", "fixer", "fixer", "reviewer"]);
    let conversation = world.model.seen()[10].text();
    for tool_result in ["shop/shipping.py:4:", "The tests fail.", "The tests pass."] {
        assert_has(&conversation, tool_result);
    }
    assert_lacks(&conversation, "private-");

    let branch = format!("roost/{item}");
    assert_eq!(world.repository.fix_branches(), [branch.as_str()]);
    assert_eq!(
        world.repository.git(&["diff", "--name-only", "main", &branch]),
        "shop/shipping.py\ntests/test_regression.py"
    );
    assert_has(world.repository.git(&["show", &format!("{branch}:shop/shipping.py")]), FIXED_LINE);
    let message = world.repository.git(&["log", "-1", "--format=%P %B", &branch]);
    for part in [head.as_str(), "Proven on", "test_other_country", "roost prove --base", "python3 -m unittest"] {
        assert_has(&message, part);
    }
    assert_eq!(
        (world.repository.git(&["rev-parse", "HEAD"]), world.repository.git(&["status", "--short"])),
        (head, status)
    );

    assert!((told["cost_usd"].as_f64().unwrap() - 12.0 * ANSWER_COST).abs() < 1e-4, "{}", told["cost_usd"]);
    let why = world.why(&item[..5]).await;
    for part in [
        "Sentry reported it",
        "devil's advocate: 6 of 10",
        "in the sentry lane",
        "claude-sonnet-5-20270101",
        "Proven",
        "Cost: $0.06",
    ] {
        assert_has(&why, part);
    }
    assert_eq!(world.roost(&["decline", &item]).await.code, 1);
    world.finish().await;
}

#[tokio::test]
async fn one_trace_follows_an_item_through_every_process_and_a_persons_approval() {
    let exports = Arc::new(Mutex::new(Vec::new()));
    let (listener, kept) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), exports.clone());
    let mut world = World::new(SONNET).await;
    world.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    let collect = axum::routing::post(async move |body: axum::body::Bytes| kept.lock().unwrap().push(body));
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", collect)).into_future());
    world.model.script(member_says("architect", json!({ "isolated": false })));
    world.up().await;

    let item = world.alert(1).await;
    world.until_state(&item, "needs_human").await;
    world.roost(&["approve", &item]).await;
    world.until_state(&item, "fixed").await;
    let events = world.json(&["log"]).await.lines();
    let traces: BTreeSet<_> = events
        .iter()
        .filter(|event| event["trace"] != "")
        .map(|event| &event["trace"].as_str().unwrap()[3..35])
        .collect();
    assert_eq!(traces.len(), 1, "{traces:?}");
    let trace = hex::decode(traces.first().unwrap()).unwrap();
    world.finish().await;

    let holds = |export: &[u8], part: &[u8]| export.windows(part.len()).any(|window| window == part);
    for role in ["web", "fetch", "broker", "agent", "verify", "apply"] {
        let service = format!("roost-{role}");
        assert!(
            exports.lock().unwrap().iter().any(|export| holds(export, service.as_bytes()) && holds(export, &trace)),
            "{role} sent no span"
        );
    }
}

#[tokio::test]
async fn a_bug_that_is_already_fixed_gets_no_branch() {
    let world = World::running("[fixer]\nladder = ['one-shot']").await;
    world.repository.commit(&[("shop/shipping.py", &shipping_with(FIXED_LINE))]);
    let item = world.alert(1).await;
    world.until_state(&item, "already_fixed").await;
    assert_eq!(world.model.askers().iter().filter(|asker| **asker == "fixer").count(), 1, "no patch was asked for");
    assert!(world.repository.fix_branches().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_passing_test_does_not_close_a_bug_whose_code_still_stands() {
    let world = World::running("[fixer]\nladder = ['one-shot']").await;
    let idle_test = format!("```\n{}```", REGRESSION_TEST.replace("'NZ'), 20", "'DE'), 5"));
    world.model.script(move |seen| (seen.asker() == "fixer").then(|| Reply::Text(idle_test.clone())));
    let item = world.alert(1).await;
    world.until_state(&item, "needs_human").await;
    assert_has(world.why(&item).await, "does not show the bug");
    world.finish().await;
}

#[tokio::test]
async fn two_failed_tries_go_to_a_person_who_can_ask_for_more() {
    let world = World::running("[fixer]\nladder = ['one-shot']").await;
    let wrong = format!("```\n{}```", shipping_with("    return RATES.get(country, 21)"));
    world.model.script(move |seen| (seen.asker() == "fixer" && seen.turn() == 1).then(|| Reply::Text(wrong.clone())));
    let item = world.alert(1).await;
    world.until_state(&item, "needs_human").await;

    assert_eq!(world.events("fix.try_failed").await.len(), 2);
    assert_has(world.model.seen().pop().unwrap().text(), "21 != 20");
    assert!(world.repository.fix_branches().is_empty());

    world.model.script(|_| None);
    assert_eq!(world.roost(&["approve", &item]).await.code, 0);
    world.until_state(&item, "fixed").await;
    world.finish().await;
}

#[tokio::test]
async fn one_shot_mode_edits_a_long_file_in_place() {
    let world = World::running("[fixer]\nladder = ['one-shot']").await;
    let long = format!("{}{}", shipping_with(BUGGY_LINE), "# A note on rates.\n".repeat(200)).replace('\n', "\r\n");
    world.repository.commit(&[("shop/shipping.py", &long)]);
    let item = world.alert(1).await;
    world.until_state(&item, "fixed").await;
    assert_has(
        world.repository.git(&["diff", "--numstat", "main", &format!("roost/{item}")]),
        "1\t1\tshop/shipping.py",
    );
    world.finish().await;
}

#[tokio::test]
async fn an_agent_that_claims_success_and_changes_nothing_has_failed() {
    let world = World::new("").await;
    let ran = world.fix_with("echo 'I fixed the bug, and all tests pass.'").await;
    assert_eq!((ran.code, &ran.value()["outcome"], &ran.value()["branch"]), (1, &json!("needs_human"), &json!(null)));
    assert_eq!(ran.stderr.matches("the agent changed nothing").count(), 2);
    assert!(world.repository.fix_branches().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_patch_that_proves_nothing_or_could_do_harm_gets_no_branch() {
    let mut world = World::new("[fixer]\nretries = 0").await;
    world.up().await;
    let fix = honest_fix();
    let change_rate = "sed -i 's/: 5/: 6/' shop/shipping.py";
    for (agent, reason) in [
        (format!("{fix}rm tests/test_regression.py"), "adds no regression test"),
        (add_test(), "changes no source to fix it"),
        (format!("{fix}{change_rate}"), "breaks an existing test"),
        (
            format!("{fix}{change_rate}; sed -i 's/, 5/, 6/' tests/test_shipping.py"),
            "Needs a person, because the fix needs an existing test to change",
        ),
        (format!("{fix}echo 'test = \"true\"' > .roost/policy.toml"), "decides how tests and checks run"),
        (format!("{fix}ln -s /etc/passwd shop/link"), "is a symbolic link"),
        (format!("{fix}head -c 100 /dev/zero > shop/blob"), "is a binary file"),
        (format!("{fix}seq 300000 > shop/numbers.txt"), "larger than 1 MB"),
    ] {
        let ran = world.fix_with(&agent).await;
        assert_eq!(ran.value()["outcome"], "needs_human", "{agent}");
        assert_has(ran.stderr + &ran.stdout, reason);
    }
    assert!(world.repository.fix_branches().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn an_automatic_fix_is_held_to_its_line_limit_and_an_approved_one_is_not() {
    let world = World::running("[approval]\nmax_changed_lines = 1").await;
    let item = world.alert(1).await;
    world.until_state(&item, "needs_human").await;
    assert_has(world.why(&item).await, "It changes 2 lines outside tests, and may change 1.");
    world.roost(&["approve", &item]).await;
    world.until_state(&item, "fixed").await;
    world.finish().await;
}

#[tokio::test]
async fn a_branch_that_holds_a_persons_work_is_never_moved() {
    let world = World::running("[approval]\nlanes = []").await;
    let item = world.alert(1).await;
    world.until_state(&item, "needs_human").await;
    world.repository.git(&["branch", &format!("roost/{item}")]);
    world.roost(&["approve", &item]).await;
    assert_has(&world.until_state(&item, "needs_human").await["summary"], "holds other work");
    assert_eq!(world.repository.git(&["diff", "main", &format!("roost/{item}")]), "");

    world.repository.git(&["branch", "--delete", &format!("roost/{item}")]);
    world.roost(&["approve", &item]).await;
    world.until_state(&item, "fixed").await;
    assert_eq!(world.events("fix.verified").await.len(), 1, "the proof stood");
    world.finish().await;
}

#[tokio::test]
async fn declining_an_item_stops_its_running_fix() {
    let world = World::running("[fixer]\nagent_command = 'sleep 600'").await;
    let item = world.alert(1).await;
    world.until_doing(&item, "running the agent command").await;
    assert_eq!(world.roost(&["decline", &item, "--reason", "We are dropping NZ."]).await.code, 0);
    assert_has(world.why(&item).await, "We are dropping NZ.");
    world.until_state(&item, "declined").await;
    world.finish().await;
}
