//! One round trip serves whatever arrived during the last one. Nothing waits for a batch to fill.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sqlx::{Connection, PgConnection, PgPool};
use tokio::sync::{mpsc, oneshot};

use crate::TRUSTED_IDLE;

const MAX_BATCH: usize = 256;
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// One plan serves for good, so it must not be made for tables that are still empty.
const FIXED_PLANS: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off";

pub trait Request: Sized + Send + 'static {
    type Answer: Send;

    /// One answer for each request, in their order.
    fn answer_all(db: &mut PgConnection, batch: Vec<Self>) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type Queued<R> = (R, oneshot::Sender<Result<<R as Request>::Answer, Shared>>);

pub struct Batcher<R: Request>(mpsc::Sender<Queued<R>>);

impl<R: Request> Clone for Batcher<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Request> Batcher<R> {
    /// It takes one connection out of `source` for good, and another if that one fails.
    pub fn start(source: PgPool) -> Self {
        let (sender, queue) = mpsc::channel(MAX_BATCH);
        tokio::spawn(serve(source, queue));
        Self(sender)
    }

    pub async fn ask(&self, request: R) -> Result<R::Answer> {
        let (reply, replied) = oneshot::channel();
        self.0.send((request, reply)).await.ok().context("the log is closed")?;
        Ok(replied.await??)
    }
}

/// Uses no transaction, so that a cancelled caller can leave nothing open.
async fn serve<R: Request>(source: PgPool, mut queue: mpsc::Receiver<Queued<R>>) {
    let mut kept = None;
    while let Some(first) = queue.recv().await {
        // Tasks that are ready to run get to add theirs.
        let mut waiting = None;
        while waiting.replace(queue.len()) != Some(queue.len()) {
            tokio::task::yield_now().await;
        }
        let queued = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
        let (batch, replies): (Vec<_>, Vec<_>) = queued.take(MAX_BATCH).unzip();
        let answered = tokio::time::timeout(TIME_LIMIT, answer(&source, &mut kept, batch)).await;
        match answered.context("Postgres did not answer").flatten() {
            Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(Ok(answer)))),
            Err(error) => {
                let shared = Shared(error.into());
                replies.into_iter().for_each(|reply| drop(reply.send(Err(shared.clone()))));
            }
        }
    }
}

async fn answer<R: Request>(
    source: &PgPool,
    kept: &mut Option<(PgConnection, Instant)>,
    batch: Vec<R>,
) -> Result<Vec<R::Answer>> {
    let mut last = kept.take();
    // Postgres may have restarted meanwhile. Finding that out by appending would leave a fate unknown.
    if let Some((connection, used)) = &mut last
        && used.elapsed() >= TRUSTED_IDLE
        && connection.ping().await.is_err()
    {
        last = None;
    }
    let mut connection = match last {
        Some((connection, _)) => connection,
        None => {
            let mut connection = source.acquire().await?.detach();
            sqlx::raw_sql(FIXED_PLANS).execute(&mut connection).await?;
            connection
        }
    };
    let answers = R::answer_all(&mut connection, batch).await?;
    *kept = Some((connection, Instant::now()));
    Ok(answers)
}

/// The one error of a whole batch.
#[derive(Clone, Debug)]
pub struct Shared(Arc<anyhow::Error>);

impl std::fmt::Display for Shared {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("cannot use the log")
    }
}

impl std::error::Error for Shared {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.as_ref().as_ref())
    }
}
