//! Timers, cron slots and rounds. Each fires under a key or a version, so any number of relays fire it once.

use anyhow::Result;
use roost_config::Config;
use roost_events::job::JobWoken;
use roost_events::letter::LetterDue;
use roost_events::paper::PaperDue;
use roost_events::system::{Round, ScheduleFired, Scheduled};
use roost_events::{Event, JobId, Role, Stream};
use roost_log::{Commit, Log};

pub async fn turn(log: &Log, config: &Config) -> Result<()> {
    fire_slots(log, config).await?;
    start_rounds(log, config, |_| false).await?;
    log.catch_up().await?;
    for (letter, version) in log.due_letters().await? {
        let mut commit = Commit::new(Role::Relay, String::new());
        commit.expect(Stream::letter(&letter), version);
        commit.push(Stream::letter(&letter), LetterDue {});
        log.append(commit).await?;
    }
    for timer in log.due_timers(500).await? {
        let stream = Stream::job(JobId(timer.job));
        let mut commit = Commit::new(Role::Relay, timer.trace);
        commit.expect(stream.clone(), timer.version);
        commit.push(stream, JobWoken {});
        log.append(commit).await?;
    }
    Ok(())
}

/// Only the latest slot fires, so downtime is made up for once.
async fn fire_slots(log: &Log, config: &Config) -> Result<()> {
    let (now, mut due) = (chrono::Utc::now(), Vec::new());
    for project in config.projects.keys() {
        for &name in Scheduled::ALL {
            let slot = config.schedule(project, name).and_then(|schedule| schedule.last_slot(now));
            due.extend(
                slot.map(|slot| (Stream::schedule(name, project), slot, Event::from(ScheduleFired { name, slot }))),
            );
        }
        for genre in config.genres_in(project) {
            let slot = config.schedule(project, genre).and_then(|schedule| schedule.last_slot(now));
            let event = |slot| PaperDue { genre, project: project.clone(), slot }.into();
            due.extend(slot.map(|slot| (Stream::papers_due(genre, project), slot, event(slot))));
        }
    }
    // A slot from before the instance's first event is none that it has missed.
    let streams: Vec<_> = due.iter().map(|(stream, ..)| stream.clone()).collect();
    let (lasts, first) = tokio::try_join!(log.last_of_each(&streams), log.events_after(0, 1))?;
    let Some(first) = first.first() else { return Ok(()) };
    for (stream, slot, event) in due {
        let fired = match lasts.iter().find(|last| last.stream == stream).map(|last| &last.event) {
            Some(Event::ScheduleFired(ScheduleFired { slot, .. }) | Event::PaperDue(PaperDue { slot, .. })) => *slot,
            _ => first.time,
        };
        if fired < slot {
            let mut commit =
                Commit::new(Role::Relay, String::new()).keyed(format!("cron/{}/{}", stream.0, slot.timestamp()));
            commit.push(stream, event);
            log.append(commit).await?;
        }
    }
    Ok(())
}

/// Makes each project's check of its base due, because the host or the configuration may have changed.
pub async fn request_environment_checks(log: &Log, config: &Config) -> Result<()> {
    start_rounds(log, config, |round| matches!(round, Round::Environment(_))).await
}

/// A round that has yet to be done is not asked for again.
async fn start_rounds(log: &Log, config: &Config, ignores_interval: fn(&Round) -> bool) -> Result<()> {
    let rounds = config.rounds();
    let streams: Vec<_> = rounds.iter().map(|(round, _)| Stream::due(round)).collect();
    let lasts = if streams.is_empty() { Vec::new() } else { log.last_of_each(&streams).await? };
    for ((round, every), stream) in rounds.into_iter().zip(streams) {
        let last = lasts.iter().find(|last| last.stream == stream);
        let is_due = match last {
            Some(last) => {
                (ignores_interval(&round) || last.time + every <= chrono::Utc::now())
                    && log.owed(round.stage(), last.position).await?.is_none()
            }
            None => true,
        };
        if is_due {
            let mut commit = Commit::new(Role::Relay, String::new());
            commit.expect(stream, last.map_or(0, |last| last.version));
            commit.round_due(round);
            log.append(commit).await?;
        }
    }
    Ok(())
}
