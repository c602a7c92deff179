//! The cosine of TF-IDF vectors, with a preference for recent reports.
//!
//! A search reads a bounded number of postings to pick a shortlist, and scores only that exactly. So its cost does not
//! grow with the number of earlier reports, though it steps over the postings of later ones. The index keeps no report's
//! terms: its caller brings those of the shortlist.

use roost_events::Time;
use rustc_hash::FxHashMap;

use crate::postings::Postings;
use crate::words::{Term, Vocabulary};

const POSTINGS_READ: usize = 8000;
const SHORTLIST: usize = 100;
/// A report from today counts double, and one from this many days ago one and a half times.
const RECENT_DAYS: f32 = 30.0;

/// A report's terms. They have a meaning only in the index that weighed them.
pub struct Terms(Box<[(Term, f32)]>);

struct Report {
    /// Its vector's length when it arrived, which is good enough for the shortlist.
    length: f32,
    time: Option<Time>,
}

/// Reports are numbered from 0, in the order that they are added.
#[derive(Default)]
pub struct Index {
    vocabulary: Vocabulary,
    postings: Vec<Postings>,
    /// The logarithm of each term's count of reports, plus a half.
    commonness: Vec<f32>,
    reports: Vec<Report>,
}

impl Index {
    pub fn weigh(&mut self, title: &str, body: &str) -> Terms {
        let terms = self.vocabulary.weigh(title, body);
        self.postings.resize_with(self.vocabulary.len(), Postings::default);
        self.commonness.resize(self.vocabulary.len(), 0.0);
        Terms(terms)
    }

    pub fn add(&mut self, terms: &Terms, time: Option<Time>) {
        let number = self.reports.len();
        for (term, _) in &terms.0 {
            let postings = &mut self.postings[*term as usize];
            postings.push(number as u32);
            self.commonness[*term as usize] = (postings.count as f32 + 0.5).ln();
        }
        let length = self.vector(terms).map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
        self.reports.push(Report { length, time });
    }

    /// Earlier reports that share a word with this one, and may be among the `count` most similar.
    pub fn shortlist(&self, number: usize, terms: &Terms, count: usize) -> Vec<usize> {
        let roughly = self.overlaps(number as u32, terms).into_iter().map(|(other, overlap)| {
            let other = other as usize;
            (overlap / self.reports[other].length * self.recency(number, other), other)
        });
        best(roughly.collect(), SHORTLIST.max(count))
    }

    /// The most similar first.
    pub fn rank<'a>(
        &self,
        (number, terms): (usize, &Terms),
        shortlist: impl Iterator<Item = (usize, &'a Terms)>,
        count: usize,
    ) -> Vec<usize> {
        let query: FxHashMap<Term, f32> = self.vector(terms).collect();
        let exactly = shortlist.filter_map(|(other, terms)| {
            let (product, squares) = self.vector(terms).fold((0.0, 0.0), |(product, squares), (term, weight)| {
                (product + weight * query.get(&term).unwrap_or(&0.0), squares + weight * weight)
            });
            // It may have been erased since it was added.
            (product > 0.0).then(|| (product / f32::sqrt(squares) * self.recency(number, other), other))
        });
        best(exactly.collect(), count)
    }

    fn recency(&self, number: usize, other: usize) -> f32 {
        let times = self.reports[number].time.zip(self.reports[other].time);
        let days = times.map(|(now, then)| (now.timestamp() - then.timestamp()).abs() as f32 / 86_400.0);
        1.0 + days.map_or(0.0, |days| 1.0 / (1.0 + days / RECENT_DAYS))
    }

    /// Rare terms go first, and what they leave of the budget is shared among the others' latest reports.
    fn overlaps(&self, before: u32, terms: &Terms) -> FxHashMap<u32, f32> {
        let mut query: Vec<_> = self.vector(terms).collect();
        query.sort_unstable_by_key(|(term, _)| (self.postings[*term as usize].count, *term));
        let (mut overlaps, mut budget, all) = (FxHashMap::default(), POSTINGS_READ, self.all());
        overlaps.reserve(POSTINGS_READ.min(before as usize));
        for (term, weight) in query {
            let worth = weight * (all - self.commonness[term as usize]);
            let earlier = self.postings[term as usize].latest_first().skip_while(|other| *other >= before);
            for other in earlier.take(budget / 4) {
                *overlaps.entry(other).or_default() += worth;
                budget -= 1;
            }
        }
        overlaps
    }

    fn all(&self) -> f32 {
        (self.reports.len() as f32 + 2.0).ln()
    }

    fn vector(&self, terms: &Terms) -> impl Iterator<Item = (Term, f32)> {
        let all = self.all();
        terms.0.iter().map(move |(term, weight)| (*term, weight * (all - self.commonness[*term as usize])))
    }
}

/// The later report wins a tie.
fn best(mut scored: Vec<(f32, usize)>, count: usize) -> Vec<usize> {
    let order = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
    if scored.len() > count {
        scored.select_nth_unstable_by(count, order);
        scored.truncate(count);
    }
    scored.sort_unstable_by(order);
    scored.into_iter().map(|(_, number)| number).collect()
}
