//! A bundle's files. `docs/audit.md` has their format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use roost_events::{ItemId, Position, Time};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Signer;
use crate::merkle::Hash;

pub const CHECKPOINT: &str = "checkpoint";
pub const MANIFEST: &str = "manifest";
pub const PARTS: [&str; 3] = ["proofs.jsonl", "events", "blobs"];
/// The first line of a manifest. No checkpoint starts like this, so neither can pass for the other.
pub const FORMAT: &str = "Nightroost bundle 1";

/// Before each blob.
pub const PRESENT: u8 = 0;
pub const ERASED: u8 = 1;
pub const MISSING: u8 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub exported: Time,
    /// With neither this nor a period, it is the whole log.
    pub item: Option<ItemId>,
    pub period: Option<(Position, Position)>,
    /// Of the events' actors, by id.
    pub names: BTreeMap<String, String>,
    /// An earlier checkpoint's size, with the proof that this one extends it.
    pub consistency: Option<(u64, Vec<Hex>)>,
    /// The SHA-256 of each other file.
    pub files: BTreeMap<String, Hex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hex(#[serde(with = "hex")] pub Hash);

/// Events that follow one another, with the inclusion proofs of the first and the last.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub first: Position,
    pub last: Position,
    pub first_proof: Vec<Hex>,
    pub last_proof: Vec<Hex>,
    /// An erasure, which is here to account for blobs that are not.
    pub is_erasure: bool,
}

/// Hashes what passes through it.
pub(crate) struct Hashed<T>(T, Sha256);

impl Read for Hashed<File> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.update(&buffer[..*count]))
    }
}

impl Write for Hashed<File> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

pub(crate) struct Part(pub BufReader<Hashed<File>>);

impl Part {
    pub fn open(folder: &Path, name: &str) -> std::io::Result<Self> {
        Ok(Self(BufReader::with_capacity(1 << 18, Hashed(File::open(folder.join(name))?, Sha256::new()))))
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    /// A length, and that many bytes. Memory is taken only for bytes that are there.
    pub fn sized(&mut self, most: u64, into: &mut Vec<u8>) -> Option<()> {
        let length = u64::from(u32::from_be_bytes(self.array()?));
        into.clear();
        (length <= most && (&mut self.0).take(length).read_to_end(into).ok()? as u64 == length).then_some(())
    }

    /// `None` if anything is left.
    pub fn finish(mut self) -> Option<Hex> {
        self.0.fill_buf().ok()?.is_empty().then(|| Hex(self.0.into_inner().1.finalize().into()))
    }
}

pub struct Writer<'a> {
    folder: &'a Path,
    parts: [BufWriter<Hashed<File>>; 3],
}

impl<'a> Writer<'a> {
    pub fn create(folder: &'a Path) -> Result<Self> {
        ensure!(std::fs::read_dir(folder)?.next().is_none(), "{} is not empty: give a new folder", folder.display());
        let [proofs, events, blobs] = PARTS.map(|name| {
            File::create_new(folder.join(name))
                .map(|file| BufWriter::with_capacity(1 << 18, Hashed(file, Sha256::new())))
        });
        Ok(Self { folder, parts: [proofs?, events?, blobs?] })
    }

    pub fn run(&mut self, run: &Run) -> Result<()> {
        Ok(writeln!(self.parts[0], "{}", serde_json::to_string(run)?)?)
    }

    /// `leaf` is from the tree. `stored` is from the database, and empty if that has no such event.
    pub fn event(&mut self, leaf: &Hash, stored: &[u8]) -> Result<()> {
        self.sized(1, leaf, stored)
    }

    /// For [`ERASED`], `bytes` is its erasure's version.
    pub fn blob(&mut self, state: u8, bytes: &[u8]) -> Result<()> {
        self.sized(2, &[state], bytes)
    }

    fn sized(&mut self, part: usize, start: &[u8], bytes: &[u8]) -> Result<()> {
        let length = u32::try_from(bytes.len()).context("a blob has more than 4 GB")?.to_be_bytes();
        Ok([start, &length, bytes].iter().try_for_each(|piece| self.parts[part].write_all(piece))?)
    }

    /// The manifest comes last, so a bundle that was cut short has none.
    pub fn finish(self, checkpoint: &str, mut manifest: Manifest, signer: &Signer) -> Result<()> {
        for (name, part) in PARTS.into_iter().zip(self.parts) {
            manifest
                .files
                .insert(name.into(), Hex(part.into_inner().map_err(|error| error.into_error())?.1.finalize().into()));
        }
        manifest.files.insert(CHECKPOINT.into(), Hex(Sha256::digest(checkpoint).into()));
        std::fs::write(self.folder.join(CHECKPOINT), checkpoint)?;
        let text = format!("{FORMAT}\n{}\n", serde_json::to_string(&manifest)?);
        Ok(std::fs::write(self.folder.join(MANIFEST), signer.sign(&text))?)
    }
}
