//! What the standing agents have written. Drafts come first.

use maud::{Html, html};
use roost_commands::wire::{OfProject, PaperState, PaperSummary};
use roost_commands::{Answer, Call, papers};
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

const SHOWN: usize = 12;
const SHOWN_BYTES: usize = 8000;

pub async fn page(call: &Call) -> Answer<Page> {
    let mut all = papers::list_papers(call, OfProject { project: None }).await?;
    all.retain(|paper| paper.state != PaperState::Filed || !paper.remarks.is_empty());
    all.sort_by_key(|paper| paper.state != PaperState::Draft);
    let body = html! {
        div.page {
            (heading("Papers", "The changelog, the briefs and your own agents' notes. Nothing is public until a person releases it.", html! {}))
            div.stack #papers data-live {
                @if all.is_empty() { (empty("Nothing has been written yet", "Each is written on its schedule, if there is something to say. `roost trigger changelog` starts one now.")) }
                @for paper in all.iter().take(SHOWN) { (card(call, paper)) }
                @if all.len() > SHOWN { p.dim { code { "roost papers" } " lists more." } }
            }
        }
    };
    Page::new("/papers", "Papers", body)
}

fn card(call: &Call, paper: &PaperSummary) -> Html {
    let act =
        |command, label, done| Action::new(call, command, label).with(json!({ "id": paper.id.to_string() })).done(done);
    let release =
        act("release", if paper.is_public { "Publish" } else { "Send to the team" }, "Released").style("primary");
    // What is not shown whole is not released from here.
    let is_open = paper.state == PaperState::Draft && release.is_allowed() && paper.text.len() <= SHOWN_BYTES;
    let tone = match paper.state {
        PaperState::Draft | PaperState::Undelivered => "warn",
        PaperState::Writing | PaperState::InReview => "busy",
        PaperState::Discarded | PaperState::Filed => "",
        _ => "good",
    };
    let title = format!("{} of {}, {}", capital(&paper.genre), paper.project, paper.day);
    html! {
        section.card.stack.tight {
            div.bar-head {
                h2 { (title) }
                p.meta {
                    @if paper.state == PaperState::Published { a href={ "/" (paper.genre) "/" (paper.project) } { "Public page" } }
                    (pull_in(call, &paper.project, paper.pull_request))
                    (pill(tone, words(paper.state)))
                }
            }
            @for remark in paper.remarks.iter().take(5) { p.dim { (clip(remark, 400)) } }
            @if is_open {
                form.stack.tight method="post" {
                    textarea id={ "paper-" (paper.id) } name="text" rows=(paper.text.lines().count().clamp(3, 14) + 1) required aria-label=(title) { (paper.text) }
                    div.row { (release) (act("discard", "Discard", "Discarded").style("danger")) }
                }
            } @else {
                p.text { (clip(&paper.text, SHOWN_BYTES)) }
                @if paper.text.len() > SHOWN_BYTES { p.dim { code { "roost papers show " (paper.id) } " prints all of it." } }
            }
            details id={ "correct-" (paper.id) } {
                summary.dim { "Correct it" }
                (super::lessons::correction(call, json!({ "project": paper.project, "agent": paper.agent }), &[]))
            }
        }
    }
}
