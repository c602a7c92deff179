//! Spend, and what it bought.

use maud::{Html, html};
use roost_commands::ledger::{self, RUNS_LISTED};
use roost_commands::wire::{Ledger, Period, Run, WhichRuns};
use roost_commands::{Answer, Call};

use crate::charts::{bar, spend_by_day};
use crate::frame::Page;
use crate::parts::*;

pub async fn page(call: &Call, period: Period, which: WhichRuns) -> Answer<Page> {
    let which = WhichRuns { limit: None, ..which };
    let (ledger, runs) = futures::try_join!(ledger::ledger(call, period), ledger::list_runs(call, which.clone()))?;
    let periods = html! {
        nav.tabs aria-label="Period" {
            @for days in [7, 30, 90] { a href={ "/ledger?days=" (days) } aria-current=[(days == ledger.days.len()).then_some("true")] { (days) " days" } }
        }
    };
    let body = html! {
        div.page.wide {
            (heading("Ledger", "Measured is what providers reported. Assumed is the worst case, charged where no report came.", periods))
            div.stack #ledger data-live {
                (totals(&ledger))
                @if ledger.agents.is_empty() { (empty("No agent has run in this period", "Spend, tokens and the way from signal to fix are charted here.")) } @else { (charts(&ledger)) }
                (programs(&ledger))
                @if !runs.is_empty() { (run_list(&runs, &which)) }
            }
        }
    };
    Page::new("/ledger", "Ledger", body)
}

fn share(part: i64, whole: i64) -> String {
    if whole == 0 { "–".into() } else { format!("{:.0}%", 100.0 * part as f64 / whole as f64) }
}

fn totals(ledger: &Ledger) -> Html {
    let sum = |of: fn(&roost_commands::wire::AgentSpend) -> f64| ledger.agents.iter().map(of).sum::<f64>();
    let (measured, assumed) = (sum(|agent| agent.measured_usd), sum(|agent| agent.assumed_usd));
    let (cached, prompt) = ledger
        .models
        .iter()
        .fold((0, 0), |(cached, prompt), model| (cached + model.cached_tokens, prompt + model.prompt_tokens));
    let each = |total: f64, count: i64, shown: fn(f64) -> String| {
        if count == 0 { "–".into() } else { shown(total / count as f64) }
    };
    let judged = ledger.funnel.iter().find(|(step, _)| step == "judged").map_or(0, |(_, count)| *count);
    let model_seconds =
        sum(|agent| if ["proof", "canary"].contains(&agent.agent.as_str()) { 0.0 } else { agent.seconds });
    let stat = |name: &str, value: String, note: String| html! { div.card.stat { span.dim { (name) } b { (value) } span.dim { (note) } } };
    html! {
        div.stats {
            (stat("Measured spend", usd(measured), format!("and {} assumed", usd(assumed))))
            (stat("Cost per landed fix", each(measured, ledger.landed, usd), format!("measured, over {} landed", number(ledger.landed))))
            (stat("Served from cache", share(cached, prompt), format!("of {} prompt tokens", number(prompt))))
            (stat("Wait for a person", each(ledger.decision_seconds as f64, ledger.decisions, span_of), format!("mean of {}", counted(ledger.decisions, "decision"))))
            (stat("Model time", each(model_seconds, judged, span_of), format!("for each of {} judged", number(judged))))
        }
    }
}

fn charts(ledger: &Ledger) -> Html {
    let most_by_agent = ledger.agents.iter().map(|agent| agent.measured_usd + agent.assumed_usd).fold(0.0, f64::max);
    let most_by_model = ledger.models.iter().map(|model| model.measured_usd).fold(0.0, f64::max);
    let items = ledger.funnel.iter().skip(1).map(|(_, count)| *count).max().unwrap_or(0) as f64;
    html! {
        div.halves {
            section.card {
                div.bar-head { h2 { "Spend by day" } p.meta { span.legend.first { "Measured" } span.legend.second { "Assumed" } } }
                (spend_by_day(&ledger.days))
            }
            section.card {
                h2 { "From signal to fixed" }
                table.bars { tbody {
                    @for (step, count) in &ledger.funnel {
                        tr { th scope="row" { (words(step)) } td.grow { @if step != "signals" { (bar(*count as f64, 0.0, items)) } } td.figure { (number(*count)) } }
                    }
                } }
            }
            section.card {
                h2 { "By agent" }
                table.bars {
                    thead { tr { th { "Agent" } td {} th.figure { "Runs" } th.figure { "Measured" } th.figure { "Assumed" } } }
                    tbody { @for agent in &ledger.agents { tr {
                        th scope="row" { a href={ "/ledger?agent=" (agent.agent) "#runs" } { (words(&agent.agent)) } }
                        td.grow { (bar(agent.measured_usd, agent.assumed_usd, most_by_agent)) }
                        td.figure { (number(agent.runs)) } td.figure { (usd(agent.measured_usd)) } td.figure { (usd(agent.assumed_usd)) }
                    } } }
                }
            }
            section.card {
                h2 { "By model" }
                table.bars {
                    thead { tr { th { "Model" } td {} th.figure { "Cached" } th.figure { "Measured" } } }
                    tbody { @for model in ledger.models.iter().take(30) { tr {
                        th scope="row" { (clip(&model.model, 28)) } td.grow { (bar(model.measured_usd, 0.0, most_by_model)) }
                        td.figure { (share(model.cached_tokens, model.prompt_tokens)) } td.figure { (usd(model.measured_usd)) }
                    } } }
                }
            }
        }
    }
}

fn programs(ledger: &Ledger) -> Html {
    html! {
        section.card {
            h2 { "Programs" }
            @if ledger.programs.is_empty() { p.dim { "A program is a named group of items, with an owner. Name one on an item's page." } } @else {
                table {
                    thead { tr { th { "Program" } th { "Owner" } th.figure { "Items" } th.figure { "Landed" } th.figure { "Charged" } } }
                    tbody { @for program in ledger.programs.iter().take(100) { tr {
                        td { a href={ "/?view=all&program=" (program.id) } { (program.name) } } td { (program.owner) }
                        td.figure { (number(program.items)) } td.figure { (number(program.landed)) } td.figure { (usd(program.cost_usd)) }
                    } } }
                }
            }
        }
    }
}

fn run_list(runs: &[Run], which: &WhichRuns) -> Html {
    let earlier = runs
        .last()
        .filter(|_| runs.len() as i64 == RUNS_LISTED)
        .map(|last| WhichRuns { before: Some(last.position), ..which.clone() });
    html! {
        section.card #runs {
            div.bar-head { h2 { "Runs" } a href="/runs.csv" { "Export the last 10,000 as CSV" } }
            table {
                thead { tr { th { "Agent" } th { "For" } th.roomy { "Model" } th.roomy { "Ended" } th.figure { "Took" } th.figure { "Measured" } th.figure.roomy { "Assumed" } } }
                tbody { @for run in runs { tr {
                    td.whole { @if run.has_transcript { a href={ "/runs/" (run.position) } { (words(&run.agent)) } } @else { (words(&run.agent)) } }
                    td {
                        @if let Some((id, title)) = run.item.as_ref().zip(run.title.as_ref()) { a.title href={ "/items/" (id) } { (clip(title, 70)) } }
                        @else if run.agent == "analyst" { a.title href="/ask" { "A question" } }
                        @if run.outcome != "done" { " " span.dim { (run.outcome) } }
                    }
                    td.dim.roomy { (clip(&run.models, 60)) } td.dim.whole.roomy { (ago(run.time)) }
                    td.figure { (span_of(run.seconds)) } td.figure { (usd(run.measured_usd)) } td.figure.roomy { (usd(run.assumed_usd)) }
                } } }
            }
            @if let Some(earlier) = earlier { p { a href={ "/ledger?" (serde_urlencoded::to_string(earlier).unwrap_or_default()) "#runs" } { "Earlier runs" } } }
        }
    }
}
