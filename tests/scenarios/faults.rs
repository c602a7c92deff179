//! Short runs of the simulation and of chaos.

use crate::faults::chaos::chaos;
use crate::faults::simulation::{Stage, stage};

async fn stage_for_this_test() -> Option<Stage> {
    stage(&["--exact", std::thread::current().name().unwrap(), "--nocapture"]).await
}

#[tokio::test]
async fn seeds_pass_and_repeat_exactly_and_fail_without_idempotency() {
    let Some(mut stage) = stage_for_this_test().await else { return };
    let mut stories = Vec::new();
    for seed in (1..=10).chain([3]) {
        stage.assert_passes(seed).await;
        let events = stage.log.events_after(0, 9999).await.unwrap();
        stories.push(Vec::from_iter(events.into_iter().map(|event| (event.kind, event.time, event.cause))));
    }
    assert_eq!(stories[2], stories[10]);
    assert_ne!(stories[2], stories[3]);
    assert!(stage.sweep(false).await > 20);

    stage.switch_off_idempotency().await;
    let mut breaches = Vec::new();
    for seed in 1..=4 {
        breaches.extend(stage.play(seed).await);
    }
    crate::harness::assert_has(breaches.join("\n"), "signals of the 1 that were acknowledged");
}

#[tokio::test]
async fn every_kind_of_fault_once_loses_and_doubles_nothing() {
    crate::harness::assert_has(chaos(1, 1, 100).await, "20 faults, 100 signals");
}
