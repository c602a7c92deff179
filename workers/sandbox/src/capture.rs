use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// The start and the end of a program's output. The middle is dropped as it arrives.
#[derive(Debug, Default)]
pub struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Captured {
    pub(crate) async fn read(mut from: impl AsyncRead + Unpin, limit: usize) -> std::io::Result<Self> {
        let mut captured = Self::default();
        // Test runners sum up at the end, so that is the larger part.
        (&mut from).take(limit as u64 / 4).read_to_end(&mut captured.head).await?;
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).await?;
            if length == 0 {
                return Ok(captured);
            }
            captured.tail.extend(&buffer[..length]);
            let excess = (captured.head.len() + captured.tail.len()).saturating_sub(limit);
            captured.tail.drain(..excess);
            captured.dropped += excess;
        }
    }

    /// `None` if anything was dropped.
    pub fn whole(self) -> Option<Vec<u8>> {
        (self.dropped == 0).then(|| self.head.into_iter().chain(self.tail).collect())
    }

    pub fn text(&self) -> String {
        let gap = if self.dropped > 0 { format!("\n[{} bytes left out]\n", self.dropped) } else { String::new() };
        let bytes: Vec<u8> = self.head.iter().chain(gap.as_bytes()).chain(&self.tail).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
