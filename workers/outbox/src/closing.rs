//! Each of an item's reporters is told once, where they reported it: that its fix is live, or what a person has decided.

use std::collections::BTreeSet;

use anyhow::Result;
use roost_events::item::{Item, State};
use roost_events::letter::{About, LetterDrafted, LetterState, Purpose, Recipient};
use roost_events::system::{Ask, NoticeRaised};
use roost_events::{BlobRef, ItemId, Stream};
use roost_log::Commit;
use roost_stages::Context;

use crate::{Route, veto};

const TEXT: &str = "The problem that you reported has been fixed, and the fix is live. Thank you for telling us.\n\n\
    If you still see it, please answer here.";
const LISTED: usize = 20;

/// Called when the fix goes live, and again when it has held, for those whose letter was overtaken meanwhile.
pub async fn tell_of_fix(context: &Context, id: &ItemId, commit: &mut Commit) -> Result<()> {
    let item = context.log.item(id).await?;
    if !matches!(item.state(), State::Live | State::Resolved) {
        return Ok(());
    }
    let (cause, heading) = (format!("fixed {id} {}", item.earlier_fixes), format!("The fix for {id} is live."));
    tell(context, &item, Telling { purpose: Purpose::Fixed, text: TEXT, cause, heading }, commit).await
}

pub async fn pass_on_reply(context: &Context, id: &ItemId, text: BlobRef, commit: &mut Commit) -> Result<()> {
    context.log.catch_up().await?;
    let (item, cause) = (context.log.item(id).await?, format!("reply {:?}", text.id));
    let text = &context.log.text(Some(text)).await?;
    let heading = format!("A teammate has written to the reporters of {id}:\n\n{text}\n");
    tell(context, &item, Telling { purpose: Purpose::Reply, text, cause, heading }, commit).await
}

struct Telling<'a> {
    purpose: Purpose,
    text: &'a str,
    /// The same cause gives each reporter one letter.
    cause: String,
    /// For the team.
    heading: String,
}

async fn tell(context: &Context, item: &Item, telling: Telling<'_>, commit: &mut Commit) -> Result<()> {
    let (log, config, id, Telling { purpose, text, cause, heading }) =
        (&context.log, &context.config, &item.id, telling);
    let signature = config.project(&item.opened.project).map_or("", |project| &project.support.signature);
    let (mut places, mut lines, mut announces) = (BTreeSet::new(), Vec::new(), Vec::new());
    for signal in log.first_signals(id).await? {
        let to = Recipient::WriterOf(signal);
        // All who wrote in one thread or on one issue read one answer.
        let Some(route) = Route::of(log, config, &to).await?.ok().filter(|route| places.insert(route.to_string()))
        else {
            continue;
        };
        let stream = Stream::letter_for(&format!("{cause} {route}"));
        let letter = stream.letter_id().unwrap_or_default().to_owned();
        let earlier = log.letter(&letter).await?;
        if earlier.as_ref().is_some_and(|earlier| earlier.state != LetterState::Void) {
            continue;
        }
        let thread_length = log.version(&log.record(signal).await?.stream).await?;
        let about = Some(About { item: id.clone(), thread_length, is_checked: true, briefing: None });
        let drafted = LetterDrafted {
            about,
            ..LetterDrafted::new(to, purpose, commit.blob(format!("{text}\n\n{signature}").trim()))
        };
        let (line, announcement) = veto::describe(context, &letter, &drafted, &route, commit).await?;
        lines.push(line);
        announces.extend(announcement);
        commit.expect(stream.clone(), earlier.map_or(0, |earlier| earlier.version));
        commit.push(stream, drafted);
    }
    if !lines.is_empty() {
        let (count, listed) = (lines.len(), lines[..lines.len().min(LISTED)].join("\n"));
        let text = format!(
            "{heading} Letters that say so: {count}.\n\n{listed}\n\n`roost outbox` lists them, and `roost veto {id}` stops them all."
        );
        let notice =
            NoticeRaised { announces, asks: Some(Ask::Drafts(id.0.clone())), ..NoticeRaised::new(commit.blob(text)) };
        commit.push(Stream::notices(), notice);
    }
    Ok(())
}
