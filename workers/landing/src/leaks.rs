//! What goes to a forge may be public, so it is searched for secrets and for people's data first.

use anyhow::{Context as _, Result};
use roost_dossier::{Private, private_values};
use roost_events::item::Item;
use roost_events::job::Patch;
use roost_events::signal::Signal;
use roost_proof::diff::Diff;
use roost_proof::pattern;
use roost_stages::Context;

/// The names and addresses of those who reported it.
pub fn people_in(signals: &[Signal]) -> Vec<String> {
    let envelopes = signals.iter().filter_map(Signal::envelope);
    let named =
        envelopes.flat_map(|envelope| envelope.forwarded.iter().map(|mail| &mail.from).chain(&envelope.writer_name));
    let addresses =
        signals.iter().filter_map(|signal| signal.reporter.as_ref()).filter(|reporter| reporter.contains('@'));
    named.chain(addresses).filter(|name| name.contains(['@', ' '])).cloned().collect()
}

/// Where the first of it is, in the lines that the item's patch adds.
pub async fn in_patch(context: &Context, item: &Item) -> Result<Option<String>> {
    let patch: Patch = context.log.value(&item.fix.patch.as_ref().context("the item has no patch")?.patch).await?;
    let signals = context.signals(item).await?;
    let (people, reported) = (people_in(&signals), format!("{signals:?}").to_lowercase());
    let is_made_up = pattern!(r"(?i)(@|\.)(example(\.\w+)?|test|invalid|localhost)$|^(127\.|0\.0\.0\.0)");
    let is_private = |(kind, value): (Private, &str)| match kind {
        Private::Key => true,
        // A report's own value is private, however made-up it looks.
        Private::Address => !is_made_up.is_match(value) || reported.contains(&value.to_lowercase()),
        Private::Other => !is_made_up.is_match(value) && reported.contains(&value.to_lowercase()),
    };
    for file in &patch.files {
        let diff = Diff::of(file);
        let (added, removed): (Vec<_>, Vec<_>) = diff.changes().partition(|line| line.is_added);
        let is_new = |value: &str| removed.iter().all(|line| !line.text.contains(value));
        let leaking = added.iter().find(|line| {
            let lowered = line.text.to_lowercase();
            private_values(&line.text).filter(|(_, value)| is_new(value)).any(is_private)
                || people.iter().any(|name| lowered.contains(&name.to_lowercase()))
        });
        if let Some(line) = leaking {
            return Ok(Some(format!("See line {} of {}.", line.number, file.path)));
        }
    }
    Ok(None)
}
