//! Output. Reports and models wrote much of it, so none of it may steer the terminal.

use std::io::Write;

use anyhow::Result;
use roost_commands::wire::Line;
use serde::Serialize;

pub fn plain(text: &str) -> String {
    let steers =
        |letter: char| letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|letter| steers(letter) && letter != '\n' && letter != '\t', "\u{fffd}")
}

pub fn say(text: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", plain(text.as_ref()))?)
}

pub fn progress(text: impl AsRef<str>) {
    let text = plain(text.as_ref());
    let line = match roost_runtime::trace::is_json() {
        true => serde_json::json!({ "timestamp": chrono::Utc::now(), "level": "INFO", "message": text }).to_string(),
        false => text,
    };
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// `value` as one line of JSON, or else its text.
pub fn show<T: Serialize>(json: bool, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
    if json { Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(value)?)?) } else { say(text(value)) }
}

/// A line of an item's story, with at most `detail_lines` of its detail beneath.
pub fn story_line(line: &Line, time: &str, detail_lines: usize) -> String {
    let lines: Vec<_> = line.detail.lines().collect();
    // A long detail is a program's output, which explains itself in its first line and its last.
    let shown = match lines.len().checked_sub(detail_lines) {
        Some(cut @ 2..) => [&[lines[0], "[...]"], &lines[cut + 1..]].concat(),
        _ => lines,
    };
    let indent = " ".repeat(time.len() + 4);
    shown.iter().fold(format!("{time}  {}", line.text), |text, detail| format!("{text}\n{indent}{detail}"))
}
