//! Questions about the code.

use maud::{Html, html};
use roost_commands::wire::Nothing;
use roost_commands::{Answer, Call, questions};
use roost_events::question::Analysis;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

/// Of the answers before the latest, whose lines would otherwise fill the page.
const EARLIER_QUOTES: usize = 4;

pub async fn page(call: &Call) -> Answer<Page> {
    let asked = questions::list_questions(call, Nothing {}).await?;
    let ask = Action::new(call, "ask", "Ask").style("primary").done("Asked");
    let body = html! {
        div.page {
            (heading("Ask the codebase", "The analyst can only read. Each file and line that it cites is looked up in the commit.", html! {}))
            @if ask.is_allowed() {
                form.card.stack method="post" {
                    label { "A question" textarea name="text" rows="2" required data-key="/" placeholder="Where is shipping priced, and what happens for a country without a rate?" {} }
                    div.row { (ask) (project_choice(call)) span.dim.hint { kbd { "Ctrl" } kbd { "Enter" } } }
                }
            }
            div.stack #answers data-live {
                @if asked.is_empty() { (empty("No questions yet", "Answers stay here for the whole team to read.")) }
                @for (index, question) in asked.iter().enumerate() {
                    section.card.stack {
                        div { h2.text { (clip(&question.text, 600)) } p.meta { span { (question.by) } (ago(question.time)) } }
                        @match &question.answer {
                            Some(answer) => (analysis(answer, if index == 0 { usize::MAX } else { EARLIER_QUOTES })),
                            None => p.doing { (sentence(question.doing.as_deref().unwrap_or("waiting for the analyst"))) },
                        }
                    }
                }
            }
        }
    };
    Page::new("/ask", "Ask the codebase", body)
}

fn analysis(answer: &Analysis, quotes: usize) -> Html {
    let invented = answer.citations.iter().filter(|citation| citation.lines.is_none()).count() as i64;
    html! {
        @if invented > 0 { p.banner { "Do not rely on this answer: " (counted(invented, "citation")) " could not be found." } }
        p.text { (prose(&clip(&answer.text, 4000))) }
        @for (index, citation) in answer.citations.iter().enumerate() {
            div.trace {
                p { b { (clip(&citation.place, 200)) } " " @if citation.lines.is_some() { (pill("good", "Exists")) } @else { (pill("bad", "Does not exist")) } }
                @if let Some(lines) = citation.lines.as_ref().filter(|_| index < quotes) { div.frame.text { (clip(lines, 800)) } }
            }
        }
        @if let Some(commit) = &answer.commit { p.meta { span { "Read at" } code { (format!("{commit:.10}")) } @if answer.citations.is_empty() { span { "It cites nothing." } } } }
    }
}
