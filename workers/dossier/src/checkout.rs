//! Runs the detection of a repository's environment on the files of a commit.

use anyhow::Result;
use roost_events::job::Checkout;
use roost_toolchains::RepositoryFiles;
use roost_toolchains::detect::{Overrides, detect_checkout, find_checks, propose_bands, uses_git_version};

use crate::Codebase;

/// Higher than any release, so that it satisfies a dependency on the package itself.
const VERSION_WITHOUT_TAG: &str = "999";

impl Codebase {
    /// `proposal` is the set-up agent's policy. The inner error names what the repository must change.
    pub async fn checkout(&self, overrides: &Overrides, proposal: Option<&str>) -> Result<Result<Checkout>> {
        let policy = self
            .policy()
            .await?
            .and_then(|policy| proposal.into_iter().try_fold(policy, |policy, text| policy.with_proposal(text)));
        let policy = match policy {
            Ok(policy) => policy,
            Err(error) => return Ok(Err(error)),
        };
        let detect = |files: &RepositoryFiles| {
            let checkout = detect_checkout(files, &policy, overrides)?;
            Ok((uses_git_version(&files.get_directory(""), &checkout), checkout))
        };
        let (needs_tag, mut checkout) = match self.run_detection(detect).await? {
            Ok(detected) => detected,
            Err(error) => return Ok(Err(error)),
        };
        if needs_tag {
            checkout.version_tag = Some(self.revision.find_nearest_tag().await.unwrap_or(VERSION_WITHOUT_TAG.into()));
        }
        if self.has(".gitmodules") {
            checkout.submodules = self.revision.list_submodules().await?;
        }
        let (commit, tree) = (self.revision.commit.clone(), self.revision.tree.clone());
        Ok(Ok(Checkout { commit, tree, is_proposed: proposal.is_some(), ..checkout }))
    }

    /// Returns the text of a policy for the detected environment, with the checks of CI and proposed bands.
    pub async fn render_policy(&self) -> Result<String> {
        let checkout = self.checkout(&Overrides::default(), None).await?;
        let checkout =
            checkout.unwrap_or_else(|error| Checkout { warnings: vec![format!("{error:#}")], ..Checkout::default() });
        self.run_detection(|files| {
            let mut checkout = checkout.clone();
            for package in checkout.packages.iter_mut().filter(|package| package.checks.is_empty()) {
                for (index, check) in find_checks(files, package).into_iter().enumerate() {
                    package.checks.push(check.value);
                    package.origins.insert(format!("checks.{index}"), check.origin);
                }
            }
            roost_toolchains::render_policy(&checkout, &propose_bands(&files.get_directory("")))
        })
        .await
    }

    async fn run_detection<T>(&self, detect: impl Fn(&RepositoryFiles) -> T) -> Result<T> {
        let mut files =
            RepositoryFiles::new(self.files.iter().map(|file| (file.path.clone(), file.blob.clone())).collect());
        let read_files = |paths: Vec<String>| async move {
            self.revision.read(&Vec::from_iter(paths.iter().filter_map(|path| self.file(path)))).await
        };
        files.run_detection(read_files, detect).await
    }
}
