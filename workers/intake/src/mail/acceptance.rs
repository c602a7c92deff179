//! A teammate's answer to one of our mails: a clear yes to a proposal, or a reply to a brief. Any other is ordinary mail.

use anyhow::Result;
use roost_config::Config;
use roost_events::Stream;
use roost_events::letter::Recipient;
use roost_events::mail::MailKind;
use roost_events::paper::{Genre, Paper, PaperBegun};
use roost_events::people::ProposalAccepted;
use roost_events::system::Ask;
use roost_log::{Commit, Log};
use roost_proof::pattern;

use super::Mail;

#[derive(Debug)]
pub struct Acceptance {
    letter: String,
    /// The start of the Message-ID that it answers.
    token: String,
    /// Their key in `people`.
    writer: String,
    text: String,
}

impl Acceptance {
    pub fn in_reply(mail: &Mail, config: &Config) -> Option<Self> {
        let envelope = &mail.envelope;
        let is_typed = envelope.kind == MailKind::Human && envelope.may_answer && envelope.verdicts.authenticated;
        let (writer, _) = config.person(envelope.writer.as_ref().filter(|_| is_typed)?)?;
        let parent = pattern!(r"^(roost\.(\w{12})\.[0-9a-f]{32})@").captures(envelope.references.last()?)?;
        Some(Self { letter: parent[2].into(), token: parent[1].into(), writer: writer.into(), text: mail.text.clone() })
    }

    /// Only the person that a mail went to can answer it. Returns what the answer does, which is then in `commit`.
    pub async fn take(&self, log: &Log, config: &Config, commit: &mut Commit) -> Result<Option<String>> {
        let Some(letter) = log.letter(&self.letter).await?.filter(|letter| letter.token() == self.token) else {
            return Ok(None);
        };
        let (Recipient::Teammate(name), Some(person)) = (letter.drafted.to, config.people.get(&self.writer)) else {
            return Ok(None);
        };
        let first_line = self.text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        match letter.drafted.asks {
            _ if log.text(Some(name)).await? != self.writer => Ok(None),
            Some(Ask::Proposal(proposal)) if pattern!(r"(?i)^approved?[.!]?$").is_match(first_line) => {
                commit.push(Stream::acceptances(), ProposalAccepted { proposal, person: person.id(&self.writer) });
                Ok(Some(format!("it approves proposal {proposal}")))
            }
            Some(Ask::Tasks(id)) => {
                let Some(Paper { begun, .. }) = log.paper(id).await? else { return Ok(None) };
                let begun = PaperBegun { genre: Genre::Tasks, material: commit.value(&self.text), ..begun };
                commit.push(Stream::papers(Genre::Tasks, &begun.project), begun);
                Ok(Some(format!("it answers paper {id}")))
            }
            _ => Ok(None),
        }
    }
}
