//! People's corrections, and the lessons that are drawn from them.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::agent::Agent;
use crate::paper::Offered;
use crate::{BlobRef, Event, ItemId, Position, Record, Time};

/// It is named by its position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CorrectionMade {
    pub agent: Agent,
    pub deed: Deed,
    pub item: Option<ItemId>,
    /// The teammate's own words.
    pub said: Option<BlobRef>,
    /// The work that was corrected. Anyone could have written parts of it.
    pub work: Option<BlobRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    #[strum(to_string = "a person corrected it")]
    Said,
    #[strum(to_string = "its verdict was overruled")]
    Overruled,
    #[strum(to_string = "its draft was edited")]
    Edited,
    #[strum(to_string = "its draft was stopped")]
    Stopped,
    #[strum(to_string = "its pull request was closed")]
    Closed,
    #[strum(to_string = "its fix was reverted")]
    Reverted,
}

/// Random, so that it can be carried to another instance in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LessonId(pub u32);

impl std::fmt::Display for LessonId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Teaching {
    pub text: String,
    /// It is for a job whose dossier has one of these words. For every job, when empty.
    #[serde(default)]
    pub when: Vec<String>,
    pub guard: Option<GuardRule>,
}

/// What a repository's files may not hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardRule {
    pub pattern: String,
    #[serde(default)]
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonProposed {
    pub lesson: LessonId,
    pub agent: Agent,
    /// A [`Teaching`].
    pub teaching: BlobRef,
    pub corrections: Vec<Position>,
    pub replaces: Option<LessonId>,
}

/// With the words that the person saw. Only `web` may append this, so no model and no outsider teaches anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonAccepted {
    pub lesson: LessonId,
    pub teaching: BlobRef,
}

/// Further corrections say what it says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonRepeated {
    pub lesson: LessonId,
    pub corrections: Vec<Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardOffered {
    pub lesson: LessonId,
    pub offered: Offered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonRetired {
    pub lesson: LessonId,
    pub why: LessonState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LessonState {
    Proposed,
    Active,
    /// By a person, before or after it was accepted.
    Dropped,
    Replaced,
    Faded,
    /// A guard enforces it.
    Graduated,
}

#[derive(Clone, Debug)]
pub struct Lesson {
    pub id: LessonId,
    pub agent: Agent,
    pub teaching: BlobRef,
    pub state: LessonState,
    pub replaces: Option<LessonId>,
    pub corrections: Vec<Position>,
    pub proposed_at: Position,
    /// Where it was first accepted.
    pub taught_at: Option<Position>,
    /// When it was proposed, or last accepted.
    pub since: Time,
    pub offered: Option<Offered>,
}

impl Lesson {
    /// Corrections of the same mistake, made after it was accepted.
    pub fn relapses(&self) -> usize {
        self.corrections.iter().filter(|made| self.taught_at.is_some_and(|taught| **made > taught)).count()
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, LessonState::Proposed | LessonState::Active)
    }

    pub fn guard_name(&self) -> String {
        format!("lesson-{}", self.id)
    }
}

/// One project's, oldest first.
#[derive(Default)]
pub struct Lessons {
    pub all: Vec<Lesson>,
    pub version: i64,
}

impl Lessons {
    pub fn from_records(records: &[Record]) -> Self {
        let mut lessons = Self { all: Vec::new(), version: records.last().map_or(0, |last| last.version) };
        records.iter().for_each(|record| _ = lessons.fold(record));
        lessons
    }

    fn fold(&mut self, record: &Record) -> Option<()> {
        match &record.event {
            Event::LessonProposed(proposed) => self.all.push(Lesson {
                id: proposed.lesson,
                agent: proposed.agent,
                teaching: proposed.teaching,
                state: LessonState::Proposed,
                replaces: proposed.replaces,
                corrections: proposed.corrections.clone(),
                proposed_at: record.position,
                taught_at: None,
                since: record.time,
                offered: None,
            }),
            Event::LessonAccepted(accepted) => {
                let lesson = self.with_id(accepted.lesson)?;
                (lesson.state, lesson.teaching, lesson.since) = (LessonState::Active, accepted.teaching, record.time);
                lesson.taught_at.get_or_insert(record.position);
                let outdated = lesson.replaces.take()?;
                self.with_id(outdated).filter(|outdated| outdated.is_open())?.state = LessonState::Replaced;
            }
            Event::LessonRepeated(repeated) => self.with_id(repeated.lesson)?.corrections.extend(&repeated.corrections),
            Event::GuardOffered(offer) => self.with_id(offer.lesson)?.offered = Some(offer.offered.clone()),
            Event::LessonRetired(retired) => self.with_id(retired.lesson)?.state = retired.why,
            _ => {}
        }
        Some(())
    }

    fn with_id(&mut self, id: LessonId) -> Option<&mut Lesson> {
        self.all.iter_mut().rfind(|lesson| lesson.id == id)
    }

    pub fn named(&self, name: &str) -> Option<&Lesson> {
        self.all.iter().find(|lesson| lesson.id.to_string() == name.trim())
    }

    pub fn active(&self) -> impl Iterator<Item = &Lesson> {
        self.all.iter().filter(|lesson| lesson.state == LessonState::Active)
    }
}

/// A lesson in a job's dossier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonUse {
    pub lesson: LessonId,
    pub teaching: BlobRef,
}
