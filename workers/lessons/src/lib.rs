//! From a correction to a lesson, and from a lesson to a guard. Only a person's acceptance makes a lesson count.

mod corrections;
mod distil;
mod graduation;
mod teaching;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_events::lesson::{LessonRetired, LessonState};
use roost_events::paper::{Genre, PaperDue};
use roost_events::system::{Round, RoundDue};
use roost_events::{Event, Record, Stream};
use roost_log::Commit;
use roost_stages::{Context, Routine};

pub use distil::PROMPTS;
pub use teaching::{Known, checked};

const FADES_AFTER: TimeDelta = TimeDelta::days(90);

pub struct Tutor;

#[async_trait::async_trait]
impl Routine for Tutor {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        match (&record.event, record.stream.project()) {
            (Event::PaperDue(PaperDue { genre: Genre::Lessons, project, .. }), _) => {
                fade(context, project, commit).await
            }
            (Event::RoundDue(RoundDue { round: Round::Landing(project) }), _) => {
                graduation::tend(context, project).await
            }
            (Event::LessonAccepted(_), Some(project)) => graduation::tend(context, project).await,
            _ => corrections::notice(context, record, commit).await,
        }
    }
}

async fn fade(context: &Context, project: &str, commit: &mut Commit) -> Result<()> {
    let (log, long_ago) = (&context.log, Utc::now() - FADES_AFTER);
    log.catch_up().await?;
    let (lessons, uses) = (log.lessons(project).await?, log.lesson_uses().await?);
    commit.expect(Stream::lessons(project), lessons.version);
    for lesson in lessons.all.iter().filter(|lesson| lesson.is_open() && lesson.since < long_ago) {
        if uses.get(&lesson.id.to_string()).is_none_or(|(_, last)| *last < long_ago.date_naive()) {
            commit.push(Stream::lessons(project), LessonRetired { lesson: lesson.id, why: LessonState::Faded });
        }
    }
    Ok(())
}
