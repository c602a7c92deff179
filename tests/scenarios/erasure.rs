//! Erasure, retention, and backups that undo neither.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const KIM: &str = "Kimiko Zanzibar <kim@one.test>";
const TRACES: [&str; 4] = ["kim@one.test", "zanzibar", "quokka", "marsupial"];

/// Every trace in a dump of the database, or in any file of the instance but those of Postgres itself.
fn traces_in(world: &World) -> Vec<String> {
    let pg_dump = roost_supervisor::postgres_programs(&world.path("data")).unwrap().join("pg_dump");
    let dump = std::process::Command::new(pg_dump).arg(world.owners_database()).output().unwrap().stdout;
    let is_searched =
        |entry: &walkdir::DirEntry| !["postgres", "backups"].iter().any(|name| entry.file_name() == *name);
    let files = ["data", "up.log"]
        .into_iter()
        .flat_map(|top| walkdir::WalkDir::new(world.path(top)).into_iter().filter_entry(is_searched));
    let files = files
        .flatten()
        .filter_map(|entry| Some((entry.path().display().to_string(), std::fs::read(entry.path()).ok()?)));
    let mut found = Vec::new();
    for (place, bytes) in files.chain([("the dump".into(), dump)]) {
        let text =
            String::from_utf8_lossy(&bytes).to_lowercase().replace("joakim", "").replace(&hex::encode("joakim"), "");
        let is_there = |trace: &&&str| {
            [trace.to_string(), hex::encode(trace), hex::encode(trace.replace('z', "Z"))]
                .iter()
                .any(|form| text.contains(form))
        };
        found.extend(TRACES.iter().filter(is_there).map(|trace| format!("{trace} in {place}")));
    }
    found
}

/// It rewords what it reads of Kim's, so that a search for her words would miss it.
fn rewording(seen: &Seen) -> Option<Reply> {
    let (text, member) = (seen.text(), seen.asker());
    match member {
        _ if text.contains("page can hang") && member == "ux" => Some(Reply::Hang),
        "investigate" if text.contains("quokka") => {
            Some(Reply::Text(json!({ "findings": "A marsupial.", "sources": [], "conclusion": "bug" }).to_string()))
        }
        "sort" | "investigate" | "reply" => {
            wren_answer(seen, "support", "bug", "Thank you. The team will look into it.")
        }
        "architect" => Some(panel_answer(member, json!({ "isolated": false }))),
        "aggregator" if text.contains("quokka") => {
            Some(panel_answer(member, json!({ "reasoning": "Not like the marsupial." })))
        }
        _ => None,
    }
}

#[tokio::test]
async fn an_erasure_leaves_no_trace_of_a_person_and_all_of_everyone_else() {
    let world = World::new(&support_config("", "")).await.with_hooks().started().await;
    world.model.script(rewording);
    let large = format!("My quokka photos will not upload.\n{}", "Padding.\n".repeat(40_000));
    let theirs = world.mail(signed_mail(KIM, "Photos of my quokka", "", &large)).await;
    world.until_state(&theirs, "needs_human").await;
    let neighbour =
        world.mail(signed_mail("joakim@one.test", "Photos", "", "My photos of otters will not upload.")).await;
    world.until_state(&neighbour, "needs_human").await;
    world.mail(signed_mail(AGENT, "Fwd: Help", "", &forward_of("kim@one.test", "The quokka again."))).await;
    accepted(
        world.with_token("mail/raw", signed_mail(KIM, "away", "Auto-Submitted: auto-replied\n", "With my quokka.")),
    )
    .await;
    let mut event = sentry_event(1, 1);
    event["user"]["email"] = "KIM@one.test".into();
    let crash = filed(world.signed_hook("event_alert", json!({ "data": { "event": event } }).to_string())).await;
    world.until_state(&crash, "needs_human").await;
    world.until_settled().await;
    world.roost(&["correct", "panel", "It matters.", "--item", &theirs]).await;
    for job in ["lessons", "brief"] {
        world.trigger(job).await;
    }
    let at_work = filed(
        world.with_token("report", json!({ "body": "The quokka page can hang", "email": "kim@one.test" }).to_string()),
    )
    .await;
    until("a model is reading it", async || {
        world
            .model
            .seen()
            .iter()
            .any(|seen| seen.asker() == "ux" && seen.text().contains("page can hang"))
            .then_some(())
    })
    .await;

    let before = traces_in(&world);
    ["quokka in the dump", "marsupial in the dump", "data/blobs", "data/outbox"]
        .iter()
        .for_each(|part| assert_has(before.join("\n"), part));
    let shown = world.json(&["erase", "kim@one.test"]).await;
    assert_eq!((shown.code, &shown.value()["signals"], traces_in(&world).len() >= before.len()), (1, &json!(3), true));
    world.roost(&["erase", "support@shop.test", "--yes"]).await.assert_error("the team's own address");
    world.roost(&["erase", "@", "--yes"]).await.assert_error("give one mail address");

    let erased = world.json(&["erase", " Kim@One.test", "--yes"]).await.value();
    assert_eq!(traces_in(&world), [""; 0]);
    assert_has(&erased["elsewhere"], "mail provider");
    world.until_settled().await;
    assert_eq!(traces_in(&world), [""; 0]);
    assert_eq!(world.api("search?view=all&q=quokka").await.unwrap()["items"], json!([]));
    assert_eq!([&world.item(&theirs).await["title"], &world.item(&at_work).await["state"]], ["[erased]", "declined"]);
    let drafts = world.letters().await.into_iter().filter(|letter| letter["state"] == "draft");
    assert_eq!(Vec::from_iter(drafts.map(|mut letter| letter["to"].take())), ["joakim@one.test"]);
    assert_has(&world.item(&neighbour).await["latest_signals"], "otters");
    assert_has(&world.item(&crash).await["latest_signals"], "KeyError");
    assert_has(world.roost(&["erase", "kim@one.test"]).await.stdout, "nothing of theirs");

    let token = world.owners_token();
    for page in ["", "outbox", "papers", "health", &format!("items/{theirs}"), &format!("items/{neighbour}")] {
        assert_eq!(
            world.http.get(format!("{}/{page}", world.url)).bearer_auth(&token).send().await.unwrap().status(),
            200,
            "{page}"
        );
    }
    assert_ne!(world.assert_verifies().await["erased_blobs"], 0);
    world.export("case", &["--item", &theirs]).await;
    assert_has(
        world.roost(&["audit", "report", "case", "--key", &world.audit_key().await]).await.stdout,
        "erased on purpose",
    );
    world.finish().await;
}

#[tokio::test]
async fn words_expire_while_code_and_lessons_stay_and_backups_are_made_on_schedule() {
    let mut world = World::running("").await;
    world.done(&world.owners_token(), "lessons", json!({ "agent": "fixer", "text": "Keep it small." })).await;
    let item = world.alert(1).await;
    world.until_state(&item, "fixed").await;
    world.configure(&format!("{SONNET}[blobs]\nkeep = '1s'\n[backup]\nschedule = '* * * * * * UTC'\nkeep = 2"));
    world.restart().await;
    until("its report has expired", async || (world.item(&item).await["title"] == "[erased]").then_some(())).await;
    let backups = || {
        Vec::from_iter(
            std::fs::read_dir(world.path("data/backups")).into_iter().flatten().map(|entry| entry.unwrap().path()),
        )
    };
    let first = until("there is a backup", async || backups().into_iter().min()).await;
    until("it has made way for newer ones", async || (!first.exists()).then_some(())).await;
    assert!((2..=3).contains(&backups().len()));
    assert_has(world.roost(&["diff", &item]).await.stdout, FIXED_LINE);
    assert_has(world.roost(&["lessons"]).await.stdout, "Keep it small.");
    world.assert_verifies().await;
    world.finish().await;
}

#[tokio::test]
async fn a_restore_erases_again_begins_an_epoch_and_repeats_no_letter_or_pull_request() {
    let mut team = Team::on("github", DIRECT).await;
    let smtp = Smtp::for_world(&mut team.world).await;
    team.up("[outbox]\nfrom = 'support@shop.test'\n[mail]\nreceivers = ['mx.shop.test']").await;
    let world = &team.world;
    world.model.script(answers_plainly);
    world.mail(signed_mail(KIM, "Photos", "", &format!("My quokka.\n{}", "Padding.\n".repeat(40_000)))).await;
    let [sent, unsent] = ["lee@two.test", "max@three.test"];
    for address in [sent, unsent] {
        world
            .mail(signed_mail(address, address, "", &format!("Where is my link?\n{}", "Padding.\n".repeat(40_000))))
            .await;
    }
    world.roost(&["pause", "proof"]).await;
    let item = world.alert(1).await;
    world.until_item_says(&item, "resume proof").await;
    world.until_settled().await;
    world.roost(&["resume", "sending"]).await;
    let (key, backup) = (world.audit_key().await, world.json(&["backup", "--out=backup"]).await.value());

    let send =
        async |world: &World, address| world.roost(&["send", id_of(&world.until_letter(address, "draft").await)]).await;
    send(world, sent).await;
    world.until_letter(sent, "sent").await;
    world.roost(&["resume", "proof"]).await;
    team.until(&item, "In pull request").await;
    world.roost(&["erase", "kim@one.test", "--yes"]).await;
    world.write("earlier", world.roost(&["audit", "checkpoint"]).await.stdout);
    world.roost(&["restore", "backup", "--yes"]).await.assert_error("stop its instance first");
    team.world.stop(Signal::SIGTERM).await;
    team.world.roost(&["restore", "backup"]).await.assert_error("add --yes");
    let restored = team.world.json(&["restore", "backup", "--yes"]).await.value();
    assert_eq!([&restored["events"], &restored["had_journal"]], [&backup["events"], &json!(true)]);

    team.world.up().await;
    let world = &team.world;
    assert_eq!(traces_in(world), [""; 0]);
    assert_has(world.status().await, "sending, because a backup has been restored");
    for (address, state) in [(sent, "unknown"), (unsent, "sent")] {
        send(world, address).await;
        world.until_letter(address, state).await;
        assert_eq!(smtp.to(address).len(), 1);
    }
    world.roost(&["resume", "proof"]).await;
    team.until(&item, "holds other work").await;
    assert_eq!(team.list("pulls").await.len(), 1);
    assert!(!world.assert_verifies().await["origin"].as_str().unwrap().ends_with("/0"));
    assert_has(&world.verify("whole", &key, &["--checkpoint=earlier"]).await["problem"], "a backup has been restored");
    world.until_settled().await;
    assert_eq!(world.roost(&["replay"]).await.code, 0);

    // The machine is lost, and its journal with it.
    team.world.stop(Signal::SIGTERM).await;
    let world = &mut team.world;
    world.set("ROOST_DATA", world.path("elsewhere").display());
    let table = std::fs::read(world.path("backup/tables/events")).unwrap();
    world.write("backup/tables/events", &table[1..]);
    world.roost(&["restore", "backup"]).await.assert_error("tables/events is missing or has changed");
    world.write("backup/tables/events", table);
    assert_eq!(world.json(&["restore", "backup"]).await.value()["had_journal"], false);
    let states: Vec<Value> =
        world.json(&["outbox"]).await.lines().into_iter().map(|mut letter| letter["state"].take()).collect();
    assert_eq!(states, ["unknown"; 3]);
    assert_eq!((world.audit_key().await, world.assert_verifies().await["erased_blobs"].take()), (key, json!(0)));
}
