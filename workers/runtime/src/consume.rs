//! The consumer loop: slots, heartbeats, retries, spans and draining. A worker is only its `handle`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use roost_bus::{ACK_WAIT, Bus, Delivery, Message};
use roost_events::Role;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::slots::Slots;
use crate::{Slot, Stop, trace};

/// After the first, second, ... failure. The sweep parks work that is still failing after these.
const RETRY_SECONDS: [u64; 6] = [1, 2, 5, 15, 30, 60];

#[async_trait::async_trait]
pub trait Worker: Send + Sync + 'static {
    /// Must be safe to repeat, also at the same time in another process. An error is retried.
    async fn handle(&self, turn: Turn) -> Result<Handled>;
}

pub struct Turn {
    pub message: Message,
    pub redelivered: bool,
    pub slot: Slot,
    /// The process is shutting down, and waits for `handle` to return.
    pub stop: Stop,
}

pub enum Handled {
    Done,
    AgainAfter(Duration),
}

/// Works on up to `slots` messages at once until `stop`, and then waits for them.
pub async fn consume(bus: Bus, stage: Role, slots: u16, worker: impl Worker, stop: Stop) -> Result<()> {
    let slots = Slots::new(slots.into());
    let consumer = Consumer { bus, stage, slots: slots.clone(), worker: Arc::new(worker), stop: stop.clone() };
    let keep_pulling = async move {
        let mut failures = 0_u64;
        loop {
            let Err(error) = consumer.pull().await;
            failures += 1;
            // The relay creates the queue, and may start a moment later.
            if failures.is_multiple_of(20) {
                tracing::warn!("{stage} has no queue to read: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(50 * failures.min(10))).await;
        }
    };
    // As a task, it shares a thread with the work that it starts.
    let pulled = AbortOnDropHandle::new(tokio::spawn(stop.run_until_cancelled_owned(keep_pulling))).await;
    slots.drain().await;
    Ok(pulled.map(drop)?)
}

struct Consumer<W> {
    bus: Bus,
    stage: Role,
    slots: Slots,
    worker: Arc<W>,
    stop: Stop,
}

impl<W: Worker> Consumer<W> {
    async fn pull(&self) -> Result<std::convert::Infallible> {
        let queue = self.bus.queue(self.stage).await?;
        loop {
            let mut deliveries = pin!(queue.pull(self.slots.room().await?).await?);
            while let Some(delivery) = deliveries.next().await {
                let (slot, in_hand) = self.slots.take().await?;
                let work = deliver(self.worker.clone(), self.stage, delivery?, slot, self.stop.clone());
                tokio::spawn(async move {
                    work.await;
                    drop(in_hand);
                });
            }
        }
    }
}

async fn deliver(worker: Arc<impl Worker>, stage: Role, delivery: Delivery, slot: Slot, stop: Stop) {
    let Some(message) = delivery.message() else { return delivery.done().await };
    let position = message.position;
    let span = trace::continuing(&message.trace, tracing::info_span!("handle", otel.name = %stage, position));
    let turn = Turn { message, redelivered: delivery.count() > 1, slot, stop };
    // A task of its own turns a panic into an error.
    let mut handling = tokio::spawn(async move { worker.handle(turn).await }.instrument(span));
    let handled = loop {
        match tokio::time::timeout(ACK_WAIT / 4, &mut handling).await {
            Ok(joined) => break joined.map_err(anyhow::Error::from).flatten(),
            Err(_) => delivery.in_progress().await,
        }
    };
    match handled {
        Ok(Handled::Done) => delivery.done().await,
        Ok(Handled::AgainAfter(delay)) => delivery.again_after(delay).await,
        Err(error) => {
            tracing::warn!("{stage} failed on event {position}: {error:#}");
            let seconds = RETRY_SECONDS[(delivery.count().max(1) as usize - 1).min(RETRY_SECONDS.len() - 1)];
            delivery.again_after(Duration::from_secs(seconds)).await;
        }
    }
}
