//! Who must agree to a change.

use std::collections::BTreeSet;

use anyhow::Result;
use globset::GlobSet;
use roost_config::{Config, Rank};
use roost_events::landing::Band;
use roost_git::{Change, Revision};
use serde::Serialize;

use crate::codeowners::CodeOwners;
use crate::protected::Protected;
use crate::{globs, policy_at};

pub struct Bands {
    protected: Protected,
    direct: GlobSet,
    founder: GlobSet,
    owners: Vec<(String, GlobSet)>,
    code_owners: CodeOwners,
}

#[derive(Debug, Serialize)]
pub struct Banded {
    pub band: Band,
    /// The strictest first.
    pub paths: Vec<PathBand>,
}

#[derive(Debug, Serialize)]
pub struct PathBand {
    pub path: String,
    pub band: Band,
    /// Any one of them may approve it, if its band is owner.
    pub owners: Vec<String>,
    pub why: &'static str,
}

/// Someone with write access who has approved a change.
pub struct Approver {
    is_founder: bool,
    /// As owners are written: `@login`, `@team` or an address.
    names: Vec<String>,
}

impl Approver {
    /// `is_admin` makes a founder only while the configuration names none.
    pub fn new(config: &Config, login: &str, is_admin: bool) -> Self {
        let person = config.person(&format!("forge:{login}")).map(|(_, person)| person);
        let has_founders = config.people.values().any(|person| person.role == Rank::Founder && person.forge.is_some());
        let others = person.into_iter().flat_map(|person| person.teams.iter().chain(&person.email)).cloned();
        Self {
            is_founder: person.is_some_and(|person| person.role == Rank::Founder) || is_admin && !has_founders,
            names: others.chain([format!("@{login}")]).collect(),
        }
    }

    /// Someone who is no founder and approved it here. Only the configuration can say what they own.
    pub fn with_id(config: &Config, id: &str) -> Self {
        let person = config.people.iter().find(|(name, person)| person.id(name) == id).map(|(_, person)| person);
        let names = person.into_iter().flat_map(|person| {
            person
                .teams
                .iter()
                .chain(&person.email)
                .cloned()
                .chain(person.forge.iter().map(|login| format!("@{login}")))
        });
        Self { is_founder: false, names: names.collect() }
    }
}

impl Bands {
    pub async fn at(base: &Revision) -> Result<Self> {
        let (policy, code_owners) = futures::try_join!(policy_at(base), CodeOwners::at(base))?;
        Ok(Self { code_owners, ..Self::without_code_owners(policy.bands()?)? })
    }

    pub fn without_code_owners(bands: roost_config::BandsPolicy) -> Result<Self> {
        let owners = bands.owner.into_iter().map(|(owner, patterns)| Ok((owner, globs(&patterns, true)?)));
        Ok(Self {
            protected: Protected::all(),
            // Where a pattern can be read two ways, it is read the stricter way.
            direct: globs(&bands.direct, false)?,
            founder: globs(&bands.founder, true)?,
            owners: owners.collect::<Result<_>>()?,
            code_owners: CodeOwners::default(),
        })
    }

    /// A rename is two changes, so both of its sides count.
    pub fn of(&self, changes: Vec<Change>) -> Banded {
        let mut paths: Vec<_> = changes.into_iter().map(|change| self.of_one(change)).collect();
        paths.sort_by_key(|path| std::cmp::Reverse(path.band));
        Banded { band: paths.first().map_or(Band::Direct, |strictest| strictest.band), paths }
    }

    fn of_one(&self, Change { path, is_plain_file }: Change) -> PathBand {
        let listed =
            self.owners.iter().filter(|(_, patterns)| patterns.is_match(&path)).map(|(owner, _)| owner.clone());
        let owners: Vec<_> = listed.chain(self.code_owners.of(&path)).collect::<BTreeSet<_>>().into_iter().collect();
        let (band, why) = match self.protected.kind_of(&path) {
            Some(kind) => (Band::Founder, kind),
            None if !is_plain_file => (Band::Founder, "a link or a submodule"),
            None if self.founder.is_match(&path) => (Band::Founder, "in bands.founder"),
            None if !owners.is_empty() => (Band::Owner, "has an owner"),
            None if self.direct.is_match(&path) => (Band::Direct, "in bands.direct"),
            None => (Band::Founder, "in no band"),
        };
        PathBand { path, band, owners, why }
    }
}

impl Banded {
    /// A founder may approve anything. Otherwise each owned path needs one of its owners.
    pub fn is_covered_by(&self, approvers: &[Approver]) -> bool {
        let names = || approvers.iter().flat_map(|approver| &approver.names);
        let is_covered = |path: &PathBand| match path.band {
            Band::Direct => true,
            Band::Owner => path.owners.iter().any(|owner| names().any(|name| name.eq_ignore_ascii_case(owner))),
            Band::Founder => false,
        };
        approvers.iter().any(|approver| approver.is_founder) || self.paths.iter().all(is_covered)
    }

    /// Those whom an owner change needs.
    pub fn owners(&self) -> BTreeSet<&str> {
        self.paths
            .iter()
            .filter(|path| path.band == Band::Owner)
            .flat_map(|path| &path.owners)
            .map(String::as_str)
            .collect()
    }
}
