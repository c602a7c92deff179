//! The verify stage proves or rejects a patch. It has no model and no way out.

mod assessment;
mod bench;
pub mod canary;
mod checks;
mod halves;
mod trial;

use roost_events::item::Flaw;
use roost_events::job::{Checkout, Failure, Halt, Output, Proof, ProofVerdict, Work};
use roost_runtime::Progress;
use roost_sandbox::Workspace;

use bench::Bench;
use trial::Trial;

pub async fn perform(work: &Work, checkout: &Checkout, base: &Workspace, progress: &Progress) -> Result<Output, Halt> {
    let base = bench::with_reporters(base)?;
    let mut proof = Proof::default();
    let ended = match work {
        Work::CheckBase { paths } => {
            let bench = Bench::new(checkout, paths.iter().map(String::as_str), progress);
            Trial::open(bench, &base, &mut proof).await.map(|_| ProofVerdict::Unproven)
        }
        Work::Prove { patch, needs_test } => {
            trial::prove(Bench::new(checkout, patch.paths(), progress), &base, patch, *needs_test, &mut proof).await
        }
        _ => return Err(Halt::failed(Failure::InvalidAnswer, "This is no work for the verify stage.")),
    };
    proof.verdict = match ended {
        Ok(verdict) => verdict,
        Err(Ended::Halted(halt)) => return Err(halt),
        Err(Ended::Rejected { flaw, reason, output }) => {
            (proof.reasons, proof.output) = (vec![reason], output);
            ProofVerdict::Rejected(flaw)
        }
    };
    Ok(Output::Proof(proof))
}

/// How a proof ends early.
enum Ended {
    Rejected { flaw: Flaw, reason: String, output: String },
    Halted(Halt),
}

impl From<Halt> for Ended {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

fn reject<T>(flaw: Flaw, reason: String, output: &str) -> Result<T, Ended> {
    Err(Ended::Rejected { flaw, reason, output: output.into() })
}
