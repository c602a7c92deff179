//! The reviewer: a second model that sees only the report and the diff.

use anyhow::Result;
use roost_dossier::Dossier;
use roost_events::Event;
use roost_events::item::{FixReviewed, Item};
use roost_events::job::{FlagKind, Job, Output, Prompt};
use roost_log::Commit;
use roost_stages::{Context, Failed, Hold, Plan, object_schema};
use serde_json::json;

use crate::{REVIEW, patch_of};

const FINDINGS: [(&str, FlagKind); 2] =
    [("special_casing", FlagKind::SpecialCasing), ("silences_symptom", FlagKind::SilencedSymptom)];

pub async fn fetch(context: &Context, item: &Item) -> Result<Plan, Hold> {
    let (route, system) = (context.config.route(&item.opened.project, &["reviewer"]), context.config.prompt(REVIEW));
    if route.is_empty() {
        return Err(Hold::NoModel);
    }
    let mut dossier = Dossier::for_route(&route);
    dossier.report(&context.signal(item).await?);
    // Never cut short: a review of half a diff would pass for a review of all of it.
    dossier.section("The diff", &patch_of(context, item).await?.text());
    let schema = object_schema(
        json!({ "reasoning": { "type": "string" }, FINDINGS[0].0: { "type": "boolean" }, FINDINGS[1].0: { "type": "boolean" } }),
    );
    let prompt = Prompt::new(system, dossier.into_text());
    Ok(Plan::answer(prompt, "Review this fix.".into(), schema, route, &[system]))
}

/// A review that could not be had is recorded as that, and neither as a pass nor as a fault.
pub fn apply(job: &Job, result: Result<Output, Failed>, commit: &mut Commit) -> Event {
    let (flags, reasoning) = match &result {
        Ok(Output::Answer(answer)) if FINDINGS.iter().all(|(field, _)| answer[field].is_boolean()) => {
            let found = FINDINGS.iter().filter(|(field, _)| answer[field] == true).map(|(_, flag)| *flag);
            (found.collect(), answer["reasoning"].as_str().unwrap_or_default())
        }
        _ => (vec![FlagKind::NotReviewed], ""),
    };
    FixReviewed { job: job.id, flags, reasoning: commit.text(reasoning) }.into()
}
