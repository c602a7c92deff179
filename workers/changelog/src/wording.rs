//! What a change's title says: whether users would notice it, and what kind it is.

use roost_papers::one_line;
use roost_proof::paths::{is_prose, is_test};
use roost_proof::pattern;

use crate::entry::Kind;
use crate::graph::{Change, reverted_title};

const MAX_CHARS: usize = 600;

pub struct Said {
    pub kind: Kind,
    pub text: String,
    /// Its author has said that it is no chore.
    pub is_declared: bool,
}

/// `None` for a chore.
pub fn read(change: &Change) -> Option<Said> {
    let has_label = |names: &regex::Regex| change.labels.iter().any(|label| names.is_match(label));
    if has_label(pattern!(r"^((skip|no)[-_ ]changelog|internal|chore|dependencies)$")) {
        return None;
    }
    let (mut title, mut reverts) = (change.title.as_str(), 0);
    while let Some(inner) = reverted_title(title) {
        reverts += if title[..3].eq_ignore_ascii_case("rea") { 2 } else { 1 };
        title = roost_git::without_number(inner).0;
    }
    let body = change.commit.message;
    let breaks = body
        .contains("BREAKING")
        .then(|| pattern!(r"(?m)^BREAKING[ -]CHANGES?:\s*((?:.+\n?)*)").captures(body))
        .flatten();
    let mut said = read_title(&one_line(title, MAX_CHARS), breaks.is_some())?;
    if let Some(breaks) = breaks {
        said.text = format!("{}. {}", said.text, capital(&one_line(&breaks[1], MAX_CHARS)));
    }
    said.kind = match said.kind {
        _ if has_label(pattern!("security")) => Kind::Security,
        kind @ Kind::Security => kind,
        _ if reverts % 2 == 1 => Kind::Reverted,
        _ if has_label(pattern!("breaking")) => Kind::Breaking,
        Kind::Changed if has_label(pattern!(r"(?-u:\b)bug(?-u:\b)")) => Kind::Fixed,
        Kind::Changed if has_label(pattern!(r"(?-u:\b)feature(?-u:\b)")) => Kind::Added,
        kind => kind,
    };
    Some(said)
}

fn read_title(title: &str, is_breaking: bool) -> Option<Said> {
    // Emoji, and a ticket's number.
    let noise =
        pattern!(r"^(:[a-z_]+:|\p{Extended_Pictographic}\x{fe0f}?|\[?[A-Z]{2,10}-[0-9]+\]?[:. ]|[-* ])+").find(title);
    let title = &title[noise.map_or(0, |noise| noise.end())..];
    let (prefix, rest) = title.split_once(':').filter(|(prefix, _)| is_prefix(prefix)).unwrap_or(("", title));
    let (word, scope) =
        prefix.trim_end_matches(['!', ')']).split_once('(').unwrap_or((prefix.trim_end_matches('!'), ""));
    let (rest, is_breaking) = (rest.trim().trim_end_matches('.'), is_breaking || prefix.ends_with('!'));
    let (declared, scope, rest) = match word.to_ascii_lowercase().as_str() {
        "feat" | "feature" => (Some(Kind::Added), scope, rest),
        "fix" | "bug" | "bugfix" | "hotfix" => (Some(Kind::Fixed), scope, rest),
        "perf" => (Some(Kind::Changed), scope, rest),
        "security" | "sec" => (Some(Kind::Security), scope, rest),
        word if is_internal(word) => (Some(is_breaking.then_some(Kind::Breaking)?), scope, rest),
        _ if rest.len() + 1 == title.len() - prefix.len() && !prefix.is_empty() => (None, "", title),
        _ => (None, word, rest),
    };
    let is_chore = is_internal(scope) || declared.is_none() && chores().is_match(rest);
    if rest.is_empty() || is_chore && !is_breaking {
        return None;
    }
    let kind = match declared {
        _ if ["security", "sec"].contains(&scope) => Kind::Security,
        Some(Kind::Security) => Kind::Security,
        _ if is_breaking => Kind::Breaking,
        declared => declared.unwrap_or_else(|| kind_by_verb(rest)),
    };
    // The fixer's own commits name an item, which means nothing to a reader.
    let text = match rest.strip_prefix("Fix item ").and_then(|own| own.split_once(" in ")) {
        Some((_, place)) => format!("Fix a fault in {place}"),
        None if scope.is_empty() || kind == Kind::Security => capital(rest),
        None => format!("{}: {rest}", capital(scope)),
    };
    Some(Said { kind, text, is_declared: declared.is_some() || is_breaking })
}

fn is_prefix(prefix: &str) -> bool {
    pattern!(r"^[A-Za-z][A-Za-z0-9_./-]{0,24}(\([^()]{0,40}\))?!?$").is_match(prefix)
}

fn is_internal(word: &str) -> bool {
    let words = [
        "chore", "ci", "build", "test", "tests", "docs", "doc", "style", "refactor", "deps", "deps-dev", "release",
        "lint", "wip",
    ];
    words.iter().any(|internal| internal.eq_ignore_ascii_case(word))
}

fn chores() -> &'static regex::Regex {
    pattern!(
        r"(?ix) ^( (wip|bump|merge|refactor|reformat|tidy|lint|rustfmt|prettier|fixup!|squash!|amend!|satisfy)(s|ed|ing)?(?-u:\b)
            | (initial|first)\ commit | clean\ ?up(?-u:\b) | format(ting)?(\ (the\ )?(code|files))?$ | (prepare\ )?(release|version)\ v?\d | v?\d+\.\d+\S*$
            | address(ed)?\ (the\ )?(review|feedback|comments) | (upgrade|update|pin)\ \S+\ (from\ \S+\ )?to\ v?\d
            | (add|fix|update|upgrade|improve|remove|run|speed\ up)(e?s|e?d)?\ (\S+\ ){0,2}
              (typos?|tests?|ci|lint(s|ers?|ing)?|readme(\.md)?|changelog(\.md)?|docs|dependencies|lock\ ?file|clippy|dead\ code)(\ (for|in|of|to)\ .*)?$
            | (update|fix|change|tweak|stuff|misc|minor\ \w+)(e?s)?$ )"
    )
}

fn kind_by_verb(text: &str) -> Kind {
    let verb = text.split(' ').next().unwrap_or_default().to_ascii_lowercase();
    let starts = |stems: &[&str]| {
        stems.iter().any(|stem| {
            verb.strip_prefix(stem).is_some_and(|ending| ["", "s", "d", "es", "ed", "ped"].contains(&ending))
        })
    };
    match () {
        () if starts(&["add", "introduce", "support", "allow", "implement", "new", "enable", "let"]) => Kind::Added,
        () if starts(&["fix", "correct", "resolve", "prevent", "handle", "avoid", "stop", "repair", "mend"]) => {
            Kind::Fixed
        }
        () if starts(&["remove", "drop", "delete"]) => Kind::Removed,
        () => Kind::Changed,
    }
}

/// A name such as `iOS` or `parse_args` stays as it is.
fn capital(text: &str) -> String {
    let is_word = text.split([' ', ',']).next().is_some_and(|word| word.chars().all(char::is_lowercase));
    let mut letters = text.chars();
    if is_word { letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect() } else { text.into() }
}

/// Whether a change to this file could reach a user.
pub fn ships(path: &str) -> bool {
    let is_for_the_team =
        pattern!(r"^(\.[^/]+|docs?/|benches/|benchmarks?/|LICEN[CS]E)|(\.lock|-lock\.json|-lock\.yaml|go\.sum)$");
    !(is_test(path) || is_prose(path) || is_for_the_team.is_match(path))
}
