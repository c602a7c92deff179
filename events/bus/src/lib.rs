//! The bus on NATS JetStream. It holds pointers into the log and never content, so losing it loses nothing.

mod users;

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, AckKind};
use async_nats::{ConnectOptions, ServerAddr};
use futures::{StreamExt, future::try_join_all};
use percent_encoding::percent_decode_str;
use roost_events::{Position, Role, pack, unpack};
use serde::{Deserialize, Serialize};

pub use users::authorization;

const STREAM: &str = "ROOST";
/// A message that shows no progress for this long goes to another worker.
pub const ACK_WAIT: Duration = Duration::from_secs(8);
/// About 150 MB. The rest of the open work waits in the log until there is room.
const MAX_MESSAGES: i64 = 500_000;
const PULL_WAIT: Duration = Duration::from_secs(2);

/// Untrusted: a subject does not prove a sender, so consumers check each pointer against the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub position: Position,
    /// For agent and verify: good for one attempt at one job.
    pub token: Option<String>,
    pub trace: String,
}

#[derive(Clone)]
pub struct Bus(jetstream::Context);

impl Bus {
    /// `url` may hold `user:password@`, and several servers with commas between them.
    pub async fn connect(url: &str, role: Role) -> Result<Self> {
        let servers: Vec<ServerAddr> = url
            .split(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .ok()
            .context("ROOST_NATS_URL should look like nats://user:password@host:4222")?;
        let mut options = ConnectOptions::new()
            .name(format!("roost-{role}"))
            .custom_inbox_prefix(users::inbox(role))
            .reconnect_delay_callback(|attempts| Duration::from_millis(100 * attempts.min(10) as u64))
            // A refused request only times out. Its reason arrives here.
            .event_callback(|event| async move {
                if let async_nats::Event::ServerError(error) = event {
                    tracing::warn!("NATS: {error}");
                }
            });
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let first = &servers[0];
        if let (Some(user), Some(password)) = (first.username(), first.password()) {
            options = options.user_and_password(decoded(user), decoded(password));
        }
        let address = format!("{}:{}", first.host(), first.port());
        let client =
            options.connect(&servers[..]).await.with_context(|| format!("cannot connect to NATS at {address}"))?;
        let mut context = jetstream::new(client);
        context.set_timeout(Duration::from_secs(2));
        Ok(Self(context))
    }

    /// Creates the stream and one durable consumer for each stage, if they are missing. Only the relay may.
    pub async fn create(&self) -> Result<()> {
        let config = stream::Config {
            name: STREAM.into(),
            subjects: vec!["roost.work.*".into()],
            retention: RetentionPolicy::WorkQueue,
            // The sweep refills it after a restart. On disk it would only gain ways to fail.
            storage: StorageType::Memory,
            max_messages: MAX_MESSAGES,
            discard: DiscardPolicy::New,
            num_replicas: if self.0.client().server_info().cluster.is_some() { 3 } else { 1 },
            ..Default::default()
        };
        let stream = self.0.get_or_create_stream(config).await.context("cannot create the stream: is JetStream on?")?;
        for stage in Role::STAGES {
            let config = pull::Config {
                durable_name: Some(stage.to_string()),
                filter_subject: subject(stage),
                ack_policy: AckPolicy::Explicit,
                ack_wait: ACK_WAIT,
                // Messages that wait for a retry count towards it, and must not hold up the others.
                max_ack_pending: -1,
                ..Default::default()
            };
            stream.get_or_create_consumer(&stage.to_string(), config).await?;
        }
        Ok(())
    }

    /// Returns once the server has stored them all.
    pub async fn publish(&self, messages: impl IntoIterator<Item = (Role, Message)>) -> Result<()> {
        let mut stored = Vec::new();
        for (stage, message) in messages {
            stored.push(self.0.publish(subject(stage), pack(&message).into()).await?.into_future());
        }
        Ok(try_join_all(stored).await.map(drop)?)
    }

    pub async fn queue(&self, stage: Role) -> Result<Queue> {
        Ok(Queue(self.0.get_consumer_from_stream(stage.to_string(), STREAM).await?))
    }
}

fn subject(stage: Role) -> String {
    format!("roost.work.{stage}")
}

pub struct Queue(PullConsumer);

impl Queue {
    /// Messages that were waiting or being worked on when the queue was opened.
    pub fn held(&self) -> u64 {
        let info = self.0.cached_info();
        info.num_pending + info.num_ack_pending as u64
    }

    /// Yields up to `count` deliveries as they come, and ends after a short wait. Ask only for as many as can start
    /// at once: a message's clock runs from when the server sends it.
    pub async fn pull(&self, count: usize) -> Result<impl futures::Stream<Item = Result<Delivery>> + use<>> {
        let messages = self.0.batch().max_messages(count).expires(PULL_WAIT).messages().await?;
        // The server ends a pull. If it has gone away, nothing else would.
        let messages = messages.take_until(tokio::time::sleep(PULL_WAIT + Duration::from_secs(1)));
        Ok(messages.map(|message| message.map(Delivery).map_err(anyhow::Error::from_boxed)))
    }
}

/// Replies are best effort: a lost one causes a redelivery, which the log makes harmless.
pub struct Delivery(jetstream::Message);

impl Delivery {
    pub fn message(&self) -> Option<Message> {
        unpack(&self.0.payload).ok()
    }

    /// 1 for the first delivery.
    pub fn count(&self) -> i64 {
        self.0.info().map_or(1, |info| info.delivered)
    }

    pub async fn in_progress(&self) {
        let _ = self.0.ack_with(AckKind::Progress).await;
    }

    pub async fn done(&self) {
        let _ = self.0.ack().await;
    }

    pub async fn again_after(&self, delay: Duration) {
        let _ = self.0.ack_with(AckKind::Nak(Some(delay))).await;
    }
}
