//! Checks a bundle in one pass, in memory that does not grow with it, and stops at the first thing wrong.

use std::io::{BufRead, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use roost_events::system::BlobsErased;
use roost_events::{BlobRef, Event, Position, StoredEvent, Stream};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::bundle::*;
use crate::merkle::{self, Hash};
use crate::{Checkpoint, Verifier};

const MAX_EVENT_BYTES: u64 = 1 << 24;
const MAX_NOTE_BYTES: u64 = 1 << 24;

#[derive(Debug, Serialize)]
pub struct Fault {
    pub problem: String,
    /// Of the event that it is in.
    pub position: Option<Position>,
}

#[derive(Serialize)]
pub struct Verified {
    pub events: u64,
    pub blobs: u64,
    pub erased_blobs: u64,
    pub origin: String,
    /// How many events the log had.
    pub size: u64,
    #[serde(skip)]
    pub manifest: Manifest,
}

/// With its salt. `None` if it has been erased.
pub type Blob = (BlobRef, Option<Vec<u8>>);

/// An event as it is hashed. It counts only if the whole check then holds.
pub struct Entry<'a> {
    pub bytes: &'a [u8],
    pub blobs: &'a [Blob],
}

fn fault(problem: impl Into<String>) -> Fault {
    Fault { problem: problem.into(), position: None }
}

fn at(position: Position, problem: &str) -> Fault {
    Fault { problem: format!("event {position} {problem}"), position: Some(position) }
}

fn hashes(proof: &[Hex]) -> Vec<Hash> {
    proof.iter().map(|hash| hash.0).collect()
}

pub fn verify(
    folder: &Path,
    key: &Verifier,
    earlier: Option<&str>,
    mut visit: impl FnMut(Entry),
) -> Result<Verified, Fault> {
    let note = |name: &str| {
        let mut note = String::new();
        let read =
            std::fs::File::open(folder.join(name)).and_then(|file| file.take(MAX_NOTE_BYTES).read_to_string(&mut note));
        read.map_err(|error| fault(format!("the file `{name}` cannot be read: {error}")))?;
        // A further signature would be bytes that nothing covers.
        let text = key.open(&note).filter(|text| note[text.len()..].lines().count() == 2).map(String::from);
        Ok((
            text.ok_or_else(|| fault(format!("the file `{name}` is not signed by that key, or has been changed")))?,
            note,
        ))
    };
    let ((checkpoint, signed), (manifest, _)) = (note(CHECKPOINT)?, note(MANIFEST)?);
    let checkpoint = Checkpoint::read(&checkpoint).map_err(|_| fault("the file `checkpoint` is no checkpoint"))?;
    let manifest = manifest.strip_prefix(FORMAT).and_then(|json| serde_json::from_str::<Manifest>(json).ok());
    let manifest = manifest
        .ok_or_else(|| fault("the manifest is in a format that this release does not know: upgrade Nightroost"))?;
    let earlier = earlier.map(|note| {
        let checkpoint = key.open(note).and_then(|text| Checkpoint::read(text).ok());
        checkpoint.ok_or_else(|| fault("the earlier checkpoint is not signed by that key"))
    });
    let mut names = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    if let Some(name) =
        names.find(|name| name != MANIFEST && !manifest.files.contains_key(name) && !name.starts_with('.'))
    {
        return Err(fault(format!("the file `{name}` is no part of the bundle")));
    }

    let [proofs, events, blobs] = PARTS.map(|name| {
        Part::open(folder, name).map_err(|error| fault(format!("the file `{name}` cannot be read: {error}")))
    });
    let verified = Verified {
        events: 0,
        blobs: 0,
        erased_blobs: 0,
        origin: checkpoint.origin.clone(),
        size: checkpoint.size,
        manifest,
    };
    let (mut proofs, earlier) = (proofs?, earlier.transpose()?);
    let mut pass = Pass {
        folder,
        events: events?,
        blobs: blobs?,
        checkpoint,
        earlier,
        earlier_root: None,
        offset: 0,
        erasures: Vec::new(),
        recent: None,
        verified,
    };
    let mut line = String::new();
    while (&mut proofs.0).take(1 << 16).read_line(&mut line).is_ok_and(|length| length > 0) {
        pass.run(
            &serde_json::from_str(&line).map_err(|_| fault("the file `proofs.jsonl` has been changed"))?,
            &mut visit,
        )?;
        line.clear();
    }
    pass.check_earlier()?;
    let digests = [proofs, pass.events, pass.blobs]
        .map(Part::finish)
        .into_iter()
        .chain([Some(Hex(Sha256::digest(signed).into()))]);
    match PARTS
        .into_iter()
        .chain([CHECKPOINT])
        .zip(digests)
        .find(|(name, digest)| digest.is_none() || pass.verified.manifest.files.get(*name) != digest.as_ref())
    {
        Some((name, _)) => Err(fault(format!("the file `{name}` has been changed since it was exported"))),
        None => Ok(pass.verified),
    }
}

struct Pass<'a> {
    folder: &'a Path,
    events: Part,
    blobs: Part,
    checkpoint: Checkpoint,
    earlier: Option<Checkpoint>,
    /// What the events give at the earlier checkpoint's size.
    earlier_root: Option<Hash>,
    /// How much of `events` has been read.
    offset: u64,
    /// Each one's version, and its offset and length in `events`. Its list is read again when a blob points at it.
    erasures: Vec<(i64, u64, usize)>,
    recent: Option<(i64, BlobsErased)>,
    verified: Verified,
}

fn erasure_in(bytes: &[u8]) -> Option<(i64, BlobsErased)> {
    match StoredEvent::from_hashed(bytes)?.decode().ok()? {
        roost_events::Record { event: Event::BlobsErased(erased), stream, version, .. }
            if stream == Stream::erasures() =>
        {
            Some((version, erased))
        }
        _ => None,
    }
}

impl Pass<'_> {
    fn run(&mut self, run: &Run, visit: &mut impl FnMut(Entry)) -> Result<(), Fault> {
        let (Checkpoint { size, root, .. }, mut frontier) = (self.checkpoint.clone(), None);
        let (mut bytes, mut blobs) = (Vec::new(), Vec::new());
        let unproven = || Fault {
            position: Some(run.first).filter(|first| *first == run.last),
            ..fault(format!("events {} to {} are not those that the checkpoint was signed for", run.first, run.last))
        };
        for position in run.first.max(1)..=run.last {
            let leaf: Option<Hash> = self.events.array();
            let leaf = leaf.filter(|_| self.events.sized(MAX_EVENT_BYTES, &mut bytes).is_some() && !bytes.is_empty());
            let leaf = leaf.ok_or_else(|| at(position, "is missing"))?;
            if merkle::leaf(&bytes) != leaf {
                return Err(at(position, "is not as it was when it was signed"));
            }
            let included = |proof: &[Hex]| {
                merkle::check_inclusion(leaf, position as u64 - 1, size, &hashes(proof), &root).ok_or_else(unproven)
            };
            let before = match &mut frontier {
                Some(before) => before,
                None => frontier.insert(included(&run.first_proof)?),
            };
            if position == run.last && included(&run.last_proof)? != *before {
                return Err(unproven());
            }
            before.push(leaf, |_, _| {});
            if self.earlier.as_ref().is_some_and(|earlier| earlier.size == before.size) {
                self.earlier_root = Some(before.root());
            }

            self.offset += 36 + bytes.len() as u64;
            if run.is_erasure {
                self.erasures.extend(
                    erasure_in(&bytes).map(|(version, _)| (version, self.offset - bytes.len() as u64, bytes.len())),
                );
                continue;
            }
            blobs.clear();
            for reference in BlobRef::all_in(&bytes) {
                blobs.push((
                    reference,
                    self.blob(&reference).map_err(|problem| {
                        at(position, &format!("has a blob, {}, {problem}", hex::encode(reference.id)))
                    })?,
                ));
            }
            self.verified.events += 1;
            visit(Entry { bytes: &bytes, blobs: &blobs });
        }
        Ok(())
    }

    fn blob(&mut self, reference: &BlobRef) -> Result<Option<Vec<u8>>, &'static str> {
        let (state, mut bytes) = (self.blobs.array(), Vec::new());
        match (state, self.blobs.sized(reference.size.saturating_add(16), &mut bytes)) {
            (Some([PRESENT]), Some(())) if Sha256::digest(&bytes)[..] == reference.hash => {
                self.verified.blobs += 1;
                Ok(Some(bytes))
            }
            (Some([PRESENT]), _) => Err("that is not as it was stored"),
            (Some([ERASED]), Some(())) if self.is_erased(reference, &bytes).is_some() => {
                self.verified.erased_blobs += 1;
                Ok(None)
            }
            _ => Err("that is missing, and that no erasure accounts for"),
        }
    }

    fn is_erased(&mut self, reference: &BlobRef, version: &[u8]) -> Option<()> {
        let version = i64::from_be_bytes(version.try_into().ok()?);
        if self.recent.as_ref().is_none_or(|(recent, _)| *recent != version) {
            let (_, offset, length) =
                self.erasures[self.erasures.binary_search_by_key(&version, |erasure| erasure.0).ok()?];
            let mut bytes = vec![0; length];
            std::fs::File::open(self.folder.join(PARTS[1])).ok()?.read_exact_at(&mut bytes, offset).ok()?;
            self.recent = erasure_in(&bytes);
        }
        self.recent.as_ref()?.1.blobs.iter().any(|erased| erased.0 == reference.id).then_some(())
    }

    fn check_earlier(&self) -> Result<(), Fault> {
        let (Some(earlier), now) = (&self.earlier, &self.checkpoint) else { return Ok(()) };
        let restored = if earlier.origin == now.origin { "" } else { " (a backup has been restored between the two)" };
        let holds = match (self.earlier_root, &self.verified.manifest.consistency) {
            _ if earlier.size > now.size => {
                return Err(at(
                    now.size as Position + 1,
                    &format!("is missing: the earlier checkpoint has {} events{restored}", earlier.size),
                ));
            }
            _ if earlier.size == now.size => earlier.root == now.root,
            (Some(root), _) => root == earlier.root,
            (None, Some((size, proof))) if *size == earlier.size => {
                merkle::is_consistent((*size, &earlier.root), (now.size, &now.root), &hashes(proof))
            }
            _ => {
                return Err(fault(
                    "nothing in the bundle leads from the earlier checkpoint: have it exported with --checkpoint and that file",
                ));
            }
        };
        let changed = || {
            fault(format!(
                "one of the first {} events has been changed since the earlier checkpoint{restored}",
                earlier.size
            ))
        };
        holds.then_some(()).ok_or_else(changed)
    }
}
