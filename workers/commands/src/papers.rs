//! What the standing agents have written, and a person's yes or no to it.

use anyhow::Result;
use roost_changelog::{Screen, Section};
use roost_events::lesson::{CorrectionMade, Deed};
use roost_events::paper::{EditionPublished, Fate, Genre, Paper, PaperSettled, Writing};
use roost_events::{Event, Stream};
use roost_log::Verdict;

use crate::wire::{Id, OfProject, PaperState, PaperSummary, PaperVerdict};
use crate::{Answer, Call, Instance, invalid, missing, refused, typed};

const LISTED_OF_EACH: i64 = 10;
const EDITIONS_SERVED: i64 = 366;

/// Newest first.
pub async fn list_papers(call: &Call, of: OfProject) -> Answer<Vec<PaperSummary>> {
    let mut papers = Vec::new();
    for project in call.projects(of)? {
        for genre in call.config.genres_in(project).into_iter().chain([Genre::Tasks]) {
            papers.extend(call.log.papers(genre, project, LISTED_OF_EACH).await?);
        }
    }
    papers.sort_by_key(|paper| -paper.id);
    Ok(futures::future::try_join_all(papers.iter().map(|paper| call.summary_of(paper)).collect::<Vec<_>>()).await?)
}

pub async fn show_paper(call: &Call, Id { id }: Id) -> Answer<PaperSummary> {
    Ok(call.summary_of(&call.paper(&id).await?).await?)
}

pub async fn release(call: &Call, PaperVerdict { id, text }: PaperVerdict) -> Answer<PaperSummary> {
    call.settle_paper(&id, Fate::Released, text.as_deref().map(|text| typed("the text", text, 100_000)).transpose()?)
        .await
}

pub async fn discard(call: &Call, Id { id }: Id) -> Answer<PaperSummary> {
    call.settle_paper(&id, Fate::Discarded, None).await
}

impl Call {
    async fn paper(&self, id: &str) -> Answer<Paper> {
        let none = || missing(format!("there is no paper {id:.20}: `roost papers` lists them"));
        let position = id.trim().parse().map_err(|_| none())?;
        self.record(position).await.map_err(|_| none())?;
        self.log.paper(position).await?.ok_or_else(none)
    }

    async fn settle_paper(&self, id: &str, fate: Fate, text: Option<&str>) -> Answer<PaperSummary> {
        let paper = self.paper(id).await?;
        let position = paper.id;
        let (draft, genre, mut commit) = (self.summary_of(&paper).await?, paper.begun.genre, self.commit());
        if draft.state != PaperState::Draft {
            return Err(refused(format!(
                "paper {position} is no draft: it is {}",
                draft.state.to_string().replace('_', " ")
            )));
        }
        let edited = text.map(|text| text.replace("\r\n", "\n")).filter(|text| *text != draft.text);
        let (text, project) = (edited.as_ref().unwrap_or(&draft.text), &draft.project);
        if fate == Fate::Released && genre.is_public() {
            let screen = Screen::new(&self.config.confidential)?;
            if let Some((fault, number)) =
                text.lines().zip(1..).find_map(|(line, number)| Some((screen.fault(line)?, number)))
            {
                return Err(invalid(format!("line {number} cannot be published: {fault}")));
            }
            let edition =
                EditionPublished { paper: position, covers_until: paper.begun.until.time, text: commit.blob(text) };
            commit.push(Stream::editions(genre, project), edition);
        }
        if fate == Fate::Released && edited.is_none() {
            commit.kept(project, genre.agent());
        } else {
            let (deed, after) = edited
                .as_ref()
                .map_or((Deed::Stopped, String::new()), |text| (Deed::Edited, format!("\n\nAs edited:\n{text}")));
            let work = commit.text(&format!("Draft:\n{}{after}", draft.text));
            commit.corrected(project, CorrectionMade { agent: genre.agent(), deed, item: None, said: None, work });
        }
        let settled = PaperSettled { fate, edited: edited.map(|text| commit.blob(text)) };
        commit.expect(Stream::paper(position), paper.version);
        commit.push(Stream::paper(position), settled);
        if self.log.append(commit).await? == Verdict::Conflict {
            return Err(refused(format!("someone has just settled paper {position}")));
        }
        show_paper(self, Id { id: id.into() }).await
    }

    async fn summary_of(&self, paper: &Paper) -> Result<PaperSummary> {
        let (genre, project) = (paper.begun.genre, self.config.project_name(&paper.begun.project));
        let Writing { text, remarks, .. } = match paper.final_writing() {
            Some(writing) => self.log.value(&writing).await?,
            None => Writing::default(),
        };
        let edited = paper.settled.as_ref().and_then(|settled| settled.edited);
        let state = match paper.fate() {
            Some(Fate::Released) if genre.is_public() => PaperState::Published,
            Some(Fate::Released) if paper.is_delivered => PaperState::Delivered,
            Some(Fate::Released) => PaperState::Undelivered,
            Some(Fate::Merged) => PaperState::Merged,
            Some(Fate::Discarded) => PaperState::Discarded,
            Some(Fate::Filed) => PaperState::Filed,
            None if paper.offered.is_some() => PaperState::InReview,
            None if text.is_empty() => PaperState::Writing,
            None => PaperState::Draft,
        };
        Ok(PaperSummary {
            id: paper.id,
            genre: genre.to_string(),
            agent: genre.agent().to_string(),
            project: project.into(),
            day: self.config.day_of(project, genre, paper.begun.until.time),
            is_public: genre.is_public(),
            text: if edited.is_some() { self.log.text(edited).await? } else { text },
            branch: paper.offered.as_ref().map(|offered| offered.branch.clone()),
            pull_request: paper.offered.as_ref().and_then(|offered| offered.pull),
            state,
            remarks,
        })
    }
}

impl Instance {
    /// What people have published, newest first. Anyone may read it.
    pub async fn editions(&self, genre: Genre, project: &str) -> Result<Vec<Section>> {
        let records = self.log.latest(&Stream::editions(genre, project), EDITIONS_SERVED).await?;
        let editions = records.into_iter().filter_map(|record| match record.event {
            Event::EditionPublished(edition) => Some((edition, record.time)),
            _ => None,
        });
        let mut editions: Vec<_> = editions.collect();
        editions.sort_by_key(|(edition, _)| -edition.paper);
        let texts = self.log.blobs(&Vec::from_iter(editions.iter().map(|(edition, _)| edition.text))).await?;
        let section = |((edition, time), text): ((EditionPublished, _), Option<bytes::Bytes>)| {
            let (id, day) =
                (format!("edition-{}", edition.paper), self.config.day_of(project, genre, edition.covers_until));
            Some(Section::of_edition(id, day, time, &String::from_utf8_lossy(&text?)))
        };
        Ok(editions.into_iter().zip(texts).filter_map(section).collect())
    }
}
