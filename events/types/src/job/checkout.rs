use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Environment, Submodule};
use crate::BlobRef;

/// A repository at one commit, and how to set it up and test it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkout {
    pub commit: String,
    pub tree: String,
    /// Absent where no broker hands the files over.
    pub pack: Option<BlobRef>,
    pub submodules: Vec<Submodule>,
    /// The nearest git tag, if a manifest takes the package's version from git.
    pub version_tag: Option<String>,
    /// Runs in the root directory, before each package's own `setup`.
    pub setup: Option<String>,
    /// A hash of the manifests and lock files, if the result of set-up depends on nothing else.
    pub locks: Option<String>,
    /// The well-known git and download hosts that the manifests name.
    pub download_hosts: Vec<String>,
    pub packages: Vec<Package>,
    /// Labels that a worker must carry.
    pub needs: Vec<String>,
    /// One sentence for each declaration that detection could not use.
    pub warnings: Vec<String>,
    /// True if a model wrote the commands. They then get no registry token, and each proof is flagged.
    pub is_proposed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Package {
    /// The directory in which its commands run. Empty for the root directory.
    pub path: String,
    pub setup: Option<String>,
    pub test: String,
    /// The repository's scripts that `test` runs, directly or through other scripts.
    pub test_scripts: Vec<String>,
    /// If true, a run that collects no test is an error.
    pub has_test_files: bool,
    pub checks: Vec<String>,
    /// The paths of other packages.
    pub depends_on: Vec<String>,
    pub environment: Environment,
    /// The file or rule that gave each value, by policy key, such as `test` or `tools.python`.
    pub origins: BTreeMap<String, String>,
}

impl Package {
    pub fn holds(&self, file: &str) -> bool {
        self.path.is_empty() || file.strip_prefix(&self.path).is_some_and(|rest| rest.starts_with('/'))
    }
}

impl Checkout {
    /// The packages that hold `files`, and those that depend on them. A file that none holds could affect any.
    pub fn affected_by<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Vec<&Package> {
        let holder =
            |file| self.packages.iter().filter(|package| package.holds(file)).max_by_key(|package| package.path.len());
        let held: Option<Vec<_>> = files.into_iter().map(|file| Some(&holder(file)?.path)).collect();
        let Some(mut affected) = held.filter(|held| !held.is_empty()) else { return self.packages.iter().collect() };
        while let Some(dependent) = self.packages.iter().find(|package| {
            !affected.contains(&&package.path) && package.depends_on.iter().any(|other| affected.contains(&other))
        }) {
            affected.push(&dependent.path);
        }
        self.packages.iter().filter(|package| affected.contains(&&package.path)).collect()
    }

    /// The environment of commands that belong to no package. Where packages disagree, the first one's value applies.
    pub fn get_shared_environment(&self) -> Environment {
        let mut shared = Environment::default();
        for Package { environment, .. } in self.packages.iter().rev() {
            shared.tools.extend(environment.tools.clone());
            shared.env_vars.extend(environment.env_vars.clone());
        }
        shared
    }

    /// For a person or a model to read.
    pub fn test_commands(&self) -> String {
        let command = |package: &Package| match package.path.as_str() {
            "" => package.test.clone(),
            path => format!("{} (in {path})", package.test),
        };
        self.packages.iter().map(command).collect::<Vec<_>>().join("; ")
    }
}
