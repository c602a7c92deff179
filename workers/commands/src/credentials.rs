//! Links, sessions and tokens. Each is a random secret, of which the log holds only a hash.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use roost_events::people::{CredentialEnded, CredentialIssued, Grants, Rank};
use roost_events::{Event, Stream};
use roost_log::{Commit, Verdict};

use crate::wire::{Account, Id, Link, NewLink, NewToken, Nothing, Secret, Token};
use crate::{Answer, Call, Caller, Command, Directory, Effect, Instance, forbidden, invalid, missing, refused, typed};

pub const SESSION_DAYS: i64 = 30;
const OWN_LINK: TimeDelta = TimeDelta::hours(1);
const INVITATION: TimeDelta = TimeDelta::days(7);
const TOKENS_LISTED: i64 = 2000;

#[derive(Clone, Copy)]
pub enum Kind {
    Link,
    Session,
    Token,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Link => "link",
            Self::Session => "session",
            Self::Token => "token",
        }
    }

    fn stream(self, secret: &str) -> Stream {
        Stream::hashed(self.name(), secret)
    }

    fn issue(self, issued: CredentialIssued, commit: &mut Commit) -> String {
        let secret = format!("roost_{}", hex::encode(rand::random::<[u8; 24]>()));
        commit.push(self.stream(&secret), issued);
        secret
    }

    fn issue_for(self, person: &str, lasts: TimeDelta, commit: &mut Commit) -> String {
        self.issue(
            CredentialIssued { person: person.into(), expires: Some(Utc::now() + lasts), label: None, grants: None },
            commit,
        )
    }
}

impl Instance {
    /// The person's role is read anew each time, so a change or a removal holds at once.
    pub async fn holder_of(&self, kind: Kind, secret: &str) -> Result<Option<Caller>> {
        let stream = kind.stream(secret);
        let Some(Event::CredentialIssued(issued)) = self.log.last(&stream).await?.map(|last| last.event) else {
            return Ok(None);
        };
        let account = Directory::read(&self.log, &self.config).await?.with_id(&issued.person).cloned();
        let is_fresh = issued.expires.is_none_or(|expires| expires > Utc::now());
        Ok(account.filter(|_| is_fresh).map(|account| Caller {
            account,
            grants: issued.grants,
            credential: Some(stream),
        }))
    }

    /// Uses a link up, and gives the secret of a new session.
    pub async fn redeem(&self, link: &str) -> Result<Option<String>> {
        let Some(caller) = self.holder_of(Kind::Link, link).await? else { return Ok(None) };
        let mut commit = Commit::new(caller.actor(), String::new());
        commit.expect(Kind::Link.stream(link), 1);
        commit.push(Kind::Link.stream(link), CredentialEnded {});
        self.sign_in(&caller.account, commit).await
    }

    /// For someone whom the identity provider has vouched for.
    pub async fn sign_in_by_email(&self, email: &str) -> Result<Option<String>> {
        let directory = Directory::read(&self.log, &self.config).await?;
        match directory.accounts.iter().find(|account| account.email == Some(email.to_lowercase())) {
            Some(account) => self.sign_in(account, Commit::new(&account.id, String::new())).await,
            None => Ok(None),
        }
    }

    async fn sign_in(&self, account: &Account, mut commit: Commit) -> Result<Option<String>> {
        let session = Kind::Session.issue_for(&account.id, TimeDelta::days(SESSION_DAYS), &mut commit);
        Ok((self.log.append(commit).await? != Verdict::Conflict).then_some(session))
    }
}

pub(crate) fn link_for(call: &Call, person: &str, commit: &mut Commit) -> Link {
    let secret =
        Kind::Link.issue_for(person, if person == call.caller.account.id { OWN_LINK } else { INVITATION }, commit);
    Link { link: Some(call.config.console.link(&format!("/sign-in/{secret}"))) }
}

pub async fn new_link(call: &Call, new: NewLink) -> Answer<Link> {
    let (own, directory) = (&call.caller.account, call.directory().await?);
    let name = new.person.as_deref().unwrap_or(&own.id);
    let account = directory.find(name).ok_or_else(|| missing(format!("{name} is not among the people")))?;
    // The owner cannot be removed, so a founder who could become the owner could not be removed either.
    if account.id != own.id && (own.rank < Rank::Founder || account.id == Caller::owner().account.id) {
        return Err(forbidden(format!("you may not sign in as {}", account.name)));
    }
    if new.only_at_first && !call.log.last_under("session/", 1).await?.is_empty() {
        return Ok(Link { link: None });
    }
    let mut commit = call.commit();
    let link = link_for(call, &account.id, &mut commit);
    call.log.append(commit).await?;
    Ok(link)
}

pub async fn new_token(call: &Call, new: NewToken) -> Answer<Secret> {
    for (name, granted) in new.grants.iter().flatten() {
        let command = Command::named(name).map_err(|problem| invalid(problem.1))?;
        let why = match command.effect {
            _ if command.may_be_granted(*granted) => continue,
            Effect::Personal => "no agent may use it",
            Effect::Weighty => "it is destructive, outbound or an approval",
            _ => "it only reads",
        };
        return Err(invalid(format!("`{name}` can never be {granted}, as {why}")));
    }
    let mut commit = call.commit();
    let label = commit.text(typed("the label", &new.label, 60)?);
    let grants = new.grants.or(new.agent.then(Grants::new));
    let token = Kind::Token
        .issue(CredentialIssued { person: call.caller.account.id.clone(), expires: None, label, grants }, &mut commit);
    call.log.append(commit).await?;
    Ok(Secret { token })
}

pub async fn list_tokens(call: &Call, _: Nothing) -> Answer<Vec<Token>> {
    let (own, directory, mut tokens) = (&call.caller.account, call.directory().await?, Vec::new());
    for record in call.log.last_under("token/", TOKENS_LISTED).await? {
        if let Event::CredentialIssued(issued) = record.event
            && let Some(holder) =
                directory.with_id(&issued.person).filter(|holder| holder.id == own.id || own.rank == Rank::Founder)
        {
            let (id, label) = (record.stream.0.trim_start_matches("token/").into(), call.log.text(issued.label).await?);
            tokens.push(Token { id, label, person: holder.name.clone(), made: record.time, grants: issued.grants });
        }
    }
    tokens.sort_by_key(|token| token.made);
    Ok(tokens)
}

pub async fn revoke(call: &Call, Id { id }: Id) -> Answer<Token> {
    let token = list_tokens(call, Nothing {}).await?.into_iter().find(|token| token.id == id);
    let token = token.ok_or_else(|| missing("you have no such token"))?;
    end(call, Stream(format!("token/{id}"))).await.map(|()| token)
}

pub async fn sign_out(call: &Call, _: Nothing) -> Answer<Nothing> {
    let credential =
        call.caller.credential.clone().ok_or_else(|| refused("the instance's own token cannot be ended"))?;
    end(call, credential).await.map(|()| Nothing {})
}

async fn end(call: &Call, credential: Stream) -> Answer<()> {
    let mut commit = call.commit();
    commit.push(credential, CredentialEnded {});
    Ok(call.log.append(commit).await.map(drop)?)
}
