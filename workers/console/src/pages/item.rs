//! All that is known of one item.

use maud::{Html, html};
use roost_commands::wire::{At, ItemStory, Program, Proof, ShowItem};
use roost_commands::{Answer, Call, Problem, items, ledger, record};
use roost_events::Position;
use roost_events::agent::Agent;
use roost_events::item::State;
use serde_json::json;

use crate::action::Action;
use crate::charts::score_plot;
use crate::frame::Page;
use crate::parts::*;
use crate::{brief, diff};

const LINES_SHOWN: usize = 60;
const NAMES_SHOWN: usize = 12;
const TRANSCRIPT_BYTES: usize = 60_000;

pub async fn page(call: &Call, id: String) -> Answer<Page> {
    let (told, programs) =
        futures::try_join!(items::show_item(call, ShowItem { id, after: 0 }), ledger::programs(call))?;
    let (item, fix) = (&told.item, brief::diff_of(call, &told).await?);
    let shown = fix.as_ref().filter(|fix| diff::fits_on_a_page(&fix.diff));
    let traced = told.latest_signals.iter().rposition(|signal| !signal.exceptions.is_empty());
    let has_verdicts = told.brief.is_some() || item.state == State::Judging;
    let body = html! {
        div.page.wide {
            div #top data-live {
                p.meta { (state(item.state)) code { (item.id) } (reach(item)) (pull(call, item)) }
                h1.subject { (clip(&item.title, 200)) }
                @if told.brief.is_none() { p { (prose(&clip(&told.summary, 600))) } }
                @for doing in &told.doing { p.doing { (sentence(&clip(doing, 300))) } }
            }
            div.columns {
                div.stack {
                    div.stack #decision data-live data-pin=[&told.commit] {
                        h2.unseen { "Decision" }
                        (brief::card(call, &told))
                        @if let Some(fix) = &fix { (brief::change(&told, fix, shown.is_some())) }
                        @if let Some(proof) = &told.proof { (proof_card(proof)) }
                        @if has_verdicts { (brief::verdicts(call, &told, shown)) }
                    }
                    div.stack #evidence data-live {
                        section.card {
                            h2 { "Signals" }
                            // Alerts of one crash all read alike.
                            @for (index, one) in told.latest_signals.iter().enumerate().filter(|(index, one)| one.exceptions.is_empty() || Some(*index) == traced) {
                                (signal(one, Some(index) == traced))
                            }
                        }
                        (panel(call, &told))
                        (timeline(&told))
                    }
                }
                aside.stack aria-label="About this item" { (facts(call, &told)) (tools(call, &told, &programs)) }
            }
        }
    };
    Page::new("/", clip(&item.title, 80), body)
}

fn proof_card(proof: &Proof) -> Html {
    html! {
        section.card {
            h3 { "The proof " @if proof.proven { (pill("good", "Proven")) } @else { (pill("warn", "Unproven")) } }
            ul.checks {
                @for test in proof.new_tests.iter().take(10) { li.yes { "Fails without the fix and passes with it: " code { (clip(test, 200)) } } }
                li.yes { (counted(proof.old_tests as i64, "old test")) " unharmed, in " (counted(proof.runs.len() as i64, "run")) " in a fresh sandbox" }
                @for doubt in proof.reasons.iter().chain(&proof.flags).take(10) { li.no { (prose(&sentence(&clip(doubt, 400)))) } }
            }
        }
    }
}

fn panel(call: &Call, told: &ItemStory) -> Html {
    html! {
        @if !told.panel.is_empty() {
            section.card {
                h2 { "The panel" }
                @if told.brief.as_ref().is_none_or(|brief| brief.is_about_commit) { (score_plot(&told.item.scores, call.config.rules().spread)) }
                @for opinion in &told.panel {
                    div.signal {
                        p { b { (capital(&opinion.member.title())) } " " span.dim { (opinion.finding) } }
                        p.text { (prose(&clip(&opinion.reasoning, 1200))) }
                        p.meta { span { "Rests on" } @for source in opinion.sources.iter().take(6) { code { (clip(source, 80)) } } }
                    }
                }
            }
        }
    }
}

fn timeline(told: &ItemStory) -> Html {
    let earlier = told.story.len().saturating_sub(LINES_SHOWN);
    html! {
        section.card {
            h2 { "Timeline" }
            @if earlier > 0 { p.dim { code { "roost why " (told.item.id) } " also has the " (counted(earlier as i64, "earlier step")) "." } }
            ol.timeline {
                @for line in &told.story[earlier..] {
                    li.minor[line.has_transcript] {
                        (ago(line.time))
                        div {
                            @if line.detail.is_empty() { (prose(&clip(&line.text, 300))) } @else {
                                details id={ "step-" (line.position) } { summary { (prose(&clip(&line.text, 300))) } p.text { (clip(&line.detail, 500)) } }
                            }
                            @if line.has_transcript { " " a href={ "/runs/" (line.position) } { "Transcript" } }
                        }
                    }
                }
            }
        }
    }
}

fn facts(call: &Call, told: &ItemStory) -> Html {
    let item = &told.item;
    let split = |id: &String| {
        Action::new(call, "split", "Split off").style("quiet").with(json!({ "id": id })).done("Split off").alone()
    };
    let more = |all: usize| html! { @if all > NAMES_SHOWN { div.dim { "and " (number((all - NAMES_SHOWN) as i64)) " more" } } };
    html! {
        dl.card.facts #facts data-live {
            dt { "Project" } dd { (item.project) }
            dt { "Cost" } dd { (usd(item.cost_usd)) }
            @if let Some(branch) = &told.branch { dt { "Branch" } dd { code { (branch) } } }
            @if !item.reporters.is_empty() {
                dt { "Weight" } dd { (number(item.weight)) }
                dt { "Reporters" } dd { @for name in item.reporters.iter().take(NAMES_SHOWN) { div { (clip(name, 80)) } } (more(item.reporters.len())) }
            }
            @if let Some(other) = &item.merged_into { dt { "Merged into" } dd { a href={ "/items/" (other) } { (other) } (split(&item.id)) } }
            @if !item.merged.is_empty() {
                dt { "Duplicates" }
                dd { @for id in item.merged.iter().take(NAMES_SHOWN) { div { a href={ "/items/" (id) } { (id) } (split(id)) } } (more(item.merged.len())) }
            }
            @if !told.letters.is_empty() {
                dt { "Letters" } dd { @for letter in &told.letters { div { a href="/outbox" { (words(letter.state)) } " to " (clip(&letter.to, 80)) } } }
            }
        }
    }
}

fn tools(call: &Call, told: &ItemStory, programs: &[Program]) -> Html {
    let (item, id) = (&told.item, json!({ "id": told.item.id }));
    let is_landed = [State::Merged, State::Live, State::Resolved].contains(&item.state);
    let is_closed = !item.state.takes_duplicates() && item.state != State::Duplicate
        || [State::Incident, State::NeedsHuman].contains(&item.state);
    let program = programs.iter().find(|program| Some(&program.id) == told.program.as_ref());
    html! {
        @if Action::new(call, "request", "").is_allowed() {
            div.card.stack #tools data-live {
                @if !is_landed { (super::requests::follow_up(call, item)) }
                @if told.commit.is_none() {
                    form.inline method="post" {
                        label { "A duplicate of" input name="into" required placeholder="An item's id"; }
                        (Action::new(call, "merge", "Merge").with(id.clone()).done("Merged"))
                    }
                }
                form.inline method="post" {
                    label { "Program" input name="program" list="programs" value=[program.map(|program| &program.name)] placeholder="None"; }
                    datalist #programs { @for program in programs.iter().take(100) { option value=(program.name) {} } }
                    (Action::new(call, "assign", "Save").with(id.clone()).done("Saved"))
                }
                details #correct {
                    summary { "Correct an agent" }
                    (super::lessons::correction(call, json!({ "item": item.id }), &[Agent::Panel, Agent::Fixer, Agent::Reviewer, Agent::Wren]))
                }
                div.row {
                    @if is_closed { (Action::new(call, "reopen", "Send to the panel").with(id.clone()).done("Sent to the panel").alone()) }
                    @if told.brief.is_none() && [State::Fixing, State::Waiting, State::InReview].contains(&item.state) {
                        (Action::new(call, "decline", "Cancel the work").style("danger").with(id).done("Cancelled").alone())
                    }
                }
            }
        }
    }
}

pub async fn whole_diff(call: &Call, id: String) -> Answer<Page> {
    let told = items::show_item(call, ShowItem { id, after: 0 }).await?;
    let fix = brief::diff_of(call, &told).await?.ok_or(Problem(404, "it has no proven fix".into()))?;
    let body = html! {
        div.page.wide {
            h1.subject { (link(&told.item)) }
            h2.unseen { "Its diff" }
            (brief::change(&told, &fix, true))
            @if told.brief.is_some() { (brief::verdicts(call, &told, Some(&fix))) }
        }
    };
    Page::new("/", "Diff", body)
}

pub async fn transcript(call: &Call, position: Position) -> Answer<Page> {
    let bytes = record::read_body(call, At { position }).await?.0;
    let text = format!("\n\n{}", String::from_utf8_lossy(&bytes));
    let original = html! { a.button href={ "/api/log/" (position) "/body" } { "Download it whole" } };
    let body = html! {
        div.page {
            (heading("Transcript", &format!("The run that ended with event {position}."), original))
            @for turn in clip(&text, TRANSCRIPT_BYTES).split("\n\n## ").filter(|turn| !turn.trim().is_empty()) {
                @let (speaker, said) = turn.split_once('\n').unwrap_or((turn, ""));
                section.card { h2 { (capital(speaker)) } p.text.mono { (said.trim()) } }
            }
        }
    };
    Page::new("/ledger", "Transcript", body)
}
