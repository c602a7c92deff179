//! Where a letter goes. It is looked up in what came in, or in the configuration, and never in the letter.

use anyhow::Result;
use roost_config::Config;
use roost_events::letter::Recipient;
use roost_events::signal::{Place, Signal};
use roost_events::{Event, Stream};
use roost_log::Log;

pub enum Route {
    Mail {
        address: String,
        /// Of the mail that it answers.
        subject: Option<String>,
        references: Vec<String>,
        /// That mail is known to have come from this address, and does not ask for silence.
        is_invited: bool,
    },
    Slack {
        channel: String,
        thread: Option<String>,
    },
    Issue {
        repository: String,
        number: u64,
    },
}

impl Route {
    /// The inner error says why there is none.
    pub async fn of(log: &Log, config: &Config, recipient: &Recipient) -> Result<Result<Self, &'static str>> {
        let to = |address: &String| Self::Mail {
            address: address.to_lowercase(),
            subject: None,
            references: Vec::new(),
            is_invited: false,
        };
        let position = match recipient {
            Recipient::TeamChannel => {
                return Ok(config
                    .slack
                    .notices
                    .clone()
                    .map(|channel| Self::Slack { channel, thread: None })
                    .ok_or("slack.notices is not set"));
            }
            Recipient::Teammate(name) => {
                let person = config.people.get(&log.text(Some(*name)).await?);
                return Ok(person
                    .and_then(|person| person.email.as_ref())
                    .map(to)
                    .ok_or("they are no longer among the people"));
            }
            Recipient::WriterOf(position) => *position,
        };
        let Event::SignalReceived(received) = log.record(position).await?.event else {
            return Ok(Err("it answers no signal"));
        };
        let Signal { place, reporter, .. } = log.value(&received.signal).await?;
        let address = reporter.filter(|reporter| reporter.contains('@') && !config.is_own_address(reporter));
        Ok(match (place, address) {
            (Some(Place::Slack { channel, thread }), _) => Ok(Self::Slack { channel, thread: Some(thread) }),
            (Some(Place::Issue { repository, number }), _) => Ok(Self::Issue { repository, number }),
            (Some(Place::Mail(envelope)), Some(address)) => Ok(Self::Mail {
                is_invited: envelope.verdicts.authenticated
                    && envelope.may_answer
                    && envelope.writer.as_ref() == Some(&address),
                address,
                subject: Some(envelope.subject.unwrap_or_default()),
                references: envelope.references.into_iter().chain(envelope.message_id).collect(),
            }),
            (_, address) => address.as_ref().map(to).ok_or("its reporter left no address"),
        })
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mail { address, .. } => address.fmt(f),
            Self::Slack { channel, thread: Some(thread) } => write!(f, "Slack {channel}, thread {thread}"),
            Self::Slack { channel, .. } => write!(f, "Slack {channel}"),
            Self::Issue { repository, number } => write!(f, "{repository} issue {number}"),
        }
    }
}

pub async fn is_suppressed(log: &Log, address: &str) -> Result<bool> {
    let last = log.last(&Stream::address(address)).await?;
    Ok(last.is_some_and(|last| matches!(last.event, Event::AddressSuppressed(suppressed) if suppressed.on)))
}
