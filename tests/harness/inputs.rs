//! What people and services send to an instance.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{World, until};

/// Of every hook but Sentry's.
pub const HOOK_SECRET: &str = "made-up-hook-secret";

pub fn hmac(key: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key.as_ref()).unwrap().chain_update(content).finalize().into_bytes().to_vec()
}

/// `headers` are whole lines.
pub fn mail(from: &str, id: &str, subject: &str, headers: &str, text: &str) -> String {
    format!(
        "{headers}From: {from}\nTo: support@shop.test\nMessage-ID: <{id}@mail.test>\nSubject: {subject}\n\n{text}\n"
    )
    .replace('\n', "\r\n")
}

pub async fn accepted(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
    response.json().await.unwrap()
}

pub async fn filed(request: RequestBuilder) -> String {
    let answer = accepted(request).await;
    answer["item"].as_str().unwrap_or_else(|| panic!("{answer}")).into()
}

#[track_caller]
pub fn id_of(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

impl World {
    pub fn with_hooks(mut self) -> Self {
        for name in ["MAIL_TOKEN", "SLACK_SIGNING_SECRET", "FORGE_WEBHOOK_SECRET", "REPORT_TOKEN"] {
            self.set(&format!("ROOST_{name}"), HOOK_SECRET);
        }
        self
    }

    pub async fn started(mut self) -> Self {
        self.up().await;
        self
    }

    pub fn post(&self, hook: &str) -> RequestBuilder {
        self.http.post(format!("{}/hooks/{hook}", self.url))
    }

    pub fn with_token(&self, hook: &str, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.post(hook).bearer_auth(HOOK_SECRET).body(body)
    }

    pub async fn mail(&self, raw: String) -> String {
        filed(self.with_token("mail/raw", raw)).await
    }

    pub fn slack_event(&self, event: Value) -> RequestBuilder {
        let bot = json!([{ "user_id": "U0BOT", "is_bot": true }]);
        self.slack(
            json!({ "token": "old-style-token", "type": "event_callback", "event": event, "authorizations": bot }),
            0,
        )
    }

    pub fn slack(&self, body: impl std::fmt::Display, age: i64) -> RequestBuilder {
        let time = chrono::Utc::now().timestamp() - age;
        let signature = format!("v0={}", hex::encode(hmac(HOOK_SECRET, format!("v0:{time}:{body}"))));
        self.post("slack")
            .header("X-Slack-Request-Timestamp", time)
            .header("X-Slack-Signature", signature)
            .body(body.to_string())
    }

    pub fn github(&self, event: &str, body: Value) -> RequestBuilder {
        let signature = format!("sha256={}", hex::encode(hmac(HOOK_SECRET, body.to_string())));
        self.post("github")
            .header("X-GitHub-Event", event)
            .header("X-Hub-Signature-256", signature)
            .body(body.to_string())
    }

    pub async fn items(&self) -> Vec<Value> {
        serde_json::from_value(self.api("items").await.unwrap()).unwrap()
    }

    pub async fn item(&self, id: &str) -> Value {
        self.api(&format!("items/{id}")).await.unwrap()
    }

    pub async fn until_item(&self, title: &str) -> Value {
        let listed =
            async || self.items().await.into_iter().find(|item| item["title"].as_str().unwrap().contains(title));
        self.item(id_of(&until(&format!("there is an item {title}"), listed).await)).await
    }

    pub async fn until_item_says(&self, id: &str, part: &str) -> Value {
        until(part, async || {
            self.api(&format!("items/{id}")).await.filter(|told| told["summary"].as_str().unwrap().contains(part))
        })
        .await
    }

    pub async fn until_settled(&self) {
        until("nothing is pending", async || self.api("status").await.filter(|status| status["pending"] == 0)).await;
    }

    /// Fires a job, and waits until it and all that follows from it is done.
    pub async fn trigger(&self, job: &str) {
        self.until_settled().await;
        self.done(&self.owners_token(), &format!("schedules/{job}/trigger"), json!({})).await;
        self.until_settled().await;
    }

    pub async fn status(&self) -> String {
        self.roost(&["status"]).await.stdout
    }
}
