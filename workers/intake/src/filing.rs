//! Finds a signal's item, or opens one, in one commit.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_config::Config;
use roost_events::item::{FixOrdered, ItemHeld, ItemMerged, ItemOpened, Order, State};
use roost_events::signal::{BurstGrew, ItemNamed, ProblemRecurred, SignalReceived, Source};
use roost_events::{BlobRef, Event, ItemId, Record, Stream, pack};
use roost_log::{Commit, Log, Standing, Verdict};
use roost_runtime::trace;

use crate::{Reading, digest};

const BURST_WINDOW: TimeDelta = TimeDelta::minutes(10);
/// A storm asks only this often whether it is a regression.
const RECURRENCE_SECONDS: i64 = 600;

pub struct Filing<'a> {
    pub actor: &'a str,
    pub config: &'a Config,
    pub project: &'a str,
    pub reading: Reading,
    /// With whether the panel sits first.
    pub order: Option<(Order, bool)>,
    pub imported: bool,
}

#[derive(Debug, PartialEq)]
pub enum Filed {
    New(ItemId),
    /// The signal was there already.
    Repeat(ItemId),
    /// Kept towards the count at which its item opens.
    Counted,
    /// It only adds to an item, and there is none. Nothing is stored.
    NoItem,
}

impl Filed {
    pub fn item(self) -> Option<ItemId> {
        match self {
            Self::New(item) | Self::Repeat(item) => Some(item),
            Self::Counted | Self::NoItem => None,
        }
    }
}

/// The last events of the streams that decide where a signal goes.
struct Known(Vec<Record>);

impl Known {
    fn version(&self, stream: &Stream) -> i64 {
        self.0.iter().find(|last| last.stream == *stream).map_or(0, |last| last.version)
    }

    fn item_named(&self, name: &Stream) -> Option<&ItemId> {
        self.0.iter().filter(|last| last.stream == *name).find_map(|last| match &last.event {
            Event::ItemNamed(named) => Some(&named.item),
            _ => None,
        })
    }

    fn give_name(&self, name: Stream, item: &ItemId, commit: &mut Commit) {
        commit.expect(name.clone(), self.version(&name));
        commit.push(name, ItemNamed { item: item.clone() });
    }
}

impl Reading {
    /// The item that it opens if it joins none.
    pub(crate) fn item_in(&self, project: &str) -> ItemId {
        match self.source {
            Source::Sentry => ItemId::of_sentry(&self.problem),
            _ => ItemId::derive(&[project.as_bytes(), self.problem.as_bytes()]),
        }
    }
}

impl Filing<'_> {
    /// Returns once the signal is durable, or was already.
    pub async fn file(&self, log: &Log) -> Result<Filed> {
        let own = match &self.order {
            // An order is its own item, because it may name any repository. Given again, it finds that item again.
            Some((order, _)) => ItemId::derive(&[&pack(order), self.reading.problem.as_bytes()]),
            None => self.reading.item_in(self.project),
        };
        // A reply may quote the trace of another problem.
        let has_own_stack = self.order.is_none() && self.reading.opens && self.reading.thread.awaits.is_empty();
        let crash = has_own_stack.then(|| roost_similar::fingerprint(&self.reading.signal)).flatten();
        let crash = crash.map(|crash| Stream::name(&format!("crash {} {crash}", self.project)));
        loop {
            let mut commit = Commit::new(self.actor, trace::current());
            let filed = match &self.order {
                Some((order, panel_first)) => self.order(log, &own, order, *panel_first, &mut commit).await?,
                None => {
                    commit = commit.keyed(format!("signal/{own}/{}", digest(&self.reading.occurrence)));
                    self.place(log, &own, crash.as_ref(), &mut commit).await?
                }
            };
            if filed == Filed::NoItem {
                return Ok(filed);
            }
            match (log.append(commit).await?, filed) {
                (Verdict::Conflict, _) => {}
                (Verdict::Duplicate, Filed::New(item)) => return Ok(Filed::Repeat(item)),
                (_, filed) => return Ok(filed),
            }
        }
    }

    async fn order(
        &self,
        log: &Log,
        id: &ItemId,
        order: &Order,
        panel_first: bool,
        commit: &mut Commit,
    ) -> Result<Filed> {
        let stream = Stream::item(id);
        if log.version(&stream).await? == 0 {
            self.add_signal(id, true, commit);
        } else {
            let item = log.item(id).await?;
            if item.state().is_active() && panel_first == item.order.is_some_and(|earlier| earlier.panel_first) {
                return Ok(Filed::Repeat(id.clone()));
            }
            commit.expect(stream.clone(), item.version);
        }
        let ordered = FixOrdered { order: commit.value(order), panel_first };
        commit.push(stream, ordered);
        Ok(Filed::New(id.clone()))
    }

    async fn place(&self, log: &Log, own: &ItemId, crash: Option<&Stream>, commit: &mut Commit) -> Result<Filed> {
        let Reading { thread, opens, signals_needed, .. } = &self.reading;
        // An input that has joined another's item finds it again by this.
        let joined_as = thread.own.as_ref().map(|_| Stream::name(&format!("joined {own}")));
        let names = thread.follows.iter().chain(&thread.own).chain(&thread.awaits).chain(&thread.awaited_as);
        let mut streams: Vec<_> =
            names.map(|text| Stream::name(text)).chain(joined_as.clone()).chain(crash.cloned()).collect();
        streams.extend([Stream::item(own)].into_iter().chain((*signals_needed > 1).then(|| Stream::signals(own))));
        let known = Known(log.last_of_each(&streams).await?);

        let is_first = thread.own.as_ref().is_some_and(|own| known.version(&Stream::name(own)) == 0);
        let followed =
            thread.follows.iter().chain(thread.awaited_as.iter().filter(|_| is_first)).map(|text| Stream::name(text));
        let existing = (known.version(&Stream::item(own)) > 0).then_some(own);
        let existing =
            existing.or_else(|| joined_as.clone().into_iter().chain(followed).find_map(|name| known.item_named(&name)));
        if existing.is_none() && !opens {
            return Ok(Filed::NoItem);
        }
        let counted = known.version(&Stream::signals(own));
        if existing.is_none() && counted as u64 + 1 < *signals_needed {
            commit.expect(Stream::signals(own), counted);
            self.add_signal(own, false, commit);
            return Ok(Filed::Counted);
        }

        let id = existing.unwrap_or(own);
        let signal = self.add_signal(id, existing.is_none(), commit);
        let awaited = thread.awaits.iter().filter(|_| existing.is_none());
        let mut names: Vec<_> = thread.own.iter().chain(awaited).map(|text| Stream::name(text)).collect();
        names.dedup();
        if existing.is_some() {
            names.extend(crash.cloned().into_iter().chain(joined_as.filter(|_| id != own)));
        }
        names.into_iter().filter(|name| known.version(name) == 0).for_each(|name| known.give_name(name, id, commit));

        let joined = match existing {
            Some(_) if self.reading.is_occurrence => log.standing(id).await?,
            Some(_) => None,
            None => self.sort_new(log, id, crash, &known, commit).await?,
        };
        let Some(Standing { id: item, state }) = joined else { return Ok(Filed::New(id.clone())) };
        let item = ItemId(item);
        if state.has_fix() {
            self.note_recurrence(log, ProblemRecurred { item: item.clone(), signal }, state, commit).await?;
        }
        Ok(Filed::New(item))
    }

    /// Opens the item in the caller's commit, without a search for duplicates.
    pub fn open(&self, commit: &mut Commit) -> ItemId {
        let id = self.reading.item_in(self.project);
        self.add_signal(&id, true, commit);
        id
    }

    fn add_signal(&self, id: &ItemId, opens_item: bool, commit: &mut Commit) -> BlobRef {
        let &Reading { source, author, kind, is_answer, .. } = &self.reading;
        let signal = commit.value(&self.reading.signal);
        if opens_item {
            commit.expect(Stream::item(id), 0);
            commit.push(Stream::item(id), ItemOpened { project: self.project.into(), kind, source, author, signal });
        }
        let reporter = self.reading.signal.reporter.as_deref();
        let received = SignalReceived {
            source,
            author,
            signal,
            body: commit.blob(&self.reading.body),
            has_reporter: reporter.is_some(),
            weight: self.reading.weight.or_else(|| self.config.weight(reporter?)),
            attachments: self.reading.attachments.iter().map(|content| commit.blob(content)).collect(),
            is_answer,
            imported: self.imported,
        };
        commit.push(Stream::signals(id), received);
        signal
    }

    /// Keeps a new item from the panel if it is spam, a known crash, Wren's, or part of an incident. Returns the known crash.
    async fn sort_new(
        &self,
        log: &Log,
        id: &ItemId,
        crash: Option<&Stream>,
        known: &Known,
        commit: &mut Commit,
    ) -> Result<Option<Standing>> {
        if self.reading.signal.is_spam() {
            commit.push(Stream::item(id), ItemHeld::Spam);
            return Ok(None);
        }
        if let Some(crash) = crash {
            if let Some(holder) = known.item_named(crash) {
                log.catch_up().await?;
                // A closed item must not swallow it: anyone can send an event that gets closed as noise.
                if let Some(same) = log.standing(holder).await?.filter(|same| same.state.takes_duplicates()) {
                    commit.push(Stream::item(id), ItemMerged { into: ItemId(same.id.clone()), same_crash: true });
                    return Ok(Some(same));
                }
            }
            known.give_name(crash.clone(), id, commit);
        }
        let has_wren = self.config.project(self.project).is_some_and(|project| project.support.wren);
        if self.reading.source == Source::Mail && has_wren && !self.imported {
            commit.push(Stream::item(id), ItemHeld::ForWren);
        }
        if let Some(release) = self.reading.signal.release.as_ref().filter(|_| !self.imported) {
            self.count_in_burst(log, id, release, commit).await?;
        }
        Ok(None)
    }

    async fn count_in_burst(&self, log: &Log, id: &ItemId, release: &str, commit: &mut Commit) -> Result<()> {
        let (stream, most) =
            (Stream::hashed("burst", &format!("{} {release}", self.project)), self.config.intake.burst);
        let mut recent = log.latest(&stream, most.into()).await?;
        commit.expect(stream.clone(), recent.first().map_or(0, |last| last.version));
        recent.retain(|record| record.time > Utc::now() - BURST_WINDOW);
        let incident = match recent.first().map(|last| &last.event) {
            Some(Event::BurstGrew(BurstGrew { incident: Some(first) })) => Some(first.clone()),
            _ if recent.len() < most as usize => None,
            _ => {
                commit.notice(&format!(
                    "Incident in {}: release {release:.100} has caused more than {most} new problems in ten minutes. Further \
                     ones are held. Look at the release, and send them to the panel with `roost reopen --incident {id}`.",
                    self.project
                ));
                Some(id.clone())
            }
        };
        if let Some(first) = &incident {
            commit.push(Stream::item(id), ItemHeld::Incident(first.clone()));
        }
        commit.push(stream, BurstGrew { incident });
        Ok(())
    }

    async fn note_recurrence(
        &self,
        log: &Log,
        recurred: ProblemRecurred,
        state: State,
        commit: &mut Commit,
    ) -> Result<()> {
        let signal = &self.reading.signal;
        let period = signal.happened_at.unwrap_or_else(Utc::now).timestamp() / RECURRENCE_SECONDS;
        let question = format!("{} {state} {:?} {} {period}", recurred.item, signal.release, signal.has_returned);
        let stream = Stream::hashed("recurred", &question);
        if log.version(&stream).await? == 0 {
            commit.expect(stream.clone(), 0);
            commit.push(stream, recurred);
        }
        Ok(())
    }
}
