//! One supervised process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use roost_runtime::Stop;
use tokio::process::Command;
use tokio::task::JoinHandle;

use crate::DataFolder;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// A process that ends sooner than this has failed to start.
const SETTLED_AFTER: Duration = Duration::from_secs(5);
const FAILED_STARTS_TO_GIVE_UP: u32 = 6;

pub enum Output {
    Stderr,
    /// `logs/NAME.log`, begun anew at each start of the instance.
    File,
}

pub struct Child {
    name: String,
    log: Option<PathBuf>,
    failed_starts: Arc<AtomicU32>,
    stop: Stop,
    keeper: JoinHandle<()>,
}

impl Child {
    /// `own_pid_file` is for a server that may run under a wrapper, which would not pass a signal on.
    pub fn start(
        name: &str,
        data: &DataFolder,
        output: Output,
        mut command: Command,
        own_pid_file: Option<PathBuf>,
    ) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let log = matches!(output, Output::File).then(|| data.path().join(format!("logs/{name}.log")));
        if let Some(log) = &log {
            command.stderr(File::create(log)?);
        }
        let keeper = Keeper {
            name: name.into(),
            pid_file: data.path().join(format!("run/{name}.pid")),
            own_pid_file,
            failed_starts: Arc::default(),
            stop: Stop::new(),
        };
        let (failed_starts, stop) = (keeper.failed_starts.clone(), keeper.stop.clone());
        Ok(Self { name: name.into(), log, failed_starts, stop, keeper: tokio::spawn(keeper.keep_running(command)) })
    }

    /// Present if it keeps failing to start.
    pub fn complaint(&self) -> Option<String> {
        (self.failed_starts.load(Ordering::Relaxed) >= FAILED_STARTS_TO_GIVE_UP).then(|| {
            let log = self.log.as_ref().and_then(|log| fs::read_to_string(log).ok()).unwrap_or_default();
            let last_words = log.lines().rev().find(|line| line.contains("FATAL")).or(log.lines().last());
            format!("{} cannot start: {}", self.name, last_words.unwrap_or("see above").trim_start_matches("roost: "))
        })
    }

    pub fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    pub async fn stopped(self) {
        let _ = self.keeper.await;
    }
}

struct Keeper {
    name: String,
    pid_file: PathBuf,
    own_pid_file: Option<PathBuf>,
    failed_starts: Arc<AtomicU32>,
    stop: Stop,
}

impl Keeper {
    async fn keep_running(self, mut command: Command) {
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            let Err(ending) = self.run_once(&mut command).await else { break };
            let failures =
                if started.elapsed() < SETTLED_AFTER { self.failed_starts.load(Ordering::Relaxed) + 1 } else { 0 };
            self.failed_starts.store(failures, Ordering::Relaxed);
            tracing::warn!("{} ended ({ending:#}): starting it again", self.name);
            self.stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(50 << failures.min(7)))).await;
        }
        let _ = fs::remove_file(&self.pid_file);
    }

    /// `Ok` if it was asked to stop.
    async fn run_once(&self, command: &mut Command) -> Result<()> {
        let mut process = command.spawn()?;
        let pid = process.id().context("it has no id")?;
        let _ = fs::write(&self.pid_file, format!("{pid}\n"));
        if let Some(status) = self.stop.run_until_cancelled(process.wait()).await {
            anyhow::bail!("{}", status?);
        }
        let own_pid = || fs::read_to_string(self.own_pid_file.as_ref()?).ok()?.lines().next()?.parse().ok();
        // The file may be left from a crash, with a number that is now someone else's.
        let is_ours = |other: &i32| {
            nix::unistd::getpgid(Some(Pid::from_raw(*other))).is_ok_and(|group| group.as_raw() == pid as i32)
        };
        let _ = kill(Pid::from_raw(own_pid().filter(is_ours).unwrap_or(pid as i32)), Signal::SIGINT);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, process.wait()).await;
        Ok(())
    }
}
