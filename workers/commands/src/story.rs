//! An item's history in plain words, from the log alone.

use anyhow::{Context, Result};
use roost_events::item::*;
use roost_events::job::*;
use roost_events::landing::{Obstacle, Switch};
use roost_events::lesson::Teaching;
use roost_events::signal::{Author, Signal, SignalReceived, Source};
use roost_events::support::ReplyWritten;
use roost_events::{Event, ItemId, Position, Record};
use roost_log::Log;

use crate::case_file::Texts;
use crate::wire::{self, ItemStory, ItemSummary, Line};
use crate::{Call, landing_story};
use roost_brief::Brief;

const SIGNALS_SHOWN: usize = 10;

pub async fn tell(call: &Call, mut summary: ItemSummary, after: Position) -> Result<ItemStory> {
    let (log, directory) = (&call.log, call.directory().await?);
    let records = log.history(&ItemId(summary.id.clone())).await?;
    let item = Item::from_records(records.iter().filter(|record| record.stream.item_id().is_some()))
        .context("the item has no events")?;
    // The log may have moved on since the read model was read, and the story must agree with its ending.
    if !(summary.state == State::Waiting && item.state().is_active()) {
        let held = item.landing.held.as_ref().filter(|_| !item.declined).map(|held| held.reason.to_string());
        (summary.state, summary.waits_for, summary.waits_until) = (item.state(), held, None);
        summary.pull_request = item.landing.pull().map(|pull| pull as i64);
    }

    let (mut story, mut last_taught) = (Vec::new(), None);
    for record in records.iter().filter(|record| record.position > after) {
        // A panel's members are all given the same.
        if let Event::JobPrepared(JobPrepared { lessons, .. }) = &record.event
            && !lessons.is_empty()
            && last_taught.replace(lessons) != Some(lessons)
        {
            let (text, detail) = (
                format!("{} was given the team's lessons.", job_name(&records, record)),
                lessons_in(log, record).await?.join("\n"),
            );
            story.push(Line { position: record.position, time: record.time, text, detail, has_transcript: false });
        }
        if let Some((text, detail)) =
            describe(&Texts::Log(log), &item, record, &job_name(&records, record), &directory.name_of(&record.actor))
                .await?
        {
            let has_transcript = matches!(record.event, Event::AttemptEnded(AttemptEnded { transcript: Some(_), .. }));
            story.push(Line {
                position: record.position,
                time: record.time,
                text,
                detail: detail.trim().into(),
                has_transcript,
            });
        }
    }
    // A wait is told once, however often it is looked at again.
    story.dedup_by(|later, earlier| later.text == earlier.text && later.text.contains(" waited for "));

    let positions: Vec<_> = records.iter().map(|record| record.position).collect();
    let doing = log.open_work(&positions).await?.into_iter().filter_map(|work| match work.error {
        error if work.parked => Some(format!("parked until `roost retry`: {}", error.unwrap_or_default())),
        Some(error) => Some(format!("retrying after an error: {error}")),
        None => work.doing.filter(|doing| !doing.is_empty()),
    });
    Ok(ItemStory {
        summary: standing(log, &item, &summary).await?,
        branch: item.fix.commit.as_ref().map(|_| item.branch()),
        proof: proof(log, &item).await?,
        doing: doing.collect(),
        letters: Vec::new(),
        latest_signals: if after == 0 { signals(log, &item).await? } else { Vec::new() },
        brief: Brief::of(log, &item).await?,
        panel: if after == 0 { opinions(log, &item, &records).await? } else { Vec::new() },
        seen: positions.last().copied().unwrap_or_default(),
        commit: item.fix.commit.clone(),
        program: item.program.clone(),
        item: summary,
        story,
    })
}

async fn lessons_in(log: &Log, record: &Record) -> Result<Vec<String>> {
    let Event::JobPrepared(prepared) = &record.event else { return Ok(Vec::new()) };
    let mut lessons = Vec::new();
    for used in &prepared.lessons {
        lessons.push(format!("lesson {}: {}", used.lesson, log.value::<Teaching>(&used.teaching).await?.text));
    }
    Ok(lessons)
}

async fn opinions(log: &Log, item: &Item, records: &[Record]) -> Result<Vec<wire::Opinion>> {
    let mut opinions = Vec::new();
    for answer in Member::ALL.iter().filter_map(|member| item.answers.iter().find(|answer| answer.member == *member)) {
        let Reasoning { text, mut sources } = log.value(&answer.reasoning).await?;
        let is_its_attempt = |record: &&Record| {
            record.stream.job_id() == Some(answer.job) && matches!(record.event, Event::JobPrepared(_))
        };
        if let Some(attempt) = records.iter().rfind(is_its_attempt) {
            sources.splice(..0, lessons_in(log, attempt).await?);
        }
        opinions.push(wire::Opinion {
            member: answer.member,
            finding: answer.finding.to_string(),
            reasoning: text,
            sources,
        });
    }
    Ok(opinions)
}

async fn signals(log: &Log, item: &Item) -> Result<Vec<wire::SignalSummary>> {
    let (records, mut shown) = (log.signals_of(&item.id, SIGNALS_SHOWN as i64).await?, Vec::new());
    for Record { position, time, event, .. } in &records[records.len().saturating_sub(SIGNALS_SHOWN)..] {
        if let &Event::SignalReceived(SignalReceived { source, author, signal, is_answer, .. }) = event {
            let Signal { title, body, reporter, attachments, exceptions, .. } = log.value(&signal).await?;
            let body = body[..body.floor_char_boundary(2000)].into();
            shown.push(wire::SignalSummary {
                position: *position,
                time: *time,
                source,
                author,
                is_answer,
                reporter,
                title,
                body,
                attachments,
                exceptions,
            });
        }
    }
    Ok(shown)
}

async fn proof(log: &Log, item: &Item) -> Result<Option<wire::Proof>> {
    let Fix { base: Some(base), proof: Some((verified, _)), review: Some(review), commit: Some(commit), .. } =
        &item.fix
    else {
        return Ok(None);
    };
    let proof = log.value::<Proof>(&verified.proof).await?.with_review(&review.flags);
    Ok(Some(wire::Proof::new(proof, base.commit.clone(), commit.clone())))
}

async fn standing(log: &Log, item: &Item, summary: &ItemSummary) -> Result<String> {
    if let Some(standing) = landing_story::standing(log, item).await? {
        return Ok(standing);
    }
    let id = &item.id;
    Ok(match (&summary.waits_for, &item.stopped) {
        (Some(what), _) => format!("Waiting for {what}."),
        _ if item.declined => format!("Declined. `roost approve {id}` takes that back."),
        (_, Some(ItemStopped { stop: Stop::EnvironmentBroken, detail })) => {
            log.text(*detail).await?.lines().next().unwrap_or_default().into()
        }
        (_, Some(ItemStopped { stop: Stop::NeedsHuman(concern), .. })) => {
            format!("Needs a person, because {concern}. Run `roost approve {id}` or `roost decline {id}`.")
        }
        (_, Some(ItemStopped { stop: stop @ Stop::Duplicate(_), .. })) => {
            format!("{} `roost split {id}` takes that back.", stop_text(stop))
        }
        (_, Some(ItemStopped { stop: stop @ Stop::Incident(first), .. })) => {
            format!(
                "{} Send it to the panel with `roost reopen {id}`, or all with `roost reopen --incident {first}`.",
                stop_text(stop)
            )
        }
        (_, Some(ItemStopped { stop: stop @ Stop::WithWren, .. })) => stop_text(stop),
        (_, Some(stopped)) => {
            format!("{} To have it fixed anyway, run `roost approve {id}`.", stop_text(&stopped.stop))
        }
        _ if summary.state == State::Fixed => match &item.fix.proof {
            Some((FixVerified { proven: false, .. }, _)) => {
                format!("Changed, but unproven, on branch {}.", item.branch())
            }
            _ => format!("Fixed and proven, on branch {}.", item.branch()),
        },
        _ if summary.state == State::Fixing => "Being fixed.".into(),
        _ => "With the panel.".into(),
    })
}

pub fn waits_for(wait: Wait) -> String {
    match wait {
        Wait::Model => "a model: set ROOST_MODEL, or add one to roost.toml, and restart".into(),
        Wait::Repository => "a repository: set `repository` for its project in roost.toml, and restart".into(),
        Wait::Schedule(name) => format!("the {name}'s next slot, or `roost trigger {name}`"),
        Wait::Pull(number) => Obstacle::Competing(number).to_string(),
        Wait::Switch(Switch::Work) => Obstacle::Paused.to_string(),
        Wait::Switch(switch) => format!("`roost resume {switch}`: `roost status` says why it is paused"),
        Wait::Room { counter: Counter::OpenPulls(_), .. } => Obstacle::TooManyOpen.to_string(),
        Wait::Forge => "the forge, which cannot be reached or refuses the token: see `roost status`".into(),
        Wait::Room { counter: Counter::SpendOn(source, _) | Counter::FixesFor(source, _), .. } => {
            format!("tomorrow, as {source} has used its part of the day's limits (spend.source_share)")
        }
        Wait::Room { counter: Counter::Sorting(source), .. } => format!("its turn among the new items from {source}"),
        Wait::Provider(Pause::RateLimited { .. }) => "the model's rate limit to pass".into(),
        Wait::Provider(_) => "the model to come back".into(),
        Wait::Room { counter: Counter::Spend(_), .. } => "room under the daily spend cap (spend.day)".into(),
        Wait::Room { counter: Counter::AgentJobs(agent, ..) | Counter::AgentSpend(agent, ..), .. } => {
            format!("room under the daily cap of {agent} (caps.{agent})")
        }
        Wait::Room { counter: Counter::KeySpend(..), .. } => {
            "room under the daily cap of one of its model's keys".into()
        }
        Wait::Room { counter: Counter::FixesStarted(_), .. } => "tomorrow's fixes (fixer.per_day)".into(),
        Wait::Room { counter: Counter::FixersRunning, .. } => "a free fixer (fixer.at_once)".into(),
        Wait::Room { counter: Counter::FixersInFile(_), .. } => "another fix in the same file".into(),
        Wait::Room { .. } => "room under a limit".into(),
    }
}

fn stop_text(stop: &Stop) -> String {
    match stop {
        Stop::Noise => "Closed as noise.".into(),
        Stop::Duplicate(other) => format!("Merged into {other}, as a duplicate."),
        Stop::Incident(first) => format!("Held as part of incident {first}."),
        Stop::WithWren => "With Wren.".into(),
        Stop::Answered => "Closed: Wren found no bug.".into(),
        Stop::WorksAsIntended => "Closed: it works as intended.".into(),
        Stop::AlreadyFixed => "Closed: it is already fixed, as a test of the report passes on the base.".into(),
        Stop::EnvironmentBroken => "Stopped: the project's environment is broken.".into(),
        Stop::NeedsHuman(concern) => format!("Sent to a person, because {concern}."),
    }
}

pub(crate) fn job_name(records: &[Record], record: &Record) -> String {
    let request = record.stream.job_id().and_then(|job| records.iter().find(|other| other.position == job.0));
    match request.map(|request| &request.event) {
        Some(Event::JobRequested(JobRequested { task, .. })) => match task {
            Task::Panel(member) => format!("The panel's {} job", member.title()),
            Task::CheckBase | Task::CheckEnvironment => "The check of the base".into(),
            Task::ProposeEnvironment => "The set-up agent".into(),
            Task::Fix => "The fixer".into(),
            Task::Prove => "The proof".into(),
            Task::Review => "The reviewer".into(),
            Task::Wren(_) => "Wren".into(),
            Task::Analyse => "The analyst".into(),
            Task::Canary => "The canary".into(),
            Task::Write(genre) | Task::Criticise(genre) => format!("The {genre}"),
        },
        _ => String::new(),
    }
}

/// A sentence and its detail, or nothing for an event that is only machinery.
pub(crate) async fn describe(
    log: &Texts<'_>,
    item: &Item,
    record: &Record,
    job: &str,
    who: &str,
) -> Result<Option<(String, String)>> {
    let plain = |text: String| (text, String::new());
    Ok(Some(match &record.event {
        Event::ItemOpened(opened) => plain(match (opened.source, opened.author) {
            (Source::Sentry, _) => "Sentry reported it.".into(),
            (Source::Qa, _) => "A test run reported it.".into(),
            (Source::Mail | Source::Slack | Source::Forge | Source::Feedback, author) => {
                let who =
                    if author == Author::Anyone { "Anyone could have written it" } else { "Its author is trusted" };
                format!("It came in by {}. {who}.", opened.source)
            }
            (_, Author::Owner) => format!("{who} filed it as a {}.", opened.kind),
            (_, Author::TrustedReporter) => format!("A trusted reporter filed it as a {}.", opened.kind),
            (_, Author::Anyone) => format!("Someone outside the team filed it as a {}.", opened.kind),
        }),
        Event::FixOrdered(_) => plain(format!("{who} asked for a fix, which approves it.")),
        Event::ItemMerged(ItemMerged { into, same_crash: true }) => {
            plain(format!("It is the same crash as {into}, and was merged into it."))
        }
        Event::ItemMerged(merged) => plain(format!("{who} merged it into {}.", merged.into)),
        Event::ItemHeld(ItemHeld::Spam) => plain("The mail server marked it as spam, so no model reads it.".into()),
        Event::ItemHeld(ItemHeld::Incident(first)) => plain(stop_text(&Stop::Incident(first.clone()))),
        Event::MailSorted(sorted) => plain(format!("Wren sorted a mail into the {} lane.", sorted.lane)),
        Event::MailInvestigated(found) => {
            (format!("Wren found that it is {}.", found.conclusion), log.text(Some(found.findings)).await?)
        }
        Event::ReplyWritten(ReplyWritten { faults: faults @ Some(_), .. }) => {
            ("A reply of Wren's was refused.".into(), log.text(*faults).await?)
        }
        Event::ItemSorted(ItemSorted { sorting: Sorting::Requested }) => {
            plain("A teammate asked for a fix by mail, which approves it.".into())
        }
        Event::ItemReopened(_) => plain(format!("{who} sent it to the panel.")),
        Event::FixRequested(FixRequested { instructions, is_follow_up }) => {
            let deed = if *is_follow_up { "followed up on its pull request" } else { "sent it to the coding agent" };
            (format!("{who} {deed}."), log.text(*instructions).await?)
        }
        Event::ItemReplied(replied) => (format!("{who} wrote to its reporters."), log.text(Some(replied.text)).await?),
        Event::ItemAssigned(ItemAssigned { program }) => {
            plain(format!("{who} {} program.", if program.is_some() { "put it in a" } else { "took it out of its" }))
        }
        Event::CommitApproved(approved) => plain(format!("{who} approved commit {:.10}.", approved.commit)),
        Event::ItemRegressed(regressed) => {
            ("The problem came back after its fix.".into(), log.value::<Signal>(&regressed.signal).await?.title)
        }
        Event::ItemApproved(_) => plain(format!("{who} approved it.")),
        Event::ItemDeclined(declined) => (format!("{who} declined it."), log.text(declined.reason).await?),
        Event::ItemCleared(ItemCleared { lane, max_changed_lines }) => {
            plain(format!("Policy approved it in the {lane} lane, for a fix of at most {max_changed_lines} lines."))
        }
        // The last try has just been told, with this detail.
        Event::ItemStopped(ItemStopped { stop: stop @ Stop::NeedsHuman(Concern::TriesFailed), .. }) => {
            plain(stop_text(stop))
        }
        Event::ItemStopped(stopped) => (stop_text(&stopped.stop), log.text(stopped.detail).await?),
        Event::PanelAnswered(answer) => {
            let reasoning: Reasoning = log.value(&answer.reasoning).await?;
            (format!("Panel, {}: {}.", answer.member.title(), answer.finding), reasoning.text)
        }
        Event::PanelMissed(missed) => {
            plain(format!("Panel, {}: no answer, because {}.", missed.member.title(), missed.failure))
        }
        Event::PanelRuled(PanelRuled { spread: Some(spread), rules, .. }) => {
            plain(format!("The scores are {spread} apart. From {} on, a person decides.", rules.spread))
        }
        Event::BaseChecked(base) => plain(format!("The tests run on the base, {:.10}.", base.commit)),
        Event::EnvironmentFailed(failed) => (
            "The base cannot be tested, so the set-up agent looks for an environment.".into(),
            log.text(Some(failed.detail)).await?,
        ),
        Event::EnvironmentProposed(proposed) => {
            ("The set-up agent proposes this for .roost/policy.toml.".into(), log.text(Some(proposed.policy)).await?)
        }
        Event::PatchProposed(proposed) => {
            let files = log.value::<Patch>(&proposed.patch).await?.paths().collect::<Vec<_>>().join(", ");
            let input = if proposed.trusted { " It read only trusted text." } else { "" };
            plain(format!("The fixer changed {files}: {} lines outside tests.{input}", proposed.changed_lines))
        }
        Event::TryFailed(failed) => (format!("The try failed: {}.", failed.flaw), log.text(Some(failed.detail)).await?),
        Event::FixVerified(verified) => {
            let text = if verified.proven { "Proven." } else { "Unproven, as was allowed." };
            (text.into(), log.value::<Proof>(&verified.proof).await?.findings().join("\n"))
        }
        Event::FixReviewed(FixReviewed { flags, reasoning, .. }) => {
            let flags = flags.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and ");
            (
                if flags.is_empty() { "The reviewer has no objection.".into() } else { format!("Flag: {flags}.") },
                log.text(*reasoning).await?,
            )
        }
        Event::BaseMoved(moved) => {
            plain(format!("The base has moved to {:.10}, so the patch is proven again.", moved.to))
        }
        Event::JobPrepared(JobPrepared { rung: Some(Rung { mode, stepped_up }), .. }) => plain(match stepped_up {
            Some(reason) => format!("The fixer stepped up to {mode} mode, because {reason}."),
            None => format!("The fixer started in {mode} mode."),
        }),
        Event::BranchWritten(written) => {
            plain(format!("Wrote commit {:.10} to branch {}.", written.commit, item.branch()))
        }
        Event::JobWaiting(waiting) => plain(format!("{job} waited for {}.", waits_for(waiting.reason))),
        Event::AttemptEnded(ended) => match attempt_text(ended, job) {
            Some(text) => (text, log.text(ended.detail).await?),
            None => return Ok(None),
        },
        other => return landing_story::describe(log, other).await,
    }))
}

fn attempt_text(ended: &AttemptEnded, job: &str) -> Option<String> {
    let fallbacks = ended.fallbacks.iter().map(|Fallback { from, to, status }| {
        format!(
            "fell back from {from} to {to}{}",
            status.map(|status| format!(" after HTTP {status}")).unwrap_or_default()
        )
    });
    let uses = ended.models.iter().map(|ModelUse { model, tokens, cost, .. }| {
        format!(
            "used {model} ({} tokens in, {} of them cached, {} out, {cost})",
            tokens.prompt(),
            tokens.cache_read,
            tokens.output
        )
    });
    let ending = match ended.outcome {
        Outcome::Done => None,
        Outcome::Failed(failure) => Some(format!("stopped because {failure}")),
        Outcome::Paused(Pause::RateLimited { .. }) => Some("met a rate limit".into()),
        Outcome::Paused(Pause::ModelUnavailable) => Some("could not reach the model".into()),
        Outcome::Paused(Pause::Interrupted) => Some("was interrupted".into()),
        Outcome::Paused(Pause::Lost) => {
            Some(format!("lost its worker, and was charged its whole reservation, {}", ended.used.spend))
        }
    };
    let clauses: Vec<_> = fallbacks.chain(uses).chain(ending).collect();
    (!clauses.is_empty()).then(|| format!("{job} {}.", clauses.join(" and ")))
}
