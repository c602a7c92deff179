use roost_blobs::{Sealed, seal};
use roost_events::agent::{Agent, WorkMarked};
use roost_events::job::Draw;
use roost_events::landing::Deployed;
use roost_events::lesson::CorrectionMade;
use roost_events::system::{NoticeRaised, Round, RoundDue};
use roost_events::{BlobRef, Event, Position, Stream, Time, pack};
use serde::Serialize;

/// Events, their blobs and a receipt, stored together or not at all.
pub struct Commit {
    pub(crate) actor: String,
    pub(crate) trace: String,
    pub(crate) key: Option<String>,
    pub(crate) cause: Option<Position>,
    pub(crate) receipt: bool,
    pub(crate) expects: Vec<(Stream, i64)>,
    pub(crate) events: Vec<(Stream, Event)>,
    pub(crate) blobs: Vec<Sealed>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the log's last position after the commit.
    Appended(Position),
    /// The key or the receipt is in the log already.
    Duplicate,
    /// A stream is not at the expected version. Read it again and decide again.
    Conflict,
    OverLimit(Draw),
}

impl Commit {
    pub fn new(actor: impl ToString, trace: String) -> Self {
        let (expects, events, blobs) = Default::default();
        Self { actor: actor.to_string(), trace, key: None, cause: None, receipt: false, expects, events, blobs }
    }

    /// Makes this the one outcome of handling the event at `position`.
    pub fn receipt_for(mut self, position: Position) -> Self {
        self.receipt = true;
        self.caused_by(position)
    }

    pub fn caused_by(mut self, position: Position) -> Self {
        self.cause = Some(position);
        self
    }

    /// Keys are stored in the clear: they hold ids and hashes, never outside text.
    pub fn keyed(mut self, key: String) -> Self {
        self.key = Some(key);
        self
    }

    /// Version 0 expects a stream that does not exist.
    pub fn expect(&mut self, stream: Stream, version: i64) {
        self.expects.push((stream, version));
    }

    pub fn push(&mut self, stream: Stream, event: impl Into<Event>) {
        self.events.push((stream, event.into()));
    }

    pub fn blob(&mut self, content: impl AsRef<[u8]>) -> BlobRef {
        let sealed = seal(content.as_ref());
        let reference = sealed.reference;
        self.blobs.push(sealed);
        reference
    }

    pub fn value(&mut self, value: &impl Serialize) -> BlobRef {
        self.blob(pack(value))
    }

    /// No blob for no text.
    pub fn text(&mut self, text: &str) -> Option<BlobRef> {
        (!text.is_empty()).then(|| self.blob(text))
    }

    /// Tells the team.
    pub fn notice(&mut self, text: &str) {
        let notice = NoticeRaised::new(self.blob(text));
        self.push(Stream::notices(), notice);
    }

    /// A commit of its own, which counts once however many ways the news comes. `None` if `commit` is no commit's id.
    pub fn deployed(
        actor: impl ToString,
        project: &str,
        commit: &str,
        at: Time,
        release: Option<&str>,
    ) -> Option<Self> {
        let is_id = (7..=64).contains(&commit.len()) && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
        let mut news =
            Self::new(actor, String::new()).keyed(format!("deploy/{project}/{commit}/{}", at.timestamp_millis()));
        let deployed =
            Deployed { commit: commit.to_lowercase(), at, release: release.and_then(|name| news.text(name)) };
        news.push(Stream::deploys(project), deployed);
        is_id.then_some(news)
    }

    /// A piece of an agent's work has stood as it was.
    pub fn kept(&mut self, project: &str, agent: Agent) {
        self.push(Stream::marks(agent, project), WorkMarked { kept: true });
    }

    pub fn corrected(&mut self, project: &str, correction: CorrectionMade) {
        self.push(Stream::marks(correction.agent, project), WorkMarked { kept: false });
        self.push(Stream::corrections(project), correction);
    }

    pub fn round_due(&mut self, round: Round) {
        self.push(Stream::due(&round), RoundDue { round });
    }

    pub(crate) fn draws(&self) -> Vec<Draw> {
        self.events.iter().flat_map(|(_, event)| event.draws()).copied().collect()
    }
}
