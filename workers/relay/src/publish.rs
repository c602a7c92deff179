use std::time::{Duration, Instant};

use anyhow::Result;
use roost_bus::{Bus, Message};
use roost_events::system::WorkParked;
use roost_events::{Position, Role, Stream};
use roost_log::{Commit, Log};

const SWEEP_EVERY: Duration = Duration::from_secs(2);
const PARK_AFTER_REDELIVERIES: i32 = 6;

pub struct Publisher {
    log: Log,
    bus: Bus,
    /// Open work up to here has been on the bus.
    published: Position,
    swept: Option<Instant>,
}

impl Publisher {
    pub fn new(log: Log, bus: Bus) -> Self {
        Self { log, bus, published: 0, swept: None }
    }

    pub async fn turn(&mut self) -> Result<()> {
        // Taken first, so that an error makes the next turn begin with a sweep.
        let swept = match self.swept.take() {
            Some(swept) if swept.elapsed() < SWEEP_EVERY => swept,
            _ => self.sweep().await.map(|()| Instant::now())?,
        };
        self.published = self.publish(self.published, |_, _| true).await?;
        self.swept = Some(swept);
        Ok(())
    }

    /// Returns the last position that it looked at.
    async fn publish(&self, mut after: Position, wanted: impl Fn(Role, Position) -> bool) -> Result<Position> {
        loop {
            let pointers = self.log.pointers(after).await?;
            let is_last = pointers.len() < Log::POINTERS_AT_ONCE;
            after = pointers.last().map_or(after, |pointer| pointer.position);
            let messages =
                pointers.into_iter().filter(|pointer| wanted(pointer.stage, pointer.position)).map(|pointer| {
                    let token = pointer.stage.is_confined().then_some(pointer.token);
                    (pointer.stage, Message { position: pointer.position, token, trace: pointer.trace })
                });
            self.bus.publish(messages).await?;
            if is_last {
                return Ok(after);
            }
        }
    }

    async fn sweep(&self) -> Result<()> {
        self.bus.create().await?;
        for stage in Role::STAGES {
            // A message is acked only after its receipt. So with the bus counted first, fewer messages than open work
            // proves a loss, and a queue that is merely long is never flooded with copies.
            let held = self.bus.queue(stage).await?.held();
            if held < self.log.count_open(stage, self.published).await? as u64 {
                tracing::info!("the bus lacks work for {stage}: sending it again");
                self.publish(0, |owed_by, position| owed_by == stage && position <= self.published).await?;
            }
        }
        for work in self.log.park_failing(PARK_AFTER_REDELIVERIES).await? {
            tracing::warn!("parked event {}, on which {} keeps failing: see `roost status`", work.position, work.stage);
            let trace = self.log.events_after(work.position - 1, 1).await?.pop().map(|event| event.trace);
            let mut commit = Commit::new(Role::Relay, trace.unwrap_or_default()).caused_by(work.position);
            commit.push(Stream::parked(), WorkParked { position: work.position, stage: work.stage });
            self.log.append(commit).await?;
        }
        Ok(())
    }
}
