use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::agent::Agent;
use crate::item::Lane;
use crate::paper::Genre;
use crate::system::{Round, Scheduled};

/// An event's place in the log. Positions start at 1 and have no gaps.
pub type Position = i64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ItemId(pub String);

impl ItemId {
    /// The same identity always gives the same id, so that two processes that meet one bug agree without a lookup.
    pub fn derive(identity: &[&[u8]]) -> Self {
        const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        let digest = identity.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part)));
        Self(digest.finalize()[..12].iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect())
    }

    /// Sentry's issue ids hold across projects, and across a change of configuration.
    pub fn of_sentry(problem: &str) -> Self {
        Self::derive(&[b"", problem.as_bytes()])
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A job is named by the position of the event that requested it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId(pub Position);

/// The name of a sequence of events whose versions count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream(pub String);

impl Stream {
    pub fn item(id: &ItemId) -> Self {
        Self(format!("item/{id}"))
    }

    /// Apart from the item's own stream, so that a storm of alerts never conflicts with a decision.
    pub fn signals(id: &ItemId) -> Self {
        Self(format!("signals/{id}"))
    }

    pub fn job(id: JobId) -> Self {
        Self(format!("job/{}", id.0))
    }

    pub fn schedule(name: Scheduled, project: &str) -> Self {
        Self(format!("schedule/{name}/{project}"))
    }

    pub fn snapshot(tree: &str) -> Self {
        Self(format!("snapshot/{tree}"))
    }

    pub fn set_aside() -> Self {
        Self("set-aside".into())
    }

    /// One of many streams that are found by outside text. The name holds only a hash of it.
    pub fn hashed(kind: &str, text: &str) -> Self {
        Self(format!("{kind}/{}", hex::encode(&Sha256::digest(text)[..16])))
    }

    /// Leads from an outside name, such as a mail's id, to an item.
    pub fn name(text: &str) -> Self {
        Self::hashed("name", text)
    }

    pub fn address(address: &str) -> Self {
        Self::hashed("address", address)
    }

    pub fn conversation(id: &ItemId) -> Self {
        Self(format!("conversation/{id}"))
    }

    /// The item that it is about, which for a conversation is not the item that owns it.
    pub fn subject(&self) -> Option<ItemId> {
        self.item_id().or_else(|| Some(ItemId(self.0.strip_prefix("conversation/")?.into())))
    }

    pub fn letter(id: &str) -> Self {
        Self(format!("letter/{id}"))
    }

    /// The same cause always gives the same letter.
    pub fn letter_for(cause: &str) -> Self {
        Self::letter(&ItemId::derive(&[b"letter", cause.as_bytes()]).0)
    }

    pub fn letter_id(&self) -> Option<&str> {
        self.0.strip_prefix("letter/")
    }

    pub fn switches() -> Self {
        Self("switches".into())
    }

    pub fn gates(project: &str) -> Self {
        Self(format!("gates/{project}"))
    }

    pub fn deploys(project: &str) -> Self {
        Self(format!("deploys/{project}"))
    }

    pub fn canary(project: &str) -> Self {
        Self(format!("canary/{project}"))
    }

    pub fn environment_checks(project: &str) -> Self {
        Self(format!("environment/{project}"))
    }

    /// `repository` is a project's name, or the path that `roost fix` was given.
    pub fn accepted_environments(repository: &str) -> Self {
        Self::hashed("accepted-environment", repository)
    }

    pub fn lane(project: &str, lane: Lane) -> Self {
        Self(format!("lane/{lane}/{project}"))
    }

    /// Of one of the streams of gates, deploys, canaries, environment checks and lessons.
    pub fn project(&self) -> Option<&str> {
        ["gates/", "deploys/", "canary/", "environment/", "lessons/"]
            .iter()
            .find_map(|start| self.0.strip_prefix(start))
    }

    pub fn deferred() -> Self {
        Self("deferred".into())
    }

    pub fn due(round: &Round) -> Self {
        Self(format!("due/{round}"))
    }

    pub fn polls(round: &Round) -> Self {
        Self(format!("polls/{round}"))
    }

    pub fn import(asked_at: Position) -> Self {
        Self(format!("import/{asked_at}"))
    }

    pub fn imports() -> Self {
        Self("imports".into())
    }

    pub fn notices() -> Self {
        Self("notices".into())
    }

    pub fn configuration() -> Self {
        Self("configuration".into())
    }

    pub fn erasures() -> Self {
        Self("erasures".into())
    }

    pub fn parked() -> Self {
        Self("parked".into())
    }

    pub fn people() -> Self {
        Self("people".into())
    }

    pub fn programs() -> Self {
        Self("programs".into())
    }

    pub fn proposals() -> Self {
        Self("proposals".into())
    }

    pub fn proposal(made_at: Position) -> Self {
        Self(format!("proposal/{made_at}"))
    }

    pub fn acceptances() -> Self {
        Self("acceptances".into())
    }

    pub fn questions() -> Self {
        Self("questions".into())
    }

    pub fn question(asked_at: Position) -> Self {
        Self(format!("question/{asked_at}"))
    }

    pub fn question_id(&self) -> Option<Position> {
        self.0.strip_prefix("question/")?.parse().ok()
    }

    pub fn papers_due(genre: Genre, project: &str) -> Self {
        Self(format!("papers-due/{genre}/{project}"))
    }

    pub fn papers(genre: Genre, project: &str) -> Self {
        Self(format!("papers/{genre}/{project}"))
    }

    pub fn paper(begun_at: Position) -> Self {
        Self(format!("paper/{begun_at}"))
    }

    pub fn paper_id(&self) -> Option<Position> {
        self.0.strip_prefix("paper/")?.parse().ok()
    }

    pub fn editions(genre: Genre, project: &str) -> Self {
        Self(format!("editions/{genre}/{project}"))
    }

    pub fn marks(agent: Agent, project: &str) -> Self {
        Self(format!("marks/{agent}/{project}"))
    }

    pub fn corrections(project: &str) -> Self {
        Self(format!("corrections/{project}"))
    }

    pub fn lessons(project: &str) -> Self {
        Self(format!("lessons/{project}"))
    }

    pub fn item_id(&self) -> Option<ItemId> {
        let id = self.0.strip_prefix("item/").or_else(|| self.0.strip_prefix("signals/"))?;
        Some(ItemId(id.into()))
    }

    pub fn job_id(&self) -> Option<JobId> {
        self.0.strip_prefix("job/")?.parse().ok().map(JobId)
    }
}
