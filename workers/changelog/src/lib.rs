//! What users would notice in a range of history, safe to show to anyone.

mod desk;
mod entry;
mod formats;
mod graph;
mod publish;
mod screen;
mod wording;

use anyhow::Result;
use roost_events::Time;
use roost_git::{Logged, Repository};

pub use desk::{Changelog, PROMPTS};
pub use entry::{Entry, Section};
pub use formats::Format;
use graph::{Change, Graph};
pub use screen::Screen;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Grouping {
    Release,
    Day,
}

/// Newest first. Without a choice, they are by release if the range has one.
pub async fn sections(
    repository: &Repository,
    commits: &[Logged<'_>],
    by: Option<Grouping>,
    screen: &Screen,
) -> Result<Vec<Section>> {
    let graph = Graph::of(commits);
    let by = by.unwrap_or(if graph.has_releases() { Grouping::Release } else { Grouping::Day });
    let mut listed = entries(repository, &graph.changes(by == Grouping::Release), screen).await?;
    let place = |change: &Change| match by {
        Grouping::Release => change.release.map_or(0, |tagged| tagged as i64 + 1),
        Grouping::Day => -change.commit.time.timestamp().div_euclid(86_400),
    };
    listed.sort_by_key(|(change, _)| place(change));
    let mut sections = Vec::<(i64, Section)>::new();
    for (change, entry) in listed {
        if sections.last().is_none_or(|(last, _)| *last != place(&change)) {
            let tagged = change.release.map(|tagged| &commits[tagged]).filter(|_| by == Grouping::Release);
            let (newest, release) = (tagged.unwrap_or(change.commit), tagged.and_then(graph::release_of));
            let day = (by == Grouping::Day || release.is_some()).then(|| day_of(newest.time));
            let release = release.map(|name| screen.mask(name));
            sections.push((
                place(&change),
                Section { id: newest.id.into(), release, day, time: newest.time, entries: Vec::new() },
            ));
        }
        sections.last_mut().into_iter().zip([entry]).for_each(|((_, section), entry)| section.entries.push(entry));
    }
    Ok(sections.into_iter().map(|(_, section)| section.tidied()).collect())
}

fn day_of(time: Time) -> String {
    time.date_naive().to_string()
}

/// Where a message does not say whether it is a chore, its files do.
async fn entries<'a>(
    repository: &Repository,
    changes: &[Change<'a>],
    screen: &Screen,
) -> Result<Vec<(Change<'a>, Entry)>> {
    let read: Vec<_> = changes.iter().filter_map(|change| Some((change, wording::read(change)?))).collect();
    let unsure: Vec<_> = read.iter().filter(|(_, said)| !said.is_declared).map(|(change, _)| change.commit).collect();
    let touched = repository.touched_by(&unsure, false).await?;
    let is_noticed = |change: &Change| {
        touched
            .get(change.commit.id)
            .is_none_or(|files| files.is_empty() || files.iter().any(|(path, _)| wording::ships(path)))
    };
    let entry = |(change, said): (&Change<'a>, wording::Said)| (change.clone(), screen.entry(change, said));
    Ok(read.into_iter().filter(|(change, _)| is_noticed(change)).map(entry).collect())
}
