//! The log's own rules, against real Postgres and S3.

use futures::StreamExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use roost_blobs::Store;
use roost_events::job::{Counter, Draw, JobPrepared, JobWoken};
use roost_events::system::ConfigurationChanged;
use roost_events::{BlobRef, Role, Stream};
use roost_log::{Commit, Log, Login, Verdict};
use sqlx::PgPool;

use crate::harness::*;

struct Database {
    postgres: Postgres,
    folder: tempfile::TempDir,
}

impl Database {
    async fn start() -> Self {
        let database = Self { postgres: Postgres::start().await, folder: open_temp_dir() };
        roost_log::provision(&database.postgres.url, &[Role::Fetch, Role::Relay, Role::Web].map(login)).await.unwrap();
        database
    }

    fn url(&self, role: Role) -> String {
        login(role).url(&self.postgres.url).unwrap()
    }

    async fn log(&self, role: Role) -> Log {
        Log::connect(&self.url(role), Store::Folder(self.folder.path().into())).await.unwrap()
    }
}

fn login(role: Role) -> Login {
    Login { role, name: format!("test {role}"), password: "it's made up".into() }
}

fn note(stream: &str) -> Commit {
    let mut commit = Commit::new("test", String::new());
    commit.push(Stream(stream.into()), ConfigurationChanged { digest: "0".into() });
    commit
}

fn prepared(spec: BlobRef, draws: Vec<Draw>) -> JobPrepared {
    let (trusted, project, lessons, prompt_version, rung, allowance) = Default::default();
    JobPrepared {
        trusted,
        project,
        lessons,
        attempt: 1,
        stage: Role::Agent,
        spec,
        prompt_version,
        rung,
        allowance,
        draws,
    }
}

#[tokio::test]
async fn appends_from_several_connections_are_dense_linked_and_grouped() {
    let database = Database::start().await;
    let logs = [database.log(Role::Fetch).await, database.log(Role::Fetch).await, database.log(Role::Fetch).await];
    // Every key is sent twice, and the refused half must leave no gap.
    let appends =
        (0..600).map(|n| logs[n % 3].append(note(&format!("stream {}", n % 7)).keyed(format!("key {}", n / 2))));
    let verdicts = futures::future::try_join_all(appends).await.unwrap();
    assert_eq!(verdicts.iter().filter(|verdict| **verdict == Verdict::Duplicate).count(), 300);

    let events = logs[0].events_after(0, 1000).await.unwrap();
    assert!(events.iter().map(|event| event.position).eq(1..=300));
    assert!(events.is_sorted_by_key(|event| event.time));
    assert!(events.chunk_by(|a, b| a.time == b.time).count() < 100, "commits share a flush");
    assert_eq!(logs[0].replay().await.unwrap().broken_at, None);
}

#[tokio::test]
async fn a_version_or_a_receipt_admits_one_writer_and_a_repeat_is_no_conflict() {
    let database = Database::start().await;
    let (fetch, relay) = (database.log(Role::Fetch).await, database.log(Role::Relay).await);
    let first = |key: &str| {
        let mut commit = note("a").keyed(key.into());
        commit.expect(Stream("a".into()), 0);
        commit
    };
    assert_eq!(fetch.append(first("one")).await.unwrap(), Verdict::Appended(1));
    assert_eq!(fetch.append(first("one")).await.unwrap(), Verdict::Duplicate);
    assert_eq!(fetch.append(first("two")).await.unwrap(), Verdict::Conflict);

    let mut wake = Commit::new("test", String::new());
    wake.push(Stream("job/1".into()), JobWoken {});
    relay.append(wake).await.unwrap();
    assert!(
        relay.append(Commit::new("test", String::new()).receipt_for(2)).await.is_err(),
        "the receipt is fetch's to give"
    );
    assert_eq!(fetch.append(note("b").receipt_for(2)).await.unwrap(), Verdict::Appended(3));
    assert_eq!(fetch.append(note("b").receipt_for(2)).await.unwrap(), Verdict::Duplicate);
}

#[tokio::test]
async fn racing_reservations_never_pass_a_cap() {
    let database = Database::start().await;
    let logs = [database.log(Role::Fetch).await, database.log(Role::Fetch).await];
    let reserve = |n: usize| {
        let mut commit = Commit::new("test", String::new());
        let draws = vec![Draw { counter: Counter::FixersRunning, amount: 3, limit: Some(10) }];
        let spec = commit.blob("");
        commit.push(Stream(format!("job/{n}")), prepared(spec, draws));
        logs[n % 2].append(commit)
    };
    let verdicts = futures::future::try_join_all((0..50).map(reserve)).await.unwrap();
    assert_eq!(verdicts.iter().filter(|verdict| matches!(verdict, Verdict::OverLimit(_))).count(), 47);
    assert_eq!(logs[0].counter(Counter::FixersRunning).await.unwrap(), 9);
}

/// Commits that bear on one another in every way, with the blob of each.
fn entangled_commits(seed: u64) -> Vec<(Commit, BlobRef)> {
    let mut random = StdRng::seed_from_u64(seed);
    let commit = |_| {
        let mut pick = |count: i64| random.random_range(0..count);
        let mut commit = Commit::new("tést", String::new());
        let blob = commit.blob("content");
        for _ in 0..pick(3) {
            commit.push(Stream(format!("stréam {}", pick(30))), ConfigurationChanged { digest: pick(9).to_string() });
        }
        match pick(8) {
            0 => commit.expect(Stream(format!("stréam {}", pick(30))), pick(4)),
            1 => commit.push(Stream("job/1".into()), JobWoken {}),
            2 => commit = commit.receipt_for(pick(12)),
            3 => {
                commit.push(Stream("keyed".into()), ConfigurationChanged { digest: String::new() });
                commit = commit.keyed(pick(9).to_string());
            }
            4 | 5 => {
                let draws = [Counter::FixersRunning, Counter::Spend(Default::default())];
                let draws = draws.map(|counter| Draw { counter, amount: pick(9) - 3, limit: Some(12) }).into();
                commit.push(Stream("drawn".into()), prepared(blob, draws));
            }
            _ => {}
        }
        (commit, blob)
    };
    (0..250).map(commit).collect()
}

#[tokio::test]
async fn commits_in_one_batch_fare_as_they_would_one_at_a_time() {
    let mut outcomes = Vec::new();
    for at_once in [1, 250] {
        let database = Database::start().await;
        let (relay, log) = (database.log(Role::Relay).await, database.log(Role::Fetch).await);
        for _ in 0..8 {
            let mut wake = Commit::new("test", String::new());
            wake.push(Stream("job/1".into()), JobWoken {});
            relay.append(wake).await.unwrap();
        }
        let (commits, blobs): (Vec<_>, Vec<_>) = entangled_commits(1).into_iter().unzip();
        let appends = futures::stream::iter(commits).map(async |commit| log.append(commit).await.ok());
        // Unconstrained, or the runtime would pause them halfway and mix up their order.
        let verdicts: Vec<_> = tokio::task::unconstrained(appends.buffered(at_once).collect()).await;
        let is_appended = verdicts.iter().map(|verdict| matches!(verdict, Some(Verdict::Appended(_))));
        assert!(log.blobs(&blobs).await.unwrap().iter().map(Option::is_some).eq(is_appended));

        let events = log.events_after(0, 1000).await.unwrap();
        assert_eq!(events.chunk_by(|a, b| a.time == b.time).count() < 20, at_once > 1);
        let replayed = log.replay().await.unwrap();
        assert_eq!((replayed.broken_at, replayed.differed), (None, Vec::new()));
        let open = Vec::from_iter(relay.pointers(0).await.unwrap().iter().map(|open| (open.position, open.stage)));
        outcomes.push((
            verdicts,
            open,
            Vec::from_iter(events.into_iter().map(|event| (event.stream, event.version, event.kind))),
        ));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    for verdict in ["None", "Appended", "Duplicate", "Conflict", "OverLimit"] {
        assert_has(format!("{:?}", outcomes[0].0), verdict);
    }
}

#[tokio::test]
async fn reads_made_together_each_get_their_own_rows_and_a_bad_key_harms_no_other() {
    let database = Database::start().await;
    let log = database.log(Role::Fetch).await;
    let names = ["a", "b", "a", "NULL", "{\"c,d\"}", "a"];
    for name in names {
        log.append(note(name)).await.unwrap();
    }
    let read = async |name: &str| {
        let stream = Stream(name.into());
        let (records, version) = tokio::try_join!(log.stream(&stream), log.version(&stream)).unwrap();
        assert_eq!(records.len() as i64, version);
        Vec::from_iter(records.iter().map(|record| record.position))
    };
    let found = futures::future::join_all(["none", "a\0"].into_iter().chain(names).map(read)).await;
    assert_eq!(found, [&[][..], &[], &[1, 3, 6], &[2], &[1, 3, 6], &[4], &[5], &[1, 3, 6]]);
}

#[tokio::test]
async fn a_role_appends_only_its_own_kinds_and_nobody_rewrites_the_log() {
    let database = Database::start().await;
    database.log(Role::Fetch).await.append(note("a")).await.unwrap();
    assert_has(database.log(Role::Web).await.append(note("a")).await.unwrap_err(), "may not append");

    let (web, owner) = (
        PgPool::connect(&database.url(Role::Web)).await.unwrap(),
        PgPool::connect(&database.postgres.url).await.unwrap(),
    );
    for statement in ["UPDATE events SET actor = 'other'", "DELETE FROM events", "TRUNCATE events"] {
        assert_has(sqlx::query(statement).execute(&web).await.unwrap_err(), "permission denied");
        assert_has(sqlx::query(statement).execute(&owner).await.unwrap_err(), "append-only");
    }
    for statement in [
        "INSERT INTO events SELECT * FROM events",
        "UPDATE counters SET value = 0",
        "DELETE FROM work",
        "SELECT token FROM work",
        "DELETE FROM blobs",
    ] {
        assert_has(sqlx::query(statement).execute(&web).await.unwrap_err(), "permission denied");
    }
    let shifted = r#"SELECT append('{a}', '{}', '{"(,,1,,)"}', '[0:1]={"(1,item.approved,1,a,,t,p,,)","(1,job.prepared,1,a,,t,p,,)"}', '{}')"#;
    assert_has(sqlx::query(shifted).execute(&web).await.unwrap_err(), "counted from 1");
}

#[tokio::test]
async fn replay_mends_a_read_model_and_names_an_altered_event() {
    let postgres = Postgres::start().await;
    let mut world = World::new("").await;
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.roost(&["report", "NZ crashes"]).await;
    world.roost(&["report", "AU crashes"]).await;
    let items = world.json(&["items"]).await.stdout;
    let owner = PgPool::connect(&postgres.url).await.unwrap();

    sqlx::raw_sql("UPDATE items SET title = 'wrong'; UPDATE words SET words = ''; INSERT INTO words VALUES (99, ''); INSERT INTO counters VALUES ('stray', 1)")
        .execute(&owner)
        .await
        .unwrap();
    let replay = world.roost(&["replay"]).await;
    assert_eq!(replay.code, 1);
    assert_has(replay.stdout, "did not match the log: items, words, counter stray");
    assert_eq!(sqlx::query("SELECT FROM words WHERE words = ''").fetch_all(&owner).await.unwrap().len(), 0);
    assert_eq!(world.json(&["items"]).await.stdout, items);

    let alter = "ALTER TABLE events DISABLE TRIGGER append_only; UPDATE events SET actor = 'other' WHERE position = 3";
    sqlx::raw_sql(alter).execute(&owner).await.unwrap();
    let replay = world.json(&["replay"]).await;
    assert_eq!((replay.code, replay.value()["broken_at"].as_i64()), (1, Some(3)));
    assert_eq!(world.json(&["items"]).await.stdout, items);
}

#[tokio::test]
async fn a_large_blob_goes_to_the_folder_and_is_checked_when_read() {
    let database = Database::start().await;
    let log = database.log(Role::Fetch).await;
    let (mut commit, content) = (note("a"), vec![7; 300_000]);
    let (small, large, twin) = (commit.blob("small"), commit.blob(&content), commit.blob("small"));
    log.append(commit).await.unwrap();
    assert_eq!(
        (&log.blob(&small).await.unwrap()[..], &log.blob(&large).await.unwrap()[..]),
        (&b"small"[..], &content[..])
    );
    assert_ne!(small.hash, twin.hash, "a hash gives no guess away");

    std::fs::write(database.folder.path().join(hex::encode(large.id)), &content).unwrap();
    assert_has(log.blob(&large).await.unwrap_err(), "does not match its hash");
}

#[tokio::test]
async fn a_fix_goes_through_with_its_snapshot_in_s3() {
    let (garage, mut world) = (Garage::start().await, World::new("").await);
    let blobs = garage.for_world(&mut world);
    world.configure(&blobs);
    world.repository.commit(&[("noise.txt", &hex::encode(Vec::from_iter((0..400_000).map(|_| rand::random::<u8>()))))]);
    assert_eq!(world.roost(&["doctor"]).await.code, 0);

    assert_eq!(world.fix_with(&honest_fix()).await.value()["outcome"], "fixed");
    assert!(world.events("snapshot.taken").await[0]["pack"]["size"].as_u64() > Some(400_000));
    assert_eq!(std::fs::read_dir(world.path("data/blobs")).unwrap().count(), 0);
    world.finish().await;
}
