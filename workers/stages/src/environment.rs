//! Chooses between a repository's detected environment and the set-up agent's.

use anyhow::Result;
use roost_dossier::{Codebase, Overrides};
use roost_events::environment::EnvironmentAccepted;
use roost_events::item::Item;
use roost_events::job::Checkout;
use roost_events::{Event, Stream};
use roost_toolchains::detect::{ProposedBands, hash_parts};

use crate::{Context, Hold};

impl Context {
    /// Returns the stream of the environments that were accepted for the item's repository.
    pub async fn get_environment_stream(&self, item: &Item) -> Result<Stream> {
        let order = self.order(item).await?;
        let project = self.config.project_name(&item.opened.project);
        Ok(Stream::accepted_environments(order.as_ref().map_or(project, |order| &order.repository)))
    }

    /// Returns the checkout to test `codebase` with, including its snapshot. `policy` is the set-up agent's.
    pub async fn create_checkout(
        &self,
        codebase: &Codebase,
        overrides: &Overrides,
        policy: Option<&str>,
    ) -> Result<Checkout, Hold> {
        let checkout = codebase.checkout(overrides, policy).await?;
        let checkout = checkout.map_err(|error| Hold::Broken(format!("{error:#}")))?;
        Ok(Checkout { pack: Some(self.snapshot(&codebase.revision).await?), ..checkout })
    }

    /// Returns `None` once a person has chosen the commands, or detection gives another result than the one that failed.
    pub async fn find_accepted_policy(
        &self,
        codebase: &Codebase,
        overrides: &Overrides,
        stream: &Stream,
    ) -> Result<Option<String>> {
        let Some(Event::EnvironmentAccepted(EnvironmentAccepted { policy, detection_hash })) =
            self.log.last(stream).await?.map(|last| last.event)
        else {
            return Ok(None);
        };
        if Self::hash_detection(codebase, overrides).await? != Some(detection_hash) {
            return Ok(None);
        }
        Ok(Some(self.log.text(Some(policy)).await?).filter(|text| !text.is_empty()))
    }

    /// Returns a hash of the detected commands and environment. `None` if a person has chosen the commands, or if the
    /// policy is invalid: the set-up agent replaces neither.
    pub async fn hash_detection(codebase: &Codebase, overrides: &Overrides) -> Result<Option<String>> {
        let has_commands = overrides.setup.is_some() || overrides.test.is_some();
        if has_commands || !codebase.policy().await?.is_ok_and(|policy| !policy.has_commands()) {
            return Ok(None);
        }
        let detected = codebase.checkout(overrides, None).await?.unwrap_or_default();
        Ok(Some(hash_parts([roost_toolchains::render_policy(&detected, &ProposedBands::default()).as_str()])))
    }
}
