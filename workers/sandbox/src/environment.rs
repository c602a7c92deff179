//! An environment starts with two layers: a commit's files, and what set-up installed. Each is built once and never
//! changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use roost_events::job::{Checkout, Halt};
use roost_runtime::Progress;
use roost_toolchains::detect::hash_parts;

use crate::folders::{lock_layer, mark_used};
use crate::tools::InstalledTools;
use crate::{Sandbox, Workspace, broken};

/// The cached layers of one checkout, and the tools that they were built with.
pub(crate) struct Installation {
    pub checkout: Checkout,
    pub tools: InstalledTools,
    pub files_layer: PathBuf,
    pub installed_layer: PathBuf,
}

impl Installation {
    /// The lowest first. What another commit's set-up left must not hide a file of this one.
    pub fn list_layers(&self) -> Vec<PathBuf> {
        let (files, installed) = (self.files_layer.clone(), self.installed_layer.clone());
        if self.checkout.locks.is_some() { vec![installed, files] } else { vec![files, installed] }
    }
}

impl Sandbox {
    /// A fresh workspace. `pack` is awaited only if the commit's files are not cached.
    pub async fn workspace(
        &self,
        checkout: &Checkout,
        pack: impl Future<Output = Result<Bytes, Halt>>,
        progress: &Progress,
    ) -> Result<Workspace, Halt> {
        let installed_layer = self.0.folders.environments.join(self.hash_setup(checkout));
        let base = installed_layer.with_extension(&checkout.tree);
        let read_cached_tools = || self.read_installed_tools(&installed_layer).filter(|_| base.exists());
        let tools = match read_cached_tools() {
            Some(tools) => tools,
            None => {
                let _lock = lock_layer(&installed_layer).await.map_err(broken)?;
                match read_cached_tools() {
                    Some(tools) => tools,
                    None => self.build_layers(checkout, &pack.await?, &base, &installed_layer, progress).await?,
                }
            }
        };
        [&base, &installed_layer].into_iter().try_for_each(|layer| mark_used(layer)).map_err(broken)?;
        self.0.folders.remove_unused().map_err(broken)?;
        let installation =
            Installation { checkout: checkout.clone(), tools, files_layer: base.join("files"), installed_layer };
        let mut workspace =
            Workspace::over(self.clone(), installation.list_layers(), Some(base.join("git"))).map_err(broken)?;
        workspace.installation = Some(Arc::new(installation));
        Ok(workspace)
    }

    fn hash_setup(&self, checkout: &Checkout) -> String {
        let Checkout { locks, tree, setup, submodules, version_tag, is_proposed, .. } = checkout;
        let packages = checkout.packages.iter().map(|package| {
            let environment = &package.environment;
            (&package.path, &package.setup, &environment.tools, &environment.env_vars, &environment.services)
        });
        let inputs =
            (locks.as_ref().unwrap_or(tree), setup, Vec::from_iter(packages), submodules, version_tag, is_proposed);
        hash_parts([format!("{inputs:?} {:?}", self.0.view.variables).as_str()])
    }

    /// Returns `None` unless the layer and all of its tools still exist.
    fn read_installed_tools(&self, installed_layer: &Path) -> Option<InstalledTools> {
        let tools: InstalledTools =
            serde_json::from_slice(&fs::read(installed_layer.with_extension("tools")).ok()?).ok()?;
        (installed_layer.exists() && self.keep_tools(&tools)).then_some(tools)
    }

    async fn build_layers(
        &self,
        checkout: &Checkout,
        pack: &[u8],
        base: &Path,
        installed_layer: &Path,
        progress: &Progress,
    ) -> Result<InstalledTools, Halt> {
        let create_scratch = || self.0.folders.scratch().map_err(broken);
        let (files, git, complete_base) = (create_scratch()?, create_scratch()?, create_scratch()?);
        progress.doing("unpacking the repository");
        let mut checkout = checkout.clone();
        let warnings = self.unpack_snapshot(&checkout, pack, files.path(), git.path()).await?;
        checkout.warnings.extend(warnings);

        let cached_tools = self.read_installed_tools(installed_layer);
        let needs_setup = cached_tools.is_none();
        let tools = match cached_tools {
            Some(tools) => tools,
            None => self.install_tools(&checkout, progress).await?,
        };
        let installation =
            Installation { checkout, tools, files_layer: files.path().into(), installed_layer: installed_layer.into() };
        if needs_setup {
            let workspace = Workspace::over(self.clone(), vec![files.path().into()], None).map_err(broken)?;
            workspace.run_setup(&installation, git.path(), progress).await?;
            let record = serde_json::to_string(&installation.tools).map_err(broken)?;
            roost_host::write_private(&installed_layer.with_extension("tools"), &record).map_err(broken)?;
            self.0.folders.replace_layer(workspace.upper.path(), installed_layer).map_err(broken)?;
        }
        self.record_base(&Workspace::over(self.clone(), installation.list_layers(), None).map_err(broken)?, git.path())
            .await?;

        fs::rename(files.path(), complete_base.path().join("files")).map_err(broken)?;
        fs::rename(git.path(), complete_base.path().join("git")).map_err(broken)?;
        self.0.folders.replace_layer(complete_base.path(), base).map_err(broken)?;
        Ok(installation.tools)
    }
}
