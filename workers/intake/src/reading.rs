//! What a source makes of an input.

use bytes::Bytes;
use roost_events::Time;
use roost_events::item::ItemKind;
use roost_events::signal::{Author, Signal, Source};
use serde_json::{Value, json};

use crate::mail::{Acceptance, Returned};
use roost_events::system::Press;

/// An input that reports a problem, or adds to one.
#[derive(Debug)]
pub struct Reading {
    pub source: Source,
    pub author: Author,
    pub kind: ItemKind,
    pub signal: Signal,
    /// Kept as what came in.
    pub body: Bytes,
    pub attachments: Vec<Bytes>,
    /// Names the problem. Inputs that share it are one item.
    pub problem: String,
    /// Names this occurrence. Inputs that share it are one signal.
    pub occurrence: String,
    /// What a project may list to receive it, such as a Sentry project's slug and id.
    pub addressed_to: Vec<String>,
    pub thread: Thread,
    /// False for what only adds to an item that exists.
    pub opens: bool,
    pub is_answer: bool,
    /// The problem has happened again, rather than been talked about again.
    pub is_occurrence: bool,
    /// Its item opens once it has this many signals.
    pub signals_needed: u64,
    pub weight: Option<u32>,
}

/// Names by which one input finds the item of another.
#[derive(Debug, Default)]
pub struct Thread {
    /// It joins the item of the first of these that is known.
    pub follows: Vec<String>,
    pub own: Option<String>,
    /// Claimed if it opens an item, for inputs that came first and arrive later.
    pub awaits: Vec<String>,
    /// How a later input would have awaited it. Only the first with its `own` name may follow this.
    pub awaited_as: Option<String>,
}

impl Reading {
    pub fn new(source: Source, problem: String, occurrence: String, signal: Signal, body: Bytes) -> Self {
        Self {
            source,
            author: Author::Anyone,
            kind: ItemKind::Bug,
            signal,
            body,
            attachments: Vec::new(),
            problem,
            occurrence,
            addressed_to: Vec::new(),
            thread: Thread::default(),
            opens: true,
            is_answer: false,
            is_occurrence: false,
            signals_needed: 1,
            weight: None,
        }
    }
}

#[derive(Debug)]
pub enum Outcome {
    File {
        project: String,
        readings: Vec<Reading>,
    },
    /// With the reason.
    Ignore(String),
    /// The content is elsewhere, and fetch will get it.
    Defer,
    /// The sender is testing the address, and wants this back.
    Echo(Value),
    /// The team must hear of it.
    Alarm(String),
    Returned(Returned),
    /// It may approve a proposal, or answer a brief. If it does not, it is the other.
    Accepts(Acceptance, Box<Outcome>),
    /// A button of ours was pressed, by the person with this name as a reporter.
    Pressed(String, Press),
    /// Something has changed on a project's forge, and perhaps this commit was deployed at this time.
    Stir {
        project: String,
        deployed: Option<(String, Time)>,
    },
}

impl Outcome {
    pub fn file(project: &str, reading: Reading) -> Self {
        Self::File { project: project.into(), readings: vec![reading] }
    }
}

#[derive(Debug)]
pub struct Read {
    /// For `roost inspect`: the sender's `event`, `action` and `outside_id`, and whatever else the source knows.
    pub fields: Value,
    pub outcome: Outcome,
    /// A signature that does not cover the content, and so may be used for one content only.
    pub signature: Option<String>,
}

impl Read {
    pub fn new(fields: Value, outcome: Outcome) -> Self {
        Self { fields, outcome, signature: None }
    }

    /// All that `roost inspect` shows.
    pub fn describe(self, source: &str) -> Value {
        let mut shown = json!({
            "source": source, "event": null, "action": null, "outside_id": null, "title": null, "top_frame": null, "facts": {},
            "body": null,
        });
        let (outcome, readings) = match &self.outcome {
            Outcome::File { project, readings } => (format!("filed under project {project}"), &readings[..]),
            Outcome::Ignore(reason) => (format!("ignored: {reason}"), &[][..]),
            Outcome::Defer => ("filed once its content is fetched".into(), &[][..]),
            Outcome::Stir { project, .. } => (format!("the forge of project {project} is looked at"), &[][..]),
            Outcome::Returned(returned) => (format!("a report on letter {}", returned.letter), &[][..]),
            Outcome::Accepts(..) => ("an approval, if it answers a proposal's mail".into(), &[][..]),
            Outcome::Pressed(user, _) => (format!("a button, pressed by {user}"), &[][..]),
            Outcome::Echo(_) => ("answered".into(), &[][..]),
            Outcome::Alarm(text) => (format!("the team is told: {text}"), &[][..]),
        };
        if let Some(Reading { signal, author, .. }) = readings.last() {
            let read = json!({
                "title": signal.title, "body": signal.body, "reporter": signal.reporter, "author": author,
                "signals": readings.iter().map(|reading| &reading.signal.title).collect::<Vec<_>>(),
                "crash": roost_similar::fingerprint(signal).map(crate::digest),
            });
            extend(&mut shown, read);
        }
        extend(&mut shown, self.fields);
        shown["outcome"] = outcome.into();
        shown
    }
}

/// Sets the fields of `more` in `object`.
pub fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}
