//! Draws lessons from the corrections since the last time. They are only proposed.

use anyhow::Result;
use roost_dossier::{Dossier, outside_text, redact};
use roost_events::lesson::{
    CorrectionMade, GuardRule, LessonId, LessonProposed, LessonRepeated, LessonState, Teaching,
};
use roost_events::paper::{Genre, PaperDue, Writing};
use roost_events::{Event, Position, Stream};
use roost_log::Commit;
use roost_papers::{Case, Desk, Period, one_line};
use roost_stages::object_schema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::teaching::are_alike;
use crate::{Known, Tutor, checked};

roost_config::prompts!("tutor": DISTIL = "distil");

const AT_A_TIME: usize = 15;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Drawn {
    corrections: Vec<Position>,
    text: String,
    when: Vec<String>,
    same_as: Option<String>,
    replaces: Option<String>,
    pattern: Option<String>,
    paths: Vec<String>,
}

type Corrections = Vec<(Position, CorrectionMade)>;

#[async_trait::async_trait]
impl Desk for Tutor {
    fn writes(&self, genre: Genre) -> bool {
        genre == Genre::Lessons
    }

    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>> {
        let after = if period.is_first { 0 } else { period.since.position };
        let records =
            period.context.log.stream_after(&Stream::corrections(period.project), after, AT_A_TIME as i64).await?;
        let Some(last) = records.last() else { return Ok(None) };
        period.until.position = last.position;
        let made = records.into_iter().filter_map(|record| match record.event {
            Event::CorrectionMade(made) => Some((record.position, made)),
            _ => None,
        });
        Ok(Some(json!(made.collect::<Corrections>())))
    }

    async fn ask(&self, case: &Case<'_>, dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        let (log, corrections) = (&case.context.log, case.material::<Corrections>().await?);
        let known = Known::read(log, case.project()).await?;
        let relevant = known.iter().rev().filter(|(lesson, _)| {
            (lesson.is_open() || lesson.state == LessonState::Graduated)
                && corrections.iter().any(|(_, made)| made.agent == lesson.agent)
        });
        let listed: String = relevant
            .map(|(lesson, teaching)| format!("{}, for the {}: {}\n", lesson.id, lesson.agent, teaching.text))
            .collect();
        dossier.section("Known lessons", &dossier.clip(&listed, 25));
        for (number, CorrectionMade { agent, deed, item, said, work }) in &corrections {
            let rows = match item {
                Some(item) => log.items_starting_with(&item.0).await?,
                None => Vec::new(),
            };
            let title: String =
                rows.iter().map(|row| format!("Item {}: {}\n", row.id, one_line(&row.title, 200))).collect();
            let [said, work] = [log.text(*said).await?, title + &log.text(*work).await?]
                .map(|text| dossier.clip(&text, 35 / corrections.len()));
            let said = if said.is_empty() { said } else { format!("The teammate said: {}\n", redact(&said)) };
            dossier.section(&format!("Correction {number}, of the {agent}: {deed}"), &(said + &outside_text(&work)));
        }
        let (text, maybe) = (json!({ "type": "string" }), json!({ "type": ["string", "null"] }));
        let lesson = object_schema(json!({
            "corrections": { "type": "array", "items": { "type": "integer" } },
            "text": text, "when": { "type": "array", "items": text }, "same_as": maybe, "replaces": maybe,
            "pattern": maybe, "paths": { "type": "array", "items": text },
        }));
        Ok(Some((
            case.context.config.prompt(DISTIL).into(),
            json!({ "lessons": { "type": "array", "items": lesson } }),
        )))
    }

    async fn write(&self, case: &Case<'_>, answer: &Value, commit: &mut Commit) -> Result<Writing> {
        let (log, project, corrections) = (&case.context.log, case.project(), case.material::<Corrections>().await?);
        let mut drawn: Vec<Drawn> = serde_json::from_value(answer["lessons"].clone()).unwrap_or_default();
        // Without a model, a teammate's own words are proposed as they are.
        for (number, made) in corrections.iter().filter(|(_, made)| answer.is_null() && made.said.is_some()) {
            drawn.push(Drawn { corrections: vec![*number], text: log.text(made.said).await?, ..Drawn::default() });
        }
        let (known, stream) = (Known::read(log, project).await?, Stream::lessons(project));
        commit.expect(stream.clone(), known.lessons.version);
        let (mut new, mut remarks) = (Vec::<(LessonId, _, String)>::new(), Vec::new());
        for Drawn { corrections: cited, text, when, same_as, replaces, pattern, paths } in
            drawn.into_iter().take(2 * AT_A_TIME)
        {
            let mut sources = corrections.iter().filter(|(number, _)| cited.contains(number)).peekable();
            let Some(agent) = sources.peek().map(|(_, made)| made.agent) else {
                remarks.push("A lesson was left out, because it is drawn from no correction.".into());
                continue;
            };
            let corrections = sources.filter(|(_, made)| made.agent == agent).map(|(number, _)| *number).collect();
            let named = |id: Option<String>| known.lessons.named(&id?).filter(|lesson| lesson.agent == agent);
            let twin = named(same_as)
                .into_iter()
                .chain(known.twins(agent, &text))
                .find(|twin| twin.is_open() || twin.state == LessonState::Graduated);
            let fresh =
                new.iter().find(|(_, other, said)| *other == agent && are_alike(said, &text)).map(|(id, ..)| *id);
            if let Some(lesson) = twin.map(|twin| twin.id).or(fresh) {
                commit.push(stream.clone(), LessonRepeated { lesson, corrections });
                continue;
            }
            let plain = Teaching { text, when, guard: None };
            let guarded =
                pattern.map(|pattern| Teaching { guard: Some(GuardRule { pattern, paths }), ..plain.clone() });
            match guarded.and_then(|guarded| checked(guarded).ok()).map_or_else(|| checked(plain), Ok) {
                Ok(teaching) => {
                    let (lesson, replaces) = (LessonId(rand::random()), named(replaces).map(|outdated| outdated.id));
                    let proposed =
                        LessonProposed { lesson, agent, teaching: commit.value(&teaching), corrections, replaces };
                    commit.push(stream.clone(), proposed);
                    new.push((lesson, agent, teaching.text));
                }
                Err(why) => remarks.push(format!("A lesson was left out: {why}.")),
            }
        }
        if corrections.len() == AT_A_TIME {
            let due = PaperDue { genre: Genre::Lessons, project: project.into(), slot: case.paper.begun.until.time };
            commit.push(Stream::papers_due(Genre::Lessons, project), due);
        }
        Ok(Writing { remarks, ..Writing::default() })
    }
}
