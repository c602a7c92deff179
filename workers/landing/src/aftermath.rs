//! Merged is not fixed. This watches a fix go live, and the problem stop or come back.

use anyhow::{Context as _, Result};
use chrono::{TimeDelta, Utc};
use roost_events::item::{Item, ItemRegressed};
use roost_events::job::Patch;
use roost_events::landing::{FixDeployed, FixHeld, FixMerged, FixReverted, Recurrence, Switch};
use roost_events::signal::{Place, ProblemRecurred, Signal, Source};
use roost_events::{BlobRef, Event, Time};
use roost_git::{Holds, Revision};
use roost_log::Commit;
use roost_services::Lenient;
use roost_services::sentry::Sentry;

use crate::push::holds_fix;
use crate::round::{Round, Step};

/// A merged fix, and when it was seen to be.
pub struct Merged<'a> {
    pub item: &'a Item,
    pub merged: &'a FixMerged,
    pub at: Time,
    pub change: Patch,
}

impl Merged<'_> {
    pub async fn is_in(&self, revision: &Revision) -> Result<bool> {
        Ok(match holds_fix(revision, &self.change).await? {
            Holds::Yes => true,
            Holds::No => false,
            Holds::Unclear => revision.descends_from(&self.merged.commit).await,
        })
    }
}

impl Round<'_> {
    pub async fn follow_merged(
        &self,
        item: &Item,
        recurred: Option<&ProblemRecurred>,
        commit: &mut Commit,
    ) -> Result<Step> {
        let (log, id) = (&self.context.log, &item.id);
        let (merged, at) = item.landing.merged.as_ref().context("the item is not merged")?;
        let fix = Merged { item, merged, at: *at, change: log.value(&merged.change).await? };
        if holds_fix(&self.tip().await?, &fix.change).await? == Holds::No {
            self.score(item, false, commit).await?;
            commit.notice(&format!("The fix for {id} has been reverted, so the item is open again."));
            return Ok(Step::record(FixReverted {}));
        }
        if let Some((deployed, at)) = self.in_production().await?.filter(|_| !item.landing.has_held) {
            let is_live = fix.is_in(&deployed).await?;
            if is_live != item.landing.live_since.is_some() {
                return Ok(Step::record(FixDeployed { live_since: is_live.then_some(at) }));
            }
        }
        if let Some(signal) = self.find_regression(&fix, recurred).await? {
            commit.notice(&format!("The problem of {id} has come back after its fix. See `roost why {id}`."));
            return Ok(Step::record(ItemRegressed { signal }));
        }
        if item.landing.has_held || !log.switches().await?.is_on(self.name, Switch::Work) {
            return Ok(Step::Rest);
        }
        if let Some(offered) = self.offer_revert(&fix, commit).await? {
            return Ok(Step::record(offered));
        }
        let is_quiet =
            item.landing.live_since.is_some_and(|since| since + self.project.production.quiet_period <= Utc::now());
        if is_quiet && item.landing.revert.is_none() { self.resolve(&fix).await } else { Ok(Step::Rest) }
    }

    async fn find_regression(&self, fix: &Merged<'_>, recurred: Option<&ProblemRecurred>) -> Result<Option<BlobRef>> {
        let log = &self.context.log;
        let proven_at = fix.item.fix.proof.as_ref().map_or(fix.at, |(_, at)| *at);
        let mut later = Vec::from_iter(recurred.map(|recurred| (recurred.signal, Utc::now(), true)));
        let mut old_releases = Vec::new();
        for record in log.signals_of(&fix.item.id, 20).await? {
            let Event::SignalReceived(received) = record.event else { continue };
            if record.time > proven_at {
                // A reply in a thread is talk. The first signal of a merged item is a new report.
                let is_occurrence = [Source::Sentry, Source::Qa].contains(&received.source) || record.version == 1;
                later.push((received.signal, record.time, is_occurrence));
            } else {
                old_releases.extend(log.value::<Signal>(&received.signal).await?.release);
            }
        }
        for (reference, received_at, is_occurrence) in later {
            let signal: Signal = log.value(&reference).await?;
            // A sender's clock may be ahead.
            let at = signal.happened_at.map_or(received_at, |at| at.min(received_at));
            if (is_occurrence || signal.has_returned)
                && self.regresses(fix, at, signal.has_returned, signal.release.as_deref(), &old_releases).await?
            {
                return Ok(Some(reference));
            }
        }
        Ok(None)
    }

    async fn regresses(
        &self,
        fix: &Merged<'_>,
        at: Time,
        has_returned: bool,
        release: Option<&str>,
        old_releases: &[String],
    ) -> Result<bool> {
        let release_has_fix = match release {
            Some(release) => match self.release_named(release).await? {
                Some(revision) => Some(fix.is_in(&revision).await?),
                // A team that never changes its release's name says so by a deploy under that name.
                None => old_releases.iter().any(|old| old == release).then_some(false),
            },
            None => None,
        };
        let blind_after = TimeDelta::from_std(self.project.production.quiet_period).ok();
        let reports_deploys = self.in_production().await?.is_some();
        Ok(fix
            .item
            .is_regression(&Recurrence { at, has_returned, release_has_fix }, blind_after.filter(|_| !reports_deploys)))
    }

    /// Sentry is asked first, since quiet here may only mean that its hooks are not arriving.
    async fn resolve(&self, fix: &Merged<'_>) -> Result<Step> {
        let (config, signals) = (&self.context.config, self.context.signals(fix.item).await?);
        let mut issues: Vec<_> = signals
            .iter()
            .filter_map(|signal| if let Some(Place::Sentry { issue, .. }) = &signal.place { Some(issue) } else { None })
            .collect();
        issues.sort();
        issues.dedup();
        if config.sentry.organization.is_some() && !issues.is_empty() {
            let sentry = Sentry::open(config, self.context.role)?;
            let old_releases: Vec<_> = signals
                .iter()
                .filter(|signal| signal.happened_at.is_none_or(|at| at < fix.at))
                .filter_map(|signal| signal.release.clone())
                .collect();
            for issue in &issues {
                let event = sentry.latest_event(issue, &self.project.sentry_environments).await?.unwrap_or_default();
                if let Some(at) = event["dateCreated"].time()
                    && self.regresses(fix, at, false, event["release"]["version"].as_str(), &old_releases).await?
                {
                    // The next poll files it, and that reopens the item.
                    return Ok(Step::Rest);
                }
            }
            for issue in issues {
                sentry.resolve(issue).await?;
            }
        }
        Ok(Step::record(FixHeld {}))
    }
}
