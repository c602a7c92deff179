//! The operator's own agents: a prompt, a critic, inputs, a schedule and an owner.

use anyhow::Result;
use roost_config::{Input, Teammate};
use roost_dossier::{Dossier, defang, outside_text};
use roost_events::paper::{Genre, HandOff, Writing};
use roost_log::{Commit, Filter, ItemRow};
use roost_papers::{Case, Desk, Period, one_line};
use roost_stages::Age;
use serde_json::{Value, json};

roost_config::prompts!("teammates": TEAMMATE = "teammate");

const ITEMS_SHOWN: i64 = 200;
const MAX_BYTES: usize = 48_000;

pub struct Teammates;

fn teammate<'a>(case: &Case<'a>) -> Option<&'a Teammate> {
    case.context.config.teammate(case.genre().agent())
}

async fn read(input: Input, period: &mut Period<'_>) -> Result<(&'static str, Vec<String>)> {
    let (log, config, project) = (&period.context.log, &period.context.config, period.project);
    let line =
        |row: ItemRow| format!("{} ({}, signals: {}): {}", row.id, row.state, row.signals, one_line(&row.title, 200));
    let listed = |rows: Vec<ItemRow>| {
        rows.into_iter().filter(|row| config.project_name(&row.project) == project).map(line).collect()
    };
    log.catch_up().await?;
    Ok(match input {
        Input::Inbox => ("What needs a person", listed(log.search(&Filter::default(), 0, ITEMS_SHOWN).await?)),
        Input::Items => ("New items", listed(log.items_after(period.since.position, ITEMS_SHOWN).await?)),
        Input::Changes => {
            let history = period.history(None).await?.map(|(_, history)| history);
            let commits = history.iter().flat_map(|history| history.commits());
            (
                "New commits",
                commits.map(|commit| format!("{:.7} {}", commit.id, one_line(commit.title().0, 200))).collect(),
            )
        }
    })
}

#[async_trait::async_trait]
impl Desk for Teammates {
    fn writes(&self, genre: Genre) -> bool {
        matches!(genre, Genre::Own(_))
    }

    /// One that has inputs runs only when they hold something.
    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>> {
        let Some(own) = period.context.config.teammate(period.genre.agent()) else { return Ok(None) };
        let mut sections = Vec::new();
        for input in &own.inputs {
            let (heading, lines) = read(*input, period).await?;
            sections.extend((!lines.is_empty()).then(|| (heading.to_owned(), lines.join("\n"))));
        }
        if sections.is_empty() && !own.inputs.is_empty() {
            return Ok(None);
        }
        for path in &own.files {
            let [file] = period.context.tip(period.project, Age::Recent).await?.read_paths([path]).await?;
            let text = file.map(|file| String::from_utf8_lossy(&file[..file.len().min(MAX_BYTES)]).into_owned());
            sections.push((format!("File {path}"), text.unwrap_or("The repository has no such file.".into())));
        }
        Ok(Some(json!(sections)))
    }

    async fn ask(&self, case: &Case<'_>, dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        let sections: Vec<(String, String)> = case.material().await?;
        dossier.section("Today", &format!("{}, in the project {}", case.day(), case.project()));
        for (heading, text) in &sections {
            dossier.section(heading, &outside_text(&dossier.clip(text, 90 / sections.len())));
        }
        let properties =
            json!({ "note": { "type": "string" }, "hand_offs": { "type": "array", "items": { "type": "string" } } });
        Ok(teammate(case)
            .map(|own| (format!("{}\n\n{}", own.prompt, case.context.config.prompt(TEAMMATE)), properties)))
    }

    async fn write(&self, _: &Case<'_>, answer: &Value, _: &mut Commit) -> Result<Writing> {
        let plain = |text: &Value| defang(text.as_str().unwrap_or_default().trim());
        let hand_offs =
            answer["hand_offs"].as_array().into_iter().flatten().filter_map(|text| HandOff::new(&plain(text), false));
        Ok(Writing {
            text: plain(&answer["note"]).chars().take(8000).collect(),
            hand_offs: hand_offs.collect(),
            ..Writing::default()
        })
    }

    fn critic<'a>(&self, case: &Case<'a>) -> Option<&'a str> {
        teammate(case)?.critic.as_deref()
    }
}
