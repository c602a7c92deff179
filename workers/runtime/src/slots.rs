//! How much a worker takes on. Work needs a slot, and waiting for its result to be stored does not.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bounds the results in memory while the log takes none.
const IN_HAND_PER_SLOT: u32 = 4;

#[derive(Default)]
pub struct Slot(Option<OwnedSemaphorePermit>);

impl Slot {
    /// Lets the next message start, once only this one's result is left to store.
    pub fn release(&mut self) {
        self.0 = None;
    }
}

#[derive(Clone)]
pub(crate) struct Slots {
    count: u32,
    working: Arc<Semaphore>,
    in_hand: Arc<Semaphore>,
}

impl Slots {
    pub fn new(count: u32) -> Self {
        let permits = |count| Arc::new(Semaphore::new(count as usize));
        Self { count, working: permits(count), in_hand: permits(count * IN_HAND_PER_SLOT) }
    }

    /// Waits until a message could start, and returns how many could.
    pub async fn room(&self) -> Result<usize> {
        drop(self.take().await?);
        // Work tends to end in batches, and one pull can fill all of their slots.
        tokio::task::yield_now().await;
        Ok(self.working.available_permits().min(self.in_hand.available_permits()))
    }

    /// The permit is to be kept until the message is done with.
    pub async fn take(&self) -> Result<(Slot, OwnedSemaphorePermit)> {
        let in_hand = self.in_hand.clone().acquire_owned().await?;
        Ok((Slot(Some(self.working.clone().acquire_owned().await?)), in_hand))
    }

    pub async fn drain(&self) {
        let _ = self.in_hand.acquire_many(self.count * IN_HAND_PER_SLOT).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_released_slot_is_taken_again_until_too_many_results_wait() {
        let (slots, mut waiting) = (Slots::new(1), Vec::new());
        for _ in 0..IN_HAND_PER_SLOT {
            assert_eq!(slots.room().await.unwrap(), 1);
            let (mut slot, in_hand) = slots.take().await.unwrap();
            assert!(slots.take().now_or_never().is_none());
            slot.release();
            waiting.push(in_hand);
        }
        assert!(slots.take().now_or_never().is_none());
        waiting.truncate(1);
        assert!(slots.drain().now_or_never().is_none());
        waiting.clear();
        assert!(slots.drain().now_or_never().is_some());
    }
}
