//! The earlier items that the aggregator is shown, and what it may do with them.

use std::collections::HashMap;

use anyhow::Result;
use futures::future::try_join_all;
use roost_events::item::{Item, State};
use roost_events::signal::{ProblemRecurred, Signal};
use roost_events::{ItemId, Position, Stream};
use roost_log::{Commit, Log, Opening};
use roost_similar::{Index, Terms};
use roost_stages::Context;

const SEARCHED: usize = 30;
const BY_WORDS: usize = 10;
/// A report in another language shares no word with its duplicate, which is often recent.
const BY_TIME: i64 = 10;
const BYTES_SHOWN: usize = 300;

/// The words of every item's first signal, and its position, by project. It is a cache, filled from the log as far as it is asked about.
#[derive(Default)]
pub struct Backlog {
    read_to: Position,
    erasures: i64,
    projects: HashMap<String, (Index, Vec<Position>)>,
}

impl Backlog {
    pub async fn similar_to(&mut self, context: &Context, item: &Item) -> Result<Vec<ItemId>> {
        context.log.catch_up().await?;
        let erasures = context.log.erasures_done().await?;
        if erasures != self.erasures {
            *self = Self { erasures, ..Self::default() };
        }
        while self.read_to < item.opened_at {
            let openings = context.log.openings_after(self.read_to, 2000).await?;
            anyhow::ensure!(!openings.is_empty(), "the read models lack the item");
            for opening in openings {
                let (index, items) =
                    self.projects.entry(context.config.project_name(&opening.project).into()).or_default();
                let terms = weigh(index, &opening.signal);
                index.add(&terms, Some(opening.time));
                items.push(opening.position);
                self.read_to = opening.position;
            }
        }
        let Some((index, items)) = self.projects.get_mut(context.config.project_name(&item.opened.project)) else {
            return Ok(Vec::new());
        };
        let Ok(number) = items.binary_search(&item.opened_at) else { return Ok(Vec::new()) };
        let terms = weigh(index, &context.log.value(&item.opened.signal).await?);
        let positions = Vec::from_iter(index.shortlist(number, &terms, SEARCHED).into_iter().map(|other| items[other]));
        let mut shortlist = HashMap::new();
        for Opening { id, position, signal, .. } in context.log.openings_at(&positions).await? {
            shortlist.insert(items.partition_point(|other| *other < position), (id, weigh(index, &signal)));
        }
        let ranked =
            index.rank((number, &terms), shortlist.iter().map(|(other, (_, terms))| (*other, terms)), SEARCHED);
        Ok(ranked.iter().map(|other| shortlist[other].0.clone()).collect())
    }
}

fn weigh(index: &mut Index, signal: &Signal) -> Terms {
    index.weigh(&signal.title, &searched_text(signal))
}

fn searched_text(signal: &Signal) -> String {
    let frames = signal
        .own_frames()
        .take(5)
        .map(|frame| format!(" {} {}", frame.file, frame.function.as_deref().unwrap_or_default()));
    frames.fold(signal.body.clone(), |text, frame| text + &frame)
}

/// An ordered fix is wanted whatever else is open, and a person's word that an item stands alone is final.
pub fn may_merge(item: &Item) -> bool {
    item.order.is_none() && !item.reopened
}

/// A line for each candidate.
pub async fn describe(context: &Context, item: &Item, similar: Vec<ItemId>) -> Result<Vec<String>> {
    let (log, mut shown) = (&context.log, Vec::<ItemId>::new());
    for standing in try_join_all(similar.iter().map(|other| log.standing(other))).await? {
        let standing = standing.filter(|standing| standing.state.takes_duplicates());
        shown.extend(standing.map(|standing| ItemId(standing.id)).filter(|root| !shown.contains(root)));
        if shown.len() == BY_WORDS {
            break;
        }
    }
    let open =
        [State::Judging, State::Fixing, State::NeedsHuman, State::Fixed, State::InReview, State::Merged, State::Live];
    for recent in log.items_in(&item.opened.project, &open, item.opened_at, BY_TIME).await? {
        shown.extend(Some(recent).filter(|recent| !shown.contains(recent)));
    }

    shown.retain(|id| *id != item.id);
    try_join_all(shown.iter().map(|id| line_for(log, id))).await
}

async fn line_for(log: &Log, id: &ItemId) -> Result<String> {
    let signal: Signal = log.value(&log.item(id).await?.opened.signal).await?;
    let text = searched_text(&signal).split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(format!("{id}: {} | {}", signal.title, &text[..text.floor_char_boundary(BYTES_SHOWN)]))
}

/// The item to merge into, if the one that the aggregator named will do.
pub async fn check(context: &Context, item: &Item, named: &ItemId, commit: &mut Commit) -> Result<Option<ItemId>> {
    let (log, config) = (&context.log, &context.config);
    if !may_merge(item) || !named.0.chars().all(char::is_alphanumeric) || log.version(&Stream::item(named)).await? == 0
    {
        return Ok(None);
    }
    let chain = log.chain_from(named, commit).await?;
    let is_fit = |root: &&Item| {
        let is_same_project = config.project_name(&root.opened.project) == config.project_name(&item.opened.project);
        is_same_project && root.state().takes_duplicates() && item.merge(&chain).is_ok()
    };
    let Some(root) = chain.last().filter(is_fit) else { return Ok(None) };
    if root.state().has_fix() {
        commit.push(
            Stream::hashed("recurred", &item.id.0),
            ProblemRecurred { item: root.id.clone(), signal: item.opened.signal },
        );
    }
    Ok(Some(root.id.clone()))
}
