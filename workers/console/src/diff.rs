//! A patch, in colour.

use maud::{Html, html};

/// A longer diff gets a page of its own.
pub fn fits_on_a_page(diff: &str) -> bool {
    diff.len() <= 30_000 && diff.lines().count() <= 500
}

/// A character that cannot be seen could make the code read other than it runs.
fn visible(line: &str) -> String {
    let is_hidden = |letter: char| {
        letter.is_control() && letter != '\t'
            || matches!(letter, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
    };
    line.chars()
        .map(|letter| if is_hidden(letter) { letter.escape_unicode().to_string() } else { letter.into() })
        .collect()
}

pub fn render(diff: &str) -> Html {
    let (mut is_in_hunk, mut rows, mut number) = (false, Vec::new(), 0_u32);
    for line in diff.lines() {
        is_in_hunk = line.starts_with("@@") || is_in_hunk && !line.starts_with("diff --git ");
        let (class, text) = match line.split_at_checked(1) {
            _ if line.starts_with("diff --git ") => {
                let both = &line["diff --git ".len()..];
                let path = both.get(both.len() / 2 + 1..).and_then(|second| second.strip_prefix("b/"));
                ("file", path.filter(|path| both.starts_with(&format!("a/{path} "))).unwrap_or(both))
            }
            _ if !is_in_hunk && ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => continue,
            Some(("@", _)) => {
                let start = line.split('+').nth(1).and_then(|rest| rest.split([',', ' ']).next()?.parse().ok());
                number = start.unwrap_or(1_u32).saturating_sub(1);
                ("hunk", line)
            }
            Some(("+", _)) if is_in_hunk => ("add", line),
            Some(("-", _)) if is_in_hunk => ("del", line),
            Some((" ", _)) => ("same", line),
            _ => ("hunk", line),
        };
        let is_numbered = ["add", "same"].contains(&class);
        number += u32::from(is_numbered);
        rows.push((class, is_numbered.then_some(number), visible(text)));
    }
    html! { div.diff { @for (class, number, text) in rows { div class=(class) data-n=[number] { (text) } } } }
}
