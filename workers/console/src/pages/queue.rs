//! Fixes, from waiting to landed.

use maud::{Html, html};
use roost_commands::wire::{Found, ItemSummary, Nothing, Search, View};
use roost_commands::{Answer, Call, items, record};
use serde_json::json;

use crate::action::Action;
use crate::charts::bar;
use crate::frame::Page;
use crate::parts::*;

const SHOWN: usize = 12;

pub async fn page(call: &Call) -> Answer<Page> {
    let list = |view| items::search(call, Search { view, ..Search::default() });
    let (waiting, running, proven, landed, stopped) = futures::try_join!(
        list(View::Waiting),
        list(View::Running),
        list(View::Proven),
        list(View::Landed),
        list(View::Stopped)
    )?;
    let (status, progress, fixer) =
        (record::status(call, Nothing {}).await?, call.log.progress().await?, &call.config.fixer);
    let meter = |name: &str, used: f64, most: f64, text: String| html! { div.card.stat { span.dim { (name) } b { (text) } (bar(used.min(most), 0.0, most)) } };
    let slots = |name, used: i64, most: u32| meter(name, used as f64, most.into(), format!("{used} of {most}"));
    let act = |command, label, done, found: &Found, item: &ItemSummary| {
        Action::new(call, command, label)
            .style("quiet")
            .with(json!({ "id": item.id, "seen": found.seen }))
            .done(done)
            .alone()
    };
    let cancel = |found: &Found, item: &ItemSummary| act("decline", "Cancel", "Cancelled", found, item);
    let doing = |item: &ItemSummary| {
        progress.iter().find(|(owner, _)| owner.ends_with(&item.id)).map_or("between steps", |(_, doing)| doing)
    };
    let body = html! {
        div.page.wide {
            (heading("Fix queue", "What the fixer has waiting, running, proven and landed.", html! {}))
            div.stack #queue data-live {
                div.stats {
                    (slots("Fixers at work", status.fixers_running, fixer.at_once))
                    (slots("Fixes started today", status.fixes_today, fixer.per_day))
                    (meter("Spent or reserved today", status.spent_today_usd, status.daily_cap_usd, format!("{} of {}", usd(status.spent_today_usd), usd(status.daily_cap_usd))))
                }
                div.board {
                    (column(call, "Waiting", View::Waiting, &waiting, |item| html! { (waits(item)) (cancel(&waiting, item)) }))
                    (column(call, "Running", View::Running, &running, |item| html! { p.doing { (sentence(doing(item))) } (cancel(&running, item)) }))
                    (column(call, "Proven", View::Proven, &proven, waits))
                    (column(call, "Landed", View::Landed, &landed, |item| html! { p { (state(item.state)) } }))
                }
                @if !stopped.items.is_empty() {
                    div.board.across {
                        (column(call, "Stopped", View::Stopped, &stopped, |item| html! {
                            p.dim { (sentence(item.need.as_deref().unwrap_or_default())) } (act("approve", "Retry", "Queued again", &stopped, item))
                        }))
                    }
                }
            }
        }
    };
    Page::new("/queue", "Fix queue", body)
}

fn waits(item: &ItemSummary) -> Html {
    html! { @if let Some(what) = &item.waits_for { p.dim { "Waits for " (prose(what)) "." } } }
}

fn column(call: &Call, name: &str, view: View, found: &Found, more: impl Fn(&ItemSummary) -> Html) -> Html {
    html! {
        section {
            h2 { (name) " " span.dim { (found.items.len()) @if found.has_more { "+" } } }
            @for item in found.items.iter().take(SHOWN) {
                div.card.ticket { (link(item)) p.meta { span { (source(&item.source)) } span { (usd(item.cost_usd)) } (pull(call, item)) } (more(item)) }
            }
            @if found.items.is_empty() { p.none { "None" } }
            @if found.items.len() > SHOWN { a href={ "/?view=" (view) } { "All of these" } }
        }
    }
}
