//! The policy's checks, such as types and lint, may gain no failure.

use std::collections::BTreeMap;

use roost_events::item::Flaw;
use roost_events::job::{Flag, FlagKind, Halt, Package, Patch};
use roost_proof::paths::file_name;
use roost_sandbox::{Ran, Run, Workspace};

use crate::bench::Bench;
use crate::{Ended, reject};

pub async fn gain_no_failure(
    bench: &Bench<'_>,
    base: &Workspace,
    patched: &Workspace,
    patch: &Patch,
) -> Result<Vec<Flag>, Ended> {
    let mut flags = Vec::new();
    for (package, check) in bench
        .packages
        .iter()
        .flat_map(|package| package.checks.iter().map(move |check| (package, check)))
        .collect::<Vec<_>>()
    {
        bench.progress.doing(format!("running `{check}`"));
        let after = run_check(patched, package, check).await?;
        if after.succeeded {
            continue;
        }
        let before = run_check(base, package, check).await?;
        let output = after.output();
        if before.succeeded {
            return reject(
                Flaw::CheckFails,
                format!("The check `{check}` passes on the base and fails with the patch."),
                &output[..output.floor_char_boundary(12_000)],
            );
        }
        if !output.lines().any(|line| names_place(line, patch)) {
            flags.push(Flag { kind: FlagKind::BlindCheck, place: check.clone() });
        }
        if let Some(complaint) = new_complaint(&before.output(), &output, patch) {
            return reject(
                Flaw::CheckFails,
                format!("The check `{check}` already fails on the base, and the patch adds to that: {complaint}"),
                "",
            );
        }
    }
    Ok(flags)
}

async fn run_check(files: &Workspace, package: &Package, check: &str) -> Result<Ran, Halt> {
    files.fork()?.run_in_package(package, Run { keep_bytes: 8 << 20, ..Run::command_in(&[check, &package.path]) }).await
}

/// A line that names a file and a place in it, or a changed file, more often than before. Numbers are ignored, since
/// a patch moves lines.
fn new_complaint<'a>(before: &str, after: &'a str, patch: &Patch) -> Option<&'a str> {
    let shape =
        |line: &str| line.split_whitespace().collect::<String>().replace(|letter: char| letter.is_ascii_digit(), "");
    let mut known = BTreeMap::<String, usize>::new();
    before.lines().for_each(|line| *known.entry(shape(line)).or_default() += 1);
    after.lines().filter(|line| names_place(line, patch)).map(str::trim).find(|line| {
        let count = known.entry(shape(line)).or_default();
        count.checked_sub(1).map(|left| *count = left).is_none()
    })
}

fn names_place(line: &str, patch: &Patch) -> bool {
    let has_position = line.as_bytes().windows(2).any(|pair| matches!(pair, [b':' | b'(', b'0'..=b'9']));
    let names_change = patch.paths().any(|path| line.contains(file_name(path)));
    // Source that a linter quotes, as in `12 | total = 0`.
    !line.contains(" | ") && (has_position || names_change)
}
