//! All of Nightroost's mail goes through here. It is sent in two steps, because only after the second can it be in doubt.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailParameter};
use lettre::{Address, Message};
use percent_encoding::percent_decode_str;
use url::Url;

const OPENING_TIMEOUT: Duration = Duration::from_secs(60);
/// What the standard asks for.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(600);

/// It has one recipient, and no way to add another.
pub struct Outgoing<'a> {
    pub from: &'a str,
    pub reply_to: Option<&'a str>,
    pub to: &'a str,
    pub subject: &'a str,
    /// The part of its Message-ID before the `@`.
    pub token: &'a str,
    /// The mail that it answers comes last.
    pub references: &'a [String],
    pub is_reply: bool,
    pub text: &'a str,
}

pub struct Rendered {
    pub message_id: String,
    pub bytes: Vec<u8>,
    from: Address,
    to: Address,
}

#[derive(Debug)]
pub enum Refusal {
    /// Nothing was sent, and a later try may work.
    ForNow(String),
    /// With whether the recipient's address is at fault.
    ForGood(String, bool),
    /// The server may have taken it.
    Unknown(String),
}

impl Outgoing<'_> {
    pub fn render(&self) -> Result<Rendered> {
        let from: Mailbox = self.from.parse().context("outbox.from should look like \"Name <support@example.com>\"")?;
        let to: Address = self.to.parse().context("the recipient's address is not one that mail can be sent to")?;
        let message_id = format!("{}@{}", self.token, from.email.domain());
        let subject: String = self
            .subject
            .replace(|letter: char| letter.is_control() || letter.is_whitespace(), " ")
            .chars()
            .take(200)
            .collect();
        let mut builder = Message::builder()
            .from(from.clone())
            .to(to.clone().into())
            .subject(subject)
            .message_id(Some(format!("<{message_id}>")));
        if let Some(reply_to) = self.reply_to.and_then(|address| address.parse().ok()) {
            builder = builder.reply_to(reply_to);
        }
        let is_id =
            |id: &&String| id.len() < 250 && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte));
        let references: Vec<_> = self.references.iter().filter(is_id).map(|id| format!("<{id}>")).collect();
        if let Some(parent) = references.last() {
            builder = builder.in_reply_to(parent.clone()).references(references.join(" "));
        }
        for (name, value) in [
            ("Auto-Submitted", if self.is_reply { "auto-replied" } else { "auto-generated" }),
            ("X-Auto-Response-Suppress", "All"),
        ] {
            builder = builder.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into()));
        }
        let text = self.text.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "");
        let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let html: String =
            escaped.split("\n\n").map(|paragraph| format!("<p>{}</p>\n", paragraph.replace('\n', "<br>\n"))).collect();
        let bytes = builder.multipart(MultiPart::alternative_plain_html(text, html))?.formatted();
        Ok(Rendered { message_id, bytes, from: from.email, to })
    }
}

/// The server has taken the recipient, and waits for the text. Dropping this sends nothing.
pub struct Opened(AsyncSmtpConnection);

impl Opened {
    pub async fn to(url: &str, mail: &Rendered) -> Result<Self, Refusal> {
        let opening = async {
            let mut connection = connect(url, mail.from.domain()).await.map_err(|error| refusal(error, false))?;
            let options = Vec::from_iter(
                (!format!("{}{}", mail.from, mail.to).is_ascii()).then_some(MailParameter::SmtpUtfEight),
            );
            connection
                .command(Mail::new(Some(mail.from.clone()), options))
                .await
                .map_err(|error| refusal(error.into(), false))?;
            connection
                .command(Rcpt::new(mail.to.clone(), Vec::new()))
                .await
                .map_err(|error| refusal(error.into(), true))?;
            connection.command(Data).await.map_err(|error| refusal(error.into(), false))?;
            Ok(Self(connection))
        };
        tokio::time::timeout(OPENING_TIMEOUT, opening)
            .await
            .unwrap_or(Err(Refusal::ForNow("the SMTP server does not answer".into())))
    }

    pub async fn send(mut self, mail: &Rendered) -> Result<(), Refusal> {
        match tokio::time::timeout(CLOSING_TIMEOUT, self.0.message(&mail.bytes)).await {
            Ok(Ok(_)) => {
                let _ = tokio::time::timeout(Duration::from_secs(1), self.0.quit()).await;
                Ok(())
            }
            Ok(Err(error)) if error.status().is_some() => Err(refusal(error.into(), false)),
            Ok(Err(error)) => Err(Refusal::Unknown(format!("the connection was lost after the text: {error}"))),
            Err(_) => Err(Refusal::Unknown("the SMTP server did not answer after the text".into())),
        }
    }
}

pub async fn rehearse(url: &str, from: &str) -> Result<()> {
    let from: Mailbox = from.parse()?;
    let mut connection = tokio::time::timeout(OPENING_TIMEOUT, connect(url, from.email.domain()))
        .await
        .context("the SMTP server does not answer")??;
    Ok(connection.quit().await.map(drop)?)
}

/// Only a server on this machine is spoken to without TLS.
async fn connect(url: &str, own_domain: &str) -> Result<AsyncSmtpConnection> {
    let url = Url::parse(url)
        .ok()
        .filter(Url::has_host)
        .context("ROOST_SMTP_URL should look like smtps://user:password@host")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let (tls, hello) =
        (|| TlsParameters::new(host.into()), ClientId::Domain(url::Host::parse(own_domain)?.to_string()));
    let (port, at_once) = match url.scheme() {
        "smtps" => (465, Some(tls()?)),
        "smtp" => (587, None),
        other => bail!("ROOST_SMTP_URL starts with smtp or smtps, not {other}"),
    };
    let mut connection =
        AsyncSmtpConnection::connect_tokio1((host, url.port().unwrap_or(port)), None, &hello, at_once, None).await?;
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    if !connection.is_encrypted() && !is_local {
        connection.starttls(tls()?, &hello).await?;
    }
    if let Some(password) = url.password() {
        let [user, password] =
            [url.username(), password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        connection.auth(&[Mechanism::Plain, Mechanism::Login], &Credentials::new(user, password)).await?;
    }
    Ok(connection)
}

/// A 5xx for a recipient may also be about relaying or policy, which is no fault of the address.
fn refusal(error: anyhow::Error, is_about_recipient: bool) -> Refusal {
    let said = error.to_string();
    match error.downcast_ref::<lettre::transport::smtp::Error>() {
        Some(refused) if refused.is_permanent() => {
            Refusal::ForGood(said.clone(), is_about_recipient && said.contains("5.1.1"))
        }
        _ => Refusal::ForNow(said),
    }
}
