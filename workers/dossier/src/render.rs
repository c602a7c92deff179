//! The text of a dossier, within a size that the model can hold.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use roost_events::job::Model;
use roost_events::signal::Signal;
use roost_proof::smells::words;

use crate::redact::redact;
use crate::{Codebase, Suspect};

const MAX_BYTES: usize = 48_000;
const FRAMES_SHOWN: usize = 12;

/// Sections in order of worth. Each takes at most its share of the whole.
pub struct Dossier {
    text: String,
    size: usize,
    /// The repository's files that it quotes.
    pub quoted: Vec<String>,
    /// The report's words, to find the place in a long file where no line is known.
    report_words: BTreeSet<String>,
}

/// Redacts and fences text that anyone could have written. It cannot close its own fence.
pub fn outside_text(text: &str) -> String {
    format!("<outside-text>\n{}\n</outside-text>", redact(text.trim()).replace("</", "<\u{200b}/"))
}

impl Dossier {
    /// Fills under half of the smallest context on the route, which leaves room for the conversation.
    pub fn for_route(route: &[Model]) -> Self {
        let tokens = route.iter().map(|model| (model.context_tokens - model.output_tokens) as usize).min();
        Self {
            text: String::new(),
            size: tokens.map_or(MAX_BYTES, |tokens| MAX_BYTES.min(tokens * 3 / 2)),
            quoted: Vec::new(),
            report_words: BTreeSet::new(),
        }
    }

    pub fn into_text(self) -> String {
        self.text.trim_end().into()
    }

    pub fn section(&mut self, heading: &str, body: &str) {
        if !body.trim().is_empty() {
            self.text += &format!("# {heading}\n{}\n\n", body.trim_end());
        }
    }

    /// In bytes.
    pub fn share(&self, percent: usize) -> usize {
        self.size * percent / 100
    }

    /// `text`, cut to `percent` of the dossier's size.
    pub fn clip(&self, text: &str, percent: usize) -> String {
        match text.floor_char_boundary(self.share(percent)) {
            end if end < text.len() => format!("{}\n[cut short]", &text[..end]),
            _ => text.into(),
        }
    }

    /// Leaves out the user, request and local variables that a Sentry event may carry.
    pub fn report(&mut self, signal: &Signal) {
        let mut trace = String::new();
        for exception in signal.exceptions.iter().rev() {
            trace += &format!("\n{}: {}\n", exception.class, self.clip(&exception.message, 3));
            let has_own = exception.frames.iter().any(|frame| frame.in_app == Some(true));
            for frame in
                exception.frames.iter().rev().filter(|frame| !has_own || frame.in_app == Some(true)).take(FRAMES_SHOWN)
            {
                let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
                trace += &format!("  at {} ({}{line})\n", frame.function.as_deref().unwrap_or("?"), frame.file);
                trace.extend(frame.code.iter().map(|code| format!("      {}\n", self.clip(code.trim(), 2))));
            }
        }
        let text = format!("{}\n{}\n{}", signal.title, self.clip(&signal.body, 20), self.clip(&trace, 15));
        self.section("The report", &outside_text(&text));
    }

    /// The whole file if it fits in `percent` of the dossier, and otherwise the lines around the suspect one.
    pub async fn code(&mut self, codebase: &Codebase, suspect: &Suspect, percent: usize) -> Result<()> {
        let text = codebase.text(&suspect.path).await?;
        let lines: Vec<_> = text.lines().collect();
        let centre = suspect
            .line
            .map_or_else(|| self.likeliest_line(&lines), |line| (line as usize).saturating_sub(1))
            .min(lines.len());
        let (mut first, mut end, mut room) = (centre, centre, self.share(percent));
        let mut take = |line: Option<&&str>| {
            line.and_then(|line| room.checked_sub(line.len() + 1)).map(|left| room = left).is_some()
        };
        loop {
            let (below, above) = (take(lines.get(end)), take(first.checked_sub(1).and_then(|index| lines.get(index))));
            (first, end) = (first - usize::from(above), end + usize::from(below));
            if !(above || below) {
                break;
            }
        }
        if first < end {
            let part =
                if end - first < lines.len() { format!(", lines {} to {end}", first + 1) } else { String::new() };
            self.section(
                &format!("File {}{part}", suspect.path),
                &format!("```\n{}\n```", lines[first..end].join("\n")),
            );
            self.quoted.push(suspect.path.clone());
        }
        Ok(())
    }

    /// The middle of the stretch with the most of the report's words, the rare ones counting most.
    fn likeliest_line(&self, lines: &[&str]) -> usize {
        let matches: Vec<Vec<_>> = lines
            .iter()
            .map(|line| words(line).into_iter().filter(|word| self.report_words.contains(*word)).collect())
            .collect();
        let mut counts = std::collections::HashMap::new();
        matches.iter().flatten().for_each(|word| *counts.entry(*word).or_insert(0_usize) += 1);
        let worth = |stretch: &[Vec<&str>]| {
            stretch
                .iter()
                .flatten()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(|word| word.len() * 1000 / counts[word])
                .sum::<usize>()
        };
        let best =
            matches.chunks(10).map(worth).enumerate().filter(|(_, worth)| *worth > 0).max_by_key(|(_, worth)| *worth);
        best.map_or(0, |(stretch, _)| stretch * 10 + 5)
    }

    /// The first suspects, sharing half of the dossier.
    pub async fn suspects(&mut self, codebase: &Codebase, suspects: &[Suspect], signal: &Signal) -> Result<()> {
        self.report_words = words(&format!("{} {}", signal.title, signal.body)).into_iter().map(String::from).collect();
        for (suspect, percent) in suspects.iter().zip([28, 14, 8]) {
            self.code(codebase, suspect, percent).await?;
        }
        self.report_words.clear();
        Ok(())
    }

    /// The repository's own instructions to agents, and what was last done where the fault seems to be.
    pub async fn background(&mut self, codebase: &Codebase, suspects: &[Suspect]) -> Result<()> {
        if let Some(name) = ["AGENTS.md", "CLAUDE.md"].into_iter().find(|name| codebase.has(name)) {
            self.section(&format!("The team's instructions, from {name}"), &self.clip(&codebase.text(name).await?, 10));
        }
        if let Some(Suspect { path, line }) = suspects.first() {
            let commits =
                codebase.revision.recent_commits(path, line.map(|line| (line.saturating_sub(5).max(1), line + 5)));
            // A long history is not worth a long wait, and a line may be one that the file no longer has.
            if let Ok(Ok(commits)) = tokio::time::timeout(Duration::from_secs(2), commits).await {
                self.section(&format!("Recent commits there in {path}"), &redact(&self.clip(&commits, 3)));
            }
        }
        Ok(())
    }

    pub fn layout(&mut self, codebase: &Codebase) {
        let mut paths: Vec<_> = codebase.paths().collect();
        paths.sort_by_cached_key(|path| path.matches('/').count());
        paths.truncate(300);
        self.section("Files of the repository, those nearest its top first", &self.clip(&paths.join("\n"), 5));
    }
}
