//! `roost similar`: the aggregator's search, over an exported backlog.

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use roost_events::Time;
use roost_events::signal::Signal;
use roost_services::Lenient;
use roost_similar::{Index, fingerprint};
use serde_json::{Value, json};

use crate::input;

const MAX_BYTES: usize = 1 << 30;

#[derive(Args)]
pub struct Similar {
    /// JSON Lines with id, title, body and created, oldest first. It may be gzipped, or - for stdin
    file: String,
    /// How many candidates to give for each
    #[arg(long, default_value_t = 10)]
    count: usize,
}

struct Report {
    id: String,
    signal: Signal,
}

impl Similar {
    pub fn run(self) -> Result<ExitCode> {
        let reports = self.read().with_context(|| format!("cannot read {}", self.file))?;
        let (mut index, mut crashes, mut terms) = (Index::default(), HashMap::new(), Vec::new());
        let mut out = BufWriter::new(std::io::stdout().lock());
        for Report { id, signal } in &reports {
            let number = terms.len();
            terms.push(index.weigh(&signal.title, &signal.body));
            index.add(&terms[number], signal.happened_at);
            let same_crash = fingerprint(signal)
                .map(|crash| *crashes.entry(crash).or_insert(number))
                .filter(|first| *first != number);
            let with_terms = |number| (number, &terms[number]);
            let shortlist = index.shortlist(number, &terms[number], self.count).into_iter().map(with_terms);
            let by_words = index
                .rank(with_terms(number), shortlist, self.count)
                .into_iter()
                .filter(|other| Some(*other) != same_crash);
            let candidates: Vec<_> =
                same_crash.into_iter().chain(by_words).take(self.count).map(|other| &reports[other].id).collect();
            writeln!(out, "{}", json!({ "id": id, "candidates": candidates, "merged": same_crash.is_some() }))?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn read(&self) -> Result<Vec<Report>> {
        let mut bytes = input::read(&self.file, MAX_BYTES)?;
        if self.file.ends_with(".gz") {
            let packed = std::mem::take(&mut bytes);
            flate2::read::MultiGzDecoder::new(&packed[..]).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() <= MAX_BYTES, "it expands to more than {} MB", MAX_BYTES >> 20);
        }
        let (text, mut seen) = (roost_config::decode_text(&bytes)?, HashSet::new());
        let mut report = |line: &str| {
            let row: Value = serde_json::from_str(line).context("it is not one JSON object")?;
            let id = row["id"].text().context("it has no id")?;
            ensure!(seen.insert(id.clone()), "the id {id} is there twice");
            ensure!(row["title"].is_string() || row["body"].is_string(), "it has no title and no body");
            let signal = Signal {
                title: row["title"].str().into(),
                body: row["body"].str().into(),
                happened_at: created(&row["created"]),
                ..Signal::default()
            };
            Ok(Report { id, signal })
        };
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        lines.map(|(line, number)| report(line).with_context(|| format!("line {number}"))).collect()
    }
}

/// The day is all that matters.
fn created(value: &Value) -> Option<Time> {
    value.time().or_else(|| {
        Some(value.str().get(..10)?.parse::<chrono::NaiveDate>().ok()?.and_time(Default::default()).and_utc())
    })
}
