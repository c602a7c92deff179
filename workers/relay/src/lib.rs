//! Carries the log to the bus, fires timers and cron slots, and sweeps for lost and failing work.

mod clock;
mod publish;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use roost_bus::Bus;
use roost_config::Config;
use roost_log::Log;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use clock::turn as keep_time;

const POLL: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_millis(50);
/// Ends the wait on a connection that has died without a word.
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub async fn run(log: Log, bus: Bus, config: Arc<Config>) {
    let (appended, has_work) = (watch::Sender::new(()), watch::Sender::new(()));
    let (mut publisher, mut new_work) = (publish::Publisher::new(log.clone(), bus), has_work.subscribe());
    let (clock_log, mut new_events) = (log.clone(), appended.subscribe());
    // As tasks, they share a thread with the connections that they use.
    let mut tasks = JoinSet::new();
    tasks.spawn(async move { listen(&log, &appended, &has_work).await });
    tasks.spawn(async move {
        loop {
            take_turn("publish", publisher.turn(), &mut new_work).await;
        }
    });
    tasks.spawn(async move {
        take_turn(
            "request the checks of the bases",
            clock::request_environment_checks(&clock_log, &config),
            &mut new_events,
        )
        .await;
        loop {
            // Rests, so that under load the read models take many events at a time.
            let turn = async {
                keep_time(&clock_log, &config).await?;
                tokio::time::sleep(REST).await;
                Ok(())
            };
            take_turn("keep time", turn, &mut new_events).await;
        }
    });
    tasks.join_all().await;
}

async fn listen(log: &Log, appended: &watch::Sender<()>, has_work: &watch::Sender<()>) {
    loop {
        if let Ok(mut watch) = log.watch().await {
            while let Ok(opened_work) = watch.next_append().await {
                has_work.send_if_modified(|()| opened_work);
                appended.send_replace(());
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Returns when there is news for the next one.
async fn take_turn(what: &str, turn: impl Future<Output = Result<()>>, news: &mut watch::Receiver<()>) {
    if let Err(error) = tokio::time::timeout(TIME_LIMIT, turn).await.context("Postgres does not answer").flatten() {
        tracing::warn!("the relay cannot {what}: {error:#}");
        tokio::time::sleep(POLL).await;
    }
    let _ = tokio::time::timeout(POLL, news.changed()).await;
}
