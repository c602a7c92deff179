//! Each member's brief, and the shape of its answer.

use roost_events::ItemId;
use roost_events::item::{Finding, LooksLike, Member, Reasoning, Size, Verdict};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value;

roost_config::prompts!("panel":
    SYSTEM = "system", AGGREGATOR = "aggregator", BUSINESS_VALUE = "business_value", STRATEGIC_FIT = "strategic_fit",
    ARCHITECT = "architect", UX = "ux", EFFORT = "effort", DEVILS_ADVOCATE = "devils_advocate", SYNTHESIZER = "synthesizer"
);

/// What all members are told, and then this one.
pub fn prompts(member: Member) -> [roost_config::BuiltIn; 2] {
    let own = match member {
        Member::Aggregator => AGGREGATOR,
        Member::BusinessValue => BUSINESS_VALUE,
        Member::StrategicFit => STRATEGIC_FIT,
        Member::Architect => ARCHITECT,
        Member::Ux => UX,
        Member::Effort => EFFORT,
        Member::DevilsAdvocate => DEVILS_ADVOCATE,
        Member::Synthesizer => SYNTHESIZER,
    };
    [SYSTEM, own]
}

/// Every field that any member gives. The reasoning comes first, so that it is written before the conclusion.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    reasoning: String,
    sources: Vec<String>,
    #[schemars(required)]
    looks_like: Option<LooksLike>,
    duplicate_of: Option<String>,
    #[schemars(required)]
    isolated: Option<bool>,
    #[schemars(required)]
    size: Option<Size>,
    #[schemars(required, range(min = 1, max = 10))]
    score: Option<u8>,
    #[schemars(required)]
    verdict: Option<Verdict>,
}

fn fields(member: Member) -> Vec<&'static str> {
    let own: &[&str] = match member {
        Member::Aggregator => &["looks_like", "duplicate_of"],
        Member::Architect => &["isolated", "score"],
        Member::Effort => &["size", "score"],
        Member::Synthesizer => &["verdict"],
        _ => &["score"],
    };
    [&["reasoning", "sources"], own].concat()
}

/// Some servers enforce a schema without showing it to the model.
pub fn closing_line(member: Member) -> String {
    format!("Answer with these fields: {}. Leave any other null.", fields(member).join(", "))
}

fn properties() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Answer>().to_value()["properties"].take()
}

pub fn schema(member: Member) -> Value {
    let all = properties();
    roost_stages::object_schema(fields(member).into_iter().map(|field| (field, all[field].clone())).collect())
}

/// Takes any member's answer.
pub fn shared_schema() -> Value {
    let mut all = properties();
    for field in ["looks_like", "isolated", "size", "score", "verdict"] {
        all[field] = serde_json::json!({ "anyOf": [all[field], { "type": "null" }] });
    }
    roost_stages::object_schema(all)
}

/// The agent stage has checked the schema, but is not trusted to have.
pub fn read(member: Member, answer: Value) -> Option<(Finding, Reasoning)> {
    let answer: Answer = serde_json::from_value(answer).ok()?;
    let finding = match member {
        Member::Aggregator => {
            Finding::Sorted { looks_like: answer.looks_like?, duplicate_of: answer.duplicate_of.map(ItemId) }
        }
        Member::Synthesizer => Finding::Verdict(answer.verdict?),
        _ => Finding::Scored {
            score: answer.score.filter(|score| (1..=10).contains(score))?,
            isolated: answer.isolated,
            size: answer.size,
        },
    };
    Some((finding, Reasoning { text: answer.reasoning, sources: answer.sources }))
}
