//! A report as weighted terms.

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::FxHashMap;
use unicode_segmentation::UnicodeSegmentation;

/// The rest of a longer report is a log.
const BODY_BYTES: usize = 10_000;
const LONGEST_WORD: usize = 60;

pub type Term = u32;

#[derive(Default)]
pub struct Vocabulary {
    stems: FxHashMap<Box<str>, Term>,
    /// Words repeat, and stemming them is most of the work.
    words: FxHashMap<Box<str>, Box<[Term]>>,
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.stems.len()
    }

    /// A term counts by the logarithm of its repeats, and one more for being in the title.
    pub fn weigh(&mut self, title: &str, body: &str) -> Box<[(Term, f32)]> {
        let mut counts = FxHashMap::<Term, (f32, f32)>::default();
        for (text, bonus) in [(body, 0.0), (title, 1.0)] {
            let runs = text[..text.floor_char_boundary(BODY_BYTES)].split(|letter: char| !letter.is_alphanumeric());
            // Scripts that use no spaces come apart into single characters.
            for word in runs.flat_map(str::unicode_words).filter(|word| word.len() <= LONGEST_WORD) {
                for term in self.terms_in(word) {
                    let count = counts.entry(*term).or_default();
                    *count = (count.0 + 1.0, bonus);
                }
            }
        }
        counts.into_iter().map(|(term, (count, bonus))| (term, 1.0 + count.ln() + bonus)).collect()
    }

    /// `fileReader` is also `file` and `reader`.
    fn terms_in(&mut self, word: &str) -> &[Term] {
        if !self.words.contains_key(word) {
            let (whole, parts, stemmer) =
                (word.to_lowercase(), word.to_snake_case(), Stemmer::create(Algorithm::English));
            let forms = parts.split('_').filter(|_| parts.contains('_')).chain([whole.as_str()]);
            let terms = forms.map(|form| {
                let next = self.stems.len() as Term;
                *self.stems.entry(stemmer.stem(form).into()).or_insert(next)
            });
            self.words.insert(word.into(), terms.collect());
        }
        &self.words[word]
    }
}
