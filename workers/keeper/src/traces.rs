//! Follows a person through the log, in one pass from its start.
//!
//! A search for their address is not enough: prompts have it redacted, and models reword what they read. So what is
//! made for an item after they have written to it is theirs too, as is what follows from any blob that is.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use bytes::Bytes;
use regex::bytes::Regex;
use roost_events::item::{ItemMerged, ItemStopped, Member, Stop};
use roost_events::job::Task;
use roost_events::letter::Recipient;
use roost_events::signal::Signal;
use roost_events::{BlobId, BlobRef, Event, ItemId, Position, Record, Role, Stream, unpack};

/// What a blob holds, by its event.
#[derive(PartialEq)]
pub(crate) enum Holds {
    /// What people and models wrote about a case.
    Words,
    /// Code, or what the team has set up. It never expires, and is erased only if it has the address.
    Settings,
    /// The repository's own files, or a place in a source.
    Nothing,
}

pub(crate) fn holds(kind: &str) -> Holds {
    match kind {
        "snapshot.taken" | "source.polled" | "fix.base_checked" | "item.fix_ordered" => Holds::Nothing,
        "fix.proposed" | "fix.verified" | "fix.branch_written" | "fix.merged" | "project.deployed"
        | "person.invited" | "program.named" | "credential.issued" | "lesson.proposed" | "lesson.accepted"
        | "edition.published" | "switch.turned_off" | "gate.overridden" => Holds::Settings,
        _ => Holds::Words,
    }
}

/// Without those that it only borrows from an event that lasts.
pub(crate) fn own_blobs(record: &Record) -> Vec<BlobRef> {
    match &record.event {
        _ if holds(record.event.kind().0) == Holds::Nothing => Vec::new(),
        Event::JobPrepared(prepared) => vec![prepared.spec],
        event => BlobRef::all_in(&event.encode()).collect(),
    }
}

/// Blobs that are to go, with what the read models and the outbox must then forget.
#[derive(Default)]
pub(crate) struct Doomed {
    pub blobs: BTreeMap<BlobId, (Option<ItemId>, Option<String>)>,
    pub kinds: BTreeMap<&'static str, usize>,
}

impl Doomed {
    pub fn add(&mut self, record: &Record, blob: &BlobRef) {
        let is_signal = matches!(record.event, Event::SignalReceived(_) | Event::ItemOpened(_));
        let (is_new, about) =
            (!self.blobs.contains_key(&BlobId(blob.id)), self.blobs.entry(BlobId(blob.id)).or_default());
        *self.kinds.entry(record.event.kind().0).or_default() += usize::from(is_new);
        about.0 = about.0.take().or(record.stream.item_id().filter(|_| is_signal));
        about.1 = about.1.take().or(record.stream.letter_id().map(String::from));
    }
}

pub(crate) struct Traces {
    address: Regex,
    wanted: String,
    /// Their full names, and the ids of their items.
    marks: BTreeSet<String>,
    marked: Option<Regex>,
    pub items: BTreeSet<ItemId>,
    pub signals: BTreeMap<Position, Signal>,
    /// Events that have or follow from a blob of theirs.
    pub events: HashSet<Position>,
    /// Other items, about which a member of the panel has spoken with their words before it.
    overheard: HashSet<ItemId>,
    /// Jobs for their items, and papers and letters that hold their words.
    streams: HashSet<String>,
    /// Once their signals are gone: the work that was open then, and may still have read them.
    sealed: Option<HashSet<Position>>,
    pub doomed: Doomed,
}

impl Traces {
    pub fn of(address: &str) -> Result<Self> {
        // Not as a part of a longer address. Before it may come an escape, or the length of a MessagePack string.
        let (before, after) =
            (r"^|[^\w.+-]|[^\w][.+-]|\\u[0-9a-f]{4}|\\[nrt]|%[0-9a-f]{2}|\xd9.|\xda..", r"$|[^\w.-]|[.-]($|[^\w])");
        let literal = |part: &str| format!("(?u:{})", regex::escape(part));
        let forms = address
            .split('@')
            .map(literal)
            .collect::<Vec<_>>()
            .join(r"(@|%40|\\u0040|=40)")
            .replace(r"\+", r"(\+|%2b)");
        let (marks, marked, items, signals, events, streams, doomed) = Default::default();
        let pattern = Regex::new(&format!("(?is-u)({before}){forms}({after})"))?;
        Ok(Self {
            address: pattern,
            wanted: address.into(),
            marks,
            marked,
            items,
            signals,
            events,
            streams,
            overheard: HashSet::new(),
            sealed: None,
            doomed,
        })
    }

    /// From here on, only what follows from this open work is theirs. Later jobs are made from what is left.
    pub fn seal(&mut self, open: &[(Position, String)]) {
        let is_theirs = |stream: &String| {
            self.streams.contains(stream)
                || Stream(stream.clone()).subject().is_some_and(|item| self.items.contains(&item))
        };
        let open: HashSet<_> = open
            .iter()
            .filter(|(position, stream)| self.events.contains(position) || is_theirs(stream))
            .map(|(position, _)| *position)
            .collect();
        self.events.extend(&open);
        self.overheard.clear();
        (self.sealed, self.streams, self.marks, self.marked) = (Some(open), HashSet::new(), BTreeSet::new(), None);
    }

    fn mark(&mut self, mark: &str) {
        if self.marks.insert(regex::escape(mark)) {
            self.marked = None;
        }
    }

    fn claim(&mut self, item: &ItemId) {
        self.items.insert(item.clone());
        self.mark(&item.0);
    }

    fn is_marked(&mut self, bytes: &[u8]) -> Result<bool> {
        if self.marked.is_none() && !self.marks.is_empty() {
            self.marked = Some(Regex::new(&Vec::from_iter(self.marks.iter().cloned()).join("|"))?);
        }
        Ok(self.marked.as_ref().is_some_and(|marked| marked.is_match(bytes)))
    }

    /// `blobs` are the event's own, with the content of those that are still there.
    pub fn follow(&mut self, record: &Record, blobs: &[(BlobRef, Option<Bytes>)]) -> Result<()> {
        let content = |wanted: &BlobRef| {
            blobs.iter().find(|(blob, _)| blob == wanted).and_then(|(_, content)| content.as_deref())
        };
        let of_their_item =
            self.sealed.is_none() && record.stream.subject().is_some_and(|item| self.items.contains(&item));
        let is_caused = record.cause.is_some_and(|cause| self.events.contains(&cause));
        let follows = is_caused || self.streams.contains(&record.stream.0);
        // Another's signal is theirs to keep, whatever item it is in.
        let (is_theirs, may_be_marked) = match &record.event {
            Event::ItemOpened(opened) => {
                (content(&opened.signal).is_some_and(|signal| self.address.is_match(signal)), false)
            }
            Event::SignalReceived(received) => {
                let signal = content(&received.signal).filter(|signal| self.address.is_match(signal));
                if let Some((signal, item)) =
                    signal.and_then(|signal| unpack::<Signal>(signal).ok()).zip(record.stream.item_id())
                {
                    let own = signal.envelope().filter(|envelope| envelope.writer.as_ref() == Some(&self.wanted));
                    own.and_then(|envelope| envelope.writer_name.as_ref())
                        .filter(|name| name.contains(' '))
                        .into_iter()
                        .for_each(|name| self.mark(name));
                    self.claim(&item);
                    self.signals.insert(record.position, Signal { place: signal.place, ..Signal::default() });
                }
                (signal.is_some(), false)
            }
            Event::ProblemRecurred(_)
            | Event::ItemRegressed(_)
            | Event::DeliverySetAside(_)
            | Event::DeliveryDeferred(_) => (
                blobs.iter().filter_map(|(_, content)| content.as_ref()).any(|content| self.address.is_match(content)),
                false,
            ),
            Event::JobRequested(requested) => {
                let reads_answers = matches!(requested.task, Task::Panel(Member::DevilsAdvocate | Member::Synthesizer));
                let of_their_item = of_their_item
                    || reads_answers && record.stream.item_id().is_some_and(|item| self.overheard.contains(&item));
                self.streams.extend(
                    (of_their_item || self.streams.contains(&record.stream.0))
                        .then(|| format!("job/{}", record.position)),
                );
                return Ok(());
            }
            // A run of the tests reads only code.
            Event::JobPrepared(prepared) if prepared.stage == Role::Verify => (false, false),
            Event::JobPrepared(_) => (
                self.sealed.as_ref().map_or(follows, |open| record.cause.is_some_and(|cause| open.contains(&cause))),
                true,
            ),
            Event::AttemptEnded(_) => (is_caused, false),
            Event::ItemMerged(ItemMerged { into, .. })
            | Event::ItemStopped(ItemStopped { stop: Stop::Duplicate(into), .. })
                if of_their_item =>
            {
                self.claim(into);
                (true, true)
            }
            Event::LetterDrafted(drafted) => (
                follows || matches!(drafted.to, Recipient::WriterOf(signal) if self.signals.contains_key(&signal)),
                true,
            ),
            Event::CorrectionMade(made) => (
                made.item.as_ref().is_some_and(|item| self.items.contains(item) || self.overheard.contains(item)),
                true,
            ),
            _ => (of_their_item || follows, true),
        };

        let is_words = holds(record.event.kind().0) == Holds::Words;
        let mut is_traced = is_theirs && is_words;
        for (blob, content) in blobs.iter().filter_map(|(blob, content)| Some((blob, content.as_ref()?))) {
            // A teammate's key in `people` is all that says where a letter goes.
            let is_recipient =
                matches!(&record.event, Event::LetterDrafted(drafted) if drafted.to == Recipient::Teammate(*blob));
            if !is_recipient
                && (is_words && (is_theirs || may_be_marked && self.is_marked(content)?)
                    || self.address.is_match(content))
            {
                self.doomed.add(record, blob);
                is_traced = true;
            }
        }
        if is_traced {
            self.events.insert(record.position);
            match &record.event {
                Event::PanelAnswered(_) if self.sealed.is_none() => {
                    record.stream.item_id().is_some_and(|item| self.overheard.insert(item))
                }
                Event::PaperBegun(_) => self.streams.insert(format!("paper/{}", record.position)),
                Event::QuestionAsked(_) => self.streams.insert(format!("question/{}", record.position)),
                Event::LetterDrafted(_) => self.streams.insert(record.stream.0.clone()),
                _ => false,
            };
        }
        Ok(())
    }
}
