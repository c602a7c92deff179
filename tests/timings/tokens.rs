//! What a panel and a fix send to a model on real bugs, and how much of it Anthropic's cache could serve.
//! The model is scripted, and a token is taken to be four bytes.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::*;

const SHORTEST_CACHED: usize = 1024;

/// It searches, reads the files that it finds and runs the tests, for twelve turns. It fixes nothing.
fn explore(seen: &Seen) -> Option<Reply> {
    let last = seen.body["messages"].as_array()?.get(2).map(Value::to_string).unwrap_or_default();
    let found = regex::Regex::new(r"\\n([\w/-]+\.(?:py|js|rs)):").unwrap();
    let mut paths = Vec::from_iter(found.captures_iter(&last).map(|found| found[1].to_owned()));
    paths.dedup();
    let call = match seen.turn() {
        _ if !seen.body["tools"].is_array() => return None,
        0 => ("search", json!({ "pattern": "^\\s*(def|function|(pub )?fn) [a-p]" })),
        4 | 8 | 10 => ("run_tests", json!({})),
        11.. => return Some(Reply::Text("I cannot find it.".into())),
        turn => {
            ("read_file", json!({ "path": paths.get(turn % paths.len().max(1)).map_or("README.md", String::as_str) }))
        }
    };
    Some(Reply::Calls(vec![call]))
}

/// Tokens sent, and those of the longest start that an earlier request had marked.
fn cached(body: &Value, cache: &mut HashSet<String>) -> (usize, usize) {
    let mut start = [&body["tools"], &body["output_config"], &body["system"]].map(Value::to_string).concat();
    let (mut served, mut marked) = (0, Vec::new());
    for mut block in
        body["messages"].as_array().unwrap().iter().flat_map(|message| message["content"].as_array().unwrap().clone())
    {
        let is_marked = block.as_object_mut().unwrap().shift_remove("cache_control").is_some();
        start += &block.to_string();
        served = if cache.contains(&start) { start.len() / 4 } else { served };
        marked.extend((is_marked && start.len() / 4 >= SHORTEST_CACHED).then(|| start.clone()));
    }
    cache.extend(marked);
    (start.len() / 4, served)
}

/// `CORPUS` is a folder with a bugs.jsonl.
pub async fn tokens() {
    let Some(corpus) = std::env::var_os("CORPUS").filter(|folder| !folder.is_empty()) else { return };
    let world = World::new(&format!("{SONNET}[fixer]\nladder = ['tool-loop']\nretries = 0")).await;
    world.model.script(explore);
    let mut runner = tokio::process::Command::new("python3");
    runner
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/corpus.py"), ROOST])
        .arg(corpus)
        .args(["--score", "--panel"]);
    let ran = Ran::from(
        runner
            .env("ROOST_CONFIG", world.path("roost.toml"))
            .env("ROOST_MODEL_KEY", &world.variables["ROOST_MODEL_KEY"]),
    )
    .await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);

    let seen = world.model.seen();
    for (what, is_fix) in [("a panel", false), ("a tool-loop run", true)] {
        let mut runs = Vec::from_iter(seen.chunk_by(|_, next| next.asker() != "aggregator").map(|bug| {
            let (own, mut cache) =
                (Vec::from_iter(bug.iter().filter(|seen| (seen.asker() == "fixer") == is_fix)), HashSet::new());
            let (sent, served): (Vec<_>, Vec<_>) = own.iter().map(|seen| cached(&seen.body, &mut cache)).unzip();
            let (sent, served) = (sent.iter().sum::<usize>(), served.iter().sum::<usize>());
            (sent, 100 * served / sent, own.len(), (own[own.len() - 1].at - own[0].at).as_secs_f64())
        }));
        runs.sort_by_key(|run| run.0);
        let ((sent, _, requests, seconds), mut shares) =
            (runs[runs.len() / 2], Vec::from_iter(runs.iter().map(|run| run.1)));
        shares.sort();
        println!(
            "{what}, median of {} bugs: {sent} tokens in {requests} requests, {seconds:.1} s; the cache could serve {}% (least {}%)",
            runs.len(),
            shares[shares.len() / 2],
            shares[0]
        );
    }
}
