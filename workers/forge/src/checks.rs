//! CI's results, which GitHub keeps in two systems, and deployments.

use std::collections::BTreeMap;

use roost_events::Time;
use roost_services::Lenient;
use serde_json::json;

use crate::{Forge, Result};

const MAX_DESCRIPTION_CHARS: usize = 140;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// Neither a pass nor a failure.
    Skipped,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub summary: String,
    pub changed_at: Option<Time>,
}

impl Forge<'_> {
    /// The latest under each name.
    pub async fn statuses(&self, commit: &str) -> Result<Vec<Check>> {
        let mut statuses = self.list(&["commits", commit, "statuses"], &[]).await?;
        statuses.sort_by_key(|status| status["id"].number());
        let latest: BTreeMap<_, _> = statuses.iter().map(|status| (status["context"].str(), status)).collect();
        let checks = latest.into_iter().map(|(name, status)| Check {
            name: name.into(),
            state: match status.any(&["/state", "/status"]).str() {
                "success" => CheckState::Passed,
                "pending" => CheckState::Pending,
                "skipped" => CheckState::Skipped,
                _ => CheckState::Failed,
            },
            summary: status["description"].str().into(),
            changed_at: status["updated_at"].time(),
        });
        Ok(checks.collect())
    }

    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let mut checks = self.statuses(commit).await?;
        if self.is_github() {
            let runs = self.list_inside(&["commits", commit, "check-runs"], &[], "/check_runs").await?;
            // GitHub goes on listing a cancelled run beside the one from another suite that took its place.
            let is_superseded = |run: &&serde_json::Value| {
                let is_alike =
                    |other: &&serde_json::Value| other["name"] == run["name"] && other["app"]["id"] == run["app"]["id"];
                run["conclusion"] == "cancelled"
                    && runs
                        .iter()
                        .filter(is_alike)
                        .any(|other| !["cancelled", "skipped"].contains(&other["conclusion"].str()))
            };
            checks.extend(runs.iter().filter(|run| !is_superseded(run)).map(|run| Check {
                name: run["name"].str().into(),
                state: match run["conclusion"].str() {
                    _ if run["status"] != "completed" => CheckState::Pending,
                    "success" => CheckState::Passed,
                    "skipped" | "neutral" => CheckState::Skipped,
                    "action_required" | "stale" => CheckState::Pending,
                    _ => CheckState::Failed,
                },
                summary: ["title", "summary", "text"].map(|part| run["output"][part].str()).join("\n").trim().into(),
                changed_at: run["completed_at"].time(),
            }));
        }
        Ok(checks)
    }

    /// Posts nothing if one of the commit's `known` statuses says it already.
    pub async fn set_status(
        &self,
        commit: &str,
        known: &[Check],
        name: &str,
        state: CheckState,
        summary: &str,
    ) -> Result<()> {
        let summary: String = summary.chars().take(MAX_DESCRIPTION_CHARS).collect();
        if known.iter().any(|check| check.name == name && check.state == state && check.summary == summary) {
            return Ok(());
        }
        let state = match state {
            CheckState::Passed | CheckState::Skipped => "success",
            CheckState::Pending => "pending",
            CheckState::Failed => "failure",
        };
        self.post(&["statuses", commit], json!({ "context": name, "state": state, "description": summary }))
            .await
            .map(drop)
    }

    /// The commit of the latest deployment that succeeded, and when. Only GitHub keeps those.
    pub async fn last_deployment(&self, environment: &str) -> Result<Option<(String, Time)>> {
        if !self.is_github() {
            return Ok(None);
        }
        for deployment in
            self.api.get(&self.path(&["deployments"]), &[("environment", environment), ("per_page", "3")]).await?.list()
        {
            let statuses = self.get(&["deployments", &deployment["id"].to_string(), "statuses"]).await?;
            if let Some(success) = statuses.list().find(|status| status["state"] == "success") {
                return Ok(deployment["sha"].text().zip(success["created_at"].time()));
            }
        }
        Ok(None)
    }
}
