//! Tamper evidence, and bundles.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tlog_tiles::{Hash, HashReader};

use crate::harness::*;

/// What someone who has read the first migration would run.
const REHASH: &str = "DO $$ DECLARE e events; link bytea := decode(repeat('00', 32), 'hex'); BEGIN
    FOR e IN SELECT * FROM events ORDER BY position LOOP
        link := sha256(link || int8send(e.position) || sized(e.stream) || int8send(e.version) || sized(e.kind) || int2send(e.schema)
            || int8send((extract(epoch FROM e.time) * 1000000)::bigint) || sized(e.actor) || int8send(coalesce(e.cause, 0)) || sized(e.trace) || e.payload);
        UPDATE events SET hash = link WHERE position = e.position;
    END LOOP;
    UPDATE head SET hash = link, position = (SELECT max(position) FROM events); END $$";

#[tokio::test]
async fn each_change_that_the_databases_superuser_makes_is_caught_and_located() {
    let (postgres, mut world) = (Postgres::start().await, World::new("").await);
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.up().await;
    for number in 0..4 {
        world.done(&world.owners_token(), "reports", json!({ "text": format!("Crash {number}") })).await;
    }
    world.until_settled().await;
    let events = world.json(&["log"]).await.lines();
    world.stop(nix::sys::signal::Signal::SIGTERM).await;
    let (key, last) = (world.audit_key().await, world.assert_verifies().await["size"].as_i64().unwrap());
    world.write("earlier", std::fs::read_to_string(world.path("whole/checkpoint")).unwrap().replace('\n', "\r\n"));
    world.as_superuser("CREATE TABLE true_events AS TABLE events; CREATE TABLE true_blobs AS TABLE blobs; CREATE TABLE true_head AS TABLE head").await;
    let undo = "DELETE FROM events; DELETE FROM blobs; DELETE FROM head;
        INSERT INTO events TABLE true_events; INSERT INTO blobs TABLE true_blobs; INSERT INTO head TABLE true_head";

    let opened: Vec<_> = events.iter().filter(|event| event["kind"] == "item.opened").collect();
    let (signal, blob) = (opened[1]["position"].as_i64().unwrap(), |event: &Value| {
        format!("'\\x{}'", event["payload"]["signal"]["id"].as_str().unwrap())
    });
    let edit = "UPDATE events SET actor = 'nobody' WHERE position = 7";
    let insert = "UPDATE events SET position = -position - 1 WHERE position >= 9; UPDATE events SET position = -position WHERE position < 0;
        INSERT INTO events SELECT 9, 'forged', 1, kind, schema, time, actor, cause, trace, payload, hash FROM events WHERE position = 8";
    let attacks = [
        (edit.to_owned(), 7, "is not as it was"),
        ("DELETE FROM events WHERE position = 6".into(), 6, "is missing"),
        ("UPDATE events SET position = -position WHERE position IN (4, 5); UPDATE events SET position = 9 + position WHERE position < 0".into(), 4, "is not as it was"),
        (format!("{insert}; {REHASH}"), 9, "is not as it was"),
        (format!("{edit}; {REHASH}"), 7, "is not as it was"),
        (format!("DELETE FROM events WHERE position > {}; {REHASH}", last - 2), last - 1, "is missing"),
        (format!("UPDATE blobs SET bytes = (SELECT bytes FROM blobs WHERE id = {}) WHERE id = {}", blob(opened[0]), blob(opened[1])), signal, "not as it was stored"),
        (format!("DELETE FROM blobs WHERE id = {0}; INSERT INTO erased VALUES ({0}, 1)", blob(opened[1])), signal, "no erasure accounts for"),
    ];
    for (attack, position, problem) in attacks {
        world.as_superuser(&attack).await;
        let exported = world.export("bundle", &[]).await;
        assert_eq!(exported.code, i32::from(attack.contains(REHASH)), "{attack}: {}", exported.stderr);
        let found = world.verify("bundle", &key, &[]).await;
        assert_eq!(found["position"], position, "{attack}: {found}");
        assert_has(&found["problem"], problem);
        world.as_superuser(undo).await;
    }

    // Whoever also has the key can sign another past. Only an earlier checkpoint shows that.
    assert_eq!(world.verify("whole", &key, &["--checkpoint=earlier"]).await["verified"], true);
    for (attack, problem) in
        [(edit, "has been changed since the earlier"), ("DELETE FROM events WHERE position > 5", "event 6 is missing")]
    {
        world.as_superuser(&format!("{undo}; {attack}; {REHASH}")).await;
        std::fs::remove_file(world.path("data/audit/tip")).unwrap();
        assert_has(world.roost(&["audit", "checkpoint"]).await.stderr, "the log has been altered");
        std::fs::remove_file(world.path("data/audit/checkpoint")).unwrap();
        world.assert_verifies().await;
        assert_has(&world.verify("whole", &key, &["--checkpoint=earlier"]).await["problem"], problem);
    }
}

struct Stored(Vec<Hash>);

impl HashReader for Stored {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

/// Its size and root, if Cloudflare's implementation of the C2SP formats accepts it.
fn opened(note: &str, key: &str) -> (u64, Hash) {
    let note = signed_note::Note::from_bytes(note.as_bytes()).unwrap();
    note.verify(&signed_note::VerifierList::new(vec![Box::new(signed_note::StandardVerifier::new(key).unwrap())]))
        .unwrap();
    let checkpoint = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
    (checkpoint.size(), *checkpoint.hash())
}

fn hashes(proof: &Value) -> Vec<Hash> {
    proof
        .as_array()
        .unwrap()
        .iter()
        .map(|hash| Hash(hex::decode(hash.as_str().unwrap()).unwrap().try_into().unwrap()))
        .collect()
}

#[tokio::test]
async fn a_case_file_extends_its_pull_requests_checkpoint_and_an_independent_implementation_agrees() {
    let mut team = Team::on("github", DIRECT).await;
    team.up("").await;
    let (world, read) = (&team.world, |name: &str| std::fs::read_to_string(team.world.path(name)).unwrap());
    world.done(&world.token_of("founder").await, "resume", json!({ "switch": "merging" })).await;
    let (item, pull) = team.fix_in_review(1).await;
    let body = team.pull(&pull).await["body"].take();
    world.write("earlier", body.as_str().unwrap().rsplit("```").nth(1).unwrap().trim_start_matches("text\n"));
    team.ci(&item, "success").await;
    team.until(&item, "Merged").await;
    world.model.script(member_says("architect", json!({ "isolated": false })));
    let between = chrono::Utc::now().to_rfc3339();
    for issue in 2..7 {
        world.until_state(&world.alert(issue).await, "needs_human").await;
    }
    world.until_settled().await;
    let (key, whole) = (world.audit_key().await, world.assert_verifies().await);
    world.export("case", &["--item", &item[..6], "--checkpoint=earlier"]).await;
    world.export("period", &["--from", &between]).await;
    for (name, options) in
        [("whole", &["--checkpoint=earlier"][..]), ("case", &["--checkpoint=earlier"]), ("period", &[])]
    {
        let verified = world.verify(name, &key, options).await;
        assert_eq!(
            (&verified["verified"], verified["events"] == whole["events"]),
            (&json!(true), name == "whole"),
            "{verified}"
        );
    }
    assert_has(
        &world.verify("period", &key, &["--checkpoint=earlier"]).await["problem"],
        "nothing in the bundle leads",
    );

    let (mut events, mut stored, mut leaves) =
        (&std::fs::read(world.path("whole/events")).unwrap()[..], Stored(Vec::new()), Vec::new());
    while !events.is_empty() {
        let length = u32::from_be_bytes(events[32..36].try_into().unwrap()) as usize;
        let event = &events.split_off(..36 + length).unwrap()[36..];
        stored.0.extend(tlog_tiles::stored_hashes(leaves.len() as u64, event, &stored).unwrap());
        leaves.push(tlog_tiles::record_hash(event));
    }
    let ((size, root), (old, old_root)) = (opened(&read("case/checkpoint"), &key), opened(&read("earlier"), &key));
    assert!(
        size > 256
            && world
                .json(&["log", "--after", &old.to_string()])
                .await
                .lines()
                .iter()
                .all(|event| event["kind"] != "fix.push_allowed")
    );
    assert_eq!([size, old].map(|size| tlog_tiles::tree_hash(size, &stored).unwrap()), [root, old_root]);
    for run in (read("case/proofs.jsonl") + &read("period/proofs.jsonl"))
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        for end in ["first", "last"] {
            let index = run[end].as_u64().unwrap() - 1;
            tlog_tiles::check_record(&hashes(&run[format!("{end}_proof")]), size, root, index, leaves[index as usize])
                .unwrap();
        }
    }
    let manifest: Value = serde_json::from_str(read("case/manifest").lines().nth(1).unwrap()).unwrap();
    tlog_tiles::check_tree(&hashes(&manifest["consistency"][1]), size, root, old, old_root).unwrap();

    let page = world.roost(&["audit", "report", "case", "--key", &key]).await.stdout;
    ["founder turned merging on", "Policy allows", "RATES.get", "You are the architect", "&lt;outside-text&gt;"]
        .iter()
        .for_each(|part| assert_has(&page, part));
    std::env::var("SCREENSHOTS")
        .into_iter()
        .for_each(|folder| std::fs::write(format!("{folder}/case.html"), &page).unwrap());

    for name in ["checkpoint", "manifest", "proofs.jsonl", "events", "blobs"] {
        let (name, whole) = (format!("case/{name}"), std::fs::read(world.path(&format!("case/{name}"))).unwrap());
        let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
        let last = whole.len() - 1;
        for changed in
            [flipped(0), flipped(last / 2), flipped(last), whole[..last].to_vec(), [&whole[..], b"\n"].concat()]
        {
            world.write(&name, changed);
            assert_eq!(world.verify("case", &key, &[]).await["verified"], false, "{name}");
        }
        assert_eq!(world.roost(&["audit", "report", "case", "--key", &key]).await.stdout, "");
        world.write(&name, whole);
    }
    let other = Ran::from(world.command(&["audit", "key"]).env("ROOST_DATA", {
        std::fs::create_dir(world.path("other")).unwrap();
        world.write("other/secret", "");
        world.path("other")
    }))
    .await;
    assert_has(&world.verify("case", other.stdout.trim(), &[]).await["problem"], "not signed by that key");
    world
        .roost(&["audit", "verify", "case", "--key", &BASE64_STANDARD.encode([1; 32])])
        .await
        .assert_error("the whole line");
    team.world.finish().await;
}
