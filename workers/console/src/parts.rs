//! Small pieces that several pages share. maud escapes all text, so what comes from outside stays text.

use maud::{Html, html};
use roost_commands::Call;
use roost_commands::wire::{ItemSummary, SignalSummary};
use roost_events::item::State;
use roost_events::{Money, Time};

const FRAMES_SHOWN: usize = 12;

pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}

pub fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn sentence(text: &str) -> String {
    format!("{}.", capital(text.trim_end_matches('.')))
}

pub fn words(name: impl ToString) -> String {
    capital(&name.to_string().replace('_', " "))
}

pub fn usd(dollars: f64) -> String {
    Money::from_dollars(dollars).to_string()
}

pub fn number(value: i64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn counted(count: i64, thing: &str) -> String {
    format!("{} {thing}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn span_of(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..90.0 => format!("{seconds:.0} s"),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

pub fn ago(time: Time) -> Html {
    let seconds = (chrono::Utc::now() - time).num_seconds();
    html! {
        time datetime=(time.format("%FT%TZ")) title=(time.format("%F %T UTC")) {
            @if seconds < 90 { "just now" } @else { (span_of(seconds as f64)) " ago" }
        }
    }
}

/// What stands between backticks is set as code.
pub fn prose(text: &str) -> Html {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|letter| is_paired && letter == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn pill(tone: &str, text: impl maud::ToHtml) -> Html {
    html! { span class={ "pill " (tone) } { (text) } }
}

pub fn state(state: State) -> Html {
    let tone = match state {
        State::NeedsHuman | State::Incident => "warn",
        State::EnvironmentBroken => "bad",
        State::Fixed | State::InReview | State::Merged | State::Live | State::Resolved => "good",
        state if state.is_active() => "busy",
        _ => "",
    };
    pill(tone, if state == State::NeedsHuman { "Needs a person".into() } else { words(state) })
}

pub fn empty(heading: &str, text: &str) -> Html {
    html! { div.empty { img src=(crate::asset("icon.svg")) alt="" width="40" height="40"; h2 { (heading) } p { (prose(text)) } } }
}

pub fn heading(title: &str, about: &str, beside: Html) -> Html {
    html! { div.head { div { h1 { (title) } p.dim { (about) } } div.row { (beside) } } }
}

pub fn link(item: &ItemSummary) -> Html {
    html! { a.title href={ "/items/" (item.id) } { (clip(&item.title, 160)) } }
}

pub fn reach(item: &ItemSummary) -> Html {
    html! {
        span { (source(&item.source)) }
        span { (counted(item.signals, "signal")) }
        @if !item.reporters.is_empty() { span { (counted(item.reporters.len() as i64, "reporter")) } }
        (ago(item.opened))
    }
}

pub fn source(name: &str) -> String {
    if name == "qa" { "Tests".into() } else { words(name) }
}

pub fn pull(call: &Call, item: &ItemSummary) -> Html {
    pull_in(call, &item.project, item.pull_request.map(|number| number as u64))
}

pub fn pull_in(call: &Call, project: &str, number: Option<u64>) -> Html {
    let forge = call.config.project(project).and_then(|project| project.forge.as_ref());
    html! {
        @if let Some((forge, number)) = forge.zip(number) {
            @let pulls = if forge.kind == roost_config::ForgeKind::Github { "pull" } else { "pulls" };
            a href={ (forge.web_url()) "/" (forge.repository) "/" (pulls) "/" (number) } { "Pull request #" (number) }
        }
    }
}

/// Only where there is a choice.
pub fn project_choice(call: &Call) -> Html {
    html! {
        @if call.config.projects.len() > 1 {
            select name="project" aria-label="Project" { @for name in call.config.projects.keys() { option { (name) } } }
        }
    }
}

pub fn signal(signal: &SignalSummary, with_trace: bool) -> Html {
    let body = format!("/api/log/{}", signal.position);
    html! {
        div.signal {
            p.meta {
                b { (clip(signal.reporter.as_deref().unwrap_or(if signal.is_answer { "A colleague" } else { "" }), 80)) }
                span { (source(&signal.source.to_string())) }
                (ago(signal.time))
                a href={ (body) "/body" } { "Original" }
                @for (name, number) in signal.attachments.iter().take(10).zip(1..) {
                    a href={ (body) "/attachments/" (number) } { (clip(name, 40)) }
                }
            }
            @if !signal.body.is_empty() { p.text { (clip(signal.body.trim(), 1200)) } }
            @for error in signal.exceptions.iter().rev().take(if with_trace { 3 } else { 0 }) {
                div.trace {
                    p { b { (clip(&error.class, 100)) } " " (clip(&error.message, 300)) }
                    @for frame in error.frames.iter().rev().take(FRAMES_SHOWN) {
                        div.frame.library[frame.in_app == Some(false)] {
                            b { (clip(frame.function.as_deref().unwrap_or("?"), 80)) } " "
                            span.dim { (clip(&frame.file, 160)) @if let Some(line) = frame.line { ":" (line) } }
                            @if let Some(code) = frame.code.as_ref().filter(|_| frame.in_app != Some(false)) { div.line { (clip(code.trim(), 200)) } }
                        }
                    }
                }
            }
        }
    }
}
