//! A team that lets Wren answer its mail, and the mail that it gets.

use serde_json::{Value, json};

use super::{Reply, SONNET, Seen, World, mail, until};

pub const FOUNDER: &str = "ada@shop.test";
pub const AGENT: &str = "sam@shop.test";
pub const PLAIN_REPLY: &str = "Hello, and thank you for your mail. Please ask for the link again.";

/// `support` goes into the project's support table, and `outbox` into the outbox's. Either may start further tables.
pub fn support_config(support: &str, outbox: &str) -> String {
    format!(
        "mail_addresses = ['support@shop.test']\n\
         [projects.shop.support]\nsignature = 'The shop'\nlinks = ['https://shop.test/help']\n{support}\n\
         [outbox]\nfrom = 'Shop <support@shop.test>'\n{outbox}\n\
         [mail]\nreceivers = ['mx.shop.test']\n\
         [people.ada]\nrole = 'founder'\nemail = '{FOUNDER}'\n[people.sam]\nemail = '{AGENT}'\n{SONNET}"
    )
}

/// A mail that the receiver found to be from its sender's domain. Its subject is its id.
pub fn signed_mail(from: &str, id: &str, headers: &str, text: &str) -> String {
    let domain = from.trim_end_matches('>').rsplit('@').next().unwrap();
    mail(from, id, id, &format!("Authentication-Results: mx.shop.test; dkim=pass header.d={domain}\n{headers}"), text)
}

pub fn forward_of(from: &str, text: &str) -> String {
    format!(
        "---------- Forwarded message ---------\nFrom: Customer <{from}>\nDate: Fri, 1 Jan 2027\nSubject: Help\nTo: {AGENT}\n\n{text}\n\n"
    )
}

/// Wren's answer to whichever of its three jobs this is.
pub fn wren_answer(seen: &Seen, lane: &str, conclusion: &str, reply: &str) -> Option<Reply> {
    let answer = match seen.asker() {
        "sort" => json!({ "reasoning": "It reads so.", "lane": lane }),
        "investigate" => json!({ "findings": "Nothing stands out.", "sources": [], "conclusion": conclusion }),
        "reply" => json!({ "reply": reply }),
        _ => return None,
    };
    Some(Reply::Text(answer.to_string()))
}

pub fn answers_plainly(seen: &Seen) -> Option<Reply> {
    wren_answer(seen, "support", "not_a_bug", PLAIN_REPLY)
}

impl World {
    pub async fn letters(&self) -> Vec<Value> {
        serde_json::from_value(self.api("letters?all=true").await.unwrap()).unwrap()
    }

    /// The latest letter to them, once it is in this state.
    pub async fn until_letter(&self, to: &str, state: &str) -> Value {
        let latest = async || {
            self.letters()
                .await
                .into_iter()
                .rfind(|letter| letter["to"] == to)
                .filter(|letter| letter["state"] == state)
        };
        until(&format!("the letter to {to} is {state}"), latest).await
    }
}
