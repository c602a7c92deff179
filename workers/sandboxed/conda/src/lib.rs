//! Installs packages from conda-forge. It runs inside a set-up sandbox, whose proxy is its only network access.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::resolvo::Solver;
use rattler_solve::{SolverImpl, SolverTask};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use url::Url;

pub struct Installation<'a> {
    pub channel: Url,
    /// The directory to install into. Packages contain it as an absolute path afterwards.
    pub prefix: &'a Path,
    pub cache_directory: &'a Path,
    /// The solved packages with their SHA-256 hashes. It is written if it is missing, and otherwise installed as it is.
    pub lock_file: &'a Path,
    /// Alternative version constraints for `packages[0]`. The first one that can be solved applies.
    pub constraints: &'a [String],
    pub packages: &'a [String],
}

impl Installation<'_> {
    /// Returns the installed version of `packages[0]`.
    pub async fn install_packages(&self) -> Result<String> {
        let client = reqwest::Client::builder().no_gzip().build()?;
        if !self.lock_file.exists() {
            std::fs::write(self.lock_file, serde_json::to_vec(&self.solve_packages(client.clone()).await?)?)?;
        }
        let records: Vec<RepoDataRecord> = serde_json::from_slice(&std::fs::read(self.lock_file)?)?;
        let main_record = records.iter().find(|record| record.package_record.name.as_normalized() == self.packages[0]);
        let version = main_record.context("the lock file lacks the package")?.package_record.version.to_string();
        Installer::new()
            .with_download_client(client)
            .with_package_cache(PackageCache::new(self.cache_directory.join("packages")))
            .install(self.prefix, records)
            .await?;
        Ok(version)
    }

    async fn solve_packages(&self, client: reqwest::Client) -> Result<Vec<RepoDataRecord>> {
        let parse_spec = |text: &str| MatchSpec::from_str(text, ParseStrictness::Lenient);
        let (name, other_names) = self.packages.split_first().context("no package is named")?;
        let other_specs = other_names.iter().map(|name| parse_spec(name)).collect::<Result<Vec<_>, _>>()?;
        let subdirs = [Subdir::current().context("conda-forge does not support this platform")?, Subdir::NoArch];
        let gateway = Gateway::builder().with_client(client).with_cache_dir(self.cache_directory).finish();
        let names = other_specs.iter().cloned().chain([parse_spec(name)?]);
        let query = gateway.query([Channel::from_url(self.channel.clone())], subdirs, names).recursive(true);
        let repodata = query.await.context("cannot read the index of conda-forge")?.repodata;

        let all_records = repodata.iter().flat_map(|subdir| subdir.iter()).map(|record| &record.package_record);
        let mut versions = Vec::from_iter(
            all_records.filter(|record| record.name.as_normalized() == name).map(|record| record.version.version()),
        );
        ensure!(!versions.is_empty(), "conda-forge has no package named {name}");
        versions.sort();

        let virtual_packages = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
        let virtual_packages = Vec::from_iter(virtual_packages.into_generic_virtual_packages());
        let mut solver_error = String::new();
        for constraint in self.constraints {
            let specs = [vec![parse_spec(&format!("{name} {constraint}"))?], other_specs.clone()].concat();
            let task = SolverTask {
                specs,
                virtual_packages: virtual_packages.clone(),
                ..SolverTask::from_iter(repodata.iter().map(|subdir| subdir.iter()))
            };
            match Solver.solve(task) {
                Ok(solution) => return Ok(solution.records),
                Err(error) => solver_error = error.to_string(),
            }
        }
        let mut series = Vec::from_iter(versions.iter().filter_map(|version| version.as_major_minor()));
        series.dedup();
        let newest = series[series.len().saturating_sub(12)..].iter().map(|(major, minor)| format!("{major}.{minor}"));
        anyhow::bail!(
            "conda-forge has no installable {name} in that version (its newest are {})\n{solver_error}",
            Vec::from_iter(newest).join(", ")
        )
    }
}
