//! What becomes of a draft. The SMTP server is scripted here, so that it can refuse and break off.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::*;

async fn running(outbox: &str) -> (World, Smtp) {
    let mut world = World::new(&support_config("", outbox)).await.with_hooks();
    let smtp = Smtp::for_world(&mut world).await;
    world.model.script(answers_plainly);
    (world.started().await, smtp)
}

/// A customer writes, and Wren drafts an answer. Returns that letter's id.
async fn draft_for(world: &World, name: &str) -> String {
    let address = format!("{name}@one.test");
    world.mail(signed_mail(&address, name, "", "Where is my link?")).await;
    id_of(&world.until_letter(&address, "draft").await).into()
}

#[tokio::test]
async fn a_draft_waits_on_trial_and_then_goes_after_a_window_that_downtime_does_not_run_out() {
    let (mut world, smtp) = running("answer_window = '6s'").await;
    let on_trial = draft_for(&world, "trial").await;
    assert_has(smtp.until_mail(FOUNDER, &on_trial).await, "sending is off");
    world.roost(&["resume", "sending"]).await;

    // Nobody can be told of this one, so its window never starts.
    smtp.state().meddler = Box::new(|step, _| (step == "RCPT").then_some("554 5.7.1 not now"));
    draft_for(&world, "untold").await;
    world.until_settled().await;
    smtp.state().meddler = Box::new(|_, _| None);

    let vetoed = draft_for(&world, "vetoed").await;
    assert_eq!(world.roost(&["veto", &vetoed]).await.code, 0);
    assert_eq!(world.roost(&["send", &vetoed]).await.code, 1);
    draft_for(&world, "colleague").await;
    world.mail(signed_mail(AGENT, "ours", "In-Reply-To: <colleague@mail.test>\n", "I have called them.")).await;
    assert_has(&world.until_letter("colleague@one.test", "void").await["detail"], "newer message");
    world.mail(mail("forged@one.test", "forged", "Help", "", "Where is my link?")).await;
    smtp.until_mail(FOUNDER, "nothing shows that its recipient wrote to us").await;

    let waiting = draft_for(&world, "kim").await;
    assert_has(smtp.until_mail(FOUNDER, &waiting).await, PLAIN_REPLY);
    world.until_settled().await;
    world.stop(Signal::SIGTERM).await;
    tokio::time::sleep(Duration::from_secs(7)).await;
    world.up().await;
    world.write("new.txt", "\u{feff}Grüße!\r\nIt is in your spam folder.\r\n");
    let edited = world.json(&["edit", &waiting, "new.txt"]).await.value();
    assert!(edited["goes_in_seconds"].as_i64().unwrap() > 0, "{edited}");
    assert_has(smtp.until_mail("kim@one.test", "your spam folder").await, "In-Reply-To: <kim@mail.test>");

    assert!(smtp.state().taken.iter().all(|(to, _)| [FOUNDER, "kim@one.test"].contains(&to.as_str())));
    assert_eq!(world.roost(&["send", &on_trial]).await.code, 0);
    smtp.until_mail("trial@one.test", PLAIN_REPLY).await;
    world.finish().await;
}

#[tokio::test]
async fn a_4xx_is_retried_a_5xx_fails_a_lost_connection_is_unknown_and_a_bounce_suppresses() {
    let (world, smtp) = running("").await;
    let mut refusals = 0;
    smtp.state().meddler = Box::new(move |step, to| match (step, to) {
        ("END", "later@one.test") if refusals < 1 => Some("451 4.3.0 try later").inspect(|_| refusals += 1),
        ("RCPT", "gone@one.test") => Some("550 5.1.1 no such user"),
        ("END", "lost@one.test") => Some(""),
        _ => None,
    });
    for name in ["later", "gone", "lost", "bounces"] {
        world.roost(&["send", &draft_for(&world, name).await]).await;
    }
    world.until_letter("later@one.test", "sent").await;
    let gone = world.until_letter("gone@one.test", "failed").await;
    assert_has(&gone["detail"], "no such user");
    let lost = world.until_letter("lost@one.test", "unknown").await;
    smtp.until_mail(FOUNDER, "may or may not have arrived").await;
    assert_eq!(world.roost(&["send", lost["item"].as_str().unwrap()]).await.code, 1);
    assert_eq!(["later", "gone", "lost"].map(|name| smtp.to(&format!("{name}@one.test")).len()), [1, 0, 1]);

    smtp.state().meddler = Box::new(|_, _| None);
    world.roost(&["send", id_of(&lost)]).await;
    world.until_letter("lost@one.test", "sent").await;
    world.roost(&["send", id_of(&gone)]).await;
    assert_has(&world.until_letter("gone@one.test", "failed").await["detail"], "roost unsuppress");
    assert_eq!(world.roost(&["unsuppress", "Gone@one.test"]).await.code, 0);
    world.roost(&["send", id_of(&gone)]).await;
    world.until_letter("gone@one.test", "sent").await;

    let sent = smtp.until_mail("bounces@one.test", PLAIN_REPLY).await;
    let guessed = format!("{}.{}@shop.test", &message_id(&sent)[..18], "0".repeat(32));
    for (number, id, suppressions) in [("1", guessed.as_str(), 2), ("2", message_id(&sent), 3)] {
        let report = format!("Status: 5.1.1\n\nMessage-ID: <{id}>");
        let bounce =
            mail("MAILER-DAEMON@one.test", number, "Returned", "X-Failed-Recipients: other@one.test\n", &report);
        accepted(world.with_token("mail/raw", bounce)).await;
        world.until_settled().await;
        assert_eq!(world.events("address.suppressed").await.len(), suppressions);
    }
    smtp.until_mail(FOUNDER, "nothing more is sent to bounces@one.test").await;
    world.finish().await;
}

#[tokio::test]
async fn a_journal_that_fails_or_stalls_delays_a_letter_and_leaves_no_doubt() {
    let (world, smtp) = running("").await;
    let letters = [draft_for(&world, "unwritten").await, draft_for(&world, "stalled").await];
    world.until_settled().await;
    let (journal, aside) = (world.path("data/journal"), world.path("data/aside"));
    let notes = || BTreeSet::from_iter(std::fs::read_dir(&journal).unwrap().map(|note| note.unwrap().path()));

    std::fs::rename(&journal, &aside).unwrap();
    std::os::unix::fs::symlink("nowhere", &journal).unwrap();
    world.roost(&["send", &letters[0]]).await;
    assert_has(&world.until_letter("unwritten@one.test", "deferred").await["detail"], "journal");
    std::fs::remove_file(&journal).unwrap();
    std::fs::rename(&aside, &journal).unwrap();
    world.until_letter("unwritten@one.test", "sent").await;

    // A first try shows which note is this letter's. As a pipe, it then holds up whoever reads it.
    let others = notes();
    smtp.state().meddler = Box::new(|step, to| (step == "END" && to != FOUNDER).then_some("554 5.7.1 not now"));
    world.roost(&["send", &letters[1]]).await;
    smtp.until_mail(FOUNDER, "has failed").await;
    world.until_settled().await;
    smtp.state().meddler = Box::new(|_, _| None);
    let pipes = &notes() - &others;
    for pipe in &pipes {
        std::fs::remove_file(pipe).unwrap();
        nix::unistd::mkfifo(pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    world.roost(&["send", &letters[1]]).await;
    let open = |pipe| tokio::net::unix::pipe::OpenOptions::new().open_sender(pipe).ok();
    let _holding = until("apply reads the note", async || pipes.iter().find_map(open)).await;
    pipes.iter().for_each(|pipe| std::fs::remove_file(pipe).unwrap());
    send_signal(world.pid("apply"), Signal::SIGKILL);
    world.until_settled().await;
    assert_eq!(["unwritten", "stalled"].map(|name| smtp.to(&format!("{name}@one.test")).len()), [1, 1]);
    world.finish().await;
}

#[tokio::test]
async fn three_workers_duplicates_and_a_kill_at_every_step_send_no_reply_twice() {
    const STEPS: [&str; 7] = ["HELLO", "EHLO", "MAIL", "RCPT", "DATA", "END", "QUIT"];
    let (world, smtp) = running("").await;
    let mut letters = Vec::new();
    for step in STEPS {
        letters.push(draft_for(&world, &step.to_lowercase()).await);
    }
    world.until_settled().await;

    // The supervisor would wait longer after each crash, so the test stands in for it.
    let (variables, pids) = (world.environment_of("apply"), Arc::new(Mutex::new(Vec::new())));
    send_signal(world.pid("up"), Signal::SIGSTOP);
    send_signal(world.pid("apply"), Signal::SIGKILL);
    let mut workers = Vec::new();
    let mut start_three = || {
        workers
            .extend([(); 3].map(|()| spawn_quietly(world.command(&["worker", "apply"]).env_clear().envs(&variables))));
        *pids.lock().unwrap() = workers.iter().rev().take(3).map(|worker| worker.id().unwrap()).collect();
    };
    start_three();
    for (fatal, letter) in STEPS.into_iter().zip(&letters) {
        let (running, mut has_killed) = (pids.clone(), false);
        smtp.state().meddler = Box::new(move |step, to| {
            if step == fatal && to != FOUNDER && !std::mem::replace(&mut has_killed, true) {
                running.lock().unwrap().drain(..).for_each(|pid| send_signal(pid, Signal::SIGKILL));
            }
            None
        });
        world.roost(&["send", letter]).await;
        until("the workers are killed", async || pids.lock().unwrap().is_empty().then_some(())).await;
        start_three();
        let address = format!("{}@one.test", fatal.to_lowercase());
        accepted(world.with_token("mail/raw", signed_mail(&address, &fatal.to_lowercase(), "", "Where is my link?")))
            .await;
    }
    // The relay fills an empty bus again, so that all that is pending arrives once more.
    send_signal(world.pid("nats"), Signal::SIGKILL);
    send_signal(world.pid("up"), Signal::SIGCONT);
    world.until_settled().await;

    for (step, letter) in STEPS.into_iter().zip(world.letters().await) {
        assert_eq!(smtp.to(letter["to"].as_str().unwrap()).len(), 1, "{step}");
        assert_eq!(letter["state"], if ["END", "QUIT"].contains(&step) { "unknown" } else { "sent" }, "{step}");
    }
    drop(workers);
    world.finish().await;
}

#[tokio::test]
async fn responders_that_face_each_other_stop_within_one_round_and_the_day_has_a_limit() {
    let (world, smtp) = running("answer_window = '1s'\nper_day = 4").await;
    world.roost(&["resume", "sending"]).await;
    let responders = [
        ("polite@one.test", "Auto-Submitted: auto-replied\nIn-Reply-To: <{id}>\n"),
        ("unmarked@one.test", "In-Reply-To: <{id}>\n"),
        ("threadless@one.test", ""),
        (AGENT, "In-Reply-To: <{id}>\n"),
    ];
    for (number, (address, headers)) in responders.into_iter().enumerate() {
        world.mail(signed_mail(address, &format!("first-{number}"), "", "Where is my link?")).await;
        let headers = headers.replace("{id}", message_id(&smtp.until_mail(address, "").await));
        accepted(
            world
                .with_token("mail/raw", signed_mail(address, &format!("echo-{number}"), &headers, "We got your mail.")),
        )
        .await;
    }
    world.mail(signed_mail("fifth@one.test", "fifth", "", "Where is my link?")).await;
    for (address, why) in [("unmarked", "may be a machine"), ("threadless", "may be a machine"), ("fifth", "per_day")] {
        let held = async || {
            let letters = world.letters().await;
            letters.into_iter().find(|letter| letter["to"] == format!("{address}@one.test") && letter["detail"] != "")
        };
        assert_has(&until("it is held", held).await["detail"], why);
    }
    assert_eq!(responders.map(|(address, _)| smtp.to(address).len()), [1; 4]);
    assert_eq!(world.model.askers().iter().filter(|asker| **asker == "sort").count(), 7);
    world.finish().await;
}

#[tokio::test]
async fn when_a_fix_is_live_each_reporter_is_told_once_where_they_wrote() {
    let (mut team, slack) = (Team::on("github", DIRECT).await, slack().await);
    let smtp = Smtp::for_world(&mut team.world).await;
    team.world.set("ROOST_SLACK_TOKEN", SLACK_TOKEN);
    team.up(&format!(
        "[projects.shop.production]\ndeploys_on_merge = true\nquiet_period = '2s'\n[projects.shop.support]\nwren = false\n\
         [outbox]\nfrom = 'support@shop.test'\nfixed_window = '1s'\n[mail]\nreceivers = ['mx.shop.test']\n\
         [slack]\nurl = '{}'\nnotices = 'C0TEAM'",
        slack.url
    ))
    .await;
    let (world, (item, number)) = (&team.world, team.fix_in_review(1).await);
    world.roost(&["resume", "sending"]).await;
    world.model.script(member_says("aggregator", json!({ "duplicate_of": item })));
    let words = "Shipping to NZ crashes with a KeyError.";
    for raw in [
        signed_mail("kim@one.test", "1", "", words),
        signed_mail("kim@one.test", "2", "", words),
        mail("forged@one.test", "3", "NZ", "", words),
    ] {
        world.mail(raw).await;
    }
    filed(
        world.slack_event(json!({ "type": "app_mention", "channel": "C1", "user": "U1", "ts": "1.1", "text": words })),
    )
    .await;
    let issue = json!({ "number": 77, "title": "NZ", "body": words, "user": { "login": "lee" }, "state": "open" });
    filed(world.github(
        "issues",
        json!({ "action": "opened", "issue": issue, "repository": { "full_name": "founder/shop" } }),
    ))
    .await;
    world.until_settled().await;
    assert_eq!(world.item(&item).await["signals"], 6);

    team.merge(&number).await;
    world.until_settled().await;
    team.until(&item, "Resolved").await;
    for to in ["kim@one.test", "Slack C1, thread 1.1", "founder/shop issue 77"] {
        world.until_letter(to, "sent").await;
    }
    world.until_settled().await;
    assert_eq!(smtp.state().taken.len(), 1);
    assert_has(&smtp.to("kim@one.test")[0], "the fix is live");
    let posted = slack.state().clone();
    assert_eq!(Vec::from_iter(posted.iter().map(|message| &message["channel"])), ["C0TEAM", "C1"]);
    assert_eq!(posted[1]["thread_ts"], "1.1");
    assert_eq!(team.list("issues/77/comments").await.len(), 1);

    world.until_letter("forged@one.test", "draft").await;
    world.mail(signed_mail("new@one.test", "4", "", words)).await;
    assert_has(&world.until_letter("forged@one.test", "void").await["detail"], "no longer live");
    team.world.finish().await;
}
