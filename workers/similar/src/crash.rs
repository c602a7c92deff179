//! What stays the same about a crash from one build, machine and user to the next.

use roost_events::signal::{Exception, Frame, Signal};
use roost_proof::pattern;

use crate::traces;

/// Fewer would join all callers of a helper that raises. More would split a crash by how it was reached.
const FRAMES: usize = 3;

/// `None` if the signal has no stack, or one that says too little to merge by.
pub fn fingerprint(signal: &Signal) -> Option<String> {
    let pasted = signal.exceptions.is_empty().then(|| traces::pasted_in(&signal.body)).flatten();
    let errors = if pasted.is_some() { pasted.as_slice() } else { &signal.exceptions };
    let places: Vec<_> = errors.iter().map(places).collect();
    // A bundle's shortened names differ in each build, and its file holds the whole program.
    let is_telling = |(_, function): &(String, &str)| function.len() > 3;
    let crash = errors
        .iter()
        .zip(&places)
        .map(|(error, places)| format!("{} {} {places:?}", last_name(&error.class), message(error)));
    places.iter().flatten().any(is_telling).then(|| crash.collect())
}

fn places(error: &Exception) -> Vec<(String, &str)> {
    let is_library = pattern!(r"(site|dist)-packages|node_modules|^node:|/python\d|^<|\.cargo|/pkg/mod/");
    // The JVM's frames have no folders.
    let is_platform = pattern!(r"^(javax?|jdk|sun|kotlin|scala|android|org\.(junit|springframework))[./]");
    let own =
        error.frames.iter().rev().filter(|frame| frame.in_app != Some(false) && !is_library.is_match(&frame.file));
    let own = own.filter(|frame| frame.module.iter().chain(&frame.function).all(|name| !is_platform.is_match(name)));
    let mut places: Vec<_> = own.map(|frame| (file(frame), function(frame))).collect();
    // How deep a recursion went says nothing.
    places.dedup();
    places.truncate(FRAMES);
    places
}

/// Its name alone, since machines differ in their folders. A name that every folder has keeps its folder.
fn file(frame: &Frame) -> String {
    let mut parts = frame.file.split(['?', '#']).next().unwrap_or_default().rsplit(['/', '\\']);
    let name = parts.next().unwrap_or_default();
    let is_hash = |part: &&str| part.len() >= 6 && !pattern!(r"^[A-Z]?[a-z_]+([A-Z][a-z]{2,})*\d?$").is_match(part);
    let words: Vec<_> = name
        .split(['.', '-', '~'])
        .enumerate()
        .filter(|(n, part)| *n == 0 || !is_hash(part))
        .map(|(_, part)| part)
        .collect();
    let is_common = ["__init__", "views", "models", "utils", "route", "page", "mod", "handler"].contains(&words[0]);
    let name = pattern!(r"^[0-9a-f]{6,}\b").replace(&words.join("."), "").into_owned();
    parts.next().filter(|_| is_common).map_or(name.clone(), |folder| format!("{folder}/{name}"))
}

fn function(frame: &Frame) -> &str {
    let name = last_name(frame.function.as_deref().unwrap_or_default());
    // Compilers number lambdas and clashing names, and Rust adds a hash.
    let numbered = pattern!(r"(\$\d+|::h[0-9a-f]{16})+$").find(name);
    Some(&name[..numbered.map_or(name.len(), |suffix| suffix.start())])
        .filter(|name| !name.starts_with(['<', '?']))
        .unwrap_or_default()
}

fn last_name(qualified: &str) -> &str {
    qualified.rsplit('.').next().unwrap_or_default()
}

/// Its first line, without addresses, numbers and ids. A name such as `utf8` stays.
fn message(error: &Exception) -> String {
    let line = error.message.lines().next().unwrap_or_default().trim();
    let varying = pattern!(
        r"[\w.+-]+@[\w.-]+|\b[a-z]+_[A-Za-z]*[A-Z][A-Za-z]{8,}\b|\b\d[\w.:+-]*|[\w-]*\d[\w-]*\d[\w-]*\d[\w.:+-]*|\b[a-f]{8,}\b"
    );
    varying.replace_all(&line[..line.floor_char_boundary(1000)], "_").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> Option<String> {
        fingerprint(&Signal { body: text.into(), ..Signal::default() })
    }

    fn in_node(message: &str, function: &str, place: &str) -> Option<String> {
        of(&format!(
            "Look:\n> TypeError: {message}\n>     at {function} ({place})\n>     at run (node:internal/x:1:1)\nBye"
        ))
    }

    #[test]
    fn a_crash_stays_itself_across_lines_hashes_and_ids() {
        let crash = in_node("no order 4411 for a@b.test", "Cart.total", "https://cdn.test/v1/main.3f2a1b9c.js:10:5");
        assert!(crash.is_some());
        for (message, function, place) in [
            ("no order 9 for c@d.test", "Cart.total", "https://cdn.test/v2/main.ab99ee01.js?v=2:77:1"),
            (
                "no order 3f6c063c-ef53-5a2d-876f-70a8dddb4d9a for c@d.test",
                "async total$1",
                "C:\\app\\main-BxKqWzPd.js:1:1",
            ),
            ("no order ord_NffrFeUfNVab for c@d.test", "total", "/srv/main.js:2:2"),
        ] {
            assert_eq!(in_node(message, function, place), crash, "{place}");
        }
    }

    #[test]
    fn another_message_function_or_file_is_another_crash() {
        let crash = in_node("no total", "render", "/a/cart-summary.js:1:1");
        for (message, function, place) in [
            ("no price", "render", "/a/cart-summary.js:1:1"),
            ("no total", "update", "/a/cart-summary.js:1:1"),
            ("no total", "render", "/a/cart-checkout.js:1:1"),
        ] {
            assert_ne!(in_node(message, function, place), crash);
        }
        assert_ne!(in_node("x", "POST", "app/cart/route.ts:1:1"), in_node("x", "POST", "app/user/route.ts:1:1"));
    }

    #[test]
    fn a_stack_that_says_too_little_has_no_fingerprint() {
        assert_eq!(in_node("undefined is not an object", "t", "/main.3f2a1b9c.js:1:99"), None);
        assert_eq!(in_node("timeout", "request", "/node_modules/axios/index.js:1:1"), None);
        assert_eq!(of("TypeError: it broke\nat noon today"), None);
    }

    #[test]
    fn a_pasted_trace_is_the_crash_that_sentry_saw() {
        let frame = |file: &str, function: &str, in_app| Frame {
            file: file.into(),
            function: Some(function.into()),
            in_app: Some(in_app),
            ..Frame::default()
        };
        let frames = vec![frame("flask/app.py", "dispatch", false), frame("shop/shipping.py", "cost", true)];
        let seen = Signal {
            exceptions: vec![Exception { class: "KeyError".into(), message: "'NZ'".into(), frames }],
            ..Signal::default()
        };
        let pasted = "Traceback (most recent call last):\n  File \"/v/site-packages/flask/app.py\", line 9, in dispatch\n    \
            raise KeyError\n  File \"/srv/shop/shipping.py\", line 40, in cost\n    return RATES[country]\nKeyError: 'NZ'\n";
        assert_eq!(of(pasted).unwrap(), fingerprint(&seen).unwrap());
    }
}
