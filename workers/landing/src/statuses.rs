//! The band and the gate as commit statuses, on every pull request and in the merge queue, so that they can be required.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use chrono::{TimeDelta, Utc};
use roost_config::POLICY_PATH;
use roost_events::ItemId;
use roost_events::job::Patch;
use roost_events::landing::{Band, Gate, Switch};
use roost_forge::{Check, CheckState, Forge, Pull};
use roost_git::{Holds, Revision};
use roost_policy::{Banded, Bands};
use tokio::sync::Mutex;

use crate::push::holds_fix;
use crate::round::Round;

/// By project, each open pull request with all that its statuses were last worked out from. It only saves requests.
pub type Stamped = Mutex<HashMap<String, HashMap<u64, String>>>;

impl Round<'_> {
    /// By the policy at the tip of `target`.
    pub async fn band_of(&self, target: &str, head: &Revision) -> Result<Banded> {
        let base = self.tip_of(target).await.with_context(|| format!("the forge has no branch {target}"))?;
        Ok(Bands::at(&base).await?.of(base.changes_to(head).await?))
    }

    /// `gate` is whether a gate holds it, if it is aimed at production.
    pub async fn stamp(
        &self,
        forge: &Forge<'_>,
        commit: &str,
        known: &[Check],
        banded: &Banded,
        is_approved: bool,
        gate: Option<bool>,
    ) -> Result<()> {
        let (state, summary) = match banded.band {
            Band::Direct => (CheckState::Passed, "direct".into()),
            band if is_approved => (CheckState::Passed, format!("{band}: approved")),
            Band::Owner => (
                CheckState::Pending,
                format!("owner: needs approval by {}", Vec::from_iter(banded.owners()).join(", ")),
            ),
            Band::Founder => {
                (CheckState::Pending, format!("founder: needs a founder's approval ({})", banded.paths[0].why))
            }
        };
        forge.set_status(commit, known, "roost/band", state, &summary).await?;
        if let Some(holds) = gate.filter(|_| !self.context.config.gates_of(self.name).is_empty()) {
            let (state, summary) =
                if holds { (CheckState::Failed, "closed: see `roost gate`") } else { (CheckState::Passed, "open") };
            forge.set_status(commit, known, "roost/gate", state, summary).await?;
        }
        Ok(())
    }

    /// A fix's own pull request is stamped as it is tended.
    pub async fn stamp_all(&self, stamped: &Stamped) -> Result<()> {
        let log = &self.context.log;
        let Some(forge) = &self.forge else { return Ok(()) };
        if !log.switches().await?.is_on(self.name, Switch::Work) {
            return Ok(());
        }
        log.catch_up().await?;
        let mut tended = HashMap::new();
        for (id, _) in log.items_landing().await? {
            let item = log.item(&ItemId(id)).await?;
            tended.insert(item.branch(), item);
        }
        let (pulls, gates) = (forge.open_pulls().await?, log.gates(self.name).await?);
        let rules = self
            .tip()
            .await?
            .read_paths([POLICY_PATH, ".github/CODEOWNERS", ".gitea/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"])
            .await?;
        let shared = roost_events::Stream::hashed(
            "",
            &format!("{rules:?} {} {:?}", gates.version, gates.overridden(Utc::now())),
        )
        .0;
        let (before, mut now) = (stamped.lock().await.remove(self.name).unwrap_or_default(), HashMap::new());

        let mut outcome = Ok(());
        for pull in pulls.iter().filter(|pull| !(pull.is_ours() && tended.contains_key(&pull.branch))) {
            let inputs = format!("{} {} {:?} {shared}", pull.head, pull.target, pull.updated_at);
            let stamped =
                if before.get(&pull.number) == Some(&inputs) { Ok(()) } else { self.stamp_pull(forge, pull).await };
            // Its time is in whole seconds, so a review may yet come that leaves it as it is.
            if stamped.is_ok() && pull.updated_at.is_some_and(|time| time + TimeDelta::seconds(5) < Utc::now()) {
                now.insert(pull.number, inputs);
            }
            outcome = outcome.and(stamped.with_context(|| format!("pull request #{}", pull.number)));
        }
        stamped.lock().await.insert(self.name.into(), now);
        self.stamp_queue(forge, &pulls).await?;
        outcome
    }

    async fn stamp_pull(&self, forge: &Forge<'_>, pull: &Pull) -> Result<()> {
        let head = self.head_of(pull).await?;
        let banded = self.band_of(&pull.target, &head).await?;
        let mut approvers = Vec::new();
        if banded.band != Band::Direct {
            approvers = self.opinions(forge, pull).await?.approvers;
            // A forge lets nobody approve their own. What we open has no author but a token.
            if !pull.is_ours() {
                approvers.extend(self.writer(forge, &pull.author).await?);
            }
        }
        let gate =
            if pull.target == self.production_branch() { Some(self.gate_holds(pull, &head).await?) } else { None };
        self.stamp(
            forge,
            &pull.head,
            &forge.statuses(&pull.head).await?,
            &banded,
            banded.is_covered_by(&approvers),
            gate,
        )
        .await
    }

    /// Not for our revert, and not for what carries a merged fix for the error that closed it.
    async fn gate_holds(&self, pull: &Pull, head: &Revision) -> Result<bool> {
        let (log, mut fixed) = (&self.context.log, Vec::new());
        let gates = log.gates(self.name).await?;
        for culprit in gates.reading(Gate::Budget).iter().flat_map(|(checked, _)| &checked.culprits) {
            let Some(root) = log.standing(culprit).await? else { continue };
            let mut is_fix = pull.text.contains(&root.id);
            if let (Some((merged, _)), Some(target)) =
                (log.item(&ItemId(root.id)).await?.landing.merged, self.tip_of(&pull.target).await)
            {
                let change: Patch = log.value(&merged.change).await?;
                is_fix |=
                    holds_fix(head, &change).await? == Holds::Yes && holds_fix(&target, &change).await? != Holds::Yes;
            }
            fixed.extend(is_fix.then(|| culprit.clone()));
        }
        let is_revert = pull.is_ours() && pull.branch.starts_with("roost/revert-");
        Ok(!is_revert && gates.holding(&self.context.config.gates_of(self.name), &fixed, Utc::now()).is_some())
    }

    /// A commit in the queue stands for one pull request, and gets that one's statuses.
    async fn stamp_queue(&self, forge: &Forge<'_>, pulls: &[Pull]) -> Result<()> {
        for (branch, commit) in self.repository.branches_under("gh-readonly-queue").await? {
            let number = branch.rsplit_once("/pr-").and_then(|(_, rest)| rest.split('-').next()?.parse().ok());
            let Some(pull) = pulls.iter().find(|pull| Some(pull.number) == number) else { continue };
            let known = forge.statuses(&commit).await?;
            for status in forge.statuses(&pull.head).await?.iter().filter(|status| status.name.starts_with("roost/")) {
                forge.set_status(&commit, &known, &status.name, status.state, &status.summary).await?;
            }
        }
        Ok(())
    }
}
