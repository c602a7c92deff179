//! Questions about the past, answered from the log alone: how things stood, and what another policy would have done.

use roost_config::Trial;
use roost_events::item::{Flaw, Item, PanelRuled, Ruling, State, Stop};
use roost_events::job::Patch;
use roost_events::landing::{Band, Obstacle, Switch};
use roost_events::{Event, ItemId, Position, Record, Stream};
use roost_git::Change;
use roost_log::Checked;
use roost_policy::Bands;

use crate::wire::*;
use crate::{Answer, Call, invalid};

pub async fn check(call: &Call, _: Nothing) -> Answer<Checked> {
    let log = call.log.clone();
    // In a task of its own, so that it takes no turns from other requests.
    Ok(tokio::spawn(async move { log.check().await }).await.map_err(anyhow::Error::from)??)
}

pub async fn state_at(call: &Call, Moment { at, after }: Moment) -> Answer<StateThen> {
    let (log, head) = (&call.log, call.log.head().await?);
    let position = match at.trim().parse::<Position>() {
        Ok(position) if (0..=head).contains(&position) => position,
        Ok(_) => return Err(invalid(format!("the log has {head} events"))),
        Err(_) => log.position_at(roost_config::parse_time(&at).map_err(invalid)?).await?,
    };
    log.catch_up().await?;
    let rows =
        Vec::from_iter(log.items_after(after, PAGE).await?.into_iter().take_while(|row| row.opened_at <= position));
    let records = log
        .streams_until(&Vec::from_iter(rows.iter().map(|row| Stream::item(&ItemId(row.id.clone())))), position)
        .await?;
    let items: std::collections::HashMap<_, _> = records
        .chunk_by(|a, b| a.stream == b.stream)
        .filter_map(Item::from_records)
        .map(|item| (item.id.0.clone(), item))
        .collect();
    let then = |row: roost_log::ItemRow| {
        let item = items.get(&row.id)?;
        Some(ItemThen {
            state: item.state(),
            pull_request: item.landing.pull(),
            position: row.opened_at,
            project: row.project,
            title: row.title,
            id: row.id,
        })
    };
    let (switches, mut off) = (log.switches().await?.before(position + 1), Vec::new());
    for project in call.config.projects.keys() {
        let all = Switch::ALL.into_iter().chain(call.config.agents_in(project).into_iter().map(Switch::Agent));
        off.extend(
            all.filter(|switch| !switches.is_on(project, *switch)).map(|switch| format!("{switch} in {project}")),
        );
    }
    let time = log.events_after(position - 1, 1).await?.pop().map(|stored| stored.time);
    Ok(StateThen { position, time, off, items: rows.into_iter().filter_map(then).collect() })
}

pub async fn backtest(call: &Call, PolicyText { policy, project }: PolicyText) -> Answer<Backtest> {
    let trial = Trial::parse(policy.as_bytes()).map_err(invalid)?;
    let bands = trial.bands.clone().map(Bands::without_code_owners).transpose().map_err(invalid)?;
    let projects = call.projects(OfProject { project })?;
    let (mut streams, mut test) = (call.log.each_stream("item/", call.log.head().await?), Backtest::default());
    while let Some(records) = streams.next().await? {
        let Some(last) = Item::from_records(&records) else { continue };
        if !projects.contains(&call.config.project_name(&last.opened.project))
            && projects.len() < call.config.projects.len()
        {
            continue;
        }
        let Some(mut item) = Item::from_records(records.first()) else { continue };
        for (place, record) in records.iter().enumerate().skip(1) {
            let decision = match &bands {
                Some(bands) if matches!(record.event, Event::FixPushed(_)) => {
                    of_band(call, bands, &item, &records[place + 1..]).await?
                }
                _ => of_rules(&trial, &item, &record.event),
            };
            test.decisions += u64::from(decision.is_some());
            if let Some((was, would_be, cannot_tell)) = decision.filter(|(was, would_be, _)| was != would_be) {
                let (became, cannot_tell) = (became(&last, &records[place..]), cannot_tell.map(String::from));
                test.changed.push(ChangedDecision {
                    item: item.id.0.clone(),
                    position: record.position,
                    time: record.time,
                    was,
                    would_be,
                    became,
                    cannot_tell,
                });
            }
            item.take(record);
        }
    }
    test.changed.sort_by_key(|changed| changed.position);
    test.cannot_tell
        .extend(bands.map(|_| "CODEOWNERS is not in the log, so these bands are worked out without it.".into()));
    Ok(test)
}

/// What was decided, what would have been, and what the log cannot tell of that.
type Decision = Option<(String, String, Option<&'static str>)>;

fn of_rules(trial: &Trial, item: &Item, event: &Event) -> Decision {
    let words = |ruling: &Ruling| match ruling {
        Ruling::FixAutomatically(_) => "fix it without a person".into(),
        Ruling::Stop(Stop::NeedsHuman(concern)) => format!("ask a person, because {concern}"),
        Ruling::Stop(_) => "close it".into(),
    };
    match event {
        Event::PanelRuled(PanelRuled { ruling, rules, .. }) if item.order.is_none() => {
            let Some(Event::PanelRuled(other)) =
                item.clone().advance(Vec::new(), &trial.rules(rules)).into_iter().next()
            else {
                return None;
            };
            let is_new_fix = matches!(other.ruling, Ruling::FixAutomatically(_));
            Some((
                words(ruling),
                words(&other.ruling),
                is_new_fix.then_some("whether a fix begun then would have been proven, and held"),
            ))
        }
        Event::PatchProposed(patch) if item.cleared.is_some() => {
            let (was, most) = (format!("try a patch of {} lines", patch.changed_lines), trial.max_changed_lines?);
            let would_be = if patch.changed_lines > most { "refuse it as too large".into() } else { was.clone() };
            Some((was, would_be, Some("whether another try would have found a smaller fix")))
        }
        Event::TryFailed(failed)
            if failed.flaw == Flaw::TooManyLines
                && trial.max_changed_lines? > item.cleared.as_ref()?.max_changed_lines =>
        {
            Some((
                "refuse a patch as too large".into(),
                "perhaps try it".into(),
                Some("that patch's size, or whether it would have been proven"),
            ))
        }
        _ => None,
    }
}

/// A band is on record only where it allowed a merge, or held one up.
async fn of_band(call: &Call, bands: &Bands, item: &Item, later: &[Record]) -> Answer<Decision> {
    let Some(proposed) = &item.fix.patch else { return Ok(None) };
    let patch: Patch = call.log.value(&proposed.patch).await?;
    if patch.files.is_empty() {
        return Ok(Some(("a band".into(), "perhaps another".into(), Some("its paths, as its patch has been erased"))));
    }
    let would_be = bands.of(patch.paths().map(|path| Change { path: path.into(), is_plain_file: true }).collect()).band;
    let was =
        later.iter().take_while(|record| !matches!(record.event, Event::FixPushed(_))).find_map(|record| match &record
            .event
        {
            Event::MergeAllowed(allowed) => Some(allowed.facts.band),
            Event::LandingHeld(held) => match held.reason {
                Obstacle::Band(band) => Some(band),
                // Without an approval, these are only looked at once the band is direct.
                Obstacle::Untrusted | Obstacle::Flagged | Obstacle::RevisionFailed | Obstacle::LanePaused => {
                    Some(Band::Direct)
                }
                _ => None,
            },
            _ => None,
        });
    let cannot_tell = match was {
        None => Some("the band that it had"),
        Some(_) if would_be == Band::Direct => Some("whether it would have held without a person's review"),
        Some(_) => Some("whether its owner would have approved it"),
    };
    Ok(Some((was.map_or("a band".into(), |was| format!("band {was}")), format!("band {would_be}"), cannot_tell)))
}

fn became(item: &Item, later: &[Record]) -> String {
    let fate = |record: &Record| match &record.event {
        Event::ItemApproved(_) => Some("a person approved it"),
        Event::ItemDeclined(_) => Some("a person declined it"),
        Event::FixMerged(merged) if merged.automatic => Some("it merged with no person"),
        Event::FixMerged(_) => Some("it was merged"),
        Event::PullClosed(_) => Some("its pull request was closed"),
        Event::FixHeld(_) => Some("the fix held"),
        Event::FixReverted(_) => Some("it was reverted"),
        Event::ItemRegressed(_) => Some("the problem came back"),
        _ => None,
    };
    let now = if item.state() == State::NeedsHuman {
        "waiting for a person".into()
    } else {
        item.state().to_string().replace('_', " ")
    };
    later.iter().filter_map(fate).map(|fate| format!("{fate}, ")).collect::<String>() + &format!("now {now}")
}
