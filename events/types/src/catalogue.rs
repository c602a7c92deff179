//! Every kind of event: its stored name, its schema number, who may append it and who handles it.

use serde::Serialize;

use crate::job::{Draw, Outcome};
use crate::{
    Role, agent::*, environment::*, item::*, job::*, landing::*, lesson::*, letter::*, pack, paper::*, people::*,
    question::*, signal::*, support::*, system::*, unpack,
};

pub struct Kind {
    pub name: &'static str,
    pub schema: i16,
    /// With none, only the database's owner may.
    pub appended_by: &'static [Role],
    pub fields: fn() -> &'static [&'static str],
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("this release does not know {kind} in schema {schema}: upgrade Nightroost")]
    Unknown { kind: String, schema: i16 },
    #[error("the payload is damaged: {0}")]
    Damaged(#[from] rmp_serde::decode::Error),
}

/// The fields or variants that a type asks its deserializer for.
fn fields_of<T: serde::de::DeserializeOwned>() -> &'static [&'static str] {
    use serde::de::{Deserializer, Error as _, Visitor, value::Error};
    struct Asked<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Asked<'_> {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("only its names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            names: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            *self.0 = names;
            self.deserialize_any(visitor)
        }

        fn deserialize_enum<V: Visitor<'de>>(
            self,
            name: &'static str,
            names: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            self.deserialize_struct(name, names, visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct newtype_struct seq tuple
            tuple_struct map identifier ignored_any
        }
    }

    let mut names = &[][..];
    let _ = T::deserialize(Asked(&mut names));
    names
}

macro_rules! catalogue {
    ($($name:literal $schema:literal $payload:ident $(by $($role:ident)|+)?;)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Event {
            $($payload($payload),)*
        }

        pub const KINDS: &[Kind] = &[$(Kind { name: $name, schema: $schema, appended_by: &[$($(Role::$role),+)?], fields: fields_of::<$payload> },)*];

        impl Event {
            pub fn kind(&self) -> (&'static str, i16) {
                match self {
                    $(Self::$payload(_) => ($name, $schema),)*
                }
            }

            /// When a schema number rises, the old one gets an arm here that upcasts it.
            pub fn decode(kind: &str, schema: i16, payload: &[u8]) -> Result<Self, DecodeError> {
                match (kind, schema) {
                    $(($name, $schema) => Ok(Self::$payload(unpack(payload)?)),)*
                    _ => Err(DecodeError::Unknown { kind: kind.into(), schema }),
                }
            }
        }

        $(impl From<$payload> for Event {
            fn from(payload: $payload) -> Self {
                Self::$payload(payload)
            }
        })*
    };
}

catalogue! {
    "signal.received" 1 SignalReceived by Web | Fetch;
    "signal.recurred" 1 ProblemRecurred by Web | Fetch | Apply;
    "delivery.set_aside" 1 DeliverySetAside by Web | Fetch;
    "delivery.deferred" 1 DeliveryDeferred by Web;
    "delivery.reread" 1 DeliveryReread by Web;
    "delivery.signature_used" 1 SignatureUsed by Web;
    "burst.grew" 1 BurstGrew by Web | Fetch;
    "round.due" 1 RoundDue by Relay | Web | Apply;
    "source.polled" 1 SourcePolled by Fetch | Apply;
    "source.import_asked" 1 ImportAsked by Web;
    "notice.raised" 1 NoticeRaised by Web | Fetch | Apply;
    "item.opened" 1 ItemOpened by Web | Fetch;
    "item.named" 1 ItemNamed by Web | Fetch | Apply;
    "item.merged" 1 ItemMerged by Web | Fetch;
    "item.held" 1 ItemHeld by Web | Fetch;
    "item.reopened" 1 ItemReopened by Web;
    "item.regressed" 1 ItemRegressed by Apply;
    "item.fix_ordered" 1 FixOrdered by Web;
    "item.approved" 1 ItemApproved by Web;
    "item.declined" 1 ItemDeclined by Web;
    "item.cleared" 1 ItemCleared by Apply;
    "item.stopped" 1 ItemStopped by Apply;
    "panel.answered" 1 PanelAnswered by Apply;
    "panel.missed" 1 PanelMissed by Apply;
    "panel.ruled" 1 PanelRuled by Apply;
    "fix.base_checked" 1 BaseChecked by Apply;
    "fix.environment_failed" 1 EnvironmentFailed by Apply;
    "fix.environment_proposed" 1 EnvironmentProposed by Apply;
    "fix.proposed" 1 PatchProposed by Apply;
    "fix.try_failed" 1 TryFailed by Apply;
    "fix.verified" 1 FixVerified by Apply;
    "fix.reviewed" 1 FixReviewed by Apply;
    "fix.base_moved" 1 BaseMoved by Apply;
    "fix.branch_written" 1 BranchWritten by Apply;
    "fix.commit_approved" 1 CommitApproved by Web;
    "fix.held_back" 1 LandingHeld by Apply;
    "fix.push_allowed" 1 PushAllowed by Apply;
    "fix.pushed" 1 FixPushed by Apply;
    "fix.revision_asked" 1 RevisionAsked by Apply;
    "fix.merge_allowed" 1 MergeAllowed by Apply;
    "fix.enqueued" 1 FixEnqueued by Apply;
    "fix.merged" 1 FixMerged by Apply;
    "fix.pull_closed" 1 PullClosed by Apply;
    "fix.deployed" 1 FixDeployed by Apply;
    "fix.held" 1 FixHeld by Apply;
    "fix.revert_offered" 1 RevertOffered by Apply;
    "fix.reverted" 1 FixReverted by Apply;
    "project.deployed" 1 Deployed by Web | Fetch | Apply;
    "environment.checked" 1 EnvironmentChecked by Apply;
    "environment.accepted" 1 EnvironmentAccepted by Apply;
    "lane.scored" 1 LaneScored by Apply;
    "switch.turned_on" 1 SwitchTurnedOn by Web;
    "switch.turned_off" 1 SwitchTurnedOff by Web | Apply;
    "gate.checked" 1 GateChecked by Fetch | Apply;
    "gate.overridden" 1 GateOverridden by Web;
    "item.sorted" 1 ItemSorted by Apply;
    "wren.took_mail" 1 MailTaken by Apply;
    "wren.sorted" 1 MailSorted by Apply;
    "wren.investigated" 1 MailInvestigated by Apply;
    "wren.wrote_reply" 1 ReplyWritten by Apply;
    "letter.drafted" 1 LetterDrafted by Apply;
    "letter.announced" 1 LetterAnnounced by Apply;
    "letter.edited" 1 LetterEdited by Web;
    "letter.released" 1 LetterReleased by Web;
    "letter.vetoed" 1 LetterVetoed by Web;
    "letter.due" 1 LetterDue by Relay;
    "letter.claimed" 1 LetterClaimed by Apply;
    "letter.settled" 1 LetterSettled by Apply;
    "letter.bounced" 1 LetterBounced by Web | Fetch;
    "address.suppressed" 1 AddressSuppressed by Web | Apply;
    "fix.requested" 1 FixRequested by Web;
    "item.replied" 1 ItemReplied by Web;
    "item.assigned" 1 ItemAssigned by Web;
    "program.named" 1 ProgramNamed by Web;
    "person.invited" 1 PersonInvited by Web;
    "person.removed" 1 PersonRemoved by Web;
    "credential.issued" 1 CredentialIssued by Web;
    "credential.ended" 1 CredentialEnded by Web;
    "proposal.made" 1 ProposalMade by Web | Apply;
    "proposal.accepted" 1 ProposalAccepted by Web | Fetch;
    "proposal.settled" 1 ProposalSettled by Web;
    "proposal.failed" 1 ProposalFailed by Web;
    "question.asked" 1 QuestionAsked by Web;
    "question.answered" 1 QuestionAnswered by Apply;
    "agent.rung_granted" 1 RungGranted by Web;
    "agent.work_marked" 1 WorkMarked by Web | Apply;
    "paper.due" 1 PaperDue by Relay | Web;
    "paper.begun" 1 PaperBegun by Web | Fetch | Apply;
    "paper.written" 1 PaperWritten by Apply;
    "paper.offered" 1 PaperOffered by Apply;
    "paper.settled" 1 PaperSettled by Web | Apply;
    "paper.delivered" 1 PaperDelivered by Apply;
    "edition.published" 1 EditionPublished by Web;
    "correction.made" 1 CorrectionMade by Web | Apply;
    "lesson.proposed" 1 LessonProposed by Web | Apply;
    "lesson.accepted" 1 LessonAccepted by Web;
    "lesson.repeated" 1 LessonRepeated by Apply;
    "lesson.guard_offered" 1 GuardOffered by Apply;
    "lesson.retired" 1 LessonRetired by Web | Apply;
    "job.requested" 1 JobRequested by Apply;
    "job.waiting" 1 JobWaiting by Fetch;
    "job.woken" 1 JobWoken by Relay;
    "job.prepared" 1 JobPrepared by Fetch;
    "job.abandoned" 1 JobAbandoned by Fetch;
    "job.claimed" 1 JobClaimed by Broker;
    "job.attempt_ended" 1 AttemptEnded by Broker;
    "snapshot.taken" 1 SnapshotTaken by Fetch;
    "schedule.fired" 1 ScheduleFired by Relay | Web;
    "configuration.changed" 1 ConfigurationChanged by Fetch;
    "blobs.erased" 1 BlobsErased;
    "log.restored" 1 LogRestored;
    "work.parked" 1 WorkParked by Relay;
    "work.resumed" 1 WorkResumed by Web;
}

impl Event {
    pub fn encode(&self) -> Vec<u8> {
        pack(self)
    }

    /// The stage that owes this event a receipt.
    pub fn handler(&self) -> Option<Role> {
        match self {
            Self::JobRequested(_) | Self::JobWoken(_) | Self::DeliveryDeferred(_) | Self::ImportAsked(_) => {
                Some(Role::Fetch)
            }
            Self::RoundDue(due) => Some(due.round.stage()),
            Self::JobPrepared(prepared) => Some(prepared.stage),
            Self::AttemptEnded(AttemptEnded { outcome: Outcome::Paused(_), .. }) => Some(Role::Fetch),
            Self::AttemptEnded(_)
            | Self::JobAbandoned(_)
            | Self::ItemOpened(_)
            | Self::FixOrdered(_)
            | Self::FixRequested(_)
            | Self::ItemReplied(_)
            | Self::ItemStopped(ItemStopped { stop: Stop::NeedsHuman(_) | Stop::EnvironmentBroken, .. })
            | Self::QuestionAsked(_)
            | Self::ItemApproved(_)
            | Self::ItemReopened(_)
            | Self::ProblemRecurred(_)
            | Self::ItemDeclined(_)
            | Self::BranchWritten(_)
            | Self::CommitApproved(_)
            | Self::Deployed(_)
            | Self::SwitchTurnedOn(_)
            | Self::SwitchTurnedOff(_)
            | Self::GateChecked(_)
            | Self::GateOverridden(_)
            | Self::FixDeployed(_)
            | Self::FixHeld(_)
            | Self::FixReverted(_)
            | Self::ItemRegressed(_)
            | Self::NoticeRaised(_)
            | Self::LetterDrafted(_)
            | Self::LetterReleased(_)
            | Self::LetterDue(_)
            | Self::LetterBounced(_)
            | Self::SignalReceived(SignalReceived { source: Source::Mail, imported: false, .. })
            | Self::FixMerged(_)
            | Self::PullClosed(_)
            | Self::LetterVetoed(_)
            | Self::LetterEdited(_)
            | Self::LetterSettled(LetterSettled { state: LetterState::Sent, .. })
            | Self::RungGranted(_)
            | Self::PaperDue(_)
            | Self::PaperBegun(_)
            | Self::PaperWritten(PaperWritten { is_final: true, .. })
            | Self::PaperSettled(_)
            | Self::ProposalMade(ProposalMade { by: Some(_), .. })
            | Self::LessonAccepted(_)
            | Self::FixVerified(_)
            | Self::FixReviewed(_) => Some(Role::Apply),
            _ => None,
        }
    }

    /// How this event moves the counters behind the caps. They move in the event's own commit.
    pub fn draws(&self) -> &[Draw] {
        match self {
            Self::JobPrepared(prepared) => &prepared.draws,
            Self::AttemptEnded(AttemptEnded { draws, .. })
            | Self::PushAllowed(PushAllowed { draws, .. })
            | Self::FixMerged(FixMerged { draws, .. })
            | Self::LetterClaimed(LetterClaimed { draws })
            | Self::PullClosed(PullClosed { draws }) => draws,
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line there is what some release has stored. Add lines, and change none.
    #[test]
    fn every_kind_reads_and_writes_its_golden_bytes() {
        let mut pinned = Vec::new();
        for line in include_str!("../golden.txt").lines() {
            let [kind, schema, bytes] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let stored = (kind, schema.parse().unwrap());
            let event = Event::decode(stored.0, stored.1, &hex::decode(bytes).unwrap())
                .unwrap_or_else(|error| panic!("{kind}: {error}"));
            if event.kind() == stored {
                assert_eq!(hex::encode(event.encode()), bytes, "{event:?}");
                assert_eq!(
                    crate::BlobRef::all_in(&event.encode()).count(),
                    format!("{event:?}").matches("BlobRef {").count()
                );
                pinned.push(kind);
            }
        }
        assert_eq!(KINDS.iter().map(|kind| kind.name).find(|name| !pinned.contains(name)), None);
    }

    #[test]
    fn the_manual_lists_every_kind_as_its_type_has_it() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/events.md");
        let row = |kind: &Kind| {
            let roles = Vec::from_iter(kind.appended_by.iter().map(Role::to_string)).join(", ");
            let roles = if roles.is_empty() { "the keeper" } else { &roles };
            format!("| `{}` | {} | {roles} | {} |\n", kind.name, kind.schema, (kind.fields)().join(", "))
        };
        let written = std::fs::read_to_string(path).unwrap();
        let (introduction, _) = written.split_once("| `").unwrap();
        let generated = KINDS.iter().map(row).fold(introduction.to_owned(), |text, row| text + &row);
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        assert!(written == generated, "docs/events.md is outdated: run the tests with UPDATE=1");
    }

    #[test]
    fn a_kind_or_schema_from_a_later_release_is_an_error() {
        for (kind, schema) in [("item.teleported", 1), ("job.woken", 2)] {
            assert!(matches!(Event::decode(kind, schema, &[0x80]), Err(DecodeError::Unknown { .. })));
        }
    }
}
