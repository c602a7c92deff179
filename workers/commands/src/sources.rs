//! What has come in and become no item, and what the sources still hold.

use anyhow::Result;
use roost_events::job::Tokens;
use roost_events::system::{ImportAsked, Round};
use roost_events::{Event, Money, Position, Record, Stream};
use roost_intake::Receipt;
use roost_log::Verdict;

use crate::wire::*;
use crate::{Answer, Call, invalid, refused};

const IGNORED_SHOWN: i64 = 20;
const UNREADABLE_SHOWN: i64 = 200;
/// Seven members, with a full dossier and no cache.
const A_PANEL: Tokens = Tokens { input: 7 * 14_000, cache_write: 0, cache_read: 0, output: 7 * 400 };

impl Call {
    /// Newest first.
    pub(crate) async fn set_aside(&self) -> Result<Vec<SetAside>> {
        let mut records = self.log.latest(&Stream::set_aside(), IGNORED_SHOWN).await?;
        records.retain(|record| matches!(&record.event, Event::DeliverySetAside(delivery) if !delivery.unreadable));
        records.extend(self.log.unreadable(UNREADABLE_SHOWN).await?);
        records.sort_by_key(|record| -record.position);
        let mut shown = Vec::new();
        for Record { position, time, event, .. } in records {
            if let Event::DeliverySetAside(delivery) = event {
                let reason = self.log.text(Some(delivery.reason)).await?;
                shown.push(SetAside {
                    position,
                    time,
                    source: delivery.source,
                    unreadable: delivery.unreadable,
                    reason,
                });
            }
        }
        Ok(shown)
    }

    pub(crate) async fn sources(&self) -> Result<Vec<SourceStatus>> {
        let mut sources = Vec::new();
        let landings = self.config.projects.keys().cloned().map(Round::Landing);
        for (round, is_poll) in
            self.config.polls().into_iter().map(|round| (round, true)).chain(landings.map(|round| (round, false)))
        {
            let (polled_at, error) = match self.log.last(&Stream::polls(&round)).await? {
                Some(Record { time, event: Event::SourcePolled(polled), .. }) => {
                    (Some(time), self.log.text(polled.error).await?)
                }
                _ => (None, String::new()),
            };
            if !is_poll && error.is_empty() {
                continue;
            }
            sources.push(SourceStatus {
                source: round.to_string(),
                polled_at,
                error: Some(error).filter(|error| !error.is_empty()),
            });
        }
        Ok(sources)
    }

    fn source_named(&self, name: &str) -> Answer<Round> {
        let polls = self.config.polls();
        let matches = |round: &&Round| round.to_string() == name || round.to_string().split('/').next() == Some(name);
        match polls.iter().filter(matches).collect::<Vec<_>>()[..] {
            [round] => Ok(round.clone()),
            _ if polls.is_empty() => {
                Err(invalid("no source can be read back: configure Sentry's API, a mailbox or a forge"))
            }
            _ => Err(invalid(format!(
                "choose one of: {}",
                polls.iter().map(Round::to_string).collect::<Vec<_>>().join(", ")
            ))),
        }
    }
}

pub async fn reread(call: &Call, which: RereadWhich) -> Answer<Vec<Reread>> {
    call.log.catch_up().await?;
    let records = match which.position {
        Some(position) => vec![call.record(position).await?],
        None => call.log.unreadable(i64::MAX).await?,
    };
    let mut reread = Vec::new();
    for record in records.iter().rev() {
        let receipt = roost_intake::reread(&call.log, &call.config, &call.caller.actor(), record).await?;
        let receipt =
            receipt.ok_or_else(|| invalid(format!("event {} is no delivery that was set aside", record.position)))?;
        let unreadable = matches!(receipt, Receipt::Unreadable(_));
        let (items, set_aside) = match receipt {
            Receipt::Filed(items) => (items, None),
            Receipt::Ignored(reason) | Receipt::Unreadable(reason) => (Vec::new(), Some(reason)),
            _ => (Vec::new(), None),
        };
        reread.push(Reread { position: record.position, items, set_aside, unreadable });
    }
    Ok(reread)
}

pub async fn import(call: &Call, new: NewImport) -> Answer<Position> {
    let mut commit = call.commit();
    commit.push(
        Stream::imports(),
        ImportAsked { round: call.source_named(&new.source)?, since: new.since, count_only: new.count_only },
    );
    let Verdict::Appended(position) = call.log.append(commit).await? else {
        return Err(refused("try again"));
    };
    Ok(position)
}

pub async fn show_import(call: &Call, At { position }: At) -> Answer<Import> {
    let Some(Event::SourcePolled(polled)) = call.log.last(&Stream::import(position)).await?.map(|last| last.event)
    else {
        return Ok(None);
    };
    let each = call.config.route(call.config.first_project(), &["panel"]).first().map(|model| model.price.of(A_PANEL));
    Ok(Some(Imported {
        found: polled.found,
        estimated_usd: each.map(|each| Money(each.0 * i64::from(polled.found)).dollars()),
        daily_cap_usd: call.config.caps().day.dollars(),
        error: Some(call.log.text(polled.error).await?).filter(|error| !error.is_empty()),
    }))
}
