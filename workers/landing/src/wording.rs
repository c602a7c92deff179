//! A pull request that a reviewer reads in a minute. Whatever a report or a model wrote stays text.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use roost_dossier::redact;
use roost_events::Money;
use roost_events::item::{Item, Member, Reasoning};
use roost_events::job::{Patch, Proof};
use roost_events::signal::{Place, Signal, Source};
use roost_policy::Banded;
use roost_proof::pattern;
use roost_stages::Context;

use crate::leaks::people_in;

const MAX_QUOTED_BYTES: usize = 3000;

/// A fence keeps Markdown from being read. A squash can copy a body into a commit, where there are no fences, so
/// mentions, references and links are also broken by an invisible space.
fn quoted(text: &str) -> String {
    let text = text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
        .replace(|letter: char| letter.is_control() && letter != '\n', " ");
    let text = pattern!(r"(?i)[@#!`]|:/|\bgh-").replace_all(text.trim(), "$0\u{200b}");
    format!("```text\n{text}\n```")
}

/// A witness outside the instance. It covers the proof, unless the keeper is far behind.
async fn checkpoint(context: &Context) -> Result<String> {
    let (head, started) = (context.log.head().await?, Instant::now());
    loop {
        match context.log.checkpoint().await? {
            (note, _) if note.is_empty() => return Ok(note),
            (note, size) if size >= head || started.elapsed() > Duration::from_secs(3) => {
                return Ok(format!(
                    "\n\nThe log's checkpoint, for `roost audit verify --checkpoint`:\n```text\n{note}```"
                ));
            }
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Its title and its body.
pub async fn pull_request(context: &Context, item: &Item, banded: &Banded) -> Result<(String, String)> {
    let (log, fix, id) = (&context.log, &item.fix, &item.id);
    let ((verified, _), proposed) = fix.proof.as_ref().zip(fix.patch.as_ref()).context("the item has no proven fix")?;
    let flags = fix.review.as_ref().map_or(&[][..], |review| &review.flags);
    let (proof, patch): (_, Patch) =
        (log.value::<Proof>(&verified.proof).await?.with_review(flags), log.value(&proposed.patch).await?);
    let signals = context.signals(item).await?;
    let people = people_in(&signals);
    let public = |text: &str| {
        quoted(&redact(&people.iter().fold(text.to_owned(), |text, name| text.replace(name, "(a reporter)"))))
    };

    // A mail's subject is a customer's words to the team.
    let is_public = [Source::Sentry, Source::Forge, Source::Qa].contains(&item.opened.source);
    let mut cause = Vec::from_iter(is_public.then_some(log.value::<Signal>(&item.opened.signal).await?.title));
    if let Some(answer) = item.answers.iter().find(|answer| answer.member == Member::Architect) {
        cause.push(log.value::<Reasoning>(&answer.reasoning).await?.text);
    }
    let own = context.config.project(&item.opened.project).and_then(|project| project.forge.as_ref());
    let mut issues: Vec<_> = signals
        .iter()
        .filter_map(|signal| match &signal.place {
            Some(Place::Issue { repository, number })
                if own.is_some_and(|own| own.repository.eq_ignore_ascii_case(repository)) =>
            {
                Some(format!(" Reported in #{number}."))
            }
            _ => None,
        })
        .collect();
    issues.sort();
    issues.dedup();

    log.catch_up().await?;
    let row = log.items_starting_with(&id.0).await?.pop().context("the read models lack the item")?;
    let change = format!(
        "{}\n\n{}",
        patch.paths().collect::<Vec<_>>().join("\n"),
        log.text(fix.review.as_ref().and_then(|review| review.reasoning)).await?
    );
    let panel: Vec<_> =
        item.answers.iter().map(|answer| format!("{}: {}", answer.member, answer.finding).replace('_', " ")).collect();
    let strictest = banded.paths.first().map(|path| format!(" ({})", path.why)).unwrap_or_default();
    let input = if item.is_trusted() { "only trusted text" } else { "text that anyone could have written" };
    let body = format!(
        "## Cause\nSignals: {}. Reporters: {}.{}\n{}\n## Fix\nLines changed outside tests: {}.\n{}\n## Proof\n{}\n\n\
         | | |\n| --- | --- |\n| Band | {}{strictest} |\n| Its fixer read | {input} |\n| Panel | {} |\n| Cost | {} |\n\n\
         Leave a review, or a comment that starts with `/roost`, to have it changed. The whole story: `roost why {id}`{}",
        row.signals,
        row.reporters.len(),
        issues.concat(),
        if cause.is_empty() { String::new() } else { public(&cause.join("\n\n")) },
        proposed.changed_lines,
        public(&change),
        quoted(&proof.findings().join("\n")),
        banded.band,
        if panel.is_empty() { "A person approved it first.".into() } else { panel.join("; ") },
        Money(row.cost),
        checkpoint(context).await?,
    );
    let title = log.text(fix.message).await?.lines().next().unwrap_or_default().chars().take(200).collect();
    Ok((title, body))
}
