//! One item's story, told from a bundle and with no instance.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use roost_audit::Verified;
use roost_events::item::Item;
use roost_events::job::{AttemptEnded, Patch};
use roost_events::signal::Signal;
use roost_events::{BlobRef, Event, Record, Stream};
use roost_log::{ERASED_TEXT, Log};
use serde::de::DeserializeOwned;

use crate::story;
use crate::wire::Line;

/// Where a story's texts are.
pub(crate) enum Texts<'a> {
    Log(&'a Log),
    Bundle(&'a HashMap<[u8; 16], Bytes>),
}

impl Texts<'_> {
    pub async fn text(&self, blob: Option<BlobRef>) -> Result<String> {
        match (self, blob) {
            (Self::Log(log), _) => log.text(blob).await,
            (Self::Bundle(blobs), Some(blob)) => {
                Ok(blobs.get(&blob.id).map_or(ERASED_TEXT.into(), |text| String::from_utf8_lossy(text).into()))
            }
            (_, None) => Ok(String::new()),
        }
    }

    pub async fn value<T: DeserializeOwned + Default>(&self, blob: &BlobRef) -> Result<T> {
        match self {
            Self::Log(log) => log.value(blob).await,
            Self::Bundle(blobs) => {
                Ok(blobs.get(&blob.id).map(|bytes| roost_events::unpack(bytes)).transpose()?.unwrap_or_default())
            }
        }
    }
}

pub struct CaseFile {
    pub item: Item,
    pub report: Signal,
    pub signals: usize,
    /// Each with whether it gave or used authority.
    pub story: Vec<(Line, bool)>,
    pub diff: String,
    /// Whose each is, and its text.
    pub transcripts: Vec<(String, String)>,
    pub cost: roost_events::Money,
}

impl CaseFile {
    /// `blobs` are without their salts.
    pub async fn read(verified: &Verified, records: &[Record], blobs: &HashMap<[u8; 16], Bytes>) -> Result<Self> {
        let id = verified.manifest.item.as_ref().context("the bundle is no case file: export one with --item")?;
        let item = Item::from_records(records.iter().filter(|record| record.stream == Stream::item(id)))
            .context("the bundle lacks its item")?;
        let is_own = |stream: &Stream| stream.subject().as_ref() == Some(id);
        let jobs: Vec<_> = records
            .iter()
            .filter(|record| is_own(&record.stream))
            .map(|record| Stream::job(roost_events::JobId(record.position)))
            .collect();
        let texts = Texts::Bundle(blobs);
        let signals = records.iter().filter(|record| matches!(record.event, Event::SignalReceived(_))).count();
        let (report, (story, diff, transcripts, cost)) = (texts.value(&item.opened.signal).await?, Default::default());
        let mut case = Self { item, report, signals, story, diff, transcripts, cost };
        for record in records.iter().filter(|record| {
            is_own(&record.stream) || jobs.contains(&record.stream) || record.stream == Stream::switches()
        }) {
            let (who, job) = (
                verified.manifest.names.get(&record.actor).map_or("Nightroost", String::as_str),
                story::job_name(records, record),
            );
            let told = match &record.event {
                Event::SwitchTurnedOn(turned) => Some((format!("{who} turned {} on.", turned.switch), String::new())),
                Event::SwitchTurnedOff(turned) => {
                    Some((format!("{who} turned {} off.", turned.switch), texts.text(turned.why).await?))
                }
                _ => story::describe(&texts, &case.item, record, &job, who).await?,
            };
            let is_authority = record.event.verdict().is_some()
                || matches!(
                    record.event,
                    Event::SwitchTurnedOn(_)
                        | Event::SwitchTurnedOff(_)
                        | Event::FixOrdered(_)
                        | Event::ItemCleared(_)
                        | Event::PushAllowed(_)
                        | Event::MergeAllowed(_)
                        | Event::FixMerged(_)
                );
            let line = |(text, detail)| {
                (
                    Line { position: record.position, time: record.time, text, detail, has_transcript: false },
                    is_authority,
                )
            };
            case.story.extend(told.map(line));
            match &record.event {
                Event::PatchProposed(proposed) => case.diff = texts.value::<Patch>(&proposed.patch).await?.text(),
                Event::AttemptEnded(AttemptEnded { transcript, used, .. }) => {
                    case.cost = case.cost + used.spend;
                    case.transcripts.extend(transcript.is_some().then_some((job, texts.text(*transcript).await?)));
                }
                _ => {}
            }
        }
        Ok(case)
    }
}
