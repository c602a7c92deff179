//! What follows from a mail, and from each of Wren's answers.

use anyhow::{Context as _, Result};
use chrono::{TimeDelta, Utc};
use roost_config::Rank;
use roost_dossier::defang;
use roost_events::item::{Sorting, State};
use roost_events::job::{Job, JobRequested, Output, Spec, Task};
use roost_events::letter::{About, LetterDrafted, Purpose, Recipient};
use roost_events::signal::Signal;
use roost_events::support::*;
use roost_events::system::{Ask, Audience, NoticeRaised};
use roost_events::{BlobRef, Event, Money, Record, Stream};
use roost_log::Commit;
use roost_services::Lenient;
use roost_stages::{Context, Failed};
use serde_json::Value;

use crate::case::{Case, Customer};
use crate::validator::{self, Backing};

/// An answer that comes sooner than this after our own was not typed.
const TOO_QUICK: TimeDelta = TimeDelta::seconds(20);

pub async fn take_mail(context: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
    let Some(case) = Case::of(context, record.clone()).await?.filter(|case| !case.mail.is_spam()) else {
        return Ok(());
    };
    let (log, stream) = (&context.log, Stream::conversation(&case.item.id));
    if !case.support.wren {
        case.sort_item(Sorting::Bug, commit);
        return Ok(());
    }
    let last = Turn::from_records(&log.stream(&stream).await?);
    if last.as_ref().is_some_and(|last| last.signal >= record.position) || case.is_echo().await? {
        return Ok(());
    }
    commit.expect(stream.clone(), last.map_or(0, |last| last.version));
    commit.push(stream, MailTaken { signal: record.position });

    let opening: Signal = log.value(&case.item.opened.signal).await?;
    let is_in_customers_thread = opening.reporter.is_some_and(|reporter| context.config.person(&reporter).is_none());
    let is_answer = matches!(&record.event, Event::SignalReceived(received) if received.is_answer);
    if is_answer || case.teammate.is_some() && is_in_customers_thread && case.envelope.forwarded.is_empty() {
        // A colleague has taken the thread, and may have missed that it is about a bug.
        if case.item.state() == State::Support {
            case.sort_item(Sorting::Bug, commit);
        }
    } else if case.envelope.writer.as_ref().is_none_or(|writer| context.config.is_own_address(writer)) {
        case.escalate("It is from one of our own addresses, or from none, so no model has read it.", commit);
    } else {
        case.request(WrenTask::Sort, commit);
    }
    Ok(())
}

pub async fn take_result(
    context: &Context,
    job: &Job,
    result: Result<Output, Failed>,
    commit: &mut Commit,
) -> Result<()> {
    let Some((case, turn, task)) = Case::of_job(context, job).await? else { return Ok(()) };
    commit.expect(job.owner.clone(), turn.version);
    let (answer, failure) = match result {
        Ok(Output::Answer(answer)) => (answer, "its answer could not be used".into()),
        Ok(_) => (Value::Null, "it gave no answer".into()),
        Err(failed) => (Value::Null, failed.failure.to_string()),
    };
    let (lane, conclusion) = (
        serde_json::from_value(answer["lane"].clone()).ok(),
        serde_json::from_value(answer["conclusion"].clone()).ok(),
    );
    match (task, lane, conclusion) {
        (WrenTask::Sort, Some(lane), _) => case.take_lane(lane, commit),
        (WrenTask::Investigate, _, Some(conclusion)) => {
            let spec: Spec = context.log.value(&job.last_spec.context("the job had no attempt")?).await?;
            case.take_findings(&turn, conclusion, &answer, &spec.notes, commit).await?
        }
        (WrenTask::Reply(customer), ..) => {
            case.take_reply(turn, customer, answer["reply"].text().ok_or(failure), commit).await?
        }
        _ => case.escalate(&format!("Wren could not deal with it, because {failure}."), commit),
    }
    Ok(())
}

impl Case<'_> {
    fn record(&self, event: impl Into<Event>, commit: &mut Commit) {
        commit.push(Stream::conversation(&self.item.id), event);
    }

    fn request(&self, task: WrenTask, commit: &mut Commit) {
        self.record(JobRequested { task: Task::Wren(task), spent_before: Money::ZERO, attended: false }, commit);
    }

    fn sort_item(&self, sorting: Sorting, commit: &mut Commit) {
        if let Some(sorted) = self.item.sort(sorting) {
            self.context.advance(self.item.clone(), vec![sorted], commit);
        }
    }

    /// A teammate is answered with no veto window, so a responder of theirs that marks nothing would loop.
    async fn is_echo(&self) -> Result<bool> {
        let log = &self.context.log;
        if self.teammate.is_none() || self.record.version == 1 {
            return Ok(false);
        }
        log.catch_up().await?;
        let Some(letter) = log.letters_about(&self.item.id).await?.pop() else { return Ok(false) };
        Ok(log
            .last(&Stream::letter(&letter))
            .await?
            .is_some_and(|last| self.record.time.min(Utc::now()) - last.time < TOO_QUICK))
    }

    fn escalate(&self, why: &str, commit: &mut Commit) {
        self.sort_item(Sorting::Escalated, commit);
        self.tell_named_person(why, commit);
    }

    fn tell_named_person(&self, why: &str, commit: &mut Commit) {
        let (id, writer) = (&self.item.id, self.envelope.writer.as_deref().unwrap_or("nobody"));
        let subject = defang(&self.mail.title);
        let text = format!(
            "A mail from {writer} needs a person: {subject}\n\n{why}\n\nThe mail: `roost log --body {}`. Its item: `roost why {id}`.",
            self.record.position
        );
        let audience = Audience::EscalatedIn(self.context.config.project_name(&self.item.opened.project).into());
        let notice =
            NoticeRaised { audience, asks: Some(Ask::Item(id.clone())), ..NoticeRaised::new(commit.blob(text)) };
        commit.push(Stream::notices(), notice);
    }

    /// The recipient is the mail's writer, whatever the text says.
    fn write_back(
        &self,
        purpose: Purpose,
        text: BlobRef,
        is_checked: bool,
        briefing: Option<BlobRef>,
        commit: &mut Commit,
    ) {
        let about =
            Some(About { item: self.item.id.clone(), thread_length: self.record.version, is_checked, briefing });
        let letter =
            LetterDrafted { about, ..LetterDrafted::new(Recipient::WriterOf(self.record.position), purpose, text) };
        commit.push(Stream::letter_for(&format!("reply {}", self.record.position)), letter);
    }

    fn tell_teammate(&self, text: &str, commit: &mut Commit) {
        match self.envelope.may_answer {
            true => self.write_back(Purpose::Findings, commit.blob(text), true, None, commit),
            false => commit.notice(text),
        }
    }

    fn take_lane(&self, lane: MailLane, commit: &mut Commit) {
        let lane = match (lane, self.teammate) {
            (MailLane::Do, teammate) if teammate.is_none_or(|person| person.role < Rank::Operator) => MailLane::Triage,
            (MailLane::Answer, None) => MailLane::Support,
            (lane, _) => lane,
        };
        self.record(MailSorted { lane }, commit);
        match lane {
            MailLane::Noise => self.sort_item(Sorting::Noise, commit),
            MailLane::Do => {
                let (id, is_new) = (&self.item.id, self.item.sort(Sorting::Requested).is_some());
                self.sort_item(Sorting::Requested, commit);
                let standing = if is_new {
                    "The fixer will take this up"
                } else {
                    "There is a fix for this already, or one is being made"
                };
                self.tell_teammate(&format!("{standing}, as item {id}. Follow it with `roost why {id}`."), commit);
            }
            _ => self.request(WrenTask::Investigate, commit),
        }
    }

    async fn take_findings(
        &self,
        turn: &Turn,
        conclusion: Conclusion,
        answer: &Value,
        facts: &str,
        commit: &mut Commit,
    ) -> Result<()> {
        let customers = self.customers().await?;
        let replies = if self.teammate.is_some() || self.envelope.may_answer { customers.len() } else { 0 };
        let conclusion = match (turn.lane, conclusion) {
            (Some(MailLane::Escalate), _) => Conclusion::Escalate,
            (Some(MailLane::Triage), Conclusion::NotABug) => Conclusion::Bug,
            // Otherwise nobody would ever answer.
            (_, Conclusion::NotABug) if self.teammate.is_none() && replies == 0 => Conclusion::Escalate,
            (_, conclusion) => conclusion,
        };
        let cited: Vec<_> = self
            .support
            .sources
            .keys()
            .filter(|name| answer["sources"].list().any(|cited| cited == name.as_str()))
            .cloned()
            .collect();
        let cited = if cited.is_empty() { "the mail alone".into() } else { cited.join(", ") };
        let (id, found) = (&self.item.id, defang(answer["findings"].str()));
        let findings = format!(
            "Wren's finding, item {id}: {conclusion}.\n\n{found}\n\nIt rests on: {cited}.\n\n{}",
            defang(facts)
        );
        let findings = findings.trim();
        let investigated = MailInvestigated { conclusion, findings: commit.blob(findings) };
        self.record(investigated, commit);
        match conclusion {
            Conclusion::NotABug => self.sort_item(Sorting::Answered, commit),
            Conclusion::Bug => self.sort_item(Sorting::Bug, commit),
            Conclusion::Escalate => self.escalate(findings, commit),
        }
        (0..replies).for_each(|customer| self.request(WrenTask::Reply(customer as u8), commit));
        if replies == 0 && self.teammate.is_some() {
            self.tell_teammate(findings, commit);
        }
        Ok(())
    }

    async fn take_reply(
        &self,
        mut turn: Turn,
        number: u8,
        text: Result<String, String>,
        commit: &mut Commit,
    ) -> Result<()> {
        let (log, customers) = (&self.context.log, self.customers().await?);
        let customer = customers.get(usize::from(number)).context("the mail has no such customer")?;
        let investigated = turn.investigated.clone().context("the mail was not investigated")?;
        let backing = Backing {
            conclusion: investigated.conclusion,
            customer: &customer.address,
            support: self.support,
            config: &self.context.config,
        };
        let faults = text.as_ref().map_or_else(
            |why| format!("none was written, because {why}"),
            |text| validator::faults(text, &backing).join("; "),
        );
        let text = text.unwrap_or_default();
        let reply = ReplyWritten { customer: number, text: commit.text(text.trim()), faults: commit.text(&faults) };
        self.record(reply.clone(), commit);
        turn.replies.push(reply);
        if !turn.is_settled(number) {
            self.request(WrenTask::Reply(number), commit);
        }
        if !(0..customers.len()).all(|other| turn.is_settled(other as u8)) {
            return Ok(());
        }

        // This reply's blobs are not in the log yet.
        let mut drafts = Vec::new();
        for other in 0..customers.len() as u8 {
            let last = turn.last_reply(other).context("a customer has no reply")?;
            let (text, faults) = if other == number {
                (text.clone(), faults.clone())
            } else {
                (log.text(last.text).await?, log.text(last.faults).await?)
            };
            drafts.push(if faults.is_empty() {
                Ok(format!("{}\n\n{}", text.trim(), self.support.signature).trim().to_owned())
            } else {
                Err(defang(&faults))
            });
        }
        self.finish(&customers, drafts, investigated.findings, commit).await
    }

    /// A teammate gets the drafts, to send themselves. Wren writes to a customer only if that customer wrote.
    async fn finish(
        &self,
        customers: &[Customer],
        mut drafts: Vec<Result<String, String>>,
        findings: BlobRef,
        commit: &mut Commit,
    ) -> Result<()> {
        let found = self.context.log.text(Some(findings)).await?;
        if self.teammate.is_some() {
            let drafts = customers.iter().zip(drafts).map(|(Customer { address, .. }, draft)| match draft {
                Ok(text) => format!("\n\n--- A draft for {address}, and for no other address ---\n\n{text}"),
                Err(faults) => format!("\n\n--- There is no draft for {address}: {faults} ---"),
            });
            self.tell_teammate(&drafts.fold(found, |text, draft| text + &draft), commit);
            return Ok(());
        }
        match drafts.pop().context("there is no draft")? {
            Ok(text) => self.write_back(
                Purpose::Answer,
                commit.blob(&text),
                validator::is_english(&text),
                Some(findings),
                commit,
            ),
            Err(faults) => self.escalate(&format!("Wren's reply was refused twice: {faults}.\n\n{found}"), commit),
        }
        Ok(())
    }
}
