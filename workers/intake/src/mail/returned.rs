//! A bounce or a complaint about one of our own mails. Anyone can forge a report, so it must quote that mail's id.

use roost_events::mail::MailKind;
use roost_proof::pattern;

use super::Mail;

const SEARCHED_BYTES: usize = 200_000;

#[derive(Debug)]
pub struct Returned {
    pub letter: String,
    /// The start of the Message-ID, to be compared with the letter's own.
    pub token: String,
    pub is_complaint: bool,
}

impl Returned {
    /// `None` also for a delay, a full mailbox or a refusal by policy, none of which is the address's fault.
    pub fn in_report(mail: &Mail, raw: &[u8]) -> Option<Self> {
        let parts = mail.attachments.iter().take(5).map(|(_, bytes)| &bytes[..]).chain([mail.text.as_bytes(), raw]);
        let text: String =
            parts.map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(SEARCHED_BYTES)]) + "\n").collect();
        let status = pattern!(r"(?im)^status:\s*(\d\.\d+\.\d+)|\b5\d\d[ -]#?(5\.\d\.\d+)").captures(&text);
        let status = status.and_then(|found| found.get(1).or(found.get(2))).map_or("", |status| status.as_str());
        let counts = match mail.envelope.kind {
            MailKind::Complaint => !pattern!(r"(?im)^feedback-type:\s*(not-spam|auth-failure)").is_match(&text),
            MailKind::Bounce => status.starts_with("5.") && status != "5.2.2" && !status.starts_with("5.7."),
            _ => false,
        };
        let found = pattern!(r"(?i)message-id:\s*(?:<|\\u003c)?(roost\.(\w{12})\.[0-9a-f]{32})@")
            .captures(&text)
            .filter(|_| counts)?;
        Some(Self {
            letter: found[2].into(),
            token: found[1].into(),
            is_complaint: mail.envelope.kind == MailKind::Complaint,
        })
    }
}
