//! The tree on disk: one file of leaves, and one for every eighth level above them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::merkle::{Frontier, Hash};

const LEVELS: usize = 6;

pub struct Tree {
    files: Vec<File>,
}

impl Tree {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = |level| {
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join(format!("tree-{level}")))
        };
        Ok(Self {
            files: (0..LEVELS)
                .map(open)
                .collect::<Result<_, _>>()
                .with_context(|| format!("cannot open the tree in {}", folder.display()))?,
        })
    }

    pub fn leaves(&self, range: Range<u64>) -> Result<Vec<Hash>> {
        self.read(0, range)
    }

    fn read(&self, level: u32, range: Range<u64>) -> Result<Vec<Hash>> {
        let mut hashes = vec![Hash::default(); (range.end - range.start) as usize];
        let read = self.files[level as usize].read_exact_at(hashes.as_flattened_mut(), range.start * 32);
        read.context("the tree's files are damaged: remove the files `tip` and `tree-*` from the folder `audit` to have them made again")?;
        Ok(hashes)
    }

    /// Of leaves that start at a multiple of the power of two that holds them.
    fn frontier_of(&self, mut range: Range<u64>) -> Result<Frontier> {
        let mut frontier = Frontier { size: range.end - range.start, roots: Vec::new() };
        while !range.is_empty() {
            let height = (range.end - range.start).ilog2();
            let (first, mut whole) = (range.start >> (height / 8 * 8), Frontier::default());
            self.read(height / 8, first..first + (1 << (height % 8)))?
                .into_iter()
                .for_each(|hash| whole.push(hash, |_, _| {}));
            frontier.roots.push(whole.root());
            range.start += 1 << height;
        }
        Ok(frontier)
    }

    pub fn hash(&self, range: Range<u64>) -> Result<Hash> {
        Ok(self.frontier_of(range)?.root())
    }

    /// Overwrites whatever an interrupted call left after the first `size` leaves.
    pub fn extend(&self, size: u64, leaves: impl IntoIterator<Item = Hash>) -> Result<()> {
        let (mut frontier, mut added) = (self.frontier_of(0..size)?, vec![Vec::<Hash>::new(); LEVELS]);
        for leaf in leaves {
            frontier.push(leaf, |height, hash| added[height as usize / 8].extend((height % 8 == 0).then_some(hash)));
        }
        for (level, hashes) in added.iter().enumerate().filter(|(_, hashes)| !hashes.is_empty()) {
            self.files[level].write_all_at(hashes.as_flattened(), (size >> (8 * level)) * 32)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.files.iter().try_for_each(File::sync_data)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merkle::*;

    #[test]
    fn every_proof_holds_and_none_holds_once_a_hash_in_it_is_changed() {
        let (folder, leaf_at) = (tempfile::tempdir().unwrap(), |index: u64| leaf(&index.to_be_bytes()));
        let tree = Tree::open(folder.path()).unwrap();
        [0..1, 1..300, 300..600].into_iter().for_each(|range| tree.extend(range.start, range.map(leaf_at)).unwrap());
        let changed = |proof: &[Hash]| {
            let each = (0..proof.len()).map(|place| [&proof[..place], &[[7; 32]], &proof[place + 1..]].concat());
            Vec::from_iter(each.chain([[proof, &[[7; 32]]].concat()]))
        };
        for size in (1..20).chain([255, 256, 257, 600]) {
            let mut frontier = Frontier::default();
            let root = tree.hash(0..size).unwrap();
            for index in 0..size {
                let proof = inclusion_proof(index, size, |range| tree.hash(range)).unwrap();
                assert_eq!(check_inclusion(leaf_at(index), index, size, &proof, &root), Some(frontier.clone()));
                assert!(
                    changed(&proof)
                        .iter()
                        .all(|proof| check_inclusion(leaf_at(index), index, size, proof, &root).is_none())
                );
                frontier.push(leaf_at(index), |_, _| {});
                let (old, proof) =
                    (frontier.root(), consistency_proof(index + 1, size, |range| tree.hash(range)).unwrap());
                assert!(is_consistent((index + 1, &old), (size, &root), &proof), "{index} {size}");
                assert!(!is_consistent((index + 1, &[7; 32]), (size, &root), &proof));
                assert!(changed(&proof).iter().all(|proof| !is_consistent((index + 1, &old), (size, &root), proof)));
            }
        }
    }
}
