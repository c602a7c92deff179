//! Lessons: those that wait for a person, and whether the others have worked.

use maud::{Html, html};
use roost_commands::wire::{LessonSummary, OfProject};
use roost_commands::{Answer, Call, lessons};
use roost_events::agent::Agent;
use roost_events::lesson::LessonState;
use serde_json::{Value, json};

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

const SHOWN: usize = 80;

pub async fn page(call: &Call) -> Answer<Page> {
    let mut all = lessons::list_lessons(call, OfProject { project: None }).await?;
    all.sort_by_key(|lesson| {
        (lesson.state != LessonState::Proposed, lesson.state != LessonState::Active, lesson.came_back == 0)
    });
    let agents: Vec<_> =
        call.config.agents_in(call.config.first_project()).into_iter().filter(|agent| agent.asks_a_model()).collect();
    let body = html! {
        div.page {
            (heading("Lessons", "Drawn from your corrections. An agent is given a lesson only after a person has accepted it.", html! {}))
            @if Action::new(call, "correct", "").is_allowed() { div.card { (correction(call, json!({}), &agents)) } }
            div.stack #lessons data-live {
                @if all.is_empty() { (empty("No lessons yet", "An overruled verdict, an edited draft, a closed pull request and a revert each count as a correction.")) }
                @for lesson in all.iter().take(SHOWN) { (card(call, lesson, &all)) }
                @if all.len() > SHOWN { p.dim { code { "roost lessons" } " lists the rest." } }
            }
        }
    };
    Page::new("/lessons", "Lessons", body)
}

/// With no agents to choose from, `about` names the agent.
pub fn correction(call: &Call, about: Value, agents: &[Agent]) -> Html {
    let has_project = about.as_object().is_some_and(|about| !about.is_empty());
    let correct = Action::new(call, "correct", "Correct").with(about).done("Noted. A lesson may be drawn from it.");
    html! {
        @if correct.is_allowed() {
            form.stack.tight method="post" {
                label { "What an agent got wrong" textarea name="text" rows="2" required maxlength="2000" placeholder="And what would have been right" {} }
                div.row {
                    @if !agents.is_empty() { select name="agent" aria-label="Agent" { @for agent in agents { option value=(agent) { (words(agent)) } } } }
                    @if !has_project { (project_choice(call)) }
                    (correct)
                }
            }
        }
    }
}

fn card(call: &Call, lesson: &LessonSummary, all: &[LessonSummary]) -> Html {
    let act = |command, label, done| {
        Action::new(call, command, label).with(json!({ "id": format!("{}:{}", lesson.project, lesson.id) })).done(done)
    };
    let outdated =
        all.iter().find(|other| Some(&other.id) == lesson.replaces.as_ref() && other.project == lesson.project);
    let is_proposed = lesson.state == LessonState::Proposed;
    html! {
        section.card.stack.tight {
            div.bar-head {
                h2 { "For the " (lesson.agent) @if call.config.projects.len() > 1 { " in " (lesson.project) } }
                p.meta {
                    @if lesson.came_back > 0 { (pill("bad", format!("Came back {}", counted(lesson.came_back as i64, "time")))) }
                    @else if lesson.uses > 0 { (pill("good", "Has not come back")) }
                    (pill(if is_proposed { "warn" } else { "" }, words(lesson.state)))
                }
            }
            p.text { (lesson.teaching.text) }
            @if let Some(outdated) = outdated { blockquote.text { "It replaces: " (outdated.teaching.text) } }
            @if let Some(guard) = &lesson.teaching.guard {
                p.dim { "As a guard, it forbids " code { (guard.pattern) } @for (index, path) in guard.paths.iter().enumerate() { (if index == 0 { " in " } else { ", " }) code { (path) } } }
            }
            p.meta {
                code { (lesson.id) }
                span { "From " (counted(lesson.corrections.len() as i64, "correction")) }
                @if !is_proposed { span { "Given to " (counted(lesson.uses, "job")) } }
                @if !lesson.teaching.when.is_empty() { span { "When a case has " (lesson.teaching.when.join(", ")) } }
                (pull_in(call, &lesson.project, lesson.pull_request))
                (ago(lesson.since))
            }
            div.row {
                @if is_proposed { (act("accept", "Accept", "Accepted").style("primary").alone()) }
                @if is_proposed || lesson.state == LessonState::Active { (act("drop_lesson", "Drop", "Dropped").style("danger").alone()) }
            }
        }
    }
}
