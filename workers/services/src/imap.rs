//! Reads a mailbox over TLS, and changes nothing in it: not even what is marked as read.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_imap::types::NameAttribute;
use chrono::Days;
use futures::TryStreamExt;
use reqwest::Method;
use roost_config::{Mailbox, OAuth, secrets};
use roost_events::Time;
use rustls_platform_verifier::ConfigVerifierExt;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;

use crate::{Api, Lenient};

const STEP_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Session(async_imap::Session<TlsStream<TcpStream>>);

/// How far a folder has been read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    /// A folder's ids mean nothing once this has changed.
    pub validity: u32,
    pub uid: u32,
}

pub struct Listed {
    pub uid: u32,
    pub size: usize,
}

async fn in_time<T, E: Into<anyhow::Error>>(step: impl Future<Output = Result<T, E>>) -> Result<T> {
    tokio::time::timeout(STEP_TIMEOUT, step).await.context("the IMAP server does not answer")?.map_err(Into::into)
}

impl Session {
    pub async fn open(mailbox: &Mailbox) -> Result<Self> {
        let Mailbox { host, port, user, .. } = mailbox;
        let secret = secrets::required(&mailbox.password_variable)?;
        let connect = async {
            let tls = tokio_rustls::TlsConnector::from(Arc::new(ClientConfig::with_platform_verifier()?));
            let stream =
                tls.connect(host.clone().try_into()?, TcpStream::connect((host.as_str(), *port)).await?).await?;
            let mut client = async_imap::Client::new(stream);
            client.read_response().await?.context("it sent no greeting")?;
            anyhow::Ok(client)
        };
        let client = in_time(connect).await.with_context(|| format!("cannot connect to {host}:{port} with TLS"))?;
        let login = async {
            let session = match &mailbox.oauth {
                None => client.login(user, &secret).await,
                Some(oauth) => {
                    let token = access_token(oauth, &secret).await?;
                    client.authenticate("XOAUTH2", Bearer(format!("user={user}\x01auth=Bearer {token}\x01\x01"))).await
                }
            };
            anyhow::Ok(session.map_err(|(error, _)| error)?)
        };
        Ok(Self(in_time(login).await.with_context(|| format!("cannot sign in to {host} as {user}"))?))
    }

    /// Its name depends on the account's language, so it is found by its mark.
    pub async fn sent_folder(&mut self) -> Result<Option<String>> {
        let folders: Vec<_> = in_time(async { self.0.list(Some(""), Some("*")).await?.try_collect().await }).await?;
        let marked = folders.iter().find(|folder| folder.attributes().contains(&NameAttribute::Sent));
        let named = || folders.iter().find(|folder| ["Sent", "Sent Items", "INBOX.Sent"].contains(&folder.name()));
        Ok(marked.or_else(named).map(|folder| folder.name().into()))
    }

    /// Opens a folder, and lists what is past the mark or, if the mark no longer holds, what arrived since a time.
    /// Returns the mark to keep once all of that is read.
    pub async fn list(&mut self, folder: &str, mark: Mark, since: Time) -> Result<(Vec<Listed>, Mark)> {
        let opened =
            in_time(self.0.examine(folder)).await.with_context(|| format!("cannot open the folder {folder}"))?;
        let validity = opened.uid_validity.context("the folder has no UIDVALIDITY")?;
        let read_to = (mark.validity == validity).then_some(mark.uid);
        let search = match read_to {
            Some(uid) => format!("UID {}:*", uid.saturating_add(1)),
            // The server compares days in a time zone of its own.
            None => format!("OR {} SINCE {}", opened.exists, (since - Days::new(1)).format("%d-%b-%Y")),
        };
        // The library gives an empty answer for a refusal, so each is held against what it must have.
        let mut uids =
            if opened.exists > 0 { Vec::from_iter(in_time(self.0.uid_search(search)).await?) } else { Vec::new() };
        ensure!(read_to.is_some() || opened.exists == 0 || !uids.is_empty(), "the IMAP server refused a search");
        // A range up to `*` always holds the last mail.
        uids.retain(|uid| read_to.is_none_or(|read_to| *uid > read_to));
        uids.sort_unstable();
        let last = uids.last().copied().or(read_to);

        let mut listed = Vec::new();
        for batch in uids.chunks(500) {
            let set = batch.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            let fetch = async { self.0.uid_fetch(set, "(UID RFC822.SIZE INTERNALDATE)").await?.try_collect().await };
            let fetched: Vec<_> = in_time(fetch).await?;
            let is_listed = |uid: &u32| fetched.iter().any(|mail| mail.uid == Some(*uid) && mail.size.is_some());
            ensure!(batch.iter().all(is_listed), "the IMAP server did not list every mail");
            listed.extend(fetched.iter().filter_map(|mail| {
                let arrived = mail.internal_date().map(|time| time.to_utc());
                let is_new =
                    read_to.is_some() || arrived.is_none_or(|arrived| arrived.timestamp() >= since.timestamp());
                is_new.then_some(Listed { uid: mail.uid?, size: mail.size? as usize })
            }));
        }
        listed.sort_unstable_by_key(|mail| mail.uid);
        Ok((listed, Mark { validity, uid: last.unwrap_or(0) }))
    }

    /// At most `limit` bytes of it. `None` if the server refuses, or it has been deleted meanwhile.
    pub async fn read(&mut self, uid: u32, limit: usize) -> Result<Option<Vec<u8>>> {
        let fetch =
            async { self.0.uid_fetch(uid.to_string(), format!("BODY.PEEK[]<0.{limit}>")).await?.try_collect().await };
        let fetched: Vec<_> = in_time(fetch).await?;
        Ok(fetched.iter().find_map(|mail| mail.body().map(Vec::from)))
    }

    pub async fn close(mut self) {
        let _ = in_time(self.0.logout()).await;
    }
}

async fn access_token(oauth: &OAuth, secret: &str) -> Result<String> {
    let refresh_token = oauth.refresh_token_variable.as_deref().map(secrets::required).transpose()?;
    let grant = if refresh_token.is_some() { "refresh_token" } else { "client_credentials" };
    let mut form = vec![("grant_type", grant), ("client_id", &oauth.client_id), ("client_secret", secret)];
    form.extend(refresh_token.as_deref().map(|token| ("refresh_token", token)));
    form.extend(oauth.scope.as_deref().map(|scope| ("scope", scope)));
    let api = Api::new("The OAuth server", oauth.token_url.as_str())?;
    api.json(api.request(Method::POST, &[])?.form(&form)).await?["access_token"]
        .text()
        .context("there is no access token")
}

struct Bearer(String);

impl async_imap::Authenticator for Bearer {
    type Response = String;

    /// A second challenge carries an error, and wants an empty answer.
    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}
