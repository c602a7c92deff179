//! Who can sign in: the instance's owner, the configuration's people, and those who have been invited.

use anyhow::Result;
use roost_config::Config;
use roost_events::people::{Grant, Grants, PersonInvited, PersonRemoved, Rank};
use roost_events::{Event, Stream};
use roost_log::{Log, Verdict};

use crate::wire::{Account, Id, Invitation, Link, Me, Nothing};
use crate::{Answer, COMMANDS, Call, credentials, invalid, missing, refused, typed};

/// Whoever holds the instance's own token.
const OWNER: &str = "owner";
const BY_AGENT: &str = "/agent";

#[derive(Clone)]
pub struct Caller {
    pub account: Account,
    /// Present if it is their agent that calls.
    pub grants: Option<Grants>,
    /// The stream of their session or token.
    pub credential: Option<Stream>,
}

impl Caller {
    pub fn owner() -> Self {
        Self::person(Account {
            id: OWNER.into(),
            name: "Owner".into(),
            email: None,
            rank: Rank::Founder,
            is_invited: false,
        })
    }

    pub fn person(account: Account) -> Self {
        Self { account, grants: None, credential: None }
    }

    /// A person's own credential in an agent's hands gets the usual grants, and not all of that person's rights.
    pub fn into_agent(self) -> Self {
        Self { grants: self.grants.or(Some(Grants::new())), ..self }
    }

    pub(crate) fn actor(&self) -> String {
        format!("{}{}", self.account.id, if self.grants.is_some() { BY_AGENT } else { "" })
    }
}

pub struct Directory {
    pub accounts: Vec<Account>,
    removed: Vec<Account>,
    version: i64,
}

impl Directory {
    pub async fn read(log: &Log, config: &Config) -> Result<Self> {
        let configured = config.people.iter().map(|(name, person)| Account {
            id: person.id(name),
            name: name.clone(),
            email: person.email.as_deref().map(str::to_lowercase),
            rank: person.role,
            is_invited: false,
        });
        let (mut accounts, mut removed) =
            (Vec::from_iter([Caller::owner().account].into_iter().chain(configured)), Vec::new());
        let records = log.stream(&Stream::people()).await?;
        let blobs_of = |event: &Event| match event {
            Event::PersonInvited(invited) => vec![invited.name, invited.email.unwrap_or(invited.name)],
            _ => Vec::new(),
        };
        let references: Vec<_> = records.iter().flat_map(|record| blobs_of(&record.event)).collect();
        let blobs = if references.is_empty() { Vec::new() } else { log.blobs(&references).await? };
        let mut texts = blobs.into_iter().map(|blob| String::from_utf8_lossy(&blob.unwrap_or_default()).into_owned());
        for record in &records {
            match &record.event {
                Event::PersonInvited(PersonInvited { person, rank, email, .. }) => {
                    let (name, email) = (texts.next().unwrap_or_default(), texts.next().filter(|_| email.is_some()));
                    accounts.push(Account { id: person.clone(), name, email, rank: *rank, is_invited: true });
                }
                Event::PersonRemoved(gone) => {
                    removed.extend(accounts.extract_if(.., |account| account.id == gone.person))
                }
                _ => {}
            }
        }
        Ok(Self { accounts, removed, version: records.len() as i64 })
    }

    /// By id, name or address.
    pub fn find(&self, name: &str) -> Option<&Account> {
        let name = name.trim().to_lowercase();
        let is_called =
            |account: &&Account| account.name.to_lowercase() == name || account.email.as_ref() == Some(&name);
        self.with_id(&name).or_else(|| self.accounts.iter().find(is_called))
    }

    /// Names by id, of those who have been removed too.
    pub fn everyone(&self) -> std::collections::BTreeMap<String, String> {
        self.accounts
            .iter()
            .chain(&self.removed)
            .map(|account| (account.id.clone(), self.name_of(&account.id)))
            .collect()
    }

    pub fn with_id(&self, id: &str) -> Option<&Account> {
        self.accounts.iter().find(|account| account.id == id)
    }

    /// An event's actor, for the start of a sentence.
    pub fn name_of(&self, actor: &str) -> String {
        let id = actor.trim_end_matches(BY_AGENT);
        let name = match self.with_id(id).or(self.removed.iter().find(|account| account.id == id)) {
            _ if id == OWNER => "An owner",
            Some(account) => &account.name,
            None => "A former teammate",
        };
        format!("{name}{}", if id == actor { "" } else { "'s agent" })
    }
}

pub async fn me(call: &Call, _: Nothing) -> Answer<Me> {
    let agent = call.caller.clone().into_agent();
    let grants = COMMANDS.iter().map(|command| (command.name.to_owned(), command.grant_for(&agent)));
    Ok(Me { account: agent.account.clone(), grants: grants.filter(|(_, grant)| *grant != Grant::Deny).collect() })
}

pub async fn list_people(call: &Call, _: Nothing) -> Answer<Vec<Account>> {
    Ok(call.directory().await?.accounts)
}

pub async fn invite(call: &Call, new: Invitation) -> Answer<Link> {
    let (name, person) = (typed("the name", &new.name, 60)?, hex::encode(rand::random::<[u8; 8]>()));
    let email = new.email.as_deref().unwrap_or_default().trim().to_lowercase();
    if name.contains(char::is_control)
        || !email.is_empty() && (email.len() > 254 || !email.contains('@') || email.contains(' '))
    {
        return Err(invalid("give a name on one line, and an address like ada@example.com or none"));
    }
    loop {
        let (directory, mut commit) = (call.directory().await?, call.commit());
        if let Some(known) = directory.find(name).or(directory.find(&email)) {
            return Err(refused(format!("{} is among the people already", known.name)));
        }
        let invited = PersonInvited {
            person: person.clone(),
            rank: new.role,
            name: commit.blob(name),
            email: commit.text(&email),
        };
        commit.expect(Stream::people(), directory.version);
        commit.push(Stream::people(), invited);
        let link = credentials::link_for(call, &person, &mut commit);
        if call.log.append(commit).await? != Verdict::Conflict {
            return Ok(link);
        }
    }
}

pub async fn remove(call: &Call, Id { id }: Id) -> Answer<Account> {
    let account =
        call.directory().await?.find(&id).cloned().ok_or_else(|| missing(format!("{id} is not among the people")))?;
    if !account.is_invited {
        let place = if account.id == OWNER {
            "is whoever holds the instance's token"
        } else {
            "is in roost.toml: take them out there"
        };
        return Err(refused(format!("{} {place}", account.name)));
    }
    let mut commit = call.commit();
    commit.push(Stream::people(), PersonRemoved { person: account.id.clone() });
    call.log.append(commit).await?;
    Ok(account)
}
