//! RFC 6962, section 2.1. Leaves count from 0, so an event's leaf is its position less one.

use std::ops::Range;

use anyhow::Result;
use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

pub fn leaf(data: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(data).finalize().into()
}

pub fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// The roots of the whole subtrees that the leaves so far make, the largest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frontier {
    pub size: u64,
    pub roots: Vec<Hash>,
}

impl Frontier {
    /// `completed` is told of the leaf, and of each subtree that it completes, with its height.
    pub fn push(&mut self, mut hash: Hash, mut completed: impl FnMut(u32, &Hash)) {
        completed(0, &hash);
        for height in 1..=self.size.trailing_ones() {
            hash = node(&self.roots.pop().unwrap_or_default(), &hash);
            completed(height, &hash);
        }
        self.roots.push(hash);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        self.roots.iter().rev().copied().reduce(|right, left| node(&left, &right)).unwrap_or(Sha256::digest([]).into())
    }
}

fn middle(range: &Range<u64>) -> u64 {
    range.start + (range.end - range.start).next_power_of_two() / 2
}

/// The subtrees beside the way from the root down to a leaf, in the order of a proof: the lowest first.
/// The way ends early at a subtree for which `is_end` holds, which is returned too.
fn siblings(index: u64, size: u64, is_end: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut within, mut beside) = (0..size, Vec::new());
    while within.end - within.start > 1 && !is_end(&within) {
        let (left, right) = (within.start..middle(&within), middle(&within)..within.end);
        let (next, other) = if index < right.start { (left, right) } else { (right, left) };
        beside.push(other);
        within = next;
    }
    beside.reverse();
    (within, beside)
}

/// `subtree` gives the hash of some leaves.
pub fn inclusion_proof(index: u64, size: u64, subtree: impl Fn(Range<u64>) -> Result<Hash>) -> Result<Vec<Hash>> {
    siblings(index, size, |_| false).1.into_iter().map(subtree).collect()
}

pub fn consistency_proof(old: u64, size: u64, subtree: impl Fn(Range<u64>) -> Result<Hash>) -> Result<Vec<Hash>> {
    let (last, beside) = siblings(old.saturating_sub(1), size, |within| within.end == old);
    Some(last).filter(|last| last.start > 0).into_iter().chain(beside).map(subtree).collect()
}

/// The root that a proof leads to, and the frontier of all that is left of its start.
fn climb(start: Hash, from: u64, beside: Vec<Range<u64>>, proof: &[Hash]) -> Option<(Hash, Frontier)> {
    let (mut hash, mut before) = (start, Frontier { size: from, roots: Vec::new() });
    for (range, sibling) in beside.iter().zip(proof) {
        if range.start < from {
            before.roots.insert(0, *sibling);
            hash = node(sibling, &hash);
        } else {
            hash = node(&hash, sibling);
        }
    }
    (beside.len() == proof.len()).then_some((hash, before))
}

/// If the proof holds: the frontier of all leaves before that one.
pub fn check_inclusion(leaf: Hash, index: u64, size: u64, proof: &[Hash], root: &Hash) -> Option<Frontier> {
    let (reached, before) = climb(leaf, index, siblings(index, size, |_| false).1, proof)?;
    (index < size && reached == *root).then_some(before)
}

pub fn is_consistent((old, old_root): (u64, &Hash), (size, root): (u64, &Hash), proof: &[Hash]) -> bool {
    let (last, beside) = siblings(old.saturating_sub(1), size, |within| within.end == old);
    let Some((start, rest)) = (if last.start == 0 { Some((old_root, proof)) } else { proof.split_first() }) else {
        return false;
    };
    let Some((reached, mut before)) = climb(*start, last.start, beside, rest) else { return false };
    before.roots.push(*start);
    (1..=size).contains(&old) && reached == *root && before.root() == *old_root
}
