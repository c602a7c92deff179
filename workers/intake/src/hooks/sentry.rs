//! The webhooks of a Sentry integration, and of the legacy plugin.

use anyhow::{Context, Result, bail, ensure};
use backon::{ExponentialBuilder, Retryable};
use roost_config::{Config, secrets};
use roost_events::Role;
use roost_events::signal::{Signal, Source};
use roost_services::{Lenient, Trouble, sentry};
use serde_json::{Value, json};

use super::Hook;
use crate::delivery::is_signed;
use crate::reading::extend;
use crate::sentry_event::Alert;
use crate::{Delivery, Outcome, Read, Reading, title_from};

pub struct Sentry;

#[async_trait::async_trait]
impl Hook for Sentry {
    fn name(&self) -> &'static str {
        "sentry"
    }

    fn source(&self) -> Source {
        Source::Sentry
    }

    /// The legacy plugin signs nothing.
    fn tokens(&self) -> &'static [&'static str] {
        &[secrets::SENTRY_SECRET]
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the Sentry-Hook-Signature header", secrets::SENTRY_SECRET))
    }

    async fn is_signed(&self, delivery: &Delivery, _: &Config) -> Result<bool> {
        Ok(is_signed(secrets::SENTRY_SECRET, &[&delivery.body], delivery.label.header("sentry-hook-signature")))
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let body = delivery.json()?;
        let (resource, action) = (resource(delivery, &body)?, body["action"].str());
        // The resource's header is not signed, so the body must have the shape that it promises.
        let part = |name: &str| {
            Some(&body["data"][name])
                .filter(|part| part.is_object())
                .with_context(|| format!("the body has no data.{name}"))
        };
        let no_error = || Outcome::Ignore(format!("`{resource:.40}` `{action:.40}` reports no error"));
        let mut read = match resource {
            "issue" => {
                let issue = part("issue")?;
                let alert = Alert::of_issue(issue, action, delivery.body.clone())?;
                let mut fields = alert.fields();
                fields["facts"] =
                    json!({ "level": issue["level"], "status": issue["status"], "project": issue["project"]["slug"] });
                let outcome = match (action, &config.sentry.organization) {
                    ("created" | "unresolved", Some(_)) => Outcome::Defer,
                    ("created" | "unresolved", None) => alert.filtered(config),
                    _ => no_error(),
                };
                Read::new(fields, outcome)
            }
            "event_alert" | "error" | "legacy_plugin" => {
                let (event, issue) = match resource {
                    "legacy_plugin" => (&body["event"], body["id"].text()),
                    _ => (part(resource.trim_end_matches("_alert"))?, None),
                };
                let mut alert = Alert::of_event(event, issue, delivery.body.clone());
                ensure!(alert.issue.is_some(), "the event names no Sentry issue");
                alert.reading.addressed_to.extend(body["project_slug"].text());
                let mut fields = alert.fields();
                fields["facts"] = json!({
                    "event_id": event["event_id"], "platform": event["platform"], "level": event["level"],
                    "project": body["project_slug"].text().or(event["project"].text()),
                });
                Read::new(fields, alert.filtered(config))
            }
            "metric_alert" => {
                let (fields, reading) = metric_alert(part("metric_alert")?, &body, delivery);
                let project = config.project_for_sentry(&reading.addressed_to).filter(|_| action != "resolved");
                Read::new(fields, project.map_or_else(no_error, |project| Outcome::file(project, reading)))
            }
            _ => Read::new(json!({ "outside_id": body["data"]["issue_id"].text() }), no_error()),
        };
        extend(&mut read.fields, json!({ "event": resource, "action": body["action"] }));
        Ok(read)
    }

    /// An issue's hook has no stack trace. If Sentry cannot give one, the issue goes on without.
    async fn complete(&self, delivery: &Delivery, config: &Config) -> Result<Result<Outcome>> {
        let body = delivery.json()?;
        let alert = Alert::of_issue(&body["data"]["issue"], body["action"].str(), delivery.body.clone())?;
        let fetch = async || latest_event(&sentry::Sentry::open(config, Role::Fetch)?, &alert, config).await;
        let event = fetch.retry(ExponentialBuilder::new().with_max_times(2)).when(Trouble::is_passing).await;
        Ok(Ok(
            match event.inspect_err(|trouble| tracing::warn!("an issue is filed without its stack trace: {trouble}")) {
                Ok(Some(event)) => alert.with_event(&event).filtered(config),
                _ => alert.filtered(config),
            },
        ))
    }
}

/// In the environments that its project wants.
pub async fn latest_event(sentry: &sentry::Sentry, alert: &Alert, config: &Config) -> Result<Option<Value>, Trouble> {
    let project = config.project_for_sentry(&alert.reading.addressed_to).and_then(|name| config.project(name));
    let environments = project.map_or(&[][..], |project| &project.sentry_environments);
    sentry.latest_event(alert.issue.as_deref().unwrap_or_default(), environments).await
}

/// The legacy plugin sends no header, and a saved body has none.
fn resource<'a>(delivery: &'a Delivery, body: &Value) -> Result<&'a str> {
    let shapes = [
        ("/event", "legacy_plugin"),
        ("/data/event", "event_alert"),
        ("/data/error", "error"),
        ("/data/issue", "issue"),
        ("/data/metric_alert", "metric_alert"),
    ];
    let by_shape = shapes.into_iter().find(|(pointer, _)| body.any(&[pointer]).is_object());
    match (delivery.label.header("sentry-hook-resource"), by_shape) {
        ("", Some((_, resource))) => Ok(resource),
        ("", None) => bail!("the Sentry-Hook-Resource header is missing"),
        (resource, _) => Ok(resource),
    }
}

/// A rule is one problem, however often it fires.
fn metric_alert(incident: &Value, body: &Value, delivery: &Delivery) -> (Value, Reading) {
    let (rule, id) = (&incident["alert_rule"], incident["id"].text());
    let title = title_from(incident.any(&["/alert_rule/name", "/title"]).str());
    let text = [body["data"]["description_text"].str(), rule["aggregate"].str(), rule["query"].str()]
        .join("\n")
        .trim()
        .to_owned();
    let fields =
        json!({ "outside_id": id, "title": title, "body": text, "facts": { "alert_rule_id": rule["id"].text() } });
    let problem = format!("sentry-metric/{}", rule["id"].text().unwrap_or(title.clone()));
    let signal = Signal { title, body: text, ..Signal::default() };
    let reading = Reading {
        addressed_to: incident["projects"].list().filter_map(Lenient::text).collect(),
        is_occurrence: true,
        ..Reading::new(Source::Sentry, problem, format!("{id:?} {}", body["action"]), signal, delivery.body.clone())
    };
    (fields, reading)
}
