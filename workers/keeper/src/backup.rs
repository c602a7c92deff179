//! A backup is a folder: the tables, the large blobs, the keys, and a list of them with their hashes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use roost_blobs::Store;
use roost_config::Config;
use roost_events::Time;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Keeper, blob_store, notary};

const LIST: &str = "backup.json";
const SCHEDULED: &str = "scheduled-";
pub(crate) const STAMP: &str = "%Y%m%dT%H%M%S%.3fZ";
/// Of the data folder. Those that do not exist yet are left out.
pub(crate) const KEYS: [&str; 3] = ["secret", notary::KEY, notary::CHECKPOINT];

#[derive(Serialize, Deserialize)]
pub struct Backup {
    #[serde(skip_deserializing)]
    pub folder: PathBuf,
    pub made: Time,
    pub schema: i64,
    pub events: i64,
    /// The SHA-256 of each file, by its path in the folder.
    files: BTreeMap<String, String>,
}

fn digest_of(path: &Path) -> Result<String> {
    let (mut file, mut hash) = (std::io::BufReader::with_capacity(1 << 20, fs::File::open(path)?), Sha256::new());
    while let bytes @ [_, ..] = std::io::BufRead::fill_buf(&mut file)? {
        let length = bytes.len();
        hash.update(bytes);
        std::io::BufRead::consume(&mut file, length);
    }
    Ok(hex::encode(hash.finalize()))
}

impl Backup {
    /// Only if every file is as it was written.
    pub fn open(folder: &Path) -> Result<Self> {
        let list = fs::read(folder.join(LIST))
            .with_context(|| format!("{} is no backup, or one that was cut short", folder.display()))?;
        let backup = Self {
            folder: folder.into(),
            ..serde_json::from_slice(&list).with_context(|| format!("cannot read {LIST}"))?
        };
        ensure!(backup.schema <= roost_log::latest_schema(), roost_log::NEWER);
        for (name, digest) in &backup.files {
            ensure!(
                digest_of(&folder.join(name)).is_ok_and(|found| found == *digest),
                "the backup is damaged: {name} is missing or has changed"
            );
        }
        Ok(backup)
    }
}

fn backups_folder(config: &Config, data: &Path) -> PathBuf {
    config.backup.folder.clone().unwrap_or(data.join("backups"))
}

/// In the order of their names.
pub fn backups_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut backups =
        fs::read_dir(folder).into_iter().flatten().map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    backups.sort();
    Ok(backups)
}

/// `to` is a new folder, or else the start of a name among the instance's backups. The database may be of any release.
pub async fn back_up(url: &str, config: &Config, data: &Path, to: Result<&Path, &str>) -> Result<Backup> {
    let made = chrono::Utc::now();
    let folder = to.map_or_else(
        |start| backups_folder(config, data).join(format!("{start}{}", made.format(STAMP))),
        PathBuf::from,
    );
    ensure!(backups_in(&folder)?.is_empty(), "{} is not empty: give a new folder", folder.display());
    let written = write(url, &blob_store(config, data)?, data, &folder, made).await;
    written
        .inspect_err(|_| drop(fs::remove_dir_all(&folder)))
        .with_context(|| format!("cannot write a backup to {}", folder.display()))
}

/// The checkpoint is taken before the tables and the blobs after them, so the backup has all that either needs.
async fn write(url: &str, store: &Store, data: &Path, folder: &Path, made: Time) -> Result<Backup> {
    let parts = ["keys", "tables", "blobs"];
    parts.iter().try_for_each(|part| roost_host::private_folder(&folder.join(part)))?;
    for name in KEYS.iter().filter(|name| data.join(name).exists()) {
        roost_host::write_private(
            &folder.join("keys").join(name.trim_start_matches("audit/")),
            &fs::read_to_string(data.join(name))?,
        )?;
    }
    let (schema, events) = roost_log::dump(url, &folder.join("tables")).await?;
    store.copy_to(&Store::Folder(folder.join("blobs"))).await?;

    let (mut files, folder) = (BTreeMap::new(), folder.to_owned());
    tokio::task::spawn_blocking(move || {
        for path in parts.iter().map(|part| backups_in(&folder.join(part))).collect::<Result<Vec<_>>>()?.concat() {
            files.insert(path.strip_prefix(&folder)?.to_string_lossy().into_owned(), digest_of(&path)?);
        }
        let mut backup = Backup { folder: PathBuf::new(), made, schema, events, files };
        roost_host::write_private(&folder.join(LIST), &serde_json::to_string_pretty(&backup)?)?;
        backup.folder = folder;
        Ok(backup)
    })
    .await?
}

impl Keeper {
    pub(crate) fn backups(&self) -> PathBuf {
        backups_folder(&self.config, &self.data)
    }

    pub async fn back_up(&self, to: Result<&Path, &str>) -> Result<Backup> {
        let _lock = self.lock("erasure").await?;
        self.sign().await?;
        back_up(&self.url, &self.config, &self.data, to).await
    }

    /// Only scheduled backups are ever removed, and only once a newer one is whole.
    pub(crate) async fn back_up_if_due(&self) -> Result<()> {
        let Some(slot) = self.config.backup.schedule.last_slot(chrono::Utc::now()) else { return Ok(()) };
        let mut own = backups_in(&self.backups())?;
        own.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCHEDULED)));
        let (whole, broken): (Vec<_>, Vec<_>) = own.into_iter().partition(|path| path.join(LIST).exists());
        let due = self.backups().join(format!("{SCHEDULED}{}", slot.format(STAMP)));
        if whole.last().is_some_and(|latest| *latest >= due) || self.log.position_at(slot).await? == 0 {
            return Ok(());
        }
        self.back_up(Err(SCHEDULED)).await?;
        let outdated = whole.iter().rev().skip(self.config.backup.keep.get() - 1);
        Ok(outdated.chain(&broken).try_for_each(fs::remove_dir_all)?)
    }
}
