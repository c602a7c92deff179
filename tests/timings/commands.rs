//! The commands that need no instance.

use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{RUNS, fill, report};
use crate::harness::*;

pub async fn commands() {
    let world = World::new("").await;
    fill(&world.repository, 20_000);
    let locate = async || {
        let started = Instant::now();
        assert_eq!(
            world.roost(&["locate", "handle_4242() prices an order for the wrong country", "--repo=shop"]).await.code,
            0
        );
        started.elapsed()
    };
    report("locate by words, 20,000 files, building the index", vec![locate().await]);
    let (mut warm, mut after_commit) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        warm.push(locate().await);
        world.repository.commit(&[("app/new.py", &format!("version = {run}"))]);
        after_commit.push(locate().await);
    }
    report("locate by words, 20,000 files, warm", warm);
    report("locate by words, 20,000 files, after a commit", after_commit);
    proofs("20,000 files", &world).await;
    proofs("5 files", &World::new("").await).await;
}

async fn proofs(size: &str, world: &World) {
    world.repository.change(&honest_fix());
    let (mut beyond_tests, mut until_ready, mut runs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..=RUNS {
        let started = Instant::now();
        let proof = world.json(&["prove", "--base=main", "--head=change", "--repo=shop"]).await.value();
        let took = started.elapsed();
        let test_runs = proof["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| Duration::from_millis(run["milliseconds"].as_u64().unwrap()));
        beyond_tests.push(took - test_runs.clone().sum::<Duration>());
        runs.extend(test_runs);

        // A test command that does nothing ends the proof as soon as it has run once in a workspace.
        let started = Instant::now();
        let ran = world.roost(&["prove", "--base=main", "--head=change", "--repo=shop", "--test=true"]).await;
        until_ready.push(started.elapsed());
        assert_has(ran.stdout, "gives no result");
    }
    report(&format!("proof beyond its test runs, {size}, uncached"), vec![beyond_tests.remove(0)]);
    report(&format!("proof beyond its test runs, {size}"), beyond_tests);
    report(&format!("one of those runs, with its sandbox, {size}"), runs);
    report(&format!("roost prove until a command has run in a cached workspace, {size}"), until_ready.split_off(1));
}

pub async fn bands() {
    let world = World::new("").await;
    let owners: String = (0..100).map(|part| format!("/app/part_{part}/ @team-{part}\n")).collect();
    world.repository.commit(&[(".roost/policy.toml", DIRECT), ("CODEOWNERS", &owners)]);
    fill(&world.repository, 3000);
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        let ran = world.json(&["band", "--repo=shop", "--base=HEAD~1"]).await;
        times.push(started.elapsed());
        assert_eq!(ran.value()["paths"].as_array().unwrap().len(), 3000);
    }
    report("roost band, 3,000 changed files, 100 rules in CODEOWNERS", times);
}

/// On the peers' own histories.
pub async fn changelog() {
    let mut ours = Vec::new();
    for commits in [10_000, 100_000] {
        let folder = open_temp_dir();
        let program =
            format!("import pathlib, workloads\nworkloads.git_history(pathlib.Path({:?}), {commits})", folder.path());
        let Some(_) = super::peers::python(&["-c", &program]).await else { return };
        for (what, flag) in [("full", None), ("latest", Some("--latest"))] {
            let time = |_| {
                let (started, mut command) = (Instant::now(), std::process::Command::new(ROOST));
                assert!(
                    command
                        .arg("changelog")
                        .args(flag)
                        .current_dir(&folder)
                        .stdout(Stdio::null())
                        .status()
                        .unwrap()
                        .success()
                );
                started.elapsed()
            };
            let mut times = Vec::from_iter((0..RUNS).map(time));
            times.sort();
            ours.push((format!("/{commits}_commits/{what}_s"), times[times.len() / 2].as_secs_f64()));
        }
    }
    super::peers::compare(
        "peer_gitcliff.py",
        &Vec::from_iter(ours.iter().map(|(pointer, seconds)| (pointer.as_str(), *seconds))),
    )
    .await;
}
