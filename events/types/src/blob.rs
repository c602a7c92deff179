use serde::{Deserialize, Serialize};

/// Points from an event to content that may hold free text or personal data.
///
/// The hash covers a salt that is stored with the content, so once a blob is erased nobody can confirm a guess at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlobRef {
    // `const_hex` reads faster, but would write a `0x` that stored events lack.
    #[serde(serialize_with = "hex::serialize", deserialize_with = "const_hex::deserialize")]
    pub id: [u8; 16],
    #[serde(serialize_with = "hex::serialize", deserialize_with = "const_hex::deserialize")]
    pub hash: [u8; 32],
    pub size: u64,
}

/// A blob's id alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobId(#[serde(with = "hex")] pub [u8; 16]);

impl BlobRef {
    /// Each one in an event's stored bytes, whatever its kind. Events hold no free text that could look like one.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        static START: std::sync::LazyLock<memchr::memmem::Finder> =
            std::sync::LazyLock::new(|| memchr::memmem::Finder::new(b"\x83\xa2id\xd9\x20"));
        START.find_iter(bytes).filter_map(|start| crate::unpack(&bytes[start..]).ok())
    }
}
