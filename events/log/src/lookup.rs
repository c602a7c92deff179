//! Reads by key. Those that are made at the same time share one statement, and one key is read once.

use std::sync::Arc;

use anyhow::Result;
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgConnection, Row};

use crate::Log;
use crate::batcher::Request;
use crate::distinct::Distinct;
use crate::work::storable;

/// Makes a query about one `wanted` text into one about many.
macro_rules! by_key {
    ($query:literal) => {
        // The offset keeps the query from being planned as a join, which could read a whole index.
        $crate::lookup::Query(concat!(
            "SELECT found.*, n FROM unnest($1::text[]) WITH ORDINALITY AS keys (wanted, n), LATERAL (",
            $query,
            " OFFSET 0) found"
        ))
    };
}
pub(crate) use by_key;

#[derive(Clone, Copy, PartialEq)]
pub struct Query(pub &'static str);

pub struct Lookup {
    query: Query,
    keys: Vec<String>,
}

impl Request for Lookup {
    /// The rows of each key.
    type Answer = Vec<Arc<[PgRow]>>;

    async fn answer_all(db: &mut PgConnection, batch: Vec<Self>) -> Result<Vec<Self::Answer>> {
        let (mut answers, mut asked) = (vec![Vec::new(); batch.len()], Vec::new());
        for &Lookup { query, .. } in &batch {
            if asked.contains(&query) {
                continue;
            }
            asked.push(query);
            let (mut keys, mut places) = (Distinct::default(), Vec::new());
            for (asker, other) in batch.iter().enumerate().filter(|(_, other)| other.query == query) {
                places.extend(other.keys.iter().map(|key| (asker, keys.place_of(key.as_str()))));
            }
            let mut found = Vec::from_iter(keys.values.iter().map(|_| Vec::new()));
            for row in sqlx::query(query.0).bind(keys.values).fetch_all(&mut *db).await? {
                found[row.try_get::<i64, _>(row.len() - 1)? as usize - 1].push(row);
            }
            let found = Vec::from_iter(found.into_iter().map(Arc::<[PgRow]>::from));
            places.into_iter().for_each(|(asker, place)| answers[asker].push(found[place as usize - 1].clone()));
        }
        Ok(answers)
    }
}

impl Log {
    /// The rows of one key after those of another. They are no older than this call.
    pub(crate) async fn look_up<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        query: Query,
        keys: Vec<String>,
    ) -> Result<Vec<T>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // A key that Postgres refused would fail the lookups of others.
        let keys = keys.iter().map(|key| storable(key)).collect();
        let found = self.lookups.ask(Lookup { query, keys }).await?;
        Ok(found.iter().flat_map(|rows| rows.iter()).map(T::from_row).collect::<Result<_, _>>()?)
    }
}
