//! The registry.

use maud::{Html, html};
use roost_commands::wire::{AgentStatus, OfProject};
use roost_commands::{Answer, Call, agents};
use roost_config::Rank;
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

pub async fn page(call: &Call) -> Answer<Page> {
    let all = agents::list_agents(call, OfProject { project: None }).await?;
    let body = html! {
        div.page.wide {
            (heading("Agents", "A clean record suggests a promotion, and a founder grants it. Caps, schedules and models are set in roost.toml.", html! {}))
            div.stack #agents data-live {
                @for project in all.chunk_by(|a, b| a.project == b.project) {
                    @if call.config.projects.len() > 1 { h2 { "Project " (project[0].project) } }
                    div.halves { @for agent in project { (card(call, agent)) } }
                }
            }
        }
    };
    Page::new("/agents", "Agents", body)
}

fn card(call: &Call, agent: &AgentStatus) -> Html {
    let switch = |command, label, done| {
        Action::new(call, command, label)
            .style("quiet")
            .with(json!({ "switch": agent.name, "project": agent.project }))
            .done(done)
            .alone()
    };
    let of = |cap: Option<String>| html! { @if let Some(cap) = cap { span.dim { " of " (cap) } } };
    let below = agent.rungs.iter().rfind(|rung| **rung < agent.rung).map(|rung| (rung, "Demote"));
    let above = agent
        .rungs
        .iter()
        .find(|rung| **rung > agent.rung && call.caller.account.rank == Rank::Founder)
        .map(|rung| (rung, "Promote"));
    html! {
        section.card.stack.tight {
            div.bar-head {
                h2 { (capital(&agent.name)) }
                p.meta { @if agent.is_paused { (pill("warn", "Paused")) } (pill("", words(agent.rung))) }
            }
            p.dim { (agent.does) "." }
            dl.facts {
                dt { "Today" }
                dd { (counted(agent.jobs_today, "job")) (of(agent.jobs_cap.map(|cap| cap.to_string()))) ", " (usd(agent.spent_today_usd)) (of(agent.spend_cap_usd.map(usd))) }
                dt { "Runs" }
                dd { @if agent.schedules.is_empty() { "When there is work" } @for (job, line) in &agent.schedules { div { (words(job)) " " code { (line) } } } }
                @if !agent.route.is_empty() { dt { "Models" } dd { (agent.route.join(", ")) } }
                @if let Some(owner) = &agent.owner { dt { "Owner" } dd { (owner) } }
                @if agent.rungs.len() > 1 {
                    dt { "Record" }
                    dd { (agent.record.kept) " kept, " (agent.record.corrected) " corrected " @if agent.suggested_rung.is_some() { (pill("good", "Ready for promotion")) } }
                }
            }
            div.row {
                @if agent.is_paused { (switch("resume", "Resume", "Resumed")) } @else { (switch("pause", "Pause", "Paused")) }
                @for (rung, deed) in below.into_iter().chain(above) {
                    @let label = format!("{deed} to {}", words(rung).to_lowercase());
                    (Action::new(call, "set_rung", &label).style("quiet").with(json!({ "name": agent.name, "rung": rung, "project": agent.project })).done("Done").alone())
                }
            }
        }
    }
}
