//! What a lesson may say, and when two say the same.

use std::collections::BTreeSet;

use anyhow::Result;
use roost_dossier::private_values;
use roost_events::agent::Agent;
use roost_events::lesson::{Lesson, Lessons, Teaching};
use roost_log::Log;
use roost_papers::one_line;
use roost_proof::pattern;
use rust_stemmers::{Algorithm, Stemmer};

const MAX_CHARS: usize = 400;
const MAX_WORDS: usize = 10;

/// Tidied. A lesson is shown to jobs for every customer, and may be kept in git, so it holds nobody's data.
pub fn checked(teaching: Teaching) -> Result<Teaching, String> {
    let text = one_line(&teaching.text, usize::MAX);
    let when: Vec<_> = teaching.when.iter().map(|word| one_line(word, 80)).filter(|word| !word.is_empty()).collect();
    let all = format!("{text} {when:?} {:?}", teaching.guard);
    match &teaching.guard {
        _ if text.is_empty() || text.chars().count() > MAX_CHARS => {
            Err(format!("a lesson has from 1 to {MAX_CHARS} characters"))
        }
        _ if when.len() > MAX_WORDS => Err(format!("a lesson has at most {MAX_WORDS} words in `when`")),
        _ if pattern!(r"[\p{Cf}--\x{200c}\x{200d}]").is_match(&text) => Err("it has a hidden character".into()),
        _ if private_values(&all).next().is_some() => {
            Err("it has a secret, an address or a number of someone's".into())
        }
        Some(guard) => roost_policy::check_guard(&guard.pattern, &guard.paths).map_err(|error| error.to_string()),
        None => Ok(()),
    }?;
    Ok(Teaching { text, when, ..teaching })
}

/// A project's lessons, each with what it says.
pub struct Known {
    pub lessons: Lessons,
    pub teachings: Vec<Teaching>,
}

impl Known {
    pub async fn read(log: &Log, project: &str) -> Result<Self> {
        let lessons = log.lessons(project).await?;
        let blobs = match lessons.all.is_empty() {
            true => Vec::new(),
            false => log.blobs(&Vec::from_iter(lessons.all.iter().map(|lesson| lesson.teaching))).await?,
        };
        let teachings =
            blobs.into_iter().map(|blob| blob.and_then(|blob| roost_events::unpack(&blob).ok()).unwrap_or_default());
        Ok(Self { lessons, teachings: teachings.collect() })
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Lesson, &Teaching)> {
        self.lessons.all.iter().zip(&self.teachings)
    }

    /// The newest of that agent's that say the same come first.
    pub fn twins(&self, agent: Agent, text: &str) -> impl Iterator<Item = &Lesson> {
        self.iter()
            .rev()
            .filter(move |(lesson, known)| lesson.agent == agent && are_alike(&known.text, text))
            .map(|(lesson, _)| lesson)
    }
}

/// The same words that matter, in the same order: "prefer a to b" is not "prefer b to a", and "never" is not "always".
pub fn are_alike(a: &str, b: &str) -> bool {
    let (stemmer, fillers) = (
        Stemmer::create(Algorithm::English),
        BTreeSet::from([
            "a", "an", "the", "please", "always", "do", "should", "must", "you", "any", "that", "is", "be",
        ]),
    );
    let stems = |text: &str| {
        let text = pattern!(r"\b(never|don['’]t|mustn['’]t|shouldn['’]t)\b")
            .replace_all(&text.to_lowercase(), "not")
            .into_owned();
        let words = text
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty() && !fillers.contains(word));
        words.map(|word| stemmer.stem(word).into_owned()).collect::<Vec<_>>()
    };
    stems(a) == stems(b)
}

#[cfg(test)]
mod tests {
    use super::are_alike;

    #[test]
    fn a_rewording_is_alike_and_a_contradiction_is_not() {
        assert!(are_alike("Never default a missing rate.", "Please do not default any missing rates"));
        assert!(!are_alike("Never default a missing rate.", "Always default a missing rate."));
        assert!(!are_alike("Prefer tabs to spaces.", "Prefer spaces to tabs."));
    }
}
