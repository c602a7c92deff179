//! What a brief may say. Each fact is an event.

use std::collections::BTreeMap;

use anyhow::Result;
use roost_events::item::{Concern, ItemStopped, Need, Stop};
use roost_events::job::Counter;
use roost_events::lesson::LessonState;
use roost_events::letter::{LetterState, Purpose};
use roost_events::{Event, ItemId, Money, Position, Record, Stream};
use roost_log::{Filter, INBOX_COUNTED};
use roost_papers::{Period, one_line};
use serde::{Deserialize, Serialize};

const SHOWN_OF_EACH: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
pub enum Heading {
    #[strum(to_string = "Needs you")]
    NeedsYou,
    Failed,
    Landed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub heading: Heading,
    pub text: String,
    pub events: Vec<Position>,
    pub owner: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub lines: Vec<Line>,
    pub cost: String,
}

struct Gathering<'a> {
    period: &'a Period<'a>,
    lines: Vec<Line>,
}

/// What it cost is no news by itself, or each brief would be the reason for the next.
pub async fn of(period: &Period<'_>) -> Result<Option<Facts>> {
    let (log, mut gathering) = (&period.context.log, Gathering { period, lines: Vec::new() });
    log.catch_up().await?;
    gathering.needs().await?;
    let kinds = [
        "fix.merged",
        "fix.held",
        "fix.reverted",
        "fix.pull_closed",
        "item.regressed",
        "item.stopped",
        "gate.checked",
        "letter.settled",
        "work.parked",
        "job.attempt_ended",
    ];
    let records = log.of_kinds(&kinds, period.since.position, period.until.position).await?;
    let mut news = Vec::new();
    for record in &records {
        news.extend(gathering.news(record).await?.map(|(heading, text)| (heading, record.position, text)));
    }
    for heading in [Heading::Failed, Heading::Landed] {
        gathering.add(
            heading,
            news.iter().filter(|news| news.0 == heading).map(|news| (news.1, news.2.clone())).collect(),
            None,
        );
    }
    Ok((!gathering.lines.is_empty()).then(|| Facts { lines: gathering.lines, cost: cost(period.project, &records) }))
}

fn cost(project: &str, records: &[Record]) -> String {
    let (project, mut spent, mut events) = (Counter::hash(project), BTreeMap::<_, Money>::new(), Vec::new());
    for record in records {
        let Event::AttemptEnded(ended) = &record.event else { continue };
        for draw in &ended.draws {
            if let Counter::AgentSpend(agent, place, _) = draw.counter
                && place == project
            {
                let sum = spent.entry(agent.to_string()).or_default();
                *sum = *sum + ended.used.spend;
                events.push(record.position);
            }
        }
    }
    let (Some(first), Some(last)) = (events.first(), events.last()) else { return "Nothing.".into() };
    let each: Vec<_> = spent.iter().map(|(agent, spent)| format!("{agent} {spent}")).collect();
    format!("{}: {} [events {first} to {last}]", spent.values().copied().sum::<Money>(), each.join(", "))
}

impl Gathering<'_> {
    /// A long list ends in a line that counts the rest.
    fn add(&mut self, heading: Heading, mut found: Vec<(Position, String)>, owner: Option<&str>) {
        let rest = found.split_off(found.len().min(SHOWN_OF_EACH));
        found.extend(rest.first().map(|(event, _)| (*event, format!("And {} more, starting with this", rest.len()))));
        let line = |(event, text)| Line { heading, text, events: vec![event], owner: owner.map(String::from) };
        self.lines.extend(found.into_iter().map(line));
    }

    /// `None` if it is another project's.
    async fn name_of(&self, id: &ItemId) -> Result<Option<String>> {
        let context = self.period.context;
        let row = context.log.items_starting_with(&id.0).await?.pop();
        let row = row.filter(|row| context.config.project_name(&row.project) == self.period.project);
        Ok(row.map(|row| format!("\"{}\" ({id})", one_line(&row.title, 80))))
    }

    async fn news(&self, record: &Record) -> Result<Option<(Heading, String)>> {
        let (context, project) = (self.period.context, self.period.project);
        let (mut item, failed) = (record.stream.item_id(), |text: String| Ok(Some((Heading::Failed, text))));
        let (heading, what) = match &record.event {
            Event::FixMerged(merged) if merged.automatic => (Heading::Landed, "Merged with no person's review"),
            Event::FixMerged(_) => (Heading::Landed, "Merged"),
            Event::FixHeld(_) => (Heading::Landed, "Live, and the error has stopped"),
            Event::FixReverted(_) => (Heading::Failed, "Reverted"),
            Event::PullClosed(_) => (Heading::Failed, "Its pull request was closed"),
            Event::ItemRegressed(_) => (Heading::Failed, "Came back after its fix"),
            Event::ItemStopped(ItemStopped { stop: Stop::EnvironmentBroken, .. }) => {
                (Heading::Failed, "The tests could not be run")
            }
            Event::ItemStopped(ItemStopped { stop: Stop::NeedsHuman(Concern::TriesFailed), .. }) => {
                (Heading::Failed, "Every try at a fix failed")
            }
            Event::LetterSettled(settled) if [LetterState::Failed, LetterState::Unknown].contains(&settled.state) => {
                let letter = context.log.letter(record.stream.letter_id().unwrap_or_default()).await?;
                item = letter.and_then(|letter| letter.drafted.about).map(|about| about.item);
                (Heading::Failed, "A letter may not have arrived")
            }
            Event::GateChecked(checked) if checked.health.closes() && record.stream.project() == Some(project) => {
                return failed(format!("The {} gate closed", checked.gate));
            }
            Event::WorkParked(parked) if project == context.config.first_project() => {
                return failed(format!("The {} stage gave up on event {}", parked.stage, parked.position));
            }
            _ => return Ok(None),
        };
        let Some(item) = item else { return Ok(None) };
        Ok(self.name_of(&item).await?.map(|name| (heading, format!("{what}: {name}"))))
    }

    async fn needs(&mut self) -> Result<()> {
        let (context, project) = (self.period.context, self.period.project);
        let (log, config) = (&context.log, &context.config);
        let owner = config.owner_of(project).unwrap_or("the instance's owner");
        let for_support =
            config.project(project).and_then(|project| project.support.escalate_to.as_deref()).unwrap_or(owner);
        let programs = log.stream(&Stream::programs()).await?;

        let filter = Filter { project: (config.projects.len() > 1).then_some(project), ..Filter::default() };
        let rows = log.search(&filter, 0, INBOX_COUNTED).await?;
        for (row, place) in rows.iter().zip(0..=SHOWN_OF_EACH) {
            let id = ItemId(row.id.clone());
            let (item, last) = (log.item(&id).await?, log.last(&Stream::item(&id)).await?);
            let (Some(need), Some(last)) = (item.need(), last) else { continue };
            let of_program = programs.iter().rev().find_map(|record| match &record.event {
                Event::ProgramNamed(named) if Some(&named.program) == item.program.as_ref() => Some(&named.owner),
                _ => None,
            });
            let of_program = config.people.iter().find(|(name, person)| Some(&person.id(name)) == of_program);
            let otherwise = if need == Need::Verdict(Concern::Escalated) { for_support } else { owner };
            let (text, owner) = match rows.len() - place {
                rest if place == SHOWN_OF_EACH => (format!("{rest} more in the inbox, starting with {id}"), owner),
                _ => (
                    format!("\"{}\" ({id}): {need}", one_line(&row.title, 80)),
                    of_program.map_or(otherwise, |(name, _)| name),
                ),
            };
            self.add(Heading::NeedsYou, vec![(last.position, text)], Some(owner));
        }

        let mut drafts = Vec::new();
        for id in log.letters_in(&[LetterState::Draft, LetterState::Unknown], 100).await? {
            let Some(letter) = log.letter(&id).await?.filter(|letter| letter.drafted.purpose != Purpose::Notice) else {
                continue;
            };
            let Some(about) = letter.drafted.about.as_ref().filter(|_| letter.due_at_uptime.is_none()) else {
                continue;
            };
            drafts.extend(
                self.name_of(&about.item)
                    .await?
                    .map(|name| (letter.drafted_at, format!("Send or stop letter {id}, about {name}"))),
            );
        }
        self.add(Heading::NeedsYou, drafts, Some(for_support));

        let lessons = log.lessons(project).await?;
        let proposed = lessons.all.iter().filter(|lesson| lesson.state == LessonState::Proposed);
        let proposed = proposed.map(|lesson| {
            (lesson.proposed_at, format!("Accept or drop lesson {}, for the {}", lesson.id, lesson.agent))
        });
        self.add(Heading::NeedsYou, proposed.collect(), Some(owner));
        Ok(())
    }
}
