//! What an operator's monitoring is told.

use std::time::Duration;

use anyhow::Result;
use roost_events::item::State;
use roost_events::job::Counter;
use roost_events::letter::LetterState;
use roost_events::{Money, Role, Time};
use roost_log::Load;
use roost_runtime::{Gauge, trace};
use strum::VariantArray;

use crate::Instance;

const RECORD_EVERY: Duration = Duration::from_secs(15);

impl Instance {
    /// They are of the whole instance, so every replica of `web` gives the same.
    pub async fn gauges(&self) -> Result<Vec<Gauge>> {
        let (log, now) = (&self.log, chrono::Utc::now());
        log.catch_up().await?;
        let (loads, (items, letters)) = (log.loads().await?, log.count_states().await?);
        let age = |time: Option<Time>| time.map_or(0, |time| (now - time).num_seconds().max(0));
        let by_stage = |name, about, of: &dyn Fn(&Load) -> i64| {
            let value = |stage| loads.iter().find(|load| load.stage == stage).map_or(0, of) as f64;
            Gauge {
                name,
                about,
                label: "stage",
                values: Role::STAGES.map(|stage| (stage.to_string(), value(stage))).into(),
            }
        };
        let spent = Money(log.counter(Counter::Spend(now.date_naive())).await?);
        Ok(vec![
            Gauge::single("roost_events", "Events in the log.", log.head().await? as f64),
            by_stage("roost_work_open", "Events that a stage has yet to handle.", &|load| load.open),
            by_stage("roost_work_parked", "Those of them that wait for `roost retry`.", &|load| load.parked),
            by_stage(
                "roost_work_oldest_seconds",
                "The age of the oldest that is neither claimed nor parked.",
                &|load| age(load.waiting_since),
            ),
            Gauge::single(
                "roost_timer_overdue_seconds",
                "For how long the earliest timer has been due.",
                age(log.earliest_timer().await?) as f64,
            ),
            Gauge::single("roost_spend_dollars", "Spent and reserved on this UTC day.", spent.dollars()),
            Gauge::single("roost_spend_cap_dollars", "The day's cap.", self.config.caps().day.dollars()),
            by_state("roost_items", "Items.", State::VARIANTS, &items),
            by_state("roost_letters", "Letters.", LetterState::VARIANTS, &letters),
        ])
    }

    /// Never returns.
    pub async fn export_gauges(&self) {
        while trace::has_collector() {
            self.gauges().await.into_iter().flatten().for_each(Gauge::record);
            tokio::time::sleep(RECORD_EVERY).await;
        }
        std::future::pending().await
    }
}

/// With a zero for each state that nothing is in, or a collector would keep its last count.
fn by_state(name: &'static str, about: &'static str, all: &[impl ToString], counts: &[(String, i64)]) -> Gauge {
    let count = |state: String| {
        let count = counts.iter().find(|(counted, _)| *counted == state).map_or(0, |(_, count)| *count);
        (state, count as f64)
    };
    Gauge { name, about, label: "state", values: all.iter().map(ToString::to_string).map(count).collect() }
}
