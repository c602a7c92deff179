//! Signed notes and checkpoints, as c2sp.org/signed-note and c2sp.org/tlog-checkpoint define them.

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::merkle::Hash;

const ED25519_TYPE: u8 = 1;

pub struct Signer {
    pair: Ed25519KeyPair,
    pub verifier: Verifier,
}

#[derive(Clone)]
pub struct Verifier {
    pub name: String,
    key: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

impl Signer {
    pub fn from_seed(seed: &[u8]) -> Result<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).map_err(|_| anyhow!("it is no Ed25519 key"))?;
        let key = pair.public_key().as_ref().to_vec();
        Ok(Self {
            verifier: Verifier { name: format!("nightroost/{}", hex::encode(&Sha256::digest(&key)[..8])), key },
            pair,
        })
    }

    /// `text` ends in a line break.
    pub fn sign(&self, text: &str) -> String {
        let signature = [&self.verifier.id(), self.pair.sign(text.as_bytes()).as_ref()].concat();
        format!("{text}\n\u{2014} {} {}\n", self.verifier.name, BASE64_STANDARD.encode(signature))
    }
}

impl Verifier {
    fn id(&self) -> [u8; 4] {
        let hash = Sha256::digest([self.name.as_bytes(), b"\n", &[ED25519_TYPE], &self.key].concat());
        [hash[0], hash[1], hash[2], hash[3]]
    }

    /// The note's text, if this key has signed it. Others' signatures are passed over.
    pub fn open<'a>(&self, note: &'a str) -> Option<&'a str> {
        let (text, signatures) = note.split_at(note.rfind("\n\n")? + 1);
        let is_ours = |line: &str| {
            let signature = BASE64_STANDARD.decode(line.strip_prefix(&format!("\u{2014} {} ", self.name))?).ok()?;
            UnparsedPublicKey::new(&ED25519, &self.key)
                .verify(text.as_bytes(), signature.strip_prefix(&self.id())?)
                .ok()
        };
        signatures.strip_suffix('\n')?.split('\n').find_map(is_ours).map(|()| text)
    }
}

impl std::fmt::Display for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}+{}+{}",
            self.name,
            hex::encode(self.id()),
            BASE64_STANDARD.encode([&[ED25519_TYPE], &self.key[..]].concat())
        )
    }
}

impl std::str::FromStr for Verifier {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> Result<Self> {
        let read = || {
            let [name, id, key] = line.trim().splitn(3, '+').collect::<Vec<_>>().try_into().ok()?;
            let verifier = Self {
                name: name.into(),
                key: BASE64_STANDARD.decode(key).ok()?.strip_prefix(&[ED25519_TYPE])?.into(),
            };
            (hex::encode(verifier.id()) == id).then_some(verifier)
        };
        read().context("the key should be the whole line that `roost audit key` prints")
    }
}

impl Checkpoint {
    /// From a note's first lines. It checks no signature.
    pub fn read(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        let mut read = || {
            let (origin, size) = (lines.next()?.into(), lines.next()?.parse().ok()?);
            Some(Self { origin, size, root: BASE64_STANDARD.decode(lines.next()?).ok()?.try_into().ok()? })
        };
        let checkpoint = read().context("it is no checkpoint")?;
        ensure!(checkpoint.size < 1 << 48, "it is no checkpoint");
        Ok(checkpoint)
    }
}

impl std::fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "{}\n{}\n{}", self.origin, self.size, BASE64_STANDARD.encode(self.root))
    }
}
