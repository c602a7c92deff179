use chrono::{Days, NaiveTime, TimeDelta};

use super::*;
use crate::{BlobRef, Event, JobId, Money, Position, Record, Stream, Time};

const MAX_LOST_ATTEMPTS: usize = 3;
/// Pauses after each failure to reach a model, about 40 minutes in all. An attended job takes only the first.
const OUTAGE_PAUSES: [i64; 5] = [2, 30, 120, 600, 1800];

/// A job's state, folded from its request and its own stream.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub owner: Stream,
    pub request: JobRequested,
    pub requested_at: Time,
    pub version: i64,
    pub attempts: u32,
    /// Summed over the attempts that have ended, which is how limits outlive a restart.
    pub used: Allowance,
    pub running: Option<Running>,
    pub last_spec: Option<BlobRef>,
    pub rung: Option<Rung>,
    /// Of its last attempt.
    pub trusted: bool,
    pauses: Vec<(Pause, Time)>,
    last_detail: Option<BlobRef>,
}

#[derive(Clone, Debug)]
pub struct Running {
    pub position: Position,
    pub prepared: JobPrepared,
    pub claim: Option<(u32, Time)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Caps {
    pub job: Money,
    pub day: Money,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Attempt,
    Wait(JobWaiting),
    Abandon(JobAbandoned),
}

impl Job {
    /// `None` if the record is no job request.
    pub fn requested(record: &Record) -> Option<Self> {
        let Event::JobRequested(request) = &record.event else { return None };
        Some(Self {
            id: JobId(record.position),
            owner: record.stream.clone(),
            request: request.clone(),
            requested_at: record.time,
            version: 0,
            attempts: 0,
            used: Allowance::default(),
            running: None,
            last_spec: None,
            rung: None,
            trusted: false,
            pauses: Vec::new(),
            last_detail: None,
        })
    }

    pub fn fold(&mut self, record: &Record) {
        self.version = record.version;
        match &record.event {
            Event::JobPrepared(prepared) => {
                self.attempts = prepared.attempt;
                (self.last_spec, self.rung, self.trusted) = (Some(prepared.spec), prepared.rung, prepared.trusted);
                self.running = Some(Running { position: record.position, prepared: prepared.clone(), claim: None });
            }
            Event::JobClaimed(claimed) => {
                if let Some(running) = &mut self.running {
                    running.claim = Some((claimed.claimant, record.time));
                }
            }
            Event::AttemptEnded(ended) => {
                self.running = None;
                self.last_detail = ended.detail;
                self.used = Allowance {
                    spend: self.used.spend + ended.used.spend,
                    seconds: self.used.seconds.saturating_add(ended.used.seconds),
                    tool_calls: self.used.tool_calls.saturating_add(ended.used.tool_calls),
                };
                if let Outcome::Paused(pause) = ended.outcome {
                    self.pauses.push((pause, record.time));
                }
            }
            _ => {}
        }
    }

    /// Whether the way that earlier attempts ended allows another now.
    pub fn next(&self, now: Time) -> Next {
        let Some(&(pause, paused_at)) = self.pauses.last() else { return Next::Attempt };
        let alike = |(other, _): &&(Pause, Time)| std::mem::discriminant(other) == std::mem::discriminant(&pause);
        let repeats = self.pauses.iter().filter(alike).count();
        let abandon = |failure| Next::Abandon(JobAbandoned { failure, detail: self.last_detail });
        let seconds = match pause {
            Pause::Lost if repeats >= MAX_LOST_ATTEMPTS => return abandon(Failure::Crashes),
            Pause::Lost | Pause::Interrupted => return Next::Attempt,
            Pause::RateLimited { seconds: Some(seconds) } => i64::from(seconds).clamp(1, 86_400),
            Pause::RateLimited { seconds: None } => 15 << repeats.min(8),
            Pause::ModelUnavailable => match OUTAGE_PAUSES.get(repeats - 1) {
                Some(&seconds) if repeats == 1 || !self.request.attended => seconds,
                _ => return abandon(Failure::ModelUnavailable),
            },
        };
        let until = paused_at + TimeDelta::seconds(seconds);
        if until > now { Next::Wait(JobWaiting { reason: Wait::Provider(pause), until }) } else { Next::Attempt }
    }

    /// What the next attempt may use, of `wanted` for the whole job.
    ///
    /// An attempt reserves at most half of either cap. A lost one is charged in full, and must leave something over.
    pub fn allowance(&self, wanted: Allowance, caps: Caps) -> Result<Allowance, Failure> {
        let left = caps.job - self.request.spent_before - self.used.spend;
        let allowance = Allowance {
            spend: wanted.spend.min(left).min(Money(caps.job.min(caps.day).0 / 2)).max(Money::ZERO),
            seconds: wanted.seconds.saturating_sub(self.used.seconds),
            tool_calls: wanted.tool_calls.saturating_sub(self.used.tool_calls),
        };
        if wanted.spend > Money::ZERO && allowance.spend == Money::ZERO {
            Err(Failure::SpendCap)
        } else if allowance.seconds == 0 {
            Err(Failure::Timeout)
        } else {
            Ok(allowance)
        }
    }
}

impl Running {
    /// Gives back what the attempt held and did not use. Spend settles on the day that it was reserved.
    /// Where nobody knows which models were used, each key is charged all of it.
    pub fn settle(&self, spent: Money, models: Option<&[ModelUse]>) -> Vec<Draw> {
        let spent_with = |key| {
            models
                .map_or(spent, |models| models.iter().filter(|used| used.key == Some(key)).map(|used| used.cost).sum())
        };
        let settle = |draw: &Draw| {
            let amount = match draw.counter {
                Counter::Spend(_) | Counter::SpendOn(..) | Counter::AgentSpend(..) => spent.0 - draw.amount,
                Counter::KeySpend(key, _) => spent_with(key).0 - draw.amount,
                Counter::FixersRunning | Counter::FixersInFile(_) | Counter::Sorting(_) => -draw.amount,
                _ => return None,
            };
            Some(Draw { counter: draw.counter, amount, limit: None })
        };
        self.prepared.draws.iter().filter_map(settle).collect()
    }
}

impl Draw {
    /// How to wait until this draw fits. Daily counters start afresh at midnight.
    pub fn wait_for_room(&self, now: Time) -> JobWaiting {
        let midnight = (now.date_naive() + Days::new(1)).and_time(NaiveTime::MIN).and_utc();
        let at_most = self.limit.unwrap_or(i64::MAX) - self.amount;
        JobWaiting { reason: Wait::Room { counter: self.counter, at_most }, until: midnight }
    }
}
