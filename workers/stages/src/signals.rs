//! What an item's signals say, and where they came from.

use anyhow::Result;
use roost_events::Event;
use roost_events::item::Item;
use roost_events::job::{Counter, Draw, Wait};
use roost_events::signal::{Author, Place, Signal, SignalReceived, Source};
use roost_forge::Forge;

use crate::{Context, Hold};

const LATEST_READ: i64 = 10;
const OTHER_VOICES: usize = 5;
const BYTES_EACH: usize = 1500;

/// Of one source's new items, so that a flood from one leaves room for the others'.
const SORTED_AT_ONCE: i64 = 4;

impl Context {
    /// A place among those that a model is reading for the first time.
    pub async fn turn_to_be_sorted(&self, source: Source) -> Result<Draw, Hold> {
        let counter = Counter::Sorting(source);
        // The commit would refuse it too, but only after its dossier was built.
        if self.log.counter(counter).await? >= SORTED_AT_ONCE {
            return Err(Hold::Wait(Wait::Room { counter, at_most: SORTED_AT_ONCE - 1 }));
        }
        Ok(Draw { counter, amount: 1, limit: Some(SORTED_AT_ONCE) })
    }

    /// The item's signals as one: the first, with a stack trace from any that has one, and what others have added.
    pub async fn signal(&self, item: &Item) -> Result<Signal> {
        self.signal_from(item, |_| true).await
    }

    /// The same, of the item's first signal and those later ones whose author is wanted.
    pub async fn signal_from(&self, item: &Item, is_wanted: impl Fn(Author) -> bool) -> Result<Signal> {
        let mut whole: Signal = self.log.value(&item.opened.signal).await?;
        let mut later = self.received(item).await?;
        later.retain(|received| received.signal != item.opened.signal && is_wanted(received.author));

        let alerts = later.iter().rev().filter(|received| received.source == Source::Sentry).take(LATEST_READ as usize);
        for alert in alerts {
            if !whole.exceptions.is_empty() {
                break;
            }
            match self.log.value::<Signal>(&alert.signal).await? {
                // An issue's hook says nothing that its event does not.
                event if item.opened.source == Source::Sentry && !event.exceptions.is_empty() => whole = event,
                event => whole.exceptions = event.exceptions,
            }
        }
        later.retain(|received| ![Source::Sentry, Source::Qa].contains(&received.source));
        if !later.is_empty() {
            whole.body.truncate(whole.body.floor_char_boundary(4 * BYTES_EACH));
        }
        for received in &later[later.len().saturating_sub(OTHER_VOICES)..] {
            let Some(Signal { body, .. }) =
                Some(self.log.value(&received.signal).await?).filter(|signal: &Signal| !signal.is_spam())
            else {
                continue;
            };
            let heading = if received.is_answer { "A colleague answered" } else { "Also reported" };
            whole.body +=
                &format!("\n\n{heading}, by {}:\n{}", received.source, &body[..body.floor_char_boundary(BYTES_EACH)]);
        }
        Ok(whole)
    }

    /// The first and the latest signals of the item, and of each that is merged into it.
    async fn received(&self, item: &Item) -> Result<Vec<SignalReceived>> {
        let records = self.log.signals_of(&item.id, LATEST_READ).await?.into_iter();
        Ok(records
            .filter_map(|record| if let Event::SignalReceived(received) = record.event { Some(received) } else { None })
            .collect())
    }

    /// Those same signals in full, oldest first.
    pub async fn signals(&self, item: &Item) -> Result<Vec<Signal>> {
        let references: Vec<_> = self.received(item).await?.iter().map(|received| received.signal).collect();
        let blobs = self.log.blobs(&references).await?.into_iter().flatten();
        Ok(blobs.filter_map(|bytes| roost_events::unpack(&bytes).ok()).collect())
    }

    /// A person's open pull request that says it fixes the item.
    pub async fn pull_fixing(&self, item: &Item) -> Result<Option<u64>> {
        let Some(settings) = self.forge_of(item) else { return Ok(None) };
        let Some(forge) = Forge::open(settings, self.role).await? else { return Ok(None) };

        let mut mentions = vec![regex::escape(&item.id.0)];
        for place in self.signals(item).await?.into_iter().filter_map(|signal| signal.place) {
            match place {
                Place::Issue { repository, number } => {
                    let repository = regex::escape(&repository);
                    mentions.push(format!(
                        r"(close[sd]?|fix(e[sd])?|resolve[sd]?):? +(({repository})?#|\S+/{repository}/issues/){number}"
                    ));
                }
                Place::Sentry { issue, short_id } => {
                    mentions.push(format!(r"(sentry\S*|organizations/[\w-]+)/issues/{}", regex::escape(&issue)));
                    mentions.extend(short_id.as_deref().map(regex::escape));
                }
                Place::Mail(_) | Place::Slack { .. } => {}
            }
        }
        mentions.sort();
        mentions.dedup();
        let mention = regex::Regex::new(&format!(r"(?i)\b({})\b", mentions.join("|")))?;
        let mut pulls = forge.open_pulls().await?.into_iter();
        Ok(pulls.find(|pull| !pull.is_ours() && mention.is_match(&pull.text)).map(|pull| pull.number))
    }
}
