//! `roost up` with a forge, a model, S3 and SMTP, and a steady flow of alerts and mail. One issue in eight is fixed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use roost_events::Money;
use serde_json::{Value, json};

use super::checker::{Witnessed, breaches};
use crate::harness::*;

pub const ROLES: [&str; 7] = ["web", "relay", "broker", "fetch", "agent", "verify", "apply"];
const CLIENTS: u32 = 4;

pub struct Rig {
    pub team: Team,
    /// To the model, the forge, S3 and SMTP.
    pub wires: [Wire; 4],
    smtp: Smtp,
    _garage: Garage,
}

/// Sends each signal until it is acknowledged.
pub struct Senders {
    http: reqwest::Client,
    url: String,
    /// Of this many signals in a row, one is a mail and the rest are one issue's alerts.
    period: u32,
    pub allowed: Cell<u32>,
    pub done: Cell<u32>,
    acknowledged: RefCell<BTreeMap<String, i64>>,
}

impl Rig {
    pub async fn build() -> Self {
        let (mut team, mut garage) = (Team::on("github", DIRECT).await, Garage::start().await);
        let (smtp, mut smtp_url) = Smtp::at(0).await;
        let (world, mut forge) = (&mut team.world, team.hub.url());
        let wires = [
            Wire::into_path_of(&mut world.model.url, None).await,
            Wire::into_path_of(&mut forge, None).await,
            Wire::into_path_of(&mut garage.endpoint, None).await,
            Wire::into_path_of(&mut smtp_url, None).await,
        ];
        world.set("ROOST_SMTP_URL", smtp_url);
        let (blobs, mut judged) = (garage.for_world(world), 0);
        world.model.script(move |seen| {
            judged += u32::from(seen.asker() == "aggregator");
            answers_plainly(seen).or_else(|| {
                member_says("aggregator", json!({ "looks_like": "noise" }))(seen).filter(|_| judged % 8 != 1)
            })
        });
        let forge = format!("[projects.shop.forge]\nkind = 'github'\nurl = '{forge}'\nrepository = 'founder/shop'\n");
        let limits = "[fixer]\nladder = ['one-shot']\nopen_pulls = 9999\nper_day = 9999\n[spend]\nday = 99999\n[intake]\npoll_every = '20s'\n";
        let support = support_config("", "per_recipient = 9999\nper_day = 9999");
        world.configure(&format!("{support}{forge}{blobs}{limits}[backup]\nschedule = 'off'"));
        Self { team, wires, smtp, _garage: garage }
    }

    pub fn senders(&self, period: u32) -> Senders {
        let (World { http, url, .. }, (allowed, done, acknowledged)) = (&self.team.world, Default::default());
        Senders { http: http.clone(), url: url.clone(), period, allowed, done, acknowledged }
    }

    /// Waits for all work to end, checks the end, and stops the instance. Returns what there was.
    pub async fn check(mut self, senders: Senders) -> String {
        let (world, started, mut parked) = (&self.team.world, Instant::now(), 0);
        let is_active = |item: &Value| {
            ["support", "judging", "fixing", "waiting", "fixed"].contains(&item["state"].as_str().unwrap())
                && item["awaits_commit_approval"] != true
        };
        while started.elapsed() < Duration::from_secs(60 + u64::from(senders.done.get()) / 100) {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let (Some(status), Some(items)) = (world.api("status").await, world.api("items").await) else { continue };
            if status["failing"].as_array().unwrap().iter().any(|work| work["parked"] == true) {
                parked +=
                    world.done(&world.owners_token(), "retry", json!({})).await["positions"].as_array().unwrap().len();
            } else if status["pending"] == 0 && !items.as_array().unwrap().iter().any(is_active) {
                break;
            } else if status["pending"] == 0 {
                world.call(&world.owners_token(), "schedules/landing/trigger", json!({})).await;
            }
        }
        let log =
            roost_log::Log::connect(&world.owners_database(), roost_blobs::Store::Folder(world.path("data/blobs")))
                .await
                .unwrap();
        // With nothing new begun, the log and the outside stand still while they are compared.
        for _ in 0..50 {
            send_signal(world.pid("relay"), Signal::SIGSTOP);
            if log.loads().await.unwrap().is_empty() {
                break;
            }
            // A round has just come due.
            send_signal(world.pid("relay"), Signal::SIGCONT);
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        let (mails, paid) =
            (self.smtp.state().taken.clone(), Money::from_dollars(world.model.seen().len() as f64 * ANSWER_COST));
        let seen = Witnessed { acknowledged: senders.acknowledged.take(), mails, paid };
        assert_eq!(breaches(&log, &seen).await, [""; 0], "{}", world.status().await);
        send_signal(world.pid("relay"), Signal::SIGCONT);

        let branches =
            Vec::from_iter(self.team.github().state().pulls.iter().map(|pull| pull["head"]["ref"].to_string()));
        assert_eq!(BTreeSet::from_iter(&branches).len(), branches.len(), "a branch has two pull requests");
        let mut states = BTreeMap::<_, usize>::new();
        world
            .items()
            .await
            .iter()
            .for_each(|item| *states.entry(item["state"].as_str().unwrap().to_owned()).or_default() += 1);
        assert_eq!(states.get("in_review").copied().unwrap_or(0), branches.len(), "{states:?}");
        let mut doubts = BTreeMap::<_, usize>::new();
        for letter in world.letters().await.iter().filter(|letter| letter["state"] == "unknown") {
            *doubts.entry(letter["detail"].as_str().unwrap().to_owned()).or_default() += 1;
        }
        let told = format!(
            "{} signals, {} events, items {states:?}, {} pull requests, {} mails, letters {:?}, unknown because {doubts:?}, {parked} parked and sent again",
            senders.done.get(),
            log.head().await.unwrap(),
            branches.len(),
            seen.mails.len(),
            log.count_states().await.unwrap().1
        );

        self.team.world.stop(Signal::SIGTERM).await;
        let data = self.team.world.path("data");
        let is_ours = |process: &procfs::process::Process| {
            process.cwd().is_ok_and(|folder| folder.starts_with(&data))
                || process.cmdline().is_ok_and(|line| line.join(" ").contains(data.to_str().unwrap()))
                || process.environ().is_ok_and(|variables| variables.values().any(|value| *value == data))
        };
        until("no process is left", async || {
            (!procfs::process::all_processes().unwrap().flatten().any(|process| is_ours(&process))).then_some(())
        })
        .await;
        let workspaces = walkdir::WalkDir::new(data.join("sandbox/layers/scratch")).min_depth(2).into_iter().flatten();
        assert_eq!(workspaces.filter(|entry| entry.file_name() == "work").count(), 0, "workspaces are left");
        told
    }
}

impl Senders {
    /// Never gets ahead of `allowed`.
    pub async fn send(&self, count: u32) {
        let client = async |client| {
            for number in (client..count).step_by(CLIENTS as usize) {
                let item = loop {
                    if number < self.allowed.get()
                        && let Some(item) = self.try_once(number).await
                    {
                        break item;
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                };
                *self.acknowledged.borrow_mut().entry(item).or_default() += 1;
                self.done.update(|done| done + 1);
            }
        };
        futures::future::join_all((0..CLIENTS).map(client)).await;
    }

    async fn try_once(&self, number: u32) -> Option<String> {
        let (issue, post) = (number / self.period, |hook| self.http.post(format!("{}/hooks/{hook}", self.url)));
        let request = if number % self.period == 1 {
            let text = forward_of(&format!("kim{issue}@one.test"), "Where is it?");
            post("mail/raw").bearer_auth(HOOK_SECRET).body(signed_mail(AGENT, &format!("Fwd:{issue}"), "", &text))
        } else {
            // One of each issue is too large for Postgres, and goes to S3.
            let mut event = sentry_event(issue, number);
            event["extra"] = "x".repeat(if number % self.period == 2 { 300_000 } else { 0 }).into();
            let body = json!({ "action": "triggered", "data": { "event": event } }).to_string();
            post("sentry")
                .header("Sentry-Hook-Resource", "event_alert")
                .header("Sentry-Hook-Signature", hex::encode(hmac(SENTRY_SECRET, &body)))
                .body(body)
        };
        let answer: Value =
            request.timeout(Duration::from_secs(10)).send().await.ok()?.error_for_status().ok()?.json().await.ok()?;
        Some(answer["item"].as_str().unwrap().into())
    }
}
