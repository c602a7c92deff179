//! What only the database's owner may do: delete blobs, and publish a checkpoint.

use anyhow::Result;
use roost_events::system::BlobsErased;
use roost_events::{Position, Stream};

use crate::Log;
use crate::stored::decode_all;

impl Log {
    /// The version of the last erasure that has been carried out.
    pub async fn erasures_done(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT coalesce(max(erasure), 0) FROM erased").fetch_one(&self.pool).await?)
    }

    /// The read models lose what they had from those blobs, in the same transaction.
    pub async fn carry_out(&self, version: i64, erased: &BlobsErased) -> Result<()> {
        let ids: Vec<_> = erased.blobs.iter().map(|id| &id.0[..]).collect();
        let inline: Vec<Vec<u8>> =
            sqlx::query_scalar("SELECT id FROM blobs WHERE id = ANY($1)").bind(&ids).fetch_all(&self.pool).await?;
        for id in ids.iter().filter(|id| !inline.iter().any(|inline| inline == *id)) {
            self.store.remove(&hex::encode(id)).await?;
        }
        let mut db = self.pool.begin().await?;
        let cursor: Position =
            sqlx::query_scalar("SELECT position FROM views_cursor FOR UPDATE").fetch_one(&mut *db).await?;
        let delete = sqlx::query(
            "WITH deleted AS (DELETE FROM blobs WHERE id = ANY($1)), unsaid AS (UPDATE work SET error = NULL WHERE error IS NOT NULL AND NOT parked)
             INSERT INTO erased SELECT unnest($1::bytea[]), $2 ON CONFLICT (id) DO UPDATE SET erasure = $2",
        );
        delete.bind(&ids).bind(version).execute(&mut *db).await?;
        for item in &erased.items {
            let query = sqlx::query_as(
                "SELECT * FROM events WHERE (stream = $1 AND version = 1 OR stream = $2) AND position <= $3 ORDER BY position",
            );
            let records = decode_all(
                query.bind(Stream::item(item).0).bind(Stream::signals(item).0).bind(cursor).fetch_all(&mut *db).await?,
            )?;
            self.read_signals_again(&mut db, item, &records).await?;
        }
        Ok(db.commit().await?)
    }

    /// Lets Postgres reuse the pages that held what was erased.
    pub async fn vacuum(&self) -> Result<()> {
        Ok(sqlx::raw_sql("VACUUM blobs, items, words, reporters").execute(&self.pool).await.map(drop)?)
    }

    pub async fn publish_checkpoint(&self, note: &str, size: Position) -> Result<()> {
        let query = sqlx::query("UPDATE instance SET checkpoint = $1, checkpoint_size = $2");
        Ok(query.bind(note).bind(size).execute(&self.pool).await.map(drop)?)
    }

    /// With its size. Empty if none has been signed.
    pub async fn checkpoint(&self) -> Result<(String, Position)> {
        Ok(sqlx::query_as("SELECT checkpoint, checkpoint_size FROM instance").fetch_one(&self.pool).await?)
    }
}
