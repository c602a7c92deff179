use anyhow::{Context, Result, bail};
use bytes::Bytes;
use roost_config::Mailbox;
use roost_events::mail::MailKind;
use roost_services::imap::{Listed, Mark, Session};

use super::Poll;
use crate::hooks::raw_mail::{RawMail, read_mail};
use crate::mail::{MAX_BYTES, Mail};
use crate::receive::settle;
use crate::{Delivery, Label, Outcome, Reading};

/// Of a mail that is too large. It holds the text, since clients put that before the attachments.
const START_BYTES: usize = 1 << 20;

impl Poll<'_> {
    pub(super) async fn mailbox(&mut self, name: &str) -> Result<()> {
        let mailbox = self.context.config.mailboxes.get(name).context("the mailbox is no longer configured")?;
        let mut session = Session::open(mailbox).await?;
        self.folder(&mut session, mailbox, &mailbox.folder).await?;
        let sent = match &mailbox.sent_folder {
            Some(folder) => Some(folder.clone()),
            None => session.sent_folder().await?,
        };
        if let Some(sent) = sent.filter(|_| !self.is_counting()) {
            self.folder(&mut session, mailbox, &sent).await?;
        }
        session.close().await;
        Ok(())
    }

    async fn folder(&mut self, session: &mut Session, mailbox: &Mailbox, folder: &str) -> Result<()> {
        let mark = self.cursor.marks.get(folder).copied().unwrap_or_default();
        let (listed, end) = session.list(folder, mark, self.cursor.since()).await?;
        if self.is_counting() {
            self.found += listed.len() as u32;
            return Ok(());
        }
        // The mark stays before a mail that was withheld, and those after it are taken all the same.
        let mut withheld = None;
        for Listed { uid, size } in listed {
            match session.read(uid, if size > MAX_BYTES { START_BYTES } else { MAX_BYTES }).await? {
                Some(raw) if folder == mailbox.folder => self.take_incoming(mailbox, raw.into()).await?,
                Some(raw) => self.take_answer(raw.into()).await?,
                None => withheld = withheld.or(Some(uid)),
            }
            self.cursor.marks.insert(folder.into(), Mark { uid: withheld.map_or(uid, |first| first - 1), ..end });
        }
        if let Some(uid) = withheld {
            bail!(
                "the IMAP server does not give mail {uid} of {folder}: if that lasts, move the mail to another folder"
            );
        }
        self.cursor.marks.insert(folder.into(), end);
        Ok(())
    }

    async fn take_incoming(&mut self, mailbox: &Mailbox, body: Bytes) -> Result<()> {
        let (log, config) = (&self.context.log, &self.context.config);
        let own_server = match mailbox.host.as_str() {
            "imap.gmail.com" => Some("mx.google.com".into()),
            "outlook.office365.com" => Some("microsoft".into()),
            _ => None,
        };
        let receivers: Vec<_> = config.mail.receivers.iter().cloned().chain(own_server).collect();
        let query = mailbox.project.iter().map(|project| ("project".into(), project.clone())).collect();
        let delivery = Delivery { label: Label { hook: "mail".into(), query, ..Label::default() }, body };
        let read = Mail::parse(&delivery.body, config, &receivers)
            .and_then(|mail| read_mail(mail, &delivery, config, Default::default()));
        match read.map(|read| read.outcome) {
            Ok(Outcome::File { project, readings }) => self.file(&project, readings).await,
            other => settle(log, config, &RawMail, &delivery, other).await.map(drop),
        }
    }

    /// Sent mail is kept only if it answers a thread that is an item.
    async fn take_answer(&mut self, body: Bytes) -> Result<()> {
        let config = &self.context.config;
        let Some(mail) = Mail::parse(&body, config, &[]).ok().filter(|mail| mail.envelope.kind == MailKind::Human)
        else {
            return Ok(());
        };
        let mut reading = Reading { opens: false, is_answer: true, ..mail.into_reading(body, config) };
        reading.signal.reporter = None;
        self.file(config.first_project(), vec![reading]).await
    }
}
