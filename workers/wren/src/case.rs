//! One mail, who wrote it, and which customers it lets Wren speak of.

use anyhow::{Context as _, Result, bail};
use roost_config::{Config, Person, Support};
use roost_events::item::Item;
use roost_events::job::{Job, Task};
use roost_events::mail::Envelope;
use roost_events::signal::Signal;
use roost_events::support::{Turn, WrenTask};
use roost_events::{Event, Record};
use roost_stages::Context;

const THREAD_READ: i64 = 8;
const MAX_CUSTOMERS: usize = 3;

pub struct Case<'a> {
    pub context: &'a Context,
    pub item: Item,
    pub support: &'a Support,
    /// The mail's `signal.received`.
    pub record: Record,
    pub mail: Signal,
    pub envelope: Envelope,
    /// Its writer, if the mail is known to be theirs.
    pub teammate: Option<&'a Person>,
}

pub struct Customer {
    pub address: String,
    /// Theirs alone: nothing by a teammate or by another customer.
    pub words: String,
    /// A teammate forwarded their mail, or it is known to be theirs.
    pub may_see_facts: bool,
}

fn teammate<'a>(config: &'a Config, envelope: &Envelope) -> Option<&'a Person> {
    config.person(envelope.writer.as_ref().filter(|_| envelope.verdicts.authenticated)?).map(|(_, person)| person)
}

impl<'a> Case<'a> {
    /// `None` if its project has no Wren, or is gone.
    pub async fn of(context: &'a Context, record: Record) -> Result<Option<Self>> {
        let (Event::SignalReceived(received), Some(id)) = (&record.event, record.stream.item_id()) else {
            bail!("it is no signal")
        };
        let (item, mail): (_, Signal) = (context.log.item(&id).await?, context.log.value(&received.signal).await?);
        let Some(support) = context.config.project(&item.opened.project).map(|project| &project.support) else {
            return Ok(None);
        };
        let envelope = mail.envelope().cloned().context("it is no mail")?;
        Ok(Some(Self {
            context,
            item,
            support,
            record,
            mail,
            teammate: teammate(&context.config, &envelope),
            envelope,
        }))
    }

    /// `None` if a newer mail has ended the job's turn.
    pub async fn of_job(context: &'a Context, job: &Job) -> Result<Option<(Self, Turn, WrenTask)>> {
        let Task::Wren(task) = job.request.task else { bail!("the job is not Wren's") };
        let Some(turn) = Turn::from_records(&context.log.stream(&job.owner).await?).filter(|turn| turn.owns(job.id))
        else {
            return Ok(None);
        };
        Ok(Self::of(context, context.log.record(turn.signal).await?).await?.map(|case| (case, turn, task)))
    }

    /// The mails before this one, oldest first, each with whether a colleague wrote it. None is spam.
    pub async fn earlier(&self) -> Result<Vec<(Signal, bool)>> {
        let mut earlier = Vec::new();
        for record in self.context.log.latest(&self.record.stream, THREAD_READ).await?.into_iter().rev() {
            if let (Event::SignalReceived(received), true) = (record.event, record.position < self.record.position) {
                let mail: Signal = self.context.log.value(&received.signal).await?;
                let by_colleague = received.is_answer
                    || mail.envelope().is_some_and(|envelope| teammate(&self.context.config, envelope).is_some());
                earlier.extend((!mail.is_spam()).then_some((mail, by_colleague)));
            }
        }
        Ok(earlier)
    }

    /// For a teammate, those whose mail they forwarded. Otherwise the writer, whoever else the mail names.
    pub async fn customers(&self) -> Result<Vec<Customer>> {
        let (config, Envelope { writer, verdicts, forwarded, .. }) = (&self.context.config, &self.envelope);
        let mut customers = Vec::<Customer>::new();
        if self.teammate.is_some() {
            for mail in forwarded
                .iter()
                .filter(|mail| config.person(&mail.from).is_none() && !config.is_own_address(&mail.from))
            {
                match customers.iter_mut().find(|customer| customer.address == mail.from) {
                    Some(known) => known.words += &format!("\n\n{}", mail.text),
                    None => customers.push(Customer {
                        address: mail.from.clone(),
                        words: mail.text.clone(),
                        may_see_facts: true,
                    }),
                }
            }
            customers.truncate(MAX_CUSTOMERS);
        } else if let Some(address) = writer.clone() {
            // Anyone who knows a mail's id can join its thread, and must not be told what others wrote there.
            let is_theirs = |mail: &Signal| {
                verdicts.authenticated
                    && mail.envelope().is_some_and(|other| other.verdicts.authenticated && other.writer == *writer)
            };
            let earlier = self.earlier().await?.into_iter().map(|(mail, _)| mail).filter(is_theirs);
            let words = [self.mail.clone()]
                .into_iter()
                .chain(earlier.rev())
                .map(|mail| format!("{}\n{}", mail.title, mail.body));
            customers.push(Customer {
                address,
                words: words.collect::<Vec<_>>().join("\n\nEarlier:\n"),
                may_see_facts: verdicts.authenticated,
            });
        }
        Ok(customers)
    }
}
