//! Drives the stage: by a seed, with every kind of fault, or in order, with one crash.

use std::sync::Arc;

use chrono::TimeDelta;
use futures::FutureExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::gate::Fate;
pub use super::stage::Stage;
use super::stage::{Task, WORKERS};
use crate::harness::*;

type Signals = Vec<(&'static str, String)>;

/// libfaketime must be there from a process's start. So this runs the program again with `arguments`, and gives the
/// stage only in that second process. The first passes on its failure.
pub async fn stage(arguments: &[&str]) -> Option<Stage> {
    if let (Ok(clock), Ok(smtp)) = (std::env::var("FAKETIME_TIMESTAMP_FILE"), std::env::var("ROOST_SMTP_URL")) {
        return Some(Stage::build(Clock(clock.into()), smtp.rsplit(':').next()?.parse().ok()?).await);
    }
    let folder = open_temp_dir();
    let (clock, mut again) =
        (Clock(folder.path().join("clock")), tokio::process::Command::new(std::env::current_exe().unwrap()));
    clock.set(chrono::Utc::now());
    again.args(arguments).envs(clock.variables()).env("ROOST_SMTP_URL", format!("smtp://127.0.0.1:{}", free_port()));
    let ran = Ran::from(again.env_remove("ROOST_MODEL").kill_on_drop(true)).await;
    assert!(ran.code == 0 && !ran.stdout.contains("running 0 tests"), "{}{}", ran.stdout, ran.stderr);
    print!("{}", ran.stdout);
    None
}

fn forward(number: u32) -> (&'static str, String) {
    (
        "mail",
        signed_mail(AGENT, &format!("Fwd:{number}"), "", &forward_of(&format!("kim{number}@one.test"), "Where is it?")),
    )
}

fn alerts() -> Signals {
    vec![("sentry", sentry_alert(1, 1)), ("sentry", sentry_alert(1, 2))]
}

impl Stage {
    pub async fn assert_passes(&mut self, seed: u64) {
        let played = std::panic::AssertUnwindSafe(self.play(seed)).catch_unwind().await;
        assert!(
            played.as_ref().is_ok_and(Vec::is_empty),
            "{played:?}\nReplay it with: make simulate SEEDS={seed}..{}",
            seed + 1
        );
    }

    /// Returns what went wrong, if anything did.
    pub async fn play(&mut self, seed: u64) -> Vec<String> {
        let mut random = StdRng::seed_from_u64(seed);
        // A panel has eight jobs, and reads git for each.
        let (has_panel, mut delivered) = (seed.is_multiple_of(10), Vec::new());
        let signals = if has_panel { alerts() } else { (0..random.random_range(1..=2)).map(forward).collect() };
        self.reset(has_panel).await;
        for _ in 0..if has_panel { 200 } else { 60 } {
            let (worker, roll) = (random.random_range(0..WORKERS), random.random_range(0..100));
            if self.is_paused(worker) {
                match roll {
                    0..8 => self.resume(worker, Fate::RequestLost, random.random()).await,
                    8..18 => self.resume(worker, Fate::ReplyLost, random.random()).await,
                    18..24 => self.move_clock(TimeDelta::seconds(*[9, 9, 130, 7200, -40].choose(&mut random).unwrap())),
                    _ => self.resume(worker, Fate::Passes, false).await,
                }
                continue;
            }
            // Any open work may come next, also what another worker has, and so may what was handled long ago.
            let open = Vec::from_iter(self.log.pointers(0).await.unwrap().into_iter().map(Arc::new));
            let pointer = if roll < 10 { delivered.choose(&mut random) } else { open.choose(&mut random) }.cloned();
            let task = match (roll, pointer) {
                (..85, Some(pointer)) => {
                    delivered.push(pointer.clone());
                    Task::Handle(pointer)
                }
                (95.., _) => Task::KeepTime,
                _ => signals.choose(&mut random).map(|(hook, body)| Task::Receive(hook, body.clone())).unwrap(),
            };
            self.start(worker, task).await;
        }
        self.settle(&signals, &mut || Fate::Passes).await
    }

    /// Crashes once on each side of every commit, in a run of its own. Every outside call lies between two commits.
    /// Returns how many crashes that was.
    pub async fn sweep(&mut self, has_panel: bool) -> usize {
        let signals = if has_panel { alerts() } else { vec![forward(0)] };
        for crash in 0.. {
            let (fate, mut commits) = ([Fate::RequestLost, Fate::ReplyLost][crash % 2], 0);
            self.reset(has_panel).await;
            let mut fate_of_next = || {
                commits += 1;
                if commits == crash / 2 + 1 { fate } else { Fate::Passes }
            };
            assert_eq!(self.settle(&signals, &mut fate_of_next).await, [""; 0], "{fate:?} at commit {}", crash / 2 + 1);
            if commits <= crash / 2 {
                return crash;
            }
        }
        unreachable!()
    }

    /// Does all that is left, in order, and checks the end. A worker crashes at any commit that does not pass.
    async fn settle(&mut self, signals: &Signals, fate: &mut impl FnMut() -> Fate) -> Vec<String> {
        let mut idle = 0;
        for _ in 0..100 {
            let head = self.log.head().await.unwrap();
            let unheard = signals.iter().filter(|(_, body)| !self.is_acknowledged(body));
            let mut tasks = Vec::from_iter(unheard.map(|(hook, body)| Task::Receive(hook, body.clone())));
            tasks.extend(self.log.pointers(0).await.unwrap().into_iter().map(|pointer| Task::Handle(pointer.into())));
            let is_done = tasks.is_empty();
            for task in [None].into_iter().chain(tasks.into_iter().chain(is_done.then_some(Task::KeepTime)).map(Some)) {
                if let Some(task) = task {
                    self.start(0, task).await;
                }
                while let Some(worker) = (0..WORKERS).find(|worker| self.is_paused(*worker)) {
                    let fate = fate();
                    self.resume(worker, fate, fate != Fate::Passes).await;
                }
            }
            if self.log.head().await.unwrap() == head {
                idle += 1;
                if is_done && self.log.earliest_timer().await.unwrap().is_none() || idle > 20 {
                    break;
                }
                self.move_clock(TimeDelta::seconds(20 << idle.min(10)));
            }
        }
        self.breaches().await
    }
}
