//! The event log on Postgres: the only truth. `migrations/0009_batches.sql` holds its rules.

mod appender;
mod batcher;
mod check;
mod commit;
mod content;
mod distinct;
mod dump;
mod item_views;
mod items;
mod journal;
mod keeping;
mod ledger;
mod letters;
mod lookup;
mod provision;
mod read;
mod replay;
mod search;
mod standing;
mod stored;
mod timers;
mod views;
mod work;

use std::time::Duration;

use anyhow::{Context, Result};
use roost_blobs::Store;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Connection, Executor, PgPool};

use batcher::Batcher;
pub use check::{Breach, Checked};
pub use commit::{Commit, Verdict};
pub use content::{ERASED_TEXT, Found};
pub use dump::{dump, is_outdated, load};
pub use items::{ItemRow, Opening, Standing};
pub use ledger::{RunRow, Tally};
pub use provision::{Login, NEWER, latest_schema, provision, rehearse};
pub use replay::Replayed;
pub use search::{Filter, INBOX_COUNTED, View};
pub use timers::Timer;
pub use work::{Lease, Load, OpenWork, Owed, Pointer};

/// Blobs up to this size commit with their event. Stored blobs are found by this rule, so it cannot change.
const INLINE_BLOB_BYTES: u64 = 256 * 1024;

/// A connection that was in use this lately is not tested first. Postgres takes longer than this to restart.
const TRUSTED_IDLE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Log {
    pool: PgPool,
    appends: Batcher<Commit>,
    lookups: Batcher<lookup::Lookup>,
    store: Store,
}

impl Log {
    pub async fn connect(url: &str, store: Store) -> Result<Self> {
        let options = connect_options(url)?;
        provision::check_schema(&options).await?;
        let pool =
            PgPoolOptions::new().max_connections(4).acquire_timeout(Duration::from_secs(3)).test_before_acquire(false);
        let pool = pool.before_acquire(|connection, about| {
            Box::pin(async move { Ok(about.idle_for < TRUSTED_IDLE || connection.ping().await.is_ok()) })
        });
        // Postgres would spend longer compiling a page of items than reading it.
        let pool =
            pool.after_connect(|connection, _| Box::pin(async { connection.execute("SET jit = off").await.map(drop) }));
        // Apart from the pool, all of whose connections may be waiting for the read models' lock.
        let source = pool.clone().connect_lazy_with(options.clone());
        let (appends, lookups) = (Batcher::start(source.clone()), Batcher::start(source));
        Ok(Self { pool: pool.connect_lazy_with(options), appends, lookups, store })
    }

    /// `None` while another process holds the lock of this name. It ends with its holder, or with its holder's process.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let mut connection = self.pool.acquire().await?.detach();
        let query = sqlx::query_scalar("SELECT pg_try_advisory_lock(hashtextextended($1, 0))").bind(name);
        let is_ours: bool = query.fetch_one(&mut connection).await?;
        Ok(is_ours.then_some(Lock { _connection: connection }))
    }

    pub async fn watch(&self) -> Result<Watch> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen("roost_log").await?;
        Ok(Watch(listener))
    }
}

pub struct Lock {
    _connection: sqlx::PgConnection,
}

/// Hears of appends. It only wakes a loop early: polling is what guarantees progress.
pub struct Watch(PgListener);

impl Watch {
    /// Returns whether there may be new work for a stage.
    pub async fn next_append(&mut self) -> Result<bool> {
        let mut has_work = self.0.try_recv().await?.is_none_or(|heard| heard.payload() == "work");
        while let Some(heard) = self.0.next_buffered() {
            has_work |= heard.payload() == "work";
        }
        Ok(has_work)
    }
}

/// Whether the database could not be reached, or went away.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<sqlx::Error>()).any(|error| match error {
        sqlx::Error::Database(error) => error.code().is_some_and(|code| code.starts_with("57")),
        error => matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut),
    })
}

fn connect_options(url: &str) -> Result<PgConnectOptions> {
    let options: PgConnectOptions =
        url.parse().context("ROOST_DATABASE_URL should look like postgres://user:password@host/database")?;
    Ok(sqlx::ConnectOptions::disable_statement_logging(options))
}
