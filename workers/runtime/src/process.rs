use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Stop, trace};

/// Faster than glibc's, and it hands the memory of a large snapshot back.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    /// For a role that mostly waits: waking a second thread would cost more than the work that it took over.
    One,
    EachCore,
}

/// Runs a program under the name `service`. An error becomes one line and exit code 2.
pub fn main(service: &str, threads: Threads, program: impl Future<Output = Result<ExitCode>>) -> ExitCode {
    // Further ones start late, and fill stderr if they cannot: during an exec, or at a sandbox's limit on processes.
    let _ = tikv_jemalloc_ctl::max_background_threads::write(1);
    let outcome = trace::start(service).and_then(|flush| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        if threads == Threads::One {
            builder.worker_threads(1);
        }
        let runtime = builder.enable_all().build()?;
        let outcome = runtime.block_on(program);
        drop(runtime);
        flush();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        // As in `roost log | head`.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match trace::is_json() {
            true => tracing::error!("{error:#}"),
            false => eprintln!("roost: {}", format!("{error:#}").replace(char::is_control, " ")),
        }
        ExitCode::from(2)
    })
}

/// Cancelled by SIGINT, SIGTERM or SIGHUP.
pub fn stop_signal() -> Result<Stop> {
    let stop = Stop::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
