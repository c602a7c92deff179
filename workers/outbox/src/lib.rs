//! Sends every mail, message and comment, at most once. What is for anyone outside the team is a draft first.

mod closing;
mod delivery;
mod notices;
mod route;
mod veto;

use anyhow::Result;
use roost_events::letter::{AddressSuppressed, LetterState, Purpose};
use roost_events::{Event, Record, Stream};
use roost_log::Commit;
use roost_stages::{Context, Routine};

pub use route::Route;

pub struct Outbox;

#[async_trait::async_trait]
impl Routine for Outbox {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        let (letter, item) = (record.stream.letter_id(), record.stream.item_id());
        match (&record.event, letter, item) {
            (Event::NoticeRaised(notice), ..) => notices::address(context, notice, record.position, commit),
            (Event::LetterDrafted(drafted), Some(id), _) if drafted.purpose == Purpose::Answer => {
                veto::announce_answer(context, id, commit).await?
            }
            (Event::LetterDrafted(_) | Event::LetterDue(_) | Event::LetterReleased(_), Some(id), _) => {
                delivery::deliver(context, id).await?
            }
            (Event::LetterBounced(bounced), Some(id), _) => suppress(context, id, bounced.is_complaint, commit).await?,
            (Event::FixDeployed(_) | Event::FixHeld(_), _, Some(item)) => {
                veto::void_overtaken(context, &item).await?;
                closing::tell_of_fix(context, &item, commit).await?;
            }
            (Event::ItemReplied(replied), _, Some(item)) => {
                closing::pass_on_reply(context, &item, replied.text, commit).await?
            }
            (Event::SignalReceived(_) | Event::ItemRegressed(_) | Event::FixReverted(_), _, Some(item)) => {
                veto::void_overtaken(context, &item).await?
            }
            _ => {}
        }
        Ok(())
    }
}

async fn suppress(context: &Context, id: &str, is_complaint: bool, commit: &mut Commit) -> Result<()> {
    let Some(letter) = context.log.letter(id).await?.filter(|letter| letter.state != LetterState::Draft) else {
        return Ok(());
    };
    if let Ok(Route::Mail { address, .. }) = Route::of(&context.log, &context.config, &letter.drafted.to).await?
        && !route::is_suppressed(&context.log, &address).await?
    {
        commit.push(Stream::address(&address), AddressSuppressed { on: true });
        let what = if is_complaint { "was reported as spam" } else { "bounced" };
        commit.notice(&format!(
            "Letter {id} {what}, so nothing more is sent to {address}. `roost unsuppress` takes that back."
        ));
    }
    Ok(())
}
