//! Passes an answer on as it arrives, and settles its reservation from the usage that it reports.

use axum::body::Bytes;
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt, stream};
use roost_events::job::Model;
use serde_json::Value;

use crate::Providers;
use crate::meter::Reservation;

/// Settles when dropped: clients hang up as soon as they have the last event, before the stream ends.
struct Seen {
    providers: Providers,
    model: Model,
    reservation: Option<Reservation>,
    bytes: Vec<u8>,
}

pub fn pass_through(
    response: reqwest::Response,
    providers: Providers,
    model: Model,
    reservation: Reservation,
) -> impl Stream<Item = reqwest::Result<Bytes>> {
    let mut seen = Seen { providers, model, reservation: Some(reservation), bytes: Vec::new() };
    response.bytes_stream().inspect(move |chunk| seen.add(chunk.as_deref().unwrap_or_default()))
}

impl Seen {
    fn add(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(chunk);
    }

    /// The whole answer as one object, or each event of a stream.
    fn parts(&self) -> Vec<Value> {
        if let Ok(whole) = serde_json::from_slice(&self.bytes) {
            return vec![whole];
        }
        let events = stream::iter([Ok::<_, ()>(&self.bytes)]).eventsource();
        futures::executor::block_on_stream(events)
            .flatten()
            .filter_map(|event| serde_json::from_str(&event.data).ok())
            .collect()
    }
}

impl Drop for Seen {
    fn drop(&mut self) {
        let (mut usage, mut answered_by, mut is_final) = (serde_json::Map::new(), None, false);
        let parts = self.parts();
        for part in &parts {
            let inner =
                [&part["message"], &part["response"]].into_iter().find(|inner| inner.is_object()).unwrap_or(part);
            answered_by = inner["model"].as_str().or(answered_by);
            if let Some(counts) = inner["usage"].as_object() {
                // Later counts replace earlier ones. Those that open a stream say nothing of its output.
                usage.extend(
                    counts
                        .iter()
                        .filter(|(_, count)| !count.is_null())
                        .map(|(name, count)| (name.clone(), count.clone())),
                );
                is_final = part["type"] != "message_start";
            }
        }
        let tokens = self
            .providers
            .of(&self.model)
            .ok()
            .filter(|_| is_final)
            .and_then(|provider| provider.tokens(&usage.into()));
        if let Some(reservation) = self.reservation.take() {
            reservation.settle(answered_by, tokens);
        }
    }
}
