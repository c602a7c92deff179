//! What is around every page.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};
use roost_commands::{Answer, Call, Problem};
use roost_events::landing::Switch;
use roost_log::INBOX_COUNTED;

use crate::action::Action;
use crate::asset;
use crate::parts::{empty, sentence};

pub struct Page {
    pub title: String,
    /// The path of the section that it belongs to.
    pub section: &'static str,
    pub body: Html,
}

impl Page {
    pub fn new(section: &'static str, title: impl Into<String>, body: Html) -> Answer<Self> {
        Ok(Self { title: title.into(), section, body })
    }
}

/// Path, name, the key that follows `g`, and an icon's outline.
const SECTIONS: [(&str, &str, &str, &str); 11] = [
    ("/", "Inbox", "i", "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 2h3l1-2H14"),
    ("/queue", "Fix queue", "q", "M2.5 3h3v10h-3zM6.5 3h3v7h-3zM10.5 3h3v4h-3z"),
    ("/requests", "Requests", "r", "M4 5v8M4 2.5v.5M12 13V7a2 2 0 00-2-2H7.5M9.5 3l-2 2 2 2"),
    ("/ask", "Ask", "a", "M2.5 3h11v8h-6l-3 2.5V11h-2zM5.5 6h5M5.5 8.2h3"),
    ("/outbox", "Outbox", "o", "M14 2L2 7l4.5 2.5L9 14zM14 2L6.5 9.5"),
    ("/papers", "Papers", "w", "M4 2h5.5L12 4.5V14H4zM6.2 7h3.6M6.2 9.2h3.6M6.2 11.4h2"),
    ("/agents", "Agents", "e", "M3 5.5h10v7H3zM8 5.5V3M6 8.5v1M10 8.5v1"),
    (
        "/lessons",
        "Lessons",
        "s",
        "M8 4.2C6.8 3.2 4.8 3 2.5 3v9.3c2.3 0 4.3.2 5.5 1.2 1.2-1 3.2-1.2 5.5-1.2V3C11.2 3 9.2 3.2 8 4.2zv9.3",
    ),
    ("/ledger", "Ledger", "l", "M2.5 2.5v11h11M5.5 11V8M8.5 11V5M11.5 11V7"),
    ("/health", "Health", "h", "M1.5 8h3l2-5 3 10 2-5h3"),
    ("/people", "People", "p", "M8 7.5a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM3 13.5c.4-2.5 2.4-3.8 5-3.8s4.6 1.3 5 3.8"),
];

const KEYS: [(&str, &str); 9] = [
    ("j k", "Next and previous"),
    ("a d", "Approve, decline"),
    ("u", "Undo the last verdict"),
    ("r", "Reply with the verdict"),
    ("x", "Select, to decide on several"),
    ("o", "Open the item"),
    ("/", "Search, or write"),
    ("g", "Go to a page, by its first letter (q fix queue, w papers, e agents, s lessons)"),
    ("t", "Light or dark"),
];

pub fn document(title: &str, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Nightroost" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("console.css"));
                script src=(asset("console.js")) {}
            }
            body { (body) }
        }
    }
}

pub fn brand() -> Html {
    html! { span.brand { img src=(asset("icon.svg")) alt="" width="22" height="22"; span { "Nightroost" } } }
}

pub async fn framed(call: &Call, page: Answer<Page>) -> Response {
    let (status, page) = match page {
        Ok(page) => (200, page),
        Err(Problem(status, why)) => {
            let body =
                html! { div.page { h1.unseen { "Not shown" } (empty("That cannot be shown", &sentence(&why))) } };
            (status, Page { title: "Not shown".into(), section: "", body })
        }
    };
    let (inbox, letters, switches) =
        futures::join!(call.log.inbox_count(), call.letters_needing_a_look(), call.log.switches());
    let is_stopped = switches
        .is_ok_and(|switches| call.config.projects.keys().any(|project| !switches.is_on(project, Switch::Work)));
    let count = |path| match path {
        "/" => inbox.as_ref().ok().copied(),
        "/outbox" => letters.as_ref().ok().map(|letters| *letters as i64),
        _ => None,
    };
    let account = &call.caller.account;
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.side {
            (brand())
            nav #sections data-live aria-label="Pages" {
                @for (path, name, key, icon) in SECTIONS {
                    a href=(path) data-go=(key) aria-current=[(path == page.section).then_some("page")] {
                        svg viewBox="0 0 16 16" aria-hidden="true" { path d=(icon) {} }
                        (name)
                        @if let Some(count @ 1..) = count(path) {
                            span.count { @if count < INBOX_COUNTED { (count) } @else { "999+" } }
                        }
                    }
                }
            }
            div.who {
                p { b { (account.name) } " " span.dim { (account.rank) } }
                div.row {
                    button.quiet type="button" data-key="?" popovertarget="keys" { "Keys" }
                    button.quiet #theme type="button" data-key="t" { "Theme" }
                    (Action::new(call, "sign_out", "Sign out").style("quiet").go("/").alone())
                }
            }
        }
        main #main tabindex="-1" {
            noscript { p.banner { "The console's buttons need JavaScript." } }
            div #stopped data-live {
                @if is_stopped { p.banner { "Work is stopped. " a href="/health" { "Resume it on the Health page." } } }
            }
            (page.body)
        }
        div #toasts role="status" {}
        div #keys popover {
            h2 { "Keys" }
            dl { @for (keys, does) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } } } dd { (does) } } }
        }
    };
    (StatusCode::from_u16(status).unwrap_or(StatusCode::OK), document(&page.title, body)).into_response()
}
