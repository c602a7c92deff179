//! Sentry's REST API, hosted or not.

use chrono::{SecondsFormat, Utc};
use reqwest::Method;
use roost_config::{Config, secrets};
use roost_events::{Role, Time};
use serde_json::{Value, json};

use crate::{Api, Lenient, Trouble};

const NAME: &str = "Sentry";

pub struct Sentry(Api);

impl Sentry {
    pub fn open(config: &Config, role: Role) -> Result<Self, Trouble> {
        let lacks = |what: &str| Trouble::Denied(NAME, format!("{what} is not set"));
        let organization = config.sentry.organization.as_ref().ok_or_else(|| lacks("sentry.organization"))?;
        let variable = secrets::token_for(role, (secrets::SENTRY_TOKEN, secrets::SENTRY_READ_TOKEN));
        let token = secrets::variable(variable).ok_or_else(|| lacks(variable))?;
        let host = config.sentry.url.as_ref().map_or("https://sentry.io", |url| url.as_str().trim_end_matches('/'));
        Ok(Self(Api::new(NAME, &format!("{host}/api/0/organizations/{organization}/"))?.with_token(&token)))
    }

    /// Unresolved issues of all projects that have had an event since then.
    pub async fn issues_seen_since(&self, since: Time) -> Result<Vec<Value>, Trouble> {
        let [start, end] = [since, Utc::now()].map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true));
        let query = [
            ("project", "-1"),
            ("query", "is:unresolved"),
            ("sort", "date"),
            ("limit", "100"),
            ("start", &start),
            ("end", &end),
        ];
        self.0.list(&["issues", ""], &query, "").await
    }

    /// Of these environments, or of any. `None` if it has no event there.
    pub async fn latest_event(&self, issue: &str, environments: &[String]) -> Result<Option<Value>, Trouble> {
        // Asked for together, one that Sentry has never seen makes it a 404 for all.
        let each = environments.iter().map(|name| vec![("environment", name.as_str())]);
        let mut events = Vec::new();
        for query in Vec::from_iter(each.chain(environments.is_empty().then(Vec::new))) {
            match self.0.get(&["issues", issue, "events", "latest", ""], &query).await {
                Err(trouble) if trouble.is_status(404) => {}
                event => events.push(event?),
            }
        }
        Ok(events.into_iter().max_by_key(|event| crate::Lenient::time(&event["dateCreated"])))
    }

    /// The unresolved issues with the most events in the last day, which is what their `count` is of.
    pub async fn busiest_issues(&self, scope: &[(&str, &str)]) -> Result<Value, Trouble> {
        self.0
            .get(
                &["issues", ""],
                &[scope, &[("query", "is:unresolved"), ("sort", "freq"), ("statsPeriod", "24h"), ("limit", "25")]]
                    .concat(),
            )
            .await
    }

    /// In the last six hours. `scope` has projects, by their ids, and environments.
    pub async fn error_count(&self, scope: &[(&str, &str)]) -> Result<u64, Trouble> {
        let no_count = || Trouble::Unanswered(NAME, "it holds no count".into());
        if scope.iter().any(|(name, _)| *name == "environment") {
            let query = [("dataset", "errors"), ("field", "count()"), ("statsPeriod", "6h")];
            return self.0.get(&["events", ""], &[scope, &query].concat()).await?["data"][0]["count()"]
                .number()
                .ok_or_else(no_count);
        }
        let query = [
            ("field", "sum(quantity)"),
            ("groupBy", "outcome"),
            ("category", "error"),
            ("statsPeriod", "6h"),
            ("interval", "1h"),
        ];
        let stats = self.0.get(&["stats_v2", ""], &[scope, &query].concat()).await?;
        // Past its quota, Sentry accepts nothing however bad things are.
        let groups = stats["groups"].as_array().ok_or_else(no_count)?.iter();
        let counted = groups.filter(|group| ["accepted", "rate_limited"].contains(&group["by"]["outcome"].str()));
        Ok(counted.filter_map(|group| group["totals"]["sum(quantity)"].number()).sum())
    }

    pub async fn latest_releases(&self) -> Result<Value, Trouble> {
        self.0.get(&["releases", ""], &[("project", "-1"), ("per_page", "50")]).await
    }

    /// The answer is read back. An issue that Sentry no longer has needs nothing.
    pub async fn resolve(&self, issue: &str) -> Result<(), Trouble> {
        // Without an id, the same call resolves every issue there is.
        if issue.is_empty() || !issue.bytes().all(|digit| digit.is_ascii_digit()) {
            return Ok(());
        }
        match self.0.write(Method::PUT, &["issues", issue, ""], json!({ "status": "resolved" })).await {
            Err(trouble) if trouble.is_status(404) => return Ok(()),
            written => written?,
        };
        let is_resolved = self.0.get(&["issues", issue, ""], &[]).await?["status"] == "resolved";
        is_resolved.then_some(()).ok_or(Trouble::Unanswered(NAME, "the issue is still unresolved".into()))
    }

    pub async fn projects(&self) -> Result<Vec<Value>, Trouble> {
        self.0.list(&["projects", ""], &[], "").await
    }
}
