//! Reads the recipe of a Makefile's target. Only explicit rules and plain variables are understood.

use std::collections::BTreeMap;

use crate::{Directory, pattern};

/// Returns the shell text that `make` runs for `arguments`. Each prerequisite becomes a `make` command of its own.
pub fn find_recipe<'a>(directory: &Directory<'a>, arguments: &[String]) -> Option<(Directory<'a>, String)> {
    let (directory, arguments) = match arguments {
        [flag, path, rest @ ..] if flag == "-C" => (directory.get_subdirectory(path), rest),
        _ => (directory.clone(), arguments),
    };
    let makefile = directory.read_text(directory.find_file(&["GNUmakefile", "makefile", "Makefile"])?);
    let makefile = makefile.replace("\\\n", " ");
    let assignments = pattern!(r"(?m)^(?:export +)?([A-Za-z0-9_]+)[ \t]*[:?]?=[ \t]*(.*)$").captures_iter(&makefile);
    let mut variables = BTreeMap::from_iter(assignments.map(|captures| captures.extract().1.into()));
    variables.insert("MAKE", "make");
    variables.extend(arguments.iter().filter_map(|argument| argument.split_once('=')));
    let expand_once = |text: &str| {
        let lookup = |captures: &regex::Captures| variables.get(&captures[1]).copied().unwrap_or_default();
        pattern!(r"\$[({]([A-Za-z0-9_]+)[)}]").replace_all(text, lookup).into_owned()
    };

    let rules = pattern!(r"(?m)^([^\s:=#][^:=#\n]*):([^=\n][^\n]*)?((?:\n+\t.*)*)");
    let mut lines = Vec::new();
    for target in arguments.iter().filter(|argument| !argument.starts_with('-') && !argument.contains('=')) {
        let has_target = |rule: &regex::Captures| rule[1].split_whitespace().any(|name| name == target);
        for rule in rules.captures_iter(&makefile).filter(has_target) {
            let prerequisites = rule.get(2).and_then(|list| list.as_str().split('#').next()).unwrap_or_default();
            let is_target = |name: &&str| !name.contains(['$', '=', '|']) && !directory.has_file(name);
            lines.extend(prerequisites.split_whitespace().filter(is_target).map(|name| format!("make {name}")));
            let recipe = rule[3].lines().map(|line| line.trim_start_matches(['\t', ' ', '@', '-', '+']));
            lines.extend(recipe.map(|line| expand_once(&expand_once(line)).replace("$$", "$")));
        }
    }
    (!lines.is_empty()).then(|| (directory, lines.join("\n")))
}
