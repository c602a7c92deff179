//! Work that a person gives the coding agent directly, or takes over from an agent.

use roost_events::Stream;
use roost_events::item::{FixRequested, ItemKind};
use roost_events::signal::Author;
use roost_intake::{Filing, Reading, file};

use crate::wire::{Assignment, ItemSummary, NewRequest, NewTask};
use crate::{Answer, Call, invalid, typed};

const MAX_CHARS: usize = 8000;

pub async fn request(call: &Call, new: NewRequest) -> Answer<ItemSummary> {
    let given = new.text.as_deref().filter(|text| new.id.is_none() || !text.trim().is_empty());
    let text = given.map(|text| typed("the task", text, MAX_CHARS)).transpose()?.unwrap_or_default();
    if let Some(id) = &new.id {
        return call.decide(id, new.seen, None, |item, _, commit| item.send_to_agent(commit.text(text))).await;
    }
    let (config, project) = (&call.config, call.config.project_named(new.project.as_deref()).map_err(invalid)?);
    let reading = file::task(typed("the task", text, MAX_CHARS)?);
    // The same words again are another request.
    let reading =
        Reading { kind: ItemKind::Feature, problem: format!("request/{}", rand::random::<u128>()), ..reading };
    let mut commit = call.commit();
    let id = Filing { actor: &call.caller.actor(), config, project, reading, order: None, imported: false }
        .open(&mut commit);
    let requested = FixRequested { instructions: commit.text(text), is_follow_up: false };
    commit.push(Stream::item(&id), requested);
    call.log.append(commit).await?;
    call.find(&id.0).await
}

/// An agent wrote it from outside text, so it is trusted no more than that text is.
pub async fn take_on(call: &Call, new: NewTask) -> Answer<ItemSummary> {
    let (config, project) = (&call.config, call.config.project_named(new.project.as_deref()).map_err(invalid)?);
    let reading = Reading { author: Author::Anyone, ..file::task(typed("the work", &new.text, MAX_CHARS)?) };
    let filing = Filing { actor: &call.caller.actor(), config, project, reading, order: None, imported: false };
    let id = filing.file(&call.log).await?.item().ok_or_else(|| invalid("it opens no item"))?.0;
    let program = Some(format!("Hand-offs to {}", call.caller.account.name));
    crate::ledger::assign(call, Assignment { id, program, owner: None }).await
}
