//! libFuzzer's entry, for the parser that `PARSER` names. `infra/fuzz` builds and runs it.

#![no_main]

#[allow(dead_code, reason = "libFuzzer reads the samples from files")]
mod parsers;

static CHECK: std::sync::LazyLock<fn(&[u8])> = std::sync::LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    parsers::PARSERS.iter().find(|parser| parser.name == name).expect("set PARSER to a parser's name").check
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
