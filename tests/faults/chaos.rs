//! Real processes under load: with faults, and for a long time without.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use sqlx::Connection;

use super::disk::Disk;
use super::load::{ROLES, Rig};
use crate::harness::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(&'static str),
    KillSupervisor,
    WipeNats,
    /// For longer than a lease, at times.
    Freeze(&'static str),
    CutDatabaseConnections,
    FillDisk,
    Stall(usize),
}

/// Each once.
fn every_fault() -> Vec<Fault> {
    let others = [Fault::KillSupervisor, Fault::WipeNats, Fault::CutDatabaseConnections, Fault::FillDisk];
    let (kills, freezes) =
        (ROLES.into_iter().chain(["postgres", "nats"]).map(Fault::Kill), ["agent", "apply", "nats"].map(Fault::Freeze));
    kills.chain(freezes).chain(others).chain((0..4).map(Fault::Stall)).collect()
}

/// `None` between a process's death and its next start. A file may name a process that has ended.
fn running(world: &World, name: &str) -> Option<procfs::process::Process> {
    let mut process =
        procfs::process::Process::new(world.try_pid(name)? as i32).ok().filter(|process| process.is_alive())?;
    let found = process.pid;
    while process.pid != world.pid("up") as i32 {
        process = procfs::process::Process::new(process.stat().ok()?.ppid).ok()?;
    }
    procfs::process::Process::new(found).ok()
}

async fn signal(world: &World, name: &str, signal: Signal) -> procfs::process::Process {
    let sent = async || running(world, name).filter(|process| kill(Pid::from_raw(process.pid), signal).is_ok());
    until(&format!("{name} runs"), sent).await
}

async fn inflict(fault: Fault, rig: &mut Rig, disk: Option<&Disk>, length: Duration, random: &mut StdRng) {
    let world = &mut rig.team.world;
    match fault {
        Fault::Kill(name) => drop(signal(world, name, Signal::SIGKILL).await),
        Fault::KillSupervisor => {
            world.stop(Signal::SIGKILL).await;
            let _ = std::fs::remove_file(world.path("data/run/url"));
            world.up().await;
        }
        Fault::WipeNats => {
            let _ = std::fs::remove_dir_all(world.path("data/nats/jetstream"));
            signal(world, "nats", Signal::SIGKILL).await;
        }
        Fault::Freeze(name) => {
            let frozen = signal(world, name, Signal::SIGSTOP).await;
            tokio::spawn(async move {
                tokio::time::sleep(length).await;
                // The handle is to that very process, whose number may have been reused.
                frozen.is_alive().then(|| kill(Pid::from_raw(frozen.pid), Signal::SIGCONT))
            });
        }
        Fault::CutDatabaseConnections => {
            let cut = async || {
                let statement = sqlx::query(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
                );
                statement.execute(&mut sqlx::PgConnection::connect(&world.owners_database()).await.ok()?).await.ok()
            };
            until("Postgres answers", cut).await;
        }
        Fault::FillDisk => match disk {
            Some(disk) => disk.fill_for(length / 6).await,
            None => println!("Left out: a full disk, which only root can mount."),
        },
        Fault::Stall(wire) => rig.wires[wire].stall(length, random.random()),
    }
}

/// Each round has every kind of fault once, in the seed's order. The seed does not fix the timing.
pub async fn chaos(seed: u64, rounds: u32, signals: u32) -> String {
    let (mut rig, mut random) = (Rig::build().await, StdRng::seed_from_u64(seed));
    let disk = Disk::under(rig.team.world.path("data"), 400 + signals / 50);
    rig.team.world.up().await;
    let (senders, faults) = (rig.senders(signals / (5 * rounds)), rounds * every_fault().len() as u32);
    let injecting = async {
        let mut next = Vec::new();
        for number in 1..=faults {
            if next.is_empty() {
                next = every_fault();
                next.shuffle(&mut random);
            }
            let share = |number: u32| (u64::from(signals) * u64::from(number) / u64::from(faults)) as u32;
            senders.allowed.set(share(number));
            tokio::time::sleep(Duration::from_millis(random.random_range(10..300))).await;
            let length = Duration::from_millis(random.random_range(500..if rounds > 1 { 10_000 } else { 3000 }));
            inflict(next.pop().unwrap(), &mut rig, disk.as_ref(), length, &mut random).await;
            // Faults overlap, but only a few at a time: the instance must take signals again by itself.
            until("signals are taken again", async || {
                (senders.done.get() >= share(number.saturating_sub(2))).then_some(())
            })
            .await;
        }
    };
    tokio::join!(senders.send(signals), injecting);
    until("every role runs", async || ROLES.iter().all(|role| running(&rig.team.world, role).is_some()).then_some(()))
        .await;
    format!("{faults} faults, {}", rig.check(senders).await)
}

/// Ten signals a second. It prints memory and disk for each sixth of the time.
#[allow(dead_code, reason = "only `make soak` runs it")]
pub async fn soak(length: Duration) -> String {
    let mut rig = Rig::build().await;
    rig.team.world.up().await;
    let (senders, world, started) = (rig.senders(100), &rig.team.world, Instant::now());
    let on_disk = |folder: &str| {
        let files = walkdir::WalkDir::new(world.path(folder)).into_iter().flatten().flat_map(|file| file.metadata());
        files.map(|about| about.len()).sum::<u64>() as f64 / 1e6
    };
    let watching = async {
        for part in 1..=6 {
            let mut samples = Vec::new();
            while started.elapsed() < length * part / 6 {
                tokio::time::sleep(Duration::from_secs(1)).await;
                senders.allowed.set(10 * started.elapsed().as_secs() as u32);
                samples.push((world.own_megabytes("Pss"), megabytes(world.pid("nats"), "Pss")));
            }
            let [own, nats] = [|sample: &(f64, f64)| sample.0, |sample: &(f64, f64)| sample.1]
                .map(|of| samples.iter().map(of).sum::<f64>() / samples.len() as f64);
            let [tables, wal, all] = ["data/postgres/data/base", "data/postgres/data/pg_wal", "data"].map(on_disk);
            println!(
                "until minute {}: {own:.0} MB of memory, NATS {nats:.0} MB; on disk {tables:.0} MB of tables, {wal:.0} MB of WAL, {:.1} MB of all else",
                started.elapsed().as_secs() / 60,
                all - on_disk("data/postgres")
            );
        }
    };
    tokio::join!(senders.send(10 * length.as_secs() as u32), watching);
    rig.check(senders).await
}
