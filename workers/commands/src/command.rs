//! A command, and the one place that decides whether its caller may give it.

use bytes::Bytes;
use futures::future::BoxFuture;
use roost_events::people::{Grant, Rank};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Answer, COMMANDS, Call, Caller, forbidden, invalid, missing, proposals};

/// More would only fill an agent's context.
const TOOL_BYTES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Read,
    /// It stays inside the instance, and can be undone.
    Change,
    /// Destructive, outbound, or an approval. An agent can at most propose it.
    Weighty,
    /// About people and their credentials, or about what agents have proposed. No agent may, or it could widen its own rights.
    Personal,
}

pub struct Command {
    pub name: &'static str,
    pub about: &'static str,
    /// Below `/api`. A read is a GET, and any other a POST.
    pub path: &'static str,
    pub rank: Rank,
    pub effect: Effect,
    /// Of its input, and of its output unless that is bytes.
    pub schemas: fn(&mut SchemaGenerator) -> (Schema, Option<Schema>),
    pub(crate) check: fn(Input) -> Answer<Value>,
    pub(crate) carry_out: for<'a> fn(&'a Call, Value) -> BoxFuture<'a, Answer<Output>>,
}

pub enum Input {
    Json(Value),
    Query(String),
}

pub enum Output {
    Json(Value),
    Bytes(Bytes),
    /// Not carried out: a person has been asked.
    Proposed(Value),
}

/// Outside bytes, as they came.
pub struct Raw(pub Bytes);

impl Command {
    pub fn named(name: &str) -> Answer<&'static Self> {
        COMMANDS
            .iter()
            .find(|command| command.name == name)
            .ok_or_else(|| missing(format!("there is no command {name:.40}")))
    }

    /// The most that an agent can be granted, and what it gets unless its token says otherwise.
    pub fn grants(&self) -> (Grant, Grant) {
        match self.effect {
            Effect::Read => (Grant::Auto, Grant::Auto),
            Effect::Change => (Grant::Auto, Grant::Propose),
            Effect::Weighty => (Grant::Propose, Grant::Propose),
            Effect::Personal => (Grant::Deny, Grant::Deny),
        }
    }

    /// A read has nothing to propose: its answer would go to the person.
    pub fn may_be_granted(&self, grant: Grant) -> bool {
        grant >= self.grants().0 && !(self.effect == Effect::Read && grant == Grant::Propose)
    }

    pub fn grant_for(&self, caller: &Caller) -> Grant {
        let (most, usual) = self.grants();
        match &caller.grants {
            _ if caller.account.rank < self.rank => Grant::Deny,
            None => Grant::Auto,
            // A later release may count a command as weightier than it was when the token was made.
            Some(grants) => grants.get(self.name).map_or(usual, |granted| most.max(*granted)),
        }
    }

    pub async fn run(&self, call: &Call, input: Input) -> Answer<Output> {
        match self.grant_for(&call.caller) {
            Grant::Auto => (self.carry_out)(call, (self.check)(input)?).await,
            Grant::Propose => proposals::make(call, self, &(self.check)(input)?).await.map(Output::Proposed),
            Grant::Deny if call.caller.account.rank < self.rank => {
                Err(forbidden(format!("`{}` needs the role {}", self.name, self.rank)))
            }
            Grant::Deny => Err(forbidden(format!("this agent may not use `{}`", self.name))),
        }
    }
}

impl Call {
    /// As an agent's call, whatever the credential.
    pub async fn as_tool(&self, name: &str, input: Value) -> Answer<Value> {
        let call = Self { caller: self.caller.clone().into_agent(), ..self.clone() };
        Ok(match Command::named(name)?.run(&call, Input::Json(input)).await? {
            Output::Json(value) | Output::Proposed(value) => value,
            Output::Bytes(bytes) => String::from_utf8_lossy(&bytes[..bytes.len().min(TOOL_BYTES)]).into(),
        })
    }
}

impl Input {
    pub(crate) fn read<I: DeserializeOwned>(self) -> Answer<I> {
        match self {
            Self::Json(value) => serde_json::from_value(value).map_err(invalid),
            Self::Query(query) => serde_urlencoded::from_str(&query).map_err(invalid),
        }
    }
}

pub(crate) trait Outcome {
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
    fn into_output(self) -> Output;
}

impl<T: Serialize + JsonSchema> Outcome for T {
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }

    fn into_output(self) -> Output {
        Output::Json(serde_json::json!(self))
    }
}

impl Outcome for Raw {
    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }

    fn into_output(self) -> Output {
        Output::Bytes(self.0)
    }
}

/// This and the next take a command's function only for its types.
pub(crate) fn schemas_of<I: JsonSchema, O: Outcome>(
    _: impl AsyncFn(&Call, I) -> Answer<O>,
    generator: &mut SchemaGenerator,
) -> (Schema, Option<Schema>) {
    (I::json_schema(generator), O::schema(generator))
}

/// Without any field that the command would ignore, so that a proposal shows just what will be done.
pub(crate) fn checked<I: Serialize + DeserializeOwned, O>(
    _: impl AsyncFn(&Call, I) -> Answer<O>,
    input: Input,
) -> Answer<Value> {
    Ok(serde_json::json!(input.read::<I>()?))
}
