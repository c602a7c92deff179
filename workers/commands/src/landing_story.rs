//! The part of an item's story that comes after its commit.

use anyhow::Result;
use roost_events::Event;
use roost_events::item::{Item, State};
use roost_events::landing::*;
use roost_log::Log;

/// A sentence and its detail, or nothing for any other event.
pub async fn describe(log: &crate::case_file::Texts<'_>, event: &Event) -> Result<Option<(String, String)>> {
    let (text, detail) = match event {
        Event::LandingHeld(held) => (format!("It waited for {}.", held.reason), held.detail),
        Event::PushAllowed(allowed) => (format!("It may be pushed, because {}.", allowed.because), None),
        Event::FixPushed(FixPushed { commit, pull: Some(pull) }) => {
            (format!("Pull request #{pull} has commit {commit:.10}."), None)
        }
        Event::FixPushed(pushed) => (format!("Pushed commit {:.10}.", pushed.commit), None),
        Event::RevisionAsked(asked) => {
            let cause = match asked.cause {
                RevisionCause::Review(_) => "A reviewer asked for a change",
                RevisionCause::RedChecks => "Its checks fail, and it gets one repair",
                RevisionCause::Conflict => "It conflicts with the project's branch, and is made anew",
            };
            (format!("{cause}."), asked.request)
        }
        Event::MergeAllowed(MergeAllowed { commit, by_policy: true, .. }) => (
            format!(
                "Policy allows {commit:.10} to merge: it is trusted, proven, unflagged, in band direct, and green."
            ),
            None,
        ),
        Event::MergeAllowed(allowed) => {
            (format!("{:.10} may merge: a person approved it, and it is green.", allowed.commit), allowed.approvers)
        }
        Event::FixEnqueued(_) => ("It is in the merge queue.".into(), None),
        Event::FixMerged(merged) => (format!("Its change is on the project's branch, in {:.10}.", merged.commit), None),
        Event::PullClosed(_) => ("It was closed without a merge.".into(), None),
        Event::FixDeployed(FixDeployed { live_since: Some(_) }) => ("It is deployed.".into(), None),
        Event::FixDeployed(_) => ("A deploy has taken it out again.".into(), None),
        Event::FixHeld(_) => ("The problem has not come back in the quiet period.".into(), None),
        Event::RevertOffered(RevertOffered { pull: Some(pull) }) => {
            (format!("A gate closed after it went out. Pull request #{pull} reverts it."), None)
        }
        Event::RevertOffered(_) => {
            ("A gate closed after it went out. Later changes are in the way of a revert.".into(), None)
        }
        Event::FixReverted(_) => ("It has been reverted.".into(), None),
        _ => return Ok(None),
    };
    Ok(Some((text, log.text(detail).await?)))
}

/// In one line, unless landing has yet to begin.
pub async fn standing(log: &Log, item: &Item) -> Result<Option<String>> {
    let (id, landing) = (&item.id, &item.landing);
    let place = landing.pull().map_or("Proven".into(), |pull| format!("In pull request #{pull}"));
    Ok(Some(match (item.state(), &landing.held) {
        (State::Fixed | State::InReview, Some(held)) => {
            let how = format!("Read `roost diff {id}`, then run `roost approve {id} --commit {:.12}`.", held.commit);
            let more = [log.text(held.detail).await?, if held.reason.wants_approval() { how } else { String::new() }];
            format!("{place}, and waiting for {}. {}", held.reason, more.join(" ").trim()).trim().into()
        }
        (State::InReview, None) if landing.enqueued => format!("{place}, and in the merge queue."),
        (State::InReview, None) => format!("{place}."),
        (State::Merged, _) => "Merged, and waiting for a deploy (`roost deployed`).".into(),
        (State::Live, _) => "Deployed. It is resolved if the problem stays away for the quiet period.".into(),
        (State::Resolved, _) => "Resolved: it is deployed, and the problem has stopped.".into(),
        _ => return Ok(None),
    }))
}
