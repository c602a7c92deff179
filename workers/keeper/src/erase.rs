//! Erasure, for a person or for age. It is recorded before anything is deleted, so an interrupted one is finished later.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use roost_events::item::State;
use roost_events::letter::{LetterSettled, LetterState};
use roost_events::signal::Place;
use roost_events::system::BlobsErased;
use roost_events::{Event, ItemId, Position, Record, Stream};
use roost_log::{Commit, Verdict};
use serde::Serialize;

use crate::export::portions;
use crate::traces::{Doomed, Holds, Traces, holds, own_blobs};
use crate::{ACTOR, Keeper, backups_in};

const BLOBS_IN_AN_EVENT: usize = 1000;
/// For work that has read their words to end, and for its results to be erased too.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
pub struct Erasure {
    pub erased: bool,
    pub signals: usize,
    pub items: Vec<ItemId>,
    /// How many, by their events' kinds.
    pub blobs: BTreeMap<&'static str, usize>,
    /// Copies that are out of reach.
    pub elsewhere: Vec<String>,
}

pub(crate) fn events_for(doomed: Doomed, expired_to: Option<Position>) -> Vec<BlobsErased> {
    let event = |some: &[(_, (Option<ItemId>, Option<String>))]| BlobsErased {
        blobs: some.iter().map(|(id, _)| *id).collect(),
        items: BTreeSet::from_iter(some.iter().filter_map(|(_, (item, _))| item.clone())).into_iter().collect(),
        letters: BTreeSet::from_iter(some.iter().filter_map(|(_, (_, letter))| letter.clone())).into_iter().collect(),
        expired_to,
    };
    Vec::from_iter(doomed.blobs).chunks(BLOBS_IN_AN_EVENT).map(event).collect()
}

impl Keeper {
    /// Without `for_real`, it only says what would go.
    pub async fn erase(&self, address: &str, for_real: bool, has_workers: bool) -> Result<Erasure> {
        let address = address
            .trim()
            .trim_start_matches("mailto:")
            .rsplit('<')
            .next()
            .unwrap_or_default()
            .trim_end_matches('>')
            .to_lowercase();
        let is_named = address.split_once(['@', ':']).is_some_and(|(start, end)| {
            !start.is_empty()
                && !end.is_empty()
                && (address.contains('@') || ["slack", "forge"].contains(&start))
                && !address.contains(' ')
        });
        ensure!(is_named, "give one mail address, or slack:ID, or forge:LOGIN");
        ensure!(
            !self.config.is_own_address(&address),
            "{address} is the team's own address, which is in everyone's mail"
        );

        let (_lock, started) = (self.lock("erasure").await?, Instant::now());
        let (mut traces, mut erasure, mut read_to) =
            (Traces::of(&address)?, Erasure { erased: for_real, ..Erasure::default() }, 0);
        let mut is_at_rest = true;
        for pass in 0.. {
            // Read first: whatever work is no longer open has put its results before the head.
            let (open, head) = (self.log.open_positions().await?, self.log.head().await?);
            self.follow(&mut traces, read_to, head).await?;
            let doomed = std::mem::take(&mut traces.doomed);
            doomed
                .kinds
                .iter()
                .filter(|(_, count)| **count > 0)
                .for_each(|(kind, count)| *erasure.blobs.entry(kind).or_default() += count);
            if !for_real || traces.events.is_empty() {
                break;
            }
            let events = events_for(doomed, None);
            self.log.journal().await?.note_erasures(&events).await?;
            self.record("owner", events).await?;
            match pass {
                0 => self.close_their_items(&traces).await?,
                1 => traces.seal(&open),
                _ => {}
            }
            is_at_rest = !has_workers || pass > 0 && !open.iter().any(|(position, _)| traces.events.contains(position));
            if is_at_rest || started.elapsed() > PATIENCE {
                break;
            }
            read_to = head;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let mut elsewhere = self.out_of_reach(&address, &traces).await?;
        elsewhere.extend(
            (!is_at_rest).then(|| "What a job that had read their words, and is still running, will write".into()),
        );
        if for_real && !erasure.blobs.is_empty() {
            self.log.vacuum().await?;
        }
        Ok(Erasure { signals: traces.signals.len(), elsewhere, items: traces.items.into_iter().collect(), ..erasure })
    }

    async fn follow(&self, traces: &mut Traces, after: Position, until: Position) -> Result<()> {
        let mut batches = self.log.batches(after, until).await?;
        while let Some((batch, _)) = batches.try_next().await? {
            let records = batch.into_iter().map(|stored| stored.decode()).collect::<Result<Vec<Record>, _>>()?;
            for portion in portions(records.iter().map(|record| (record, own_blobs(record)))) {
                let mut contents = self
                    .log
                    .blobs(&Vec::from_iter(portion.iter().flat_map(|(_, blobs)| blobs.clone())))
                    .await?
                    .into_iter();
                for (record, blobs) in portion {
                    traces.follow(record, &Vec::from_iter(blobs.into_iter().zip(&mut contents)))?;
                }
            }
        }
        Ok(())
    }

    /// An item whose only report is gone can be neither judged nor decided on.
    async fn close_their_items(&self, traces: &Traces) -> Result<()> {
        self.log.catch_up().await?;
        for id in &traces.items {
            let is_all_theirs =
                self.log.signals_of(id, 1000).await?.iter().all(|signal| traces.signals.contains_key(&signal.position));
            while is_all_theirs && self.log.version(&Stream::item(id)).await? > 0 {
                let (item, mut commit) = (self.log.item(id).await?, Commit::new("owner", String::new()));
                let is_open =
                    item.state().is_active() || [State::NeedsHuman, State::EnvironmentBroken].contains(&item.state());
                let Some(declined) = item.decline(None).ok().filter(|_| is_open && item.landing.place.is_none()) else {
                    break;
                };
                commit.expect(Stream::item(id), item.version);
                commit.push(Stream::item(id), declined);
                if self.log.append(commit).await? != Verdict::Conflict {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn out_of_reach(&self, address: &str, traces: &Traces) -> Result<Vec<String>> {
        let mut places =
            BTreeSet::from_iter(traces.signals.values().filter_map(|signal| match signal.place.as_ref()? {
                Place::Sentry { issue, .. } => Some(format!("Sentry issue {issue}")),
                Place::Slack { channel, thread } => Some(format!("Slack thread {thread} in {channel}")),
                Place::Issue { repository, number } => Some(format!("Issue {number} of {repository}")),
                Place::Mail(_) => Some("The mailbox or mail provider that their mail came through".into()),
            }));
        for id in &traces.items {
            let item =
                self.log.item(id).await.ok().filter(|item| item.fix.commit.is_some() || item.landing.pushed.is_some());
            places.extend(
                item.map(|item| format!("The branch {}, its pull request, and its patch in the log", item.branch())),
            );
        }
        if !traces.events.is_empty() {
            let backups = [backups_in(&self.backups())?, backups_in(&self.data.join("backups"))?].concat();
            places.extend(backups.iter().map(|backup| format!("The backup {}", backup.display())));
            let always = [
                "Mail and messages that have been sent",
                "What the models' providers keep",
                "Bundles that have been exported",
                "Postgres's free pages and write-ahead log, until it reuses them",
            ];
            places.extend(always.map(String::from));
        }
        let is_configured = self
            .config
            .path
            .iter()
            .filter_map(|path| std::fs::read(path).ok())
            .any(|text| String::from_utf8_lossy(&text).to_lowercase().contains(address));
        places.extend(is_configured.then(|| "roost.toml".into()));
        Ok(places.into_iter().collect())
    }

    /// Also finishes any that was interrupted. The caller holds the lock on erasure.
    pub(crate) async fn record(&self, actor: &str, events: Vec<BlobsErased>) -> Result<()> {
        for erased in events {
            let mut commit = Commit::new(actor, String::new());
            commit.push(Stream::erasures(), erased);
            self.log.append(commit).await?;
        }
        let undone = self.log.version(&Stream::erasures()).await? - self.log.erasures_done().await?;
        for record in self.log.latest(&Stream::erasures(), undone).await?.into_iter().rev() {
            let Event::BlobsErased(erased) = &record.event else { continue };
            for id in &erased.letters {
                let _ = std::fs::remove_file(self.data.join(format!("outbox/{id}.eml")));
                self.settle_letter(id, |letter| letter.state.is_open(), LetterState::Void, "its text has been erased")
                    .await?;
            }
            self.log.carry_out(record.version, erased).await?;
        }
        Ok(())
    }

    pub(crate) async fn settle_letter(
        &self,
        id: &str,
        is_meant: impl Fn(&roost_events::letter::Letter) -> bool,
        state: LetterState,
        why: &str,
    ) -> Result<()> {
        while let Some(letter) = self.log.letter(id).await?.filter(&is_meant) {
            let mut commit = Commit::new(ACTOR, String::new());
            let settled = LetterSettled { state, detail: commit.text(why), retry_at: None };
            commit.expect(Stream::letter(id), letter.version);
            commit.push(Stream::letter(id), settled);
            if self.log.append(commit).await? != Verdict::Conflict {
                break;
            }
        }
        Ok(())
    }

    pub(crate) async fn expire(&self) -> Result<()> {
        let _lock = self.lock("erasure").await?;
        self.record(ACTOR, Vec::new()).await?;
        let Some(keep) = self.config.blobs.keep else { return Ok(()) };
        let latest = self.log.latest(&Stream::erasures(), 200).await?;
        let last = latest.iter().find_map(|record| {
            if let Event::BlobsErased(erased) = &record.event { Some((erased.expired_to?, record.time)) } else { None }
        });
        let (now, (after, at)) = (chrono::Utc::now(), last.unwrap_or_default());
        // Each time is an event, so it is done in portions.
        if now < at + (keep / 10).min(Duration::from_secs(86_400)) {
            return Ok(());
        }
        let mut batches = self.log.batches(after, self.log.position_at(now - keep).await?).await?;
        while let Some((batch, end)) = batches.try_next().await? {
            let mut doomed = Doomed::default();
            for stored in batch.into_iter().filter(|stored| holds(&stored.kind) == Holds::Words) {
                let record = stored.decode()?;
                own_blobs(&record).iter().for_each(|blob| doomed.add(&record, blob));
            }
            // Only the last says that the batch is done.
            let mut events = events_for(doomed, Some(after));
            events.last_mut().into_iter().for_each(|last| last.expired_to = Some(end));
            self.record(ACTOR, events).await?;
        }
        Ok(())
    }
}
