//! The tasks in a teammate's reply. Each becomes a proposal, so a misreading costs only a no.

use anyhow::Result;
use roost_dossier::{Dossier, outside_text};
use roost_events::paper::{Genre, HandOff, Writing};
use roost_log::Commit;
use roost_papers::{Case, Desk, Period};
use roost_proof::pattern;
use serde_json::{Value, json};

pub struct Tasks;

/// What they wrote themselves: not what they quote, and not their signature.
async fn own_words(case: &Case<'_>) -> Result<String> {
    let reply: String = case.material().await?;
    let end =
        pattern!(r"(?m)^(-- ?$|-{3,}|_{5,}|From: |.*\[Nightroost\]|The \S+ of .+ for \d{4}-\d\d-\d\d)").find(&reply);
    let lines = reply[..end.map_or(reply.len(), |end| end.start())].lines();
    Ok(lines.filter(|line| !line.trim_start().starts_with('>')).collect::<Vec<_>>().join("\n"))
}

#[async_trait::async_trait]
impl Desk for Tasks {
    fn writes(&self, genre: Genre) -> bool {
        genre == Genre::Tasks
    }

    async fn gather(&self, _: &mut Period<'_>) -> Result<Option<Value>> {
        Ok(None)
    }

    async fn ask(&self, case: &Case<'_>, dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        dossier.section("Their reply", &outside_text(&dossier.clip(&own_words(case).await?, 50)));
        let properties = json!({ "tasks": { "type": "array", "items": { "type": "string" } } });
        Ok(Some((case.context.config.prompt(crate::TASKS).into(), properties)))
    }

    async fn write(&self, case: &Case<'_>, answer: &Value, _: &mut Commit) -> Result<Writing> {
        let words = own_words(case).await?;
        let listed = pattern!(r"(?m)^\s*(?:[-*•–]|\d+[.)])\s+(.+(?:\n[^-*•–\d\s].*)*)").captures_iter(&words);
        let tasks: Vec<_> = match answer["tasks"].as_array() {
            Some(tasks) => tasks.iter().filter_map(Value::as_str).collect(),
            None => listed.filter_map(|task| task.get(1)).map(|task| task.as_str()).collect(),
        };
        let hand_offs = tasks
            .into_iter()
            .filter_map(|task| HandOff::new(&roost_papers::one_line(task, usize::MAX), true))
            .collect();
        Ok(Writing { hand_offs, ..Writing::default() })
    }
}
