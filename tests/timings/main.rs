//! `make bench`: the figures in docs/performance.md, from the real processes in a release build.
//! The long runs under faults share its build, and run only when they are named.

mod audit;
mod backbone;
mod commands;
mod console;
mod doors;
mod environments;
#[allow(dead_code, reason = "the scenarios use the rest")]
#[path = "../faults/mod.rs"]
mod faults;
mod growth;
#[allow(dead_code, unused_imports, reason = "the scenarios use the rest of the harness")]
#[path = "../harness/mod.rs"]
mod harness;
mod instance;
mod intake;
mod large;
mod peers;
mod tokens;
mod trials;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use harness::{Repository, World};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const RUNS: u32 = 9;

fn main() -> ExitCode {
    if let Ok(part) = std::env::var("STANDS_IN") {
        let standing_in = async { backbone::stand_in(&part).await.map(|()| ExitCode::SUCCESS) };
        return roost_runtime::main(&part, roost_runtime::Threads::One, standing_in);
    }
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let alone = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match names.first().map(String::as_str) {
        Some("simulate") => alone().block_on(trials::simulate()),
        Some("chaos") => alone().block_on(trials::chaos()),
        Some("soak") => alone().block_on(trials::soak()),
        _ => tokio::runtime::Runtime::new().unwrap().block_on(time(&names)),
    }
    ExitCode::SUCCESS
}

async fn time(names: &[String]) {
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    macro_rules! run {
        ($($file:ident::$part:ident),*) => {$(
            if is_wanted(stringify!($part)) {
                $file::$part().await;
            }
        )*};
    }
    run!(
        intake::alerts,
        backbone::jobs,
        backbone::appends,
        commands::changelog,
        instance::instance,
        commands::commands,
        commands::bands,
        environments::environments,
        growth::growth,
        tokens::tokens,
        intake::storm,
        intake::backlog,
        intake::support,
        doors::small
    );
    if ["console", "audit", "large"].into_iter().any(is_wanted) {
        let (world, _postgres, events) = large::instance().await;
        if is_wanted("console") {
            console::console(&world).await;
        }
        if is_wanted("audit") {
            audit::audit(&world, events).await;
        }
        if is_wanted("large") {
            doors::doors(
                &world,
                &large::item_id(20).0,
                &Vec::from_iter((0..RUNS).map(|run| large::item_id(run * 10 + 1).0)),
            )
            .await;
            println!("after all that: {:.0} MB", world.own_megabytes("Pss"));
        }
    }
}

fn peak_mb(pid: u32) -> Option<u64> {
    Some(procfs::process::Process::new(pid as i32).ok()?.status().ok()?.vmhwm? / 1024)
}

/// A command's seconds, and the most memory that it was seen to have.
async fn timed(world: &World, arguments: &[&str]) -> (f64, u64) {
    let (started, mut peak) = (Instant::now(), 0);
    let mut child = world.command(arguments).stdout(std::process::Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak = child.id().and_then(peak_mb).unwrap_or(peak);
        tokio::time::sleep((started.elapsed() / 100).min(Duration::from_millis(50))).await;
    }
    assert!(child.wait().await.unwrap().success(), "{arguments:?}");
    (started.elapsed().as_secs_f64(), peak)
}

/// A word's frequency falls with its rank, as in real text.
fn words(seed: u32, count: usize) -> String {
    let mut random = StdRng::seed_from_u64(seed.into());
    let word = |rank: u32| rank.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>() + "x";
    Vec::from_iter((0..count).map(|_| word(50_000_f64.powf(random.random()) as u32))).join(" ")
}

/// Adds modules of about 4 KB each, with names that repeat as they do in real code.
fn fill(repository: &Repository, files: usize) {
    for file in 0..files {
        let function = |n: usize| {
            let (name, other) = ((file * 31 + n * 7) % 9973, (file * 17 + n) % 7919);
            format!(
                "def handle_{name}(order, customer):\n    \"\"\"Prices order {other} for its country.\"\"\"\n    return total_{other}(order) + {n}\n\n"
            )
        };
        repository
            .write(&format!("app/part_{}/module_{file}.py", file % 100), (0..35).map(function).collect::<String>());
    }
    repository.commit(&[]);
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    println!(
        "{what}: median {} ms, slowest {} ms, of {}",
        times[times.len() / 2].as_millis(),
        times[times.len() - 1].as_millis(),
        times.len()
    );
}
