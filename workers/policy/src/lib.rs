//! A repository's own rules for a change. They are read from the base commit, so a change cannot loosen its own.

mod bands;
mod baseline;
mod codeowners;
mod guards;
mod protected;
mod workflows;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet};
use roost_config::{POLICY_PATH, Policy};
use roost_git::Revision;

pub use bands::{Approver, Banded, Bands, PathBand};
pub use baseline::{BASELINE_PATH, Baseline};
pub use codeowners::CodeOwners;
pub use guards::{Finding, Guards, check_guard};
pub use workflows::exposures;

async fn policy_at(revision: &Revision) -> Result<Policy> {
    let [file] = revision.read_paths([POLICY_PATH]).await?;
    file.map_or(Ok(Policy::default()), |bytes| Policy::parse(&bytes))
}

/// A pattern also covers what is inside a folder that it names. With `at_any_depth`, one without a slash matches in
/// every folder, as in `.gitignore`.
fn globs(patterns: &[String], at_any_depth: bool) -> Result<GlobSet> {
    let mut set = GlobSet::builder();
    for given in patterns {
        let pattern = given.trim().replace('\\', "/");
        let start = if at_any_depth && !pattern.trim_end_matches('/').contains('/') { "**/" } else { "" };
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        let inside = (!pattern.ends_with('*')).then(|| format!("{start}{pattern}/**"));
        for pattern in inside.into_iter().chain([format!("{start}{pattern}")]) {
            let glob = GlobBuilder::new(&pattern).literal_separator(true).case_insensitive(at_any_depth).build();
            set.add(glob.with_context(|| format!("{POLICY_PATH}: {given:?} is no pattern"))?);
        }
    }
    Ok(set.build()?)
}
