//! What must hold once the faults are over, whatever they were.

use std::collections::{BTreeMap, BTreeSet};

use roost_events::job::Counter;
use roost_events::{Event, ItemId, Money, Stream};
use roost_log::Log;

use crate::harness::message_id;

/// What the world outside has seen.
pub struct Witnessed {
    /// For each item, how many different signals were acknowledged as its own.
    pub acknowledged: BTreeMap<String, i64>,
    /// Recipient and text.
    pub mails: Vec<(String, String)>,
    pub paid: Money,
}

pub async fn breaches(log: &Log, seen: &Witnessed) -> Vec<String> {
    let (mut found, head) = (Vec::new(), log.head().await.unwrap());
    found.extend(log.loads().await.unwrap().iter().map(|load| format!("{} has work left", load.stage)));
    for (id, count) in &seen.acknowledged {
        let id = ItemId(id.clone());
        let (stored, state) = (log.version(&Stream::signals(&id)).await.unwrap(), log.item(&id).await.unwrap().state());
        found.extend(
            (stored != *count).then(|| format!("{id} has {stored} signals of the {count} that were acknowledged")),
        );
        found.extend(state.is_active().then(|| format!("{id} is still {state}")));
    }

    // A letter that was drafted twice has two ids, and answers the same mail with the same words.
    let mut once = BTreeSet::new();
    for (to, text) in &seen.mails {
        let answers = text.lines().find(|line| line.starts_with("In-Reply-To:"));
        if !once.insert((to, answers.unwrap_or(message_id(text)))) {
            found.push(format!("{to} got a mail twice: {}", message_id(text)));
        }
    }
    let letters = log.count_states().await.unwrap().1;
    let count =
        |wanted: &str| letters.iter().find(|(state, _)| state == wanted).map_or(0, |(_, count)| *count as usize);
    if !(count("sent")..=count("sent") + count("unknown")).contains(&seen.mails.len()) {
        found.push(format!("{} mails arrived, of the letters {letters:?}", seen.mails.len()));
    }

    let (mut reserved, mut charged, mut days) = (BTreeMap::new(), Money::ZERO, BTreeSet::new());
    for record in log.of_kinds(&["job.prepared", "job.attempt_ended"], 0, head).await.unwrap() {
        match record.event {
            Event::JobPrepared(prepared) => {
                days.extend(prepared.draws.iter().filter_map(|draw| draw.counter.day()));
                reserved.insert(record.position, prepared.allowance.spend);
            }
            Event::AttemptEnded(ended) => {
                charged = charged + ended.used.spend;
                if reserved.remove(&record.cause.unwrap()).is_none_or(|allowed| ended.used.spend > allowed) {
                    found.push(format!("event {} spends beyond its reservation", record.position));
                }
            }
            _ => {}
        }
    }
    let mut counted = 0;
    for day in days {
        counted += log.counter(Counter::Spend(day)).await.unwrap();
    }
    if seen.paid > charged || counted != charged.0 {
        found.push(format!("{} was paid, {charged} charged and {} counted", seen.paid, Money(counted)));
    }

    let replayed = log.replay().await.unwrap();
    found.extend(replayed.differed.iter().map(|name| format!("{name} differs from its replay")));
    found.extend(
        log.check().await.unwrap().faults.iter().map(|breach| format!("event {}: {}", breach.position, breach.problem)),
    );
    found
}
