//! A decision brief is put together from what the agents have said already. So it costs nothing, is there at once, and
//! exists also when the model is what failed.

use anyhow::Result;
use roost_events::item::*;
use roost_events::job::Proof;
use roost_events::landing::Obstacle;
use roost_events::signal::Signal;
use roost_events::support::Turn;
use roost_events::system::{Ask, Audience, NoticeRaised};
use roost_events::{Event, Record, Stream};
use roost_log::{Commit, Log};
use roost_stages::{Context, Routine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_CHARS: usize = 1200;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Brief {
    /// Why it needs a person.
    pub need: String,
    /// It is the commit that waits for approval, and not the item.
    pub is_about_commit: bool,
    /// Otherwise it leans to declining.
    pub leans_to_approve: bool,
    pub recommendation: String,
    pub because: String,
    pub against: String,
    /// For its reporters. No model writes these, as the panel has read other customers' words.
    pub reply_if_approved: String,
    pub reply_if_declined: String,
}

/// Whether to approve, in what words, why, and why not.
struct Advice(bool, &'static str, String, String);

impl Brief {
    /// `None` unless the item needs a person.
    pub async fn of(log: &Log, item: &Item) -> Result<Option<Self>> {
        let Some(need) = item.need() else { return Ok(None) };
        let Advice(leans_to_approve, recommendation, because, against) = advise(log, item, need).await?;
        let (approved, declined) = match (need, item.opened.kind) {
            (Need::Approval(_), _) => {
                ("We have found the cause, and a fix is on its way.", "We are not going to change this for now.")
            }
            (_, ItemKind::Feature) => {
                ("We have decided to work on your suggestion.", "We are not going to build this for now.")
            }
            _ if item.finding(Member::Synthesizer) == Some(&Finding::Verdict(Verdict::WorksAsIntended)) => {
                ("We are going to work on it.", "This is how it is meant to work, so we are leaving it as it is.")
            }
            _ => (
                "We are going to work on a fix, and will tell you when it is live.",
                "We are not going to change this for now.",
            ),
        };
        let clip = |text: String| text.trim().chars().take(MAX_CHARS).collect();
        Ok(Some(Self {
            need: need.to_string(),
            is_about_commit: matches!(need, Need::Approval(_)),
            leans_to_approve,
            recommendation: recommendation.into(),
            because: clip(because),
            against: clip(against),
            reply_if_approved: format!("Thank you for telling us. {approved}"),
            reply_if_declined: format!(
                "Thank you for telling us. {declined} If that gets in your way, please answer here."
            ),
        }))
    }
}

async fn advise(log: &Log, item: &Item, need: Need) -> Result<Advice> {
    let detail = log.text(item.stopped.as_ref().and_then(|stopped| stopped.detail)).await?;
    let fixed = |leans, words, because: &str, against: &str| Advice(leans, words, because.into(), against.into());
    Ok(match need {
        Need::Approval(obstacle) => on_commit(log, item, obstacle).await?,
        Need::Repair => fixed(
            true,
            "Mend the test set-up, then approve",
            &detail,
            "Until it is mended, a new try stops in the same place.",
        ),
        Need::Verdict(Concern::TriesFailed) => {
            let flaws = item
                .fix
                .failed_tries
                .iter()
                .zip(1..)
                .map(|(failed, number)| format!("Try {number}: {}.\n", failed.flaw));
            let against = format!(
                "The report may still be right. Fresh tries could succeed, and the last ones cost {}.",
                item.fix.spent
            );
            fixed(false, "Take it over, or send it back with instructions", &flaws.collect::<String>(), &against)
        }
        Need::Verdict(Concern::ChangesOldTest) => fixed(
            false,
            "Take it over: an existing test expects this behaviour",
            &detail,
            "That test may be what is wrong.",
        ),
        Need::Verdict(Concern::BranchTaken) => {
            let because = format!("The fix is proven, and {} is in its way.", item.branch());
            fixed(true, "Delete its branch, then approve", &because, "Someone's work may be on that branch.")
        }
        Need::Verdict(Concern::Regressed) => fixed(
            true,
            "Fix it again",
            "It was worth fixing once, and it is back.",
            "The first fix passed its proof too, so the cause may lie deeper.",
        ),
        Need::Verdict(Concern::Reverted) => fixed(
            false,
            "Take it over",
            "Someone took the fix back, and a new try would not know why.",
            "The problem is back in the code.",
        ),
        Need::Verdict(Concern::Escalated) => {
            let turn = Turn::from_records(&log.stream(&Stream::conversation(&item.id)).await?);
            let found = log.text(turn.and_then(|turn| turn.investigated).map(|found| found.findings)).await?;
            let because = if found.is_empty() { "Wren could not deal with it." } else { &found };
            fixed(
                false,
                "Answer them yourself, then close it",
                because,
                "If the product is at fault, closing it loses that report.",
            )
        }
        Need::Verdict(concern) => on_panel(log, item, concern).await?,
    })
}

async fn on_panel(log: &Log, item: &Item, concern: Concern) -> Result<Advice> {
    let said_by = async |member: Option<Member>, otherwise: &str| match item
        .answers
        .iter()
        .find(|answer| Some(answer.member) == member)
    {
        Some(answer) => log.value::<Reasoning>(&answer.reasoning).await.map(|reasoning| reasoning.text),
        None => Ok(otherwise.into()),
    };
    let scores = item.scores();
    let is_favoured = match item.finding(Member::Synthesizer) {
        Some(verdict) => *verdict == Finding::Verdict(Verdict::Fix),
        None => scores.iter().map(|(_, score)| usize::from(*score)).sum::<usize>() > 5 * scores.len(),
    };
    let keenest = scores.iter().max_by_key(|(_, score)| *score).map(|(member, _)| *member);
    let (words, opponent) = match (is_favoured, item.opened.kind) {
        _ if scores.is_empty() => ("Send it to the panel again", None),
        (true, ItemKind::Bug) => ("Fix it", Some(Member::DevilsAdvocate)),
        (true, ItemKind::Feature) => ("Build it", Some(Member::DevilsAdvocate)),
        (false, _) => ("Leave it for now", keenest),
    };
    let because = said_by(Some(Member::Synthesizer), &format!("There is no verdict, as {concern}.")).await?;
    Ok(Advice(is_favoured, words, because, said_by(opponent, "Nobody on the panel has made that case.").await?))
}

async fn on_commit(log: &Log, item: &Item, obstacle: Obstacle) -> Result<Advice> {
    let (Some((verified, _)), Some(review)) = (&item.fix.proof, &item.fix.review) else {
        return Ok(Advice(false, "Read the diff", String::new(), String::new()));
    };
    let proof = log.value::<Proof>(&verified.proof).await?.with_review(&review.flags);
    let (findings, reviewed) = (proof.findings().join("\n"), log.text(review.reasoning).await?);
    let held = log.text(item.landing.held.as_ref().and_then(|held| held.detail)).await?;
    let doubt = match obstacle {
        Obstacle::Band(band) => format!("It touches files in the {band} band."),
        Obstacle::Untrusted => "Its fixer read text that anyone could have written.".into(),
        Obstacle::PrivateData => format!("It seems to hold a secret or someone's data. {held}"),
        Obstacle::RevisionFailed => "The last change that was asked for is not in it.".into(),
        _ => proof.flags.iter().map(|flag| format!("Flag: {flag}.\n")).collect(),
    };
    let is_clean =
        verified.proven && proof.flags.is_empty() && matches!(obstacle, Obstacle::Band(_) | Obstacle::Untrusted);
    Ok(match is_clean {
        true => {
            let against = format!("{doubt} A proof shows that a patch fixes its test, not that it is harmless.");
            Advice(true, "Read the diff, and approve it", format!("{findings}\n{reviewed}"), against)
        }
        false => {
            Advice(false, "Do not approve it unless you can rule this out", format!("{doubt}\n{reviewed}"), findings)
        }
    })
}

/// Posts each new brief to the team's channel. Mail would be one a report.
pub struct Briefs;

#[async_trait::async_trait]
impl Routine for Briefs {
    async fn react(&self, context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        let (Event::ItemStopped(_), Some(id), Some(_)) =
            (&record.event, record.stream.item_id(), &context.config.slack.notices)
        else {
            return Ok(());
        };
        let item = context.log.item(&id).await?;
        let Some(brief) = Brief::of(&context.log, &item).await?.filter(|_| item.order.is_none()) else { return Ok(()) };
        let Brief { need, recommendation, because, against, .. } = brief;
        let title = context.log.value::<Signal>(&item.opened.signal).await?.title;
        let text = format!(
            "{title}\nItem {id} needs a person, because {need}.\n\n{recommendation}. {because}\n\nAgainst: {against}"
        );
        let notice = NoticeRaised {
            audience: Audience::Channel,
            asks: Some(Ask::Item(id)),
            ..NoticeRaised::new(commit.blob(text))
        };
        commit.push(Stream::notices(), notice);
        Ok(())
    }
}
