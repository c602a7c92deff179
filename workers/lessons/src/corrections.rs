//! What people do with an agent's work says whether it was right, without their writing a word.

use anyhow::Result;
use roost_events::agent::Agent;
use roost_events::item::{Concern, Finding, Item, Member, Reasoning, Stop, Verdict};
use roost_events::job::Patch;
use roost_events::lesson::{CorrectionMade, Deed};
use roost_events::letter::{LetterSettled, LetterState, Purpose};
use roost_events::{Event, ItemId, Record};
use roost_log::Commit;
use roost_stages::Context;

const MAX_WORK_BYTES: usize = 4000;

pub async fn notice(context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
    match (&record.event, record.stream.letter_id()) {
        (Event::LetterEdited(_) | Event::LetterVetoed(_) | Event::LetterSettled(_), Some(id)) => {
            of_letter(context, id, record, commit).await
        }
        (
            Event::ItemApproved(_)
            | Event::ItemReopened(_)
            | Event::ItemDeclined(_)
            | Event::FixMerged(_)
            | Event::PullClosed(_)
            | Event::FixReverted(_),
            _,
        ) => of_item(context, record, commit).await,
        _ => Ok(()),
    }
}

fn correction(agent: Agent, deed: Deed, item: ItemId, work: &str, commit: &mut Commit) -> CorrectionMade {
    CorrectionMade {
        agent,
        deed,
        item: Some(item),
        said: None,
        work: commit.text(&work[..work.floor_char_boundary(MAX_WORK_BYTES)]),
    }
}

async fn of_letter(context: &Context, id: &str, record: &Record, commit: &mut Commit) -> Result<()> {
    let log = &context.log;
    let Some(letter) = log.letter(id).await?.filter(|letter| letter.drafted.purpose == Purpose::Answer) else {
        return Ok(());
    };
    let Some(about) = letter.drafted.about else { return Ok(()) };
    let (opened, draft) = (log.item(&about.item).await?.opened, log.text(Some(letter.drafted.text)).await?);
    let (project, is_unedited) = (context.config.project_name(&opened.project), letter.text == letter.drafted.text);
    let (deed, work) = match &record.event {
        Event::LetterEdited(edited) => {
            (Deed::Edited, format!("Draft:\n{draft}\n\nAs edited:\n{}", log.text(Some(edited.text)).await?))
        }
        Event::LetterVetoed(_) => (Deed::Stopped, format!("Draft:\n{draft}")),
        Event::LetterSettled(LetterSettled { state: LetterState::Sent, .. }) if is_unedited => {
            commit.kept(project, Agent::Wren);
            return Ok(());
        }
        _ => return Ok(()),
    };
    let correction = correction(Agent::Wren, deed, about.item, &work, commit);
    commit.corrected(project, correction);
    Ok(())
}

/// Whose work it was, and what was wrong with it if anything. `item` is as it stood before the event.
fn judgements(item: &Item, event: &Event) -> Vec<(Agent, Option<Deed>)> {
    let stop = item.stopped.as_ref().map(|stopped| &stopped.stop);
    let is_ruled = item.ruling.is_some() && !item.approved && !item.declined;
    let recommends = item.finding(Member::Synthesizer).map(|verdict| *verdict == Finding::Verdict(Verdict::Fix));
    let is_closed = matches!(
        stop,
        Some(Stop::Noise | Stop::WorksAsIntended | Stop::Duplicate(_) | Stop::NeedsHuman(Concern::NotRecommended))
    );
    let panel = |agrees: bool| vec![(Agent::Panel, (!agrees).then_some(Deed::Overruled))];
    match event {
        Event::FixMerged(_) => item.cleared.iter().flat_map(|_| panel(true)).chain([(Agent::Fixer, None)]).collect(),
        Event::FixReverted(_) => vec![(Agent::Fixer, Some(Deed::Reverted))],
        Event::PullClosed(_) | Event::ItemDeclined(_) if item.declined => Vec::new(),
        Event::PullClosed(_) => vec![(Agent::Fixer, Some(Deed::Closed))],
        Event::ItemDeclined(_) if item.fix.commit.is_some() => vec![(Agent::Fixer, Some(Deed::Closed))],
        // Giving up on a fix that could not be made says nothing of the verdict.
        Event::ItemDeclined(_) if is_ruled && (item.cleared.is_none() || stop.is_none()) => {
            recommends.map(|fix| panel(!fix)).unwrap_or_default()
        }
        Event::ItemDeclined(_) => Vec::new(),
        _ if stop == Some(&Stop::Answered) => vec![(Agent::Wren, Some(Deed::Overruled))],
        _ if is_ruled && is_closed => panel(false),
        Event::ItemApproved(_) if is_ruled && item.cleared.is_none() => recommends.map(panel).unwrap_or_default(),
        _ => Vec::new(),
    }
}

async fn of_item(context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
    let (log, records) = (&context.log, context.log.stream(&record.stream).await?);
    let Some(item) = Item::from_records(records.iter().filter(|earlier| earlier.position < record.position)) else {
        return Ok(());
    };
    let project = context.config.project_name(&item.opened.project);
    for (agent, deed) in judgements(&item, &record.event) {
        let Some(deed) = deed else {
            commit.kept(project, agent);
            continue;
        };
        let mut work = format!("A person {}.", record.event.verdict().unwrap_or("did not keep the fix"));
        if let Some(patch) = item.fix.patch.as_ref().filter(|_| agent == Agent::Fixer) {
            work += &format!(" The patch:\n{}", log.value::<Patch>(&patch.patch).await?.text());
        } else if let Some(answer) = item.answers.last() {
            work += &format!(
                " The panel had said: {}. {}",
                answer.finding,
                log.value::<Reasoning>(&answer.reasoning).await?.text
            );
        }
        let said = if let Event::ItemDeclined(declined) = &record.event { declined.reason } else { None };
        let correction = CorrectionMade { said, ..correction(agent, deed, item.id.clone(), &work, commit) };
        commit.corrected(project, correction);
    }
    Ok(())
}
