//! The panel's order, and the rules that turn its answers into a ruling. No model applies these.

use super::*;
use crate::Event;
use crate::agent::Autonomy;
use crate::job::Task;
use crate::signal::{Author, Source};

impl ItemKind {
    fn scorers(self) -> &'static [Member] {
        use Member::*;
        match self {
            Self::Bug => &[BusinessValue, Architect, Ux, Effort],
            Self::Feature => &[BusinessValue, StrategicFit, Architect, Ux, Effort],
        }
    }
}

impl Item {
    pub(super) fn next_for_panel(&self, rules: &Rules) -> Vec<Event> {
        let rounds =
            [&[Member::Aggregator], self.opened.kind.scorers(), &[Member::DevilsAdvocate], &[Member::Synthesizer]];
        for round in rounds {
            let silent =
                round.iter().filter(|member| self.finding(**member).is_none() && !self.missed.contains(member));
            let tasks: Vec<_> = silent.map(|member| Task::Panel(*member)).collect();
            if !tasks.is_empty() {
                return self.request(tasks);
            }
            if let Some(stop) = self.early_end() {
                return self.conclude(Ruling::Stop(stop), rules);
            }
        }
        self.conclude(self.rule(rules).map_or_else(Ruling::Stop, Ruling::FixAutomatically), rules)
    }

    pub fn finding(&self, member: Member) -> Option<&Finding> {
        self.answers.iter().find(|answer| answer.member == member).map(|answer| &answer.finding)
    }

    fn early_end(&self) -> Option<Stop> {
        match self.finding(Member::Aggregator) {
            Some(Finding::Sorted { duplicate_of: Some(other), .. }) => Some(Stop::Duplicate(other.clone())),
            Some(Finding::Sorted { looks_like: LooksLike::Noise, .. }) => Some(Stop::Noise),
            Some(_) => None,
            None => Some(Stop::NeedsHuman(Concern::MissingAnswer)),
        }
    }

    /// Over the scores that were given: a missing answer is no score at all.
    fn spread(&self) -> Option<u8> {
        let scores = self.scores().into_iter().map(|(_, score)| score);
        Some(scores.clone().max()? - scores.min()?)
    }

    fn rule(&self, rules: &Rules) -> Result<Lane, Stop> {
        let require = |holds: bool, concern| if holds { Ok(()) } else { Err(Stop::NeedsHuman(concern)) };
        require(self.missed.is_empty(), Concern::MissingAnswer)?;
        require(self.spread().is_some_and(|spread| spread < rules.spread), Concern::Spread)?;

        let verdict = self.finding(Member::Synthesizer);
        if verdict == Some(&Finding::Verdict(Verdict::WorksAsIntended)) {
            return Err(Stop::WorksAsIntended);
        }
        require(verdict == Some(&Finding::Verdict(Verdict::Fix)), Concern::NotRecommended)?;

        let sorted = self.finding(Member::Aggregator);
        let looks_like_bug = matches!(sorted, Some(Finding::Sorted { looks_like: LooksLike::Bug, .. }));
        require(self.opened.kind == ItemKind::Bug && looks_like_bug, Concern::NotABug)?;
        let reach = self.finding(Member::Architect);
        require(matches!(reach, Some(Finding::Scored { isolated: Some(true), .. })), Concern::NotIsolated)?;
        let effort = self.finding(Member::Effort);
        require(matches!(effort, Some(Finding::Scored { size: Some(Size::Xs | Size::S), .. })), Concern::TooLarge)?;

        self.lane().filter(|lane| rules.lanes.contains(lane)).ok_or(Stop::NeedsHuman(Concern::NoLane))
    }

    pub fn lane(&self) -> Option<Lane> {
        match (self.opened.source, self.opened.author) {
            (Source::Sentry, _) => Some(Lane::Sentry),
            (Source::Qa, _) => Some(Lane::Qa),
            (_, Author::Owner) => Some(Lane::Owner),
            (_, Author::TrustedReporter) => Some(Lane::TrustedReporter),
            (_, Author::Anyone) => None,
        }
    }

    /// An ordered fix is approved already, so the panel stops it only by finding that there is no bug.
    fn conclude(&self, ruling: Ruling, rules: &Rules) -> Vec<Event> {
        let is_beyond_rung = match ruling {
            Ruling::Stop(Stop::NeedsHuman(_)) => false,
            Ruling::Stop(_) => rules.rung == Some(Autonomy::ProposalOnly),
            Ruling::FixAutomatically(_) => rules.rung.is_some(),
        };
        let decided =
            if is_beyond_rung { Ruling::Stop(Stop::NeedsHuman(Concern::PanelOnTrial)) } else { ruling.clone() };
        let consequence = match (decided, self.order.is_some()) {
            (Ruling::FixAutomatically(lane), false) => {
                Some(ItemCleared { lane, max_changed_lines: rules.max_changed_lines }.into())
            }
            (Ruling::Stop(stop @ (Stop::Noise | Stop::WorksAsIntended)), _) | (Ruling::Stop(stop), false) => {
                Some(ItemStopped { stop, detail: None }.into())
            }
            (_, true) => None,
        };
        let ruled = PanelRuled { ruling, spread: self.spread(), rules: rules.clone() };
        [ruled.into()].into_iter().chain(consequence).collect()
    }
}
