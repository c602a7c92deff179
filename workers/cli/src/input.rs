//! Files that a command is given.

use std::io::Read;

use anyhow::{Result, ensure};

/// A file's bytes, or stdin's for `-`.
pub fn read(argument: &str, limit: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if argument == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(argument)?) };
    let mut content = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut content)?;
    ensure!(content.len() <= limit, "it is larger than {} MB", limit >> 20);
    Ok(content)
}
