use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

/// UTF-8, or UTF-16 with a byte order mark. Line ends become `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed && !text.contains('\0'), "it is not UTF-8 text: save it as UTF-8");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Errors are one line, with the line number and the nearest known name.
pub fn parse_toml<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let text = decode_text(bytes).with_context(|| format!("cannot read {name}"))?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(before).filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("{name}, line {line}: {}", with_suggestion(error.message().trim()).replace('\n', ", "))
    })
}

/// serde says "unknown field `a`, expected one of `b`, `c`".
pub fn with_suggestion(message: &str) -> String {
    let names: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match names.split_first() {
        Some((given, known)) if message.starts_with("unknown field") => unknown("key", given, known),
        Some((given, known)) if message.starts_with("unknown variant") => unknown("value", given, known),
        _ => message.into(),
    }
}

pub fn unknown(what: &str, given: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    let likeness = |name: &&str| strsim::jaro_winkler(&given.to_lowercase(), name);
    match known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(&nearest) > 0.8 => format!("unknown {what} `{given}`; did you mean `{nearest}`?"),
        Some(_) => format!("unknown {what} `{given}`; use one of: {}", known.join(", ")),
        None => format!("unknown {what} `{given}`"),
    }
}
