//! What a restore must not undo is also written outside the database: erasures, and letters that may have gone.

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use roost_events::system::BlobsErased;
use roost_events::{Event, Position, Stream, pack, unpack};

use crate::Log;

pub struct Journal<'a> {
    log: &'a Log,
    store: roost_blobs::Store,
    key: Hmac<sha2::Sha256>,
}

impl Log {
    pub async fn journal(&self) -> Result<Journal<'_>> {
        let key: String = sqlx::query_scalar("SELECT journal_key FROM instance").fetch_one(&self.pool).await?;
        Ok(Journal { log: self, store: self.store.beside("journal"), key: Hmac::new_from_slice(key.as_bytes())? })
    }
}

impl Journal<'_> {
    fn name(&self, what: &str) -> String {
        format!("journal-{}", hex::encode(&self.key.clone().chain_update(what).finalize().into_bytes()[..16]))
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.store.object(&self.name("begun")).await?.is_some())
    }

    pub async fn begin(&self) -> Result<()> {
        self.store.write(&self.name("begun"), Vec::new()).await
    }

    /// Whether this was claimed by an event that the log no longer has.
    pub async fn has_lost_claim(&self, what: &str) -> Result<bool> {
        let Some(noted) = self.store.object(&self.name(&format!("claim {what}"))).await? else { return Ok(false) };
        let (letter, claimed): (Stream, Position) = unpack(&noted)?;
        let there = self.log.events_after(claimed - 1, 1).await?.pop().map(|stored| stored.decode()).transpose()?;
        Ok(there.is_none_or(|there| there.stream != letter || !matches!(there.event, Event::LetterClaimed(_))))
    }

    pub async fn note_claim(&self, what: &str, letter: &Stream, position: Position) -> Result<()> {
        self.store.write(&self.name(&format!("claim {what}")), pack(&(letter, position))).await
    }

    pub async fn erasures(&self) -> Result<Vec<BlobsErased>> {
        let mut all = Vec::new();
        while let Some(noted) = self.store.object(&self.name(&format!("erasure {}", all.len()))).await? {
            all.push(unpack(&noted)?);
        }
        Ok(all)
    }

    pub async fn note_erasures(&self, new: &[BlobsErased]) -> Result<()> {
        for (erased, number) in new.iter().zip(self.erasures().await?.len()..) {
            self.store.write(&self.name(&format!("erasure {number}")), pack(erased)).await?;
        }
        Ok(())
    }
}
