//! Stack traces that a person or a test runner has pasted into text: Python's, JavaScript's and the JVM's.

use roost_events::signal::{Exception, Frame};
use roost_proof::pattern;

const SEARCHED_BYTES: usize = 50_000;

/// The first whole trace in the text.
pub fn pasted_in(text: &str) -> Option<Exception> {
    let text = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
    let lines = || text.lines().map(|line| line.trim_start_matches(['>', ' ', '\t']).trim_end());
    if text.contains("Traceback (most recent call last)") { python(lines()) } else { innermost_first(lines()) }
}

fn raised(line: &str) -> Option<Exception> {
    let found =
        pattern!(r"(?:^|\s)([\w.$]*(?:Error|Exception|Exit|Interrupt|NotExist))(?:$|:\s*(.*))").captures(line)?;
    let message = found.get(2).map_or("", |message| message.as_str());
    Some(Exception { class: found[1].into(), message: message.into(), frames: Vec::new() })
}

fn python<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Exception> {
    let mut frames = Vec::new();
    for line in lines {
        if let Some(found) = pattern!(r#"^File "(.+)", line \d+, in (\S+)"#).captures(line) {
            frames.push(Frame { file: found[1].into(), function: Some(found[2].into()), ..Frame::default() });
        } else if let Some(error) = raised(line).filter(|error| !frames.is_empty() && line.starts_with(&error.class)) {
            return Some(Exception { frames, ..error });
        }
    }
    None
}

fn innermost_first<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Exception> {
    let (mut error, mut frames) = (None, Vec::new());
    for line in lines {
        if let Some(call) = line.strip_prefix("at ").filter(|_| error.is_some()) {
            let found =
                pattern!(r"^(?:(?:async |new )?(\S+?)(?: \[as \w+\])? ?\()?(.+?)(?::\d+){1,2}\)?$").captures(call);
            frames.extend(found.map(|found| Frame {
                file: found[2].into(),
                function: found.get(1).map(|function| function.as_str().into()),
                ..Frame::default()
            }));
        } else if frames.is_empty() {
            error = raised(line).or(error);
        } else {
            break;
        }
    }
    frames.reverse();
    Some(Exception { frames, ..error? })
}
