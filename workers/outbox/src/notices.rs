//! A notice becomes a letter for each way that the team is told.

use roost_events::letter::{Letter, LetterDrafted, Purpose, Recipient};
use roost_events::system::{Ask, Audience, NoticeRaised, Press};
use roost_events::{Position, Stream};
use roost_log::Commit;
use roost_stages::Context;

pub fn address(context: &Context, notice: &NoticeRaised, position: Position, commit: &mut Commit) {
    let config = &context.config;
    let people = match &notice.audience {
        Audience::Channel => Vec::new(),
        Audience::EscalatedIn(project) => {
            let named = config.project(project).and_then(|project| project.support.escalate_to.as_deref());
            named.map_or_else(|| config.notified(), |name| vec![name])
        }
        Audience::OwnerOf(agent) => config.teammate(*agent).map_or_else(|| config.notified(), |own| vec![&own.owner]),
        Audience::Team => config.notified(),
    };
    let mut recipients: Vec<_> = people.into_iter().map(|name| Recipient::Teammate(commit.blob(name))).collect();
    recipients.extend(config.slack.notices.as_ref().map(|_| Recipient::TeamChannel));
    for (number, to) in recipients.into_iter().enumerate() {
        let letter = LetterDrafted {
            announces: notice.announces.clone(),
            asks: notice.asks.clone(),
            ..LetterDrafted::new(to, Purpose::Notice, notice.text)
        };
        commit.push(Stream::letter_for(&format!("notice {position} {number}")), letter);
    }
}

/// Each button's label and value.
pub fn buttons(letter: &Letter) -> Vec<(&'static str, String)> {
    let Some(ask) = &letter.drafted.asks else { return Vec::new() };
    let labels = match ask {
        Ask::Item(_) => ["Approve", "Decline"],
        Ask::Drafts(_) => ["Send now", "Veto"],
        Ask::Proposal(_) => ["Allow", "Refuse"],
        Ask::Paper(_) => ["Release", "Discard"],
        Ask::Tasks(_) => return Vec::new(),
    };
    let press = |yes| serde_json::json!(Press { ask: ask.clone(), yes, seen: letter.drafted_at }).to_string();
    labels.into_iter().zip([true, false].map(press)).collect()
}

/// Where the console shows what it asks about, if the console's address is known.
pub fn link(config: &roost_config::Config, letter: &Letter) -> Option<String> {
    let path = match letter.drafted.asks.as_ref().filter(|_| config.console.url.is_some())? {
        Ask::Item(id) => format!("/items/{id}"),
        Ask::Drafts(_) => "/outbox".into(),
        Ask::Proposal(_) | Ask::Tasks(_) => "/".into(),
        Ask::Paper(_) => "/papers".into(),
    };
    Some(config.console.link(&path))
}
