//! Lists of items, by what they need, by where they stand, or by their words.

use anyhow::Result;
use roost_events::signal::{Signal, Source};
use sqlx::{Postgres, QueryBuilder};

use crate::work::storable;
use crate::{ItemRow, Log};

const BODY_BYTES: usize = 600;
const RARE: i64 = 1000;
const QUERY_WORDS: usize = 12;
/// Counting further would only cost time.
pub const INBOX_COUNTED: i64 = 1000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum View {
    /// What needs a person, most valuable first.
    #[default]
    Inbox,
    All,
    Incident,
    Waiting,
    Running,
    /// Its fix was tried, and could not be made.
    Stopped,
    Proven,
    Landed,
    Requests,
}

#[derive(Default)]
pub struct Filter<'a> {
    pub view: View,
    /// Words, a reporter's address, or the start of an id.
    pub text: &'a str,
    pub source: Option<Source>,
    pub project: Option<&'a str>,
    pub program: Option<&'a str>,
}

/// Split here and not by Postgres, whose idea of a letter depends on its locale, and which keeps a path whole.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| (1..100).contains(&word.len()))
        .map(str::to_lowercase)
}

pub(crate) fn searchable(signal: &Signal) -> Vec<String> {
    let frames = signal.own_frames().take(3).flat_map(|frame| frame.function.iter().chain([&frame.file]));
    let start = &signal.body[..signal.body.floor_char_boundary(BODY_BYTES)];
    frames.map(String::as_str).chain([&signal.title, start]).flat_map(words).take(300).collect()
}

impl Log {
    pub async fn search(&self, filter: &Filter<'_>, skip: i64, limit: i64) -> Result<Vec<ItemRow>> {
        // As the index has it.
        const STOPPED: &str = r#"need IN ('"repair"', '{"verdict": "tries_failed"}')"#;
        const HAS_TIMER: &str = "EXISTS (SELECT FROM timers WHERE item = id)";
        let (condition, order) = match filter.view {
            View::Inbox => ("need IS NOT NULL".into(), "worth DESC, opened_at"),
            View::All => ("NOT same_crash".into(), "opened_at DESC"),
            View::Incident => ("state = 'incident'".into(), "changed_at DESC"),
            View::Waiting => (format!("state = 'fixing' AND {HAS_TIMER}"), "changed_at"),
            View::Running => (format!("state = 'fixing' AND NOT {HAS_TIMER}"), "changed_at"),
            View::Stopped => (STOPPED.into(), "changed_at DESC"),
            View::Proven => ("state IN ('fixed', 'in_review')".into(), "changed_at DESC"),
            View::Landed => ("state IN ('merged', 'live', 'resolved')".to_owned(), "changed_at DESC"),
            View::Requests => ("is_request".into(), "changed_at DESC"),
        };
        let mut query = QueryBuilder::<Postgres>::new(format!("SELECT id FROM items WHERE {condition}"));
        let source = filter.source.map(|source| source.to_string());
        for (column, wanted) in
            [("source", source.as_deref()), ("project", filter.project), ("program", filter.program)]
        {
            if let Some(wanted) = wanted {
                query.push(format!(" AND {column} = ")).push_bind(storable(wanted));
            }
        }
        let (text, words) = (filter.text.trim().to_lowercase(), Vec::from_iter(words(filter.text).take(QUERY_WORDS)));
        let is_id = text.len() >= 6 && words.len() == 1 && !self.items_starting_with(&text).await?.is_empty();
        if is_id {
            query.push(" AND id ^@ ").push_bind(text);
        } else if text.contains('@') && !text.contains(' ') {
            // What they reported may have been merged into another item.
            query.push(
                " AND id IN (SELECT unnest(ARRAY[id, merged_into]) FROM reporters JOIN items ON id = item WHERE name = ",
            );
            query.push_bind(storable(&text)).push(")");
        } else if !words.is_empty() {
            // The last word may still be being typed.
            let unfinished = if words.last().is_some_and(|word| word.len() > 2) { ":*" } else { "" };
            let wanted = format!("'{}'{unfinished}", words.join("' & '"));
            // The planner takes any start of a word for common, and would walk all items for one that is rare.
            let some = sqlx::query_scalar(
                "WITH found AS MATERIALIZED (SELECT opened_at FROM words WHERE words @@ $1::tsquery) SELECT * FROM found LIMIT $2",
            );
            let some: Vec<i64> = some.bind(&wanted).bind(RARE).persistent(false).fetch_all(&self.pool).await?;
            match some.len() as i64 {
                RARE => query
                    .push(" AND opened_at IN (SELECT opened_at FROM words WHERE words @@ ")
                    .push_bind(wanted)
                    .push("::tsquery)"),
                _ => query.push(" AND opened_at = ANY(").push_bind(some).push(")"),
            };
        }
        query.push(format!(" ORDER BY {order} OFFSET {skip} LIMIT {limit}"));
        // Planned anew each time, for the values that it is given.
        let ids: Vec<String> = query.build_query_scalar().persistent(false).fetch_all(&self.pool).await?;
        let mut rows = self.items_with_ids(&ids).await?;
        rows.sort_by_key(|row| ids.iter().position(|id| *id == row.id));
        Ok(rows)
    }

    pub async fn inbox_count(&self) -> Result<i64> {
        let query = sqlx::query_scalar(
            "SELECT count(*) FROM (SELECT FROM items WHERE need IS NOT NULL ORDER BY worth DESC LIMIT $1) counted",
        );
        Ok(query.bind(INBOX_COUNTED).fetch_one(&self.pool).await?)
    }
}
