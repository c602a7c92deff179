//! Starts, one item's way, and memory.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{RUNS, fill, report};
use crate::harness::*;

pub async fn instance() {
    let mut world = World::new(SONNET).await;
    fill(&world.repository, 5000);
    world.model.script(member_says("aggregator", json!({ "looks_like": "noise" })));

    let started = Instant::now();
    world.up().await;
    report("roost up, first start", vec![started.elapsed()]);
    let mut starts = Vec::new();
    for _ in 0..RUNS {
        world.stop(Signal::SIGTERM).await;
        let started = Instant::now();
        world.up().await;
        starts.push(started.elapsed());
    }
    report("roost up, later starts", starts);
    idle_memory("after a start", &world).await;

    let mut delays = Vec::new();
    for issue in 0..=RUNS {
        let sent = Instant::now();
        world.until_state(&world.alert(issue).await, "noise").await;
        delays.push(world.model.seen().pop().unwrap().at - sent);
    }
    report("alert to first model request, 5,000 files", delays.split_off(1));

    world.model.script(|_| None);
    let sent = Instant::now();
    world.until_state(&world.alert(100).await, "fixed").await;
    report("alert to branch, with a model that answers at once", vec![sent.elapsed()]);

    idle_memory("after that fix", &world).await;
    world.finish().await;
}

pub async fn idle_memory(when: &str, world: &World) {
    const SECONDS: u64 = 20;
    let nanoseconds = || -> u64 {
        let threads = world
            .own_processes()
            .into_iter()
            .flat_map(|pid| procfs::process::Process::new(pid as i32).unwrap().tasks().unwrap());
        threads.flatten().flat_map(|thread| thread.schedstat()).map(|used| used.sum_exec_runtime).sum()
    };
    // Spare threads end after ten seconds, and take their count with them.
    tokio::time::sleep(Duration::from_secs(12)).await;
    let before = nanoseconds();
    tokio::time::sleep(Duration::from_secs(SECONDS)).await;
    println!(
        "idle {when}: {:.2}% of a core, {:.0} MB (PSS), {:.0} MB with shared pages counted in each process (RSS)",
        nanoseconds().saturating_sub(before) as f64 / 1e7 / SECONDS as f64,
        world.own_megabytes("Pss"),
        world.own_megabytes("Rss")
    );
}
