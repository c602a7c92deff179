//! `roost replay --check`: every decision again, and the standing rules. It writes nothing.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use futures::TryStreamExt;
use roost_events::item::recheck;
use roost_events::job::Counter;
use roost_events::letter::{Letter, Recipient};
use roost_events::{Chain, Event, Position, Record};
use serde::{Deserialize, Serialize};

use crate::Log;
use crate::stored::decode_all;

const FAULTS_KEPT: usize = 100;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Checked {
    pub events: Position,
    pub items: u64,
    pub letters: u64,
    /// The earliest 100.
    pub faults: Vec<Breach>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Breach {
    pub position: Position,
    pub problem: String,
}

impl Checked {
    fn add(&mut self, position: Position, problem: impl Into<String>) {
        let breach = Breach { position, problem: problem.into() };
        self.faults.insert(self.faults.partition_point(|known| *known < breach), breach);
        self.faults.truncate(FAULTS_KEPT);
    }
}

/// Streams, one after another. Only one is in memory at a time, with a page of those that follow.
pub struct EachStream<'a> {
    log: &'a Log,
    end: String,
    until: Position,
    page: VecDeque<Record>,
    /// The stream and version that the next page starts after. `None` once there is no more.
    read_to: Option<(String, i64)>,
}

impl EachStream<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Record>>> {
        const PAGE: usize = 5000;
        let mut records = Vec::<Record>::new();
        loop {
            while let Some(record) =
                self.page.pop_front_if(|next| records.last().is_none_or(|last| last.stream == next.stream))
            {
                records.extend(Some(record).filter(|record| record.position <= self.until));
            }
            let Some((stream, version)) = self.read_to.take_if(|_| self.page.is_empty()) else { break };
            let query = sqlx::query_as(
                "SELECT * FROM events WHERE (stream, version) > ($1, $2) AND stream < $3 ORDER BY stream, version LIMIT $4",
            );
            self.page = decode_all(
                query.bind(stream).bind(version).bind(&self.end).bind(PAGE as i64).fetch_all(&self.log.pool).await?,
            )?
            .into();
            self.read_to = self.page.get(PAGE - 1).map(|last| (last.stream.0.clone(), last.version));
        }
        Ok(Some(records).filter(|records| !records.is_empty()))
    }
}

impl Log {
    /// Those whose names start like this, each whole up to a position.
    pub fn each_stream(&self, start: &str, until: Position) -> EachStream<'_> {
        EachStream {
            log: self,
            end: format!("{start}~"),
            until,
            page: VecDeque::new(),
            read_to: Some((start.into(), 0)),
        }
    }

    pub async fn check(&self) -> Result<Checked> {
        let head = self.head().await?;
        let mut checked = Checked { events: head, ..Checked::default() };
        // Beside the pass over the links, but of no use if they do not hold.
        let (log, mut decisions) = (self.clone(), tokio::task::JoinSet::new());
        decisions.spawn(async move { log.check_decisions(head).await });
        if self.check_links_and_caps(head, &mut checked).await?
            && let Some(decided) = decisions.join_next().await
        {
            let Checked { items, letters, faults, .. } = decided??;
            (checked.items, checked.letters) = (items, letters);
            faults.into_iter().for_each(|fault| checked.add(fault.position, fault.problem));
        }
        Ok(checked)
    }

    async fn check_decisions(&self, head: Position) -> Result<Checked> {
        let mut checked = Checked::default();
        let (switches, mut items, mut letters) =
            (self.switches().await?, self.each_stream("item/", head), self.each_stream("letter/", head));
        while let Some(records) = items.next().await? {
            checked.items += 1;
            recheck(&records, &switches).into_iter().for_each(|(position, problem)| checked.add(position, problem));
        }
        while let Some(records) = letters.next().await? {
            checked.letters += 1;
            self.check_letter(&records, &mut checked).await?;
        }
        Ok(checked)
    }

    /// Returns whether the links hold.
    async fn check_links_and_caps(&self, head: Position, checked: &mut Checked) -> Result<bool> {
        let (mut batches, mut chain, mut counters) =
            (self.batches(0, head).await?, Chain::default(), HashMap::<Counter, (i64, Option<i64>)>::new());
        while let Some((batch, end)) = batches.try_next().await? {
            let mut today = None;
            for stored in batch.iter().map_while(|stored| chain.follow(stored).map(|_| stored)) {
                today = Some(stored.time.date_naive());
                for draw in Event::decode(&stored.kind, stored.schema, &stored.payload)?.draws() {
                    let (value, cap) = counters.entry(draw.counter).or_default();
                    (*value, *cap) = (value.saturating_add(draw.amount), draw.limit.or(*cap));
                    // A settlement has no limit of its own. It passes one only if more was spent than was reserved.
                    if draw.amount > 0
                        && draw
                            .limit
                            .or(cap.filter(|_| stored.kind == "job.attempt_ended"))
                            .is_some_and(|cap| *value > cap)
                    {
                        checked.add(stored.position, format!("it takes {} past its cap", draw.counter.name()));
                    }
                }
            }
            if chain.position < end {
                checked.add(chain.position + 1, "it is missing, or breaks its hash link");
                return Ok(false);
            }
            let is_past = |day| today.is_some_and(|today| today - day > chrono::TimeDelta::days(30));
            counters.retain(|counter, (value, _)| *value != 0 && !counter.day().is_some_and(is_past));
        }
        Ok(true)
    }

    async fn check_letter(&self, records: &[Record], checked: &mut Checked) -> Result<()> {
        for (place, claim) in
            records.iter().enumerate().filter(|(_, record)| matches!(record.event, Event::LetterClaimed(_)))
        {
            let Some(Letter { drafted, drafted_at, is_released, is_announced, .. }) =
                Letter::from_records(&records[..place])
            else {
                checked.add(claim.position, "its letter was never drafted");
                continue;
            };
            if let Recipient::WriterOf(signal) = drafted.to {
                let there = self.events_after(signal - 1, 1).await?.pop();
                if signal >= drafted_at || there.is_none_or(|there| there.kind != "signal.received") {
                    checked.add(claim.position, "its recipient is no teammate, and had not written");
                }
            }
            if !drafted.purpose.is_for_team() && !is_released && !is_announced {
                checked.add(claim.position, "no person sent it, and none had been told of it");
            }
        }
        Ok(())
    }
}
