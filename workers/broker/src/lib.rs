//! The only door from the agent and verify stages to the log. A token opens it for one attempt at one job.
//!
//! | Answer | Meaning |
//! | --- | --- |
//! | 409 | Another worker holds the attempt, or this one cannot take it |
//! | 410 | The token is for no open attempt: drop the message |
//! | 412 | The job is no longer wanted: stop, and report |

mod ending;

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use chrono::TimeDelta;
use roost_events::job::{Assignment, AttemptResult, Heartbeat, Job, JobClaimed, Offer, Running, Spec};
use roost_events::{BlobRef, Position, Role, Stream, Time, pack, unpack};
use roost_log::{Commit, Lease, Log, Owed, Verdict};

/// A claim without a heartbeat for this long is lost.
const LEASE: Duration = Duration::from_secs(8);
/// Past its time limit, a worker has this long to report before its heartbeats stop counting.
const GRACE_SECONDS: i64 = 120;
const MAX_RESULT_BYTES: usize = 64 << 20;

pub fn router(log: Log) -> Router {
    Router::new()
        .route("/attempts/{position}/{claimant}/claim", post(claim))
        .route("/attempts/{position}/{claimant}/pack", get(snapshot_pack))
        .route("/attempts/{position}/{claimant}/heartbeat", post(heartbeat))
        .route("/attempts/{position}/{claimant}/result", post(result))
        .layer(DefaultBodyLimit::max(MAX_RESULT_BYTES))
        .with_state(log)
}

struct Refused(StatusCode);

const NOT_NOW: Refused = Refused(StatusCode::CONFLICT);
const GONE: Refused = Refused(StatusCode::GONE);
const UNWANTED: Refused = Refused(StatusCode::PRECONDITION_FAILED);

impl From<anyhow::Error> for Refused {
    fn from(error: anyhow::Error) -> Self {
        tracing::warn!("the broker cannot answer: {error:#}");
        Self(StatusCode::SERVICE_UNAVAILABLE)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

/// An open attempt whose token the caller has shown.
struct Attempt {
    job: Job,
    running: Running,
    lease: Lease,
    prepared_at: Time,
    claimant: u32,
    trace: String,
}

impl FromRequestParts<Log> for Attempt {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, log: &Log) -> Result<Self, Refused> {
        let Path((position, claimant)) = Path::<(Position, u32)>::from_request_parts(parts, log).await.or(Err(GONE))?;
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let token =
            header(header::AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix("Bearer ")).ok_or(GONE)?;
        let Some((lease, Owed { record: prepared, job: Some(job) })) = log.lease(position, token).await? else {
            return Err(GONE);
        };
        let running = job.running.clone().filter(|running| running.position == position).ok_or(GONE)?;
        // The header is parsed and written anew, so a worker cannot put text of its own into an event.
        let span = tracing::info_span!("broker", position);
        let span = roost_runtime::trace::continuing(header("traceparent").unwrap_or(&prepared.trace), span);
        let trace = span.in_scope(roost_runtime::trace::current);
        Ok(Self { job, running, lease, prepared_at: prepared.time, claimant, trace })
    }
}

impl Attempt {
    fn check_claimant(&self) -> Result<(), Refused> {
        self.running.claim.filter(|(holder, _)| *holder == self.claimant).map(drop).ok_or(GONE)
    }

    fn commit(&self) -> Commit {
        let mut commit = Commit::new(Role::Broker, self.trace.clone()).caused_by(self.running.position);
        commit.expect(Stream::job(self.job.id), self.job.version);
        commit
    }

    /// A job that no worker is labelled for fails in the end, rather than hold its reservation for ever.
    async fn check_offer(&self, log: &Log, spec: &Spec, offer: &Offer) -> Result<(), Refused> {
        let Some(checkout) = &spec.checkout else { return Ok(()) };
        let doing = match checkout.needs.iter().find(|label| !offer.labels.contains(label)) {
            Some(label) => {
                let patience = if self.job.request.attended { TimeDelta::seconds(20) } else { TimeDelta::hours(6) };
                if chrono::Utc::now() - self.prepared_at > patience {
                    log.append(self.unstarted(format!("No worker has the label `{label}`: add it to sandbox.labels.")))
                        .await?;
                    return Err(GONE);
                }
                format!("waiting for a worker with the label `{label}`")
            }
            None if !offer.has_room => "waiting for memory on a worker's host".into(),
            None => return Ok(()),
        };
        log.renew_lease(self.running.position, &Heartbeat { doing, tool_calls: 0 }).await?;
        Err(NOT_NOW)
    }

    /// A pause or an erasure also stops a model that is at work, or about to be. Its job goes back to fetch.
    async fn is_wanted(&self, log: &Log, inputs: &[BlobRef]) -> anyhow::Result<bool> {
        let (prepared, agent) = (&self.running.prepared, self.job.request.task.agent());
        if prepared.stage == Role::Agent && log.switches().await?.holding(&prepared.project, agent).is_some() {
            return Ok(false);
        }
        if !log.erasures_of(inputs).await?.is_empty() {
            return Ok(false);
        }
        Ok(log.owner_of(&self.job).await?.is_none_or(|item| item.awaits(self.job.id)))
    }
}

/// Each attempt runs at most once. That is what makes its reservation the most that it can spend.
async fn claim(State(log): State<Log>, attempt: Attempt, body: Bytes) -> Result<Vec<u8>, Refused> {
    let prepared = &attempt.running.prepared;
    let spec: Option<Spec> = log.value(&prepared.spec).await?;
    let snapshot = spec.as_ref().and_then(|spec| spec.checkout.as_ref()?.pack);
    let is_wanted = attempt.is_wanted(&log, snapshot.as_slice()).await?;
    let spec = spec.filter(|_| is_wanted);
    match attempt.running.claim {
        Some((holder, _)) if holder == attempt.claimant => {}
        // A claim counts as its own first heartbeat.
        Some(_)
            if attempt.lease.was_renewed_within(LEASE)
                || attempt.seconds_until(chrono::Utc::now()) < LEASE.as_secs() as i64 =>
        {
            return Err(NOT_NOW);
        }
        Some(_) => {
            log.append(attempt.lost()).await?;
            return Err(GONE);
        }
        None => {
            if let Some(spec) = &spec {
                attempt.check_offer(&log, spec, &decode(&body)?).await?;
            }
            let mut commit = attempt.commit();
            commit.push(Stream::job(attempt.job.id), JobClaimed { claimant: attempt.claimant });
            let Verdict::Appended(_) = log.append(commit).await? else { return Err(NOT_NOW) };
        }
    }
    Ok(pack(&Assignment { spec: spec.ok_or(UNWANTED)?, allowance: prepared.allowance }))
}

async fn snapshot_pack(State(log): State<Log>, attempt: Attempt) -> Result<Bytes, Refused> {
    attempt.check_claimant()?;
    let spec: Spec = log.value(&attempt.running.prepared.spec).await?;
    Ok(log.blob(&spec.checkout.and_then(|checkout| checkout.pack).ok_or(Refused(StatusCode::NOT_FOUND))?).await?)
}

async fn heartbeat(State(log): State<Log>, attempt: Attempt, body: Bytes) -> Result<(), Refused> {
    attempt.check_claimant()?;
    if attempt.seconds_until(chrono::Utc::now()) > i64::from(attempt.running.prepared.allowance.seconds) + GRACE_SECONDS
    {
        return Err(GONE);
    }
    log.renew_lease(attempt.running.position, &decode(&body)?).await?;
    if attempt.is_wanted(&log, &[attempt.running.prepared.spec]).await? { Ok(()) } else { Err(UNWANTED) }
}

async fn result(State(log): State<Log>, attempt: Attempt, body: Bytes) -> Result<(), Refused> {
    attempt.check_claimant()?;
    let result: AttemptResult = decode(&body)?;
    log.append(attempt.ended(result)).await?;
    Ok(())
}

fn decode<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Refused> {
    unpack(body).or(Err(Refused(StatusCode::BAD_REQUEST)))
}
