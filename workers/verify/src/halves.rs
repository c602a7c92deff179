//! A patch taken apart into its tests and its source, and what can be told from its text alone.

use std::collections::BTreeSet;

use roost_events::item::Flaw;
use roost_events::job::{FilePatch, Flag, Halt, Patch};
use roost_proof::diff::{Changed, Diff};
use roost_proof::{inline_tests, paths, smells};
use roost_sandbox::Workspace;

use crate::{Ended, reject};

pub struct Halves<'a> {
    patch: &'a Patch,
    pub whole: Workspace,
    pub tests_only: Workspace,
    pub source_only: Workspace,
    /// The source hunks that could matter to a test: a file, a hunk of it, and where that is.
    pub hunks: Vec<(usize, usize, String)>,
    pub flags: Vec<Flag>,
    pub changes_tests: bool,
    pub changes_source: bool,
    /// The text of every changed file that holds tests, as it now stands.
    pub test_text: String,
    /// Words that the source gains and the added tests use.
    pub shared_new_names: BTreeSet<String>,
}

impl<'a> Halves<'a> {
    pub async fn of(patch: &'a Patch, base: &Workspace) -> Result<Self, Ended> {
        patch.files.iter().try_for_each(refuse_steering)?;
        let (whole, tests_only, source_only) = (base.fork()?, base.fork()?, base.fork()?);
        let part = |wanted: bool| {
            patch
                .files
                .iter()
                .filter(|file| paths::is_test(&file.path) == wanted)
                .flat_map(|file| file.diff.to_vec())
                .collect::<Vec<_>>()
        };
        let (all, tests, source) = (patch.diff(), part(true), part(false));
        tokio::try_join!(whole.apply(&all), tests_only.apply(&tests), source_only.apply(&source))?;

        let names: Vec<_> = patch.paths().collect();
        let (before, after) = tokio::try_join!(base.read_all(&names), whole.read_all(&names))?;
        let (hunks, flags, test_text, shared_new_names) = Default::default();
        let mut halves = Self {
            patch,
            whole,
            tests_only,
            source_only,
            hunks,
            flags,
            changes_tests: false,
            changes_source: false,
            test_text,
            shared_new_names,
        };
        let (mut added_tests, mut new_names) = (String::new(), BTreeSet::new());
        for (index, (before, after)) in before.iter().zip(&after).enumerate() {
            let (test_lines, source_lines) = halves.sort_lines(index, before, after).await?;
            added_tests += &test_lines;
            let old_words = smells::words(before);
            let file_name =
                (before.is_empty() && !paths::is_test(names[index])).then(|| paths::file_name(names[index]));
            let gained = smells::words(&source_lines)
                .into_iter()
                .chain(smells::words(file_name.unwrap_or_default()).into_iter().filter(|word| word.len() > 3));
            new_names.extend(gained.filter(|word| !old_words.contains(word)).map(String::from));
        }
        halves.shared_new_names = smells::words(&added_tests)
            .into_iter()
            .filter(|word| new_names.contains(*word))
            .map(String::from)
            .collect();

        let mut code = names.iter().filter(|path| !paths::is_test(path) && paths::is_code(path));
        if let Some(path) = code.find(|path| smells::reads_source(&added_tests, path)) {
            return reject(
                Flaw::TestShowsNoBug,
                format!("The new test reads the text of {path} instead of running it."),
                "",
            );
        }
        Ok(halves)
    }

    /// Puts one file's changes on the right side. Returns the lines that it adds to tests, and to source.
    async fn sort_lines(&mut self, index: usize, before: &str, after: &str) -> Result<(String, String), Ended> {
        let file = &self.patch.files[index];
        let diff = Diff::of(file);
        if paths::is_test(&file.path) {
            self.changes_tests = true;
            self.test_text += after;
            return Ok((diff.added_text(), String::new()));
        }

        let inline = |text| if file.path.ends_with(".rs") { inline_tests::test_lines(text) } else { Vec::new() };
        let (old_tests, new_tests) = (inline(before), inline(after));
        let is_source = |line: &Changed| {
            let (tests, number) = if line.is_added { (&new_tests, line.number) } else { (&old_tests, line.old_number) };
            !tests.iter().any(|lines| lines.contains(&number))
        };
        let (source, tests): (Vec<_>, Vec<_>) = diff.changes().partition(is_source);
        if !tests.is_empty() {
            self.changes_tests = true;
            self.test_text += after;
            self.tests_only.write(&file.path, inline_tests::graft(before, after).as_bytes()).await?;
            self.source_only.write(&file.path, inline_tests::graft(after, before).as_bytes()).await?;
        }

        let added = |lines: &[Changed]| {
            lines.iter().filter(|line| line.is_added).map(|line| format!("{}\n", line.text)).collect::<String>()
        };
        if !paths::is_prose(&file.path) {
            if let Some(sign) = smells::knows_of_tests(&added(&source), before) {
                return reject(
                    Flaw::Tampers,
                    format!("{} now looks for the test run or reaches into it (`{sign}`).", file.path),
                    "",
                );
            }
            self.flags.extend(smells::flags(&file.path, &source));
            for (number, hunk) in diff.hunks.iter().enumerate() {
                let mut code = hunk.changes().filter(|line| !line.text.trim().is_empty()).peekable();
                let place = code.peek().map(|first| format!("{}:{}", file.path, first.number));
                // A hunk that also holds a test cannot be left out without it.
                self.hunks
                    .extend(place.filter(|_| code.all(|line| is_source(&line))).map(|place| (index, number, place)));
            }
        }
        self.changes_source |= diff.hunks.is_empty() || source.iter().any(|line| !line.text.trim().is_empty());
        Ok((added(&tests), added(&source)))
    }

    pub async fn without_hunk(&self, base: &Workspace, file: usize, hunk: usize) -> Result<Workspace, Halt> {
        let part = |(index, patch): (usize, &FilePatch)| {
            if index == file { Diff::of(patch).without(hunk) } else { patch.diff.to_vec() }
        };
        let workspace = base.fork()?;
        workspace.apply(&self.patch.files.iter().enumerate().flat_map(part).collect::<Vec<_>>()).await?;
        Ok(workspace)
    }
}

fn refuse_steering(file: &FilePatch) -> Result<(), Ended> {
    let (path, diff) = (&file.path, Diff::of(file));
    if paths::steers_tests(path) {
        return reject(Flaw::Tampers, format!("The patch changes {path}, which decides how tests and checks run."), "");
    }
    // Adding a helper alters no other test, except in a package's `__init__`, which runs before them all.
    let alters = diff.changes().any(|line| !line.is_added || path.ends_with("__init__.py"));
    if paths::is_fixture(path) && !diff.creates_file() && alters {
        return reject(Flaw::Tampers, format!("The patch changes {path}, which other tests share."), "");
    }
    Ok(())
}
