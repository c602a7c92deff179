//! Decides an item's history again, under the rules that it records, and holds each step to the standing rules.

use super::*;
use crate::job::{JobRequested, Task};
use crate::landing::{Band, PushGround, Switch, Switches};
use crate::{Event, Position, Record, Role};

/// The events that do not follow from those before them, each with why. `records` is one item's stream.
pub fn recheck(records: &[Record], switches: &Switches) -> Vec<(Position, &'static str)> {
    let (Some(mut item), mut faults) = (Item::from_records(records.first()), Vec::new()) else {
        return Vec::from_iter(records.first().map(|first| (first.position, "its item was never opened")));
    };
    // Only a ruling records its rules, and no other step depends on them but for the number of tries.
    let lenient = Rules { spread: 1, lanes: Vec::new(), max_changed_lines: 0, tries: u32::MAX, rung: None };
    let mut due = None;
    for record in &records[1..] {
        let follows = |rules: &Rules| item.clone().advance(Vec::new(), rules);
        let is_by_person =
            record.actor != "hook" && record.actor.parse::<Role>().is_err() && !record.actor.contains('/');
        let fault = match &record.event {
            Event::PanelRuled(ruled) => {
                let decided = follows(&ruled.rules);
                due = decided.get(1).cloned();
                (decided.first() != Some(&record.event)).then_some("the panel's answers give another ruling")
            }
            Event::ItemCleared(_) => (due.take().as_ref() != Some(&record.event)).then_some("no ruling cleared it"),
            Event::JobRequested(JobRequested { task, .. }) => {
                let is_it = |event: &Event| matches!(event, Event::JobRequested(wanted) if wanted.task == *task);
                let is_allowed = item.approved
                    || item.cleared.is_some()
                    || item.order.is_some()
                    || item.request.is_some()
                    || matches!(task, Task::Panel(_));
                (!is_allowed || !follows(&lenient).iter().any(is_it)).then_some("nothing called for that job")
            }
            Event::ItemApproved(_) | Event::CommitApproved(_) | Event::FixRequested(_) => {
                (!is_by_person).then_some("no person gave that approval")
            }
            Event::BranchWritten(_) => (!item.fix.is_ready()).then_some("its fix had not been verified and reviewed"),
            Event::PushAllowed(allowed) => {
                let ground = item.may_push(allowed.because == PushGround::CiHasNoSecrets, false);
                (ground != Ok(allowed.because) || item.fix.commit.as_ref() != Some(&allowed.commit))
                    .then_some("nothing allowed that push")
            }
            Event::MergeAllowed(allowed) => {
                let then = switches.before(record.position);
                let is_on = |switch| then.projects_for(&item.opened.project).any(|project| then.is_on(project, switch));
                let is_allowed = item.may_merge(&allowed.facts) == Ok(allowed.by_policy) && item.fix.is_ready();
                (!is_allowed || !is_on(Switch::Merging) || !is_on(Switch::Work))
                    .then_some("its proof, band, checks and switches did not allow that merge")
            }
            Event::FixMerged(merged) if merged.automatic => {
                let allowed = item
                    .landing
                    .merge_allowed
                    .as_ref()
                    .filter(|allowed| allowed.by_policy && allowed.facts.band == Band::Direct);
                allowed.is_none().then_some("it merged with no person and no authority")
            }
            _ => None,
        };
        faults.extend(fault.map(|fault| (record.position, fault)));
        item.take(record);
    }
    faults
}
