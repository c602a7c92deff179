//! Where a written paper goes. A public one goes nowhere from here: a person releases it, or merges its pull request.

use anyhow::{Context as _, Result};
use chrono::Utc;
use roost_events::agent::{Agent, Autonomy};
use roost_events::paper::{Fate, HandOff, PaperSettled, Writing};
use roost_events::people::ProposalMade;
use roost_events::system::{Ask, Audience, NoticeRaised};
use roost_events::{Position, Stream};
use roost_log::Commit;
use roost_stages::Context;
use serde_json::{Value, json};

use crate::Case;

const MAX_HAND_OFFS: usize = 10;

fn tell(audience: Audience, ask: Ask, text: &str, commit: &mut Commit) {
    let notice = NoticeRaised { audience, asks: Some(ask), ..NoticeRaised::new(commit.blob(text)) };
    commit.push(Stream::notices(), notice);
}

pub async fn pass_on(case: &Case<'_>, commit: &mut Commit) -> Result<()> {
    let (Context { log, config, .. }, id) = (case.context, case.paper.id);
    let (genre, project, agent) = (case.genre(), case.project(), case.genre().agent());
    let writing: Writing = log.value(&case.paper.final_writing().context("the paper is not written")?).await?;
    commit.expect(Stream::paper(id), case.paper.version);
    for HandOff { text, is_for_fixer } in writing.hand_offs.iter().take(MAX_HAND_OFFS) {
        let made = ProposalMade {
            command: if *is_for_fixer { "request" } else { "take_on" }.into(),
            input: commit.blob(json!({ "text": text, "project": project }).to_string()),
            expires: Utc::now() + ProposalMade::LASTS,
            by: Some(agent),
        };
        commit.push(Stream::proposals(), made);
    }
    if writing.hand_offs.len() > MAX_HAND_OFFS {
        commit.notice(&format!(
            "Paper {id} has more than {MAX_HAND_OFFS} tasks, and only the first {MAX_HAND_OFFS} are proposed."
        ));
    }
    let settled = |fate| PaperSettled { fate, edited: None };
    match log.switches().await?.rung(project, agent).0 {
        _ if case.paper.settled.is_some() => {}
        _ if writing.text.is_empty() => commit.push(Stream::paper(id), settled(Fate::Filed)),
        Autonomy::Auto if !writing.is_doubted && !genre.is_public() => {
            commit.push(Stream::paper(id), settled(Fate::Released))
        }
        Autonomy::ProposalOnly => {}
        _ if config.file_for(project, genre).is_some() => {}
        _ => {
            let readers = if genre.is_public() { format!("anyone, at /{genre}/{project}") } else { "the team".into() };
            let text = format!(
                "The {genre} of {project} for {} waits for you\n\n{}\n\n{}\
                 `roost papers release {id}` shows it to {readers}, and `roost papers discard {id}` drops it.",
                case.day(),
                writing.text,
                writing.remarks.iter().map(|remark| format!("{remark}\n\n")).collect::<String>(),
            );
            tell(Audience::OwnerOf(agent), Ask::Paper(id), &text, commit);
        }
    }
    Ok(())
}

pub async fn send(case: &Case<'_>, commit: &mut Commit) -> Result<()> {
    let (log, paper) = (&case.context.log, &case.paper);
    if let (Some(writing), Some(PaperSettled { fate: Fate::Released, edited })) =
        (paper.final_writing(), &paper.settled)
        && !case.genre().is_public()
    {
        let text = match edited {
            Some(_) => log.text(*edited).await?,
            None => log.value::<Writing>(&writing).await?.text,
        };
        let heading = format!("The {} of {} for {}", case.genre(), case.project(), case.day());
        tell(Audience::Team, Ask::Tasks(paper.id), &format!("{heading}\n\n{text}"), commit);
    }
    Ok(())
}

pub async fn announce(context: &Context, made: &ProposalMade, position: Position, commit: &mut Commit) -> Result<()> {
    let (agent, input) = (made.by.unwrap_or(Agent::Lark), context.log.blob(&made.input).await?);
    let deed = if made.command == "request" {
        "a task for the coding agent"
    } else {
        "a hand-off, which whoever allows it owns"
    };
    let text = format!(
        "Proposal {position}, from {agent}: {deed}\n\n{}\n\n{}",
        serde_json::from_slice::<Value>(&input).unwrap_or_default()["text"].as_str().unwrap_or_default(),
        ProposalMade::HOW_TO_ALLOW
    );
    tell(Audience::OwnerOf(agent), Ask::Proposal(position), &text, commit);
    Ok(())
}
