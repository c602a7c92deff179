//! Which files a report points at.

use std::path::Path;

use anyhow::Result;
use roost_events::signal::{Frame, Signal};
use roost_proof::paths::{file_name, is_dependency_frame, is_fixture, is_test, steers_tests};
use roost_proof::pattern;

use crate::Codebase;

const MAX_FRAMES: usize = 100;
const MAX_SUSPECTS: usize = 10;
const SEARCHED_BYTES: usize = 20_000;

#[derive(Debug, PartialEq)]
pub struct Suspect {
    pub path: String,
    pub line: Option<u32>,
}

impl Codebase {
    /// The files most likely at fault, best first. `cache` is a folder for the index of the repository's words.
    pub async fn locate(&self, signal: &Signal, cache: &Path) -> Result<Vec<Suspect>> {
        let mut suspects: Vec<Suspect> = Vec::new();
        for frame in signal.own_frames().chain(&frames_in(&signal.body)).take(MAX_FRAMES) {
            let is_new = |path: &&str| !is_test(path) && suspects.iter().all(|known| known.path != *path);
            if let Some(path) = self.resolve(frame).filter(is_new) {
                suspects.push(Suspect { path: path.into(), line: frame.line });
            }
        }
        // A stack trace from the program itself is evidence enough, and needs no index.
        if suspects.is_empty() || signal.exceptions.is_empty() {
            let messages =
                signal.exceptions.iter().map(|exception| format!("{}: {}", exception.class, exception.message));
            let text =
                [signal.title.clone(), signal.body.clone()].into_iter().chain(messages).collect::<Vec<_>>().join("\n");
            let mut ranked =
                self.rank_by_words(&text[..text.floor_char_boundary(SEARCHED_BYTES)], cache, MAX_SUSPECTS).await?;
            ranked.retain(|path| suspects.iter().all(|known| known.path != *path));
            let mut ranked = ranked.into_iter().map(|path| Suspect { path, line: None });
            // The outer frames of a long trace say less than the best match by words.
            let outer = suspects.split_off(suspects.len().min(2));
            suspects.extend(ranked.next().into_iter().chain(outer).chain(ranked));
        }
        suspects.truncate(MAX_SUSPECTS);
        Ok(suspects)
    }

    /// The repository's file for a frame from another machine.
    pub(crate) fn resolve(&self, frame: &Frame) -> Option<&str> {
        let name = frame.file.split(['?', '#']).next().unwrap_or_default();
        // The JVM gives a bare file name, and the folders as the class's package.
        let package = frame.module.as_deref().filter(|_| pattern!(r"^\w+\.(java|kt|scala)$").is_match(name));
        let package = package.and_then(|class| Some(class.rsplit_once('.')?.0.replace('.', "/")));
        let name = package.map_or(name.to_owned(), |folders| format!("{folders}/{name}"));
        let compiled_from = |ending| Some(format!("{}.{ending}", name.strip_suffix(".js")?));
        [Some(name.clone()), compiled_from("ts"), compiled_from("tsx")]
            .into_iter()
            .flatten()
            .find_map(|name| self.sharing_tail(&name))
    }

    /// The file that shares the longest tail with a path, if only one does.
    fn sharing_tail(&self, name: &str) -> Option<&str> {
        let parts: Vec<_> = name.split(['/', '\\']).rev().collect();
        let shared = |path: &str| path.rsplit('/').zip(&parts).take_while(|(ours, theirs)| ours == *theirs).count();
        // A path that is all matched beats a longer one with the same tail.
        let fit = |path: &str| (shared(path), shared(path) == path.split('/').count());
        let candidates: Vec<_> =
            self.paths().filter(|path| path.ends_with(parts[0])).map(|path| (fit(path), path)).collect();
        // A library's file shares its name with one of ours only by chance.
        let at_least = 1 + usize::from(is_dependency_frame(name));
        let (best, path) = candidates.iter().max().filter(|((shared, _), _)| *shared >= at_least)?;
        (candidates.iter().filter(|(fit, _)| fit == best).count() == 1).then_some(*path)
    }

    /// Whether the code around every frame of the project's still stands as the report shows it.
    pub async fn crash_site_unchanged(&self, signal: &Signal) -> Result<bool> {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let mut compared = false;
        for frame in signal.own_frames().take(MAX_FRAMES).filter(|frame| !frame.context.is_empty()) {
            if let Some(path) = self.resolve(frame) {
                if !squeezed(&self.text(path).await?).contains(&squeezed(&frame.context.concat())) {
                    return Ok(false);
                }
                compared = true;
            }
        }
        Ok(compared)
    }

    /// The test file most like `path`: in its language, and named after it if there is one.
    pub fn neighbouring_test(&self, path: Option<&str>) -> Option<&str> {
        let name = file_name(path.unwrap_or_default());
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        let tests = self.paths().filter(|test| is_test(test) && test.ends_with(extension) && !steers_tests(test));
        tests.min_by_key(|test| {
            let test_name = file_name(test);
            let looks_like_cases = is_test(test_name);
            let shared_folders = test
                .split('/')
                .zip(path.unwrap_or_default().split('/'))
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            (
                std::cmp::Reverse(shared_folders),
                is_fixture(test),
                !test_name.contains(stem),
                !looks_like_cases,
                test.len(),
            )
        })
    }
}

/// The frames of a stack trace that was pasted into text, and any other path in it, nearest to the error first.
fn frames_in(text: &str) -> Vec<Frame> {
    let place = pattern!(r#"(?:([\w.$]+)\.[\w$<>]+\()?([\w./\\@-]+\.[A-Za-z]\w*)(?:(?::|", line |:line )(\d+))?"#);
    let frame = |found: regex::Captures| Frame {
        file: found[2].into(),
        module: found.get(1).map(|class| class.as_str().into()),
        line: found.get(3).and_then(|line| line.as_str().parse().ok()),
        ..Frame::default()
    };
    let mut frames: Vec<_> =
        place.captures_iter(&text[..text.floor_char_boundary(SEARCHED_BYTES)]).map(frame).collect();
    if text.contains("most recent call last") {
        frames.reverse();
    }
    frames.sort_by_key(|frame| frame.line.is_none());
    frames
}
