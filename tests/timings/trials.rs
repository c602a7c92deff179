//! The long runs under faults, at the sizes that the Makefile's variables give.

use std::time::Duration;

use crate::faults::{chaos, simulation};

fn setting<T: std::str::FromStr>(name: &str) -> T {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("set {name}"))
}

pub async fn simulate() {
    let Some(mut stage) = simulation::stage(&["simulate"]).await else { return };
    let seeds: String = setting("SEEDS");
    let (first, end): (u64, u64) = seeds
        .split_once("..")
        .and_then(|(first, end)| first.parse().ok().zip(end.parse().ok()))
        .expect("write SEEDS as 0..100");
    for seed in first..end {
        stage.assert_passes(seed).await;
    }
    println!("{} seeds pass", end - first);
    if first == 0 {
        println!(
            "{} crashes in a mail's way and {} in a panel's pass",
            stage.sweep(false).await,
            stage.sweep(true).await
        );
    }
}

pub async fn chaos() {
    println!("{}", chaos::chaos(setting("SEED"), setting("ROUNDS"), setting("SIGNALS")).await);
}

pub async fn soak() {
    println!("{}", chaos::soak(Duration::from_secs(60 * setting::<u64>("MINUTES"))).await);
}
