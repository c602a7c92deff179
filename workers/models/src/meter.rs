//! Holds an attempt to its allowance: each request's worst case is reserved before it is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use roost_events::Money;
use roost_events::job::{Counter, Failure, Fallback, Halt, Model, ModelUse, Tokens};

/// A lower output limit than this would buy only a useless answer.
const MIN_OUTPUT_TOKENS: u64 = 256;

#[derive(Clone)]
pub struct Meter(Arc<Mutex<Metered>>);

/// The record of an attempt's model requests.
#[derive(Clone, Debug, Default)]
pub struct Metered {
    left: Money,
    is_closed: bool,
    requests: u64,
    /// By request number, each at its worst case.
    under_way: BTreeMap<u64, ModelUse>,
    pub models: Vec<ModelUse>,
    pub fallbacks: Vec<Fallback>,
    pub transcript: String,
}

impl Meter {
    pub fn new(allowance: Money) -> Self {
        Self(Arc::new(Mutex::new(Metered { left: allowance, ..Metered::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Metered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses further requests. Those that are still under way are charged at their worst case.
    pub fn close(&self) -> Metered {
        let mut metered = self.lock();
        metered.is_closed = true;
        let mut reading = metered.clone();
        for charge in std::mem::take(&mut reading.under_way).into_values() {
            reading.add(charge);
        }
        reading
    }

    pub fn note(&self, speaker: &str, text: &str) {
        self.lock().transcript += &format!("## {speaker}\n{text}\n\n");
    }

    pub(crate) fn announce_fallback(&self, from: &Model, to: &Model, status: Option<u16>) {
        tracing::warn!("falling back from {} to {}", from.name, to.name);
        self.lock().fallbacks.push(Fallback { from: from.name.clone(), to: to.name.clone(), status });
    }

    /// Lowers the output limit to what the allowance still covers. `prompt_tokens` must be an upper bound.
    pub(crate) fn reserve(&self, model: &Model, prompt_tokens: u64, wanted_output: u64) -> Result<Reservation, Halt> {
        let mut metered = self.lock();
        let for_output = metered.left - model.price.worst_case(prompt_tokens, 1);
        let affordable =
            if model.price.output > 0.0 { (for_output.0 as f64 / model.price.output) as u64 } else { u64::MAX };
        let output_tokens = wanted_output.min(affordable);
        let held = model.price.worst_case(prompt_tokens, output_tokens);
        if metered.is_closed
            || held > metered.left.max(Money::ZERO)
            || output_tokens < wanted_output.min(MIN_OUTPUT_TOKENS)
        {
            let left = metered.left;
            return Err(Halt::failed(
                Failure::SpendCap,
                format!("The {left} left to this attempt does not cover a request to {}.", model.name),
            ));
        }
        metered.left = metered.left - held;
        metered.requests += 1;
        let (number, charge) = (
            metered.requests,
            ModelUse {
                model: model.name.clone(),
                requests: 1,
                tokens: Tokens::default(),
                cost: held,
                assumed: held,
                key: model.key.as_deref().map(Counter::hash),
            },
        );
        metered.under_way.insert(number, charge.clone());
        Ok(Reservation { meter: self.clone(), number, price: model.price, output_tokens, charge: Some(charge) })
    }
}

impl Metered {
    fn add(&mut self, charge: ModelUse) {
        self.left = self.left - charge.cost;
        match self.models.iter_mut().find(|used| used.model == charge.model && used.key == charge.key) {
            Some(used) => {
                used.requests += 1;
                used.tokens = used.tokens.plus(charge.tokens);
                (used.cost, used.assumed) = (used.cost + charge.cost, used.assumed + charge.assumed);
            }
            None => self.models.push(charge),
        }
    }
}

/// Charged in full when dropped, unless it was settled or refunded: a request that was cut off may still be billed.
pub(crate) struct Reservation {
    meter: Meter,
    number: u64,
    price: roost_events::job::Price,
    pub output_tokens: u64,
    charge: Option<ModelUse>,
}

impl Reservation {
    pub fn settle(mut self, answered_by: Option<&str>, tokens: Option<Tokens>) {
        let Some(charge) = &mut self.charge else { return };
        if let Some(name) = answered_by {
            charge.model = name.into();
        }
        if let Some(tokens) = tokens {
            (charge.tokens, charge.cost, charge.assumed) = (tokens, self.price.of(tokens), Money::ZERO);
        }
    }

    /// For a request that is known to have cost nothing.
    pub fn refund(mut self) {
        self.charge = None;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut metered = self.meter.lock();
        let held = metered.under_way.remove(&self.number).map_or(Money::ZERO, |worst_case| worst_case.cost);
        metered.left = metered.left + held;
        if let Some(charge) = self.charge.take() {
            metered.add(charge);
        }
    }
}
