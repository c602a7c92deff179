//! The daily edition of the changelog or the journal. A model sees only what has passed the validator already.

use anyhow::Result;
use roost_dossier::{Dossier, outside_text};
use roost_events::paper::{Genre, Writing};
use roost_log::Commit;
use roost_papers::{Case, Desk, Period, one_line};
use roost_stages::object_schema;
use serde_json::{Value, json};

use crate::entry::{Kind, tidied};
use crate::graph::Graph;
use crate::{Entry, Screen};

roost_config::prompts!("changelog": REWRITE = "rewrite", JOURNAL = "journal");

/// Of one edition. The rest are read from git alone.
const PULLS_ASKED_FOR: usize = 200;

pub struct Changelog;

#[async_trait::async_trait]
impl Desk for Changelog {
    fn writes(&self, genre: Genre) -> bool {
        genre.is_public()
    }

    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>> {
        let context = period.context;
        let Some(project) = context.config.project(period.project) else { return Ok(None) };
        let Some((tip, history)) = period.history(project.production.branch.as_deref()).await? else { return Ok(None) };
        let commits = history.commits();
        let mut changes = Graph::of(&commits).changes(false);
        if let Some(forge) = context.forge_in(project).await? {
            for change in changes.iter_mut().filter(|change| change.pull.is_some()).take(PULLS_ASKED_FOR) {
                match forge.pull(change.pull.unwrap_or_default()).await {
                    Ok(pull) if pull.merge_commit.as_deref() == Some(change.commit.id) => change.labels = pull.labels,
                    // The number may be an issue's.
                    Err(trouble) if !trouble.is_status(404) => return Err(trouble.into()),
                    _ => {}
                }
            }
        }
        let listed = crate::entries(&tip.repository, &changes, &Screen::new(&context.config.confidential)?).await?;
        let entries = tidied(listed.into_iter().map(|(_, entry)| entry).collect());
        Ok((!entries.is_empty()).then(|| json!(entries)))
    }

    async fn ask(&self, case: &Case<'_>, dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        let (config, entries) = (&case.context.config, case.material::<Vec<Entry>>().await?);
        let line = |(entry, number): (&Entry, usize)| {
            format!("{number}. {}\n", Entry { changes: Vec::new(), ..entry.clone() })
        };
        let listed: String = entries.iter().zip(1..).filter(|(entry, _)| may_be_rewritten(entry)).map(line).collect();
        let about = config.project(case.project()).map_or("", |project| &project.support.about);
        dossier.section("About the product", &dossier.clip(about, 20));
        dossier.section("The changes", &outside_text(&dossier.clip(&listed, 75)));
        let entry = object_schema(
            json!({ "changes": { "type": "array", "items": { "type": "integer" } }, "text": { "type": "string" } }),
        );
        let brief = config.prompt(if case.genre() == Genre::Journal { JOURNAL } else { REWRITE });
        Ok((!listed.is_empty()).then(|| (brief.into(), json!({ "entries": { "type": "array", "items": entry } }))))
    }

    async fn write(&self, case: &Case<'_>, answer: &Value, _: &mut Commit) -> Result<Writing> {
        let (screen, is_journal) = (Screen::new(&case.context.config.confidential)?, case.genre() == Genre::Journal);
        let mut plain: Vec<_> = case.material::<Vec<Entry>>().await?.into_iter().map(Some).collect();
        let (mut entries, mut remarks) = (Vec::new(), Vec::new());
        for written in answer["entries"].as_array().into_iter().flatten() {
            match rewritten(written, &mut plain, &screen) {
                Ok(entry) => entries.push(Entry { kind: entry.kind.filter(|_| !is_journal), ..entry }),
                Err(why) => remarks.push(format!("One of the model's entries was left out, because {why}.")),
            }
        }
        let told = |entry: Entry| Entry {
            kind: None,
            text: format!("{}: {}.", deed(entry.kind), entry.text.trim_end_matches('.')),
            ..entry
        };
        entries.extend(plain.into_iter().flatten().map(|entry| if is_journal { told(entry) } else { entry }));
        remarks.dedup();
        let lines: Vec<_> = tidied(entries).iter().map(Entry::to_string).collect();
        Ok(Writing { text: lines.join(if is_journal { "\n\n" } else { "\n" }), remarks, ..Writing::default() })
    }
}

fn may_be_rewritten(entry: &Entry) -> bool {
    entry.kind != Some(Kind::Security)
}

fn deed(kind: Option<Kind>) -> &'static str {
    match kind {
        Some(Kind::Added) => "We built this",
        Some(Kind::Fixed) => "We made this fix",
        Some(Kind::Reverted) => "We took this back",
        _ => "We made this change",
    }
}

/// It takes the changes that it cites out of `plain`, so each is told once, and one that no entry covers stays.
fn rewritten(written: &Value, plain: &mut [Option<Entry>], screen: &Screen) -> Result<Entry, &'static str> {
    let place = |number: &Value| {
        let place = usize::try_from(number.as_u64()?).ok()?.checked_sub(1)?;
        plain.get(place)?.as_ref().filter(|entry| may_be_rewritten(entry)).map(|_| place)
    };
    let places: Option<Vec<_>> = written["changes"].as_array().into_iter().flatten().map(place).collect();
    let places =
        places.filter(|places| !places.is_empty()).ok_or("it cites no change, or none that is still to be told")?;
    let text = one_line(written["text"].as_str().unwrap_or_default(), 1000);
    if let Some(fault) = screen.fault(&text).or(text.is_empty().then_some("it is empty")) {
        return Err(fault);
    }
    let cited: Vec<_> = places.into_iter().filter_map(|place| plain[place].take()).collect();
    let kind = cited.iter().filter_map(|entry| entry.kind).min();
    Ok(Entry { kind, text, changes: cited.into_iter().flat_map(|entry| entry.changes).collect() })
}
