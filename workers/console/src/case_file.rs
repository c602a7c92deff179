//! A case file as one page that needs nothing else, for a reader who is no engineer.

use maud::{DOCTYPE, Html, html};
use roost_audit::Verified;
use roost_commands::case_file::CaseFile;
use roost_commands::wire::Line;

use crate::parts::*;

pub fn case_file(case: &CaseFile, verified: &Verified, key: &str) -> String {
    let title = if case.report.title.is_empty() { "A report that has been erased" } else { &case.report.title };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Case file " (case.item.id) }
                style { (Html::from_already_escaped_const(crate::STYLE)) "body{display:block}.timeline li{grid-template-columns:11.5rem 1fr}" }
            }
            body { main { div.page {
                div {
                    p.meta { (state(case.item.state())) span { "Case file " code { (case.item.id) } } span { (counted(case.signals as i64, "signal")) } span { "Models cost " (case.cost) } }
                    h1.subject { (clip(title, 200)) }
                }
                section.card.stack.tight {
                    h2 { "Can this record be trusted?" }
                    p {
                        "Each of its " (counted(verified.events as i64, "event")) " was checked against a signed record of all " (number(verified.size as i64))
                        ". None has been changed since it was signed. That does not show that what was recorded was true, or that nothing is left out of this file."
                    }
                    @if verified.erased_blobs > 0 { p { "Some texts have been erased on purpose, and each erasure is itself on record." } }
                    p.dim { "This page is not signed. To check for yourself, run " code { "roost audit verify" } " on the bundle, with a key that you have from its owner." }
                    p.dim.text { "Exported " (verified.manifest.exported.format("%F %R UTC")) ", and checked with " code { (key) } }
                }
                section.card.stack.tight {
                    h2 { "Who allowed what?" }
                    @if case.story.iter().all(|(_, is_authority)| !is_authority) { p { "Nobody has allowed a change." } }
                    (lines(case.story.iter().filter(|(_, is_authority)| *is_authority).map(|(line, _)| line)))
                }
                @if !case.report.body.trim().is_empty() { section.card.stack.tight { h2 { "What was reported?" } p.text { (clip(case.report.body.trim(), 5000)) } } }
                section.card.stack.tight { h2 { "What happened, step by step?" } (lines(case.story.iter().map(|(line, _)| line))) }
                @if !case.diff.is_empty() {
                    section.card.stack.tight { h2 { "What was the change?" } p.dim { "Green lines were added to the code, and red ones removed." } (crate::diff::render(&case.diff)) }
                }
                @if !case.transcripts.is_empty() {
                    section.card.stack.tight {
                        h2 { "What did the models see and say?" }
                        @for (job, text) in &case.transcripts { details { summary { (job) } p.text.mono { (text) } } }
                    }
                }
            } } }
        }
    };
    page.into_string()
}

fn lines<'a>(lines: impl Iterator<Item = &'a Line>) -> Html {
    html! {
        ol.timeline { @for line in lines { li {
            time title={ "Event " (line.position) } { (line.time.format("%F %R UTC")) }
            div { (prose(&line.text)) @if !line.detail.is_empty() { p.text { (clip(line.detail.trim(), 2000)) } } }
        } } }
    }
}
