//! In-app feedback and helpdesk tickets, as JSON, a form or text, and test runs as JUnit XML.

use anyhow::{Context, Result, ensure};
use roost_config::{Config, decode_text, secrets};
use roost_events::item::ItemKind;
use roost_events::signal::{Signal, Source};
use roost_services::Lenient;
use serde_json::{Value, json};

use super::{Hook, project_in};
use crate::form::Form;
use crate::{Delivery, Outcome, Read, Reading, digest, junit, title_from};

pub struct Report;

impl Hook for Report {
    fn name(&self) -> &'static str {
        "report"
    }

    fn source(&self) -> Source {
        Source::Feedback
    }

    fn tokens(&self) -> &'static [&'static str] {
        &[secrets::REPORT_TOKEN, secrets::TOKEN]
    }

    fn public_key(&self) -> Option<&'static str> {
        Some(secrets::FEEDBACK_KEY)
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let (label, mut files) = (&delivery.label, Vec::new());
        let project = project_in(label, config)?.unwrap_or(config.first_project());
        let content_type = label.header("content-type");
        let text = if content_type.starts_with("multipart/") { String::new() } else { decode_text(&delivery.body)? };
        // curl calls whatever it posts a form, so the content decides.
        let report = match text.trim_start().chars().next() {
            Some('<') if !label.is_public && (content_type.contains("xml") || text.contains("<testsuite")) => {
                return read_junit(&text, project, config);
            }
            Some('{' | '[') if !content_type.starts_with("text/plain") => delivery.json()?,
            Some('{') => delivery.json().unwrap_or(json!({ "body": text })),
            _ if content_type.starts_with("multipart/") || content_type.contains("form") && is_form(&text) => {
                let form = Form::of(delivery)?;
                let fields = form.to_json();
                files = form.files;
                fields
            }
            _ => json!({ "body": text }),
        };
        let (names, attachments) = files.into_iter().unzip();
        let mut reading = Reading { attachments, ..read_report(&report, delivery, config)? };
        reading.signal.attachments = names;
        let fields = json!({ "event": "report", "outside_id": report["id"].text() });
        Ok(Read::new(fields, Outcome::file(project, reading)))
    }
}

fn is_form(text: &str) -> bool {
    text.contains('=') && !text.trim().contains(char::is_whitespace)
}

fn read_junit(text: &str, project: &str, config: &Config) -> Result<Read> {
    let failures = junit::failures(text).context("it is no JUnit XML, or is cut short")?;
    let fields = json!({ "event": "junit", "facts": { "failures": failures.len() } });
    let outcome = match junit::readings(text, &failures, config.intake.burst as usize) {
        readings if readings.is_empty() => Outcome::Ignore("no test fails in it".into()),
        readings => Outcome::File { project: project.into(), readings },
    };
    Ok(Read::new(fields, outcome))
}

fn read_report(report: &Value, delivery: &Delivery, config: &Config) -> Result<Reading> {
    let title = report.any(&["/title", "/subject"]).str().trim();
    let text = report.any(&["/body", "/message", "/description", "/text"]).str().trim().replace("\r\n", "\n");
    ensure!(!(title.is_empty() && text.is_empty()), "it has no title and no body");
    let page = report["url"].text().map(|url| format!("\n\nPage: {url}")).unwrap_or_default();
    let reporter = report.any(&["/reporter", "/email"]).text().map(|reporter| reporter.trim().to_lowercase());
    let signal =
        Signal { title: title_from(&format!("{title}\n{text}")), body: text + &page, reporter, ..Signal::default() };

    // Whoever has the public key may not add to another's ticket, or say how much they count.
    let vouched = |field: &str| if delivery.label.is_public { &Value::Null } else { &report[field] };
    let occurrence = digest(format!("{:?} {} {}", signal.reporter, signal.title, signal.body));
    let problem = vouched("id").text().map_or(format!("feedback/{occurrence}"), |id| format!("ticket/{id}"));
    let weight = vouched("weight")
        .number()
        .and_then(|weight| weight.try_into().ok())
        .or_else(|| config.weight(vouched("plan").as_str()?));
    Ok(Reading {
        kind: if report["type"] == "feature" { ItemKind::Feature } else { ItemKind::Bug },
        weight: weight.or(delivery.label.is_public.then_some(1)),
        ..Reading::new(Source::Feedback, problem, occurrence, signal, delivery.body.clone())
    })
}
