//! An agent worker's side of the broker's protocol, for a test that does the agent's work itself.

use roost_events::job::{Assignment, AttemptResult, ModelUse, Offer, Outcome, Output};
use roost_events::{Position, pack, unpack};
use serde_json::Value;

pub struct Claimant {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Claimant {
    pub fn new(http: &reqwest::Client, broker: &str, position: Position, token: &str) -> Self {
        Self {
            http: http.clone(),
            url: format!("{broker}/attempts/{position}/{}", rand::random::<u32>()),
            token: token.into(),
        }
    }

    /// Once more if the broker could not reach the log, as the real worker would.
    async fn post(&self, action: &str, body: Vec<u8>) -> Option<Vec<u8>> {
        let send =
            || self.http.post(format!("{}/{action}", self.url)).bearer_auth(&self.token).body(body.clone()).send();
        let first = send().await.ok()?;
        let last = if first.status() == 503 { send().await.ok()? } else { first };
        Some(last.error_for_status().ok()?.bytes().await.ok()?.into())
    }

    pub async fn claim(&self) -> Option<Assignment> {
        Some(unpack(&self.post("claim", pack(&Offer { labels: Vec::new(), has_room: true })).await?).unwrap())
    }

    pub async fn answer(&self, answer: Value, models: Vec<ModelUse>) -> Option<()> {
        let (detail, fallbacks, transcript) = Default::default();
        let result = AttemptResult {
            outcome: Outcome::Done,
            output: Some(Output::Answer(answer)),
            detail,
            models,
            fallbacks,
            tool_calls: 0,
            transcript,
        };
        self.post("result", pack(&result)).await.map(drop)
    }
}
