//! What earlier releases stored.

use roost_blobs::seal;
use roost_events::pack;
use serde_json::json;
use sqlx::migrate::Migrator;
use sqlx::{Connection, PgConnection};

use crate::harness::*;

#[tokio::test]
async fn the_first_releases_items_are_there_after_every_migration_and_go_on() {
    let postgres = Postgres::start().await;
    let mut database = PgConnection::connect(&postgres.url).await.unwrap();
    let migrations = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../migrations");
    Migrator::new(migrations).await.unwrap().run_to(2, &mut database).await.unwrap();

    let signal = json!({ "title": "Shipping to NZ crashes", "body": "In shop/shipping.py", "reporter": "kim@one.test", "exceptions": [] });
    let blob = seal(&pack(&signal));
    let events = [
        (
            "item",
            "item.opened",
            json!({ "project": "shop", "kind": "bug", "source": "report", "author": "anyone", "signal": blob.reference }),
        ),
        (
            "signals",
            "signal.received",
            json!({ "source": "report", "author": "anyone", "signal": blob.reference, "body": blob.reference, "has_reporter": true }),
        ),
        ("item", "item.stopped", json!({ "stop": { "needs_human": "no_lane" }, "detail": null })),
    ];
    for (stream, kind, payload) in events {
        let append = sqlx::query(
            "SELECT append(ARRAY[(NULL, 'owner', NULL, false, '', '{}', '{}', ARRAY[($1 || '/0123456789ab', $2, 1, $3, NULL)::new_event], '{}')::commit_request])",
        );
        append.bind(stream).bind(kind).bind(pack(&payload)).execute(&mut database).await.unwrap();
    }
    let rest = sqlx::query(
        "WITH stored AS (INSERT INTO blobs VALUES ($1, $2)), moved AS (UPDATE views_cursor SET position = 3)
         INSERT INTO items VALUES ('0123456789ab', 1, 'shop', 'Shipping to NZ crashes', 'needs_human', 1, '{kim@one.test}', 0)",
    );
    rest.bind(&blob.reference.id[..]).bind(&blob.bytes).execute(&mut database).await.unwrap();

    let mut world = World::new(SONNET).await;
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.up().await;
    let found = &world.api("search?q=crashes").await.unwrap()["items"][0];
    assert_eq!(
        [&found["id"], &found["reporters"], &found["signals"]],
        [&json!("0123456789ab"), &json!(["kim@one.test"]), &json!(1)]
    );
    world.roost(&["approve", "0123456789ab"]).await;
    world.until_state("0123456789ab", "fixed").await;
    world.finish().await;
}

fn data_sets() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored")
}

/// One real fix, and then each golden event with a blob that exists. It is a backup without its private keys.
async fn write_data_set() {
    let mut world = World::running("").await;
    world.until_state(&world.alert(1).await, "fixed").await;
    world.until_settled().await;
    let log = roost_log::Log::connect(&world.owners_database(), roost_blobs::Store::Folder(world.path("data/blobs")))
        .await
        .unwrap();
    for (number, line) in include_str!("../../events/types/golden.txt").lines().enumerate() {
        let ([kind, schema, payload], mut commit) =
            (line.split(' ').collect::<Vec<_>>().try_into().unwrap(), roost_log::Commit::new("owner", String::new()));
        let (mut payload, blob) = (payload.to_owned(), hex::encode(pack(&commit.blob("A text."))));
        for made_up in roost_events::BlobRef::all_in(&hex::decode(&payload).unwrap()) {
            payload = payload.replace(&hex::encode(pack(&made_up)), &blob);
        }
        let event = roost_events::Event::decode(kind, schema.parse().unwrap(), &hex::decode(payload).unwrap()).unwrap();
        commit.push(roost_events::Stream(format!("golden/{number}")), event);
        // None is meant to be acted on.
        send_signal(world.pid("relay"), nix::sys::signal::Signal::SIGSTOP);
        log.append(commit).await.unwrap();
    }
    world.as_superuser("DELETE FROM work").await;
    send_signal(world.pid("relay"), nix::sys::signal::Signal::SIGCONT);
    let folder = data_sets().join(format!("schema-{}", roost_log::latest_schema()));
    assert_eq!(world.roost(&["backup", "--out", folder.to_str().unwrap()]).await.code, 0);
    let mut list: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("backup.json")).unwrap()).unwrap();
    for name in ["keys/secret", "keys/key"] {
        std::fs::remove_file(folder.join(name)).unwrap();
        list["files"].as_object_mut().unwrap().shift_remove(name);
    }
    std::fs::write(folder.join("backup.json"), format!("{list:#}\n")).unwrap();
    world.stop(nix::sys::signal::Signal::SIGTERM).await;
}

/// Change no data set. When there is a new kind, `UPDATE=1` adds one for the current schema.
#[tokio::test]
async fn every_stored_data_set_opens_migrates_verifies_and_replays_and_together_they_have_every_kind() {
    if std::env::var_os("UPDATE").is_some()
        && !data_sets().join(format!("schema-{}", roost_log::latest_schema())).exists()
    {
        write_data_set().await;
    }
    let mut kinds = Vec::new();
    for folder in std::fs::read_dir(data_sets()).unwrap() {
        let (postgres, mut world) = (Postgres::start().await, World::new("").await);
        world.set("ROOST_DATABASE_URL", &postgres.url);
        let folder = folder.unwrap().path();
        world.json(&["restore", folder.to_str().unwrap()]).await.value();
        world.roost(&["restore", folder.to_str().unwrap()]).await.assert_error("the database is in use");
        world.assert_verifies().await;
        for arguments in [&["replay"][..], &["replay", "--check"]] {
            let replayed = world.roost(arguments).await;
            assert_eq!(replayed.code, 0, "{}{}", replayed.stdout, replayed.stderr);
        }
        assert_eq!(world.json(&["items"]).await.value()["state"], "fixed");
        kinds.extend(world.json(&["log"]).await.lines().into_iter().map(|mut event| event["kind"].take()));

        world.as_superuser("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)").await;
        for arguments in [&["items"][..], &["audit", "checkpoint"]] {
            world.roost(arguments).await.assert_error("written by a newer Nightroost");
        }
    }
    assert_eq!(roost_events::KINDS.iter().map(|kind| kind.name).find(|name| !kinds.contains(&json!(name))), None);
}

/// As far as the next migration can tell.
const BACK_TO_SCHEMA_8: &str =
    "ALTER FUNCTION job_events RENAME TO stream_version; DELETE FROM _sqlx_migrations WHERE version = 9";

#[tokio::test]
async fn logins_may_still_append_after_the_owner_has_migrated() {
    let postgres = Postgres::start().await;
    let login =
        roost_log::Login { role: roost_events::Role::Fetch, name: "a login".into(), password: "made up".into() };
    let url = login.url(&postgres.url).unwrap();
    roost_log::provision(&postgres.url, &[login]).await.unwrap();
    sqlx::raw_sql(BACK_TO_SCHEMA_8).execute(&sqlx::PgPool::connect(&postgres.url).await.unwrap()).await.unwrap();
    let connect = |url| roost_log::Log::connect(url, roost_blobs::Store::Folder("/nonexistent".into()));
    connect(&postgres.url).await.unwrap();
    let appended = connect(&url).await.unwrap().append(roost_log::Commit::new("test", String::new())).await;
    assert_eq!(appended.unwrap(), roost_log::Verdict::Appended(0));
}

#[tokio::test]
async fn the_private_database_is_backed_up_before_it_is_migrated() {
    let mut world = World::new("").await.started().await;
    world.roost(&["report", "NZ crashes"]).await;
    world.as_superuser(BACK_TO_SCHEMA_8).await;
    world.restart().await;
    let [backup] = Vec::from_iter(std::fs::read_dir(world.path("data/backups")).unwrap()).try_into().unwrap();
    world.stop(nix::sys::signal::Signal::SIGTERM).await;
    assert_eq!(world.roost(&["restore", "--yes", backup.unwrap().path().to_str().unwrap()]).await.code, 0);
    assert_eq!(world.json(&["items"]).await.value()["title"], "NZ crashes");
}
