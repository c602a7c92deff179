//! The daily brief. A model may reword and order the facts. If its brief fails the validator, the plain facts go.

use anyhow::Result;
use roost_dossier::{Dossier, defang, outside_text};
use roost_events::paper::{Genre, Writing};
use roost_log::Commit;
use roost_papers::{Case, Desk, Period, one_line};
use roost_stages::object_schema;
use serde_json::{Value, json};

use crate::facts::{self, Facts, Line};

pub struct Brief;

#[async_trait::async_trait]
impl Desk for Brief {
    fn writes(&self, genre: Genre) -> bool {
        genre == Genre::Brief
    }

    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>> {
        Ok(facts::of(period).await?.map(|facts| json!(facts)))
    }

    async fn ask(&self, case: &Case<'_>, dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        let fact = |Line { heading, text, events, owner }| {
            format!("{}\n", json!({ "event": events[0], "heading": heading.to_string(), "owner": owner, "fact": text }))
        };
        dossier.section(
            "The facts",
            &outside_text(&case.material::<Facts>().await?.lines.into_iter().map(fact).collect::<String>()),
        );
        let line = object_schema(json!({
            "events": { "type": "array", "items": { "type": "integer" } },
            "owner": { "type": ["string", "null"] },
            "text": { "type": "string" },
        }));
        let properties = json!({ "lines": { "type": "array", "items": line } });
        // Nobody would be sent what the model is paid for.
        Ok(case.context.config.has_team().then(|| (case.context.config.prompt(crate::BRIEF).into(), properties)))
    }

    async fn write(&self, case: &Case<'_>, answer: &Value, _: &mut Commit) -> Result<Writing> {
        let Facts { lines: facts, cost } = case.material().await?;
        let (mut lines, remarks) = match answer["lines"].as_array().map(|written| validated(written, &facts)) {
            Some(Ok(lines)) => (lines, Vec::new()),
            Some(Err(fault)) => (facts, vec![format!("These are the plain facts, because the model's brief {fault}.")]),
            None => (facts, Vec::new()),
        };
        lines.sort_by_key(|line| line.heading);
        let mut text = String::new();
        for lines in lines.chunk_by(|a, b| a.heading == b.heading) {
            text += &format!("{}\n", lines[0].heading);
            for Line { text: said, events, owner, .. } in lines {
                let (owner, events) =
                    (owner.as_ref().map(|owner| format!("{owner}: ")), events.iter().map(ToString::to_string));
                text += &format!(
                    "- {}{} [event {}]\n",
                    owner.unwrap_or_default(),
                    defang(said),
                    Vec::from_iter(events).join(", ")
                );
            }
            text.push('\n');
        }
        text += &format!(
            "Cost\n- {cost}\n\nAnswer this mail with tasks, one to a line after a dash, and each becomes a proposal."
        );
        Ok(Writing { text, remarks, ..Writing::default() })
    }
}

fn validated(written: &[Value], facts: &[Line]) -> Result<Vec<Line>, &'static str> {
    let mut lines = Vec::new();
    for line in written {
        let fact = |event: &Value| {
            facts.iter().find(|fact| event.as_i64() == Some(fact.events[0]) && json!(fact.owner) == line["owner"])
        };
        let is_event = |event: &Value| facts.iter().any(|fact| event.as_i64() == Some(fact.events[0]));
        let cited = line["events"].as_array().filter(|cited| !cited.is_empty() && cited.iter().all(is_event));
        let cited: Option<Vec<_>> = cited.ok_or("makes a claim that points at no event")?.iter().map(fact).collect();
        let cited = cited.ok_or("does not name the owner of what needs a person")?;
        if cited.iter().any(|fact| fact.heading != cited[0].heading) {
            return Err("mixes what failed with what landed");
        }
        let text = one_line(line["text"].as_str().unwrap_or_default(), 300);
        lines.push(Line { text, events: cited.iter().map(|fact| fact.events[0]).collect(), ..cited[0].clone() });
    }
    let is_told = |fact: &Line| {
        lines
            .iter()
            .any(|line| !line.text.is_empty() && line.events.contains(&fact.events[0]) && line.heading == fact.heading)
    };
    if facts.iter().all(is_told) { Ok(lines) } else { Err("leaves a fact out") }
}
