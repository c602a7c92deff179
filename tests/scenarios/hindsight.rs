//! The past, from the log alone: how things stood, whether each decision followed, and what another policy would have done.

use roost_events::item::{ItemCleared, Lane};
use roost_events::job::{AttemptEnded, Counter, Draw};
use roost_events::landing::{FixMerged, MergeAllowed};
use roost_events::letter::{LetterClaimed, LetterDrafted, Purpose, Recipient};
use roost_events::{Event, ItemId, Stream};
use roost_log::{Commit, Log};
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn the_log_alone_says_how_things_stood_what_another_policy_would_have_done_and_which_events_do_not_follow() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("").await;
    let world = &team.world;
    world.model.script(member_says("devils_advocate", json!({ "score": 4 })));
    let parked = world.alert(1).await;
    world.until_state(&parked, "needs_human").await;
    world.until_settled().await;
    let (then, time) = (world.api("status").await.unwrap()["events"].to_string(), chrono::Utc::now().to_rfc3339());
    world.roost(&["decline", &parked]).await;
    world.roost(&["resume", "merging"]).await;
    world.model.script(|_| None);
    let (fix, _) = team.fix_in_review(2).await;
    team.ci(&fix, "success").await;
    team.until(&fix, "Merged").await;
    world.until_settled().await;
    let (head, asked) = (world.api("status").await.unwrap()["events"].take(), world.model.seen().len());

    for at in [&then, &time] {
        let state = world.json(&["replay", "--at", at]).await.value();
        assert_eq!(
            Vec::from_iter(state["items"].as_array().unwrap().iter().map(|item| &item["state"])),
            ["needs_human"]
        );
        assert_has(&state["off"], "merging in shop");
    }
    world.roost(&["replay", "--at=yesterday"]).await.assert_error("write a day as");

    let backtest = async |policy: &str| {
        world.write("other.toml", format!("\u{feff}{}", policy.replace('\n', "\r\n")));
        world.json(&["backtest", "--policy=other.toml"]).await
    };
    let changed = async |policy: &str| {
        let changed = backtest(policy).await.value()["changed"].take();
        Vec::from_iter(
            changed
                .as_array()
                .unwrap()
                .iter()
                .map(|one| ["item", "would_be", "became"].map(|field| one[field].as_str().unwrap()).join(" | ")),
        )
    };
    assert_eq!(changed(&format!("{DIRECT}[panel]\nspread = 4")).await, [""; 0]);
    assert_eq!(
        changed("[panel]\nspread = 6").await,
        [format!("{parked} | fix it without a person | a person declined it, now declined")]
    );
    assert_eq!(
        changed("[bands]\nfounder = ['shop/**']").await,
        [format!("{fix} | band founder | it merged with no person, now merged")]
    );
    assert_has(&changed("[approval]\nlanes = []").await[0], "no approval lane");
    assert_has(&changed("[approval]\nmax_changed_lines = 1").await[0], "too large");
    assert_has(&backtest("[panel]\nspread = 6").await.value()["changed"][0]["cannot_tell"], "would have been proven");
    backtest("[panel]\nspreed = 6").await.assert_error("did you mean `spread`");
    assert_eq!(world.roost(&["replay", "--check"]).await.code, 0);
    assert_eq!((world.api("status").await.unwrap()["events"].take(), world.model.seen().len()), (head, asked));

    // What a stage with a flaw, or an intruder in one, could append. Every hash link holds.
    let log =
        Log::connect(&world.owners_database(), roost_blobs::Store::Folder(world.path("data/blobs"))).await.unwrap();
    let payload = async |kind: &str| world.events(kind).await.pop().unwrap();
    let [allowed, merged, ended, ruled]: [Value; 4] = [
        payload("fix.merge_allowed").await,
        payload("fix.merged").await,
        payload("job.attempt_ended").await,
        payload("panel.ruled").await,
    ];
    let (mut commit, item, letter) =
        (Commit::new("apply", String::new()), Stream::item(&ItemId(parked)), Stream::letter("forged"));
    let overspent = Draw { counter: Counter::Spend(chrono::Utc::now().date_naive()), amount: 60_000_000, limit: None };
    let forged: [(&Stream, Event, &str); 7] = [
        (&item, Event::PanelRuled(serde_json::from_value(ruled).unwrap()), "another ruling"),
        (&item, ItemCleared { lane: Lane::Qa, max_changed_lines: 999 }.into(), "no ruling cleared it"),
        (
            &item,
            FixMerged { draws: Vec::new(), ..serde_json::from_value(merged).unwrap() }.into(),
            "no person and no authority",
        ),
        (&item, serde_json::from_value::<MergeAllowed>(allowed).unwrap().into(), "did not allow that merge"),
        (&letter, LetterDrafted::new(Recipient::WriterOf(1), Purpose::Findings, commit.blob("Hello")).into(), ""),
        (&letter, LetterClaimed { draws: Vec::new() }.into(), "had not written"),
        (
            &Stream("forged".into()),
            AttemptEnded { draws: vec![overspent], ..serde_json::from_value(ended).unwrap() }.into(),
            "past its cap",
        ),
    ];
    forged.iter().for_each(|(stream, event, _)| commit.push((*stream).clone(), event.clone()));
    log.append(commit).await.unwrap();
    let checked = world.roost(&["replay", "--check"]).await;
    assert_eq!((checked.code, checked.stdout.lines().count()), (1, 6), "{}", checked.stdout);
    checked
        .stdout
        .lines()
        .zip(forged.iter().filter(|forged| !forged.2.is_empty()))
        .for_each(|(line, forged)| assert_has(line, forged.2));
}
