//! Everything that merged in a week, the riskiest first. No model has a part in it.

use anyhow::Result;
use roost_dossier::defang;
use roost_events::landing::Band;
use roost_events::paper::{Genre, Writing};
use roost_events::{Event, ItemId, Record, Stream};
use roost_git::{Change, Logged, Touched};
use roost_log::{Commit, Log};
use roost_papers::{Case, Desk, Period, one_line};
use roost_policy::Bands;
use roost_proof::paths::{is_code, is_test};
use roost_proof::pattern;
use serde_json::{Value, json};

const LISTED: usize = 300;

pub struct Digest;

/// Each with its points.
type Risks = Vec<(u32, String)>;

#[async_trait::async_trait]
impl Desk for Digest {
    fn writes(&self, genre: Genre) -> bool {
        genre == Genre::Digest
    }

    async fn gather(&self, period: &mut Period<'_>) -> Result<Option<Value>> {
        let Some((tip, history)) = period.history(None).await? else { return Ok(None) };
        let (commits, mut next) = (history.commits(), tip.commit.as_str());
        let mut merged = Vec::new();
        for commit in &commits {
            if commit.id == next {
                next = commit.parents().next().unwrap_or_default();
                merged.push(commit);
            }
        }
        // A policy that cannot be read makes every change a founder's.
        let (touched, bands) = (tip.repository.touched_by(&merged, true).await?, Bands::at(&tip).await.ok());
        let (log, mut ranked) = (&period.context.log, Vec::new());
        let fixes = log.of_kinds(&["fix.merged"], period.since.position, period.until.position).await?;
        for commit in merged {
            let mut risks = of_its_making(log, commit, &fixes).await?;
            risks.extend(of_its_files(touched.get(commit.id).unwrap_or(&Vec::new()), bands.as_ref()));
            risks.sort_by_key(|(points, _)| std::cmp::Reverse(*points));
            let ((title, pull), points) = (commit.title(), risks.iter().map(|(points, _)| points).sum::<u32>());
            let (pull, why) =
                (pull.map(|pull| format!(", #{pull}")), Vec::from_iter(risks.into_iter().map(|(_, why)| why)));
            let title = defang(&one_line(title, 100));
            ranked.push((
                points,
                format!("{title} ({:.7}{})\n   Risk {points}: {}", commit.id, pull.unwrap_or_default(), why.join("; ")),
            ));
        }
        ranked.sort_by_key(|(points, _)| std::cmp::Reverse(*points));
        let mut lines: Vec<_> =
            ranked.iter().zip(1..=LISTED).map(|((_, line), rank)| format!("{rank}. {line}")).collect();
        lines.extend(
            ranked
                .get(LISTED)
                .map(|(points, _)| format!("And {} more, of risk {points} or less.", ranked.len() - LISTED)),
        );
        Ok((!lines.is_empty()).then(|| json!(format!("What merged, the riskiest first\n\n{}", lines.join("\n")))))
    }

    async fn write(&self, case: &Case<'_>, _: &Value, _: &mut Commit) -> Result<Writing> {
        Ok(Writing { text: case.material().await?, ..Writing::default() })
    }
}

fn of_its_files(files: &Touched, bands: Option<&Bands>) -> Risks {
    let changes = files.iter().map(|(path, _)| Change { path: path.clone(), is_plain_file: true }).collect();
    let band = bands.map_or(Band::Founder, |bands| bands.of(changes).band);
    let lines: usize = files.iter().filter(|(path, _)| !is_test(path)).map(|(_, lines)| lines).sum();
    let is_untested = files.iter().any(|(path, _)| is_code(path)) && !files.iter().any(|(path, _)| is_test(path));
    let mut risks =
        vec![(2 * band as u32, format!("band {band}")), ((lines + 1).ilog(8), format!("lines outside tests: {lines}"))];
    risks.extend(is_untested.then(|| (2, "code changed, and no test".into())));
    risks
}

/// Whoever merges a fix may reword its message, and a fix may be found merged only some commits later.
async fn of_its_making(log: &Log, commit: &Logged<'_>, fixes: &[Record]) -> Result<Risks> {
    let named = pattern!(r"Fix item ([0-9a-z]{12}) ").captures(commit.message).map(|found| ItemId(found[1].into()));
    let recorded =
        fixes.iter().find(|fix| matches!(&fix.event, Event::FixMerged(merged) if merged.commit == commit.id));
    let Some(id) = named.or_else(|| recorded?.stream.item_id()) else {
        return Ok(Vec::from_iter(commit.title().1.is_none().then(|| (2, "no pull request".into()))));
    };
    let mut risks = Risks::new();
    for record in log.stream(&Stream::item(&id)).await? {
        let (points, why) = match record.event {
            Event::FixMerged(merged) if merged.automatic => (8, "no person reviewed it"),
            Event::PatchProposed(patch) if !patch.trusted => (2, "its fixer read outside text"),
            Event::FixVerified(verified) if !verified.proven || !verified.flags.is_empty() => {
                (3, "unproven or flagged")
            }
            Event::FixReviewed(review) if !review.flags.is_empty() => (3, "unproven or flagged"),
            Event::ItemRegressed(_) | Event::RevertOffered(_) | Event::FixReverted(_) => (8, "it did not hold"),
            _ => continue,
        };
        if !risks.iter().any(|(_, known)| known.starts_with(why)) {
            risks.push((points, format!("{why} [event {}]", record.position)));
        }
    }
    Ok(risks)
}
