//! Every page of the console, on a large instance.

use std::time::{Duration, Instant};

use serde_json::json;

use super::large::{ITEMS, item_id};
use super::words;
use crate::harness::*;

const REQUESTS: usize = 60;

pub async fn console(world: &World) {
    let link = world.done(&world.owners_token(), "links", json!({})).await;
    let cookie = world.use_link(link["link"].as_str().unwrap()).await.unwrap();

    // Each request is for another item or word: those of a title, which are as common as words in titles are.
    let word = |run: u32, count| words(run * 1531 % ITEMS, count).replace(' ', "+");
    let pages: [(&str, &dyn Fn(u32) -> String); 18] = [
        ("inbox", &|_| "/".into()),
        ("inbox, on an item", &|run| format!("/?item={}", item_id(run * 1530 + 1))),
        ("inbox, page 100", &|_| "/?page=99".into()),
        ("inbox, of a source that has none", &|_| "/?source=slack".into()),
        ("all items, of a source that has none", &|_| "/?view=all&source=slack".into()),
        ("search of the inbox, one word", &|run| format!("/?q={}", word(run, 1))),
        ("search of the inbox, three words", &|run| format!("/?q={}", word(run, 3))),
        ("search of all, one word", &|run| format!("/?view=all&q={}", word(run, 1))),
        ("search of all, three words", &|run| format!("/?view=all&q={}", word(run, 3))),
        ("search of all, a word's start", &|run| format!("/?view=all&q={:.3}", word(run, 1))),
        ("search of all, an address", &|run| format!("/?view=all&q=customer{run}@one.test")),
        ("item", &|run| format!("/items/{}", item_id(run * 1530))),
        ("fix queue", &|_| "/queue".into()),
        ("ledger", &|_| "/ledger".into()),
        ("ledger, 90 days of one agent", &|_| "/ledger?days=90&agent=wren".into()),
        ("papers, agents and lessons", &|run| ["/papers", "/agents", "/lessons"][run as usize % 3].into()),
        ("health", &|_| "/health".into()),
        ("requests, ask, outbox and people", &|run| {
            ["/requests", "/ask", "/outbox", "/people"][run as usize % 4].into()
        }),
    ];
    for (name, address) in pages {
        let (mut times, mut largest): (Vec<Duration>, _) = (Vec::new(), 0);
        for run in 0..REQUESTS as u32 {
            let (request, started) = (world.http.get(format!("{}{}", world.url, address(run))), Instant::now());
            let response = request.header("Cookie", cookie.split(';').next().unwrap()).send().await.unwrap();
            largest = response.error_for_status().unwrap().bytes().await.unwrap().len().max(largest);
            times.push(started.elapsed());
        }
        times.sort();
        println!(
            "{name}: median {} ms, p95 {} ms, up to {} KB",
            times[REQUESTS / 2].as_millis(),
            times[REQUESTS * 95 / 100].as_millis(),
            largest.div_ceil(1000)
        );
    }
}
