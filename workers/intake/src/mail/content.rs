//! A mail's text and attachments.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use mail_parser::{Message, MessageParser, MessagePart, PartFlags, PartKind, PartRole, html_to_text};
use roost_proof::pattern;

use super::{Headers, Parts};

const MAX_PARTS: usize = 1000;
const MAX_DEPTH: usize = 50;
const MAX_HEADER_BYTES: usize = 1 << 20;
/// The rest stays in the stored mail.
const MAX_TEXT_BYTES: usize = 500_000;
const ENCLOSED_READ: usize = 20;

#[derive(Default)]
pub struct Content {
    pub text: String,
    pub attachments: Vec<(String, Bytes)>,
    /// Mails that are attached to it. Those attached to them in turn are not opened.
    pub enclosed: Vec<Enclosed>,
    /// Of all its parts, such as `message/delivery-status`.
    pub types: Vec<String>,
}

pub struct Enclosed {
    pub from: Option<String>,
    pub subject: String,
    pub text: String,
    /// Hotmail marks the copy in a complaint like this, and sends no report.
    pub is_complained_of: bool,
}

/// Parses within the limits.
pub fn with_message<T>(raw: &[u8], read: impl FnOnce(&Message) -> Result<T>) -> Result<T> {
    // Under another type the parser leaves an enclosed mail closed, so that its parts do not count as this mail's.
    static ENCLOSING: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let header = r"(?im-u)^(content-type\s*:(?:[^;\n]|\n[ \t]|\([^)]*\)){0,200}?)(rfc822|global|digest)";
        regex::bytes::Regex::new(header).expect("a valid pattern")
    });
    let raw = raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw).trim_ascii_start();
    let start = &raw[..raw.len().min(MAX_HEADER_BYTES)];
    let has_body = raw.len() == start.len()
        || ["\n\n", "\n\r\n"].iter().any(|gap| memchr::memmem::find(start, gap.as_bytes()).is_some());
    ensure!(has_body, "the mail's headers are larger than {} MB", MAX_HEADER_BYTES >> 20);

    let flat = ENCLOSING.replace_all(raw, b"${1}x-${2}");
    let parser = MessageParser::new().max_parts(MAX_PARTS).max_depth(MAX_DEPTH);
    let message = parser.parse(&flat[..]).context("it has no From or Subject header")?;
    let has_flag = |flag| message.parts().any(|part| part.flags().contains(flag));
    ensure!(!has_flag(PartFlags::HEADER_LIMIT), "the mail has too many headers or addresses");
    ensure!(!has_flag(PartFlags::NESTING_LIMIT) && !has_flag(PartFlags::LIMIT_REACHED), {
        format!("the mail has more than {MAX_PARTS} parts, or its parts are nested more than {MAX_DEPTH} deep")
    });
    read(&message)
}

impl Content {
    pub fn of(message: &Message) -> Result<Self> {
        let mut content =
            Self { text: text_of(message), types: message.parts().map(type_of).collect(), ..Self::default() };
        // The parser counts an image between text parts as body, and not as an attachment.
        for part in message.parts().filter(|part| part.is_attachment() || part.role() == PartRole::MediaBody) {
            let name = part.attachment_name().unwrap_or("attachment");
            content.attach(name.into(), Bytes::copy_from_slice(&part.decoded()), type_of(part) == "message/x-rfc822");
        }
        Ok(content)
    }

    pub fn of_parts(parts: Parts) -> Result<Self> {
        ensure!(parts.attachments.len() <= MAX_PARTS, "the mail has more than {MAX_PARTS} parts");
        let text = if parts.text.trim().is_empty() { from_html(&parts.html) } else { parts.text };
        let mut content = Self { text: tidy(&text), ..Self::default() };
        parts.attachments.into_iter().for_each(|(name, bytes)| content.attach(name, bytes, false));
        Ok(content)
    }

    fn attach(&mut self, name: String, bytes: Bytes, is_mail: bool) {
        if (is_mail || name.to_lowercase().ends_with(".eml")) && self.enclosed.len() < ENCLOSED_READ {
            // One that cannot be read is still an attachment.
            self.enclosed.extend(with_message(&bytes, |message| {
                let headers = Headers(message);
                Ok(Enclosed {
                    from: headers.address("From").map(|(address, _)| address),
                    subject: headers.subject().unwrap_or_default(),
                    text: text_of(message),
                    is_complained_of: headers.has("X-HmXmrOriginalRecipient"),
                })
            }));
        }
        self.attachments.push((name, bytes));
    }

    /// Its own text, and then that of the mails attached to it.
    pub fn whole_text(&self) -> String {
        let enclosed = self.enclosed.iter().map(|Enclosed { from, subject, text, .. }| {
            format!(
                "\n\n--- Attached mail ---\nFrom: {}\nSubject: {subject}\n\n{text}",
                from.as_deref().unwrap_or_default()
            )
        });
        tidy(&enclosed.fold(self.text.clone(), |text, more| text + &more))
    }
}

fn type_of(part: MessagePart) -> String {
    part.content_type()
        .map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()).to_lowercase())
        .unwrap_or_default()
}

fn text_of(message: &Message) -> String {
    let get_text = |part: MessagePart| match part.kind() {
        PartKind::Text => Some(stray_lines(message, part) + &part.text()?),
        PartKind::Html => Some(from_html(&part.text()?)),
        _ => None,
    };
    let plain = tidy(&Vec::from_iter(message.text_body().filter_map(get_text)).join("\n"));
    if plain.is_empty() { tidy(&Vec::from_iter(message.html_body().filter_map(get_text)).join("\n")) } else { plain }
}

/// Text that follows a part's headers with no empty line between, which the parser takes for broken headers.
fn stray_lines(message: &Message, part: MessagePart) -> String {
    let after_headers = part.headers().iter().next_back().map_or(part.offset_body(), |last| last.offset_end()) as usize;
    let stray =
        String::from_utf8_lossy(message.raw().get(after_headers..part.offset_body() as usize).unwrap_or_default());
    if stray.trim().is_empty() { String::new() } else { stray.into() }
}

/// Blocks end lines, which is how the headers of a forward are told apart.
fn from_html(html: &str) -> String {
    html_to_text(&pattern!(r"(?i)</(div|tr|li|h\d|blockquote|table)>|<div\b|<hr\b").replace_all(html, "<br>$0"))
}

fn tidy(text: &str) -> String {
    let text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace("\r\n", "\n").replace('\u{feff}', "");
    text.trim().into()
}
