//! One attempt, from its claim to its result.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use reqwest::Method;
use roost_agent::Agent;
use roost_events::job::{Assignment, AttemptResult, Failure, Halt, Offer, Outcome, Output, Pause, Work};
use roost_events::{Money, pack, unpack};
use roost_models::{Meter, Providers};
use roost_runtime::{Handled, Progress, Turn, Worker};
use roost_sandbox::Sandbox;

use crate::broker::{Answer, Broker, Claim};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);

pub struct Runner {
    pub broker: Broker,
    pub sandbox: Sandbox,
    pub labels: Vec<String>,
    /// Absent in the verify stage.
    pub providers: Option<Providers>,
}

#[async_trait::async_trait]
impl Worker for Runner {
    async fn handle(&self, Turn { message, mut slot, stop, .. }: Turn) -> Result<Handled> {
        let claim = self.broker.claim_on(message.position, message.token.unwrap_or_default());
        let place = self.sandbox.admit();
        let offer = Offer { labels: self.labels.clone(), has_room: place.is_some() };
        let assignment: Option<Assignment> = match claim.insist(Method::POST, "claim", pack(&offer).into()).await? {
            Answer::Granted(body) => Some(unpack(&body)?),
            Answer::NoLongerWanted => None,
            // A later try finds room, or another worker, or that the holder has died.
            Answer::NotNow => return Ok(Handled::AgainAfter(HEARTBEAT_EVERY)),
            Answer::Gone => return Ok(Handled::Done),
        };

        let _place = place.filter(|_| assignment.as_ref().is_some_and(|assignment| assignment.spec.checkout.is_some()));
        let progress = Progress::default();
        let meter = Meter::new(assignment.as_ref().map_or(Money::ZERO, |assignment| assignment.allowance.spend));
        let interrupted = Err(Halt::paused(Pause::Interrupted, ""));
        let ended = match &assignment {
            None => interrupted,
            Some(assignment) => {
                tokio::select! {
                    ended = within(assignment.allowance.seconds, &progress, self.perform(assignment, &claim, &meter, &progress)) => ended,
                    () = keep_alive(&claim, &progress) => interrupted,
                    () = stop.cancelled() => interrupted,
                }
            }
        };

        let (outcome, output, detail) = match ended {
            Ok(output) => (Outcome::Done, Some(output), String::new()),
            Err(halt) => (halt.outcome, None, halt.detail),
        };
        let roost_models::Metered { models, fallbacks, transcript, .. } = meter.close();
        let result = AttemptResult {
            outcome,
            output,
            detail,
            models,
            fallbacks,
            tool_calls: progress.now().tool_calls,
            transcript,
        };
        slot.release();
        claim.insist(Method::POST, "result", pack(&result).into()).await?;
        Ok(Handled::Done)
    }
}

impl Runner {
    async fn perform(
        &self,
        assignment: &Assignment,
        claim: &Claim<'_>,
        meter: &Meter,
        progress: &Progress,
    ) -> Result<Output, Halt> {
        let Assignment { spec, allowance } = assignment;
        let fetch_pack = async || match claim.insist(Method::GET, "pack", Bytes::new()).await {
            Ok(Answer::Granted(pack)) => Ok(pack),
            _ => Err(Halt::failed(Failure::Environment, "The broker did not hand over the repository's files.")),
        };
        let workspace = match &spec.checkout {
            Some(checkout) => Some((self.sandbox.workspace(checkout, fetch_pack(), progress).await?, checkout)),
            None => None,
        };
        let workspace = workspace.as_ref().map(|(workspace, checkout)| (workspace, *checkout));
        if let (Work::Canary(canary), None) = (&spec.work, &self.providers) {
            return roost_verify::canary::perform(canary, workspace.map(|(workspace, _)| workspace)).await;
        }
        match (&self.providers, workspace) {
            (Some(providers), _) => {
                let snapshot = match spec.work {
                    Work::FindEnvironment { .. } => Some((&self.sandbox, fetch_pack().await?)),
                    _ => None,
                };
                let agent = Agent {
                    snapshot,
                    providers,
                    meter,
                    route: &spec.route,
                    progress,
                    tool_calls: allowance.tool_calls,
                    workspace,
                };
                agent.perform(&spec.work).await
            }
            (None, Some((workspace, checkout))) => {
                roost_verify::perform(&spec.work, checkout, workspace, progress).await
            }
            (None, None) => Err(Halt::failed(Failure::Environment, "The job has no workspace.")),
        }
    }
}

/// Returns when the broker says to stop. A broker that does not answer is no reason to.
async fn keep_alive(claim: &Claim<'_>, progress: &Progress) {
    let mut changes = progress.watch();
    loop {
        // Work that is over at once needs no heartbeat, and news is gathered rather than sent piece by piece.
        tokio::time::sleep(Duration::from_millis(250)).await;
        let beat = pack(&*changes.borrow_and_update());
        let sent = tokio::time::timeout(HEARTBEAT_EVERY, claim.send(Method::POST, "heartbeat", beat.into())).await;
        if let Ok(Ok(Answer::Gone | Answer::NoLongerWanted)) = sent {
            return;
        }
        let _ = tokio::time::timeout(HEARTBEAT_EVERY, changes.changed()).await;
    }
}

pub async fn within(
    seconds: u32,
    progress: &Progress,
    work: impl Future<Output = Result<Output, Halt>>,
) -> Result<Output, Halt> {
    let too_late = |_| {
        Err(Halt::failed(
            Failure::Timeout,
            format!("It was stopped after {seconds} s, while {}.", progress.now().doing),
        ))
    };
    tokio::time::timeout(Duration::from_secs(seconds.into()), work).await.unwrap_or_else(too_late)
}
