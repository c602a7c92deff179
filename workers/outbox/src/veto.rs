//! Whether a draft may go by itself, and whether it still may go at all.

use std::time::Duration;

use anyhow::{Context as _, Result};
use humantime_serde::re::humantime::format_duration;
use roost_events::agent::{Agent, Autonomy};
use roost_events::item::State;
use roost_events::landing::Switch;
use roost_events::letter::{Announcement, Letter, LetterDrafted, LetterSettled, LetterState, Purpose, Recipient};
use roost_events::system::{Ask, NoticeRaised};
use roost_events::{ItemId, Stream};
use roost_log::{Commit, Verdict};
use roost_runtime::trace;
use roost_stages::Context;

use crate::Route;

/// Its veto window, or why a person must send it. The commit will hold only while the switches stay as they are.
pub async fn window(
    context: &Context,
    drafted: &LetterDrafted,
    route: &Route,
    commit: &mut Commit,
) -> Result<Result<Duration, &'static str>> {
    let (log, config) = (&context.log, &context.config);
    let about = drafted.about.as_ref().context("the draft is about no item")?;
    let (item, switches) = (log.item(&about.item).await?, log.switches().await?);
    commit.expect(Stream::switches(), switches.version());
    let project = config.project_name(&item.opened.project);
    let is_on = |switch| switches.is_on(project, switch);
    let wren_is_held =
        !is_on(Switch::Agent(Agent::Wren)) || switches.rung(project, Agent::Wren).0 == Autonomy::ProposalOnly;
    Ok(match route {
        _ if !is_on(Switch::Sending) => Err("sending is off (`roost resume sending`)"),
        _ if !is_on(Switch::Work) => Err("all work is paused"),
        _ if wren_is_held && drafted.purpose == Purpose::Answer => Err("Wren is paused, or may only propose"),
        _ if !about.is_checked => Err("it is not in English, so its promises could not be checked"),
        Route::Mail { is_invited: false, .. } => {
            Err("nothing shows that its recipient wrote to us, or wants an automatic answer")
        }
        _ if drafted.purpose == Purpose::Fixed => Ok(config.outbox.fixed_window),
        _ => Ok(config.outbox.answer_window),
    })
}

/// A line for the team about one draft, and what will start its window.
pub async fn describe(
    context: &Context,
    id: &str,
    drafted: &LetterDrafted,
    route: &Route,
    commit: &mut Commit,
) -> Result<(String, Option<Announcement>)> {
    Ok(match window(context, drafted, route, commit).await? {
        Ok(window) => {
            let window_seconds = u32::try_from(window.as_secs()).unwrap_or(u32::MAX);
            (
                format!("Letter {id}, to {route}, goes by itself in {}.", format_duration(window)),
                Some(Announcement { letter: id.into(), draft: drafted.text, window_seconds }),
            )
        }
        Err(why) => (format!("Letter {id}, to {route}, goes only if you send it, because {why}."), None),
    })
}

pub async fn announce_answer(context: &Context, id: &str, commit: &mut Commit) -> Result<()> {
    let log = &context.log;
    let Some(Letter { drafted, .. }) = log.letter(id).await?.filter(|letter| letter.state == LetterState::Draft) else {
        return Ok(());
    };
    let (Ok(route), Some(about)) = (Route::of(log, &context.config, &drafted.to).await?, &drafted.about) else {
        return Ok(());
    };
    let (line, announcement) = describe(context, id, &drafted, &route, commit).await?;
    let (text, briefing) = (log.text(Some(drafted.text)).await?, log.text(about.briefing).await?);
    let notice = format!(
        "{line}\n\n{text}\n\nTo act on it: `roost send {id}`, `roost edit {id} FILE` or `roost veto {id}`.\n\n{briefing}"
    );
    let notice = NoticeRaised {
        announces: Vec::from_iter(announcement),
        asks: Some(Ask::Drafts(id.into())),
        ..NoticeRaised::new(commit.blob(notice.trim()))
    };
    commit.push(Stream::notices(), notice);
    Ok(())
}

/// Why a draft no longer holds. If it does, the commit will hold only while that stays so.
pub async fn overtaken(
    context: &Context,
    drafted: &LetterDrafted,
    commit: &mut Commit,
) -> Result<Option<&'static str>> {
    let log = &context.log;
    let (Recipient::WriterOf(signal), Some(about), false) =
        (&drafted.to, &drafted.about, drafted.purpose.is_for_team())
    else {
        return Ok(None);
    };
    let thread = log.record(*signal).await?.stream;
    if log.version(&thread).await? != about.thread_length {
        return Ok(Some("there has been a newer message in its thread"));
    }
    commit.expect(thread, about.thread_length);
    if drafted.purpose == Purpose::Fixed {
        let state = log.chain_from(&about.item, commit).await?.pop().map(|item| item.state());
        return Ok((!matches!(state, Some(State::Live | State::Resolved)))
            .then_some("the fix is no longer live, or did not hold"));
    }
    Ok(None)
}

/// Sending checks again. This only keeps a stale draft from being shown as one to send.
pub async fn void_overtaken(context: &Context, item: &ItemId) -> Result<()> {
    let log = &context.log;
    log.catch_up().await?;
    for id in log.letters_about(item).await? {
        while let Some(letter) = log.letter(&id).await?.filter(|letter| letter.state == LetterState::Draft) {
            let mut commit = Commit::new(context.role, trace::current());
            let Some(why) = overtaken(context, &letter.drafted, &mut commit).await? else { break };
            let voided = LetterSettled { state: LetterState::Void, detail: commit.text(why), retry_at: None };
            commit.expect(Stream::letter(&id), letter.version);
            commit.push(Stream::letter(&id), voided);
            if log.append(commit).await? != Verdict::Conflict {
                break;
            }
        }
    }
    Ok(())
}
