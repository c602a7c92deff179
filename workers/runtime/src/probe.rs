//! `GET /readyz`, for whatever runs a worker.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use tokio::net::TcpListener;

use crate::Stop;

pub const PROBE_VARIABLE: &str = "ROOST_PROBE";

/// Does nothing unless `ROOST_PROBE` has an address. A worker that is stopping is not ready.
pub async fn offer_probe<Check: Future<Output = Result<()>> + Send>(
    stop: Stop,
    check: impl Fn() -> Check + Clone + Send + Sync + 'static,
) -> Result<()> {
    let Some(address) = std::env::var(PROBE_VARIABLE).ok().filter(|address| !address.is_empty()) else { return Ok(()) };
    let listener = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on {address}, from {PROBE_VARIABLE}"))?;
    let answer = async move || match tokio::time::timeout(Duration::from_secs(3), check()).await {
        Ok(Ok(())) if !stop.is_cancelled() => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/readyz", axum::routing::get(answer))).into_future());
    Ok(())
}
