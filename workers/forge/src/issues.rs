//! Issues and their comments, in the same shape as the hooks carry them.

use chrono::SecondsFormat;
use roost_events::Time;
use serde_json::{Value, json};

use crate::{Forge, Result};

/// In every comment of ours, so that none comes back as a report, whichever account wrote it.
pub const OWN_MARK: &str = "<!-- nightroost -->";

impl Forge<'_> {
    /// Open issues that have changed since then. Pull requests are left out.
    pub async fn issues_since(&self, since: Time) -> Result<Vec<Value>> {
        let since = since.to_rfc3339_opts(SecondsFormat::Secs, true);
        let mut issues = self.list(&["issues"], &[("state", "open"), ("since", &since)]).await?;
        issues.retain(|issue| issue["pull_request"].is_null());
        Ok(issues)
    }

    /// On an issue, or in a pull request's conversation.
    pub async fn comments(&self, number: u64) -> Result<Vec<Value>> {
        self.list(&["issues", &number.to_string(), "comments"], &[]).await
    }

    pub async fn comment(&self, number: u64, markdown: &str) -> Result<()> {
        let body = json!({ "body": format!("{markdown}\n\n{OWN_MARK}") });
        self.post(&["issues", &number.to_string(), "comments"], body).await.map(drop)
    }
}
