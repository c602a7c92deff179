//! Anything that is sent to a person: a mail, a Slack message, or a comment on an issue.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::job::Draw;
use crate::{BlobRef, Event, ItemId, Position, Record, Time};

/// It can name nobody who has not written to us or is not in the configuration, so no model can choose one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    /// Whoever wrote the `signal.received` at this position, on the channel that they wrote on.
    WriterOf(Position),
    /// The blob is their key in `people`.
    Teammate(BlobRef),
    /// `slack.notices`
    TeamChannel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Notice,
    /// For the teammate who wrote to Wren.
    Findings,
    Answer,
    /// The fix is live.
    Fixed,
    /// A person's word on what becomes of the report.
    Reply,
}

impl Purpose {
    /// Any other is a draft first.
    pub fn is_for_team(self) -> bool {
        matches!(self, Self::Notice | Self::Findings)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterDrafted {
    pub to: Recipient,
    pub purpose: Purpose,
    pub text: BlobRef,
    pub about: Option<About>,
    /// The drafts whose veto windows start when this has been delivered.
    pub announces: Vec<Announcement>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub asks: Option<crate::system::Ask>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub item: ItemId,
    /// How many signals the recipient's thread had. One more voids a draft.
    pub thread_length: i64,
    /// The validator could read it, or no model wrote it.
    pub is_checked: bool,
    /// What the teammate who is told of the draft should know.
    pub briefing: Option<BlobRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub letter: String,
    /// Its text as drafted, which tells it from a later draft of the same letter.
    pub draft: BlobRef,
    pub window_seconds: u32,
}

/// A teammate has been told. The window counts only time in which a veto could have been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterAnnounced {
    pub due_at_uptime: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterEdited {
    pub text: BlobRef,
}

/// A person says to send it now, or again. Only `web` may append this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterReleased {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterVetoed {}

/// Its window, or its pause after a refusal, has run out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterDue {}

/// From here on it may have been sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterClaimed {
    pub draws: Vec<Draw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterSettled {
    pub state: LetterState,
    pub detail: Option<BlobRef>,
    pub retry_at: Option<Time>,
}

/// A report of it has come back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LetterBounced {
    pub is_complaint: bool,
}

/// The stream is named for an address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddressSuppressed {
    pub on: bool,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    Display,
    EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LetterState {
    Draft,
    Queued,
    Sending,
    /// Refused for now, and tried again.
    Deferred,
    Sent,
    Failed,
    /// It may or may not have arrived. Only a person sends it again.
    Unknown,
    /// Written to a folder, as there is no SMTP server.
    NotSent,
    Vetoed,
    /// Overtaken by events.
    Void,
}

impl LetterState {
    /// Whether a person can still edit it, send it or stop it.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Sending | Self::Sent | Self::Vetoed | Self::Void)
    }
}

#[derive(Clone, Debug)]
pub struct Letter {
    pub id: String,
    pub drafted: LetterDrafted,
    pub drafted_at: Position,
    pub version: i64,
    pub text: BlobRef,
    pub state: LetterState,
    pub detail: Option<BlobRef>,
    pub is_released: bool,
    pub is_announced: bool,
    pub due_at_uptime: Option<i64>,
    pub retry_at: Option<Time>,
    pub deferrals: u32,
    /// It has been counted against the limits.
    pub has_drawn: bool,
}

impl Letter {
    /// A letter that was voided may be drafted anew.
    pub fn from_records(records: &[Record]) -> Option<Self> {
        let start = records.iter().rposition(|record| matches!(record.event, Event::LetterDrafted(_)))?;
        let Record { event: Event::LetterDrafted(drafted), stream, position, .. } = &records[start] else {
            return None;
        };
        let mut letter = Self {
            id: stream.letter_id()?.into(),
            drafted: drafted.clone(),
            drafted_at: *position,
            version: records.last()?.version,
            text: drafted.text,
            state: if drafted.purpose.is_for_team() { LetterState::Queued } else { LetterState::Draft },
            detail: None,
            is_released: false,
            is_announced: false,
            due_at_uptime: None,
            retry_at: None,
            deferrals: 0,
            has_drawn: false,
        };
        records[start..].iter().for_each(|record| letter.fold(&record.event));
        Some(letter)
    }

    fn fold(&mut self, event: &Event) {
        match event {
            Event::LetterAnnounced(announced) => {
                (self.is_announced, self.due_at_uptime) = (true, Some(announced.due_at_uptime))
            }
            Event::LetterEdited(edited) => self.text = edited.text,
            Event::LetterReleased(_) => {
                (self.is_released, self.deferrals) = (true, 0);
                self.enter(LetterState::Queued);
            }
            Event::LetterVetoed(_) => self.enter(LetterState::Vetoed),
            Event::LetterDue(_) => self.enter(LetterState::Queued),
            Event::LetterClaimed(_) => {
                self.has_drawn = true;
                self.enter(LetterState::Sending);
            }
            Event::LetterSettled(settled) => {
                self.enter(settled.state);
                self.deferrals += u32::from(settled.state == LetterState::Deferred);
                (self.detail, self.retry_at) = (settled.detail, settled.retry_at);
            }
            _ => {}
        }
    }

    fn enter(&mut self, state: LetterState) {
        (self.state, self.detail, self.due_at_uptime, self.retry_at) = (state, None, None, None);
    }

    /// The part of its Message-ID before the `@`. Nobody who has not seen the mail can guess it.
    pub fn token(&self) -> String {
        format!("roost.{}.{}", self.id, hex::encode(self.drafted.text.id))
    }
}

impl LetterDrafted {
    pub fn new(to: Recipient, purpose: Purpose, text: BlobRef) -> Self {
        Self { to, purpose, text, about: None, announces: Vec::new(), asks: None }
    }
}
