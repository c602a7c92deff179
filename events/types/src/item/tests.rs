use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::job::{Failure, Task};
use crate::signal::{Author, Source};
use crate::{BlobRef, Event, ItemId, JobId, Money, Record, Stream, Time};

const BLOB: BlobRef = BlobRef { id: [0; 16], hash: [0; 32], size: 0 };

fn rules() -> Rules {
    Rules { spread: 4, lanes: vec![Lane::Sentry], max_changed_lines: 50, tries: 2, rung: None }
}

/// An item's stream, to which `then` adds an event and all that follows from it.
struct Story(Vec<Record>);

impl Story {
    fn opened() -> Self {
        let mut story = Self(Vec::new());
        story.record(
            ItemOpened {
                project: "shop".into(),
                kind: ItemKind::Bug,
                source: Source::Sentry,
                author: Author::Anyone,
                signal: BLOB,
            }
            .into(),
        );
        story.item().advance(Vec::new(), &rules()).into_iter().for_each(|event| story.record(event));
        story
    }

    fn record(&mut self, event: Event) {
        let (position, stream) = (self.0.len() as i64 + 1, Stream::item(&ItemId("a".into())));
        let (actor, trace) = Default::default();
        self.0.push(Record {
            position,
            stream,
            version: position,
            time: Time::UNIX_EPOCH,
            actor,
            cause: None,
            trace,
            event,
        });
    }

    fn item(&self) -> Item {
        Item::from_records(&self.0).unwrap()
    }

    fn then(&mut self, event: impl Into<Event>) {
        self.item().advance(vec![event.into()], &rules()).into_iter().for_each(|event| self.record(event));
    }

    fn open_jobs(&self) -> Vec<(JobId, Task)> {
        let item = self.item();
        let request = |record: &Record| match &record.event {
            Event::JobRequested(request) if item.awaits(JobId(record.position)) => {
                Some((JobId(record.position), request.task))
            }
            _ => None,
        };
        self.0.iter().filter_map(request).collect()
    }

    fn only_job(&self, task: Task) -> JobId {
        let [(job, open)] = self.open_jobs()[..] else { panic!("{:?}", self.open_jobs()) };
        assert_eq!(open, task);
        job
    }

    /// Answers the panel's jobs in the order that `pick` chooses. Returns who was asked.
    fn sit(&mut self, pick: usize, answer: impl Fn(Member) -> Option<Finding>) -> Vec<Member> {
        let mut asked = Vec::new();
        while let open @ [_, ..] = &self.open_jobs()[..]
            && let (job, Task::Panel(member)) = open[pick % open.len()]
        {
            asked.push(member);
            match answer(member) {
                Some(finding) => self.then(PanelAnswered { job, member, finding, reasoning: BLOB }),
                None => self.then(PanelMissed { job, member, failure: Failure::Timeout }),
            }
        }
        asked
    }
}

fn finding(member: Member, score: u8, isolated: bool) -> Finding {
    match member {
        Member::Aggregator => Finding::Sorted { looks_like: LooksLike::Bug, duplicate_of: None },
        Member::Synthesizer => Finding::Verdict(Verdict::Fix),
        _ => Finding::Scored { score, isolated: Some(isolated), size: Some(Size::S) },
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn in_any_order_a_fix_starts_only_on_a_whole_close_and_isolated_panel(
        scores in proptest::array::uniform5(proptest::option::weighted(0.9, 4_u8..=9)),
        isolated in proptest::bool::weighted(0.8),
        pick in 0_usize..12,
    ) {
        use Member::*;
        let scorers = [BusinessValue, Architect, Ux, Effort, DevilsAdvocate];
        let mut story = Story::opened();
        let asked = story.sit(pick, |member| {
            let score = scorers.iter().position(|scorer| *scorer == member).map_or(Some(0), |index| scores[index]);
            score.map(|score| finding(member, score, isolated))
        });
        prop_assert_eq!((asked.len(), asked[0], &asked[5..]), (7, Aggregator, &[DevilsAdvocate, Synthesizer][..]));

        let given: Vec<_> = scores.into_iter().flatten().collect();
        let is_clear = given.len() == 5 && given.iter().max().unwrap() - given.iter().min().unwrap() < 4 && isolated;
        prop_assert_eq!(story.item().state(), if is_clear { State::Fixing } else { State::NeedsHuman });
        prop_assert_eq!(story.open_jobs().len(), usize::from(is_clear));
    }
}

#[test]
fn a_person_who_approves_early_withdraws_the_panel() {
    let mut story = Story::opened();
    let aggregator = story.only_job(Task::Panel(Member::Aggregator));
    story.then(story.item().approve().unwrap());
    assert!(!story.item().awaits(aggregator));
    story.only_job(Task::CheckBase);
    assert_eq!(story.item().approve(), Err(Refusal::BeingFixed));
}

#[test]
fn a_retry_is_told_what_the_first_try_cost_and_is_the_last() {
    let mut story = Story::opened();
    story.sit(0, |member| Some(finding(member, 8, true)));
    story.then(BaseChecked { job: story.only_job(Task::CheckBase), commit: String::new(), checkout: BLOB });
    let fail = |story: &Story| TryFailed {
        job: story.only_job(Task::Fix),
        flaw: Flaw::EmptyDiff,
        detail: BLOB,
        cost: Money(7),
    };
    story.then(fail(&story));
    assert!(matches!(&story.0.last().unwrap().event, Event::JobRequested(retry) if retry.spent_before == Money(7)));
    story.then(fail(&story));
    assert_eq!(story.item().stopped.unwrap().stop, Stop::NeedsHuman(Concern::TriesFailed));
    assert_eq!(story.open_jobs(), []);
}

/// Every combination, since this is the rule that lets a team sleep.
#[test]
fn only_a_trusted_clean_direct_and_green_commit_merges_with_no_person() {
    use crate::job::FlagKind;
    use crate::landing::{Band, Checks, CommitApproved, MergeFacts};

    let (opened, job) = (Story::opened().item(), JobId(1));
    let bands = [Band::Direct, Band::Owner, Band::Founder];
    let checks = [Checks::Green, Checks::None, Checks::Pending, Checks::Red];
    let cases = (0..1_u32 << 15).flat_map(|bits| bands.map(|band| checks.map(|checks| (bits, band, checks)))).flatten();
    for (bits, band, checks) in cases {
        let [
            same,
            working,
            ready,
            fits,
            unopposed,
            merging,
            open,
            trusted,
            proven,
            plain,
            reviewed,
            lane,
            on_forge,
            here,
            unasked,
        ] = std::array::from_fn(|bit| bits >> bit & 1 == 1);
        let (mut item, flags) =
            (opened.clone(), |is_clean: bool| vec![FlagKind::SwallowedError; usize::from(!is_clean)]);
        item.fix.commit = Some("proven".into());
        item.fix.patch = Some(PatchProposed { job, patch: BLOB, changed_lines: 1, cost: Money::ZERO, trusted });
        item.fix.proof = Some((FixVerified { job, proven, flags: flags(plain), proof: BLOB }, Time::UNIX_EPOCH));
        item.fix.review = Some(FixReviewed { job, flags: flags(reviewed), reasoning: None });
        // An operator's word counts only by way of the facts, where it covers the band.
        item.landing.approvals = [(if here { "proven" } else { "earlier" }, None), ("proven", Some("operator".into()))]
            .map(|(commit, by)| CommitApproved { commit: commit.into(), by })
            .into();
        item.request = (!unasked).then(Vec::new);
        let facts = MergeFacts {
            head: if same { "proven" } else { "pushed" }.into(),
            is_ready: ready,
            has_conflict: !fits,
            changes_requested: !unopposed,
            band,
            is_approved: on_forge,
            checks,
            work_is_on: working,
            merging_is_on: merging,
            lane_is_on: lane,
            gate_holds: !open,
        };
        let is_free =
            unasked && same && working && ready && fits && unopposed && merging && open && checks == Checks::Green;
        let is_safe = trusted && proven && plain && reviewed && lane && band == Band::Direct;
        let has_person = on_forge || here;
        assert_eq!(
            item.may_merge(&facts).ok(),
            (is_free && (is_safe || has_person)).then_some(!has_person),
            "{bits:b}"
        );
    }
}
