//! An instance of 100,000 items and 5 million events. They are copies of three real items' events, with new texts.
//! Prompts, transcripts and the bodies of hooks are one short blob, or they would fill the disk.

use std::collections::BTreeMap;
use std::time::Instant;

use chrono::{SubsecRound, TimeDelta, Utc};
use nix::sys::signal::Signal as Stop;
use roost_events::signal::Signal;
use roost_events::{Event, ItemId, Record, StoredEvent, pack, unpack};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::{Connection, PgConnection};

use super::words;
use crate::harness::*;

pub const ITEMS: u32 = 100_000;

/// One that is resolved, one that needs a person, and one that is noise.
async fn templates(world: &World, log: &roost_log::Log) -> Vec<Vec<Record>> {
    let fixed = world.alert(1).await;
    world.until_state(&fixed, "fixed").await;
    world.repository.git(&["merge", "--quiet", &format!("roost/{fixed}")]);
    while world.item(&fixed).await["state"] != "resolved" {
        world.trigger("landing").await;
    }
    let mut ids = vec![fixed];
    for (issue, member, says, state) in [
        (2, "architect", json!({ "isolated": false }), "needs_human"),
        (3, "aggregator", json!({ "looks_like": "noise" }), "noise"),
    ] {
        world.model.script(member_says(member, says));
        ids.push(world.alert(issue).await);
        world.until_state(&ids[ids.len() - 1], state).await;
    }
    world.until_settled().await;
    let mut templates = Vec::new();
    for id in ids.into_iter().map(ItemId) {
        let signal = log.signals_of(&id, 1).await.unwrap().remove(0);
        templates.push([log.history(&id).await.unwrap(), vec![signal; 7]].concat());
    }
    templates
}

pub fn item_id(number: u32) -> ItemId {
    ItemId::derive(&[&number.to_be_bytes()])
}

/// Writes straight to the tables. The read models are then built as ever.
async fn copy(database: &mut PgConnection, log: &roost_log::Log, templates: &[Vec<Record>]) -> i64 {
    let Event::ItemOpened(opened) = &templates[0][0].event else { unreachable!() };
    let (original, mut position): (Signal, _) = (log.value(&opened.signal).await.unwrap(), log.head().await.unwrap());
    let (short, mut counters) = (roost_blobs::seal(b"A text."), BTreeMap::<String, i64>::new());
    let mut link = log.events_after(position - 1, 1).await.unwrap().remove(0).hash;
    sqlx::query("INSERT INTO blobs VALUES ($1, $2)")
        .bind(&short.reference.id[..])
        .bind(&short.bytes)
        .execute(&mut *database)
        .await
        .unwrap();
    for batch in (0..ITEMS).step_by(500) {
        let (mut rows, mut blobs) = (Vec::new(), Vec::new());
        for number in batch..batch + 500 {
            let (template, first) = (&templates[[0, 1, 0, 2, 0, 1, 0, 2, 0, 1][number as usize % 10]], position + 1);
            let reporter = Some(format!("customer{}@one.test", number % 20_000));
            let signal = roost_blobs::seal(&pack(&Signal {
                title: words(number, 8),
                body: words(number, 120),
                reporter,
                ..original.clone()
            }));
            let moved = |old: i64| first + template.iter().position(|record| record.position == old).unwrap() as i64;
            let (time, mut signals) =
                (Utc::now().trunc_subsecs(0) - TimeDelta::minutes(5 * i64::from(ITEMS - number)), 0);
            for record in template {
                let mut payload: Value = unpack(&record.event.encode()).unwrap();
                match (&record.event, payload["job"].as_i64()) {
                    (Event::ItemOpened(_), _) => payload["signal"] = json!(signal.reference),
                    (Event::SignalReceived(_), _) => {
                        (payload["signal"], payload["has_reporter"], signals) =
                            (json!(signal.reference), true.into(), signals + 1)
                    }
                    (_, Some(job)) => payload["job"] = moved(job).into(),
                    _ => {}
                }
                for field in ["spec", "transcript", "output", "body"]
                    .into_iter()
                    .filter(|field| payload[field].is_object())
                    .collect::<Vec<_>>()
                {
                    payload[field] = json!(short.reference);
                }
                for (number, draw) in record.event.draws().iter().enumerate() {
                    payload["draws"][number]["limit"] = Value::Null;
                    *counters.entry(draw.counter.name()).or_default() += draw.amount;
                }
                let kind = record.stream.0.split('/').next().unwrap();
                let name = record.stream.job_id().map_or(item_id(number).0, |job| moved(job.0).to_string());
                position += 1;
                let version = if kind == "signals" { signals } else { record.version };
                let (stream, kind, payload) = (format!("{kind}/{name}"), record.event.kind().0.into(), pack(&payload));
                let (actor, trace, hash) = ("apply".into(), "0".repeat(55), Vec::new());
                let stored = StoredEvent {
                    position,
                    stream,
                    version,
                    kind,
                    schema: 1,
                    time,
                    actor,
                    cause: None,
                    trace,
                    payload,
                    hash,
                };
                link = Sha256::new().chain_update(link).chain_update(stored.hashed()).finalize().to_vec();
                rows.push((position, stored.stream, version, stored.kind, time, stored.payload, link.clone()));
            }
            blobs.push((signal.reference.id.to_vec(), signal.bytes.to_vec()));
        }
        let (positions, streams, versions, kinds, times, payloads, links): (
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
        ) = rows.into_iter().collect();
        let (ids, contents): (Vec<_>, Vec<_>) = blobs.into_iter().unzip();
        let insert = sqlx::query(
            "WITH stored AS (INSERT INTO blobs SELECT * FROM unnest($7::bytea[], $8::bytea[]))
             INSERT INTO events SELECT position, stream, version, kind, 1, time, 'apply', NULL, repeat('0', 55), payload, link
             FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[], $5::timestamptz[], $6::bytea[], $9::bytea[])
                 AS copied (position, stream, version, kind, time, payload, link)",
        );
        let insert = insert.bind(positions).bind(streams).bind(versions).bind(kinds).bind(times).bind(payloads);
        insert.bind(ids).bind(contents).bind(links).execute(&mut *database).await.unwrap();
    }
    let (names, amounts): (Vec<_>, Vec<_>) = counters.into_iter().unzip();
    let finish = sqlx::query(
        "WITH moved AS (UPDATE head SET position = $1, hash = $2)
         INSERT INTO counters SELECT * FROM unnest($3::text[], $4::bigint[]) ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value",
    );
    finish.bind(position).bind(link).bind(names).bind(amounts).execute(database).await.unwrap();
    position
}

/// Running, and with the number of its events.
pub async fn instance() -> (World, Postgres, i64) {
    let postgres = Postgres::start().await;
    let mut world = World::new(&format!(
        "[projects.shop.production]\ndeploys_on_merge = true\nquiet_period = '1s'\n[backup]\nschedule = 'off'\n{SONNET}"
    ))
    .await;
    super::fill(&world.repository, 20_000);
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.up().await;
    let log =
        roost_log::Log::connect(&postgres.url, roost_blobs::Store::Folder(world.path("data/blobs"))).await.unwrap();
    let templates = templates(&world, &log).await;
    world.stop(Stop::SIGTERM).await;
    let mut database = PgConnection::connect(&postgres.url).await.unwrap();
    let events = copy(&mut database, &log, &templates).await;
    let started = Instant::now();
    log.catch_up().await.unwrap();
    println!("read models from {events} events: {} s", started.elapsed().as_secs());
    // A log that has grown over a year has had this done.
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut database).await.unwrap();
    world.up().await;
    let started = Instant::now();
    assert_eq!(world.roost(&["audit", "checkpoint"]).await.code, 0);
    println!("the first checkpoint: {:.1} s", started.elapsed().as_secs_f64());
    (world, postgres, events)
}
