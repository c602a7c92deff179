//! What a file is for, by its path.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use roost_events::job::Environment;

use crate::{TOOLCHAINS, TestNames, list_definitions, list_tools, pattern};

static TESTS: LazyLock<GlobSet> = LazyLock::new(|| {
    build_glob_set(&[
        "{test,tests,spec,__tests__,__snapshots__,__mocks__,__fixtures__,testdata}/**",
        "test_*.*",
        "*_{test,tests,spec}.*",
        "*.{test,spec}.*",
        "{test,tests}.*",
        "conftest.py",
    ])
});

static FIXTURES: LazyLock<GlobSet> = LazyLock::new(|| {
    build_glob_set(&[
        "{fixtures,helpers,support,util,utils,common,data,testdata,__snapshots__,__mocks__,__fixtures__}/**",
        "{__init__,base,common,factories,fixture*,helper*,setup*,support,util,utils}.*",
    ])
});

static MANIFESTS: LazyLock<GlobSet> = LazyLock::new(|| {
    let lists = list_definitions()
        .flat_map(|definition| [definition.package_manifests, definition.lock_files, definition.installer_settings]);
    let version_files = list_tools().map(|tool| tool.version_files);
    let shared_version_files = [".tool-versions", "mise.toml", ".mise.toml"];
    let patterns = Vec::from_iter(lists.chain(version_files).flatten().copied().chain(shared_version_files));
    // Some file systems ignore case.
    compile_globs(&patterns, true)
});

static RUNNER_SETTINGS: LazyLock<GlobSet> = LazyLock::new(|| {
    let patterns = list_definitions().flat_map(|definition| definition.runner_settings).copied();
    build_glob_set(&Vec::from_iter(patterns.chain([".roost/**", "{Makefile,justfile}"])))
});

static MIGRATIONS: LazyLock<GlobSet> = LazyLock::new(|| {
    build_glob_set(&[
        "{migrations,migration,migrate,alembic,flyway,liquibase,drizzle,seeds,seeders}/**",
        "{*.sql,*.prisma,schema.rb,seeds.rb,alembic.ini,knexfile.*}",
    ])
});

fn build_glob_set(patterns: &[&str]) -> GlobSet {
    compile_globs(patterns, false)
}

/// Each pattern matches in any directory.
fn compile_globs(patterns: &[&str], ignores_case: bool) -> GlobSet {
    let build = |pattern| {
        GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).case_insensitive(ignores_case).build()
    };
    let globs = patterns.iter().map(build);
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).expect("the built-in globs are valid")
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn is_test(path: &str) -> bool {
    TESTS.is_match(path)
}

/// Test code or data that other tests are likely to share.
pub fn is_fixture(path: &str) -> bool {
    let name = file_name(path);
    is_test(path) && !is_test(name) && FIXTURES.is_match(path)
}

/// A manifest, a lock file, or an installer's settings.
pub fn is_manifest(path: &str) -> bool {
    MANIFESTS.is_match(path)
}

/// A change to such a file could make tests or checks pass without fixing anything.
pub fn steers_tests(path: &str) -> bool {
    is_manifest(path) || RUNNER_SETTINGS.is_match(path)
}

/// No test could need a change to it.
pub fn is_prose(path: &str) -> bool {
    let name = file_name(path);
    [".md", ".rst", ".adoc"].iter().any(|ending| name.ends_with(ending))
        || ["CHANGELOG", "CHANGES", "AUTHORS"].contains(&name.trim_end_matches(".txt"))
}

pub fn is_code(path: &str) -> bool {
    const OTHER_EXTENSIONS: &[&str] = &["cs", "c", "h", "cc", "cpp", "swift", "ex", "sh"];
    let mut extensions = list_definitions().flat_map(|definition| definition.source_extensions).chain(OTHER_EXTENSIONS);
    path.rsplit_once('.').is_some_and(|(_, extension)| extensions.any(|known| *known == extension))
}

/// Returns true if the path of a stack frame lies in an installed dependency or in the standard library.
pub fn is_dependency_frame(path: &str) -> bool {
    list_definitions().flat_map(|definition| definition.dependency_frame_markers).any(|marker| path.contains(marker))
}

/// Returns true if a change to `path` can change the data that the `prepare` command leaves in a database.
pub fn affects_prepare(path: &str, environment: &Environment) -> bool {
    let is_named = environment.prepare_inputs.iter().any(|input| input == path);
    // Without migrations, a schema is created from the application's models.
    let names_migrator = |text: &String| pattern!("migrat|alembic|psql|mysql|schema:load").is_match(text);
    let is_model = || {
        environment.prepare.as_ref().is_some_and(|command| !names_migrator(command))
            && !is_test(path)
            && pattern!("model|entit|schema|seed|fixture").is_match(path)
    };
    is_named || MIGRATIONS.is_match(path) || is_model()
}

pub fn is_workflow(path: &str) -> bool {
    pattern!(r"^\.(github|gitea|forgejo)/workflows/.*\.ya?ml$").is_match(path)
}

/// Returns a path for a new test of `source`, like that of the test `example`. `tag` makes it unique.
pub fn get_new_test_path(source: Option<&str>, example: Option<&str>, tag: &str) -> String {
    fn split_path(path: &str) -> (&str, &str, &str) {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        (directory, stem, extension)
    }
    let (source_directory, stem, extension) = split_path(source.or(example).unwrap_or("bug.py"));
    let (test_directory, _, test_extension) = example.map_or(("tests/", "", extension), split_path);
    let names =
        TestNames { source_directory, source_stem: stem.trim_matches('_'), test_directory, test_extension, tag };
    let language = extension.rsplit('.').next().unwrap_or_default();
    match TOOLCHAINS.iter().find(|toolchain| toolchain.get_definition().source_extensions.contains(&language)) {
        Some(toolchain) => toolchain.get_new_test_path(&names),
        None => format!("{test_directory}{}-{tag}.test.{test_extension}", names.source_stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_test_follows_the_naming_of_its_language_and_its_neighbours() {
        for (source, example, expected) in [
            ("shop/cart.py", Some("shop/tests/test_tax.py"), "shop/tests/test_cart_abc.py"),
            ("shop/__init__.py", None, "tests/test_init_abc.py"),
            ("pkg/cart/cart.go", Some("cmd/main_test.go"), "pkg/cart/cart_abc_test.go"),
            ("crates/cart/src/lib.rs", None, "crates/cart/tests/lib_abc.rs"),
            ("src/cart.ts", Some("src/tax.spec.ts"), "src/cart-abc.spec.ts"),
            ("index.js", Some("test/index.js"), "test/index-abc.test.js"),
            ("app/cart.rb", Some("spec/tax_spec.rb"), "spec/cart_abc_spec.rb"),
            ("src/Cart.php", Some("tests/TaxTest.php"), "tests/CartabcTest.php"),
            ("src/main/java/shop/Cart.java", None, "src/test/java/shop/CartabcTest.java"),
        ] {
            assert_eq!(get_new_test_path(Some(source), example, "abc"), expected);
            assert!(is_test(expected));
        }
    }
}
