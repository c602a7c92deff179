//! Gives every authentic delivery a fate on record.

use anyhow::{Context, Result};
use roost_config::Config;
use roost_events::letter::LetterBounced;
use roost_events::signal::{DeliveryDeferred, DeliveryReread, DeliverySetAside, SignatureUsed};
use roost_events::system::Round;
use roost_events::{Event, ItemId, Record, Stream};
use roost_log::{Commit, Log, Verdict};
use roost_runtime::trace;
use serde_json::Value;

use crate::hooks::{self, Hook};
use crate::mail::Returned;
use crate::{Delivery, Filed, Filing, Label, Outcome, Read, digest};

const ACTOR: &str = "hook";
/// Reading more than this would hold up the other requests on its thread.
const QUICK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub enum Receipt {
    /// Empty while an item waits for more signals before it opens.
    Filed(Vec<ItemId>),
    Ignored(String),
    Unreadable(String),
    Deferred,
    Echo(Value),
    /// For the caller to carry out, as that person.
    Pressed(String, roost_events::system::Press),
    /// Its signature came with other content before. Nothing is stored.
    Replayed,
}

/// Returns once the delivery is durable. An error is the log's.
pub async fn receive(log: &Log, config: &Config, hook: &dyn Hook, delivery: &Delivery) -> Result<Receipt> {
    let read = || hook.read(delivery, config);
    match if delivery.body.len() > QUICK_BYTES { tokio::task::block_in_place(read) } else { read() } {
        Ok(read) if is_replayed(log, &read).await? => Ok(Receipt::Replayed),
        read => settle(log, config, hook, delivery, read.map(|read| read.outcome)).await,
    }
}

pub(crate) async fn settle(
    log: &Log,
    config: &Config,
    hook: &dyn Hook,
    delivery: &Delivery,
    outcome: Result<Outcome>,
) -> Result<Receipt> {
    let mut commit = Commit::new(ACTOR, trace::current());
    let (unreadable, reason) = match outcome {
        Ok(Outcome::File { project, readings }) => {
            let (mut items, mut is_kept) = (Vec::new(), false);
            for reading in readings {
                let filed = Filing { actor: ACTOR, config, project: &project, reading, order: None, imported: false }
                    .file(log)
                    .await?;
                is_kept |= filed != Filed::NoItem;
                items.extend(filed.item());
            }
            items.dedup();
            if is_kept {
                return Ok(Receipt::Filed(items));
            }
            (false, "it adds to something that is no item".into())
        }
        Ok(Outcome::Echo(answer)) => return Ok(Receipt::Echo(answer)),
        Ok(Outcome::Pressed(user, press)) => return Ok(Receipt::Pressed(user, press)),
        Ok(Outcome::Accepts(acceptance, otherwise)) => {
            let Some(reason) = acceptance.take(log, config, &mut commit).await? else {
                return Box::pin(settle(log, config, hook, delivery, Ok(*otherwise))).await;
            };
            (false, reason)
        }
        Ok(Outcome::Defer) => {
            let (label, body) = (commit.value(&delivery.label.without_secrets()), commit.blob(&delivery.body));
            commit.push(Stream::deferred(), DeliveryDeferred { label, body });
            log.append(commit.keyed(format!("deferred/{}", digest(&delivery.body)))).await?;
            return Ok(Receipt::Deferred);
        }
        Ok(Outcome::Stir { project, deployed }) => {
            let news = deployed.and_then(|(deployed, at)| Commit::deployed(ACTOR, &project, &deployed, at, None));
            commit.round_due(Round::Landing(project));
            log.append(news.unwrap_or(commit)).await?;
            return Ok(Receipt::Deferred);
        }
        Ok(Outcome::Alarm(text)) => {
            commit.notice(&text);
            (false, text)
        }
        Ok(Outcome::Returned(Returned { letter, token, is_complaint })) => {
            let is_ours = log.letter(&letter).await?.is_some_and(|known| known.token() == token);
            if is_ours {
                commit.push(Stream::letter(&letter), LetterBounced { is_complaint });
            }
            (
                false,
                if is_ours {
                    format!("it reports on letter {letter}")
                } else {
                    "it reports on a mail that we did not send".into()
                },
            )
        }
        Ok(Outcome::Ignore(reason)) => (false, reason),
        Err(error) => (true, format!("{error:#}")),
    };
    let event = DeliverySetAside {
        source: hook.source(),
        unreadable,
        reason: commit.blob(&reason),
        body: commit.blob(hook.storable(&delivery.body)),
        label: Some(commit.value(&delivery.label.without_secrets())),
    };
    commit.push(Stream::set_aside(), event);
    log.append(commit.keyed(format!("set-aside/{}", digest(&delivery.body)))).await?;
    Ok(if unreadable { Receipt::Unreadable(reason) } else { Receipt::Ignored(reason) })
}

async fn is_replayed(log: &Log, read: &Read) -> Result<bool> {
    let Some(signature) = &read.signature else { return Ok(false) };
    let (stream, used) =
        (Stream::hashed("signature", signature), SignatureUsed { digest: digest(read.fields.to_string()) });
    let mut commit = Commit::new(ACTOR, trace::current());
    commit.expect(stream.clone(), 0);
    commit.push(stream.clone(), used.clone());
    Ok(log.append(commit).await? == Verdict::Conflict
        && log.last(&stream).await?.is_some_and(|first| first.event != used.into()))
}

/// Reads a delivery that was set aside, with this release and configuration. `None` if the event is no such delivery.
pub async fn reread(log: &Log, config: &Config, actor: &str, record: &Record) -> Result<Option<Receipt>> {
    let Event::DeliverySetAside(aside) = &record.event else { return Ok(None) };
    let Some(body) = log.unless_erased(&aside.body).await? else { return Ok(None) };
    let label = match &aside.label {
        Some(label) => log.value(label).await?,
        None => Label { hook: "sentry".into(), ..Label::default() },
    };
    let hook = hooks::named(&label.hook).context("the delivery's hook is unknown")?;
    let delivery = Delivery { label, body };
    let receipt = settle(log, config, hook, &delivery, hook.read(&delivery, config).map(|read| read.outcome)).await?;
    if aside.unreadable && !matches!(receipt, Receipt::Unreadable(_)) {
        let mut commit = Commit::new(actor, trace::current()).keyed(format!("reread/{}", record.position));
        commit.push(Stream::set_aside(), DeliveryReread { position: record.position });
        log.append(commit).await?;
    }
    Ok(Some(receipt))
}
