//! bubblewrap sandboxes over copy-on-write workspaces. Nothing of a repository's is read or run outside one.

mod bridge;
mod capture;
mod conda;
mod environment;
mod folders;
mod prepare;
mod registries;
mod run;
mod services;
mod setup;
mod snapshot;
mod strays;
mod tools;
mod view;
mod watchdog;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use procfs::Current;
use roost_config::Config;
use roost_events::job::{Failure, Halt};
use roost_host::Account;

pub use bridge::{BRIDGE_URL, Door, bridge};
pub use capture::Captured;
pub use run::{Ran, Run};
pub use workspace::Workspace;

/// Where a sandbox finds the repository's files.
pub const WORK: &str = roost_toolchains::WORK_DIRECTORY;

#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    limits: roost_config::Sandbox,
    account: Account,
    bwrap: PathBuf,
    view: view::View,
    folders: folders::Folders,
}

impl Sandbox {
    /// Keeps its files in `data/sandbox`. No sandbox sees `data` or a project's checkout, wherever they are.
    pub fn new(data: &Path, config: &Config) -> Result<Self> {
        let account = Account::unprivileged("nobody")?;
        let folders = folders::Folders::open(&data.join("sandbox"), &account)?;
        let repositories = config.projects.values().filter_map(|project| project.repository.as_deref());
        let key_files = config.models.values().filter_map(|model| model.key_file.as_deref());
        let hidden = repositories.chain(key_files).chain([data]);
        let view = view::View::of_host(&config.sandbox.read_only, hidden, &folders.own)?;
        let bwrap = roost_host::program("bwrap", "bubblewrap")?;
        Ok(Self(Arc::new(Shared { limits: config.sandbox.clone(), account, bwrap, view, folders })))
    }

    /// A place in this host's memory budget, held until it is dropped. Every worker on the data folder shares them.
    pub fn admit(&self) -> Option<std::fs::File> {
        let limits = &self.0.limits;
        let three_quarters = || procfs::Meminfo::current().map_or(0, |memory| (memory.mem_total >> 20) * 3 / 4);
        let places = (limits.host_memory_mb.unwrap_or_else(three_quarters) / limits.memory_mb.max(1)).clamp(1, 256);
        let files =
            (0..places).flat_map(|place| std::fs::File::create(self.0.folders.root.join(format!("place-{place}"))));
        files.into_iter().find(|file| file.try_lock().is_ok())
    }

    /// Starts one sandbox with all that a job's would have. The error says how to mend the machine.
    pub async fn rehearse(&self) -> Result<()> {
        let lower = self.0.folders.scratch()?;
        let workspace = Workspace::over(self.clone(), vec![lower.path().into()], None)?;
        let ran = workspace.run(Run::script("git --version && echo written > rehearsal")).await?;
        let said = ran.output();
        let remedy = if said.contains("--overlay") {
            "install bubblewrap 0.11 or later, which has overlays"
        } else if said.contains("overlay") {
            "put the data folder on a file system that overlays can use, such as ext4, xfs or btrfs"
        } else if said.contains("git:") {
            "install git under /usr"
        } else {
            "allow unprivileged user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"
        };
        ran.succeeded.then_some(()).with_context(|| format!("the sandbox cannot start ({}): {remedy}", said.trim()))
    }
}

/// A fault of this machine's, such as a full disk.
fn broken(error: impl Into<anyhow::Error>) -> Halt {
    Halt::failed(Failure::Environment, format!("the sandbox failed: {:#}", error.into()))
}
