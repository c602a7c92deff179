//! Works out a repository's packages and their environments from what it already declares.
//!
//! Each value comes from the first of these that has it: the policy, the CI test job, Compose and devcontainer files,
//! version files, and manifests.

mod bands;
mod cache_keys;
mod ci;
mod compose;
mod devcontainer;
mod env_files;
mod images;
mod package;
mod packages;
mod service_urls;
#[cfg(test)]
mod tests;
mod tools;

use anyhow::{Context, Result};
use roost_config::{POLICY_PATH, PackagePolicy, Policy};
use roost_events::job::Checkout;

pub use bands::{ProposedBands, propose_bands};
pub use cache_keys::{hash_parts, uses_git_version};
pub use ci::find_checks;

use crate::RepositoryFiles;

/// What the command line sets in place of the policy.
#[derive(Clone, Default)]
pub struct Overrides {
    pub setup: Option<String>,
    pub test: Option<String>,
}

/// Returns a checkout without its commit, tree, pack and submodules. An error names what the repository must change.
pub fn detect_checkout(files: &RepositoryFiles, policy: &Policy, overrides: &Overrides) -> Result<Checkout> {
    let root = files.get_directory("");
    let mut warnings = Vec::new();
    let jobs = ci::read_jobs(&root, &mut warnings);
    let shared_setup = overrides.setup.clone().or(policy.setup.clone());

    let root_policy = PackagePolicy {
        test: overrides.test.clone().or(policy.test.clone()),
        checks: policy.checks.clone(),
        ..PackagePolicy::default()
    };
    let package_policies = if overrides.test.is_some() || (policy.test.is_some() && policy.packages.is_empty()) {
        vec![root_policy]
    } else if policy.packages.is_empty() {
        let paths = packages::find_package_paths(&root, &jobs).into_iter();
        paths.map(|path| PackagePolicy { path, ..root_policy.clone() }).collect()
    } else {
        policy.test.is_some().then_some(root_policy).into_iter().chain(policy.packages.clone()).collect()
    };

    let mut resolver = package::Resolver { policy, jobs: &jobs, shared_setup, workspace_steps: Vec::new(), warnings };
    let mut packages = Vec::new();
    for package_policy in &package_policies {
        packages.push(resolver.resolve_package(&root, package_policy).context(POLICY_PATH)?);
    }
    let package::Resolver { shared_setup, workspace_steps, mut warnings, .. } = resolver;
    let mut seen = std::collections::BTreeSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    if let Some(package) = packages.iter().find(|package| package.test.trim().is_empty()) {
        let location = if package.path.is_empty() { String::new() } else { format!(" for {}", package.path) };
        let error =
            format!("No test command was found{location}: set `test` in {POLICY_PATH} and commit it, or pass --test.");
        anyhow::bail!([vec![error], warnings].concat().join(" "));
    }
    packages::add_dependencies(&root, &mut packages);

    let setup = Some(shared_setup.unwrap_or(workspace_steps.join(" && "))).filter(|setup| !setup.trim().is_empty());
    let mut checkout = Checkout { setup, packages, needs: policy.needs.clone(), warnings, ..Checkout::default() };
    checkout.locks = cache_keys::hash_setup_inputs(&root, &checkout);
    checkout.download_hosts = cache_keys::find_download_hosts(&root, &checkout);
    Ok(checkout)
}
