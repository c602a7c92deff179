//! The error budget: open while Sentry is down, and closed while it refuses us.

use anyhow::Result;
use roost_config::Project;
use roost_events::ItemId;
use roost_events::landing::{Gate, Health};
use roost_events::signal::sentry_problem;
use roost_log::Commit;
use roost_services::sentry::Sentry;
use roost_services::{Lenient, Trouble};
use roost_stages::Context;

use crate::gates::Reading;

pub async fn check(context: &Context, name: &str, commit: &mut Commit) -> Result<()> {
    let Some(project) = context.config.project(name) else { return Ok(()) };
    let reading = read(context, name, project).await.unwrap_or_else(|trouble| {
        Reading::of(if trouble.is_passing() { Health::Unknown } else { Health::Misconfigured }, trouble)
    });
    reading.record(context, name, Gate::Budget, commit).await
}

async fn read(context: &Context, name: &str, project: &Project) -> Result<Reading, Trouble> {
    let sentry = Sentry::open(&context.config, context.role)?;
    let own_id = |listed: &serde_json::Value| {
        let names: Vec<_> = ["slug", "id"].iter().filter_map(|field| listed[field].text()).collect();
        listed["id"].text().filter(|_| context.config.project_for_sentry(&names) == Some(name))
    };
    let ids: Vec<_> = sentry.projects().await?.iter().filter_map(own_id).collect();
    if ids.is_empty() {
        let health = if project.sentry_projects.is_empty() { Health::Good } else { Health::Misconfigured };
        return Ok(Reading::of(health, format!("Sentry has no project that projects.{name}.sentry_projects takes.")));
    }
    let environments = project.sentry_environments.iter().map(|environment| ("environment", environment.as_str()));
    let scope: Vec<_> = ids.iter().map(|id| ("project", id.as_str())).chain(environments).collect();
    let (errors, busiest) = tokio::try_join!(sentry.error_count(&scope), sentry.busiest_issues(&scope))?;

    let (most, most_of_one) = (project.budget.errors_in_6_hours, project.budget.events_of_an_issue_in_24_hours);
    let mut over: Vec<_> = busiest.list().filter(|issue| issue["count"].number() > Some(most_of_one)).collect();
    let detail = match over.first() {
        Some(worst) => format!(
            "Issue {} has had more than {most_of_one} events in 24 hours.",
            worst.any(&["/shortId", "/id"]).str()
        ),
        None if errors > most => {
            over.extend(busiest.list().next());
            format!("There have been {errors} errors in 6 hours, and the budget is {most}.")
        }
        None => return Ok(Reading::of(Health::Good, "")),
    };
    let mut culprits: Vec<_> =
        over.iter().filter_map(|issue| Some(ItemId::of_sentry(&sentry_problem(&issue["id"].text()?)))).collect();
    culprits.sort();
    Ok(Reading { health: Health::Broken, culprits, detail })
}
