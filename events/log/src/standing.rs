//! What the standing agents read: papers, lessons, and the events of a period.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chrono::NaiveDate;
use roost_events::job::Job;
use roost_events::lesson::Lessons;
use roost_events::paper::{Genre, Paper};
use roost_events::{Event, Position, Record, Stream, Time};

use crate::stored::decode_all;
use crate::{Log, Tally};

impl Log {
    /// As its item or its event names it.
    pub async fn project_of(&self, job: &Job) -> Result<String> {
        if let Some(id) = job.owner.subject() {
            return Ok(self.item(&id).await?.opened.project);
        }
        let Some(position) = job.owner.question_id().or(job.owner.paper_id()) else {
            return job.owner.project().map(String::from).context("the job is in no project");
        };
        match self.record(position).await?.event {
            Event::QuestionAsked(asked) => Ok(asked.project),
            Event::PaperBegun(begun) => Ok(begun.project),
            _ => anyhow::bail!("the job is in no project"),
        }
    }

    /// `None` if the event at that position begins no paper.
    pub async fn paper(&self, id: Position) -> Result<Option<Paper>> {
        Ok(Paper::from_records(&self.record(id).await?, &self.stream(&Stream::paper(id)).await?))
    }

    /// Newest first.
    pub async fn papers(&self, genre: Genre, project: &str, limit: i64) -> Result<Vec<Paper>> {
        let begun = self.latest(&Stream::papers(genre, project), limit).await?;
        if begun.is_empty() {
            return Ok(Vec::new());
        }
        let streams: Vec<_> = begun.iter().map(|first| Stream::paper(first.position).0).collect();
        let query = sqlx::query_as("SELECT * FROM events WHERE stream = ANY($1) ORDER BY position");
        let own = decode_all(query.bind(streams).fetch_all(&self.pool).await?)?;
        let paper = |first: &Record| {
            Paper::from_records(first, own.iter().filter(|record| record.stream.paper_id() == Some(first.position)))
        };
        Ok(begun.iter().filter_map(paper).collect())
    }

    pub async fn lessons(&self, project: &str) -> Result<Lessons> {
        Ok(Lessons::from_records(&self.stream(&Stream::lessons(project)).await?))
    }

    /// By a lesson's id: how many attempts were given it, and the last day on which one was.
    pub async fn lesson_uses(&self) -> Result<BTreeMap<String, (i64, NaiveDate)>> {
        let query =
            sqlx::query_as("SELECT key, sum(amount)::bigint, max(day) FROM tallies WHERE name = $1 GROUP BY key");
        let rows: Vec<(String, _, _)> = query.bind(Tally::LessonUses.to_string()).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(lesson, uses, day)| (lesson, (uses, day))).collect())
    }

    /// The first of a stream's events that come after a position.
    pub async fn stream_after(&self, stream: &Stream, after: Position, limit: i64) -> Result<Vec<Record>> {
        let query =
            sqlx::query_as("SELECT * FROM events WHERE stream = $1 AND position > $2 ORDER BY version LIMIT $3");
        decode_all(query.bind(&stream.0).bind(after).bind(limit).fetch_all(&self.pool).await?)
    }

    pub async fn of_kinds(&self, kinds: &[&str], after: Position, until: Position) -> Result<Vec<Record>> {
        let query = sqlx::query_as(
            "SELECT * FROM events WHERE position > $1 AND position <= $2 AND kind = ANY($3) ORDER BY position",
        );
        decode_all(query.bind(after).bind(until).bind(kinds).fetch_all(&self.pool).await?)
    }

    /// The last position at or before a time, or 0. Times never go back, so no index is needed.
    pub async fn position_at(&self, time: Time) -> Result<Position> {
        let query = sqlx::query_scalar(
            "WITH RECURSIVE search (low, high) AS (
                 SELECT 0::bigint, position FROM head
                 UNION ALL
                 SELECT CASE WHEN time <= $1 THEN position ELSE low END, CASE WHEN time <= $1 THEN high ELSE position - 1 END
                 FROM search JOIN events ON position = (low + high + 1) / 2 WHERE low < high)
             SELECT max(low) FROM search",
        );
        Ok(query.bind(time).fetch_one(&self.pool).await?)
    }
}
