//! What agents ask for, and the three ways in which a person answers: a command, a button, or a mail.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use roost_events::people::{Grant, ProposalFailed, ProposalMade, ProposalSettled};
use roost_events::system::{Ask, Audience, NoticeRaised, Press};
use roost_events::{Event, Position, Record, Stream};
use roost_log::{Commit, Verdict};
use serde_json::{Value, json};

use crate::wire::{Nothing, Proposal, ProposalState, Settlement};
use crate::{Answer, Call, Caller, Command, Directory, Input, Instance, Problem, forbidden, invalid, missing, refused};

/// Each is a mail to the team, so this is also the most that can be made while the oldest of them is open.
const MOST_OPEN: usize = 50;
/// All of it must fit in a Slack message, or a person would allow what they have not seen.
const MAX_BYTES: usize = 2000;

pub(crate) async fn make(call: &Call, command: &Command, input: &Value) -> Answer<Value> {
    let mut input = input.clone();
    input.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let unreadable: &[_] = if command.name == "approve" { &["commit"] } else { &["content_base64", "order"] };
    if let Some(field) = unreadable.iter().find(|field| !input[field].is_null()) {
        return Err(invalid(format!("`{field}` cannot be proposed: a person would allow what they have not read")));
    }
    let text = input.to_string();
    if text.len() > MAX_BYTES {
        return Err(invalid(format!("a proposal may have {MAX_BYTES} bytes of input, as a person must read it")));
    }
    let answer = |position: Position| json!({ "proposal": position, "message": format!("Not done yet: this is proposal {position}, and a person has been asked.") });
    loop {
        let (version, latest) =
            (call.log.version(&Stream::proposals()).await?, list_proposals(call, Nothing {}).await?);
        let is_open = |proposal: &&Proposal| proposal.state == ProposalState::Open;
        if let Some(same) =
            latest.iter().filter(is_open).find(|open| open.command == command.name && open.input == input)
        {
            return Ok(answer(same.id));
        }
        if latest.get(MOST_OPEN - 1).is_some_and(|oldest| is_open(&oldest)) {
            return Err(Problem(429, "too many proposals wait for a person".into()));
        }
        let mut commit = call.commit();
        let made = ProposalMade {
            command: command.name.into(),
            input: commit.blob(&text),
            expires: Utc::now() + ProposalMade::LASTS,
            by: None,
        };
        commit.expect(Stream::proposals(), version);
        commit.push(Stream::proposals(), made);
        let Verdict::Appended(position) = call.log.append(commit).await? else { continue };

        let (mut commit, who) = (call.commit(), call.directory().await?.name_of(&call.caller.actor()));
        let notice = format!(
            "{who} proposes `{}`.\n\n{}\n\n{text}\n\n{}",
            command.name,
            command.about,
            ProposalMade::HOW_TO_ALLOW
        );
        let notice = NoticeRaised { asks: Some(Ask::Proposal(position)), ..NoticeRaised::new(commit.blob(notice)) };
        commit.push(Stream::notices(), notice);
        call.log.append(commit).await?;
        return Ok(answer(position));
    }
}

/// Newest first.
pub async fn list_proposals(call: &Call, _: Nothing) -> Answer<Vec<Proposal>> {
    let mut records = call.log.latest(&Stream::proposals(), MOST_OPEN as i64).await?;
    records.retain(|record| record.time > Utc::now() - ProposalMade::LASTS * 2);
    describe(call, records).await
}

async fn describe(call: &Call, records: Vec<Record>) -> Answer<Vec<Proposal>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let streams: Vec<_> = records.iter().map(|record| Stream::proposal(record.position)).collect();
    let (directory, fates, mut proposals) =
        (call.directory().await?, call.log.last_of_each(&streams).await?, Vec::new());
    for (record, stream) in records.into_iter().zip(streams) {
        let Event::ProposalMade(ProposalMade { command, input, expires, by }) = record.event else { continue };
        let fate = fates.iter().find(|fate| fate.stream == stream);
        let (state, why) = match fate.map(|fate| &fate.event) {
            Some(Event::ProposalFailed(failed)) => (ProposalState::Failed, Some(failed.why)),
            Some(Event::ProposalSettled(ProposalSettled { allowed: true })) => (ProposalState::Allowed, None),
            Some(_) => (ProposalState::Refused, None),
            None if expires < Utc::now() => (ProposalState::Expired, None),
            None => (ProposalState::Open, None),
        };
        proposals.push(Proposal {
            id: record.position,
            by: by.map_or_else(|| directory.name_of(&record.actor), |agent| agent.to_string()),
            input: serde_json::from_slice(&call.log.blob(&input).await?).unwrap_or_default(),
            settled_by: fate.map(|fate| directory.name_of(&fate.actor)),
            error: call.log.text(why).await?,
            command,
            expires,
            state,
        });
    }
    Ok(proposals)
}

pub async fn settle(call: &Call, Settlement { proposal: id, allow }: Settlement) -> Answer<Proposal> {
    let read = async || {
        describe(call, vec![call.record(id).await?])
            .await?
            .pop()
            .ok_or_else(|| missing(format!("there is no proposal {id}")))
    };
    let (proposal, stream) = (read().await?, Stream::proposal(id));
    let command = Command::named(&proposal.command)?;
    if allow && command.grant_for(&call.caller) != Grant::Auto {
        return Err(forbidden(format!("`{}` needs the role {}", command.name, command.rank)));
    }
    let mut commit = call.commit();
    commit.expect(stream.clone(), 0);
    commit.push(stream.clone(), ProposalSettled { allowed: allow });
    if proposal.state != ProposalState::Open || call.log.append(commit).await? == Verdict::Conflict {
        let settled = read().await?.settled_by.map(|who| format!("{who} has already settled it"));
        return Err(refused(format!("proposal {id}: {}", settled.unwrap_or("it has expired".into()))));
    }
    if allow && let Err(problem) = command.run(call, Input::Json(proposal.input)).await {
        let mut commit = call.commit();
        let failed = ProposalFailed { why: commit.blob(&problem.1) };
        commit.push(stream, failed);
        return call.log.append(commit).await.map_err(Problem::from).and(Err(problem));
    }
    read().await
}

impl Instance {
    /// Runs a button's command as the person who pressed it, and says in the channel what came of that.
    pub async fn press(&self, reporter: &str, Press { ask, yes, seen }: Press) -> Result<()> {
        let (name, subject, input) = match ask {
            Ask::Item(id) => (if yes { "approve" } else { "decline" }, id.0.clone(), json!({ "id": id, "seen": seen })),
            Ask::Drafts(id) => (if yes { "send" } else { "veto" }, id.clone(), json!({ "id": id, "seen": seen })),
            Ask::Proposal(id) => ("settle", format!("proposal {id}"), json!({ "proposal": id, "allow": yes })),
            Ask::Paper(id) => {
                (if yes { "release" } else { "discard" }, format!("paper {id}"), json!({ "id": id.to_string() }))
            }
            Ask::Tasks(_) => return Ok(()),
        };
        let (directory, id) = (
            Directory::read(&self.log, &self.config).await?,
            self.config.person(reporter).map(|(name, person)| person.id(name)),
        );
        let text = match id.and_then(|id| directory.with_id(&id)) {
            Some(account) => {
                let call = self.called_by(Caller::person(account.clone()));
                match async { Command::named(name)?.run(&call, Input::Json(input)).await }.await {
                    Ok(_) => format!("{} said {} to {subject}.", account.name, if yes { "yes" } else { "no" }),
                    Err(Problem(_, why)) => format!("{}, nothing was done: {why}.", account.name),
                }
            }
            None => format!("Nothing was done: {reporter:.40} is not among the people in roost.toml."),
        };
        let mut commit = Commit::new("hook", String::new());
        let notice = NoticeRaised { audience: Audience::Channel, ..NoticeRaised::new(commit.blob(text)) };
        commit.push(Stream::notices(), notice);
        self.log.append(commit).await.map(drop)
    }

    /// Mail may come in through the fetch stage, which cannot give commands. So it only records the answer.
    pub async fn carry_out_acceptances(&self) {
        let mut done = 0;
        loop {
            let _ = self.carry_out_after(&mut done).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn carry_out_after(&self, done: &mut Position) -> Result<()> {
        let latest = self.log.latest(&Stream::acceptances(), MOST_OPEN as i64).await?;
        for record in latest.into_iter().rev().skip_while({
            let done = *done;
            move |record| record.position <= done
        }) {
            if let Event::ProposalAccepted(accepted) = record.event
                && let Some(account) = Directory::read(&self.log, &self.config).await?.with_id(&accepted.person)
            {
                let (call, input) = (
                    self.called_by(Caller::person(account.clone())),
                    json!({ "proposal": accepted.proposal, "allow": true }),
                );
                // One commit stands for this answer, so that no restart and no other replica says so again.
                let mut commit = call.commit().keyed(format!("acceptance/{}", record.position));
                let outcome = async { Command::named("settle")?.run(&call, Input::Json(input)).await }.await;
                commit.notice(&match outcome {
                    Ok(_) => {
                        format!("{} has allowed proposal {} by mail, and it is done.", account.name, accepted.proposal)
                    }
                    Err(Problem(503, why)) => anyhow::bail!(why),
                    Err(Problem(_, why)) => format!("The answer of {} by mail did nothing: {why}.", account.name),
                });
                self.log.append(commit).await?;
            }
            *done = record.position;
        }
        Ok(())
    }
}
