//! The fetch and apply stages. They own receipts, budgets and schedules, and leave the rest to a [`Feature`].

mod apply;
mod budget;
mod environment;
mod feature;
mod fetch;
mod mirror;
mod offer;
mod repository;
mod routine;
mod signals;
mod taught;

use anyhow::{Context as _, Result};
use roost_config::Config;
use roost_events::job::Task;
use roost_events::{Record, Role};
use roost_log::{Commit, Log, Owed, Verdict};
use roost_runtime::{Handled, Slot, Turn, Worker, trace};

pub use feature::{Failed, Feature, Hold, Plan, object_schema, unless_forge_fails};
pub use mirror::{Age, mirror};
pub use offer::Offer;
pub use routine::Routine;

/// Ends the wait on a connection that has died without a word. A first clone of a large repository fits in it.
const TIME_LIMIT: std::time::Duration = std::time::Duration::from_secs(3600);

/// What a feature's halves may use.
#[derive(Clone)]
pub struct Context {
    pub role: Role,
    pub log: Log,
    pub config: std::sync::Arc<Config>,
    /// A folder for what can be made again.
    pub cache: std::path::PathBuf,
}

pub struct Stage {
    role: Role,
    context: Context,
    features: Vec<Box<dyn Feature>>,
    routines: Vec<Box<dyn Routine>>,
}

impl Stage {
    /// The context's role is fetch or apply.
    pub async fn start(
        context: Context,
        features: Vec<Box<dyn Feature>>,
        routines: Vec<Box<dyn Routine>>,
    ) -> Result<Self> {
        let stage = Self { role: context.role, context, features, routines };
        if stage.role == Role::Fetch {
            stage.announce_configuration().await?;
        }
        Ok(stage)
    }

    fn routine(&self, task: Task) -> Result<&dyn Routine> {
        let routine = self.routines.iter().find(|routine| routine.handles(task));
        routine.map(Box::as_ref).with_context(|| format!("no routine handles {task:?}"))
    }

    async fn react(&self, record: &Record, commit: &mut Commit) -> Result<()> {
        for routine in &self.routines {
            routine.react(&self.context, record, commit).await?;
        }
        Ok(())
    }

    fn feature(&self, task: Task) -> Result<&dyn Feature> {
        let feature = self.features.iter().find(|feature| feature.handles(task));
        feature.map(Box::as_ref).with_context(|| format!("no feature handles {task:?}"))
    }

    fn receipt(&self, record: &Record) -> Commit {
        Commit::new(self.role, trace::current()).receipt_for(record.position)
    }

    async fn decide(&self, mut owed: Owed, slot: &mut Slot) -> Result<()> {
        loop {
            let verdict =
                if self.role == Role::Fetch { self.fetch(&owed, slot).await? } else { self.apply(&owed, slot).await? };
            if verdict != Verdict::Conflict {
                return Ok(());
            }
            let Some(anew) = self.context.log.owed(self.role, owed.record.position).await? else { return Ok(()) };
            owed = anew;
        }
    }
}

#[async_trait::async_trait]
impl Worker for Stage {
    async fn handle(&self, mut turn: Turn) -> Result<Handled> {
        let (log, position) = (&self.context.log, turn.message.position);
        // An event that cannot be read is failing work like any other.
        let Some(owed) = log.owed(self.role, position).await.transpose() else { return Ok(Handled::Done) };
        if turn.redelivered {
            log.count_redelivery(position).await?;
        }
        let deciding = async { self.decide(owed?, &mut turn.slot).await };
        if let Err(error) = tokio::time::timeout(TIME_LIMIT, deciding).await.context("it took over an hour").flatten() {
            log.note_error(position, &format!("{error:#}")).await?;
            return Err(error);
        }
        Ok(Handled::Done)
    }
}
