//! Writes what the database holds beside what was signed. It judges nothing: that is the auditor's check.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use roost_audit::bundle::{self, Hex, Manifest, Run, Writer};
use roost_audit::{Checkpoint, Tree, merkle};
use roost_events::{BlobRef, ItemId, Position, StoredEvent, Stream, Time};
use roost_log::Found;

use crate::{Keeper, signer};

/// Of blobs that are read at once.
pub(crate) const BYTES_AT_A_TIME: u64 = 16 << 20;

pub enum Scope {
    Whole,
    /// From the first time up to the second.
    Period(Option<Time>, Option<Time>),
    Item(ItemId),
}

/// Some events, each with its blobs, that are few enough to hold at once.
pub(crate) fn portions<T>(events: impl IntoIterator<Item = (T, Vec<BlobRef>)>) -> Vec<Vec<(T, Vec<BlobRef>)>> {
    let (mut portions, mut bytes) = (vec![Vec::new()], 0);
    for event in events {
        if bytes > BYTES_AT_A_TIME {
            portions.push(Vec::new());
            bytes = 0;
        }
        bytes += event.1.iter().map(|blob| blob.size).sum::<u64>();
        portions.last_mut().into_iter().zip([event]).for_each(|(portion, event)| portion.push(event));
    }
    portions
}

struct Export<'a> {
    keeper: &'a Keeper,
    tree: Tree,
    size: Position,
    writer: Writer<'a>,
}

impl Keeper {
    /// Returns how many events it has, and why its checkpoint is not a fresh one if it is not.
    pub async fn export(
        &self,
        scope: Scope,
        earlier: Option<&str>,
        names: BTreeMap<String, String>,
        folder: &Path,
    ) -> Result<(i64, Option<String>)> {
        let earlier = earlier.map(Checkpoint::read).transpose().context("cannot read the earlier checkpoint")?;
        // No blob goes between the checkpoint and its being read.
        let _lock = self.lock("erasure").await?;
        let (log, signed) = (&self.log, self.sign().await?);
        let size =
            Checkpoint::read(&signed.note).with_context(|| signed.fault.clone().unwrap_or_default())?.size as Position;
        roost_host::private_folder(folder)?;
        let mut export = Export { keeper: self, tree: self.tree()?, size, writer: Writer::create(folder)? };
        let mut manifest = Manifest { exported: chrono::Utc::now(), names, ..Manifest::default() };
        if let Some(old) = earlier.map(|earlier| earlier.size).filter(|old| (1..size as u64).contains(old)) {
            let proof = merkle::consistency_proof(old, size as u64, |range| export.tree.hash(range))?;
            manifest.consistency = Some((old, proof.into_iter().map(Hex).collect()));
        }

        let mut positions = Vec::new();
        let period = match scope {
            Scope::Whole => Some((1, size)),
            Scope::Period(from, to) => {
                let before = async |time: Time| log.position_at(time - chrono::TimeDelta::microseconds(1)).await;
                let first = if let Some(from) = from { before(from).await? + 1 } else { 1 };
                let last = if let Some(to) = to { before(to).await?.min(size) } else { size };
                ensure!(first <= last, "no event is in that period");
                Some(*manifest.period.insert((first, last)))
            }
            Scope::Item(id) => {
                positions = log.case_of(&id, size).await?;
                manifest.item = Some(id);
                None
            }
        };
        let (mut erasures, mut events) = (log.positions_in(&Stream::erasures(), size).await?, Vec::new());
        if period.is_none() {
            events = log.events_at(&positions).await?;
            // A case file needs only those that are about it.
            let blobs: Vec<_> = events.iter().flat_map(|stored| BlobRef::all_in(&stored.payload)).collect();
            let needed = log.erasures_of(&blobs).await?;
            erasures = erasures
                .into_iter()
                .zip(1..)
                .filter(|(_, version)| needed.contains(version))
                .map(|(position, _)| position)
                .collect();
        }
        for position in erasures {
            export.run(position, position, true)?;
            export.events(log.events_after(position - 1, 1).await?, position, position).await?;
        }

        if let Some((first, last)) = period.filter(|(first, last)| first <= last) {
            export.run(first, last, false)?;
            let (mut batches, mut start) = (log.batches(first - 1, last).await?, first);
            while let Some((batch, end)) = batches.try_next().await? {
                export.events(batch, start, end).await?;
                start = end + 1;
            }
        }
        let mut events = events.into_iter().peekable();
        for run in positions.chunk_by(|a, b| a + 1 == *b) {
            let (first, last) = (run[0], run[run.len() - 1]);
            export.run(first, last, false)?;
            export
                .events(std::iter::from_fn(|| events.next_if(|stored| stored.position <= last)).collect(), first, last)
                .await?;
        }
        export.writer.finish(&signed.note, manifest, &signer(&self.data)?)?;
        Ok((period.map_or(positions.len() as i64, |(first, last)| last + 1 - first), signed.fault))
    }
}

impl Export<'_> {
    fn run(&mut self, first: Position, last: Position, is_erasure: bool) -> Result<()> {
        let proof = |position: Position| {
            merkle::inclusion_proof(position as u64 - 1, self.size as u64, |range| self.tree.hash(range))
                .map(|proof| Vec::from_iter(proof.into_iter().map(Hex)))
        };
        let run = Run { first, last, first_proof: proof(first)?, last_proof: proof(last)?, is_erasure };
        self.writer.run(&run)
    }

    /// `stored` is what the database has of those positions.
    async fn events(&mut self, stored: Vec<StoredEvent>, first: Position, last: Position) -> Result<()> {
        let (mut stored, leaves) = (stored.into_iter().peekable(), self.tree.leaves(first as u64 - 1..last as u64)?);
        let with_blobs = |(position, leaf)| {
            let bytes =
                stored.next_if(|stored| stored.position == position).map(|stored| stored.hashed()).unwrap_or_default();
            let blobs = BlobRef::all_in(&bytes).collect();
            ((leaf, bytes), blobs)
        };
        for portion in portions((first..).zip(leaves).map(with_blobs)) {
            portion.iter().try_for_each(|((leaf, bytes), _)| self.writer.event(leaf, bytes))?;
            for found in self.keeper.log.find(&Vec::from_iter(portion.into_iter().flat_map(|(_, blobs)| blobs))).await?
            {
                match found {
                    Found::Stored(bytes) => self.writer.blob(bundle::PRESENT, &bytes)?,
                    Found::Erased(version) => self.writer.blob(bundle::ERASED, &version.to_be_bytes())?,
                    Found::Missing => self.writer.blob(bundle::MISSING, &[])?,
                }
            }
        }
        Ok(())
    }
}
