use serde::{Serialize, de::DeserializeOwned};

use sha2::{Digest, Sha256};

use crate::{Event, Position, Stream};

pub type Time = chrono::DateTime<chrono::Utc>;

/// An event as the log holds it.
#[derive(Clone, Debug)]
pub struct Record {
    pub position: Position,
    pub stream: Stream,
    pub version: i64,
    pub time: Time,
    pub actor: String,
    /// The event whose handling appended this one.
    pub cause: Option<Position>,
    /// A W3C `traceparent`.
    pub trace: String,
    pub event: Event,
}

/// MessagePack with named fields, so that fields can be added without moving the others.
pub fn pack<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("plain data always serializes")
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    rmp_serde::from_slice(bytes)
}

/// An event before its payload is decoded.
#[derive(Debug)]
pub struct StoredEvent {
    pub position: Position,
    pub stream: String,
    pub version: i64,
    pub kind: String,
    pub schema: i16,
    pub time: Time,
    pub actor: String,
    pub cause: Option<Position>,
    pub trace: String,
    pub payload: Vec<u8>,
    /// Its link in the chain. Empty if it was read from its hashed bytes.
    pub hash: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read event {0}")]
pub struct Unreadable(Position, #[source] crate::DecodeError);

impl StoredEvent {
    /// Fails on a kind that this release does not know: deciding without it could decide wrongly.
    pub fn decode(self) -> Result<Record, Unreadable> {
        let Self { position, stream, version, kind, schema, time, actor, cause, trace, payload, .. } = self;
        let event = Event::decode(&kind, schema, &payload).map_err(|error| Unreadable(position, error))?;
        Ok(Record { position, stream: Stream(stream), version, time, actor, cause, trace, event })
    }

    /// What `append` hashes in SQL after the previous link, and what the tree has as a leaf.
    pub fn hashed(&self) -> Vec<u8> {
        let length = |text: &str| (text.len() as u32).to_be_bytes();
        let fields: [&[u8]; 14] = [
            &self.position.to_be_bytes(),
            &length(&self.stream),
            self.stream.as_bytes(),
            &self.version.to_be_bytes(),
            &length(&self.kind),
            self.kind.as_bytes(),
            &self.schema.to_be_bytes(),
            &self.time.timestamp_micros().to_be_bytes(),
            &length(&self.actor),
            self.actor.as_bytes(),
            &self.cause.unwrap_or(0).to_be_bytes(),
            &length(&self.trace),
            self.trace.as_bytes(),
            &self.payload,
        ];
        fields.concat()
    }

    pub fn from_hashed(mut bytes: &[u8]) -> Option<Self> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        fn text(bytes: &mut &[u8]) -> Option<String> {
            let length = u32::from_be_bytes(take(bytes)?) as usize;
            String::from_utf8(bytes.split_off(..length)?.into()).ok()
        }
        let bytes = &mut bytes;
        Some(Self {
            position: i64::from_be_bytes(take(bytes)?),
            stream: text(bytes)?,
            version: i64::from_be_bytes(take(bytes)?),
            kind: text(bytes)?,
            schema: i16::from_be_bytes(take(bytes)?),
            time: Time::from_timestamp_micros(i64::from_be_bytes(take(bytes)?))?,
            actor: text(bytes)?,
            cause: Some(i64::from_be_bytes(take(bytes)?)).filter(|cause| *cause != 0),
            trace: text(bytes)?,
            payload: bytes.to_vec(),
            hash: Vec::new(),
        })
    }
}

/// How far the chain of hash links has been checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Chain {
    pub position: Position,
    #[serde(with = "hex")]
    pub link: [u8; 32],
}

impl Chain {
    /// The event's hashed bytes, if it is the next and its link holds.
    pub fn follow(&mut self, stored: &StoredEvent) -> Option<Vec<u8>> {
        let bytes = stored.hashed();
        let next = Self {
            position: self.position + 1,
            link: Sha256::new().chain_update(self.link).chain_update(&bytes).finalize().into(),
        };
        (stored.position == next.position && stored.hash == next.link).then(|| *self = next).map(|()| bytes)
    }
}
