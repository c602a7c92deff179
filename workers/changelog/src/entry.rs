use roost_events::Time;
use roost_proof::pattern;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Kind {
    Breaking,
    Added,
    Changed,
    Fixed,
    Removed,
    Reverted,
    Security,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Absent for a paragraph of the journal.
    pub kind: Option<Kind>,
    pub text: String,
    /// Each is `#` and a pull request's number, or the start of a commit's id.
    pub changes: Vec<String>,
}

/// A release, a day, or with neither what is unreleased.
#[derive(Serialize)]
pub struct Section {
    pub id: String,
    pub release: Option<String>,
    pub day: Option<String>,
    pub time: Time,
    pub entries: Vec<Entry>,
}

impl Entry {
    pub fn citation(&self) -> String {
        if self.changes.is_empty() { String::new() } else { format!(" ({})", self.changes.join(", ")) }
    }
}

/// An edition is stored, shown and edited as such lines.
impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.kind.map(|kind| format!("{kind}: ")).unwrap_or_default(), self.text, self.citation())
    }
}

impl Section {
    pub fn of_edition(id: String, day: String, time: Time, text: &str) -> Self {
        let entry = |line: &str| {
            let labelled = line.split_once(": ").and_then(|(kind, rest)| Some((kind.parse().ok()?, rest)));
            let rest = labelled.map_or(line, |(_, rest)| rest);
            let cited = pattern!(r" \(((?:(?:#\d+|[0-9a-f]{7})(?:, )?)+)\)$").captures(rest);
            Entry {
                kind: labelled.map(|(kind, _)| kind),
                text: rest[..cited.as_ref().map_or(rest.len(), |cited| cited.get_match().start())].into(),
                changes: cited.iter().flat_map(|cited| cited[1].split(", ")).map(String::from).collect(),
            }
        };
        let entries = text.lines().map(str::trim).filter(|line| !line.is_empty()).map(entry).collect();
        Self { id, release: None, day: Some(day), time, entries }.tidied()
    }

    pub fn title(&self) -> String {
        match (&self.release, &self.day) {
            (Some(release), Some(day)) => format!("{release} ({day})"),
            (_, day) => day.clone().unwrap_or("Unreleased".into()),
        }
    }

    pub(crate) fn tidied(self) -> Self {
        Self { entries: tidied(self.entries), ..self }
    }
}

/// By kind. Entries that read the same become one.
pub fn tidied(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut places, mut once) = (rustc_hash::FxHashMap::default(), Vec::<Entry>::new());
    for entry in entries {
        match *places.entry((entry.kind, entry.text.clone())).or_insert(once.len()) {
            place if place < once.len() => once[place].changes.extend(entry.changes),
            _ => once.push(entry),
        }
    }
    once.iter_mut().for_each(|entry| entry.changes.dedup());
    once.sort_by_key(|entry| entry.kind);
    once
}
