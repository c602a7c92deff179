//! What needs a person, beside the brief of the one that is chosen.

use maud::{Html, html};
use roost_commands::wire::{Found, ItemStory, Nothing, Proposal, ProposalState, Search, ShowItem, View};
use roost_commands::{Answer, Call, items, proposals};
use roost_events::signal::Source;
use serde_json::json;

use crate::action::Action;
use crate::charts::score_strip;
use crate::frame::Page;
use crate::parts::*;
use crate::{brief, diff};

const SOURCES: [Source; 7] =
    [Source::Sentry, Source::Mail, Source::Slack, Source::Forge, Source::Qa, Source::Feedback, Source::Report];
const VIEWS: [(View, &str); 3] =
    [(View::Inbox, "Needs a person"), (View::Incident, "Held in incidents"), (View::All, "All items")];
const PROPOSALS_SHOWN: usize = 5;

#[derive(serde::Deserialize)]
pub struct Chosen {
    item: Option<String>,
}

fn address(wanted: &Search, page: u32) -> String {
    format!("/?{}", serde_urlencoded::to_string(Search { page, ..wanted.clone() }).unwrap_or_default())
}

pub async fn page(call: &Call, wanted: Search, chosen: Chosen) -> Answer<Page> {
    let (found, mut proposed) =
        futures::try_join!(items::search(call, wanted.clone()), proposals::list_proposals(call, Nothing {}))?;
    proposed.retain(|proposal| proposal.state == ProposalState::Open);
    let current = chosen.item.clone().or(found.items.first().map(|item| item.id.clone()));
    let pane = match &current {
        Some(id) => pane(call, &items::show_item(call, ShowItem { id: id.clone(), after: 0 }).await?).await?,
        None => nothing(call, &wanted).await?,
    };
    let body = html! {
        div.split.chosen[chosen.item.is_some()].vacant[current.is_none()] {
            div.listing {
                h1.unseen { "Inbox" }
                (filters(call, &wanted))
                div #list data-live data-seen=(found.seen) {
                    @for one in proposed.iter().rev().take(PROPOSALS_SHOWN) { (proposal(call, one)) }
                    (rows(call, &found, &wanted, current.as_deref()))
                }
            }
            div #pane data-item=[&current] { (pane) }
        }
        template #cleared { (empty("Nothing needs you", "That was the last one. New decisions appear here as they arrive.")) }
    };
    Page::new("/", "Inbox", body)
}

fn filters(call: &Call, wanted: &Search) -> Html {
    html! {
        form #filters role="search" action="/" {
            input type="search" name="q" value=(wanted.q) placeholder="Search words, an address or an id" aria-label="Search" data-key="/" autocomplete="off";
            div.row {
                select name="view" aria-label="View" {
                    @for (view, name) in VIEWS { option value=(view) selected[view == wanted.view] { (name) } }
                }
                select name="source" aria-label="Source" {
                    option value="" { "Any source" }
                    @for one in SOURCES { option value=(one) selected[wanted.source == Some(one)] { (source(&one.to_string())) } }
                }
                @if call.config.projects.len() > 1 {
                    select name="project" aria-label="Project" {
                        option value="" { "Any project" }
                        @for name in call.config.projects.keys() { option selected[wanted.project.as_ref() == Some(name)] { (name) } }
                    }
                }
                @if let Some(program) = &wanted.program { label.check { input type="checkbox" name="program" value=(program) checked; "In the program" } }
            }
        }
    }
}

fn rows(call: &Call, found: &Found, wanted: &Search, current: Option<&str>) -> Html {
    let (may_decide, here) = (Action::new(call, "decline", "").is_allowed(), address(wanted, wanted.page));
    html! {
        ul.rows {
            @for item in &found.items {
                li data-item=(item.id) data-commit[item.awaits_commit_approval] {
                    @if may_decide { input type="checkbox" aria-label={ "Select " (clip(&item.title, 60)) }; }
                    a href={ (here) "&item=" (item.id) } aria-current=[(current == Some(&item.id)).then_some("true")] {
                        span.title { (clip(&item.title, 160)) }
                        span.meta { (reach(item)) }
                        span.standing {
                            @if item.awaits_commit_approval { (pill("good", "Fix ready")) }
                            @else if item.need.is_some() && !item.scores.is_empty() { (score_strip(&item.scores, call.config.rules().spread)) }
                            @else { (state(item.state)) }
                        }
                    }
                }
            }
        }
        p.meta.inset {
            @if wanted.page > 0 { a href=(address(wanted, wanted.page - 1)) { "Previous page" } }
            @if found.has_more { a href=(address(wanted, wanted.page.saturating_add(1))) { "Next page" } }
            @if wanted.view == View::All && !found.items.is_empty() { a href="/items.csv" { "Export all as CSV" } }
        }
    }
}

fn proposal(call: &Call, proposal: &Proposal) -> Html {
    let answer = |label, allow, done| {
        Action::new(call, "settle", label).with(json!({ "proposal": proposal.id, "allow": allow })).done(done)
    };
    html! {
        form.proposal method="post" {
            p { b { (proposal.by) } " proposes " code { (proposal.command) } }
            dl.facts {
                @for (name, value) in proposal.input.as_object().into_iter().flatten() {
                    dt { (words(name)) }
                    dd.text {
                        @match value.as_str() {
                            Some(id) if name == "id" && id.chars().all(char::is_alphanumeric) && ["approve", "decline", "request", "merge", "split", "reopen"].contains(&proposal.command.as_str()) => a href={ "/items/" (id) } { (id) },
                            Some(text) => (text),
                            None => (value),
                        }
                    }
                }
            }
            div.row { (answer("Allow", true, "Allowed").style("primary")) (answer("Refuse", false, "Refused")) }
        }
    }
}

async fn pane(call: &Call, told: &ItemStory) -> Answer<Html> {
    let (item, fix) = (&told.item, brief::diff_of(call, told).await?);
    let shown = fix.as_ref().filter(|fix| diff::fits_on_a_page(&fix.diff));
    let traced = told.latest_signals.iter().rfind(|signal| !signal.exceptions.is_empty());
    Ok(html! {
        div.reading {
            a.back href="/" { "Back to the list" }
            p.meta { (state(item.state)) code { (item.id) } (reach(item)) (pull(call, item)) }
            h2.subject { a href={ "/items/" (item.id) } data-key="o" { (clip(&item.title, 200)) } }
            @if told.brief.is_none() { p { (prose(&clip(&told.summary, 600))) } }
            (brief::card(call, told))
            @if let Some(fix) = &fix { (brief::change(told, fix, shown.is_some())) }
            @if let Some(first) = traced.or(told.latest_signals.first()) { section.card aria-label="The report" { (signal(first, true)) } }
        }
        @if told.brief.is_some() { (brief::verdicts(call, told, shown)) }
    })
}

async fn nothing(call: &Call, wanted: &Search) -> Answer<Html> {
    if !wanted.q.is_empty() || wanted.source.is_some() || wanted.view == View::Incident {
        let wider = address(&Search { view: View::All, source: None, ..wanted.clone() }, 0);
        return Ok(
            html! { (empty("Nothing found", "No item here matches.")) p.centered { a href=(wider) { "Search all items" } } },
        );
    }
    let is_new = items::search(call, Search { view: View::All, ..Search::default() }).await?.items.is_empty();
    Ok(html! {
        @if is_new {
            div.reading { (empty("Nothing has come in yet", "Connect these, and decisions will appear here.")) (super::health::next_steps(call)) }
        } @else {
            (empty("Nothing needs you", "New decisions appear here as they arrive."))
        }
    })
}
