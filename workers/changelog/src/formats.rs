//! In each form, what a commit or a model wrote stays text.

use maud::{DOCTYPE, Html, html};
use roost_proof::pattern;

use crate::{Entry, Section};

const STYLE: &str = ":root{color-scheme:light dark}body{font:1rem/1.6 system-ui,sans-serif;max-width:42rem;margin:3rem auto;padding:0 1rem}\
    h2{margin-top:2.5rem;border-bottom:1px solid #8884}h3{font-size:1rem;margin-bottom:0}small{opacity:.75}li{overflow-wrap:anywhere}";
const NOTHING: &str = "No changes that users would notice.";

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    #[strum(serialize = "markdown", serialize = "md")]
    Markdown,
    Json,
    Atom,
    Html,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Markdown => "text/markdown; charset=utf-8",
            Self::Json => "application/json",
            Self::Atom => "application/atom+xml",
            Self::Html => "text/html; charset=utf-8",
        }
    }

    pub fn write(self, title: &str, sections: &[Section]) -> String {
        match self {
            Self::Markdown if sections.is_empty() => format!("# {}\n\n{NOTHING}\n", escaped(title)),
            Self::Markdown => sections
                .iter()
                .fold(format!("# {}\n", escaped(title)), |text, section| text + "\n" + &markdown(section)),
            Self::Json => serde_json::json!({ "title": title, "sections": sections }).to_string() + "\n",
            Self::Atom => atom(title, sections).into_string() + "\n",
            Self::Html => page(title, sections).into_string() + "\n",
        }
    }
}

fn kinds(section: &Section) -> impl Iterator<Item = &[Entry]> {
    section.entries.chunk_by(|a, b| a.kind == b.kind)
}

pub fn markdown(section: &Section) -> String {
    let mut text = format!("## {}\n", escaped(&section.title()));
    for entries in kinds(section) {
        text.extend(entries[0].kind.map(|kind| format!("\n### {kind}\n\n")));
        for entry in entries {
            text.extend([
                if entry.kind.is_some() { "- " } else { "\n" },
                &escaped(&entry.text),
                &entry.citation(),
                "\n",
            ]);
        }
    }
    text
}

/// A plain word or name between backticks is left as code.
fn escaped(text: &str) -> std::borrow::Cow<'_, str> {
    let marks = pattern!(r"`[A-Za-z0-9_ .,:/=()-]+`|[A-Za-z0-9]_+[A-Za-z0-9]|^[0-9]+[.)]|^[#+=-]|[\\`*_\[\]<>&|~${]");
    marks.replace_all(text, |found: &regex::Captures| match &found[0] {
        "<" => "&lt;".into(),
        ">" => "&gt;".into(),
        "&" => "&amp;".into(),
        // A site generator would read two of them as its template.
        "{" => "&#123;".into(),
        mark if mark.len() == 1 || mark.ends_with(['.', ')']) => {
            format!("{}\\{}", &mark[..mark.len() - 1], &mark[mark.len() - 1..])
        }
        plain => plain.to_owned(),
    })
}

fn body(section: &Section) -> Html {
    let line = |entry: &Entry| html! { (entry.text) small { (entry.citation()) } };
    html! {
        @for entries in kinds(section) {
            @match entries[0].kind {
                Some(kind) => { h3 { (kind) } ul { @for entry in entries { li { (line(entry)) } } } }
                None => { @for entry in entries { p { (line(entry)) } } }
            }
        }
    }
}

fn page(title: &str, sections: &[Section]) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body { main {
                h1 { (title) }
                @if sections.is_empty() { p { (NOTHING) } }
                @for section in sections { section id=(section.id) { h2 { (section.title()) } (body(section)) } }
            } }
        }
    }
}

fn atom(title: &str, sections: &[Section]) -> Html {
    let id =
        |name: &str| format!("urn:nightroost:{}", roost_events::ItemId::derive(&[title.as_bytes(), name.as_bytes()]));
    html! {
        (Html::from_already_escaped_const(r#"<?xml version="1.0" encoding="utf-8"?>"#))
        feed xmlns="http://www.w3.org/2005/Atom" {
            id { (id("")) }
            title { (title) }
            author { name { (title) } }
            updated { (sections.iter().map(|section| section.time).max().unwrap_or_default().format("%FT%TZ")) }
            @for section in sections {
                entry {
                    id { (id(&section.id)) }
                    title { (section.title()) }
                    updated { (section.time.format("%FT%TZ")) }
                    content type="xhtml" { div xmlns="http://www.w3.org/1999/xhtml" { (body(section)) } }
                }
            }
        }
    }
}
