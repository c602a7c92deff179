use anyhow::Result;
use roost_events::Event;
use roost_events::item::Item;
use roost_events::job::{Allowance, Draw, Failure, Job, Model, Output, Prompt, Rung, Spec, Task, Wait, Work};
use roost_events::system::Scheduled;
use roost_log::Commit;
use sha2::{Digest, Sha256};

use crate::Context;

/// A feature is a fetch half and an apply half. Either may run more than once for the same job.
#[async_trait::async_trait]
pub trait Feature: Send + Sync {
    fn handles(&self, task: Task) -> bool;

    /// The schedule that holds this task back, if it is the first of its sequence.
    fn schedule(&self, item: &Item, task: Task) -> Option<Scheduled>;

    /// Builds everything that one attempt needs.
    async fn fetch(&self, context: &Context, item: &Item, job: &Job) -> Result<Plan, Hold>;

    /// Turns a job's result, which is untrusted, into events of its item. Their blobs go in `commit`.
    async fn apply(
        &self,
        context: &Context,
        item: &Item,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<Vec<Event>>;

    /// Causes any outside effect that the item's recorded state calls for, and reports what it read back.
    async fn effect(&self, _context: &Context, _item: &Item, _commit: &mut Commit) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }
}

pub struct Plan {
    pub spec: Spec,
    pub prompt_version: Option<String>,
    pub rung: Option<Rung>,
    /// For all of the job's attempts together. The caps may grant less.
    pub wanted: Allowance,
    /// Limits beyond spend.
    pub draws: Vec<Draw>,
    /// Its inputs hold no text that an outsider could have written.
    pub trusted: bool,
}

impl Plan {
    pub fn new(spec: Spec, wanted: Allowance) -> Self {
        Self { spec, wanted, prompt_version: None, rung: None, draws: Vec::new(), trusted: false }
    }

    /// One answer, with what it and its repair could cost on each model of the route.
    pub fn answer(
        prompt: Prompt,
        ask: String,
        schema: serde_json::Value,
        route: Vec<Model>,
        version_of: &[&str],
    ) -> Self {
        // JSON's escapes can double a prompt's bytes.
        let bytes = (prompt.system.len() + prompt.dossier.len() + ask.len()) as u64 * 2;
        let worst_case =
            |model: &Model| model.price.worst_case(2 * (bytes + model.output_tokens), 2 * model.output_tokens);
        let wanted = Allowance { spend: route.iter().map(worst_case).sum(), seconds: 600, tool_calls: 0 };
        let spec = Spec { route, ..Spec::new(Work::Answer { prompt, ask, schema }, None) };
        Self { prompt_version: Self::version_of(version_of), ..Self::new(spec, wanted) }
    }

    /// For work whose length is not known. The caps bound it.
    pub fn all_it_may_spend(route: &[Model]) -> roost_events::Money {
        roost_events::Money(if route.iter().all(|model| model.price == Default::default()) { 0 } else { i64::MAX })
    }

    pub fn version_of(prompts: &[&str]) -> Option<String> {
        Some(hex::encode(&prompts.iter().fold(Sha256::new(), Digest::chain_update).finalize()[..6]))
    }
}

/// An object with all of these properties, and no other.
pub fn object_schema(properties: serde_json::Value) -> serde_json::Value {
    let required: Vec<_> = properties.as_object().into_iter().flatten().map(|(name, _)| name).collect();
    serde_json::json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false })
}

/// Why fetch has no plan.
pub enum Hold {
    Wait(Wait),
    /// The project cannot be worked on as it is. The text says what to do.
    Broken(String),
    /// The job needs a model, and the item can go on without the job.
    NoModel,
    /// Something newer has taken its place.
    Withdrawn,
    /// Our own failure, which is retried.
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Hold {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

/// A forge that is down, or a token that was revoked, may take longer to mend than retries last.
pub fn unless_forge_fails<T>(outcome: Result<T>) -> Result<T, Hold> {
    outcome.map_err(|error| match error.downcast_ref::<roost_services::Trouble>() {
        Some(trouble) => {
            tracing::warn!("a job waits: {trouble}");
            Hold::Wait(Wait::Forge)
        }
        None => Hold::Error(error),
    })
}

pub struct Failed {
    pub failure: Failure,
    pub detail: String,
}
