use chrono::TimeDelta;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Event, Money, Record, Stream, Time};

const START: Time = Time::UNIX_EPOCH;
const WANTED: Allowance = Allowance { spend: Money(i64::MAX), seconds: 1500, tool_calls: 300 };
const CAPS: Caps = Caps { job: Money(3_000_000), day: Money(50_000_000) };

fn record(event: impl Into<Event>) -> Record {
    let (actor, trace) = Default::default();
    Record {
        position: 1,
        stream: Stream(String::new()),
        version: 1,
        time: START,
        actor,
        cause: None,
        trace,
        event: event.into(),
    }
}

fn job(spent_before: Money) -> Job {
    Job::requested(&record(JobRequested { task: Task::Fix, spent_before, attended: false })).unwrap()
}

fn pause(job: &mut Job, pause: Pause, used: Allowance) {
    let (models, fallbacks, draws) = Default::default();
    let outcome = Outcome::Paused(pause);
    job.fold(&record(AttemptEnded {
        outcome,
        used,
        models,
        fallbacks,
        output: None,
        detail: None,
        transcript: None,
        draws,
    }));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn however_attempts_end_they_stay_under_the_cap_together(
        spent_before in 0_i64..3_000_000,
        percents_used in proptest::collection::vec(0_i64..=100, 1..20),
    ) {
        let mut job = job(Money(spent_before));
        for percent in percents_used {
            let Ok(allowance) = job.allowance(WANTED, CAPS) else { break };
            pause(&mut job, Pause::Interrupted, Allowance { spend: Money(allowance.spend.0 * percent / 100), ..Allowance::default() });
            prop_assert!(Money(spent_before) + job.used.spend <= CAPS.job);
        }
    }
}

#[test]
fn a_lost_attempt_leaves_the_rest_of_each_limit_and_three_end_the_job() {
    let mut job = job(Money::ZERO);
    let first = job.allowance(WANTED, CAPS).unwrap();
    pause(&mut job, Pause::Lost, Allowance { seconds: 500, tool_calls: 100, ..first });
    assert_eq!(job.next(START), Next::Attempt);
    assert_eq!(job.allowance(WANTED, CAPS), Ok(Allowance { spend: Money(1_500_000), seconds: 1000, tool_calls: 200 }));

    pause(&mut job, Pause::Lost, Allowance { seconds: 1000, ..Allowance::default() });
    assert_eq!(job.allowance(WANTED, CAPS), Err(Failure::Timeout));
    pause(&mut job, Pause::Lost, Allowance::default());
    assert_eq!(job.next(START), Next::Abandon(JobAbandoned { failure: Failure::Crashes, detail: None }));
}

#[test]
fn rate_limits_are_waited_out_for_ever_and_an_outage_is_not() {
    let mut job = job(Money::ZERO);
    let (limited, later) = (Pause::RateLimited { seconds: Some(30) }, START + TimeDelta::seconds(30));
    for _ in 0..100 {
        pause(&mut job, limited, Allowance::default());
        assert_eq!(job.next(START), Next::Wait(JobWaiting { reason: Wait::Provider(limited), until: later }));
        assert_eq!(job.next(later), Next::Attempt);
    }
    for _ in 0..5 {
        pause(&mut job, Pause::ModelUnavailable, Allowance::default());
        assert!(matches!(job.next(START), Next::Wait(_)));
    }
    pause(&mut job, Pause::ModelUnavailable, Allowance::default());
    assert!(matches!(job.next(START), Next::Abandon(_)));
}
