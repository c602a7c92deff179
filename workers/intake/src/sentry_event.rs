//! Sentry's issues and events, as its hooks, its API and its SDKs spell them.

use anyhow::{Context, Result};
use bytes::Bytes;
use roost_config::{Config, Level};
use roost_events::signal::{Author, Exception, Frame, Place, Signal, Source, sentry_problem};
use roost_services::Lenient;
use serde_json::{Value, json};

use crate::{Outcome, Reading, digest, title_from};

/// A reading, with what the filters ask about.
pub struct Alert {
    pub reading: Reading,
    pub issue: Option<String>,
    level: Option<Level>,
    environment: Option<String>,
    /// Of the issue's events so far, as far as the payload says.
    count: u64,
}

/// A hook's body or a bare event, saved to a file.
pub fn read_saved(json: &Value, body: Bytes) -> Result<Reading> {
    let data = &json["data"];
    if data["issue"].is_object() {
        return Ok(Alert::of_issue(&data["issue"], json["action"].str(), body)?.reading);
    }
    let is_event =
        |value: &&Value| ["event_id", "eventID", "exception", "logentry"].iter().any(|field| !value[field].is_null());
    let event = [&data["event"], &data["error"], &json["event"], json].into_iter().find(is_event);
    let event = event.context("it is JSON, but no Sentry event or webhook: describe other problems in a text file")?;
    Ok(Alert::of_event(event, None, body).reading)
}

impl Alert {
    pub fn of_issue(issue: &Value, action: &str, body: Bytes) -> Result<Self> {
        let id = issue["id"].text().context("the issue has no id")?;
        let facts = [
            ("Where", "/culprit"),
            ("File", "/metadata/filename"),
            ("Level", "/level"),
            ("Users affected", "/userCount"),
        ];
        let signal = Signal {
            title: title_from(issue["title"].str()),
            body: facts_of(facts.map(|(name, pointer)| (name, issue.any(&[pointer]).text()))),
            place: Some(Place::Sentry { issue: id.clone(), short_id: issue["shortId"].text() }),
            happened_at: issue["lastSeen"].time(),
            has_returned: action == "unresolved" && issue["substatus"] != "escalating",
            ..Signal::default()
        };
        // An issue is created once, but can come back many times.
        let occurrence = if action == "created" { "created".into() } else { format!("{action} {}", issue["lastSeen"]) };
        let reading = Reading {
            addressed_to: ["slug", "id"].iter().filter_map(|field| issue["project"][field].text()).collect(),
            is_occurrence: true,
            ..Reading::new(Source::Sentry, sentry_problem(&id), occurrence, signal, body)
        };
        Ok(Self {
            reading,
            issue: Some(id),
            level: level(issue["level"].text()),
            environment: None,
            // A list for a period counts only that period.
            count: issue.any(&["/lifetime/count", "/count"]).number().unwrap_or(1),
        })
    }

    /// `issue` is for an event that does not name its own.
    pub fn of_event(event: &Value, issue: Option<String>, body: Bytes) -> Self {
        let exceptions = exceptions_of(event);
        let message =
            ["/logentry/formatted", "/logentry/message", "/message/formatted", "/message/message", "/message"];
        let message = event.any(&message).str();
        let raised = exceptions
            .last()
            .map(|last| [last.class.as_str(), &last.message].join(": ").trim_matches([':', ' ']).to_owned());
        let [level_name, environment, release] = ["level", "environment", "release"].map(|name| tagged(event, name));
        let facts = [
            ("Where", event["culprit"].text()),
            ("Level", level_name.clone()),
            ("Environment", environment.clone()),
            ("Release", release.clone()),
        ];

        let after = |field: &str, marker: &str, skip: usize| {
            let (_, rest) = event[field].as_str()?.split_once(marker)?;
            rest.split('/').nth(skip).filter(|part| !part.is_empty()).map(String::from)
        };
        // Older servers give the issue's id only inside a URL.
        let issue =
            issue.or(event.any(&["/issue_id", "/groupID"]).text()).or_else(|| after("issue_url", "/issues/", 0));
        let occurrence = event.any(&["/event_id", "/eventID"]).text().unwrap_or_else(|| digest(event.to_string()));
        let signal = Signal {
            title: title_from(&event["title"].text().or(raised).unwrap_or(message.into())),
            body: format!("{message}\n{}", facts_of(facts)).trim().into(),
            exceptions,
            place: issue.clone().map(|issue| Place::Sentry { issue, short_id: None }),
            happened_at: event.any(&["/timestamp", "/datetime", "/dateCreated"]).time(),
            release,
            ..Signal::default()
        };
        let problem = issue.as_ref().map_or(format!("sentry-event/{occurrence}"), |issue| sentry_problem(issue));
        let reading = Reading {
            addressed_to: after("url", "/api/0/projects/", 1).into_iter().chain(event["project"].text()).collect(),
            is_occurrence: true,
            ..Reading::new(Source::Sentry, problem, occurrence, signal, body)
        };
        Self { reading, issue, level: level(level_name), environment, count: 1 }
    }

    /// An issue's latest event, with what only the issue knows.
    pub fn with_event(self, event: &Value) -> Self {
        let mut full = Self::of_event(event, self.issue, event.to_string().into());
        let (known, reading) = (self.reading, &mut full.reading);
        (reading.addressed_to, reading.signal.place) = (known.addressed_to, known.signal.place);
        if known.signal.has_returned {
            // The event may have come in by an alert already, which did not say so.
            reading.signal.has_returned = true;
            reading.occurrence += " returned";
        }
        Self { count: self.count, level: full.level.or(self.level), ..full }
    }

    /// For `roost inspect`.
    pub fn fields(&self) -> Value {
        let signal = &self.reading.signal;
        let top =
            signal.exceptions.last().and_then(|last| last.frames.iter().rfind(|frame| frame.in_app == Some(true)));
        let top = top.map(|frame| json!({ "file": frame.file, "function": frame.function, "line": frame.line }));
        json!({ "outside_id": self.issue, "title": signal.title, "top_frame": top, "body": signal.body })
    }

    pub fn has_enough_events(&self, config: &Config) -> bool {
        let project = config.project_for_sentry(&self.reading.addressed_to).and_then(|name| config.project(name));
        project.is_some_and(|project| self.count >= project.sentry_count)
    }

    pub fn filtered(mut self, config: &Config) -> Outcome {
        let Some(name) = config.project_for_sentry(&self.reading.addressed_to) else {
            return Outcome::Ignore(format!("no project lists {:?} in sentry_projects", self.reading.addressed_to));
        };
        let project = &config.projects[name];
        if self.level.is_some_and(|level| level < project.sentry_level) {
            return Outcome::Ignore(format!("its level is below projects.{name}.sentry_level"));
        }
        match self.environment {
            _ if project.sentry_environments.is_empty() => {}
            Some(environment) if !project.sentry_environments.contains(&environment) => {
                return Outcome::Ignore(format!("its environment is not in projects.{name}.sentry_environments"));
            }
            Some(_) => {}
            None => self.reading.opens = false,
        }
        if self.count < project.sentry_count {
            self.reading.signals_needed = project.sentry_count;
        }
        if project.private_dsn {
            self.reading.author = Author::TrustedReporter;
        }
        Outcome::file(name, self.reading)
    }
}

fn level(name: Option<String>) -> Option<Level> {
    serde_json::from_value(name?.to_lowercase().into()).ok()
}

/// A field of the event, or else its tag, in any of the three forms that tags take.
fn tagged(event: &Value, name: &str) -> Option<String> {
    let tags = &event["tags"];
    let listed = || tags.list().find(|tag| *tag.any(&["/0", "/key"]) == name)?.any(&["/1", "/value"]).text();
    event[name].text().or(event[name]["version"].text()).or(tags[name].text()).or_else(listed)
}

fn facts_of(facts: [(&str, Option<String>); 4]) -> String {
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?))).collect::<Vec<_>>().join("\n")
}

fn exceptions_of(event: &Value) -> Vec<Exception> {
    let in_api =
        event["entries"].list().find(|entry| entry["type"] == "exception").map(|entry| &entry["data"]["values"]);
    let exception = |value: &Value| Exception {
        class: value["type"].text().unwrap_or_default(),
        message: value["value"].text().unwrap_or_default(),
        frames: value["stacktrace"]["frames"].list().filter(|frame| frame.is_object()).map(frame).collect(),
    };
    let listed = in_api.unwrap_or(event.any(&["/exception/values", "/exception"])).list();
    listed.filter(|value| value.is_object()).map(exception).collect()
}

fn frame(frame: &Value) -> Frame {
    let field = |names: &[&str]| names.iter().find_map(|name| frame[name].text());
    let line = frame["lineno"].as_u64().or(frame["lineNo"].as_u64());
    let numbered = || frame["context"].list();
    let code = numbered().find(|pair| pair[0].as_u64() == line).map_or(&frame["context_line"], |pair| &pair[1]);
    let around = frame["pre_context"].list().chain([&frame["context_line"]]).chain(frame["post_context"].list());
    Frame {
        file: field(&["filename", "abs_path", "absPath", "module"]).unwrap_or_default(),
        module: field(&["module"]),
        function: field(&["function"]),
        line: line.and_then(|line| line.try_into().ok()),
        in_app: frame["in_app"].as_bool().or(frame["inApp"].as_bool()),
        code: code.text(),
        context: around.chain(numbered().map(|pair| &pair[1])).filter_map(Lenient::text).collect(),
    }
}
