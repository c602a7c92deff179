//! The commit that ends an attempt: its result, its receipt, and the settlement of its reservation.

use roost_events::job::{Allowance, AttemptEnded, AttemptResult, Failure, Outcome, Pause};
use roost_events::{Money, Stream, Time};
use roost_log::Commit;

use crate::Attempt;

impl Attempt {
    pub(crate) fn seconds_until(&self, time: Time) -> i64 {
        self.running.claim.map_or(0, |(_, claimed_at)| (time - claimed_at).num_seconds().max(0))
    }

    pub(crate) fn ended(&self, mut result: AttemptResult) -> Commit {
        let mut commit = self.commit().receipt_for(self.running.position);
        for used in &mut result.models {
            used.model = identifier(&used.model);
            used.cost = used.cost.max(Money::ZERO);
            used.assumed = used.assumed.clamp(Money::ZERO, used.cost);
        }
        for fallback in &mut result.fallbacks {
            (fallback.from, fallback.to) = (identifier(&fallback.from), identifier(&fallback.to));
        }
        let spend = result.models.iter().map(|used| used.cost).sum();
        let seconds = self.seconds_until(chrono::Utc::now()) as u32;
        let ended = AttemptEnded {
            outcome: result.outcome,
            used: Allowance { spend, seconds, tool_calls: result.tool_calls },
            draws: self.running.settle(spend, Some(&result.models)),
            models: result.models,
            fallbacks: result.fallbacks,
            output: result.output.map(|output| commit.value(&output)),
            detail: commit.text(&result.detail),
            transcript: commit.text(&result.transcript),
        };
        commit.push(Stream::job(self.job.id), ended);
        commit
    }

    pub(crate) fn unstarted(&self, detail: String) -> Commit {
        let (models, fallbacks, transcript) = Default::default();
        let outcome = Outcome::Failed(Failure::Environment);
        self.ended(AttemptResult { outcome, output: None, detail, models, fallbacks, tool_calls: 0, transcript })
    }

    pub(crate) fn lost(&self) -> Commit {
        let mut commit = self.commit().receipt_for(self.running.position);
        let spend = self.running.prepared.allowance.spend;
        let seconds = self.lease.seen_at.map_or(0, |seen_at| self.seconds_until(seen_at)) as u32;
        let ended = AttemptEnded {
            outcome: Outcome::Paused(Pause::Lost),
            used: Allowance { spend, seconds, tool_calls: self.lease.tool_calls as u32 },
            models: Vec::new(),
            fallbacks: Vec::new(),
            output: None,
            detail: None,
            transcript: None,
            draws: self.running.settle(spend, None),
        };
        commit.push(Stream::job(self.job.id), ended);
        commit
    }
}

/// A model's name comes from its provider, and events hold no free text.
fn identifier(name: &str) -> String {
    name.chars().filter(|letter| letter.is_ascii_alphanumeric() || "-_.:/".contains(*letter)).take(100).collect()
}
