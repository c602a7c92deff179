//! The registry: pauses, caps, keys, rungs, and an operator's own agents.

use serde_json::{Value, json};

use crate::harness::*;

const SCOUT: &str = "[agents.scout]\nprompt = 'Look for risky changes.'\ncritic = 'Allow no guesses.'\ninputs = ['changes']\n\
    files = ['shop/shipping.py']\nschedule = '0 9 1 1 * UTC'\nowner = 'sam'\n";
const ASKERS: [&str; 9] = ["panel", "fixer", "reviewer", "wren", "analyst", "changelog", "lark", "tutor", "scout"];

/// Gives work to every agent but the reviewer, by every way in.
async fn give_work(world: &World) {
    let token = world.owners_token();
    world.repository.say("feat: add coupons");
    world.alert(1).await;
    world.mail(signed_mail("kim@one.test", "Help", "", "Where is my link?")).await;
    let order = json!({ "repository": world.repository.0, "commit": world.repository.git(&["rev-parse", "HEAD"]), "allow_unproven": false });
    for (path, body) in [
        ("requests", json!({ "text": "Add a greeting" })),
        ("reports", json!({ "text": "NZ crashes in shop/shipping.py", "order": order })),
        ("questions", json!({ "text": "Where are rates?" })),
        ("corrections", json!({ "agent": "fixer", "text": "Keep fixes small." })),
    ] {
        world.done(&token, path, body).await;
    }
    for job in ["panel", "fixer", "wren", "changelog", "journal", "lessons", "brief", "digest", "scout"] {
        world.trigger(job).await;
    }
}

#[tokio::test]
async fn a_paused_agent_asks_no_model_by_any_path_and_a_pause_stops_one_that_is_at_work() {
    let world = World::new(&support_config("", SCOUT)).await.with_hooks().started().await;
    assert_eq!(world.json(&["agents"]).await.lines().len(), ASKERS.len() + 3);
    for agent in ASKERS {
        world.done(&world.owners_token(), "pause", json!({ "switch": agent, "project": "shop" })).await;
    }
    give_work(&world).await;
    assert_eq!(world.model.seen().len(), 0);
    assert_has(&world.until_item("Add a greeting").await["summary"], "`roost resume fixer`");

    world.model.script(|_| Some(Reply::Hang));
    world.roost(&["resume", "analyst"]).await;
    until("the analyst asks", async || world.model.seen().pop()).await;
    world.roost(&["pause", "analyst"]).await;
    world.until_settled().await;
    assert_eq!(world.model.seen().len(), 1);

    world.model.script(|_| None);
    world.roost(&["resume", "fixer"]).await;
    world.until_item_says(id_of(&world.until_item("Add a greeting").await), "`roost resume reviewer`").await;
    assert!(world.model.askers().iter().all(|asker| *asker == "fixer"));
    world.finish().await;
}

#[tokio::test]
async fn a_capped_agent_asks_no_model_and_a_paper_that_can_do_without_one_is_written_plain() {
    let caps = ASKERS
        .iter()
        .zip(["jobs = 0", "spend = 0"].iter().cycle())
        .map(|(agent, cap)| format!("[projects.shop.caps.{agent}]\n{cap}\n"));
    let config = support_config("", &format!("{SCOUT}[caps.panel]\njobs = 100\n{}", caps.collect::<String>()));
    let mut world = World::new(&config).await.with_hooks().started().await;
    give_work(&world).await;
    assert_eq!(world.model.seen().len(), 0);
    assert_has(&world.until_item("Add a greeting").await["summary"], "caps.fixer");
    assert_has(world.api("papers").await.unwrap(), "Added: Add coupons");

    world.configure(&config.replacen("jobs = 0", "jobs = 3", 1));
    world.restart().await;
    until("the panel is at its cap", async || (world.model.seen().len() == 3).then_some(())).await;
    world.until_settled().await;
    let panel = world.json(&["agents", "panel"]).await.value();
    assert_eq!([&panel["jobs_today"], &panel["spent_today_usd"]], [&json!(3), &json!(0.0153)]);
    assert_eq!(world.model.seen().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn several_keys_are_paced_by_their_caps_and_a_used_up_key_is_left_alone() {
    let config = |keys: &str| SONNET.replace("key_variable = 'ROOST_MODEL_KEY'", &format!("keys = {{ {keys} }}"));
    let mut world = World::new(&config("KEY_A = 10, KEY_B = 20, KEY_C = 0")).await;
    for name in ["A", "B", "C"] {
        world.set(&format!("KEY_{name}"), format!("{}-{name}", world.variables["ROOST_MODEL_KEY"]));
    }
    world.model.script(|_| Some(Reply::Text("In shop/shipping.py:1.".into())));
    world.up().await;
    let ask = async |world: &World| {
        world.done(&world.owners_token(), "questions", json!({ "text": "Where are rates?" })).await;
        world.until_settled().await;
        ["-A", "-B", "-C"].map(|key| world.model.seen().iter().filter(|seen| seen.key.ends_with(key)).count())
    };
    for _ in 0..5 {
        ask(&world).await;
    }
    assert_eq!(ask(&world).await, [2, 4, 0]);
    world.configure(&config("KEY_A = 0.01, KEY_B = 0.02"));
    world.restart().await;
    assert_eq!(ask(&world).await, [2, 4, 0]);
    assert_has(json!(world.events("job.waiting").await), "key_spend");
    world.finish().await;
}

#[tokio::test]
async fn a_rung_bounds_the_panel_and_the_fixer_and_a_clean_record_suggests_the_next() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("[prompts]\n'panel/ux' = 'You speak for the user, who is in a hurry.'").await;
    let (world, operator) = (&team.world, team.world.token_of("writer").await);
    let rung = async |token: &str, agent: &str, rung: &str| {
        world.call(token, &format!("agents/{agent}/rung"), json!({ "rung": rung })).await.0
    };
    assert_eq!(
        [rung(&operator, "panel", "proposal_only").await, rung(&operator, "fixer", "proposal_only").await],
        [200; 2]
    );
    assert_eq!([rung(&operator, "fixer", "auto").await, rung(&world.owners_token(), "wren", "auto").await], [403, 409]);

    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));
    let noise = world.alert(1).await;
    assert_has(&world.until_state(&noise, "needs_human").await["summary"], "the panel's rung");
    world.model.script(|_| None);
    world.roost(&["agents", "panel", "--rung=draft_for_review"]).await;
    world.roost(&["pause", "proof"]).await;
    let mut items = Vec::new();
    for issue in 2..12 {
        items.push(world.alert(issue).await);
    }
    for item in &items {
        world.until_state(item, "needs_human").await;
        assert_eq!(world.api("agents").await.unwrap()[0]["suggested_rung"], Value::Null);
        world.done(&operator, &format!("items/{item}/approve"), json!({})).await;
    }
    world.until_settled().await;
    assert_has(world.roost(&["agents", "panel"]).await.stdout, "`roost agents panel --rung auto`");
    assert!(world.model.seen().iter().any(|seen| seen.text().contains("who is in a hurry")));

    for item in &items[1..] {
        world.done(&operator, &format!("items/{item}/decline"), json!({})).await;
    }
    world.roost(&["resume", "proof"]).await;
    let held = team.until(&items[0], "the fixer may only propose").await;
    assert_eq!(team.tip(held["branch"].as_str().unwrap()), "");
    assert_eq!(rung(&world.owners_token(), "fixer", "auto").await, 200);
    team.until(&items[0], "In pull request").await;
    assert_lacks(world.status().await, "shop: merging");
    team.world.finish().await;
}

#[tokio::test]
async fn an_own_agents_note_passes_its_critic_and_its_hand_off_is_real_once_someone_owns_it() {
    let mut world = World::new(&support_config("", SCOUT)).await.with_hooks();
    let smtp = Smtp::for_world(&mut world).await;
    world.up().await;
    let script = |relents: bool| {
        move |seen: &Seen| {
            let text = seen.text();
            let answer = match (
                text.contains("Allow no guesses"),
                text.contains("Measured") || text.contains("holds against it"),
            ) {
                (true, is_rewritten) => {
                    json!({ "objections": if is_rewritten && relents { json!([]) } else { json!(["It guesses."]) } })
                }
                (false, true) => json!({ "note": "Measured: coupons lack a test.", "hand_offs": ["Test the coupons"] }),
                (false, false) => json!({ "note": "Probably risky.", "hand_offs": ["Guessed work"] }),
            };
            text.contains("RATES").then(|| Reply::Text(answer.to_string())).filter(|_| text.contains("New commits"))
        }
    };
    world.model.script(script(true));
    world.repository.say("feat: add coupons");
    world.trigger("scout").await;
    assert_eq!(world.model.seen().len(), 4);
    smtp.until_mail(AGENT, "waits for you").await;
    smtp.until_mail(AGENT, "Test the coupons").await;
    assert!(smtp.to(FOUNDER).is_empty() && world.items().await.is_empty());
    let (note, proposal) =
        (world.api("papers").await.unwrap()[0].take(), world.api("proposals").await.unwrap()[0].take());
    world.roost(&["papers", "release", &note["id"].to_string()]).await;
    smtp.until_mail(FOUNDER, "Measured: coupons lack a test").await;

    world.roost(&["pause", "panel"]).await;
    world.done(&world.token_of("sam").await, "proposals", json!({ "proposal": proposal["id"], "allow": true })).await;
    assert_eq!(world.items().await[0]["title"], "Test the coupons");
    assert_eq!(world.api("ledger").await.unwrap()["programs"][0]["owner"], "sam");

    world.roost(&["agents", "scout", "--rung=auto"]).await;
    world.trigger("scout").await;
    assert_eq!(world.model.seen().len(), 4);
    for (relents, state, proposals) in [(false, "draft", 1), (true, "delivered", 2)] {
        world.model.script(script(relents));
        world.repository.say("feat: add more");
        world.trigger("scout").await;
        assert_eq!(world.api("papers").await.unwrap()[0]["state"], state);
        assert_eq!(world.events("proposal.made").await.len(), proposals);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_mistake_in_an_agents_settings_is_named() {
    let world = World::new("").await;
    let people = "[people.sam]\n";
    for (config, says) in [
        ("[prompts]\n'panel/uxx' = 'x'".into(), "did you mean `panel/ux`"),
        ("[caps.wrenn]\njobs = 1".into(), "did you mean `wren`"),
        ("[schedules]\nbreif = 'off'".into(), "did you mean `brief`"),
        ("[schedules]\nbrief = 'on-event'".into(), "no event to start on"),
        (SCOUT.into(), "add sam to the people"),
        (SCOUT.replace("scout", "wren") + people, "that name is taken"),
        (SCOUT.replace("scout", "'My Scout'") + people, "small letters"),
        ("changelog_file = '../NEWS.md'".into(), "a path from the repository's top"),
    ] {
        world.configure(&config);
        world.roost(&["changelog", "--repo=shop"]).await.assert_error(says);
    }
    assert_has(world.roost(&["prompts", "panel/ux"]).await.stdout, "You speak for the user");
}
