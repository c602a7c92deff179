//! Whether all is connected and moving, and the switches.

use maud::{Html, html};
use roost_commands::wire::{GateStatus, Nothing, OfProject, Status};
use roost_commands::{Answer, Call, landing, record};
use roost_config::secrets;
use roost_events::landing::{Health, Switch};
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

const SHOWN: usize = 20;
const SLOW_SECONDS: i64 = 60;

pub async fn page(call: &Call) -> Answer<Page> {
    let (status, mut gates) = (record::status(call, Nothing {}).await?, Vec::new());
    for project in call.config.projects.keys() {
        gates.push(landing::gate(call, OfProject { project: Some(project.clone()) }).await?);
    }
    let work = json!({ "switch": "work" });
    let switch = html! {
        div #switch data-live {
            @if status.switched_off.iter().any(|off| off.switch == "work") { (Action::new(call, "resume", "Resume all work").style("primary").with(work).done("Resumed").alone()) }
            @else { (Action::new(call, "pause", "Stop everything").style("danger solid").with(work).done("Stopped").alone()) }
        }
    };
    let body = html! {
        div.page {
            (heading("Health", "While all is stopped, no job starts, and nothing is pushed, merged or sent by itself. Signals still come in.", switch))
            div.stack #health data-live {
                (trouble(call, &status))
                (next_steps(call))
                (workers(&status))
                @for gate in &gates { (project(call, &status, gate)) }
                (sources(call, &status))
            }
        }
    };
    Page::new("/health", "Health", body)
}

pub fn next_steps(call: &Call) -> Html {
    let (config, has) = (&call.config, |name| secrets::variable(name).is_some());
    let projects = || config.projects.values();
    let has_mail = !config.mailboxes.is_empty()
        || config.mail.ses_topic.is_some()
        || [secrets::MAIL_TOKEN, secrets::MAILGUN_SIGNING_KEY, secrets::RESEND_WEBHOOK_SECRET].into_iter().any(has);
    let steps = [
        (!config.models.is_empty(), "A model", "Set `ROOST_MODEL`, with `ROOST_MODEL_KEY` or `ROOST_MODEL_URL`."),
        (projects().all(|project| project.has_code()), "Your repository", "Run `roost init` in it."),
        (
            has(secrets::SENTRY_SECRET) || config.sentry.organization.is_some(),
            "Sentry",
            "Set `ROOST_SENTRY_SECRET`, and point an integration at `/hooks/sentry`.",
        ),
        (
            projects().all(|project| project.forge.is_some()),
            "A forge, for pull requests",
            "Add `[projects.NAME.forge]` to `roost.toml`, and set `ROOST_FORGE_TOKEN`.",
        ),
        (has_mail, "Support mail", "Add `[mailboxes.NAME]`, or set `ROOST_MAIL_TOKEN` for your provider's hook."),
        (
            !config.notified().is_empty() && config.outbox.from.is_some() || config.slack.notices.is_some(),
            "A way to reach you",
            "Set `slack.notices`, or `outbox.from` with `ROOST_SMTP_URL` and a founder in `[people]`.",
        ),
    ];
    html! {
        @if steps.iter().any(|(is_done, ..)| !is_done) {
            section.card {
                h2 { "What to connect next" }
                ul.checks {
                    @for (is_done, name, how) in steps {
                        @if is_done { li.yes { (name) span.unseen { " is connected" } } } @else { li.todo { b { (name) } p.dim { (prose(how)) } } }
                    }
                }
                p.dim { "Then restart, and " code { "roost doctor" } " tries each connection." }
            }
        }
    }
}

fn trouble(call: &Call, status: &Status) -> Html {
    let unreadable: Vec<_> = status.set_aside.iter().filter(|delivery| delivery.unreadable).collect();
    html! {
        @if !status.failing.is_empty() {
            section.card {
                div.bar-head { h2 { "Failing work" } (Action::new(call, "retry", "Retry what is parked").done("Sent again").alone()) }
                @for work in status.failing.iter().take(SHOWN) {
                    div.signal { p.meta { (pill(if work.parked { "bad" } else { "warn" }, if work.parked { "Parked" } else { "Retrying" })) span { (words(work.stage)) } span { "Event " (work.position) } } p.text { (clip(&work.error, 400)) } }
                }
            }
        }
        @if !unreadable.is_empty() {
            section.card {
                div.bar-head { h2 { "Unreadable inputs" } (Action::new(call, "reread", "Read them again").done("Read again").alone()) }
                @for delivery in unreadable.iter().take(SHOWN) {
                    div.signal { p.meta { span { (source(&delivery.source.to_string())) } (ago(delivery.time)) a href={ "/api/log/" (delivery.position) "/body" } { "Original" } } p.text { (clip(&delivery.reason, 300)) } }
                }
            }
        }
        @for incident in status.incidents.iter().take(SHOWN) {
            section.card.bar-head {
                h2 { a href="/?view=incident" { "Incident " (incident.id) } " holds " (counted(incident.held, "item")) }
                (Action::new(call, "reopen_incident", "Send them to the panel").with(json!({ "id": incident.id })).done("Sent to the panel").alone())
            }
        }
    }
}

fn workers(status: &Status) -> Html {
    html! {
        section.card {
            h2 { "Workers" }
            table {
                thead { tr { th { "Stage" } th { "State" } th.figure { "Open" } th.figure { "Oldest waiting" } } }
                tbody { @for load in &status.stages {
                    @let is_slow = load.waiting_since.is_some_and(|since| (chrono::Utc::now() - since).num_seconds() > SLOW_SECONDS);
                    tr {
                        td { (words(load.stage)) }
                        td { @if is_slow && load.running == 0 { (pill("bad", "Not getting through its work")) } @else if load.open > 0 { (pill("busy", "At work")) } @else { (pill("", "Nothing to do")) } }
                        td.figure { (number(load.open)) } td.figure { @if let Some(since) = load.waiting_since { (ago(since)) } @else { "–" } }
                    }
                } }
            }
        }
    }
}

fn project(call: &Call, status: &Status, gate: &GateStatus) -> Html {
    let is_founder = call.caller.account.rank == roost_config::Rank::Founder;
    html! {
        section.card {
            h2 { "Project " (gate.project) }
            table { tbody {
                @for switch in Switch::ALL.into_iter().filter(|switch| *switch != Switch::Work) {
                    @let off = status.switched_off.iter().find(|off| off.project == gate.project && off.switch == switch.to_string());
                    @let input = json!({ "switch": switch.to_string(), "project": gate.project });
                    tr {
                        th scope="row" { (source(&switch.to_string())) @if matches!(switch, Switch::Lane(_)) { " lane" } }
                        td { @if let Some(off) = off { (pill("warn", "Off")) " " span.dim { (clip(&off.why, 200)) } } @else { (pill("good", "On")) } }
                        td.figure {
                            @if off.is_none() { (Action::new(call, "pause", "Turn off").style("quiet").with(input).done("Turned off").alone()) }
                            @else if switch.starts_on() || is_founder { (Action::new(call, "resume", "Turn on").style("quiet").with(input).done("Turned on").alone()) }
                        }
                    }
                }
                @for reading in &gate.gates {
                    @let (tone, text) = match reading.health {
                        Some(Health::Good) => ("good", "Open"),
                        Some(Health::Broken | Health::Misconfigured) => ("bad", "Closed"),
                        _ => ("", "Not known"),
                    };
                    tr { th scope="row" { (words(reading.gate)) " gate" } td colspan="2" { (pill(tone, text)) " " span.dim { (clip(&reading.detail, 300)) } } }
                }
                @for environment in status.environments.iter().filter(|environment| environment.project == gate.project) {
                    tr {
                        th scope="row" { "Tests on the base" }
                        td {
                            (if environment.ok { pill("good", "Run") } else { pill("bad", "Broken") }) " " span.dim { (prose(&environment.summary)) }
                            @if !environment.detail.trim().is_empty() { details id={ "environment-" (gate.project) } { summary { "Details" } pre { (environment.detail) } } }
                        }
                        td.figure { (ago(environment.checked_at)) }
                    }
                }
            } }
            @if let Some(reason) = &gate.overridden { p.dim { "The gate is overridden: " (clip(reason, 300)) } }
            @if !gate.open && is_founder {
                form.inline method="post" {
                    label { "Why the gate should open anyway" input id={ "reason-" (gate.project) } name="reason" required; }
                    (Action::new(call, "override_gate", "Override").style("danger").with(json!({ "project": gate.project })).done("Overridden"))
                }
            }
        }
    }
}

fn sources(call: &Call, status: &Status) -> Html {
    let ignored: Vec<_> = status.set_aside.iter().filter(|delivery| !delivery.unreadable).collect();
    html! {
        @if !(status.sources.is_empty() && status.last_signals.is_empty() && ignored.is_empty()) {
            section.card {
                div.bar-head {
                    h2 { "Sources" }
                    @if !call.config.polls().is_empty() { (Action::new(call, "trigger", "Poll now").with(json!({ "name": "poll" })).done("Polling").alone()) }
                }
                table { tbody {
                    @for (name, day) in &status.last_signals { tr { th scope="row" { (source(name)) } td colspan="2" { "Last signal on " (day.format("%-d %B")) } } }
                    @for polled in &status.sources { tr {
                        th scope="row" { "Poll of " (polled.source) }
                        td { @if let Some(error) = &polled.error { (pill("bad", "Failing")) " " (clip(error, 300)) } @else if polled.polled_at.is_some() { (pill("good", "Answers")) } }
                        td.figure { @if let Some(time) = polled.polled_at { (ago(time)) } @else { "Not yet" } }
                    } }
                } }
                @if !ignored.is_empty() {
                    details #ignored { summary { "Lately ignored" } @for delivery in ignored { p.meta { span { (source(&delivery.source.to_string())) } span { (clip(&delivery.reason, 200)) } (ago(delivery.time)) } } }
                }
            }
        }
        @if !status.notices.is_empty() {
            section.card { h2 { "Notices of the last day" } @for notice in &status.notices { p.signal { (prose(&clip(notice.lines().next().unwrap_or_default(), 300))) } } }
        }
    }
}
