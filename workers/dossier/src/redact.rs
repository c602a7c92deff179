//! Takes personal data and credentials out of outside text before a model sees it. It goes by shape: a name or a
//! street address has none, and stays.

use std::collections::HashMap;

use regex::{Captures, Regex};
use roost_proof::pattern;

#[derive(Clone, Copy, PartialEq)]
pub enum Private {
    Key,
    Address,
    /// Its shape is common in code too.
    Other,
}

/// Each repeat of a Unicode class such as `\w` is slow to compile, so those are kept few.
fn shapes() -> &'static Regex {
    pattern!(
        r#"(?x)
          (?<key> -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY-----[^-]*
                | \b(?-u: (?:sk|pk|rk)[-_][\w-]{16,} | (?:gh[pousr]|github_pat)_[\w.-]{20,} | xox[a-z]-[\w-]{10,}
                        | (?:glpat-|AIza|whsec_|npm_|SG\.)[\w.-]{20,} | AKIA[0-9A-Z]{16} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* ) )
        | (?<label> (?i:\bbearer\ | (?:password|passwd|secret|token|api_?key|session_?id)(?:=|["']:\ ?["'])) ) [[:word:].~+/!@\#$%^*[^\s[:ascii:]]-]{6,}
        | (?<login> ://[^\s/:@]+: ) [^\s/@]+ (?<at>@)
        | (?<mail> [\w.+%-]+ @ [\w-]+ (?:\.[\w-]+)* \.\p{Alphabetic}{2,} \b )
        | (?<iban> \b[A-Z]{2}[0-9]{2}(?:\ ?[A-Z0-9]{4}){3,7}(?:\ ?[0-9]{1,3})?\b )
        | (?<card> \b[2-6]\d{3}(?:[\ -]?\d){10,14}\b )
        | (?<phone> \B\+\d{1,3}(?:[\ .-]?\(?\d\)?){7,12}\b | \(\d{3}\)\ ?\d{3}-\d{4}\b | \b\d{3}-\d{2,3}-\d{4}\b )
        | (?<ip> \b(?:[0-9]{1,3}\.){3}[0-9]{1,3}\b )
        "#
    )
}

pub fn private_values(text: &str) -> impl Iterator<Item = (Private, &str)> {
    shapes().captures_iter(text).map(|found| {
        let kind = [("key", Private::Key), ("mail", Private::Address)]
            .into_iter()
            .find(|(group, _)| found.name(group).is_some());
        let whole = found.get_match();
        let start = found.name("label").map_or(whole.start(), |label| label.end());
        (kind.map_or(Private::Other, |(_, kind)| kind), &text[start..whole.end()])
    })
}

/// Each value becomes a made-up one of its kind, the same each time, so that a test written from it is safe to commit.
pub fn redact(text: &str) -> String {
    let mut seen = HashMap::new();
    let replace = |found: &Captures| {
        let is = |group| found.name(group).is_some();
        let next = seen.len() + 1;
        let number = *seen.entry(found[0].to_owned()).or_insert(next);
        match found.name("label").or(found.name("login")) {
            Some(kept) => format!("{}REDACTED{}", kept.as_str(), if is("at") { "@" } else { "" }),
            None if is("mail") => format!("person{number}@example.com"),
            None if is("ip") && found[0].starts_with("127.") => found[0].into(),
            None if is("ip") => format!("192.0.2.{}", number % 255),
            None if is("card") => "4111111111111111".into(),
            None if is("phone") => format!("+1-202-555-01{:02}", number % 100),
            None => "REDACTED".into(),
        }
    };
    shapes().replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn private_values_are_replaced_and_stay_apart() {
        let text = "jörg+shop@kunde.test and b@c.test, again jörg+shop@kunde.test, from 203.0.113.9, +49 30 5550 1234, \
            card 5500 0000 0000 0004, DE00 1234 5678 9012 3456 78, ?token=abcdéf123&x=1, postgres://app:madeup@db/shop";
        let expected = "person1@example.com and person2@example.com, again person1@example.com, from 192.0.2.3, +1-202-555-0104, \
            card 4111111111111111, REDACTED, ?token=REDACTED&x=1, postgres://app:REDACTED@db/shop";
        assert_eq!(redact(text), expected);
    }

    #[test]
    fn what_a_fix_needs_stays() {
        let text =
            "qs@6.12.2 at 2027-01-02T10:30:00+01:00, id 1700000000000, 470_000 W, cart.py:12:5, token = next(tokens)";
        assert_eq!(redact(text), text);
    }
}
