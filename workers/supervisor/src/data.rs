//! The data folder. One instance at a time holds its lock.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};
use roost_host::write_private;

/// Another instance has the folder.
#[derive(Debug)]
pub struct InUse;

pub struct DataFolder {
    path: PathBuf,
    master: Hmac<sha2::Sha256>,
    _lock: File,
}

impl DataFolder {
    pub fn lock(path: &Path) -> Result<Result<Self, InUse>> {
        // Others may pass through, as Postgres must when root starts it. Everything inside is private.
        let created = DirBuilder::new().recursive(true).mode(0o711).create(path);
        created.with_context(|| format!("cannot create the data folder {}", path.display()))?;
        let path = path.canonicalize()?;
        for folder in ["run", "logs", "blobs"] {
            roost_host::private_folder(&path.join(folder))?;
        }
        let lock = File::create(path.join("run/lock"))?;
        if lock.try_lock().is_err() {
            return Ok(Err(InUse));
        }
        let secret = path.join("secret");
        if !secret.exists() {
            write_private(&secret, &hex::encode(rand::random::<[u8; 32]>()))?;
        }
        let data = Self { master: Hmac::new_from_slice(&fs::read(secret)?)?, path, _lock: lock };
        data.withdraw();
        Ok(Ok(data))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A password for one purpose, which tells its holder nothing about any other.
    pub(crate) fn secret(&self, purpose: &str) -> String {
        hex::encode(&self.master.clone().chain_update(purpose).finalize().into_bytes()[..24])
    }

    pub fn owners_token(&self) -> String {
        roost_config::secrets::variable(roost_config::secrets::TOKEN).unwrap_or(self.secret("api token"))
    }

    pub(crate) fn announce(&self, url: &str, token: &str, with_workers: bool) -> Result<()> {
        write_private(&self.path.join("token"), token)?;
        // An instance without workers lasts for one command, and is no use to another.
        if with_workers { write_private(&self.path.join("run/url"), url) } else { Ok(()) }
    }

    pub(crate) fn withdraw(&self) {
        ["run/url", "run/database"].iter().for_each(|name| drop(fs::remove_file(self.path.join(name))));
    }
}

/// The URL and token of the instance that holds the folder, once it is ready.
pub fn running_instance(path: &Path) -> Option<(String, String)> {
    Some((fs::read_to_string(path.join("run/url")).ok()?, fs::read_to_string(path.join("token")).ok()?))
}

/// The owner's URL of the private Postgres, while it runs.
pub fn private_database(path: &Path) -> Option<String> {
    fs::read_to_string(path.join("run/database")).ok()
}
