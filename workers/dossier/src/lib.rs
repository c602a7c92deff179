//! What a model is shown of a report and a repository. It reads git objects and runs nothing.

mod blind;
mod checkout;
mod links;
mod locate;
mod redact;
mod render;
mod words;

use anyhow::Result;
use roost_config::{POLICY_PATH, Policy};
use roost_git::{File, Revision};

pub use links::{defang, is_address_or_file, links};
pub use locate::Suspect;
pub use redact::{Private, private_values, redact};
pub use render::{Dossier, outside_text};
pub use roost_toolchains::detect::Overrides;

/// A repository at one commit.
pub struct Codebase {
    pub revision: Revision,
    files: Vec<File>,
}

impl Codebase {
    pub async fn at(revision: Revision) -> Result<Self> {
        let mut files = revision.files().await?;
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { revision, files })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }

    fn file(&self, path: &str) -> Option<&File> {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok().map(|index| &self.files[index])
    }

    pub fn has(&self, path: &str) -> bool {
        self.file(path).is_some()
    }

    /// Empty if there is no such file.
    pub async fn text(&self, path: &str) -> Result<String> {
        let Some(file) = self.file(path) else { return Ok(String::new()) };
        Ok(String::from_utf8_lossy(&self.revision.read(&[file]).await?[0]).into_owned())
    }

    /// The inner error is the repository's to mend.
    pub async fn policy(&self) -> Result<Result<Policy>> {
        let Some(file) = self.file(POLICY_PATH) else { return Ok(Ok(Policy::default())) };
        Ok(Policy::parse(&self.revision.read(&[file]).await?[0]))
    }
}
