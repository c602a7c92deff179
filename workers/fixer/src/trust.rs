//! What of an item's signals a try is shown. A patch can go to a forge unseen only if all of that was trusted.

use anyhow::Result;
use roost_dossier::Codebase;
use roost_events::item::Item;
use roost_events::signal::{Author, Signal};
use roost_stages::Context;

/// With whether it is trusted.
pub async fn signal_for(context: &Context, item: &Item, codebase: &Codebase) -> Result<(Signal, bool)> {
    if context.forge_of(item).is_none() {
        return Ok((context.signal(item).await?, false));
    }
    // A revision reads the earlier patch too.
    let earlier = item.landing.revision.as_ref().filter(|_| item.builds_on().is_some());
    let is_clean = earlier.is_none_or(|_| !item.landing.pushed_unseen);
    if item.opened.author != Author::Anyone {
        return Ok((context.signal_from(item, |author| author != Author::Anyone).await?, is_clean));
    }
    let whole = context.signal(item).await?;
    Ok(match codebase.without_outside_text(&whole).await? {
        Some(blind) if earlier.is_some() || item.fix.failed_tries.is_empty() => (blind, is_clean),
        None if earlier.is_some() => {
            (Signal { title: "The report is withheld.".into(), ..Signal::default() }, is_clean)
        }
        _ => (whole, false),
    })
}
