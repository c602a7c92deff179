//! The standing agents' runtime. At each slot a [`Desk`] gathers what has happened since its last paper, a model may
//! write from that, and the agent's rung decides who reads the result.

mod jobs;
mod period;
mod readers;

use anyhow::{Context as _, Result};
use roost_dossier::Dossier;
use roost_events::job::{Job, Output, Task};
use roost_events::paper::{Genre, Paper, Writing};
use roost_events::{Event, Position, Record};
use roost_log::Commit;
use roost_stages::{Context, Failed, Hold, Plan, Routine};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use period::Period;

roost_config::prompts!("papers": SYSTEM = "system", CRITIC = "critic");

#[async_trait::async_trait]
pub trait Desk: Send + Sync {
    fn writes(&self, genre: Genre) -> bool;

    /// The paper's material. `None` when there is nothing to say, and then the next period includes this one.
    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>>;

    /// Fills the dossier, and gives the request with its answer's properties. `None` if no model has a part in it.
    async fn ask(&self, _case: &Case<'_>, _dossier: &mut Dossier) -> Result<Option<(String, Value)>> {
        Ok(None)
    }

    /// `answer` is untrusted, and null if no model gave one.
    async fn write(&self, case: &Case<'_>, answer: &Value, commit: &mut Commit) -> Result<Writing>;

    /// The brief of whoever must pass a model's draft.
    fn critic<'a>(&self, _case: &Case<'a>) -> Option<&'a str> {
        None
    }
}

pub struct Case<'a> {
    pub context: &'a Context,
    pub paper: Paper,
}

impl Case<'_> {
    pub async fn material<T: DeserializeOwned + Default>(&self) -> Result<T> {
        Ok(serde_json::from_value::<Option<T>>(self.context.log.value(&self.paper.begun.material).await?)?
            .unwrap_or_default())
    }

    pub fn project(&self) -> &str {
        self.context.config.project_name(&self.paper.begun.project)
    }

    pub fn genre(&self) -> Genre {
        self.paper.begun.genre
    }

    pub fn day(&self) -> String {
        self.context.config.day_of(self.project(), self.genre(), self.paper.begun.until.time)
    }
}

pub struct Papers(pub Vec<Box<dyn Desk>>);

impl Papers {
    fn desk(&self, genre: Genre) -> Result<&dyn Desk> {
        self.0
            .iter()
            .find(|desk| desk.writes(genre))
            .map(Box::as_ref)
            .with_context(|| format!("no desk writes {genre}"))
    }
}

async fn case(context: &Context, id: Option<Position>) -> Result<Case<'_>> {
    let paper = context.log.paper(id.context("it is about no paper")?).await?.context("there is no such paper")?;
    Ok(Case { context, paper })
}

#[async_trait::async_trait]
impl Routine for Papers {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        match &record.event {
            Event::PaperDue(due) => period::begin(context, self.desk(due.genre)?, due, commit).await?,
            Event::PaperBegun(begun) => jobs::request(record.position, Task::Write(begun.genre), commit),
            Event::PaperWritten(_) => readers::pass_on(&case(context, record.stream.paper_id()).await?, commit).await?,
            Event::PaperSettled(_) => readers::send(&case(context, record.stream.paper_id()).await?, commit).await?,
            Event::ProposalMade(made) => readers::announce(context, made, record.position, commit).await?,
            _ => {}
        }
        Ok(())
    }

    fn handles(&self, task: Task) -> bool {
        matches!(task, Task::Write(_) | Task::Criticise(_))
    }

    async fn fetch(&self, context: &Context, job: &Job) -> Result<Plan, Hold> {
        let case = case(context, job.owner.paper_id()).await?;
        jobs::plan(self.desk(case.genre())?, &case, job.request.task).await
    }

    async fn apply(
        &self,
        context: &Context,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<()> {
        let case = case(context, job.owner.paper_id()).await?;
        jobs::take(self.desk(case.genre())?, &case, job.request.task, result, commit).await
    }
}

/// At most `most` characters on one line, with nothing in them that steers a display.
pub fn one_line(text: &str, most: usize) -> String {
    let is_gap = |letter: char| {
        letter.is_whitespace()
            || letter.is_control()
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut line = text.split(is_gap).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(most) {
        line.truncate(line[..end].rfind(' ').unwrap_or(end));
        line.push('…');
    }
    line
}
