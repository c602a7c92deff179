//! Every table as one file in Postgres's own text format, from one snapshot. It works at any version of the schema.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::io::AsyncWriteExt;

use crate::provision::{MIGRATOR, NEWER, latest_schema, open, schema_of};

/// Logins' rights are granted anew at each start.
async fn tables(db: &mut PgConnection) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema AND tablename = ANY($1) ORDER BY 1",
    );
    let own = ["events", "head", "blobs", "counters", "work", "views_cursor", "uptime", "erased", "instance"];
    Ok(query.bind([&own, crate::views::TABLES].concat()).fetch_all(db).await?)
}

/// Whether this release would migrate what the database holds.
pub async fn is_outdated(url: &str) -> Result<bool> {
    Ok(schema_of(&mut open(&crate::connect_options(url)?).await?).await?.is_some_and(|schema| schema < latest_schema()))
}

/// Returns the schema's version and the number of events.
pub async fn dump(url: &str, folder: &Path) -> Result<(i64, i64)> {
    let mut db = open(&crate::connect_options(url)?).await?;
    let schema = schema_of(&mut db).await?.context("the database holds no log")?;
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET DateStyle = ISO").execute(&mut db).await?;
    for table in tables(&mut db).await? {
        let mut file =
            tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::create(folder.join(&table)).await?);
        let mut rows = db.copy_out_raw(&format!("COPY {table} TO STDOUT")).await?;
        while let Some(bytes) = rows.try_next().await? {
            file.write_all(&bytes).await?;
        }
        file.flush().await?;
        file.get_ref().sync_all().await?;
    }
    Ok((schema, sqlx::query_scalar("SELECT position FROM head").fetch_one(&mut db).await?))
}

/// Into a database that has no events. It is left at the dump's version of the schema.
pub async fn load(url: &str, folder: &Path, schema: i64) -> Result<()> {
    ensure!(schema <= latest_schema(), NEWER);
    let mut db = open(&crate::connect_options(url)?).await?;
    let found = schema_of(&mut db).await?;
    let is_empty = found.is_none()
        || found == Some(schema) && sqlx::query("SELECT FROM events LIMIT 1").fetch_optional(&mut db).await?.is_none();
    ensure!(is_empty, "the database is in use: give ROOST_DATABASE_URL an empty one");
    MIGRATOR.run_to(schema, &mut db).await?;
    let mut db = db.begin().await?;
    for table in tables(&mut db).await? {
        if table != "events" {
            sqlx::raw_sql(AssertSqlSafe(format!("DELETE FROM {table}"))).execute(&mut *db).await?;
        }
        let file = tokio::fs::File::open(folder.join(&table))
            .await
            .with_context(|| format!("the backup lacks the table {table}"))?;
        let mut copy = db.copy_in_raw(&format!("COPY {table} FROM STDIN")).await?;
        copy.read_from(file).await?;
        copy.finish().await?;
    }
    sqlx::raw_sql("ANALYZE").execute(&mut *db).await?;
    Ok(db.commit().await?)
}
