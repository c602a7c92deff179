//! Lessons, and their files: Markdown, with what is not the lesson's text in YAML at the top.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use roost_commands::wire::{LessonSummary, NewLesson};
use roost_events::lesson::{GuardRule, LessonState, Teaching};
use serde::{Deserialize, Serialize};

use crate::agents::In;
use crate::client::Client;
use crate::print::{progress, show};

#[derive(Subcommand)]
pub enum Deed {
    /// Let a proposed lesson count
    Accept { lesson: String },
    /// Refuse a lesson, or retire it
    Drop { lesson: String },
    /// Write the active lessons to a folder, and remove the files of those that are retired
    Export { folder: PathBuf },
    /// Teach the lessons in a folder
    Import { folder: PathBuf },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Heading {
    id: Option<String>,
    agent: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    when: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guard: Option<GuardRule>,
}

pub async fn run(client: &Client, deed: Option<&Deed>, place: &In) -> Result<()> {
    let list = async || anyhow::Ok(client.query(&["lessons"], &place.of()).await?.json::<Vec<LessonSummary>>().await?);
    let named =
        |lesson: &String| place.project.as_ref().map_or(lesson.clone(), |project| format!("{project}:{lesson}"));
    let lessons = match deed {
        None => list().await?,
        Some(Deed::Accept { lesson }) => vec![client.post(&["lessons", &named(lesson), "accept"], &()).await?],
        Some(Deed::Drop { lesson }) => vec![client.post(&["lessons", &named(lesson), "drop"], &()).await?],
        Some(Deed::Export { folder }) => export(list().await?, folder)?,
        Some(Deed::Import { folder }) => {
            let mut taught = Vec::new();
            for (path, lesson) in read_folder(folder, place)? {
                taught.push(client.post(&["lessons"], &lesson).await.with_context(|| path.display().to_string())?);
            }
            taught
        }
    };
    if lessons.is_empty() {
        progress("There are no lessons.");
    }
    lessons.iter().try_for_each(|lesson| show(client.json, lesson, lines))
}

fn lines(lesson: &LessonSummary) -> String {
    let LessonSummary { id, state, agent, project, uses, came_back, teaching, .. } = lesson;
    let mut lines = vec![
        format!("{id}  {state}, for the {agent} in {project}. Uses: {uses}. Came back: {came_back}."),
        teaching.text.clone(),
    ];
    lines.extend((!teaching.when.is_empty()).then(|| format!("When a case has: {}", teaching.when.join(", "))));
    lines.extend(
        teaching.guard.iter().map(|guard| format!("Its guard forbids {} {}", guard.pattern, guard.paths.join(" "))),
    );
    lines.extend(lesson.replaces.iter().map(|outdated| format!("It replaces {outdated}.")));
    lines.join("\n    ")
}

fn export(mut lessons: Vec<LessonSummary>, folder: &Path) -> Result<Vec<LessonSummary>> {
    ensure!(lessons.iter().all(|lesson| lesson.project == lessons[0].project), "choose a project with --project");
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for LessonSummary { id, agent, teaching: Teaching { text, when, guard }, state, .. } in &lessons {
        let path = folder.join(format!("{agent}-{id}.md"));
        let heading = Heading { id: Some(id.clone()), agent: agent.clone(), when: when.clone(), guard: guard.clone() };
        let done = match state {
            LessonState::Active => {
                std::fs::write(&path, format!("---\n{}---\n\n{text}\n", serde_yaml_ng::to_string(&heading)?))
            }
            _ if path.exists() => std::fs::remove_file(&path),
            _ => Ok(()),
        };
        done.with_context(|| format!("cannot write {}", path.display()))?;
    }
    lessons.retain(|lesson| lesson.state == LessonState::Active);
    Ok(lessons)
}

/// All are read before any is taught.
fn read_folder(folder: &Path, place: &In) -> Result<Vec<(PathBuf, NewLesson)>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.ends_with(".md") && !name.starts_with('.') && name != "readme.md"
    });
    paths.sort();
    let read = |path: &Path| {
        let text = roost_config::decode_text(&crate::input::read(&path.to_string_lossy(), 1 << 20)?)?;
        let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (heading, text) =
            parts.context("it should start with a line ---, a line like `agent: fixer`, and another ---")?;
        let Heading { id, agent, when, guard } = serde_yaml_ng::from_str(heading)?;
        let teaching =
            roost_lessons::checked(Teaching { text: text.into(), when, guard }).map_err(anyhow::Error::msg)?;
        anyhow::Ok(NewLesson { id, agent, teaching, project: place.project.clone() })
    };
    paths
        .into_iter()
        .map(|path| read(&path).with_context(|| format!("cannot read {}", path.display())).map(|lesson| (path, lesson)))
        .collect()
}
