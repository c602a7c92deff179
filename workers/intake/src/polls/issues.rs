use anyhow::{Context, Result};
use roost_events::Role;
use roost_forge::Forge;
use roost_services::Lenient;

use super::Poll;
use crate::hooks::forge::Issue;

impl Poll<'_> {
    pub(super) async fn issues(&mut self, project: &str) -> Result<()> {
        let config = &self.context.config;
        let settings =
            config.project(project).and_then(|project| project.forge.as_ref()).context("the project has no forge")?;
        let forge = Forge::open(settings, Role::Fetch).await?.context("plain git has no issues")?;
        let mut listed = forge.issues_since(self.cursor.since()).await?;
        listed.sort_by_key(|issue| issue["number"].number());
        // Listed means changed since the source was connected, so an old issue is news as it would be for a hook.
        for issue in &listed {
            let issue = Issue { config, project, repository: &settings.repository, issue };
            let opening = issue.readings([], None).remove(0);
            if self.wants(project, &opening, opening.opens).await? {
                let comments = match issue.issue["comments"].number() {
                    Some(0) => Vec::new(),
                    _ => forge.comments(issue.issue["number"].number().unwrap_or_default()).await?,
                };
                self.file(project, issue.readings(&comments, None)).await?;
            }
        }
        Ok(())
    }
}
