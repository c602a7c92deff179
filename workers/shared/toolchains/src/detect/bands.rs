//! Proposes a policy's bands from the names in a repository's tree.

use std::collections::BTreeSet;

use crate::{Directory, paths, pattern};

const MAX_FOUNDER_PATTERNS: usize = 20;

#[derive(Default)]
pub struct ProposedBands {
    pub direct: BTreeSet<String>,
    pub founder: BTreeSet<String>,
}

/// Each top-level directory with source, tests or docs is `direct`. The shortest path prefix whose name suggests
/// authentication, money or security is `founder`, which takes precedence.
pub fn propose_bands(root: &Directory) -> ProposedBands {
    let sensitive_name = pattern!(
        r"(?i)(^|[_.-])(auth|authn|authz|authentication|authorization|oauth|login|sessions?|passwords?|permissions?|security|crypto|billing|payments?|invoices?|subscriptions?|stripe|settings)($|[_.-])"
    );
    let mut bands = ProposedBands::default();
    for path in
        root.list_files().filter(|path| !path.starts_with('.') && (paths::is_code(path) || paths::is_prose(path)))
    {
        let components = Vec::from_iter(path.split('/'));
        if let [top, _, ..] = components[..]
            && !["scripts", "bin", "config", "docker", "infra", "deploy", "vendor", "db"].contains(&top)
        {
            bands.direct.insert(format!("{top}/**"));
        }
        let sensitive_index = components.iter().position(|component| sensitive_name.is_match(component));
        if let Some(index) = sensitive_index.filter(|_| paths::is_code(path) && !paths::is_test(path)) {
            let suffix = if index + 1 < components.len() { "/**" } else { "" };
            bands.founder.insert(globset::escape(&components[..=index].join("/")) + suffix);
        }
    }
    // Too many paths to review one by one: propose nothing that would merge without a person.
    if bands.founder.len() > MAX_FOUNDER_PATTERNS {
        bands.founder.clear();
        bands.direct.retain(|pattern| pattern.starts_with("doc") || paths::is_test(&pattern.replace("**", "case")));
    }
    bands
}
