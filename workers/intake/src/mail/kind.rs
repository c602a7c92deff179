//! Whether a person wrote a mail. In doubt, one did.

use roost_config::Config;
use roost_events::mail::MailKind;
use roost_proof::pattern;

use super::content::Content;
use super::forward::has_forward_prefix;
use super::headers::{Headers, Mailbox};

pub struct Sorted {
    pub kind: MailKind,
    /// The person for whom a group or a contact form has passed it on.
    pub relayed_for: Option<Mailbox>,
    pub may_answer: bool,
}

pub fn sort(headers: &Headers, content: &Content, config: &Config) -> Sorted {
    let subject = headers.subject().unwrap_or_default();
    let from = headers.address("From").map(|(address, _)| address).unwrap_or_default();
    let submitted = headers.lowered("Auto-Submitted");
    let submitted = submitted.split([';', '(', ' ']).next().filter(|value| !["", "no"].contains(value));
    let is_bulk = ["bulk", "junk", "list"].contains(&headers.lowered("Precedence").as_str());
    let is_listed = is_bulk || headers.has_any_starting("List-") || headers.has("Mailing-List");
    let group = own_group(headers, config);

    // Helpdesks, contact forms and inbox rules mark a person's words as generated.
    let is_contact_form = (submitted == Some("auto-generated") || config.is_own_address(&from))
        && !headers.has("In-Reply-To")
        && !is_listed
        && headers.address("Reply-To").is_some_and(|(reply_to, _)| domain(&reply_to) != domain(&from));
    let is_helpdesk =
        ["X-Zendesk-", "X-FD-", "X-Helpscout-", "X-Intercom-"].iter().any(|start| headers.has_any_starting(start))
            || pattern!(r"zendesk|freshdesk|help ?scout|intercom").is_match(&headers.lowered("X-Mailer"));
    let is_passed_on = is_contact_form || is_helpdesk || headers.has("Resent-From") || has_forward_prefix(&subject);

    let kind = if is_complaint(headers, content) {
        MailKind::Complaint
    } else if is_bounce(headers, content, &from, &subject) {
        MailKind::Bounce
    } else if headers.lowered("Message-ID").starts_with("<roost.")
        || is_auto_reply(headers, content, &subject)
        || submitted.is_some_and(|value| value != "auto-generated")
    {
        MailKind::AutoReply
    } else if is_listed && group.is_none() && !is_helpdesk {
        MailKind::List
    } else if (submitted.is_some() || has_no_sender(headers)) && !is_passed_on {
        MailKind::AutoReply
    } else {
        MailKind::Human
    };

    let relayed_for = match group {
        // A group puts itself in From when the sender's domain has a strict DMARC policy.
        Some(group) if group == from => {
            ["X-Original-From", "X-Original-Sender", "Reply-To"].iter().find_map(|name| headers.address(name))
        }
        _ => headers.address("Reply-To").filter(|_| is_contact_form),
    };
    let is_suppressed = pattern!(r"\b(all|autoreply|oof)\b").is_match(&headers.lowered("X-Auto-Response-Suppress"));
    let is_robot = submitted.is_some()
        || has_no_sender(headers)
        || headers.has("X-Loop")
        || pattern!(r"^(no|do-?not)[-_.]?reply").is_match(&from);
    Sorted { kind, relayed_for, may_answer: kind == MailKind::Human && !is_suppressed && !is_robot }
}

fn domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}

fn has_no_sender(headers: &Headers) -> bool {
    headers.lowered("Return-Path") == "<>"
}

/// The address of the list that it came through, if that is the team's own: one that a project lists, or a Google group
/// in a domain of its own.
fn own_group(headers: &Headers, config: &Config) -> Option<String> {
    let named = format!("{} {}", headers.lowered("Mailing-List"), headers.lowered("List-Post"));
    let by_id = || {
        Some(
            pattern!(r"<([^.>]+)\.([^>]+)>")
                .replace(pattern!(r"<[^>]+>").find(&headers.lowered("List-Id"))?.as_str(), "$1@$2")
                .into_owned(),
        )
    };
    let group = pattern!(r"[\w.+-]+@[\w.-]+").find(&named).map(|found| found.as_str().to_owned()).or_else(by_id)?;
    let is_listed = config.is_own_address(&group);
    (is_listed || headers.has("X-Original-Sender") && domain(&group) != "googlegroups.com").then_some(group)
}

fn is_complaint(headers: &Headers, content: &Content) -> bool {
    let is_report = headers.lowered("Content-Type").contains("feedback-report")
        || content.types.iter().any(|kind| kind == "message/feedback-report");
    is_report
        || headers.has("X-HmXmrOriginalRecipient")
        || content.enclosed.iter().any(|mail| mail.is_complained_of)
        || headers.lowered("X-Apple-Unsubscribe") == "true"
}

fn is_bounce(headers: &Headers, content: &Content, from: &str, subject: &str) -> bool {
    let says_so = pattern!(
        r"(?ix)^\W*(undeliver|unzustellbar|non[\ -]remis|no\ se\ puede\ entregar|non\ recapitabile|onbestelbaar|returned\ mail|failure\ notice|failed\ (mail|delivery)
        | (mail\ |message\ |e-?mail\ )?delivery\ (status|fail|has\ failed|error|problem|report|notification|subsystem)|mail\ (system\ error|failure|could\ not)
        | message\ (not|could\ not\ be|cannot\ be)\ deliver|non-?delivery|permanent\ delivery|配信不能|メールエラー|未送达|退信)"
    );
    let has_status = headers.lowered("Content-Type").contains("delivery-status")
        || content.types.iter().any(|kind| kind.ends_with("delivery-status"));
    let is_daemon = pattern!(r"mailer[-_ ]?daemon|^mail\.delivery\.system@")
        .is_match(&format!("{from} {}", headers.lowered("From")));
    // A person may be the postmaster, and a customer may write that a delivery failed.
    let is_system = from.is_empty()
        || has_no_sender(headers)
        || pattern!(r"^(post_?master|no-?reply|bounces?|admin(istrator)?)(@|$)").is_match(from);
    let is_postmaster_notice =
        from.starts_with("postmaster@") && (has_no_sender(headers) || !content.enclosed.is_empty());
    // A person may forward a bounce that they got.
    has_status && (is_system || headers.lowered("Content-Type").contains("report") || !has_forward_prefix(subject))
        || is_daemon
        || headers.has("X-Failed-Recipients")
        || is_postmaster_notice
        || is_system && says_so.is_match(subject)
}

fn is_auto_reply(headers: &Headers, content: &Content, subject: &str) -> bool {
    let says_so = pattern!(
        r"(?ix)^\W*((auto(matic|mated)?[\ _-]?(reply|response|respons|answer|svar)|automatische\ antwort|réponse\ automatique|respuesta\ automática
        | risposta\ automatica|resposta\ automática|automatisch\ antwoord|automatiskt?\ svar|odpowiedź\ automatyczna|автоматический\ ответ|автоответ
        | 自動応答|自動返信|自动回复|out\ of\ (the\ )?office(\ auto-?reply|\ reply)?|abwesenheitsnotiz|abwesend)\s*([:：\])]|$))"
    );
    ["X-Autoreply", "X-Autorespond", "X-Autoresponder", "X-Autogenerated", "X-Vacation"]
        .iter()
        .any(|name| headers.has(name))
        || ["Precedence", "X-Precedence"].iter().any(|name| headers.lowered(name) == "auto_reply")
        || headers.lowered("X-Apple-Action") == "vacation"
        || content.types.iter().any(|kind| kind == "message/disposition-notification")
        || says_so.is_match(subject)
}
