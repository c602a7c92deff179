//! The webhooks of GitHub, Gitea and Forgejo.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use roost_config::{Config, secrets};
use roost_events::item::ItemKind;
use roost_events::signal::{Author, Place, Signal, Source};
use roost_services::Lenient;
use serde_json::{Value, json};

use super::Hook;
use crate::delivery::{is_signed, parse_json};
use crate::form::Form;
use crate::reading::extend;
use crate::{Delivery, Outcome, Read, Reading, digest, title_from};

pub struct Forge(pub &'static str);

#[async_trait::async_trait]
impl Hook for Forge {
    fn name(&self) -> &'static str {
        self.0
    }

    fn source(&self) -> Source {
        Source::Forge
    }

    fn max_bytes(&self) -> usize {
        25 << 20
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the X-Hub-Signature-256 or X-Gitea-Signature header", secrets::FORGE_WEBHOOK_SECRET))
    }

    async fn is_signed(&self, delivery: &Delivery, _: &Config) -> Result<bool> {
        let given =
            ["x-hub-signature-256", "x-gitea-signature", "x-forgejo-signature"].map(|name| delivery.label.header(name));
        let signature = given.into_iter().find(|signature| !signature.is_empty()).unwrap_or_default();
        Ok(is_signed(secrets::FORGE_WEBHOOK_SECRET, &[&delivery.body], signature.trim_start_matches("sha256=")))
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let body = match delivery.body.starts_with(b"payload=") {
            true => parse_json(Form::of(delivery)?.text("payload").as_bytes())?,
            false => delivery.json()?,
        };
        let event = ["x-github-event", "x-gitea-event"]
            .map(|name| delivery.label.header(name))
            .into_iter()
            .find(|event| !event.is_empty());
        let event = event.context("the X-GitHub-Event or X-Gitea-Event header is missing")?;
        let (action, repository, issue) = (body["action"].str(), body["repository"]["full_name"].str(), &body["issue"]);
        let is_about_issue = ["issues", "issue_comment"].contains(&event) && issue["pull_request"].is_null();
        ensure!(!is_about_issue || issue["number"].is_u64(), "the body has no issue");

        let reported = ["opened", "reopened", "edited", "labeled", "label_updated", "created"];
        let outcome = match config.project_for_repository(repository) {
            None => Outcome::Ignore(format!("no project has {repository:.100} as its forge's repository")),
            Some(project) if is_about_issue && reported.contains(&action) => {
                let comments = Some(&body["comment"]).filter(|comment| comment.is_object());
                let mut readings =
                    Issue { config, project, repository, issue }.readings(comments, Some(&delivery.body));
                if action == "reopened"
                    && let Some(reopened) = readings.first_mut()
                {
                    reopened.occurrence = format!("reopened {}", issue["updated_at"]);
                    (reopened.is_occurrence, reopened.signal.has_returned) = (true, true);
                    reopened.signal.happened_at = issue["updated_at"].time();
                }
                Outcome::File { project: project.into(), readings }
            }
            Some(project) if config.projects[project].forge.is_some() && is_about_landing(event, &body) => {
                let (deployment, status) = (&body["deployment"], &body["deployment_status"]);
                let is_live = status["state"] == "success"
                    && deployment["environment"]
                        .str()
                        .eq_ignore_ascii_case(&config.projects[project].production.environment);
                let deployed = deployment["sha"].text().zip(status["created_at"].time()).filter(|_| is_live);
                Outcome::Stir { project: project.into(), deployed }
            }
            Some(_) => Outcome::Ignore(format!("`{event:.40}` `{action:.40}` reports no problem")),
        };
        Ok(Read::new(fields(event, &body), outcome))
    }
}

/// Our own statuses come back as hooks, and a check that has only begun changes nothing.
fn is_about_landing(event: &str, body: &Value) -> bool {
    match event {
        "status" => !body["context"].str().starts_with("roost/") && body["state"] != "pending",
        "check_run" | "check_suite" => body["action"] == "completed",
        "issue_comment" => !body["issue"]["pull_request"].is_null(),
        _ => {
            event.starts_with("pull_request") || ["push", "delete", "merge_group", "deployment_status"].contains(&event)
        }
    }
}

pub struct Issue<'a> {
    pub config: &'a Config,
    pub project: &'a str,
    pub repository: &'a str,
    pub issue: &'a Value,
}

impl Issue<'_> {
    /// The issue, and then those of the comments that people wrote. `delivered` is the hook's body, if there was one.
    pub fn readings<'c>(
        &self,
        comments: impl IntoIterator<Item = &'c Value>,
        delivered: Option<&Bytes>,
    ) -> Vec<Reading> {
        let labels = labels(self.issue);
        let has = |wanted: &str| labels.iter().any(|label| label.eq_ignore_ascii_case(wanted));
        let wanted = self.config.projects[self.project].forge.as_ref().map_or(&[][..], |forge| &forge.labels);
        let is_feature = !has("bug") && ["enhancement", "feature", "kind/feature"].into_iter().any(has);
        let opening = Reading {
            opens: self.issue["state"] != "closed" && (wanted.is_empty() || wanted.iter().any(|label| has(label))),
            kind: if is_feature { ItemKind::Feature } else { ItemKind::Bug },
            ..self.reading(self.issue, delivered)
        };
        let by_people = comments.into_iter().filter(|comment| {
            comment["user"]["type"] != "Bot" && !comment["body"].str().contains(roost_forge::OWN_MARK)
        });
        [opening]
            .into_iter()
            .chain(by_people.map(|comment| Reading { opens: false, ..self.reading(comment, delivered) }))
            .collect()
    }

    fn reading(&self, post: &Value, delivered: Option<&Bytes>) -> Reading {
        let (repository, number) = (self.repository.to_lowercase(), self.issue["number"].number().unwrap_or_default());
        let (reporter, text) =
            (format!("forge:{}", post["user"]["login"].str()), post["body"].str().replace("\r\n", "\n"));
        // A bot passes on other people's words.
        let is_member = ["OWNER", "MEMBER", "COLLABORATOR"].contains(&post["author_association"].str())
            && post["user"]["type"] != "Bot";
        let author = match self.config.author(&reporter) {
            Author::Anyone if is_member => Author::TrustedReporter,
            author => author,
        };
        // A label changes nothing here, and an edit is a new signal.
        let occurrence = digest(format!("{} {} {text}", post["id"], post["title"]));
        let problem = format!("issue/{repository}#{number}");
        let signal = Signal {
            // A comment's author did not write the issue's title.
            title: title_from(post["title"].as_str().unwrap_or(&text)),
            body: text,
            reporter: Some(reporter),
            place: Some(Place::Issue { repository, number }),
            happened_at: post["created_at"].time(),
            ..Signal::default()
        };
        let body = delivered.cloned().unwrap_or_else(|| post.to_string().into());
        Reading { author, ..Reading::new(Source::Forge, problem, occurrence, signal, body) }
    }
}

fn labels(issue: &Value) -> Vec<&str> {
    issue["labels"].list().map(|label| label["name"].str()).collect()
}

/// For `roost inspect`.
fn fields(event: &str, body: &Value) -> Value {
    let (repository, issue, pull) = (&body["repository"]["full_name"], &body["issue"], &body["pull_request"]);
    let (check, subject) = (body.any(&["/check_run", "/check_suite"]), body.any(&["/issue", "/pull_request"]));
    let mut facts = if issue.is_object() {
        json!({
            "author": issue["user"]["login"], "labels": labels(issue), "is_pull_request": !issue["pull_request"].is_null(),
            "empty_body": issue["body"].str().trim().is_empty(),
            "comment_id": body["comment"]["id"], "comment_author": body["comment"]["user"]["login"],
        })
    } else if pull.is_object() {
        json!({
            "head_ref": pull["head"]["ref"], "head_sha": pull["head"]["sha"], "base_ref": pull["base"]["ref"], "merged": pull["merged"],
            "merge_commit_sha": pull["merge_commit_sha"], "review_state": body["review"]["state"],
        })
    } else if check.is_object() {
        let pulls: Vec<_> = check["pull_requests"].list().map(|pull| &pull["number"]).collect();
        json!({ "head_sha": check["head_sha"], "status": check["status"], "conclusion": check["conclusion"], "pull_requests": pulls })
    } else if let deployment @ Value::Object(_) = &body["deployment"] {
        json!({ "sha": deployment["sha"], "environment": deployment["environment"], "state": body["deployment_status"]["state"] })
    } else {
        json!({})
    };
    extend(&mut facts, json!({ "repo": repository }));
    let numbered = subject["number"].number().map(|number| format!("{}#{number}", repository.str()));
    json!({
        "event": event, "action": body["action"], "outside_id": numbered.or(check["id"].text()).or(body["deployment"]["id"].text()),
        "title": subject["title"], "facts": facts, "body": body.any(&["/comment/body", "/issue/body", "/pull_request/body"]).str(),
    })
}
