//! A conversation in no vendor's form, so that a route can change vendor midway.

use roost_events::job::{Model, Prompt};
use serde_json::Value;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: Value,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A string if the model wrote arguments that are no JSON.
    pub arguments: Value,
}

pub struct ToolResult {
    pub id: String,
    pub output: Result<String, String>,
}

pub(crate) enum Turn {
    User(String),
    Assistant(Reply),
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    /// Anthropic wants its own blocks back unchanged, thinking included. With the provider that they came from.
    pub blocks: Option<(String, Value)>,
}

impl Reply {
    pub fn whole_text(self) -> Result<String, String> {
        if self.ending == Ending::CutOff {
            Err("it was cut off at the output limit, so be brief".into())
        } else {
            Ok(self.text)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Complete,
    CutOff,
    Refused,
}

pub(crate) struct Request<'a> {
    pub model: &'a Model,
    pub prompt: &'a Prompt,
    pub turns: &'a [Turn],
    pub tools: &'a [Tool],
    pub schema: Option<&'a Value>,
}

/// Vendors refuse schema keywords that they cannot enforce. The answer is checked against the whole schema anyway.
pub(crate) fn schema_without(schema: &Value, keywords: &[&str]) -> Value {
    let Ok(mut schema) = schemars::Schema::try_from(schema.clone()) else { return schema.clone() };
    let mut strip = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        for keyword in ["$schema", "title", "format"].iter().chain(keywords) {
            schema.remove(*keyword);
        }
    });
    schemars::transform::Transform::transform(&mut strip, &mut schema);
    schema.into()
}
