//! The instance as a whole: its log, its schedules, and work that needs an operator.

use std::collections::BTreeSet;

use roost_events::StoredEvent;
use roost_events::job::Counter;
use roost_events::paper::{Genre, PaperDue};
use roost_events::system::{Ask, RoundDue, ScheduleFired, Scheduled, WorkResumed};
use roost_events::{Event, Money, Position, Record, Role, Stream};
use roost_log::Replayed;

use crate::wire::*;
use crate::{Answer, Call, Raw, missing};

const FAILING_SHOWN: i64 = 200;

pub async fn read_log(call: &Call, page: Page) -> Answer<Vec<LoggedEvent>> {
    let shown = |stored: StoredEvent| {
        let StoredEvent { position, time, stream, version, kind, schema, actor, cause, trace, hash, payload } = stored;
        let payload = roost_events::unpack(&payload).unwrap_or_default();
        LoggedEvent {
            position,
            time,
            stream,
            version,
            kind,
            schema,
            actor,
            cause,
            trace,
            hash: hex::encode(hash),
            payload,
        }
    };
    Ok(call.log.events_after(page.after, PAGE).await?.into_iter().map(shown).collect())
}

/// What came in with an event, or the transcript of the attempt that it ended.
pub async fn read_body(call: &Call, At { position }: At) -> Answer<Raw> {
    let blob = match call.record(position).await?.event {
        Event::DeliverySetAside(delivery) => Some(delivery.body),
        Event::DeliveryDeferred(delivery) => Some(delivery.body),
        Event::SignalReceived(signal) => Some(signal.body),
        Event::AttemptEnded(ended) => ended.transcript,
        _ => None,
    };
    let blob = blob.ok_or_else(|| missing(format!("event {position} has no body or transcript")))?;
    Ok(Raw(call.log.blob(&blob).await?))
}

pub async fn read_attachment(call: &Call, Attachment { position, number }: Attachment) -> Answer<Raw> {
    let blob = match call.record(position).await?.event {
        Event::SignalReceived(signal) => signal.attachments.get(number.wrapping_sub(1)).copied(),
        _ => None,
    };
    let blob = blob.ok_or_else(|| missing(format!("event {position} has no attachment {number}")))?;
    Ok(Raw(call.log.blob(&blob).await?))
}

impl Call {
    pub(crate) async fn record(&self, position: Position) -> Answer<Record> {
        if !(1..=self.log.head().await?).contains(&position) {
            return Err(missing(format!("there is no event {position}")));
        }
        Ok(self.log.record(position).await?)
    }
}

pub async fn replay(call: &Call, _: Nothing) -> Answer<Replayed> {
    Ok(call.log.replay().await?)
}

pub async fn trigger(call: &Call, Name { name }: Name) -> Answer<Triggered> {
    let (mut commit, slot) = (call.commit(), chrono::Utc::now());
    let mut jobs = Vec::<(String, Stream, Event)>::new();
    for project in call.config.projects.keys() {
        let held = Scheduled::ALL
            .iter()
            .map(|&name| (name.to_string(), Stream::schedule(name, project), ScheduleFired { name, slot }.into()));
        let paper = |genre: Genre| {
            (
                genre.to_string(),
                Stream::papers_due(genre, project),
                PaperDue { genre, project: project.clone(), slot }.into(),
            )
        };
        jobs.extend(held.chain(call.config.genres_in(project).into_iter().map(paper)));
    }
    jobs.extend(
        call.config
            .rounds()
            .into_iter()
            .map(|(round, _)| (round.job().into(), Stream::due(&round), RoundDue { round }.into())),
    );
    let known = BTreeSet::from_iter(jobs.iter().map(|(job, ..)| job.as_str()));
    if !known.contains(name.as_str()) {
        return Err(missing(format!("there is no job {name}: use one of {}", Vec::from_iter(known).join(", "))));
    }
    jobs.into_iter().filter(|(job, ..)| *job == name).for_each(|(_, stream, event)| commit.push(stream, event));
    call.log.append(commit).await?;
    Ok(Triggered { name, slot })
}

pub async fn retry(call: &Call, _: Nothing) -> Answer<WorkResumed> {
    let resumed = WorkResumed { positions: call.log.unpark().await? };
    if !resumed.positions.is_empty() {
        let mut commit = call.commit();
        commit.push(Stream::parked(), resumed.clone());
        call.log.append(commit).await?;
    }
    Ok(resumed)
}

pub async fn status(call: &Call, _: Nothing) -> Answer<Status> {
    let (log, today) = (&call.log, chrono::Utc::now().date_naive());
    let loads = log.loads().await?;
    log.catch_up().await?;
    let mut notices = Vec::new();
    for record in log.latest(&Stream::notices(), 20).await? {
        if let Event::NoticeRaised(notice) = record.event
            && !matches!(notice.asks, Some(Ask::Tasks(_) | Ask::Paper(_)))
            && record.time > chrono::Utc::now() - chrono::TimeDelta::days(1)
        {
            notices.push(log.text(Some(notice.text)).await?);
        }
    }
    let load = |stage| {
        let load = loads.iter().find(|load| load.stage == stage);
        let (open, running) = load.map_or((0, 0), |load| (load.open, load.running));
        StageLoad { stage, open, running, waiting_since: load.and_then(|load| load.waiting_since) }
    };
    let failing = log.failing_work(FAILING_SHOWN).await?.into_iter().map(|work| {
        let error = work.error.unwrap_or("its worker keeps dying".into());
        FailingWork { position: work.position, stage: work.stage, parked: work.parked, error }
    });
    Ok(Status {
        events: log.head().await?,
        pending: loads.iter().map(|load| load.open).sum(),
        stages: [Role::Fetch, Role::Agent, Role::Verify, Role::Apply].map(load).into(),
        spent_today_usd: Money(log.counter(Counter::Spend(today)).await?).dollars(),
        daily_cap_usd: call.config.caps().day.dollars(),
        fixes_today: log.counter(Counter::FixesStarted(today)).await?,
        fixers_running: log.counter(Counter::FixersRunning).await?,
        failing: failing.collect(),
        set_aside: call.set_aside().await?,
        sources: call.sources().await?,
        incidents: log.incidents().await?.into_iter().map(|(id, held)| Incident { id, held }).collect(),
        last_signals: log.last_signals().await?,
        notices,
        letters: call.letters_needing_a_look().await?,
        switched_off: call.switched_off().await?,
        environments: list_environment_checks(call).await?,
    })
}

async fn list_environment_checks(call: &Call) -> Answer<Vec<EnvironmentStatus>> {
    let mut statuses = Vec::new();
    for project in call.config.projects.keys() {
        // The last event may be the request of the next check.
        let checks =
            call.log.latest(&Stream::environment_checks(project), 2).await?.into_iter().filter_map(
                |record| match record.event {
                    Event::EnvironmentChecked(checked) => Some((record.time, checked)),
                    _ => None,
                },
            );
        if let Some((checked_at, checked)) = checks.max_by_key(|(time, _)| *time) {
            let report = call.log.text(Some(checked.report)).await?;
            let (summary, detail) = report.split_once('\n').unwrap_or((&report, ""));
            statuses.push(EnvironmentStatus {
                project: project.clone(),
                ok: checked.is_ok,
                checked_at,
                summary: summary.into(),
                detail: detail.into(),
            });
        }
    }
    Ok(statuses)
}
