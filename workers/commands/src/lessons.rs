//! Corrections, and a person's word on lessons.

use roost_events::lesson::*;
use roost_events::{Event, ItemId, Stream};
use roost_lessons::{Known, checked};
use roost_log::{Commit, Verdict};

use crate::wire::{At, Id, LessonSummary, NewCorrection, NewLesson, OfProject};
use crate::{Answer, Call, invalid, missing, refused, typed};

pub async fn correct(call: &Call, new: NewCorrection) -> Answer<At> {
    let (config, mut commit) = (&call.config, call.commit());
    let item = match &new.item {
        Some(name) => Some(call.find(name).await?),
        None => None,
    };
    let project = match &item {
        Some(item) => config.project_name(&item.project),
        None => config.project_named(new.project.as_deref()).map_err(invalid)?,
    };
    let agent = config.agent_named(project, &new.agent).map_err(invalid)?;
    let (said, item) =
        (commit.text(typed("the correction", &new.text, 2000)?), item.as_ref().map(|item| ItemId(item.id.clone())));
    commit.corrected(project, CorrectionMade { agent, deed: Deed::Said, item, said, work: None });
    let Verdict::Appended(position) = call.log.append(commit).await? else { return Err(refused("try again")) };
    Ok(At { position })
}

/// Newest first.
pub async fn list_lessons(call: &Call, of: OfProject) -> Answer<Vec<LessonSummary>> {
    call.log.catch_up().await?;
    let (uses, mut summaries) = (call.log.lesson_uses().await?, Vec::new());
    for project in call.projects(of)? {
        for (lesson, teaching) in Known::read(&call.log, project).await?.iter().rev() {
            let (id, offered) = (lesson.id.to_string(), lesson.offered.as_ref());
            let (uses, last_used) = uses.get(&id).copied().unzip();
            summaries.push(LessonSummary {
                project: project.into(),
                agent: lesson.agent.to_string(),
                teaching: teaching.clone(),
                state: lesson.state,
                since: lesson.since,
                replaces: lesson.replaces.map(|outdated| outdated.to_string()),
                corrections: lesson.corrections.clone(),
                came_back: lesson.relapses(),
                uses: uses.unwrap_or(0),
                branch: offered.map(|offered| offered.branch.clone()),
                pull_request: offered.and_then(|offered| offered.pull),
                id,
                last_used,
            });
        }
    }
    Ok(summaries)
}

/// The same lesson again changes nothing, so a folder can be imported any number of times.
pub async fn teach(call: &Call, new: NewLesson) -> Answer<LessonSummary> {
    let project = call.config.project_named(new.project.as_deref()).map_err(invalid)?;
    let agent = call.config.agent_named(project, &new.agent).map_err(invalid)?;
    let teaching = checked(new.teaching).map_err(invalid)?;
    let given = new.id.as_deref().map(|id| u32::from_str_radix(id.trim(), 16).map(LessonId));
    let given = given.transpose().map_err(|_| invalid("a lesson's id is eight digits and letters from a to f"))?;
    loop {
        let (known, mut commit) = (Known::read(&call.log, project).await?, call.commit());
        let twin = known.twins(agent, &teaching.text).find(|twin| twin.is_open()).map(|twin| twin.id);
        let same = [given, twin].into_iter().find_map(|id| known.iter().find(|(lesson, _)| Some(lesson.id) == id));
        let (lesson, blob) =
            (same.map(|(same, _)| same.id).or(given).unwrap_or(LessonId(rand::random())), commit.value(&teaching));
        let mut events = vec![LessonAccepted { lesson, teaching: blob }.into()];
        match same {
            Some((same, _)) if same.agent != agent => {
                return Err(invalid(format!("lesson {lesson} is for the {}", same.agent)));
            }
            Some((same, words)) if same.state != LessonState::Proposed && *words == teaching => events.clear(),
            Some(_) => {}
            None => events.insert(
                0,
                LessonProposed { lesson, agent, teaching: blob, corrections: Vec::new(), replaces: None }.into(),
            ),
        }
        if let Some(taught) = call.change_lesson(project, &known.lessons, lesson, events, commit).await? {
            return Ok(taught);
        }
    }
}

pub async fn accept(call: &Call, Id { id }: Id) -> Answer<LessonSummary> {
    call.decide_lesson(&id, |lesson| {
        (lesson.state != LessonState::Active)
            .then(|| LessonAccepted { lesson: lesson.id, teaching: lesson.teaching }.into())
    })
    .await
}

pub async fn drop_lesson(call: &Call, Id { id }: Id) -> Answer<LessonSummary> {
    call.decide_lesson(&id, |lesson| {
        lesson.is_open().then(|| LessonRetired { lesson: lesson.id, why: LessonState::Dropped }.into())
    })
    .await
}

impl Call {
    /// `id` may follow its project's name and a colon, for a lesson that has been imported into several.
    async fn decide_lesson(&self, id: &str, decision: impl Fn(&Lesson) -> Option<Event>) -> Answer<LessonSummary> {
        let (project, id) = id.rsplit_once(':').map_or((None, id), |(project, id)| (Some(project.into()), id));
        let mut found = list_lessons(self, OfProject { project }).await?;
        found.retain(|lesson| lesson.id == id.trim());
        let none = || missing(format!("there is no lesson {id}: `roost lessons` lists them"));
        let project = match &found[..] {
            [] => return Err(none()),
            [only] => &only.project,
            [first, ..] => {
                return Err(invalid(format!("several projects have it: name one, as in {}:{id}", first.project)));
            }
        };
        loop {
            let lessons = self.log.lessons(project).await?;
            let lesson = lessons.named(id).ok_or_else(none)?;
            let event = decision(lesson).ok_or_else(|| refused(format!("lesson {id} is {} already", lesson.state)))?;
            if let Some(changed) = self.change_lesson(project, &lessons, lesson.id, vec![event], self.commit()).await? {
                return Ok(changed);
            }
        }
    }

    /// `None` if the lessons have changed meanwhile.
    async fn change_lesson(
        &self,
        project: &str,
        lessons: &Lessons,
        id: LessonId,
        events: Vec<Event>,
        mut commit: Commit,
    ) -> Answer<Option<LessonSummary>> {
        if !events.is_empty() {
            commit.expect(Stream::lessons(project), lessons.version);
            events.into_iter().for_each(|event| commit.push(Stream::lessons(project), event));
            if self.log.append(commit).await? == Verdict::Conflict {
                return Ok(None);
            }
        }
        let all = list_lessons(self, OfProject { project: Some(project.into()) }).await?;
        Ok(all.into_iter().find(|lesson| lesson.id == id.to_string()))
    }
}
