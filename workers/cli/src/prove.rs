//! `roost prove`: the verify stage on anyone's change, with no instance.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use roost_commands::wire;
use roost_dossier::{Codebase, Overrides};
use roost_events::item::Flaw;
use roost_events::job::{Proof, ProofVerdict, Spec, Work};
use roost_git::{Refused, Repository, Revision};
use roost_stages::Failed;
use serde::Serialize;

use crate::print::{progress, show};
use crate::verify::run_verify_job;
use crate::{Common, yes_if};

#[derive(Args)]
pub struct Project {
    /// Only its commits are read. Its checkout stays as it is
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub repo: PathBuf,
    /// Installs dependencies [default: the policy's, or detected]
    #[arg(long, value_name = "CMD")]
    pub setup: Option<String>,
    /// Runs the tests [default: the policy's, or detected]
    #[arg(long, value_name = "CMD")]
    pub test: Option<String>,
}

#[derive(Args)]
pub struct Prove {
    /// The commit to prove the change on. Its policy applies
    #[arg(long, value_name = "REF")]
    base: String,
    /// The change is all that this has gained since it left the base's history
    #[arg(long, default_value = "HEAD", value_name = "REF")]
    head: String,
    #[command(flatten)]
    project: Project,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    proof: wire::Proof,
    /// Repeats the proof.
    command: String,
}

impl Prove {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let Project { repo, setup, test } = self.project;
        let repository = Repository::open(&repo).await?;
        let (base, head) = tokio::try_join!(repository.revision(&self.base), repository.revision(&self.head))?;
        let repo = Some(repo.display().to_string()).filter(|repo| repo != ".");
        let command = roost_fixer::repeat_command(
            &base.commit,
            &head.commit,
            [("--repo", &repo), ("--setup", &setup), ("--test", &test)],
        );

        let proof = prove(common, &base, &head, Overrides { setup, test }).await?;
        if !proof.output.is_empty() {
            progress(proof.output.trim_end());
        }
        let findings: String = proof.findings().iter().map(|finding| format!("- {finding}\n")).collect();
        let answer = Answer { proof: wire::Proof::new(proof, base.commit, head.commit), command };
        show(common.json, &answer, |Answer { proof, command }| {
            let verdict = if proof.proven { "Proven" } else { "Not proven" };
            format!("{verdict}: {:.10} on {:.10}\n{findings}Repeat it with: {command}", proof.head, proof.base)
        })?;
        Ok(yes_if(answer.proof.proven))
    }
}

fn rejected(flaw: Flaw, detail: &str) -> Proof {
    let (reason, output) = detail.split_once('\n').unwrap_or((detail, ""));
    Proof {
        verdict: ProofVerdict::Rejected(flaw),
        reasons: vec![reason.into()],
        output: output.into(),
        ..Proof::default()
    }
}

async fn prove(common: &Common, base: &Revision, head: &Revision, overrides: Overrides) -> Result<Proof> {
    let diff = base.diff_to(head).await?;
    if diff.is_empty() {
        return Ok(rejected(Flaw::EmptyDiff, "The head changes nothing."));
    }
    let patch = match base.examine(&diff).await? {
        Ok(patch) => patch,
        Err(Refused(why)) => {
            return Ok(rejected(Flaw::PatchRefused, &format!("The patch is refused: {}.", why.replace('\n', " "))));
        }
    };
    let config = common.config()?;
    let checkout = Codebase::at(base.clone()).await?.checkout(&overrides, None).await??;
    Ok(
        match run_verify_job(common, &config, base, Spec::new(Work::Prove { patch, needs_test: true }, Some(checkout)))
            .await?
        {
            Ok(proof) => proof,
            Err(Failed { failure, detail }) => rejected(Flaw::Job(failure), &detail),
        },
    )
}
