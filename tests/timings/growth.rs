//! Whether ten times the input takes more than ten times the time or the memory.

use serde_json::json;

use super::{timed, words};
use crate::harness::*;

/// Given how many times the usual size.
type Input<'a> = &'a dyn Fn(u32) -> String;

pub async fn growth() {
    let world = World::new("").await;
    let lines = |count: u32, line: &dyn Fn(u32) -> String| (0..count).map(line).collect::<String>();
    let inputs: [(&str, &[&str], Input); 6] = [
        ("a mail of 100 KB", &["inspect"], &|times| {
            mail("kim@one.test", "1", "Long", "", &lines(1000 * times, &|line| format!("> {}\n", words(line, 20))))
        }),
        ("an HTML mail of 100 KB", &["inspect"], &|times| {
            mail(
                "kim@one.test",
                "1",
                "Long",
                "Content-Type: text/html\n",
                &lines(1000 * times, &|line| format!("<div><b>{}</b>&amp;</div>\n", words(line, 16))),
            )
        }),
        (
            "an alert with 500 frames",
            &["inspect", "--source=sentry", "--header=Sentry-Hook-Resource: event_alert"],
            &|times| {
                let mut event = sentry_event(1, 1);
                let frames = &mut event["exception"]["values"][0]["stacktrace"]["frames"];
                *frames = vec![frames[2].clone(); 500 * times as usize].into();
                json!({ "action": "triggered", "data": { "event": event } }).to_string()
            },
        ),
        ("JUnit XML of 2,000 tests", &["inspect", "--source=junit"], &|times| {
            let case = |number| {
                format!(
                    "<testcase name='t{number}'>{}</testcase>",
                    if number % 10 == 0 { "<failure>no</failure>" } else { "" }
                )
            };
            format!("<testsuite>{}</testsuite>", lines(2000 * times, &case))
        }),
        ("a report of 100 KB to locate", &["locate", "--repo=shop"], &|times| {
            format!("shipping {}", words(1, 20_000 * times as usize))
        }),
        ("a backlog of 2,000 reports", &["similar"], &|times| {
            lines(2000 * times, &|id| {
                format!("{}\n", json!({ "id": id.to_string(), "title": words(id, 8), "body": words(!id, 100) }))
            })
        }),
    ];
    for (what, arguments, input) in inputs {
        let mut figures = Vec::new();
        for times in [1, 10] {
            world.write("input.txt", input(times));
            let (seconds, megabytes) = timed(&world, &[arguments, &["input.txt"]].concat()).await;
            figures.push(format!("{:.0} ms and {megabytes} MB", seconds * 1000.0));
        }
        println!("{what}: {}; ten times that: {}", figures[0], figures[1]);
    }
}
