//! Grows the tree and signs it. It signs nothing that does not extend what it has signed before.

use std::path::Path;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use roost_audit::{Checkpoint, Signer, Tree, merkle};
use roost_events::Chain;
use roost_host::write_private;
use serde::{Deserialize, Serialize};

use crate::Keeper;

pub(crate) const KEY: &str = "audit/key";
pub(crate) const CHECKPOINT: &str = "audit/checkpoint";
pub(crate) const TIP: &str = "audit/tip";

/// How far the tree's files are whole.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub chain: Chain,
    /// When the log was last restored, in milliseconds, or 0.
    pub epoch: i64,
}

pub(crate) struct Signed {
    /// The latest checkpoint. Empty if there is none.
    pub note: String,
    /// Why it does not reach the log's head.
    pub fault: Option<String>,
}

/// The key is made on first use, and is in no database.
pub fn signer(data: &Path) -> Result<Signer> {
    let path = data.join(KEY);
    roost_host::private_folder(&data.join("audit"))?;
    if !path.exists() {
        let mut draft = tempfile::NamedTempFile::new_in(data.join("audit"))?;
        std::io::Write::write_all(&mut draft, hex::encode(rand::random::<[u8; 32]>()).as_bytes())?;
        draft.as_file().sync_all()?;
        // Of two processes that start at once, the second takes the first's.
        let _ = draft.persist_noclobber(&path);
    }
    let read = || Signer::from_seed(&hex::decode(std::fs::read_to_string(&path)?.trim())?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

impl Keeper {
    pub(crate) fn tree(&self) -> Result<Tree> {
        Tree::open(&self.data.join("audit"))
    }

    pub async fn checkpoint_now(&self) -> Result<String> {
        let Signed { note, fault } = self.sign().await?;
        fault.map_or(Ok(note), |fault| Err(anyhow::anyhow!(fault)))
    }

    pub(crate) async fn sign(&self) -> Result<Signed> {
        let _lock = self.lock("tree").await?;
        let (tree, head, note) = (
            self.tree()?,
            self.log.head().await?,
            std::fs::read_to_string(self.data.join(CHECKPOINT)).unwrap_or_default(),
        );
        let last = Checkpoint::read(&note).ok();
        let mut tip: Tip = match std::fs::read(self.data.join(TIP)) {
            Ok(json) => serde_json::from_slice(&json)?,
            Err(_) => Tip {
                epoch: last.iter().find_map(|last| last.origin.rsplit('/').next()?.parse().ok()).unwrap_or(0),
                ..Tip::default()
            },
        };
        let refuse = |note, what: String| {
            Ok(Signed {
                note,
                fault: Some(format!("the log has been altered: {what}. `roost audit export` and `verify` say where")),
            })
        };
        let known = tip.chain.position;
        if known > 0
            && (head < known
                || self.log.events_after(known - 1, 1).await?.pop().is_none_or(|last| last.hash != tip.chain.link))
        {
            return refuse(note, format!("its first {known} events are not those that were signed"));
        }

        let mut batches = self.log.batches(known, head).await?;
        while let Some((batch, end)) = batches.try_next().await? {
            let size = tip.chain.position as u64;
            tree.extend(
                size,
                batch.iter().map_while(|stored| tip.chain.follow(stored)).map(|bytes| merkle::leaf(&bytes)),
            )?;
            if tip.chain.position < end {
                return refuse(note, format!("event {} is missing, or breaks its hash link", tip.chain.position + 1));
            }
        }
        // The tree may have been made anew, from a log that is not the one that was signed.
        if let Some(last) = last.filter(|last| last.size > known as u64)
            && (last.size > head as u64 || tree.hash(0..last.size)? != last.root)
        {
            return refuse(note, format!("its first {} events are not those that were signed", last.size));
        }
        let signer = signer(&self.data)?;
        let checkpoint = Checkpoint {
            origin: format!("{}/{}", signer.verifier.name, tip.epoch),
            size: head as u64,
            root: tree.hash(0..head as u64)?,
        };
        let signed = signer.sign(&checkpoint.to_string());
        if signed != note || known < head {
            tree.sync()?;
            write_private(&self.data.join(TIP), &serde_json::to_string(&tip)?)?;
            write_private(&self.data.join(CHECKPOINT), &signed)?;
            self.log.publish_checkpoint(&signed, head).await?;
        }
        Ok(Signed { note: signed, fault: None })
    }
}
