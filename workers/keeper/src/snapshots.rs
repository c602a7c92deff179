//! Drops old copies of repositories. Each names its tree, which git still has, and fetch makes a new one when it needs it.

use anyhow::Result;
use roost_events::Event;
use roost_events::system::SNAPSHOT_KEPT;

use crate::erase::events_for;
use crate::traces::Doomed;
use crate::{ACTOR, Keeper};

impl Keeper {
    pub(crate) async fn drop_snapshots(&self) -> Result<()> {
        let _lock = self.lock("erasure").await?;
        let until = self.log.position_at(chrono::Utc::now() - SNAPSHOT_KEPT).await?;
        let (mut streams, mut doomed) = (self.log.each_stream("snapshot/", until), Doomed::default());
        while let Some(records) = streams.next().await? {
            for record in &records {
                if let Event::SnapshotTaken(taken) = &record.event
                    && self.log.erasures_of(&[taken.pack]).await?.is_empty()
                {
                    doomed.add(record, &taken.pack);
                }
            }
        }
        self.record(ACTOR, events_for(doomed, None)).await
    }
}
