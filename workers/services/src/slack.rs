//! Posting to Slack.

use reqwest::Method;
use roost_config::{Config, secrets};
use serde_json::json;

use crate::{Api, Lenient, Trouble};

const NAME: &str = "Slack";
/// Longer text may be split into several messages.
const MAX_CHARS: usize = 3000;

/// `text` stays text: it can mention nobody, and disguise no link.
pub async fn post(
    config: &Config,
    channel: &str,
    thread: Option<&str>,
    text: &str,
    buttons: &[(&str, String)],
) -> Result<(), Trouble> {
    let lacks = || Trouble::Denied(NAME, format!("{} is not set", secrets::SLACK_TOKEN));
    let token = secrets::variable(secrets::SLACK_TOKEN).ok_or_else(lacks)?;
    let api = Api::new(NAME, config.slack.url.as_ref().map_or("https://slack.com/api", |url| url.as_str()))?
        .with_token(&token);
    let shown: String = text.chars().take(MAX_CHARS).collect();
    let note = if shown.len() < text.len() { "\n[Cut short. The console has the rest.]" } else { "" };
    let text = shown.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") + note;
    let mut message =
        json!({ "channel": channel, "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
    // Nobody should agree to a text that they have not seen whole.
    if !buttons.is_empty() && text.chars().count() <= MAX_CHARS {
        let plain = |text: &str| json!({ "type": "plain_text", "emoji": false, "text": text });
        let button = |(label, value): &(&str, String)| json!({ "type": "button", "action_id": label, "text": plain(label), "value": value });
        let buttons: Vec<_> = buttons.iter().map(button).collect();
        message["blocks"] =
            json!([{ "type": "section", "text": plain(&text) }, { "type": "actions", "elements": buttons }]);
    }
    if let Some(thread) = thread {
        message["thread_ts"] = thread.into();
    }
    let answer = api.write(Method::POST, &["chat.postMessage"], message).await?;
    match answer["error"].str() {
        _ if answer["ok"] == true => Ok(()),
        error @ ("ratelimited" | "rate_limited" | "service_unavailable") => {
            Err(Trouble::Unreachable(NAME, error.into()))
        }
        error @ ("" | "internal_error" | "fatal_error" | "request_timeout") => {
            Err(Trouble::Unanswered(NAME, error.into()))
        }
        error => Err(Trouble::Refused(NAME, 200, error.into())),
    }
}
