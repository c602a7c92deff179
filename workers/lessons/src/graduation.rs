//! A lesson with a pattern is offered as a guard, and retires once the project's policy has it.

use anyhow::Result;
use roost_config::{POLICY_PATH, Policy};
use roost_events::agent::{Agent, Autonomy};
use roost_events::lesson::{GuardOffered, GuardRule, Lesson, LessonRetired, LessonState};
use roost_events::paper::Offered;
use roost_events::{Event, Stream};
use roost_git::Revision;
use roost_log::Commit;
use roost_policy::{BASELINE_PATH, Baseline, Guards};
use roost_stages::{Age, Context, Offer};
use serde_json::json;

use crate::Known;

pub async fn tend(context: &Context, project: &str) -> Result<()> {
    let has_code = context.config.project(project).is_some_and(|project| project.has_code());
    let known = Known::read(&context.log, project).await?;
    for (lesson, teaching) in known.iter().filter(|(lesson, _)| has_code && lesson.state == LessonState::Active) {
        if let Some(guard) = &teaching.guard {
            context
                .tend(
                    &format!("the guard of lesson {}", lesson.id),
                    advance(context, project, lesson, guard, &teaching.text),
                )
                .await?;
        }
    }
    Ok(())
}

async fn advance(context: &Context, project: &str, lesson: &Lesson, guard: &GuardRule, text: &str) -> Result<()> {
    let (log, name) = (&context.log, lesson.guard_name());
    let (tip, switches) = (context.tip(project, Age::Recent).await?, log.switches().await?);
    let may_offer = switches.holding(project, Agent::Tutor).is_none()
        && switches.rung(project, Agent::Tutor).0 > Autonomy::ProposalOnly;
    let policy = Policy::parse(tip.text_to_edit(POLICY_PATH).await?.as_bytes())?;
    let event: Event = if policy.guards.iter().any(|guard| guard.name == name) {
        LessonRetired { lesson: lesson.id, why: LessonState::Graduated }.into()
    } else if lesson.offered.is_none() && may_offer {
        GuardOffered { lesson: lesson.id, offered: offer(context, project, lesson, guard, text).await? }.into()
    } else {
        return Ok(());
    };
    let mut commit = Commit::new(context.role, String::new()).keyed(format!("{}/{project}/{name}", event.kind().0));
    commit.push(Stream::lessons(project), event);
    log.append(commit).await.map(drop)
}

async fn offer(context: &Context, project: &str, lesson: &Lesson, guard: &GuardRule, text: &str) -> Result<Offered> {
    let (name, tip) = (lesson.guard_name(), context.tip(project, Age::Now).await?);
    let (branch, mut files) = (format!("roost/{name}"), Vec::new());
    if tip.repository.branch(&branch).await.is_none() {
        let table = toml::to_string(
            &json!({ "guard": [{ "name": name, "pattern": guard.pattern, "paths": guard.paths, "message": text }] }),
        )?;
        files.push(appended(&tip, POLICY_PATH, &format!("\n{table}")).await?);
        // What the code does wrong already goes in the baseline, or the guard would fail every change.
        let guarded = tip.repository.revision(&tip.commit_files(&files, "", lesson.since).await?).await?;
        let mut found = Guards::at(&guarded).await?.scan(&guarded, |_| true).await?;
        found.retain(|finding| finding.rule == name);
        if !found.is_empty() {
            files.push(appended(&tip, BASELINE_PATH, &Baseline::of(&found).rows()).await?);
        }
    }
    let body = format!(
        "A person has accepted lesson {}, and a pattern can enforce it: its `message` is the lesson. Once this is merged, the guard \
         applies to every fix, and the lesson retires. Nightroost will not merge it.",
        lesson.id
    );
    context
        .offer(
            project,
            Offer { branch, on: &tip, files, title: format!("chore: add the guard {name}"), body, time: lesson.since },
        )
        .await
}

async fn appended(tip: &Revision, path: &str, lines: &str) -> Result<(String, String)> {
    let text = tip.text_to_edit(path).await?;
    let lines = if text.is_empty() {
        lines.trim_start().into()
    } else if text.ends_with('\n') {
        lines.into()
    } else {
        format!("\n{lines}")
    };
    let lines = if text.contains("\r\n") { lines.replace('\n', "\r\n") } else { lines };
    Ok((path.into(), text + &lines))
}
