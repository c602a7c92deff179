//! CODEOWNERS: GitHub's, in which the last matching pattern wins, and Gitea's, whose regular expressions add up.

use anyhow::Result;
use globset::{GlobBuilder, GlobSet};
use regex::Regex;
use roost_config::decode_text;
use roost_git::Revision;

#[derive(Default)]
pub struct CodeOwners {
    globs: GlobSet,
    /// Of each glob.
    owners: Vec<Vec<String>>,
    /// With whether a path must match, or must not.
    expressions: Vec<(Regex, bool, Vec<String>)>,
}

impl CodeOwners {
    pub async fn at(revision: &Revision) -> Result<Self> {
        let places =
            [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS", ".forgejo/CODEOWNERS"];
        let found =
            revision.read_paths(places).await?.into_iter().zip(places).find_map(|(file, place)| Some((file?, place)));
        let Some((bytes, place)) = found else { return Ok(Self::default()) };
        let text = decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Self::read(&text, place)
    }

    pub fn read(text: &str, place: &str) -> Result<Self> {
        let (mut parsed, mut globs) = (Self::default(), GlobSet::builder());
        for line in text.lines().map(|line| line.replace("\\ ", "\0")) {
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let Some(pattern) = words.next().map(|pattern| pattern.replace('\0', " ")) else { continue };
            let owners: Vec<String> = words.map(String::from).collect();
            // A file at the top may be either forge's. Reading a line both ways can only add owners.
            let is_giteas = place.starts_with(".gitea") || place.starts_with(".forgejo");
            if is_giteas || !place.starts_with(".github") && (pattern.contains(".*") || pattern.contains("\\.")) {
                let expression =
                    Regex::new(&format!("^(?:{})$", pattern.trim_start_matches('!').replace("\\\\", "\\")));
                parsed
                    .expressions
                    .extend(expression.map(|expression| (expression, !pattern.starts_with('!'), owners.clone())));
            }
            for glob in as_globs(&pattern) {
                if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).backslash_escape(true).build() {
                    globs.add(glob);
                    parsed.owners.push(owners.clone());
                }
            }
        }
        Ok(Self { globs: globs.build()?, ..parsed })
    }

    pub fn of(&self, path: &str) -> Vec<String> {
        let last = self.globs.matches(path).into_iter().max().map(|last| &self.owners[last]);
        let added = self.expressions.iter().filter(|(expression, wanted, _)| expression.is_match(path) == *wanted);
        last.into_iter().chain(added.map(|(_, _, owners)| owners)).flatten().cloned().collect()
    }
}

/// `lib/*` is only what is directly in `lib`, `lib/` is any folder of that name, and `/lib/` is the top one.
fn as_globs(pattern: &str) -> Vec<String> {
    // GitHub has no character classes, so `app/[id]/` is a folder's name.
    let literal: String = pattern
        .chars()
        .flat_map(|letter| "[]{}".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect();
    let start = if literal.trim_end_matches('/').contains('/') { "" } else { "**/" };
    let name = format!("{start}{}", literal.trim_matches('/'));
    let inside = (!pattern.ends_with("/*")).then(|| format!("{name}/**"));
    inside.into_iter().chain((!pattern.ends_with('/')).then_some(name)).collect()
}
