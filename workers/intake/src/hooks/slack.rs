//! Slack's Events API. A thread is one problem.

use anyhow::{Result, ensure};
use bytes::Bytes;
use roost_config::{Config, secrets};
use roost_events::signal::{Author, Place, Signal, Source};
use roost_proof::pattern;
use roost_services::Lenient;
use serde_json::{Value, json};

use super::Hook;
use crate::delivery::{is_recent, is_signed, parse_json};
use crate::{Delivery, Outcome, Read, Reading, digest, title_from};

pub struct Slack;

#[async_trait::async_trait]
impl Hook for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn source(&self) -> Source {
        Source::Slack
    }

    fn signature(&self) -> Option<(&'static str, &'static str)> {
        Some(("the X-Slack-Signature header, from the last five minutes,", secrets::SLACK_SIGNING_SECRET))
    }

    async fn is_signed(&self, delivery: &Delivery, _: &Config) -> Result<bool> {
        let [time, signature] =
            ["x-slack-request-timestamp", "x-slack-signature"].map(|name| delivery.label.header(name));
        let signed: [&[u8]; 4] = [b"v0:", time.as_bytes(), b":", &delivery.body];
        Ok(is_recent(time, 300)
            && is_signed(secrets::SLACK_SIGNING_SECRET, &signed, signature.trim_start_matches("v0=")))
    }

    fn read(&self, delivery: &Delivery, config: &Config) -> Result<Read> {
        if delivery.body.starts_with(b"payload=") {
            return Ok(read_press(&payload(&delivery.body)?));
        }
        let body = delivery.json()?;
        let outcome = match body["type"].str() {
            "url_verification" => Outcome::Echo(json!({ "challenge": body["challenge"] })),
            "app_rate_limited" => {
                Outcome::Alarm("Slack is dropping events: the app is in channels that are too busy.".into())
            }
            _ if body["event"].is_object() => return read_event(&body, self.storable(&delivery.body), config),
            other => Outcome::Ignore(format!("`{other:.40}` is no event")),
        };
        Ok(Read::new(json!({ "event": body["type"] }), outcome))
    }

    fn storable(&self, body: &Bytes) -> Bytes {
        let Ok(Value::Object(mut fields)) = parse_json(body).or_else(|_| payload(body)) else { return body.clone() };
        fields.retain(|name, _| !["token", "response_url"].contains(&name.as_str()));
        Value::Object(fields).to_string().into()
    }
}

fn payload(form: &[u8]) -> Result<Value> {
    parse_json(form_urlencoded::parse(form).next().unwrap_or_default().1.as_bytes())
}

fn read_press(payload: &Value) -> Read {
    let outcome = match serde_json::from_str(payload["actions"][0]["value"].str()) {
        Ok(press) if payload["type"] == "block_actions" => {
            Outcome::Pressed(format!("slack:{}", payload["user"]["id"].str()), press)
        }
        _ => Outcome::Ignore("it is no press of one of our buttons".into()),
    };
    Read::new(json!({ "event": payload["type"] }), outcome)
}

fn read_event(body: &Value, stored: Bytes, config: &Config) -> Result<Read> {
    let event = &body["event"];
    let (kind, subtype, channel) = (event["type"].str(), event["subtype"].str(), event["channel"].str());
    let message = if subtype == "message_changed" { &event["message"] } else { event };
    let (ts, user, bot) = (message.any(&["/deleted_ts", "/ts"]).str(), message["user"].str(), message["bot_id"].text());
    let own_user =
        body["authorizations"].list().find(|grant| grant["is_bot"] == true).map(|grant| grant["user_id"].str());
    let from_bot = bot.is_some() || message["subtype"] == "bot_message";
    let text = text_of(message, own_user, from_bot);
    let facts = json!({
        "event_id": body["event_id"], "text": message["text"], "thread_ts": message["thread_ts"], "from_bot": from_bot,
        "files": message["files"].list().len(),
    });
    let outside_id = (!channel.is_empty()).then(|| format!("{channel}:{ts}"));
    let fields =
        json!({ "event": kind, "action": event["subtype"], "outside_id": outside_id, "facts": facts, "body": text });

    let is_message = ["message", "app_mention"].contains(&kind)
        && ["", "file_share", "thread_broadcast", "bot_message", "message_changed"].contains(&subtype);
    ensure!(!is_message || !(channel.is_empty() || ts.is_empty()), "the message has no channel or ts");
    let outcome = match config.project_listing(&[channel.into()], |project| &project.slack_channels) {
        _ if !is_message => Outcome::Ignore(format!("`{kind:.40}` `{subtype:.40}` is no message")),
        _ if Some(user) == own_user || from_bot && bot.as_ref().is_none_or(|bot| !config.slack.bots.contains(bot)) => {
            Outcome::Ignore("a bot wrote it, and slack.bots does not list it".into())
        }
        None => Outcome::Ignore(format!("no project lists {channel:.40} in slack_channels")),
        Some(project)
            if config.slack.notices.as_deref() == Some(channel)
                && config.projects[project].slack_channels.is_empty() =>
        {
            Outcome::Ignore("it is in the channel for notices, which no project lists in slack_channels".into())
        }
        Some(project) => {
            let thread = message["thread_ts"].as_str().unwrap_or(ts);
            let reporter = (!from_bot && !user.is_empty()).then(|| format!("slack:{user}"));
            let has_only_own_words = message["attachments"].list().all(|shared| shared["is_share"] != true);
            let author = reporter
                .as_ref()
                .filter(|_| has_only_own_words)
                .map_or(Author::Anyone, |reporter| config.author(reporter));
            let signal = Signal {
                title: title_from(&text),
                body: text,
                reporter,
                place: Some(Place::Slack { channel: channel.into(), thread: thread.into() }),
                happened_at: message["ts"].time(),
                ..Signal::default()
            };
            // A mention comes as two events, and a link's preview comes as an edit that leaves the text alone.
            let occurrence = format!("{ts} {}", digest(message["text"].str()));
            let reading = Reading::new(Source::Slack, format!("slack/{channel}/{thread}"), occurrence, signal, stored);
            Outcome::file(project, Reading { author, opens: subtype != "message_changed", ..reading })
        }
    };
    Ok(Read::new(fields, outcome))
}

/// With any message that it shares, and the names of its files. Other attachments are previews, unless a bot wrote them.
fn text_of(message: &Value, own_user: Option<&str>, from_bot: bool) -> String {
    let own = message["text"].str().replace(&format!("<@{}>", own_user.unwrap_or_default()), "");
    let attached = message["attachments"].list().filter(|attachment| from_bot || attachment["is_share"] == true);
    let attached =
        attached.flat_map(|attachment| [attachment["title"].str(), attachment.any(&["/text", "/fallback"]).str()]);
    let blocks = message["blocks"].list().filter(|_| from_bot).map(|block| block["text"]["text"].str());
    let written: Vec<_> = [own.as_str()]
        .into_iter()
        .chain(attached)
        .chain(blocks)
        .filter(|text| !text.trim().is_empty())
        .map(plain)
        .collect();
    let files = message["files"]
        .list()
        .map(|file| format!("File in Slack: {} {}", file.any(&["/name", "/id"]).str(), file["permalink"].str()));
    written.into_iter().chain(files).collect::<Vec<_>>().join("\n").trim().into()
}

/// Control sequences go first, or an escaped `Vec<T>` would be taken for one.
fn plain(text: &str) -> String {
    let text = pattern!(r"<(?:mailto:[^|<>]*\||[#@!][^|<>]*\|)([^<>]*)>").replace_all(text, "$1");
    let text = pattern!(r"<([^|<>]*)\|([^<>]*)>").replace_all(&text, "$2 ($1)");
    text.replace(['<', '>'], "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
