//! The read models of items. Each is written once for a whole batch of events, however many touch it.

use std::collections::BTreeMap;

use anyhow::Result;
use roost_events::item::{FixRequested, Item, ItemMerged, ItemStopped, Need, State, Stop};
use roost_events::signal::Signal;
use roost_events::{Event, ItemId, Position, Record, pack, unpack};
use serde_json::{Value, json};
use sqlx::PgConnection;

use crate::ledger::{Tallies, Tally};
use crate::search::searchable;
use crate::stored::decode_all;
use crate::work::storable;
use crate::{ERASED_TEXT, Log};

/// An index entry has a size limit, and anyone can choose an address.
const MAX_REPORTER_CHARS: usize = 320;

/// What a batch adds to one item.
#[derive(Default)]
pub(crate) struct Addition {
    events: Vec<Record>,
    signals: Option<i64>,
    pub cost: i64,
}

pub(crate) type Additions = BTreeMap<ItemId, Addition>;

impl Log {
    pub(crate) async fn project_items(
        &self,
        db: &mut PgConnection,
        records: Vec<Record>,
        mut additions: Additions,
        tallies: &mut Tallies,
    ) -> Result<()> {
        let new_from = records.first().map_or(0, |first| first.position);
        let titles = self.read_signals(db, &records).await?;
        let mut withdrawals = Vec::new();
        for record in records {
            let Some(id) = record.stream.item_id() else { continue };
            withdrawals.extend(withdraws_jobs(&record.event).then(|| (id.0.clone(), record.position)));
            let addition = additions.entry(id).or_default();
            match &record.event {
                Event::SignalReceived(received) => {
                    tallies.add(record.time, Tally::Signals, received.source, 1);
                    addition.signals = Some(record.version);
                }
                _ => addition.events.push(record),
            }
        }
        let begun = additions.values().filter_map(|addition| addition.events.first()).filter(|first| first.version > 1);
        let begun: Vec<_> = begun.map(|first| first.stream.0.clone()).collect();
        if !begun.is_empty() {
            let query = sqlx::query_as(
                "SELECT * FROM events WHERE stream = ANY($1) AND position < $2 ORDER BY stream DESC, version DESC",
            );
            for earlier in decode_all(query.bind(begun).bind(new_from).persistent(false).fetch_all(&mut *db).await?)? {
                additions
                    .entry(earlier.stream.item_id().unwrap_or(ItemId(String::new())))
                    .or_default()
                    .events
                    .insert(0, earlier);
            }
        }

        let (mut new, mut changed, mut counted, mut touched) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (id, Addition { events, signals, cost }) in &additions {
            touched.push(id.0.clone());
            let (Some(item), Some(last)) = (Item::from_records(events), events.last()) else {
                counted.push(json!({ "id": id, "signals": signals, "cost": cost }));
                continue;
            };
            tallies.add_item(events, new_from);
            // One that it has been split from has lost its reporters.
            touched.extend(events.iter().filter_map(|record| match &record.event {
                Event::ItemMerged(ItemMerged { into, .. })
                | Event::ItemStopped(ItemStopped { stop: Stop::Duplicate(into), .. }) => Some(into.0.clone()),
                _ => None,
            }));
            let mut row = row_of(&item, last);
            (row["signals"], row["cost"]) = (json!(signals), json!(cost));
            if let Some(title) = titles.get(id) {
                let opened = json!({
                    "opened_at": item.opened_at, "project": item.opened.project, "title": title, "source": item.opened.source,
                    "signal": format!("\\x{}", hex::encode(pack(&item.opened.signal))), "opened": events[0].time, "signals": signals.unwrap_or(0),
                });
                opened.as_object().into_iter().flatten().for_each(|(column, value)| row[column] = value.clone());
                new.push(row);
            } else {
                changed.push(row);
            }
        }
        let statements = [
            (new, "INSERT INTO items SELECT * FROM json_populate_recordset(NULL::items, $1::json)"),
            (
                changed,
                "UPDATE items SET (state, merged_into, same_crash, incident, is_landing, obstacle, pull, changed_at, need, scores, merit, worth, is_request, program)
                     = (new.state, new.merged_into, new.same_crash, new.incident, new.is_landing, new.obstacle, new.pull, new.changed_at, new.need,
                        new.scores, new.merit, new.worth, new.is_request, new.program),
                     signals = coalesce(new.signals, items.signals), cost = items.cost + new.cost
                 FROM json_populate_recordset(NULL::items, $1::json) new WHERE items.id = new.id AND items.id = ANY($2)",
            ),
            (
                counted,
                "UPDATE items SET signals = coalesce(new.signals, items.signals), cost = items.cost + new.cost
                 FROM json_populate_recordset(NULL::items, $1::json) new WHERE items.id = new.id AND items.id = ANY($2)",
            ),
        ];
        for (rows, statement) in statements.into_iter().filter(|(rows, _)| !rows.is_empty()) {
            let ids: Vec<_> = rows.iter().filter_map(|row| row["id"].as_str().map(String::from)).collect();
            sqlx::query(statement)
                .bind(Value::from(rows).to_string())
                .bind(ids)
                .persistent(false)
                .execute(&mut *db)
                .await?;
        }
        withdraw(db, withdrawals).await?;
        weigh(db, &touched).await
    }

    /// Stores the words and the reporters of these events' signals, and returns the titles of the items that they open.
    /// A signal that is gone or damaged reads as empty, so that it cannot stop every item behind it.
    async fn read_signals(&self, db: &mut PgConnection, records: &[Record]) -> Result<BTreeMap<ItemId, String>> {
        let signal_of = |record: &Record| match &record.event {
            Event::ItemOpened(opened) => Some(opened.signal),
            Event::SignalReceived(received) if received.has_reporter => Some(received.signal),
            _ => None,
        };
        let wanted: Vec<_> = records
            .iter()
            .filter_map(|record| signal_of(record).and_then(|blob| Some((record, record.stream.item_id()?, blob))))
            .collect();
        // On the projection's own connection: the pool's others may all be waiting for its lock.
        let blobs = self.blobs_in(&mut *db, &Vec::from_iter(wanted.iter().map(|(.., blob)| *blob))).await?;
        let (mut titles, mut words, mut reporters) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        let mut last = (None, Signal::default());
        for ((record, item, reference), blob) in wanted.into_iter().zip(blobs) {
            if last.0 != Some(reference) {
                last = (Some(reference), blob.as_ref().and_then(|bytes| unpack(bytes).ok()).unwrap_or_default());
            }
            match (&record.event, &last.1) {
                (Event::SignalReceived(received), Signal { reporter: Some(name), .. }) => {
                    let name: String = storable(name).chars().take(MAX_REPORTER_CHARS).collect();
                    let (_, weight) = reporters.entry((item.0, name)).or_insert((record.position, 0));
                    *weight = i64::from(received.weight.unwrap_or(1)).max(*weight);
                }
                (Event::ItemOpened(_), signal) => {
                    titles.insert(item, if blob.is_some() { storable(&signal.title) } else { ERASED_TEXT.into() });
                    words.push((record.position, searchable(signal).join(" ")));
                }
                _ => {}
            }
        }
        if !words.is_empty() {
            let (positions, words): (Vec<_>, Vec<_>) = words.into_iter().unzip();
            let insert = sqlx::query(
                "INSERT INTO words SELECT position, array_to_tsvector(string_to_array(words, ' ')) FROM unnest($1::bigint[], $2::text[]) AS new (position, words)
                 ON CONFLICT (opened_at) DO UPDATE SET words = excluded.words WHERE words.words <> excluded.words",
            );
            insert.bind(positions).bind(words).execute(&mut *db).await?;
        }
        if !reporters.is_empty() {
            let ((items, names), (positions, weights)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
                reporters.into_iter().unzip();
            let insert = sqlx::query(
                "INSERT INTO reporters SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[])
                 ON CONFLICT (item, name) DO UPDATE SET weight = excluded.weight WHERE excluded.weight > reporters.weight",
            );
            insert.bind(items).bind(names).bind(positions).bind(weights).execute(db).await?;
        }
        Ok(titles)
    }

    /// After an erasure. `records` are the item's opening and its signals.
    pub(crate) async fn read_signals_again(
        &self,
        db: &mut PgConnection,
        item: &ItemId,
        records: &[Record],
    ) -> Result<()> {
        let forget = sqlx::query(
            "WITH unsaid AS (DELETE FROM words WHERE opened_at = (SELECT opened_at FROM items WHERE id = $1)) DELETE FROM reporters WHERE item = $1",
        );
        forget.bind(&item.0).execute(&mut *db).await?;
        for some in records.chunks(1000) {
            for title in self.read_signals(db, some).await?.into_values() {
                sqlx::query("UPDATE items SET title = $2 WHERE id = $1")
                    .bind(&item.0)
                    .bind(title)
                    .execute(&mut *db)
                    .await?;
            }
        }
        weigh(db, std::slice::from_ref(&item.0)).await
    }
}

/// The columns that follow from its stream.
fn row_of(item: &Item, last: &Record) -> Value {
    let incident = match (item.state(), &item.stopped) {
        (State::Incident, Some(ItemStopped { stop: Stop::Incident(first), .. })) => Some(first),
        _ => None,
    };
    let scores = item.scores();
    let merit = match item.need() {
        // The work is done, and only a yes is missing.
        Some(Need::Approval(_)) => 10.0,
        _ if scores.is_empty() => 6.0,
        _ => scores.iter().map(|(_, score)| f32::from(*score)).sum::<f32>() / scores.len() as f32,
    };
    json!({
        "id": item.id, "state": item.state(), "merged_into": item.merged_into(), "incident": incident,
        "same_crash": matches!(&last.event, Event::ItemMerged(merged) if merged.same_crash),
        "is_landing": item.is_landing(), "pull": item.landing.pull(), "changed_at": last.position,
        "obstacle": item.landing.held.as_ref().filter(|_| !item.declined).map(|held| held.reason),
        "need": item.need(), "scores": scores, "merit": merit, "worth": 0, "is_request": item.request.is_some(), "program": item.program,
    })
}

fn withdraws_jobs(event: &Event) -> bool {
    matches!(
        event,
        Event::ItemApproved(_)
            | Event::FixOrdered(_)
            | Event::FixRequested(FixRequested { is_follow_up: false, .. })
            | Event::ItemDeclined(_)
            | Event::ItemMerged(_)
            | Event::ItemRegressed(_)
            | Event::FixMerged(_)
            | Event::PullClosed(_)
    )
}

/// Each item no longer awaits the jobs that it had requested before that position. Its conversation's go on.
async fn withdraw(db: &mut PgConnection, withdrawals: Vec<(String, Position)>) -> Result<()> {
    let (items, positions): (Vec<_>, Vec<_>) = withdrawals.into_iter().unzip();
    if items.is_empty() {
        return Ok(());
    }
    let delete = sqlx::query(
        "DELETE FROM timers USING unnest($1::text[], $2::bigint[]) AS withdrawn (id, position)
         WHERE item = ANY($1) AND item = id AND job < position AND seniority = (SELECT opened_at FROM items WHERE items.id = item)",
    );
    Ok(delete.bind(items).bind(positions).execute(db).await.map(drop)?)
}

/// Works out anew what a decision is worth, for these items and those that they are merged into.
async fn weigh(db: &mut PgConnection, touched: &[String]) -> Result<()> {
    if touched.is_empty() {
        return Ok(());
    }
    let statement = sqlx::query(
        "UPDATE items SET worth = merit * (
             SELECT ln(2 + signals) + (
                 SELECT coalesce(sum(weight), 0) FROM (
                     SELECT max(weight) AS weight FROM reporters WHERE item = ANY(ids) GROUP BY name) each_once)
             FROM (SELECT sum(signals)::float8 AS signals, array_agg(id) AS ids FROM family(items.id)) kin)
         WHERE need IS NOT NULL AND id = ANY(ARRAY(
             WITH RECURSIVE above (id) AS (
                 SELECT unnest($1::text[]) COLLATE \"C\"
                 UNION SELECT (SELECT merged_into FROM items WHERE id = above.id) FROM above)
             SELECT id FROM above))",
    );
    Ok(statement.bind(touched).persistent(false).execute(db).await.map(drop)?)
}
