//! A mail as it was sent, from a mail server's pipe, a Cloudflare Email Worker or the like.

use anyhow::Result;
use roost_config::Config;
use roost_events::mail::MailKind;
use roost_events::signal::Source;
use serde_json::{Value, json};

use super::{Hook, project_in};
use crate::mail::{Acceptance, Mail, Returned};
use crate::reading::extend;
use crate::{Delivery, Outcome, Read};

pub struct RawMail;

impl Hook for RawMail {
    fn name(&self) -> &'static str {
        "mail"
    }

    fn source(&self) -> Source {
        Source::Mail
    }

    fn path(&self) -> Option<String> {
        Some("mail/raw".into())
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        let mail = Mail::parse(&delivery.body, config, &config.mail.receivers)?;
        read_mail(mail, delivery, config, json!({ "event": "mail" }))
    }
}

/// Where every provider's hook ends. `fields` are the provider's own, for `roost inspect`.
pub fn read_mail(mail: Mail, delivery: &Delivery, config: &Config, fields: Value) -> Result<Read> {
    let envelope = &mail.envelope;
    let mut shown = json!({
        "from": envelope.from, "subject": envelope.subject, "message_id": envelope.message_id, "kind": envelope.kind,
        "forwarded_from": envelope.forwarded.first().map(|mail| &mail.from), "attachments": mail.attachments.len(), "reply_to": envelope.reply_to,
        "may_reply": envelope.may_answer, "verdicts": envelope.verdicts,
    });
    let facts = shown.clone();
    extend(&mut shown, json!({ "title": envelope.subject, "body": mail.text, "facts": facts }));
    extend(&mut shown, fields);

    let listing = || config.project_listing(&envelope.recipients, |project| &project.mail_addresses);
    // A person's mail is not dropped for having come by an address that no project lists.
    let project = project_in(&delivery.label, config)?.or_else(listing).unwrap_or(config.first_project());
    let outcome = match envelope.kind {
        MailKind::Human => {
            let acceptance = Acceptance::in_reply(&mail, config);
            let filed = Outcome::file(project, mail.into_reading(delivery.body.clone(), config));
            match acceptance {
                Some(acceptance) => Outcome::Accepts(acceptance, Box::new(filed)),
                None => filed,
            }
        }
        kind => Returned::in_report(&mail, &delivery.body)
            .map_or(Outcome::Ignore(format!("it is {kind}")), Outcome::Returned),
    };
    Ok(Read::new(shown, outcome))
}
