//! The sandboxes' folders on the host, and their removal after a crash.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use roost_host::Account;

const KEEP_UNUSED: Duration = Duration::from_secs(7 * 24 * 3600);
/// Beyond this many layers, the least lately used go sooner: once no job can still be working in them.
const LAYERS_KEPT: usize = 40;
const KEEP_SURPLUS: Duration = Duration::from_secs(6 * 3600);

pub struct Folders {
    /// Holds all the others. An overlay's layers must share a mount.
    pub root: PathBuf,
    pub environments: PathBuf,
    /// This process's scratch space, which is its own for as long as it holds the lock.
    pub own: PathBuf,
    _lock: File,
    account: Account,
}

impl Folders {
    pub fn open(private: &Path, account: &Account) -> Result<Self> {
        roost_host::private_folder(private)?;
        let root = private.canonicalize()?.join("layers");
        let (environments, scratch) = (root.join("environments"), root.join("scratch"));
        for folder in [&root, &environments, &scratch] {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }

        // Held so that no other worker takes our folder for abandoned before we have locked it.
        let starting = File::open(&root)?;
        starting.lock()?;
        let is_abandoned = |path: &PathBuf| File::open(path).is_ok_and(|folder| folder.try_lock().is_ok());
        let (own, abandoned) = (scratch.join(random_name()), Vec::from_iter(entries(&scratch)?.filter(is_abandoned)));
        create_for(account, &own)?;
        let lock = File::open(&own)?;
        lock.lock()?;
        let folders = Self { root, environments, own, _lock: lock, account: account.clone() };
        for path in abandoned {
            crate::strays::end(&path);
            folders.discard(&path);
        }
        folders.remove_unused()?;
        Ok(folders)
    }

    pub fn remove_unused(&self) -> io::Result<()> {
        let unused_for = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?.elapsed().ok()?, path));
        let mut layers =
            Vec::from_iter(entries(&self.environments)?.filter(|path| path.is_dir()).filter_map(unused_for));
        layers.sort();
        for (rank, (unused, path)) in layers.iter().enumerate() {
            if *unused > if rank < LAYERS_KEPT { KEEP_UNUSED } else { KEEP_SURPLUS } {
                self.discard(path);
            }
        }
        Ok(())
    }

    /// Moved first, so that it is never seen half removed. Another worker may have been quicker.
    fn discard(&self, path: &Path) {
        let _ = fs::rename(path, Scratch(self.own.join(random_name())).path());
    }

    /// Moves the directory `source` to the cached layer `target`, and discards an earlier layer of that name.
    pub fn replace_layer(&self, source: &Path, target: &Path) -> io::Result<()> {
        self.discard(target);
        fs::rename(source, target)
    }

    /// A new folder that holds the folders of a layer.
    pub fn scratch(&self) -> io::Result<Scratch> {
        let scratch = Scratch(self.own.join(random_name()));
        create_for(&self.account, scratch.path())?;
        for name in ["work", "home"] {
            create_for(&self.account, &scratch.path().join(name))?;
        }
        Ok(scratch)
    }
}

/// Postpones the eviction of a cached layer. Fails if there is no such layer.
pub fn mark_used(layer: &Path) -> io::Result<()> {
    File::open(layer)?.set_modified(SystemTime::now())
}

/// Waits until no other worker on this host is building `layer`. The lock lasts until the file is dropped.
pub async fn lock_layer(layer: &Path) -> io::Result<File> {
    let file = File::create(layer.with_extension("lock"))?;
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            locked => return locked.map(|()| file).map_err(Into::into),
        }
    }
}

fn random_name() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

fn entries(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.path()))
}

fn create_for(account: &Account, path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    account.give(path)
}

/// Removed in the background when dropped. If the process ends first, the next one to start removes it.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        tokio::task::spawn_blocking(move || {
            if fs::remove_dir_all(&path).is_err() && path.exists() {
                // Overlays and Go's module cache leave folders that their own user may not enter or change.
                let _ = std::process::Command::new("chmod").args(["-Rf", "u+rwX"]).arg(&path).status();
                let _ = fs::remove_dir_all(&path);
            }
        });
    }
}
