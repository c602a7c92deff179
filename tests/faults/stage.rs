//! The simulation's stage: the real intake, fetch, broker, apply and clock, in one process, on real Postgres and SMTP.
//! One worker runs at a time, as far as its next commit, and time stands still unless it is moved.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use chrono::TimeDelta;
use roost_config::Config;
use roost_events::job::{ModelUse, Work};
use roost_events::{Money, Role, Time};
use roost_intake::{Delivery, Label, Receipt, hooks};
use roost_log::{Log, Pointer};
use roost_runtime::{Turn, Worker as _};
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use super::checker::{Witnessed, breaches};
use super::gate::{self, Fate, Held};
use crate::harness::*;

pub const WORKERS: usize = 3;
const EMPTYING: &str = "SET session_replication_role = replica; DELETE FROM events; DELETE FROM blobs; DELETE FROM counters; DELETE FROM work;
    DELETE FROM items; DELETE FROM timers; DELETE FROM reporters; DELETE FROM letters; DELETE FROM words; DELETE FROM runs; DELETE FROM tallies;
    UPDATE views_cursor SET position = 0; UPDATE head SET position = 0, time = 'epoch', hash = decode(repeat('00', 32), 'hex')";
/// Takes away all that makes a repeat harmless: keys, expected versions, and the one receipt for each event.
const WITHOUT_IDEMPOTENCY: &str = "ALTER FUNCTION append RENAME TO guarded;
    CREATE FUNCTION append(text[], text[], commit_request[], new_event[], new_blob[]) RETURNS TABLE (verdict text, detail bigint) LANGUAGE sql AS $$
        SELECT * FROM guarded($1, $2, ARRAY(
            SELECT (NULL, (SELECT position FROM work WHERE position = receipt), last_event, NULL, draws)::commit_request FROM unnest($3)
        ), ARRAY(SELECT (stream, kind, schema, actor, cause, trace, payload, NULL, stage)::new_event FROM unnest($4)), $5)
    $$";

pub enum Task {
    /// A hook's name and its body.
    Receive(&'static str, String),
    Handle(Arc<Pointer>),
    KeepTime,
}

struct Worker {
    log: Log,
    broker: String,
    gate: UnboundedReceiver<Held>,
    paused: Option<(JoinHandle<()>, Held)>,
}

#[derive(Default)]
struct Outside {
    /// By a signal's body.
    acknowledged: BTreeMap<String, String>,
    paid: Money,
}

pub struct Stage {
    pub log: Log,
    workers: Vec<Worker>,
    config: Arc<Config>,
    outside: Arc<Mutex<Outside>>,
    now: Time,
    runs: u32,
    clock: Clock,
    smtp: Smtp,
    world: World,
    database: PgConnection,
    _postgres: Postgres,
}

impl Stage {
    /// This process must have been started with the clock's variables, and with `ROOST_SMTP_URL` for that port.
    pub async fn build(clock: Clock, smtp_port: u16) -> Self {
        let (postgres, world) = (Postgres::with(clock.variables()).await, World::new("").await);
        roost_log::provision(&postgres.url, &[]).await.unwrap();
        let mut database = PgConnection::connect(&postgres.url).await.unwrap();
        sqlx::raw_sql("ALTER ROLE owner SET synchronous_commit = off; SET synchronous_commit = off")
            .execute(&mut database)
            .await
            .unwrap();
        let connect =
            async |url: &str| Log::connect(url, roost_blobs::Store::Folder(world.path("data/blobs"))).await.unwrap();
        let mut workers = Vec::new();
        for _ in 0..WORKERS {
            let ((url, gate), listener) =
                (gate::in_front_of(&postgres.url).await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
            let (log, broker) = (connect(&url).await, format!("http://{}", listener.local_addr().unwrap()));
            tokio::spawn(axum::serve(listener, roost_broker::router(log.clone())).into_future());
            workers.push(Worker { log, broker, gate, paused: None });
        }
        let (log, smtp, (config, outside, now)) =
            (connect(&postgres.url).await, Smtp::at(smtp_port).await.0, Default::default());
        Self { log, workers, config, outside, now, runs: 0, clock, smtp, world, database, _postgres: postgres }
    }

    pub async fn switch_off_idempotency(&mut self) {
        sqlx::raw_sql(WITHOUT_IDEMPOTENCY).execute(&mut self.database).await.unwrap();
    }

    pub async fn reset(&mut self, has_repository: bool) {
        sqlx::raw_sql(EMPTYING).execute(&mut self.database).await.unwrap();
        self.runs += 1;
        if self.runs.is_multiple_of(50) {
            sqlx::raw_sql("VACUUM").execute(&mut self.database).await.unwrap();
        }
        let _ = std::fs::remove_dir_all(self.world.path("data/journal"));
        let repository = if has_repository { "repository = 'shop'\ncheck_environment = false\n" } else { "" };
        let support = support_config("", "").replace("{url}", &self.world.model.url);
        let rest =
            "[approval]\nlanes = []\n[schedules]\nchangelog = 'off'\nlessons = 'off'\nbrief = 'off'\ndigest = 'off'\n";
        self.world.write("roost.toml", format!("[projects.shop]\n{repository}{support}{rest}"));
        self.config = Config::load(Some(&self.world.path("roost.toml"))).unwrap().into();
        (*self.outside.lock().unwrap(), self.smtp.state().taken) = Default::default();
        self.now = "2027-01-04T22:30:00Z".parse().unwrap();
        self.move_clock(TimeDelta::zero());
    }

    pub fn move_clock(&mut self, by: TimeDelta) {
        self.now += by;
        self.clock.stop_at(self.now);
    }

    pub fn is_acknowledged(&self, body: &str) -> bool {
        self.outside.lock().unwrap().acknowledged.contains_key(body)
    }

    pub fn is_paused(&self, worker: usize) -> bool {
        self.workers[worker].paused.is_some()
    }

    pub async fn start(&mut self, worker: usize, task: Task) {
        let Worker { log, broker, .. } = &self.workers[worker];
        let (log, config, outside) = (log.clone(), self.config.clone(), self.outside.clone());
        let running = match task {
            Task::KeepTime => tokio::spawn(async move { drop(roost_relay::keep_time(&log, &config).await) }),
            Task::Receive(hook, body) => tokio::spawn(async move {
                let headers = [("sentry-hook-resource".into(), "event_alert".into())].into();
                let delivery = Delivery {
                    label: Label { hook: hook.into(), headers, ..Label::default() },
                    body: body.clone().into(),
                };
                if let Ok(Receipt::Filed(items)) =
                    roost_intake::receive(&log, &config, hooks::named(hook).unwrap(), &delivery).await
                {
                    outside.lock().unwrap().acknowledged.insert(body, items[0].0.clone());
                }
            }),
            Task::Handle(pointer) if pointer.stage == Role::Agent => tokio::spawn(ask_model(
                Claimant::new(&self.world.http, broker, pointer.position, &pointer.token),
                outside,
            )),
            Task::Handle(pointer) => {
                let context =
                    roost_stages::Context { role: pointer.stage, log, config, cache: self.world.path("data/cache") };
                let message = roost_bus::Message { position: pointer.position, token: None, trace: String::new() };
                tokio::spawn(async move {
                    let Ok(stage) = roost_cli::stage(context).await else { return };
                    let _ = stage
                        .handle(Turn {
                            message,
                            redelivered: false,
                            slot: Default::default(),
                            stop: Default::default(),
                        })
                        .await;
                })
            }
        };
        self.run(worker, running).await;
    }

    /// Lets a paused worker's commit meet its fate. With `crashes`, the worker is gone before it could hear of it.
    pub async fn resume(&mut self, worker: usize, fate: Fate, crashes: bool) {
        let (running, held) = self.workers[worker].paused.take().unwrap();
        if crashes {
            running.abort();
            let _ = running.await;
            return held.release(fate).await;
        }
        held.release(fate).await;
        self.run(worker, running).await;
    }

    async fn run(&mut self, worker: usize, mut running: JoinHandle<()>) {
        let worker = &mut self.workers[worker];
        tokio::select! {
            () = tokio::time::sleep(std::time::Duration::from_secs(15)) => panic!("a worker hangs"),
            ended = &mut running => ended.unwrap(),
            held = worker.gate.recv() => worker.paused = Some((running, held.unwrap())),
        }
    }

    pub async fn breaches(&self) -> Vec<String> {
        let (outside, mut acknowledged) = (std::mem::take(&mut *self.outside.lock().unwrap()), BTreeMap::new());
        outside.acknowledged.into_values().for_each(|item| *acknowledged.entry(item).or_default() += 1);
        let mails = self.smtp.state().taken.clone();
        breaches(&self.log, &Witnessed { acknowledged, mails, paid: outside.paid }).await
    }
}

/// Stands in for the agent stage, whose model and sandbox cannot be made to run in step.
async fn ask_model(claimant: Claimant, outside: Arc<Mutex<Outside>>) {
    let Some(assignment) = claimant.claim().await else { return };
    let Work::Answer { ask, .. } = assignment.spec.work else { panic!("the job is no single answer") };
    let seen = Seen {
        path: String::new(),
        body: json!({ "ask": ask, "messages": [] }),
        key: String::new(),
        at: std::time::Instant::now(),
    };
    let Reply::Text(text) = answers_plainly(&seen).unwrap_or_else(|| agreeable(&seen)) else { unreachable!() };
    let cost = Money::from_dollars(ANSWER_COST).min(assignment.allowance.spend);
    outside.lock().unwrap().paid.0 += cost.0;
    let used = ModelUse {
        model: "scripted".into(),
        requests: 1,
        tokens: Default::default(),
        cost,
        assumed: Money::ZERO,
        key: None,
    };
    claimant.answer(text.parse().unwrap_or_default(), vec![used]).await;
}
