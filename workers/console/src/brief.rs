//! A decision brief, with the buttons that answer it.

use maud::{Html, html};
use roost_commands::wire::{Diff, Id, ItemStory};
use roost_commands::{Answer, Call, landing};
use serde_json::json;

use crate::action::Action;
use crate::charts::score_plot;
use crate::diff;
use crate::parts::{clip, counted, prose, sentence};

pub async fn diff_of(call: &Call, told: &ItemStory) -> Answer<Option<Diff>> {
    let Some(commit) = &told.commit else { return Ok(None) };
    // The fix may have changed since the story was read.
    Ok(landing::diff(call, Id { id: told.item.id.clone() }).await.ok().filter(|diff| diff.commit == *commit))
}

pub fn card(call: &Call, told: &ItemStory) -> Html {
    html! {
        @if let Some(brief) = &told.brief {
            section.card.brief aria-label="Decision brief" {
                p.need { (prose(&sentence(&brief.need))) }
                div.sides {
                    div { h3 { "Recommendation" } p.lead { (brief.recommendation) } p.text { (prose(&brief.because)) } }
                    div { h3 { "The case against" } p.text { (prose(&brief.against)) } }
                }
                @if !brief.is_about_commit { (score_plot(&told.item.scores, call.config.rules().spread)) }
            }
        }
    }
}

/// `shown` is the diff that the page has in full. Only that commit can be approved from it.
pub fn verdicts(call: &Call, told: &ItemStory, shown: Option<&Diff>) -> Html {
    let (id, reporters) = (&told.item.id, told.item.reporters.len() as i64);
    let leans = told.brief.as_ref().map(|brief| brief.leans_to_approve);
    let style = |approves| if leans == Some(approves) { "primary" } else { "" };
    let label = shown.map_or("Approve".into(), |diff| format!("Approve commit {:.7}", diff.commit));
    let approve =
        Action::new(call, "approve", &label).key("a").style(style(true)).done("Approved").verdict("if-approved");
    let approve = approve.with(json!({ "id": id, "seen": told.seen, "commit": shown.map(|diff| &diff.commit) }));
    let decline =
        Action::new(call, "decline", "Decline").key("d").style(style(false)).done("Declined").verdict("if-declined");
    html! {
        @if approve.is_allowed() {
            form.verdicts method="post" data-title=(clip(&told.item.title, 60)) {
                @if let Some(brief) = told.brief.as_ref().filter(|_| reporters > 0) {
                    div.replies {
                        label { "If approved" textarea #if-approved rows="3" { (brief.reply_if_approved) } }
                        label { "If declined" textarea #if-declined rows="3" { (brief.reply_if_declined) } }
                    }
                }
                div.row {
                    @if told.commit.is_none() || shown.is_some() { (approve) } @else {
                        a.button href={ "/items/" (id) "/diff" } { "Read the whole diff" }
                    }
                    (decline.with(json!({ "id": id, "seen": told.seen })))
                    @if told.brief.is_some() && reporters > 0 {
                        label.check { input #tell type="checkbox" data-key="r"; "Reply to " (counted(reporters, "reporter")) kbd aria-hidden="true" { "r" } }
                    }
                }
            }
        }
    }
}

pub fn change(told: &ItemStory, diff: &Diff, is_whole: bool) -> Html {
    html! {
        section.card.flush {
            div.bar-head {
                h3 { "The fix" }
                p.meta {
                    code { (format!("{:.10}", diff.commit)) }
                    span { "Its fixer read " (if diff.trusted { "only trusted text" } else { "text that anyone could have written" }) }
                }
            }
            @if is_whole { (diff::render(&diff.diff)) } @else {
                p.inset { "It is too long for this page. " a href={ "/items/" (told.item.id) "/diff" } { "Read the whole diff." } }
            }
        }
    }
}
