//! Editions as a pull request. While one is open, later editions join it, as two would conflict.

use anyhow::Result;
use roost_events::agent::Autonomy;
use roost_events::lesson::{CorrectionMade, Deed};
use roost_events::paper::{Fate, Genre, Offered, Paper, PaperOffered, PaperSettled, Writing};
use roost_events::system::{Round, RoundDue};
use roost_events::{Event, Record, Stream};
use roost_git::Revision;
use roost_log::Commit;
use roost_stages::{Age, Context, Offer, Routine};

use crate::formats::markdown;
use crate::{Changelog, Section};

/// Older editions are no longer looked after.
const EDITIONS: i64 = 60;

#[async_trait::async_trait]
impl Routine for Changelog {
    async fn react(&self, context: &Context, record: &Record, _: &mut Commit) -> Result<()> {
        let project = match (&record.event, record.stream.paper_id()) {
            (Event::RoundDue(RoundDue { round: Round::Landing(project) }), _) => project.clone(),
            (Event::PaperWritten(_), Some(id)) => {
                context.log.paper(id).await?.map(|paper| paper.begun.project).unwrap_or_default()
            }
            _ => return Ok(()),
        };
        for genre in [Genre::Changelog, Genre::Journal] {
            if let Some(file) = context.config.file_for(&project, genre) {
                let editions = Editions { context, project: &project, genre, file };
                context.tend(&format!("the {genre} of {project}"), editions.tend()).await?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Editions<'a> {
    context: &'a Context,
    project: &'a str,
    genre: Genre,
    file: &'a str,
}

fn marker(paper: &Paper) -> String {
    format!(
        "<!-- edition {} -->",
        paper.begun.until.commit.as_deref().unwrap_or_default().chars().take(12).collect::<String>()
    )
}

impl Editions<'_> {
    async fn tend(&self) -> Result<()> {
        let Self { context, project, genre, .. } = *self;
        let mut waiting = context.log.papers(genre, project, EDITIONS).await?;
        waiting.retain(|paper| paper.final_writing().is_some() && paper.settled.is_none());
        if waiting.is_empty() {
            return Ok(());
        }
        let switches = context.log.switches().await?;
        let may_offer = switches.holding(project, genre.agent()).is_none()
            && switches.rung(project, genre.agent()).0 > Autonomy::ProposalOnly;
        let mut open = None;
        for paper in waiting.iter().rev() {
            let (mut commit, stream) = (Commit::new(context.role, String::new()), Stream::paper(paper.id));
            commit.expect(stream.clone(), paper.version);
            match &paper.offered {
                Some(offered) => match self.fate_of(paper, offered, &mut commit).await? {
                    Some(fate) => commit.push(stream, PaperSettled { fate, edited: None }),
                    None => {
                        open = Some(offered.branch.clone());
                        continue;
                    }
                },
                None if may_offer => {
                    let branch = open.get_or_insert(format!("roost/{genre}-{}", paper.id));
                    commit.push(stream, PaperOffered { offered: self.offer(paper, branch).await? });
                }
                None => continue,
            }
            context.log.append(commit).await?;
        }
        Ok(())
    }

    async fn text_at(&self, revision: &Revision) -> Result<String> {
        revision.text_to_edit(self.file).await
    }

    /// `None` while it is open.
    async fn fate_of(&self, paper: &Paper, offered: &Offered, commit: &mut Commit) -> Result<Option<Fate>> {
        let (context, agent) = (self.context, self.genre.agent());
        let (is_open, is_merged) = context.standing_of(self.project, offered).await?;
        if is_merged || self.text_at(&context.tip(self.project, Age::Recent).await?).await?.contains(&marker(paper)) {
            commit.kept(self.project, agent);
            return Ok(Some(Fate::Merged));
        }
        if !is_open {
            let work = commit.text(&self.writing(paper).await?);
            commit.corrected(self.project, CorrectionMade { agent, deed: Deed::Closed, item: None, said: None, work });
        }
        Ok((!is_open).then_some(Fate::Discarded))
    }

    async fn writing(&self, paper: &Paper) -> Result<String> {
        let Some(writing) = paper.final_writing() else { return Ok(String::new()) };
        Ok(self.context.log.value::<Writing>(&writing).await?.text)
    }

    async fn offer(&self, paper: &Paper, branch: &str) -> Result<Offered> {
        let (Self { context, project, genre, file }, time) = (*self, paper.begun.until.time);
        let tip = context.tip(project, Age::Now).await?;
        let on = tip.repository.branch(branch).await.unwrap_or(tip);
        let (day, mut text) = (context.config.day_of(project, genre, time), self.text_at(&on).await?);
        let mut files = Vec::new();
        if !text.contains(&marker(paper)) {
            let section = markdown(&Section::of_edition(String::new(), day, time, &self.writing(paper).await?));
            let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
            // Above the newest section, and below whatever introduces the file.
            let newest = roost_proof::pattern!(r"(?m)^(<!-- edition |## )").find(&text).map(|found| found.start());
            let (before, after) = if newest.is_some() || text.is_empty() { ("", "\n") } else { ("\n", "") };
            let addition = format!("{before}{}\n{section}{after}", marker(paper)).replace('\n', line_end);
            text.insert_str(newest.unwrap_or(text.len()), &addition);
            files.push((file.into(), text));
        }
        let body = "Edit it as you like. Nightroost adds later editions to this branch, and never merges it.".into();
        let offer =
            Offer { branch: branch.into(), on: &on, files, title: format!("docs: update the {genre}"), body, time };
        context.offer(project, offer).await
    }
}
