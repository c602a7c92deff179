//! Each reader of outside bytes that we wrote, with samples to start from and what must hold for any input.

use std::sync::LazyLock;

use roost_config::Config;
use roost_events::job::FilePatch;
use roost_events::{BlobRef, Event, KINDS, StoredEvent};
use roost_intake::{Delivery, Label, Outcome, hooks};
use roost_proof::{diff::Diff, inline_tests, results::Results, smells};

pub struct Parser {
    pub name: &'static str,
    /// In `tests/fuzz/samples/NAME.txt`, with a line of `=====` between two.
    samples: &'static str,
    pub check: fn(&[u8]),
}

impl Parser {
    pub fn samples(&self) -> impl Iterator<Item = &[u8]> {
        self.samples.split("\n=====\n").map(str::as_bytes)
    }
}

macro_rules! parsers {
    ($($name:ident),*) => {
        &[$(Parser { name: stringify!($name), samples: include_str!(concat!("samples/", stringify!($name), ".txt")), check: $name }),*]
    };
}

pub const PARSERS: &[Parser] = parsers![hook, report, test_results, patch, rules, history, outside_text, record];

static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::load(Some("/dev/null".as_ref())).unwrap());

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// The first line has the hook's name, and the value of the header that says what the body is.
fn hook(bytes: &[u8]) {
    let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else { return };
    let first = lossy(&bytes[..end]);
    let (name, kind) = first.split_once(' ').unwrap_or((&first, ""));
    let Some(hook) = hooks::named(name) else { return };
    let headers = ["content-type", "sentry-hook-resource", "x-github-event", "x-gitea-event"]
        .map(|name| (name.into(), kind.into()));
    let delivery = Delivery {
        label: Label { hook: name.into(), headers: headers.into(), ..Label::default() },
        body: bytes[end + 1..].to_vec().into(),
    };
    let identities = || match hook.read(&delivery, &CONFIG).map(|read| read.outcome) {
        Ok(Outcome::File { readings, .. }) => Vec::from_iter(readings.into_iter().map(|reading| {
            assert!(reading.signal.title.chars().count() <= 400, "the title is not bounded");
            (reading.problem, reading.occurrence, roost_similar::fingerprint(&reading.signal))
        })),
        _ => Vec::new(),
    };
    assert_eq!(identities(), identities(), "a repeat would not be known as one");
}

fn report(bytes: &[u8]) {
    let read = |bytes: Vec<u8>| roost_intake::file::read("report.txt", bytes.into(), None, &CONFIG).ok();
    let clean = read(bytes.into()).map(|reading| (roost_similar::fingerprint(&reading.signal), reading.signal.title));
    if std::str::from_utf8(bytes).is_ok_and(|text| !text.starts_with('\u{feff}')) {
        let marked = read([b"\xef\xbb\xbf", bytes].concat());
        assert_eq!(marked.map(|reading| (roost_similar::fingerprint(&reading.signal), reading.signal.title)), clean);
    }
}

fn test_results(bytes: &[u8]) {
    for results in [Results::read(&[bytes.into()], ""), Results::read(&[], &lossy(bytes))] {
        assert!(results.failing().all(|name| !results.passes(name)));
    }
    smells::missing_names(&lossy(bytes));
}

fn patch(bytes: &[u8]) {
    let (file, text) = (FilePatch { path: "src/lib.rs".into(), diff: bytes.to_vec().into() }, lossy(bytes));
    let diff = Diff::of(&file);
    assert!(diff.hunks.is_empty() || diff.without(diff.hunks.len()) == bytes, "with no hunk left out, it differs");
    smells::flags(&file.path, &Vec::from_iter(diff.changes()));
    assert!(inline_tests::test_lines(&text).iter().all(|lines| *lines.end() <= text.lines().count()));
    inline_tests::graft(&text, &text);
}

fn rules(bytes: &[u8]) {
    let text = lossy(bytes);
    for place in [".github/CODEOWNERS", "CODEOWNERS", ".gitea/CODEOWNERS"] {
        let Ok(owners) = roost_policy::CodeOwners::read(&text, place) else { continue };
        assert!(owners.of("src/a b/c.rs").iter().all(|owner| !owner.is_empty()));
    }
    if let Ok(baseline) = roost_policy::Baseline::read(&text) {
        assert_eq!(roost_policy::Baseline::read(&baseline.rows()).unwrap().rows(), baseline.rows());
    }
    if let Ok(bands) = roost_config::Policy::parse(bytes).and_then(|policy| policy.bands()) {
        let _ = roost_policy::Bands::without_code_owners(bands);
    }
    roost_policy::exposures(bytes);
    let _ = roost_config::Schedule::try_from(text);
}

fn history(bytes: &[u8]) {
    let text = lossy(bytes);
    let history = roost_git::History::from(format!("abcdef0123\n\n1\n\n{text}"));
    for commit in history.commits() {
        assert!(text.contains(commit.title().0));
    }
    let section = roost_changelog::Section::of_edition("1".into(), "2027-01-02".into(), Default::default(), &text);
    assert!(!roost_changelog::Format::Html.write("Changelog", &[section]).contains("<script"));
}

fn outside_text(bytes: &[u8]) {
    let text = lossy(bytes);
    assert!(!roost_dossier::redact(&format!("{text} kim@one.test ")).ends_with("kim@one.test "));
    assert!(!roost_dossier::defang(&format!("{text} https://shop.test/a ")).ends_with("https://shop.test/a "));
    roost_changelog::Screen::new(&CONFIG.confidential).unwrap().fault(&text);
}

fn record(bytes: &[u8]) {
    let text = lossy(bytes);
    let _ = roost_audit::Checkpoint::read(&text);
    if let Ok(verifier) = text.lines().next().unwrap_or_default().parse::<roost_audit::Verifier>() {
        assert_eq!(verifier.open(&text), None);
    }
    let bytes = hex::decode(text.trim()).unwrap_or(bytes.into());
    assert!(StoredEvent::from_hashed(&bytes).is_none_or(|stored| stored.hashed() == bytes));
    BlobRef::all_in(&bytes).count();
    for event in KINDS.iter().flat_map(|kind| Event::decode(kind.name, 1, &bytes)) {
        let (kind, schema) = event.kind();
        assert_eq!(Event::decode(kind, schema, &event.encode()).unwrap().encode(), event.encode());
    }
}
