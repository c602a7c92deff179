//! The record's commands, on a large instance.

use std::time::Instant;

use super::large::item_id;
use super::{RUNS, peak_mb, report, timed};
use crate::harness::*;

pub async fn audit(world: &World, events: i64) {
    let key = world.audit_key().await;
    let mut times = Vec::new();
    for run in 0..RUNS {
        let started = Instant::now();
        assert_eq!(world.export("case", &["--item", &item_id(run * 10_010).0]).await.code, 0);
        times.push(started.elapsed());
    }
    report("roost audit export of a case file", times);

    world.write("policy.toml", "[panel]\nspread = 2");
    let mut rates = Vec::new();
    for arguments in [
        &["audit", "export", "--out=whole"][..],
        &["audit", "verify", "whole", "--key", &key],
        &["replay", "--check"],
        &["replay"],
        &["backtest", "--policy=policy.toml"],
        &["erase", "customer7@one.test", "--yes"],
    ] {
        let ((seconds, peak), name) = (timed(world, arguments).await, arguments[..arguments.len().min(2)].join(" "));
        rates.extend((arguments[0] == "replay").then_some(("/read_and_fold_per_s", events as f64 / seconds)));
        let web = peak_mb(world.pid("web")).unwrap();
        println!(
            "roost {name}: {seconds:.1} s, {:.0} events a second, {peak} MB, and web has had {web} MB",
            events as f64 / seconds
        );
    }
    crate::peers::compare("peer_eventsourcing.py", &rates).await;
}
