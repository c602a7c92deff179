mod browser;
mod claimant;
mod cluster;
mod dovecot;
mod gitea;
mod github;
mod inputs;
mod model;
mod people;
mod record;
mod repository;
mod script;
mod sentry;
mod servers;
mod service;
mod smtp;
mod support;
mod team;
mod wire;
mod world;

use std::time::{Duration, Instant};

pub use browser::*;
pub use claimant::*;
pub use cluster::*;
pub use dovecot::*;
pub use gitea::*;
pub use github::*;
pub use inputs::*;
pub use model::{Model, Reply, Seen};
pub use repository::*;
pub use script::*;
pub use sentry::*;
pub use servers::*;
pub use service::*;
pub use smtp::*;
pub use support::*;
pub use team::*;
pub use wire::*;
pub use world::*;

/// Only a bound on a test that has gone wrong.
const DEADLINE: Duration = Duration::from_secs(90);

pub async fn until<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = found().await {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        // Each look takes processor time from what is being waited for.
        tokio::time::sleep((started.elapsed() / 5).clamp(Duration::from_millis(30), Duration::from_millis(400))).await;
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
