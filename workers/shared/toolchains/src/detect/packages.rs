//! Finds the packages of a repository, and the dependencies between them.

use std::collections::BTreeSet;

use roost_events::job::Package;

use super::ci::{self, Job};
use crate::commands::Expansion;
use crate::{CommandKind, Directory, TOOLCHAINS, list_definitions, paths, pattern};

const MAX_PACKAGE_DEPTH: usize = 3;

/// Returns the directories in which CI runs tests, and without CI those that have tests by convention.
pub fn find_package_paths(root: &Directory, jobs: &[Job]) -> BTreeSet<String> {
    let mut paths = ci::list_test_directories(jobs);
    paths.retain(|path| !is_auxiliary(&format!("{path}/")) && root.has_directory(path));
    if paths.is_empty() {
        paths = find_conventional_paths(root);
    }
    let paths = BTreeSet::from_iter(paths.iter().flat_map(|path| expand_workspace(&root.get_subdirectory(path))));
    if paths.is_empty() { [String::new()].into() } else { paths }
}

fn is_auxiliary(path: &str) -> bool {
    pattern!(r"(^|/)(\.[^/]+|examples?|docs?|fixtures|vendor|third_party|node_modules|fuzz|bench(es|marks?)?|android|ios|e2e)/")
        .is_match(path)
}

fn has_tests(directory: &Directory) -> bool {
    TOOLCHAINS.iter().any(|toolchain| toolchain.detect_test_command(directory).is_some())
}

fn find_conventional_paths(root: &Directory) -> BTreeSet<String> {
    let manifests = Vec::from_iter(list_definitions().flat_map(|definition| definition.package_manifests).copied());
    let lock_files = Vec::from_iter(list_definitions().flat_map(|definition| definition.lock_files).copied());
    let is_root_project = root.find_file(&manifests).or(root.find_file(&lock_files)).is_some();
    let mut paths = BTreeSet::from_iter(is_root_project.then(String::new));
    for (path, name) in root.list_files().filter_map(|path| path.rsplit_once('/')) {
        let is_project = lock_files.contains(&name) || (manifests.contains(&name) && !is_root_project);
        let file = format!("{path}/{name}");
        if is_project && path.split('/').count() <= MAX_PACKAGE_DEPTH && !is_auxiliary(&file) && !paths::is_test(&file)
        {
            paths.insert(path.into());
        }
    }
    paths.retain(|path| {
        let directory = root.get_subdirectory(path);
        has_tests(&directory) || expand_workspace(&directory) != [path.clone()]
    });
    paths
}

/// Replaces a workspace whose test script only runs those of its members by the members that have tests.
fn expand_workspace(directory: &Directory) -> Vec<String> {
    let mut members =
        Vec::from_iter(TOOLCHAINS.iter().flat_map(|toolchain| toolchain.find_workspace_members(directory)));
    members.retain(|path| {
        let manifest = format!("{path}/manifest");
        !is_auxiliary(&manifest) && !paths::is_test(&manifest) && has_tests(&directory.files.get_directory(path))
    });
    let own_test = TOOLCHAINS.iter().find_map(|toolchain| toolchain.detect_test_command(directory));
    let runs_own_tests =
        own_test.is_some_and(|test| Expansion::from_script(directory, &test.value).has_kind(CommandKind::Test));
    if members.is_empty() || runs_own_tests { vec![directory.path.clone()] } else { members }
}

/// A package depends on another if its manifest names it. A false match costs only time.
pub fn add_dependencies(root: &Directory, packages: &mut [Package]) {
    if packages.len() < 2 {
        return;
    }
    let read_manifests = |package: &Package| {
        let directory = root.get_subdirectory(&package.path);
        let names = list_definitions().flat_map(|definition| definition.package_manifests);
        (package.path.clone(), String::from_iter(names.map(|name| directory.read_text(name))))
    };
    let manifests = Vec::from_iter(packages.iter().map(read_manifests));
    let own_name = pattern!(r#"(?m)(?:"name"\s*:\s*"|^name\s*=\s*["']|^module\s+)([^"'\s]+)"#);
    let names = Vec::from_iter(
        manifests.iter().filter_map(|(path, text)| Some((path, own_name.captures(text)?.extract::<1>().1[0]))),
    );
    let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
    for (package, (_, manifest)) in packages.iter_mut().zip(&manifests) {
        let has_name = |name: &str| {
            manifest.match_indices(name).any(|(index, _)| {
                !manifest[..index].ends_with(is_word_character)
                    && !manifest[index + name.len()..].starts_with(is_word_character)
            })
        };
        let dependencies = names.iter().filter(|(path, name)| **path != package.path && has_name(name));
        package.depends_on.extend(Vec::from_iter(dependencies.map(|(path, _)| (*path).clone())));
    }
}
