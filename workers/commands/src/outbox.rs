//! Drafts and their fates, and what a teammate can do with them.

use std::time::Duration;

use anyhow::Result;
use roost_events::letter::{
    AddressSuppressed, Letter, LetterEdited, LetterReleased, LetterState, LetterVetoed, Recipient,
};
use roost_events::signal::Signal;
use roost_events::{Event, ItemId, Position, Stream};
use roost_log::{Commit, Verdict};
use roost_outbox::Route;

use crate::wire::*;
use crate::{Answer, Call, invalid, missing, refused};

const ANSWERED_CHARS: usize = 500;
const LISTED: i64 = 500;
const NEED_A_LOOK: [LetterState; 7] = [
    LetterState::Draft,
    LetterState::Queued,
    LetterState::Sending,
    LetterState::Deferred,
    LetterState::Failed,
    LetterState::Unknown,
    LetterState::NotSent,
];

impl crate::Instance {
    /// Veto windows run only while this does, so that no draft goes because nobody could stop it.
    pub async fn count_uptime(&self) {
        let shortest = self.config.outbox.answer_window.min(self.config.outbox.fixed_window);
        let tick = (shortest / 8).clamp(Duration::from_millis(100), Duration::from_secs(5));
        loop {
            let _ = self.log.count_uptime(tick * 3).await;
            tokio::time::sleep(tick).await;
        }
    }
}

pub async fn list_letters(call: &Call, which: WhichLetters) -> Answer<Vec<LetterSummary>> {
    let closed = [LetterState::Sent, LetterState::Vetoed, LetterState::Void].into_iter().filter(|_| which.all);
    let ids = match &which.name {
        Some(name) => call.letters_named(name).await?,
        None => call.letters_in(&NEED_A_LOOK.into_iter().chain(closed).collect::<Vec<_>>()).await?,
    };
    Ok(call.summaries(&ids).await?)
}

pub async fn send(call: &Call, Which { id, seen }: Which) -> Answer<Vec<LetterSummary>> {
    call.change(&id, seen, |letter, _| (letter.state != LetterState::Queued).then(|| LetterReleased {}.into())).await
}

/// It is never refused for being late: stopping is the safe side.
pub async fn veto(call: &Call, Which { id, .. }: Which) -> Answer<Vec<LetterSummary>> {
    call.change(&id, None, |_, _| Some(LetterVetoed {}.into())).await
}

pub async fn edit(call: &Call, NewText { id, text, seen }: NewText) -> Answer<Vec<LetterSummary>> {
    if text.trim().is_empty() || call.letters_named(&id).await?.len() > 1 {
        return Err(invalid("give one letter's id, and a text that is not empty"));
    }
    call.change(&id, seen, |_, commit| Some(LetterEdited { text: commit.blob(text.trim()) }.into())).await
}

fn deed(event: &Event) -> Option<&'static str> {
    match event {
        Event::LetterEdited(_) => Some("edited it"),
        Event::LetterReleased(_) => Some("sent it"),
        Event::LetterVetoed(_) => Some("stopped it"),
        _ => None,
    }
}

pub async fn unsuppress(call: &Call, given: Address) -> Answer<Address> {
    let (address, mut commit) = (given.address.trim().to_lowercase(), call.commit());
    if call.log.version(&Stream::address(&address)).await? == 0 {
        return Err(refused("that address has never been suppressed"));
    }
    commit.push(Stream::address(&address), AddressSuppressed { on: false });
    call.log.append(commit).await?;
    Ok(Address { address })
}

impl Call {
    async fn letters_in(&self, states: &[LetterState]) -> Result<Vec<String>> {
        self.log.catch_up().await?;
        self.log.letters_in(states, LISTED).await
    }

    pub async fn letters_needing_a_look(&self) -> Result<usize> {
        Ok(self.letters_in(&NEED_A_LOOK).await?.len())
    }

    /// One letter, by the start of its id, or all of an item's.
    async fn letters_named(&self, name: &str) -> Answer<Vec<String>> {
        self.log.catch_up().await?;
        let name = name.trim().to_lowercase();
        let (letters, mut items) =
            (self.log.letters_starting_with(&name).await?, self.log.items_starting_with(&name).await?);
        match (letters.len() + items.len(), items.pop()) {
            (1, Some(item)) => Ok(self.log.letters_about(&ItemId(item.id)).await?),
            (1, None) => Ok(letters),
            (0, _) => Err(missing(format!("there is no letter or item {name}: `roost outbox` lists the letters"))),
            _ => Err(invalid(format!("several ids start with {name}: give more of it"))),
        }
    }

    /// The oldest of those that have not gone, whose windows end first.
    pub async fn waiting_letters(&self, most: usize) -> Result<Vec<LetterSummary>> {
        let ids = self.letters_in(&NEED_A_LOOK).await?;
        self.summaries(&ids[..ids.len().min(most)]).await
    }

    pub(crate) async fn summaries(&self, ids: &[String]) -> Result<Vec<LetterSummary>> {
        let (log, uptime, mut summaries) = (&self.log, self.log.uptime().await?, Vec::new());
        for id in ids {
            let Some(letter) = log.letter(id).await? else { continue };
            let mut answers = String::new();
            if let Recipient::WriterOf(position) = letter.drafted.to
                && let Event::SignalReceived(received) = log.record(position).await?.event
            {
                let Signal { title, body, .. } = log.value(&received.signal).await?;
                answers = if body.starts_with(&title) { body } else { format!("{title}\n{body}") }
                    .chars()
                    .take(ANSWERED_CHARS)
                    .collect();
            }
            summaries.push(LetterSummary {
                answers,
                to: Route::of(log, &self.config, &letter.drafted.to)
                    .await?
                    .map_or("nobody".into(), |route| route.to_string()),
                text: log.text(Some(letter.text)).await?,
                detail: log.text(letter.detail).await?,
                goes_in_seconds: letter.due_at_uptime.map(|due| (due - uptime).max(0)),
                item: letter.drafted.about.map(|about| about.item.0),
                purpose: letter.drafted.purpose,
                state: letter.state,
                id: letter.id,
            });
        }
        Ok(summaries)
    }

    /// By an item's id, only its drafts are touched: a letter whose fate is unknown is sent again only by its own.
    async fn change(
        &self,
        name: &str,
        seen: Option<Position>,
        decide: impl Fn(&Letter, &mut Commit) -> Option<Event>,
    ) -> Answer<Vec<LetterSummary>> {
        let (mut changed, mut why_not) = (Vec::new(), "it has no letters".to_owned());
        for id in self.letters_named(name).await? {
            let is_named = id.starts_with(&name.trim().to_lowercase());
            while let Some(letter) = self.log.letter(&id).await? {
                self.refuse_if_decided(
                    &id,
                    &self.log.stream(&Stream::letter(&id)).await?,
                    seen.filter(|_| is_named || letter.state == LetterState::Draft),
                    deed,
                )
                .await?;
                let mut commit = self.commit();
                let may_change = letter.state.is_open() && (is_named || letter.state == LetterState::Draft);
                let Some(event) = decide(&letter, &mut commit).filter(|_| may_change) else {
                    why_not = format!("letter {id} is {}", letter.state);
                    break;
                };
                commit.expect(Stream::letter(&id), letter.version);
                commit.push(Stream::letter(&id), event);
                if self.log.append(commit).await? != Verdict::Conflict {
                    changed.push(id);
                    break;
                }
            }
        }
        if changed.is_empty() { Err(refused(why_not)) } else { Ok(self.summaries(&changed).await?) }
    }
}
