//! Reading blobs. One that has been erased reads as empty, so that all which rests on the log goes on.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use bytes::Bytes;
use roost_events::{BlobRef, unpack};
use serde::de::DeserializeOwned;
use sqlx::PgExecutor;

use crate::lookup::{Query, by_key};
use crate::{INLINE_BLOB_BYTES, Log};

pub const ERASED_TEXT: &str = "[erased]";

#[derive(Clone)]
pub enum Found {
    /// With its salt, and unchecked.
    Stored(Bytes),
    /// With its erasure's version.
    Erased(i64),
    Missing,
}

impl Found {
    fn content(self, reference: &BlobRef) -> Option<Bytes> {
        let Self::Stored(bytes) = self else { return None };
        roost_blobs::unseal(reference, bytes).ok()
    }
}

/// One row for each id: its bytes, or else its erasure.
const BLOB: Query = by_key!(
    "SELECT bytes, CASE WHEN bytes IS NULL THEN (SELECT erasure FROM erased WHERE id = decode(wanted, 'hex')) END
     FROM (SELECT (SELECT bytes FROM blobs WHERE id = decode(wanted, 'hex')) OFFSET 0) inline"
);

type BlobRow = (Option<Vec<u8>>, Option<i64>);

impl Log {
    async fn found(&self, reference: &BlobRef, row: BlobRow) -> Result<Found> {
        Ok(match row {
            (Some(bytes), _) => Found::Stored(bytes.into()),
            (None, Some(erasure)) => Found::Erased(erasure),
            _ if reference.size > INLINE_BLOB_BYTES => {
                self.store.get(reference).await?.map_or(Found::Missing, Found::Stored)
            }
            _ => Found::Missing,
        })
    }

    pub(crate) async fn find_in(&self, db: impl PgExecutor<'_>, references: &[BlobRef]) -> Result<Vec<Found>> {
        let distinct = BTreeMap::from_iter(references.iter().map(|reference| (reference.id, reference)));
        if distinct.is_empty() {
            return Ok(Vec::new());
        }
        let rows = sqlx::query_as(BLOB.0).bind(Vec::from_iter(distinct.keys().map(hex::encode))).fetch_all(db).await?;
        let mut known = HashMap::new();
        for ((id, reference), row) in distinct.into_iter().zip(rows) {
            known.insert(id, self.found(reference, row).await?);
        }
        Ok(references.iter().map(|reference| known[&reference.id].clone()).collect())
    }

    /// In the same order.
    pub async fn find(&self, references: &[BlobRef]) -> Result<Vec<Found>> {
        self.find_in(&self.pool, references).await
    }

    pub(crate) async fn blobs_in(&self, db: impl PgExecutor<'_>, references: &[BlobRef]) -> Result<Vec<Option<Bytes>>> {
        Ok(self
            .find_in(db, references)
            .await?
            .into_iter()
            .zip(references)
            .map(|(found, reference)| found.content(reference))
            .collect())
    }

    /// In the same order, with `None` for one that is gone or damaged.
    pub async fn blobs(&self, references: &[BlobRef]) -> Result<Vec<Option<Bytes>>> {
        self.blobs_in(&self.pool, references).await
    }

    /// `None` if it has been erased.
    pub async fn unless_erased(&self, reference: &BlobRef) -> Result<Option<Bytes>> {
        let row = self.look_up(BLOB, vec![hex::encode(reference.id)]).await?.pop().unwrap_or_default();
        match self.found(reference, row).await? {
            Found::Stored(bytes) => roost_blobs::unseal(reference, bytes).map(Some),
            Found::Erased(_) => Ok(None),
            Found::Missing => None.with_context(|| format!("blob {} is missing", hex::encode(reference.id))),
        }
    }

    pub async fn blob(&self, reference: &BlobRef) -> Result<Bytes> {
        Ok(self.unless_erased(reference).await?.unwrap_or(ERASED_TEXT.into()))
    }

    pub async fn value<T: DeserializeOwned + Default>(&self, reference: &BlobRef) -> Result<T> {
        Ok(self.unless_erased(reference).await?.map(|bytes| unpack(&bytes)).transpose()?.unwrap_or_default())
    }

    /// Empty when there is no blob.
    pub async fn text(&self, reference: Option<BlobRef>) -> Result<String> {
        let Some(reference) = reference else { return Ok(String::new()) };
        Ok(String::from_utf8_lossy(&self.blob(&reference).await?).into_owned())
    }
}
