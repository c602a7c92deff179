//! If production breaks after a merge that no person saw, a person is offered its revert and merging stops.

use anyhow::Result;
use chrono::TimeDelta;
use roost_events::Time;
use roost_events::landing::{Gate, Health, RevertOffered, Switch};
use roost_log::Commit;

use crate::aftermath::Merged;
use crate::round::Round;

/// As long as the error budget looks back.
const SUSPECT_FOR: TimeDelta = TimeDelta::hours(6);

impl Round<'_> {
    pub async fn offer_revert(&self, fix: &Merged<'_>, commit: &mut Commit) -> Result<Option<RevertOffered>> {
        let (item, id) = (fix.item, &fix.item.id);
        let Some((forge, settings)) = self.forge.as_ref().zip(self.project.forge.as_ref()) else { return Ok(None) };
        let Some((gate, broke_at)) =
            self.broken_by(fix).await?.filter(|_| fix.merged.automatic && item.landing.revert.is_none())
        else {
            return Ok(None);
        };

        let branch = item.branch().replacen("roost/", "roost/revert-", 1);
        let title = format!("Revert the fix for item {id}");
        if self.tip_of(&branch).await.is_none()
            && let Ok(revert) = self.tip().await?.commit_revert(&fix.change, &title, broke_at).await
        {
            self.repository.push(&self.context.remote(settings).await?, &revert, &branch, None).await?;
            self.sync().await?;
        }
        let original = item.landing.pull().map(|pull| format!(" in #{pull}")).unwrap_or_default();
        let body = format!(
            "The {gate} gate closed after this fix went out{original}, which no person had approved. That does not show that the fix \
             is the cause: `roost gate` says what failed.\n\nNightroost will not merge this. Merge it to take the fix back, or close it."
        );
        let pull = match self.tip_of(&branch).await {
            Some(_) => Some(forge.ensure_pull(&branch, &self.branch, &title, &body).await?.number),
            None => None,
        };
        let offer = pull.map_or("Later changes are in the way of a revert.".into(), |pull| {
            format!("Pull request #{pull} reverts it.")
        });
        let why = format!("the {gate} gate closed after the automatic merge of {id}");
        commit.notice(&format!("Merging in {} has stopped, because {why}. {offer}", self.name));
        item.lane()
            .map(Switch::Lane)
            .into_iter()
            .chain([Switch::Merging])
            .for_each(|switch| self.turn_off(switch, &why, commit));
        Ok(Some(RevertOffered { pull }))
    }

    /// A gate that went from working to broken soon after the fix went out, and not over the fix's own problem.
    async fn broken_by(&self, fix: &Merged<'_>) -> Result<Option<(Gate, Time)>> {
        let log = &self.context.log;
        let is_blind = self.branch == self.production_branch() && self.in_production().await?.is_none();
        let Some(out_at) = fix.item.landing.live_since.or(is_blind.then_some(fix.at)) else { return Ok(None) };
        let (gates, own) = (log.gates(self.name).await?, log.family(&fix.item.id).await?);
        Ok(self.context.config.gates_of(self.name).into_iter().find_map(|gate| {
            let (checked, since) = gates.reading(gate)?;
            let is_own = !checked.culprits.is_empty() && checked.culprits.iter().all(|culprit| own.contains(culprit));
            (checked.health == Health::Broken && !is_own && (out_at..out_at + SUSPECT_FOR).contains(since))
                .then_some((gate, *since))
        }))
    }
}
