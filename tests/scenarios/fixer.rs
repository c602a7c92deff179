//! The ladder, the reviewer, and fixes that meet each other or a moving base.

use serde_json::json;

use crate::harness::*;

const LADDER: &str = "[fixer]\nladder = ['one-shot', 'tool-loop']";

#[tokio::test]
async fn a_failed_one_shot_steps_up_to_an_agent_that_is_told_why() {
    let world = World::running(LADDER).await;
    let wrong = format!("```\n{}```", shipping_with("    return RATES.get(country, 21)"));
    world.model.script(move |seen| {
        (seen.asker() == "fixer" && seen.body["tools"].is_null() && seen.turn() == 1)
            .then(|| Reply::Text(wrong.clone()))
    });
    let item = world.alert(1).await;
    world.until_state(&item, "fixed").await;
    let why = world.why(&item).await;
    assert_has(&why, "started in one-shot mode");
    assert_has(&why, "stepped up to tool-loop mode, because the last try failed");
    assert_has(world.model.seen().iter().find(|seen| seen.body["tools"].is_array()).unwrap().text(), "21 != 20");
    world.finish().await;
}

#[tokio::test]
async fn work_that_touches_money_never_runs_in_one_shot_mode() {
    let world = World::running(LADDER).await;
    let ran = world.roost(&["fix", "The invoice for NZ crashes", "--repo=shop", "--no-panel", "--mode=one-shot"]).await;
    assert_has(ran.stderr, "stepped up to tool-loop mode, because the work touches money");
    assert!(world.model.seen().iter().all(|seen| seen.asker() == "reviewer" || seen.body["tools"].is_array()));
    world.finish().await;
}

#[tokio::test]
async fn the_reviewer_sees_only_report_and_diff_and_its_flag_blocks_no_branch() {
    let world = World::running("").await;
    world.model.script(member_says("reviewer", json!({ "special_casing": true })));
    let item = world.alert(1).await;
    let told = world.until_state(&item, "fixed").await;
    assert_has(&told["proof"]["flags"], "special-cased");
    assert_has(world.repository.git(&["log", "-1", &format!("roost/{item}")]), "Flag: the reviewer sees");

    let review = world.model.seen().pop().unwrap().text();
    assert_has(&review, &format!("+{FIXED_LINE}"));
    assert_has(&review, "KeyError");
    assert_lacks(&review, "has read the trace");

    world.model.script(|seen| (seen.asker() == "reviewer").then(|| Reply::Text("Looks good!".into())));
    assert_eq!(
        world.until_state(&world.alert(2).await, "fixed").await["proof"]["flags"],
        json!(["no reviewer judged it"])
    );
    world.finish().await;
}

#[tokio::test]
async fn a_requested_change_that_no_test_can_show_goes_on_marked_unproven() {
    let world = World::new("[fixer]\nretries = 0").await;
    let fix = async |agent| {
        world
            .json(&["fix", "Reword the page", "--repo=shop", "--allow-unproven", "--agent-command", agent])
            .await
            .value()
    };
    let changed = fix("echo Welcome > page.html").await;
    assert_eq!((&changed["outcome"], &changed["proof"]["proven"]), (&json!("fixed"), &json!(false)));
    assert_has(world.repository.git(&["log", "-1", changed["branch"].as_str().unwrap()]), "UNPROVEN");
    assert_eq!(
        fix("sed -i 's/: 5/: 6/' shop/shipping.py").await["outcome"],
        "needs_human",
        "the old tests still count"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_base_that_moves_gets_a_new_proof() {
    let world = World::running(&format!("[fixer]\nper_day = 1\nagent_command = '''sleep 2\n{}'''", honest_fix())).await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    world.repository.commit(&[("README.md", "Moved on.")]);

    let head = world.repository.git(&["rev-parse", "main"]);
    assert_eq!(world.until_state(&item, "fixed").await["proof"]["base"], head);
    assert_eq!(world.repository.git(&["rev-parse", &format!("roost/{item}^")]), head);
    assert_eq!((world.events("fix.proposed").await.len(), world.events("fix.verified").await.len()), (1, 2));
    world.finish().await;
}

#[tokio::test]
async fn fixes_in_one_file_run_one_after_the_other() {
    let world = World::running("[fixer]\nagent_command = 'sleep 600'").await;
    let first = world.alert(1).await;
    world.until_doing(&first, "agent command").await;
    let second = world.alert(2).await;
    assert_eq!(world.until_state(&second, "waiting").await["waits_for"], "another fix in the same file");

    world.roost(&["decline", &first]).await;
    world.until_doing(&second, "agent command").await;
    world.roost(&["decline", &second]).await;
    world.finish().await;
}

#[tokio::test]
async fn the_fixer_gets_instructions_history_and_a_neighbouring_test_but_no_personal_data() {
    let world = World::running("").await;
    world.repository.write("AGENTS.md", "Rates are whole euros.");
    world
        .repository
        .write("shop/shipping.py", shipping_with(BUGGY_LINE).replace("def cost(country):", "def cost(country: str):"));
    world.repository.git(&["add", "--all"]);
    world.repository.git(&["commit", "--quiet", "--message=Type the country"]);
    let alert = sentry_alert(1, 1).replace("'NZ'", "'NZ' for kim@customer.test from 203.0.113.7");
    world.until_state(world.hook("event_alert", alert).await["item"].as_str().unwrap(), "fixed").await;

    let seen = world.model.seen();
    for part in ["Rates are whole euros.", "Type the country", "test_germany", "person1@example.com"] {
        assert_has(seen[7].text(), part);
    }
    for private in ["customer.test", "203.0.113", "shop@example.com"] {
        seen.iter().for_each(|seen| assert_lacks(seen.text(), private));
    }
    world.finish().await;
}
