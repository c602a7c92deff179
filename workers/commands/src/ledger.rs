//! What was spent, on what, and to what end.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Days, Utc};
use roost_events::item::{ItemAssigned, Milestone};
use roost_events::job::Outcome;
use roost_events::people::ProgramNamed;
use roost_events::{Event, ItemId, Money, Stream};
use roost_log::{RunRow, Tally};

use crate::wire::*;
use crate::{Answer, Call, missing, typed};

pub const RUNS_LISTED: i64 = 50;

pub async fn ledger(call: &Call, Period { days }: Period) -> Answer<Ledger> {
    let days = days.unwrap_or(30).clamp(1, 366);
    let first = Utc::now().date_naive() - Days::new(u64::from(days) - 1);
    call.log.catch_up().await?;
    let (mut sums, mut daily) = (BTreeMap::<_, i64>::new(), BTreeMap::<_, i64>::new());
    for row in call.log.tallies_since(first).await? {
        *daily.entry((row.day, row.name)).or_default() += row.amount;
        *sums.entry((row.name, row.key)).or_default() += row.amount;
    }
    let sum = |name, key: &str| sums.get(&(name, key.to_owned())).copied().unwrap_or(0);
    let keys =
        |name| sums.keys().filter(|(other, _)| *other == name).map(|(_, key)| key.clone()).collect::<BTreeSet<_>>();
    let dollars = |amount| Money(amount).dollars();
    let agent = |agent: String| AgentSpend {
        runs: sum(Tally::Runs, &agent),
        seconds: sum(Tally::Milliseconds, &agent) as f64 / 1000.0,
        measured_usd: dollars(sum(Tally::Measured, &agent)),
        assumed_usd: dollars(sum(Tally::Assumed, &agent)),
        agent,
    };
    let model = |model: String| ModelSpend {
        measured_usd: dollars(sum(Tally::ModelCost, &model)),
        prompt_tokens: sum(Tally::PromptTokens, &model),
        cached_tokens: sum(Tally::CachedTokens, &model),
        model,
    };
    let day = |day| {
        let [measured_usd, assumed_usd] =
            [Tally::Measured, Tally::Assumed].map(|name| dollars(daily.get(&(day, name)).copied().unwrap_or(0)));
        DaySpend { day, measured_usd, assumed_usd }
    };
    let reached = Milestone::ALL.iter().map(|step| (step.to_string(), sum(Tally::Reached, &step.to_string())));
    Ok(Ledger {
        days: first.iter_days().take(days.into()).map(day).collect(),
        agents: keys(Tally::Runs).into_iter().map(agent).collect(),
        models: keys(Tally::ModelCost).into_iter().map(model).collect(),
        funnel: [("signals".into(), keys(Tally::Signals).iter().map(|source| sum(Tally::Signals, source)).sum())]
            .into_iter()
            .chain(reached)
            .collect(),
        landed: sum(Tally::Reached, &Milestone::Merged.to_string()),
        decisions: sum(Tally::Decisions, ""),
        decision_seconds: sum(Tally::DecisionSeconds, ""),
        programs: programs(call).await?,
    })
}

pub async fn programs(call: &Call) -> Answer<Vec<Program>> {
    let (directory, rows, mut programs) = (call.directory().await?, call.log.programs().await?, Vec::new());
    let named = call.log.stream(&Stream::programs()).await?;
    for row in rows {
        let last = named.iter().rev().find_map(|record| match &record.event {
            Event::ProgramNamed(named) if named.program == row.program => Some(named),
            _ => None,
        });
        let Some(ProgramNamed { name, owner, .. }) = last else { continue };
        let (name, owner) = (call.log.text(Some(*name)).await?, directory.name_of(owner));
        programs.push(Program {
            id: row.program,
            name,
            owner,
            items: row.items,
            landed: row.landed,
            cost_usd: Money(row.cost).dollars(),
        });
    }
    Ok(programs)
}

pub async fn assign(call: &Call, new: Assignment) -> Answer<ItemSummary> {
    let name = new
        .program
        .as_deref()
        .filter(|name| !name.trim().is_empty())
        .map(|name| typed("the program's name", name, 80))
        .transpose()?;
    let program = name.map(|name| ItemId::derive(&[b"program", name.to_lowercase().as_bytes()]).0);
    let (directory, known) = (call.directory().await?, call.log.stream(&Stream::programs()).await?);
    let owner = new
        .owner
        .as_deref()
        .map(|name| directory.find(name).ok_or_else(|| missing(format!("{name} is not among the people"))));
    let is_new = known
        .iter()
        .all(|record| !matches!(&record.event, Event::ProgramNamed(named) if Some(&named.program) == program.as_ref()));
    let owner = owner.transpose()?.or(is_new.then_some(&call.caller.account));
    call.decide(&new.id, None, None, |_, _, commit| {
        if let (Some(name), Some(program), Some(owner)) = (name, &program, owner) {
            let named = ProgramNamed { program: program.clone(), name: commit.blob(name), owner: owner.id.clone() };
            commit.push(Stream::programs(), named);
        }
        Ok(ItemAssigned { program: program.clone() }.into())
    })
    .await
}

pub async fn list_runs(call: &Call, which: WhichRuns) -> Answer<Vec<Run>> {
    call.log.catch_up().await?;
    let (limit, mut runs) = (which.limit.unwrap_or(RUNS_LISTED).clamp(1, 10_000), Vec::new());
    for RunRow { ended, item, title, agent, milliseconds } in
        call.log.runs_before(which.before.unwrap_or(i64::MAX), which.agent.as_deref(), limit).await?
    {
        let record = ended.0.decode().map_err(anyhow::Error::from)?;
        let Event::AttemptEnded(ended) = record.event else { continue };
        runs.push(Run {
            position: record.position,
            time: record.time,
            seconds: milliseconds as f64 / 1000.0,
            outcome: match ended.outcome {
                Outcome::Done => "done".into(),
                Outcome::Failed(failure) => format!("stopped, because {failure}"),
                Outcome::Paused(_) => "interrupted".into(),
            },
            models: ended.models.iter().map(|used| used.model.as_str()).collect::<Vec<_>>().join(", "),
            measured_usd: ended.measured().dollars(),
            assumed_usd: (ended.used.spend - ended.measured()).dollars(),
            has_transcript: ended.transcript.is_some(),
            item,
            title,
            agent,
        });
    }
    Ok(runs)
}
