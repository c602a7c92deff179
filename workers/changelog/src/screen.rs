//! The validator for all that is public. It goes by shape and by the operator's lists, so a bare name passes it.

use anyhow::Result;
use regex::Regex;
use roost_config::Confidential;
use roost_dossier::private_values;
use roost_proof::pattern;

use crate::entry::{Entry, Kind};
use crate::graph::Change;
use crate::wording::Said;

const REMOVED: &str = "[removed]";

pub struct Screen {
    listed: Option<Regex>,
    disclosed: Vec<String>,
}

impl Screen {
    pub fn new(confidential: &Confidential) -> Result<Self> {
        let Confidential { customers, hosts, disclosed } = confidential;
        let word = |name: &String| name.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"[\s_-]*");
        let hosts = hosts
            .iter()
            .map(|host| format!(r"([\w-]+\.)*{}(:\d+)?", regex::escape(host.trim().trim_start_matches(['*', '.']))));
        let names: Vec<_> = customers.iter().map(word).filter(|name| !name.is_empty()).chain(hosts).collect();
        // Scripts without spaces have no word boundaries.
        let listed = format!(r"(?i)(?-u:\b{{start-half}})({})(?-u:\b{{end-half}})", names.join("|"));
        Ok(Self {
            listed: (!names.is_empty()).then(|| Regex::new(&listed)).transpose()?,
            disclosed: disclosed.iter().map(|name| name.trim().to_uppercase()).collect(),
        })
    }

    /// Compiles the patterns on another thread, which takes as long as git takes to read one release.
    pub fn warm_up() {
        std::thread::spawn(|| Self { listed: None, disclosed: Vec::new() }.fault(""));
    }

    pub(crate) fn entry(&self, change: &Change, said: Said) -> Entry {
        let (message, mut kind) = (change.commit.message, said.kind);
        if kind == Kind::Security || is_about_security(&said.text) || advisories().is_match(message) {
            // A citation would lead to the fix, and so to the hole.
            if !self.is_disclosed(message) && !self.is_disclosed(&said.text) {
                return Entry { kind: Some(Kind::Security), text: "Security improvements".into(), changes: Vec::new() };
            }
            kind = Kind::Security;
        }
        let cited = change.pull.map_or_else(|| change.commit.id[..7].into(), |pull| format!("#{pull}"));
        Entry { kind: Some(kind), text: self.mask(&said.text), changes: vec![cited] }
    }

    fn is_disclosed(&self, text: &str) -> bool {
        let mut named = advisories().find_iter(text).peekable();
        named.peek().is_some() && named.all(|name| self.disclosed.contains(&name.as_str().to_uppercase()))
    }

    /// Why a text that a model or a person wrote may not be published.
    pub fn fault(&self, text: &str) -> Option<&'static str> {
        if (is_about_security(text) || advisories().is_match(text)) && !self.is_disclosed(text) {
            return Some("it tells of a security hole that is not disclosed");
        }
        (self.mask(text) != text).then_some("it has a secret, someone's data, a customer's name, a host or a link")
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        // An invisible letter would hide a value from every pattern.
        let mut text = if text.is_ascii() {
            text.into()
        } else {
            pattern!(r"[\p{Cf}\x{fffe}\x{ffff}--\x{200d}]").replace_all(text, "").into_owned()
        };
        let shapes = pattern!(
            r#"(?x) [a-zA-Z][a-zA-Z0-9+.-]*://[^\s)>"']+
              | (?i: [a-z0-9-]+(\.[a-z0-9-]+)*\.(internal|corp|intranet|lan|svc|cluster\.local|amazonaws\.com)(\.[a-z0-9-]+)*
                   | [a-z0-9]+([.-][a-z0-9]+)+\.local
                   | ([a-z0-9-]+[.-])?(internal|staging|corp|prod|vpn|db[0-9]*)[.-]([a-z0-9-]+\.)+(com|net|org|io|dev|co|cloud) ) (:[0-9]+)? (?-u:\b)
              | (?-u:\b) ([0-9a-f]{1,4}:){2,7}(:?[0-9a-f]{1,4}:?){1,6}(?-u:\b)
              | (?<kept> (?-u:\b)(?i:(reported|requested|found|suggested)\ by|thanks(\ to)?|thank\ you|cc),?\  ) (@[A-Za-z0-9_-]+|\p{Lu}[\p{L}'-]+(\ \p{Lu}[\p{L}'-]+)*)
              | (?<kept2> (?-u:\b)(for|of|from)\ (customer|client|tenant|user)\  ) \p{Lu}\p{Ll}[\p{L}&'-]*(\ \p{Lu}[\p{L}&'-]*)*
              | (?<kept3> (?i:password|passwd|secret|token|api_?key)(\ ?=\ ?|:\ |\ (is|to)\ ) ) \S*[0-9]\S*[^\s.,]
              | (?<long> [A-Za-z0-9+_=-]{24,} )"#
        );
        if shapes.is_match(&text) {
            let replace = |found: &regex::Captures| match found.name("long").map(|long| long.as_str()) {
                Some(long) if long.bytes().filter(u8::is_ascii_digit).count() < 4 => long.to_owned(),
                _ if pattern!(r"^[0-9:]+$").is_match(&found[0]) && found[0].len() <= 8 => found[0].to_owned(),
                _ => {
                    ["kept", "kept2", "kept3"]
                        .iter()
                        .find_map(|kept| found.name(kept))
                        .map_or("", |kept| kept.as_str())
                        .to_owned()
                        + REMOVED
                }
            };
            text = shapes.replace_all(&without_private_values(text), replace).into_owned();
        } else {
            text = without_private_values(text);
        }
        match &self.listed {
            Some(listed) => listed.replace_all(&text, REMOVED).into_owned(),
            None => text,
        }
    }
}

fn without_private_values(text: String) -> String {
    let values: Vec<_> = private_values(&text).map(|(_, value)| value.to_owned()).collect();
    values.iter().fold(text, |text, value| text.replace(value, REMOVED))
}

fn advisories() -> &'static Regex {
    pattern!(r"(?i-u)\b(CVE-\d{4}-\d+|GHSA(-\w{4}){3}|RUSTSEC-\d{4}-\d+)\b")
}

fn is_about_security(text: &str) -> bool {
    let words = pattern!(
        r"(?ix-u) \b( xss | csrf | ssrf | xxe | rce | idor | sqli | redos | vulnerab\w* | exploit\w* | security\ (hole|flaw|bug|issue)
            | (sql|command|code|shell|header|html|script|template|ldap)\ injection | (path|directory)\ traversal | cross-site | open\ redirect
            | (remote|arbitrary)\ (code|file) | privilege\ escalation | account\ takeover | (buffer|heap)\ overflow | use[-\ ]after[-\ ]free
            | timing\ attack | denial\ of\ service | session\ (fixation|hijack\w*) | unauthori[sz]ed\ access
            | (auth\w*|login|permission|access|2fa|mfa)\ (check\ )?bypass\w* | bypass\w*\ (of\ )?(the\ )?(auth\w*|login|permission|2fa|mfa) )\b"
    );
    words.is_match(text)
}
