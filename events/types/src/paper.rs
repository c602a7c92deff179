//! What a standing agent writes about a period: an edition of the changelog, a brief, a teammate's note.
//! A paper is named by the position at which it was begun.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::agent::{Agent, Name};
use crate::{BlobRef, Event, Position, Record, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Genre {
    Changelog,
    Journal,
    Brief,
    Digest,
    /// The period's corrections, distilled.
    Lessons,
    /// The tasks in a teammate's reply. It has no schedule.
    Tasks,
    #[serde(untagged)]
    #[strum(default)]
    Own(Name),
}

impl Genre {
    pub const SCHEDULED: [Self; 5] = [Self::Changelog, Self::Journal, Self::Brief, Self::Digest, Self::Lessons];

    pub fn agent(self) -> Agent {
        match self {
            Self::Changelog | Self::Journal => Agent::Changelog,
            Self::Brief | Self::Digest | Self::Tasks => Agent::Lark,
            Self::Lessons => Agent::Tutor,
            Self::Own(name) => Agent::Own(name),
        }
    }

    /// Any other is for the team.
    pub fn is_public(self) -> bool {
        matches!(self, Self::Changelog | Self::Journal)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperDue {
    pub genre: Genre,
    pub project: String,
    pub slot: Time,
}

/// How far the log and the repository had got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub position: Position,
    pub time: Time,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperBegun {
    pub genre: Genre,
    pub project: String,
    pub since: Mark,
    pub until: Mark,
    /// All that it is written from, in its genre's own form.
    pub material: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperWritten {
    /// A [`Writing`].
    pub writing: BlobRef,
    /// Otherwise a critic reads it first.
    pub is_final: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Writing {
    pub text: String,
    /// For the team: what a validator or a critic took out, or objected to.
    pub remarks: Vec<String>,
    pub hand_offs: Vec<HandOff>,
    /// It goes nowhere without a person, whatever its agent's rung.
    pub is_doubted: bool,
}

/// Work for someone else. It is proposed, and whoever allows that owns it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandOff {
    pub text: String,
    /// Otherwise it is for the panel.
    pub is_for_fixer: bool,
}

impl HandOff {
    /// Cut to what a person can be shown whole, also in a chat message. `None` for no text.
    pub fn new(text: &str, is_for_fixer: bool) -> Option<Self> {
        (!text.is_empty()).then(|| Self { text: text[..text.floor_char_boundary(1500)].into(), is_for_fixer })
    }
}

/// Read back from the repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offered {
    pub branch: String,
    pub pull: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperOffered {
    pub offered: Offered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperSettled {
    pub fate: Fate,
    /// A person's text, in place of the agent's.
    pub edited: Option<BlobRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Released,
    Merged,
    Discarded,
    /// It had nothing to say, or nothing that is for reading.
    Filed,
}

/// Someone on the team has been sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PaperDelivered {}

/// Anyone may now read it. Only `web` may append this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EditionPublished {
    pub paper: Position,
    pub covers_until: Time,
    pub text: BlobRef,
}

#[derive(Clone, Debug)]
pub struct Paper {
    pub id: Position,
    pub begun: PaperBegun,
    pub version: i64,
    pub writings: Vec<PaperWritten>,
    pub offered: Option<Offered>,
    pub settled: Option<PaperSettled>,
    pub is_delivered: bool,
}

impl Paper {
    /// `None` if the first record begins no paper.
    pub fn from_records<'a>(first: &Record, own: impl IntoIterator<Item = &'a Record>) -> Option<Self> {
        let Event::PaperBegun(begun) = &first.event else { return None };
        let (writings, offered, settled, is_delivered) = Default::default();
        let mut paper =
            Self { id: first.position, begun: begun.clone(), version: 0, writings, offered, settled, is_delivered };
        for record in own {
            paper.version = record.version;
            match &record.event {
                Event::PaperWritten(written) => paper.writings.push(written.clone()),
                Event::PaperOffered(offer) => paper.offered = Some(offer.offered.clone()),
                Event::PaperSettled(settled) => paper.settled = Some(settled.clone()),
                Event::PaperDelivered(_) => paper.is_delivered = true,
                _ => {}
            }
        }
        Some(paper)
    }

    pub fn final_writing(&self) -> Option<BlobRef> {
        self.writings.last().filter(|written| written.is_final).map(|written| written.writing)
    }

    pub fn fate(&self) -> Option<Fate> {
        self.settled.as_ref().map(|settled| settled.fate)
    }

    /// It was sent to the team, and is not known to have reached anyone.
    pub fn is_undelivered(&self) -> bool {
        self.fate() == Some(Fate::Released) && !self.begun.genre.is_public() && !self.is_delivered
    }
}
