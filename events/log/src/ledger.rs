//! What the agents did and cost, and how items fared, summed as the log is read.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use chrono::NaiveDate;
use roost_events::item::{Item, Milestone};
use roost_events::{Event, Position, Record, Stream, Time};
use sqlx::PgConnection;

use crate::Log;
use crate::item_views::Additions;
use crate::stored::EventRow;
use crate::stored::decode_all;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Tally {
    /// These four are by agent.
    Runs,
    Milliseconds,
    Measured,
    Assumed,
    /// These three are by model.
    ModelCost,
    PromptTokens,
    CachedTokens,
    /// By milestone.
    Reached,
    /// By source.
    Signals,
    Decisions,
    /// From when an item began to need a person until one decided.
    DecisionSeconds,
    /// By lesson.
    LessonUses,
}

#[derive(sqlx::FromRow)]
pub struct TallyRow {
    pub day: NaiveDate,
    #[sqlx(try_from = "&'a str")]
    pub name: Tally,
    pub key: String,
    pub amount: i64,
}

#[derive(sqlx::FromRow)]
pub struct RunRow {
    #[sqlx(flatten)]
    pub ended: EventRow,
    pub item: Option<String>,
    pub title: Option<String>,
    pub agent: String,
    pub milliseconds: i64,
}

#[derive(sqlx::FromRow)]
pub struct ProgramRow {
    pub program: String,
    pub items: i64,
    pub landed: i64,
    pub cost: i64,
}

/// What one batch of events adds.
#[derive(Default)]
pub(crate) struct Tallies(BTreeMap<(NaiveDate, Tally, String), i64>);

impl Tallies {
    pub fn add(&mut self, time: Time, name: Tally, key: impl ToString, amount: i64) {
        let sum = self.0.entry((time.date_naive(), name, key.to_string())).or_default();
        *sum = sum.saturating_add(amount);
    }

    /// `records` is an item's whole stream, of which those from `new_from` on are in this batch.
    pub fn add_item(&mut self, records: &[Record], new_from: Position) {
        let Some(mut item) = Item::from_records(records.first()) else { return };
        let (mut furthest, mut needed_since) = (None, None);
        for (index, record) in records.iter().enumerate() {
            if index > 0 {
                item.take(record);
            }
            let reached = Some(item.milestone()).filter(|reached| Some(*reached) > furthest).or(furthest);
            if record.position >= new_from {
                let passed = Milestone::ALL.iter().filter(|step| Some(**step) > furthest && Some(**step) <= reached);
                passed.for_each(|step| self.add(record.time, Tally::Reached, step, 1));
                if let Some(since) = needed_since.filter(|_| record.event.verdict().is_some()) {
                    self.add(record.time, Tally::Decisions, "", 1);
                    self.add(
                        record.time,
                        Tally::DecisionSeconds,
                        "",
                        record.time.signed_duration_since::<chrono::Utc>(since).num_seconds(),
                    );
                }
            }
            (furthest, needed_since) = (reached, item.need().and(needed_since.or(Some(record.time))));
        }
    }

    /// Also lists each attempt as a run, and returns what each item is to be charged.
    pub(crate) async fn add_attempts(&mut self, db: &mut PgConnection, records: &[Record]) -> Result<Additions> {
        let ended: Vec<_> = records
            .iter()
            .filter_map(|record| match &record.event {
                Event::AttemptEnded(ended) => Some((record, ended, record.stream.job_id()?.0)),
                _ => None,
            })
            .collect();
        // Most are in the batch. An attempt's end follows its claim, unless it was never started.
        let in_batch = |position: Position| records.get(usize::try_from(position - records.first()?.position).ok()?);
        let claims = records.iter().filter(|record| matches!(record.event, Event::JobClaimed(_)));
        let mut claims: HashMap<_, _> =
            claims.map(|claim| ((claim.stream.0.clone(), claim.version + 1), claim.time)).collect();
        let begun_before = ended.iter().filter(|(.., job)| in_batch(*job).is_none());
        let (jobs, versions): (Vec<_>, Vec<_>) =
            begun_before.map(|(record, _, job)| (*job, record.version - 1)).unzip();
        let mut earlier = Vec::new();
        if !jobs.is_empty() {
            let query = sqlx::query_as(
                "SELECT found.* FROM unnest($1::bigint[], $2::bigint[]) AS ended (job, claim), LATERAL (
                     (SELECT * FROM events WHERE position = job LIMIT 1)
                     UNION ALL (SELECT * FROM events WHERE stream = 'job/' || job AND version = claim AND kind = 'job.claimed' LIMIT 1)) found",
            );
            earlier = decode_all(query.bind(jobs).bind(versions).fetch_all(&mut *db).await?)?;
        }
        claims.extend(earlier.iter().map(|claim| ((claim.stream.0.clone(), claim.version + 1), claim.time)));
        let earlier: HashMap<_, _> = earlier.iter().map(|request| (request.position, request)).collect();

        let (mut positions, mut items, mut agents, mut lengths, mut costs) =
            (vec![], vec![], vec![], vec![], Additions::new());
        for (record, ended, job) in ended {
            let Some(request) = in_batch(job).or(earlier.get(&job).copied()) else { continue };
            let claimed = claims.get(&(record.stream.0.clone(), record.version)).copied();
            let Event::JobRequested(requested) = &request.event else { continue };
            let (agent, time) = (requested.task.agent(), record.time);
            let length = claimed.map_or(0, |claimed| (time - claimed).num_milliseconds());
            self.add(time, Tally::Runs, agent, 1);
            self.add(time, Tally::Milliseconds, agent, length);
            self.add(time, Tally::Measured, agent, ended.measured().0);
            self.add(time, Tally::Assumed, agent, (ended.used.spend - ended.measured()).0);
            for used in &ended.models {
                // The agent stage is not trusted to count, and a sum that overflowed would stop every read model.
                let bounded = |amount: u64| amount.min(1 << 40) as i64;
                self.add(time, Tally::ModelCost, &used.model, (used.cost - used.assumed).0);
                self.add(time, Tally::PromptTokens, &used.model, bounded(used.tokens.prompt()));
                self.add(time, Tally::CachedTokens, &used.model, bounded(used.tokens.cache_read));
            }
            positions.push(record.position);
            items.push(Stream::subject(&request.stream).map(|item| item.0));
            request
                .stream
                .subject()
                .into_iter()
                .for_each(|item| costs.entry(item).or_default().cost += ended.used.spend.0);
            agents.push(agent.to_string());
            lengths.push(length);
        }
        if !positions.is_empty() {
            let statement = sqlx::query(
                "INSERT INTO runs SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[])",
            );
            statement.bind(positions).bind(items).bind(agents).bind(lengths).execute(db).await?;
        }
        Ok(costs)
    }

    pub async fn store(self, db: &mut PgConnection) -> Result<()> {
        let rows = self.0.into_iter().map(|((day, name, key), amount)| (day, name.to_string(), key, amount));
        let (days, names, keys, amounts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows.collect();
        if days.is_empty() {
            return Ok(());
        }
        let statement = sqlx::query(
            "INSERT INTO tallies SELECT * FROM unnest($1::date[], $2::text[], $3::text[], $4::bigint[])
             ON CONFLICT (day, name, key) DO UPDATE SET amount = tallies.amount + excluded.amount",
        );
        Ok(statement.bind(days).bind(names).bind(keys).bind(amounts).execute(db).await.map(drop)?)
    }
}

impl Log {
    pub async fn tallies_since(&self, day: NaiveDate) -> Result<Vec<TallyRow>> {
        let query = sqlx::query_as("SELECT * FROM tallies WHERE day >= $1 AND name <> $2");
        Ok(query.bind(day).bind(Tally::LessonUses.to_string()).fetch_all(&self.pool).await?)
    }

    /// The last day on which each source gave a signal.
    pub async fn last_signals(&self) -> Result<Vec<(String, NaiveDate)>> {
        let query = sqlx::query_as("SELECT key, max(day) FROM tallies WHERE name = $1 GROUP BY key ORDER BY key");
        Ok(query.bind(Tally::Signals.to_string()).fetch_all(&self.pool).await?)
    }

    /// Newest first.
    pub async fn runs_before(&self, before: Position, agent: Option<&str>, limit: i64) -> Result<Vec<RunRow>> {
        let query = sqlx::query_as(
            "SELECT events.*, item, agent, milliseconds, (SELECT title FROM items WHERE id = item)
             FROM (SELECT * FROM runs WHERE position < $1 AND ($2::text IS NULL OR agent = $2) ORDER BY position DESC LIMIT $3) latest
             JOIN events USING (position) ORDER BY position DESC",
        );
        let agent = agent.map(crate::work::storable);
        Ok(query.bind(before).bind(agent).bind(limit).persistent(false).fetch_all(&self.pool).await?)
    }

    /// Of items, and of letters.
    pub async fn count_states(&self) -> Result<(Vec<(String, i64)>, Vec<(String, i64)>)> {
        let items = sqlx::query_as("SELECT state, count(*) FROM items GROUP BY state").fetch_all(&self.pool).await?;
        Ok((items, sqlx::query_as("SELECT state, count(*) FROM letters GROUP BY state").fetch_all(&self.pool).await?))
    }

    pub async fn programs(&self) -> Result<Vec<ProgramRow>> {
        let query = sqlx::query_as(
            "SELECT program, count(*) AS items, count(*) FILTER (WHERE state IN ('merged', 'live', 'resolved')) AS landed,
                    sum(cost)::bigint AS cost
             FROM items WHERE program IS NOT NULL GROUP BY program",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }
}
