//! Looks after the record, as the database's owner and with the data folder. No worker has either.

mod backup;
mod erase;
mod export;
mod notary;
mod restore;
mod snapshots;
mod traces;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use roost_blobs::{S3Options, Store};
use roost_config::{Config, secrets};
use roost_log::{Commit, Log};

use backup::backups_in;
pub use backup::{Backup, back_up};
pub use erase::Erasure;
pub use export::Scope;
pub use notary::signer;
pub use restore::{Restored, restore, restore_keys};

const ACTOR: &str = "keeper";
const TURN: Duration = Duration::from_millis(500);
const CHORES_EVERY: Duration = Duration::from_secs(60);
const TIDY_EVERY: Duration = Duration::from_secs(6 * 3600);

pub struct Keeper {
    pub log: Log,
    config: Config,
    data: PathBuf,
    url: String,
}

pub fn blob_store(config: &Config, data: &Path) -> Result<Store> {
    let Some(bucket) = config.blobs.s3_bucket.clone() else { return Ok(Store::Folder(data.join("blobs"))) };
    let key = |name| secrets::required(name).context("the S3 bucket needs its key");
    Ok(Store::s3(S3Options {
        bucket,
        region: config.blobs.s3_region.clone().unwrap_or("us-east-1".into()),
        endpoint: config.blobs.s3_endpoint.clone(),
        access_key: key(secrets::S3_ACCESS_KEY)?,
        secret_key: key(secrets::S3_SECRET_KEY)?,
    }))
}

impl Keeper {
    /// `url` is the owner's.
    pub async fn open(url: &str, config: &Config, data: &Path) -> Result<Self> {
        roost_host::private_folder(&data.join("audit"))?;
        Ok(Self {
            log: Log::connect(url, blob_store(config, data)?).await?,
            config: config.clone(),
            data: data.into(),
            url: url.into(),
        })
    }

    /// A command and the running instance may both be at work on the folder.
    async fn lock(&self, what: &str) -> Result<File> {
        let lock = File::create(self.data.join(format!("audit/{what}.lock")))?;
        Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
    }

    /// Never returns. Signing does not wait for a long backup.
    pub async fn keep(&self) {
        let signing = async {
            let mut signed = None;
            loop {
                if let Some(head) = self.log.head().await.ok().filter(|head| Some(*head) != signed) {
                    let outcome = self.checkpoint_now().await.map(drop);
                    signed = (!outcome.as_ref().is_err_and(roost_log::is_outage)).then_some(head);
                    self.tell_of("sign a checkpoint", outcome).await;
                }
                tokio::time::sleep(TURN).await;
            }
        };
        let chores = async {
            loop {
                self.tell_of("keep the journal", self.begin_journal().await).await;
                self.tell_of("erase what has expired", self.expire().await).await;
                self.tell_of("make a backup", self.back_up_if_due().await).await;
                tokio::time::sleep(self.config.blobs.keep.map_or(CHORES_EVERY, |keep| CHORES_EVERY.min(keep))).await;
            }
        };
        let tidying = async {
            loop {
                self.tell_of("drop old snapshots", self.drop_snapshots().await).await;
                tokio::time::sleep(TIDY_EVERY).await;
            }
        };
        tokio::join!(signing, chores, tidying);
    }

    async fn begin_journal(&self) -> Result<()> {
        let journal = self.log.journal().await?;
        if journal.exists().await? { Ok(()) } else { journal.begin().await }
    }

    /// Once a day for each kind of failure. While the database is down, nobody is told and nothing is lost.
    async fn tell_of(&self, what: &str, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let key = format!("keeper/{}/{}", what.replace(' ', "-"), chrono::Utc::now().date_naive());
        let (mut commit, text) =
            (Commit::new(ACTOR, String::new()).keyed(key), format!("Nightroost cannot {what}: {error:#}."));
        if self.log.head().await.is_ok() && !roost_log::is_outage(&error) {
            commit.notice(&text);
            if let Ok(roost_log::Verdict::Appended(_)) = self.log.append(commit).await {
                tracing::error!("{text}");
            }
        }
    }
}
