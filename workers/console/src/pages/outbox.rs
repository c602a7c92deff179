//! Letters that have not gone.

use maud::{Html, html};
use roost_commands::wire::LetterSummary;
use roost_commands::{Answer, Call};
use roost_events::Position;
use roost_events::letter::LetterState;
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

const SHOWN: usize = 20;
const EDITABLE_BYTES: usize = 4000;

pub async fn page(call: &Call) -> Answer<Page> {
    let seen = call.log.head().await?;
    let letters = call.waiting_letters(SHOWN + 1).await?;
    let body = html! {
        div.page {
            (heading("Outbox", "What is for anyone outside the team waits here first.", html! {}))
            div.stack #letters data-live {
                @if letters.is_empty() { (empty("No letter is waiting", "Wren's answers, your replies and news of a fix appear here before they go.")) }
                @for one in letters.iter().take(SHOWN) { (letter(call, one, seen)) }
                @if letters.len() > SHOWN { p.dim { "More are waiting. " code { "roost outbox" } " lists them." } }
            }
        }
    };
    Page::new("/outbox", "Outbox", body)
}

fn letter(call: &Call, letter: &LetterSummary, seen: Position) -> Html {
    let act = |command, label, done| {
        Action::new(call, command, label).with(json!({ "id": letter.id, "seen": seen })).done(done)
    };
    let (tone, standing, send, stop) = match letter.state {
        LetterState::Draft => ("", "Waits for a person".into(), "Send now", "Veto"),
        LetterState::Unknown => ("bad", "May or may not have arrived".into(), "Send it again", "Leave it at that"),
        LetterState::Failed | LetterState::NotSent => ("bad", words(letter.state), "Try again", "Drop it"),
        state => ("busy", words(state), "Send now", "Veto"),
    };
    let may_edit = act("edit", "", "").is_allowed() && letter.state.is_open() && letter.text.len() <= EDITABLE_BYTES;
    html! {
        form.card.stack.tight method="post" {
            div.bar-head {
                h2 { "To " (clip(&letter.to, 100)) }
                p.meta {
                    @if let Some(item) = &letter.item { a href={ "/items/" (item) } { "Its item" } }
                    span { (words(letter.purpose)) }
                    @match letter.goes_in_seconds {
                        Some(seconds) => (pill("warn", html! { "Goes in " span data-seconds=(seconds) { (span_of(seconds as f64)) } })),
                        None => (pill(tone, standing)),
                    }
                }
            }
            @if !letter.detail.is_empty() { p.dim { (prose(&sentence(&clip(&letter.detail, 400)))) } }
            @if !letter.answers.is_empty() { blockquote.text { (letter.answers.trim()) } }
            @if may_edit {
                textarea id={ "text-" (letter.id) } name="text" rows=(letter.text.lines().count().clamp(3, 11) + 1) required aria-label={ "The letter to " (clip(&letter.to, 100)) } { (letter.text) }
            } @else { p.text { (clip(&letter.text, EDITABLE_BYTES)) } }
            @if letter.state.is_open() {
                div.row {
                    @if may_edit { (act("edit", "Save changes", "Saved")) }
                    (act("send", send, "On its way").after("edit"))
                    (act("veto", stop, "Stopped").style("danger"))
                }
            }
        }
    }
}
