//! Determines the files on which the results of `setup` and `prepare` depend.

use std::collections::BTreeSet;

use roost_events::job::{Checkout, Environment};
use sha2::{Digest, Sha256};

use crate::commands::{Expansion, Invocation};
use crate::{CommandKind, Directory, TOOLCHAINS, paths, pattern};

/// A pattern in a manifest or a set-up command, and the hosts that set-up may then reach. A repository cannot add a host.
const DOWNLOAD_HOSTS: &[(&str, &[&str])] = &[
    (
        r#"(git[+@=: "']+(https://|ssh://)?(git@)?|url = "?(https://|git@)|remote: https://|codeload\.|api\.)github\.com|"github:|github: ["']|github\.com/\S+(\.git|\.zip|\.tar\.gz|\.whl)\b|distributionUrl=\S+gradle"#,
        &[
            "github.com",
            "codeload.github.com",
            "api.github.com",
            "objects.githubusercontent.com",
            "release-assets.githubusercontent.com",
        ],
    ),
    (r#"gitlab\.com\S+\.git\b|git\+\S+gitlab\.com|"gitlab:"#, &["gitlab.com"]),
    (r#"bitbucket\.org\S+\.git\b|git\+\S+bitbucket\.org|"bitbucket:"#, &["bitbucket.org"]),
    (r"codeberg\.org\S+\.git\b|git\+\S+codeberg\.org", &["codeberg.org"]),
    (r"download\.pytorch\.org", &["download.pytorch.org"]),
    (r"cdn\.sheetjs\.com", &["cdn.sheetjs.com"]),
    (r"npm\.jsr\.io", &["npm.jsr.io"]),
    (r"repo\.spring\.io", &["repo.spring.io"]),
];

pub fn hash_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(
        &parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize()[..16],
    )
}

fn hash_files<'a>(root: &Directory<'a>, paths: impl Iterator<Item = &'a str>) -> String {
    hash_parts(paths.flat_map(|path| [path, root.files.get_blob_id(path).unwrap_or_default()]))
}

fn list_setup_steps(checkout: &Checkout) -> impl Iterator<Item = (&str, &str)> {
    let own_steps =
        checkout.packages.iter().filter_map(|package| Some((package.path.as_str(), package.setup.as_deref()?)));
    checkout.setup.as_deref().map(|setup| ("", setup)).into_iter().chain(own_steps)
}

/// Returns the manifests and lock files in the root directory and in each package's directory.
fn list_manifests<'a>(root: &Directory<'a>, checkout: &Checkout) -> Vec<&'a str> {
    let directories = BTreeSet::from_iter(checkout.packages.iter().map(|package| package.path.as_str()).chain([""]));
    let is_in_package = |path: &str| {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        directories
            .contains(parent.trim_end_matches("gradle/wrapper").trim_end_matches("requirements").trim_end_matches('/'))
    };
    root.list_files().filter(|path| is_in_package(path) && paths::is_manifest(path)).collect()
}

/// Returns a hash of all that set-up's result depends on, or `None` if it may also depend on the source. Reusing a build
/// of other source would test the wrong code.
pub fn hash_setup_inputs(root: &Directory, checkout: &Checkout) -> Option<String> {
    let mut named_files = BTreeSet::new();
    let package_manifests = Vec::from_iter(
        root.list_files().filter(|path| path.ends_with("package.json") || path.ends_with("pyproject.toml")),
    );
    for (path, command) in list_setup_steps(checkout) {
        let directory = root.get_subdirectory(path);
        let expansion = Expansion::from_script(&directory, command);
        let lines = String::from_iter(expansion.invocations.iter().map(|invocation| invocation.words.join(" ") + "\n"));
        let is_built = |manifest: &&&str| {
            let (name, text) = (paths::file_name(manifest), root.read_text(manifest));
            TOOLCHAINS.iter().any(|toolchain| toolchain.builds_on_install(name, text, &lines.replace('\n', " ; ")))
        };
        let only_installs = expansion.invocations.iter().all(|invocation| is_installation(&directory, invocation));
        if !only_installs || package_manifests.iter().chain(&["setup.py"]).filter(is_built).count() > 0 {
            return None;
        }
        named_files.extend(expansion.named_files);
    }
    let is_compiled =
        |path: &str| [".c", ".h", ".cc", ".cpp", ".pyx"].iter().any(|extension| path.ends_with(extension));
    let inputs =
        root.list_files().filter(|path| paths::is_manifest(path) || is_compiled(path) || named_files.contains(*path));
    // An editable install knows only the top-level modules that it saw.
    let modules = root.list_files().filter(|path| path.ends_with("/__init__.py") && path.matches('/').count() <= 2);
    Some(hash_parts([hash_files(root, inputs), hash_parts(modules)].iter().map(String::as_str)))
}

fn is_installation(directory: &Directory, invocation: &Invocation) -> bool {
    let program = invocation.words.first().map_or("", |program| paths::file_name(program));
    let arguments = invocation.words.get(1..).unwrap_or_default();
    match invocation.kind {
        CommandKind::Install | CommandKind::InstallExtra | CommandKind::InstallTool | CommandKind::Generate => true,
        CommandKind::Ignored => !pattern!(r"^(source|\.|git|mvnw?|gradlew?)$").is_match(program),
        CommandKind::FileOperation if ["mkdir", "find", "xargs"].contains(&program) => true,
        CommandKind::FileOperation => {
            let copies_tree = |path: &String| {
                (path.contains('*') && program != "sed") || (!path.is_empty() && directory.has_directory(path))
            };
            !arguments.iter().any(copies_tree) && !arguments.last().is_some_and(|target| directory.has_file(target))
        }
        _ => false,
    }
}

/// Sets `prepare_inputs` and `prepare_key`.
pub fn add_prepare_inputs(directory: &Directory, environment: &mut Environment) {
    if environment.prepare.is_none() && environment.services.is_empty() {
        return;
    }
    let (root, command) = (directory.files.get_directory(""), environment.prepare.as_deref().unwrap_or_default());
    let mut inputs = Expansion::from_script(directory, command).named_files;
    inputs.extend(environment.services.iter().flat_map(|service| service.init_scripts.clone()));
    environment.prepare_inputs = inputs.into_iter().collect();
    environment.prepare_key =
        hash_files(&root, root.list_files().filter(|path| paths::affects_prepare(path, environment)));
}

pub fn find_download_hosts(root: &Directory, checkout: &Checkout) -> Vec<String> {
    let mut texts = Vec::from_iter(list_setup_steps(checkout).map(|(_, command)| command));
    if !texts.is_empty() {
        texts.extend(list_manifests(root, checkout).into_iter().map(|path| root.read_text(path)));
    }
    texts.extend(Some(root.read_text(".gitmodules")).filter(|text| !text.is_empty()));
    let is_named = |pattern: &str| {
        let pattern = regex::bytes::RegexBuilder::new(pattern).unicode(false).build().expect("a valid host pattern");
        texts.iter().any(|text| pattern.is_match(text.as_bytes()))
    };
    let named = DOWNLOAD_HOSTS.iter().filter(|(pattern, _)| !texts.is_empty() && is_named(pattern));
    named.flat_map(|(_, hosts)| hosts.iter().map(|host| (*host).to_owned())).collect()
}

/// Returns true if a manifest or a set-up command takes a version from git's tags.
pub fn uses_git_version(root: &Directory, checkout: &Checkout) -> bool {
    let marker = pattern!(
        r#"setuptools.scm|use_scm_version|hatch-vcs|versioneer|versioningit|dynamic.versioning|git.versioning|source = "scm"|pbr=True|git.{1,4}describe"#
    );
    let manifests = list_manifests(root, checkout).into_iter().filter(|path| !path.contains("lock"));
    let texts = Vec::from_iter(
        manifests.map(|path| root.read_text(path)).chain(list_setup_steps(checkout).map(|(_, command)| command)),
    );
    texts.iter().any(|text| marker.is_match(text))
}
