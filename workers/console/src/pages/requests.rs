//! Tasks for the coding agent.

use maud::{Html, html};
use roost_commands::wire::{ItemSummary, Search, View};
use roost_commands::{Answer, Call, items};
use roost_events::item::State;
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

pub async fn page(call: &Call) -> Answer<Page> {
    let found = items::search(call, Search { view: View::Requests, ..Search::default() }).await?;
    let progress = call.log.progress().await?;
    let send = Action::new(call, "request", "Send to the agent").style("primary").done("Sent to the agent");
    let may_send = send.is_allowed();
    let body = html! {
        div.page {
            (heading("Requests", "The coding agent does the task in a sandbox and opens a pull request. Only a person merges it.", html! {}))
            @if may_send {
                form.card.stack method="post" {
                    label { "A new task" textarea name="text" rows="3" required data-key="/" placeholder="What should change, and where? The first line is its title." {} }
                    div.row { (send) (project_choice(call)) span.dim.hint { kbd { "Ctrl" } kbd { "Enter" } } }
                }
            }
            div.stack #requests {
                div #none data-live { @if found.items.is_empty() { (empty("No requests yet", "Type a task above, or send an item from its own page.")) } }
                div.stack #all data-live {
                    @for item in &found.items {
                        section.card.stack id={ "request-" (item.id) } {
                            div { h2 { (link(item)) } p.meta { (state(item.state)) (pull(call, item)) span { (usd(item.cost_usd)) } (ago(item.opened)) } }
                            @if let Some((_, doing)) = progress.iter().find(|(owner, _)| owner.ends_with(&item.id)) { p.doing { (sentence(doing)) } }
                            @if let Some(need) = &item.need { p { (prose(&sentence(need))) } }
                            @else if let Some(what) = &item.waits_for { p.dim { "Waits for " (prose(what)) "." } }
                            @if may_send && [State::InReview, State::Fixed, State::NeedsHuman].contains(&item.state) { (follow_up(call, item)) }
                        }
                    }
                    @if found.has_more { a href="/?view=requests&page=1" { "Earlier requests" } }
                }
            }
        }
    };
    Page::new("/requests", "Requests", body)
}

pub fn follow_up(call: &Call, item: &ItemSummary) -> Html {
    let is_again = item.is_request || item.pull_request.is_some();
    let (label, button) =
        if is_again { ("Follow up", "Run again") } else { ("Instructions for the coding agent", "Send to the agent") };
    html! {
        form.stack.tight method="post" {
            label { (label) textarea id={ "more-" (item.id) } name="text" rows="2" required[is_again] placeholder=(if is_again { "What should be different?" } else { "Optional" }) {} }
            div.row { (Action::new(call, "request", button).with(json!({ "id": item.id })).done("Sent to the agent")) }
        }
    }
}
