//! Goes back to a backup, without bringing back what was erased or sending again what was sent.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use roost_blobs::Store;
use roost_config::Config;
use roost_events::landing::{Switch, SwitchTurnedOff};
use roost_events::letter::LetterState;
use roost_events::system::LogRestored;
use roost_events::{BlobRef, Stream};
use roost_log::{Commit, Found};
use serde::Serialize;

use crate::backup::{KEYS, STAMP};
use crate::notary::{TIP, Tip};
use crate::{ACTOR, Backup, Keeper, backups_in, blob_store};

#[derive(Serialize)]
pub struct Restored {
    pub events: i64,
    pub had_journal: bool,
    pub erased_again: usize,
}

/// Puts the backup's keys in place. What they replace, with any private database, is moved among the backups.
pub fn restore_keys(backup: &Backup, data: &Path) -> Result<()> {
    // In the data folder whatever `backup.folder` says, as a move must stay on its disk.
    let aside = data.join(format!("backups/replaced-{}", chrono::Utc::now().format(STAMP)));
    for name in ["postgres", "audit"].into_iter().filter(|name| data.join(name).exists()) {
        roost_host::private_folder(&aside)?;
        fs::copy(data.join("secret"), aside.join("secret"))?;
        fs::rename(data.join(name), aside.join(name))?;
    }
    roost_host::private_folder(&data.join("audit"))?;
    for name in KEYS {
        // A backup from before the first checkpoint has no key for them, and the instance keeps its own.
        let sources = [backup.folder.join("keys").join(name.trim_start_matches("audit/")), aside.join(name)];
        if let Some(source) =
            sources.iter().take(if name.ends_with("checkpoint") { 1 } else { 2 }).find(|source| source.exists())
        {
            roost_host::write_private(&data.join(name), &fs::read_to_string(source)?)?;
        }
    }
    let tip = Tip { epoch: chrono::Utc::now().timestamp_millis(), ..Tip::default() };
    roost_host::write_private(&data.join(TIP), &serde_json::to_string(&tip)?)
}

/// Once the backup's tables are loaded and migrated.
pub async fn restore(backup: &Backup, url: &str, config: &Config, data: &Path) -> Result<Restored> {
    if !backups_in(&backup.folder.join("blobs"))?.is_empty() {
        Store::Folder(backup.folder.join("blobs")).copy_to(&blob_store(config, data)?).await?;
    }
    let keeper = Keeper::open(url, config, data).await?;
    if let Some(fault) = keeper.sign().await?.fault {
        bail!("the backup does not match its own checkpoint: {fault}");
    }
    let (log, _lock) = (&keeper.log, keeper.lock("erasure").await?);
    let journal = log.journal().await?;
    let (had_journal, mut undone) = (journal.exists().await?, Vec::new());
    for erased in journal.erasures().await? {
        let blobs = erased.blobs.iter().map(|id| BlobRef { id: id.0, hash: [0; 32], size: 0 });
        let is_done = log.find(&Vec::from_iter(blobs)).await?.iter().all(|found| matches!(found, Found::Erased(_)));
        undone.extend((!is_done).then_some(erased));
    }
    let erased_again = undone.iter().map(|erased| erased.blobs.len()).sum();
    let mut commit = Commit::new(ACTOR, String::new());
    commit.push(Stream::configuration(), LogRestored { had_journal });
    // A veto or a pause from after the backup is lost, and must not be overruled for that.
    let why = commit.text("a backup has been restored, and later decisions are lost");
    for switch in [Switch::Merging, Switch::Sending] {
        commit.push(Stream::switches(), SwitchTurnedOff { project: None, switch, why });
    }
    log.append(commit).await?;
    log.catch_up().await?;
    keeper.record(ACTOR, undone).await?;
    if !had_journal {
        let pending = [LetterState::Draft, LetterState::Queued, LetterState::Sending, LetterState::Deferred];
        for id in log.letters_in(&pending, i64::MAX).await? {
            let why = "it may have gone after the backup was made";
            keeper.settle_letter(&id, |letter| pending.contains(&letter.state), LetterState::Unknown, why).await?;
        }
        journal.begin().await?;
    }
    keeper.sign().await?;
    Ok(Restored { events: backup.events, had_journal, erased_again })
}
