//! One branch for each item, with the proof in its commit.

use anyhow::Result;
use roost_dossier::redact;
use roost_events::Event;
use roost_events::item::{BaseMoved, BranchWritten, Concern, Item, ItemStopped, State, Stop};
use roost_events::job::{Checkout, Patch, Proof, ProofVerdict};
use roost_git::BranchState;
use roost_log::Commit;
use roost_stages::{Age, Context, Hold};

use crate::{checkout_of, patch_of};

/// A branch that moves faster than a proof runs would otherwise never get one.
const MAX_BASE_MOVES: u32 = 3;

/// A repeat after a crash makes the same commit, and finds its branch. With a forge, the branch is landing's to push.
pub async fn write(context: &Context, item: &Item, commit: &mut Commit) -> Result<Option<Event>> {
    let (State::Fixing, Some((verified, _)), Some(review)) = (item.state(), &item.fix.proof, &item.fix.review) else {
        return Ok(None);
    };
    let (checkout, patch) = (checkout_of(context, item).await?, patch_of(context, item).await?);
    let base = context.revision(item, &checkout.commit).await?;
    let is_written = base.repository.revision(&format!("refs/heads/{}", item.branch())).await.is_ok();
    let may_move = item.fix.base_moves < MAX_BASE_MOVES && !is_written;
    match context.head(item, Age::Now).await {
        Ok(head) if head.commit != base.commit && may_move => return Ok(Some(BaseMoved { to: head.commit }.into())),
        Err(Hold::Error(error)) => return Err(error),
        _ => {}
    }

    let proof = context.log.value::<Proof>(&verified.proof).await?.with_review(&review.flags);
    let order = context.order(item).await?;
    let overrides = order.iter().flat_map(|order| [("--setup", &order.setup), ("--test", &order.test)]);
    let repeat = repeat_command(&checkout.commit, &item.branch(), overrides);
    let message = message(item, &checkout, &patch, &proof, &repeat);
    let written = BranchWritten { commit: context.make_commit(item, &message).await?, message: commit.text(&message) };
    if context.forge_of(item).is_some() {
        return Ok(Some(written.into()));
    }
    Ok(Some(match base.create_branch(&item.branch(), &written.commit).await? {
        BranchState::HoldsCommit => written.into(),
        BranchState::HoldsOtherWork => {
            ItemStopped { stop: Stop::NeedsHuman(Concern::BranchTaken), detail: None }.into()
        }
    }))
}

/// The command that makes a proof again, in the repository.
pub fn repeat_command<'a>(
    base: &str,
    head: &str,
    options: impl IntoIterator<Item = (&'a str, &'a Option<String>)>,
) -> String {
    let quoted = options
        .into_iter()
        .filter_map(|(name, value)| Some(format!(" {name} {}", shlex::try_quote(value.as_ref()?).ok()?)));
    format!("roost prove --base {base} --head {head}{}", quoted.collect::<String>())
}

/// Holds none of the report's text, which could carry a customer's data or close an issue once it is pushed.
fn message(item: &Item, checkout: &Checkout, patch: &Patch, proof: &Proof, repeat: &str) -> String {
    // A model chose the names of files and tests.
    let plain = |text: &str| {
        roost_proof::pattern!(r"(?i)[#@!]|\bgh-")
            .replace_all(text, "_")
            .replace("://", ":")
            .replace(|letter: char| letter.is_control() && letter != '\n', " ")
    };
    let place = plain(patch.paths().min_by_key(|path| roost_proof::paths::is_test(path)).unwrap_or_default());
    let (id, commit) = (&item.id, &checkout.commit);
    let standing = if proof.verdict == ProofVerdict::Proven { "Proven" } else { "UNPROVEN, and tested" };
    format!(
        "Fix item {id} in {place}\n\n{standing} on {commit}, each run in a fresh sandbox.\n{}\n\
         Tests: {}\nRepeat the proof: {}\nThe report and the whole story: roost why {id}\n\nNightroost-Item: {id}\n",
        plain(
            &proof.findings().iter().map(|finding| format!("- {}\n", finding.replace('\n', " "))).collect::<String>()
        ),
        // The operator may have typed a registry's password into a command.
        redact(&checkout.test_commands()),
        redact(repeat),
    )
}
