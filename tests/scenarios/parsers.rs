//! The parsers' properties, on seeded damage to their samples. `make fuzz` holds them to the same with libFuzzer.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

#[path = "../fuzz/parsers.rs"]
mod table;

const INSERTS: [&[u8]; 12] = [
    b"\0",
    b"\xff",
    b"\r\n",
    b"\n\n",
    "\u{1f989}".as_bytes(),
    "İ".as_bytes(),
    b"\"",
    b"<",
    b"-1",
    b"99999999999999999999",
    b"null",
    b"\\",
];

fn damage(sample: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(0..4) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + (1 << random.random_range(0..7)) - 1);
        let put = match random.random_range(0..4) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(9),
            _ => INSERTS.choose(random).unwrap().to_vec(),
        };
        bytes.splice(start..end, put);
    }
    bytes
}

#[test]
fn damaged_input_breaks_no_parser() {
    for (parser, seed) in table::PARSERS.iter().flat_map(|parser| (0..100).map(move |seed| (parser, seed))) {
        for bytes in parser.samples().map(|sample| damage(sample, &mut StdRng::seed_from_u64(seed))) {
            let holds = std::panic::catch_unwind(|| (parser.check)(&bytes)).is_ok();
            assert!(holds, "{}, seed {seed}: {}", parser.name, bytes.escape_ascii());
        }
    }
}
