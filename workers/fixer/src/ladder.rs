//! Which way a try runs: the cheapest first, and a step up after a failure or where money is at stake.

use roost_config::Config;
use roost_events::item::{FixMode, Order};
use roost_events::job::{Model, Rung, StepUp};
use roost_proof::pattern;

pub struct Ladder<'a> {
    config: &'a Config,
    project: &'a str,
    rungs: Vec<FixMode>,
    pub command: Option<String>,
}

pub fn touches_money(text: &str) -> bool {
    pattern!(r"(?i)billing|payment|payout|invoic|refund|checkout|subscription|stripe|paypal|ledger|pric(e|ing)|currenc|(^|[^a-z])(tax(es)?|vat|charges?|money)([^a-z]|$)").is_match(text)
}

impl<'a> Ladder<'a> {
    pub fn of(config: &'a Config, project: &'a str, order: Option<&Order>) -> Self {
        let ordered_command = order.and_then(|order| order.agent_command.clone());
        let is_local =
            config.route(project, &["fixer"]).first().is_some_and(|model| config.models[&model.provider].is_local());
        let rungs = match order.and_then(|order| order.mode) {
            _ if ordered_command.is_some() => vec![FixMode::Command],
            Some(mode) => vec![mode],
            None if !config.fixer.ladder.is_empty() => config.fixer.ladder.clone(),
            None if config.fixer.agent_command.is_some() => vec![FixMode::Command],
            // Many local models cannot call tools at all.
            None if is_local => vec![FixMode::OneShot],
            None => vec![FixMode::OneShot, FixMode::ToolLoop],
        };
        Self { config, project, rungs, command: ordered_command.or(config.fixer.agent_command.clone()) }
    }

    /// Only a command may do without a model.
    pub fn lacks_model(&self) -> bool {
        self.rungs
            .iter()
            .any(|mode| if *mode == FixMode::Command { self.command.is_none() } else { self.route(*mode).is_empty() })
    }

    pub fn rung(&self, failed_tries: usize, touches_money: bool) -> Rung {
        let mode = self.rungs[failed_tries.min(self.rungs.len() - 1)];
        if mode == FixMode::OneShot && touches_money {
            let agent = self.rungs.iter().copied().find(|mode| *mode != FixMode::OneShot);
            return Rung { mode: agent.unwrap_or(FixMode::ToolLoop), stepped_up: Some(StepUp::Money) };
        }
        Rung { mode, stepped_up: (mode != self.rungs[0]).then_some(StepUp::FailedTry) }
    }

    pub fn route(&self, mode: FixMode) -> Vec<Model> {
        self.config.route(self.project, if mode == FixMode::OneShot { &["one_shot", "fixer"] } else { &["fixer"] })
    }
}
