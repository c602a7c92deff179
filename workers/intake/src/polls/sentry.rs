use anyhow::Result;
use roost_events::Role;
use roost_services::Lenient;
use roost_services::sentry::Sentry;

use super::Poll;
use crate::Outcome;
use crate::hooks::sentry::latest_event;
use crate::sentry_event::Alert;

impl Poll<'_> {
    pub(super) async fn sentry(&mut self) -> Result<()> {
        let config = &self.context.config;
        let sentry = Sentry::open(config, Role::Fetch)?;
        let mut issues = sentry.issues_seen_since(self.cursor.since()).await?;
        issues.sort_by_key(|issue| issue["firstSeen"].time());
        for issue in issues {
            let alert = Alert::of_issue(&issue, "created", issue.to_string().into())?;
            let Some(project) = config.project_for_sentry(&alert.reading.addressed_to) else { continue };
            // An old issue that goes on firing is backlog, unless it had been resolved.
            let began = issue.any(&["/lifetime/firstSeen", "/firstSeen"]).time();
            let is_news = !self.is_backlog(began) || issue["substatus"] == "regressed";
            if self.wants(project, &alert.reading, is_news && alert.has_enough_events(config)).await?
                && let Some(event) = latest_event(&sentry, &alert, config).await?
                && let Outcome::File { project, readings } = alert.with_event(&event).filtered(config)
            {
                self.file(&project, readings).await?;
            }
        }
        Ok(())
    }
}
