//! Questions about the code.

use roost_events::question::QuestionAsked;
use roost_events::{Event, Stream};

use crate::wire::{NewQuestion, Nothing, Question};
use crate::{Answer, Call, invalid, refused, typed};

const LISTED: i64 = 10;

pub async fn ask(call: &Call, new: NewQuestion) -> Answer<Question> {
    let (project, text) =
        (call.config.project_named(new.project.as_deref()).map_err(invalid)?, typed("the question", &new.text, 4000)?);
    if !call.config.projects[project].has_code() {
        return Err(invalid(format!("the project {project} has no repository")));
    }
    let mut commit = call.commit();
    let asked = QuestionAsked { project: project.into(), text: commit.blob(text) };
    commit.push(Stream::questions(), asked);
    let roost_log::Verdict::Appended(id) = call.log.append(commit).await? else { return Err(refused("try again")) };
    let by = call.directory().await?.name_of(&call.caller.actor());
    Ok(Question { id, by, time: chrono::Utc::now(), text: text.into(), answer: None, doing: None })
}

/// Newest first.
pub async fn list_questions(call: &Call, _: Nothing) -> Answer<Vec<Question>> {
    let (log, directory, mut questions) = (&call.log, call.directory().await?, Vec::new());
    let progress = log.progress().await?;
    for record in log.latest(&Stream::questions(), LISTED).await? {
        let (Event::QuestionAsked(asked), stream) = (record.event, Stream::question(record.position)) else { continue };
        let answer = match log.last(&stream).await?.map(|last| last.event) {
            Some(Event::QuestionAnswered(answered)) => Some(log.value(&answered.analysis).await?),
            _ => None,
        };
        questions.push(Question {
            id: record.position,
            by: directory.name_of(&record.actor),
            time: record.time,
            text: log.text(Some(asked.text)).await?,
            doing: progress.iter().find(|(owner, _)| *owner == stream.0).map(|(_, doing)| doing.clone()),
            answer,
        });
    }
    Ok(questions)
}
