//! Reads `.env` files and their examples. No value ever comes from this process's own environment.

use std::collections::BTreeMap;

use crate::{Declared, Directory, pattern};

const EXAMPLE_FILES: &[&str] = &[
    ".env.test.example",
    ".env.test.sample",
    ".env.ci",
    ".env.example",
    ".env.sample",
    ".env.template",
    ".env.dist",
    ".env.local.example",
    "example.env",
    "env.example",
];
const MAX_VALUE_BYTES: usize = 16 << 10;

pub fn read_env_file(directory: &Directory, name: &str) -> BTreeMap<String, String> {
    // dotenvy would replace `$NAME` from this process's environment, which holds secrets.
    const MASKED_DOLLAR: &str = "\u{e000}";
    let text = directory.read_text(name).replace('$', MASKED_DOLLAR);
    let mut env_vars = BTreeMap::new();
    for (name, value) in dotenvy::from_read_iter(text.as_bytes()).flatten() {
        let value = expand_variables(&value.replace(MASKED_DOLLAR, "$"), &env_vars);
        env_vars.insert(name, value);
    }
    env_vars
}

pub fn find_example_file<'a>(directory: &Directory<'a>) -> Option<(Directory<'a>, &'static str)> {
    directory.list_ancestors().find_map(|ancestor| ancestor.find_file(EXAMPLE_FILES).map(|name| (ancestor, name)))
}

/// Returns nothing if `setup_command` copies the example, because the application then reads the copy.
pub fn read_example_env(directory: &Directory, setup_command: &str) -> BTreeMap<String, Declared> {
    let Some((owner, file)) = find_example_file(directory).filter(|(_, file)| !setup_command.contains(file)) else {
        return BTreeMap::new();
    };
    read_env_file(&owner, file).into_iter().map(|(name, value)| (name, owner.declare_value(value, file))).collect()
}

/// Replaces `$NAME`, `${NAME}` and `${NAME:-default}` as Compose and GitLab do. An unknown name gives empty text.
pub fn expand_variables(text: &str, env_vars: &BTreeMap<String, String>) -> String {
    let reference =
        pattern!(r"\$(?:\$|([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)(?::?-([^}]*)|:?\?[^}]*)?\})");
    let mut remaining_bytes = MAX_VALUE_BYTES;
    let lookup = |captures: &regex::Captures| {
        let Some(name) = captures.get(1).or(captures.get(2)) else { return "$".to_owned() };
        let value = env_vars.get(name.as_str()).filter(|value| !value.is_empty() && value.len() <= remaining_bytes);
        remaining_bytes -= value.map_or(0, String::len);
        value.map_or(captures.get(3).map_or("", |default| default.as_str()), String::as_str).to_owned()
    };
    reference.replace_all(text, lookup).into_owned()
}

/// Returns false for a name that the sandbox owns, and for anything that a process's environment cannot contain.
pub fn is_settable(name: &str, value: &str) -> bool {
    pattern!(r"^[A-Za-z_][A-Za-z0-9_]*$").is_match(name)
        && !pattern!(r"^(PATH|HOME|ROOST_.*)$").is_match(name)
        && !value.contains('\0')
        && value.len() <= MAX_VALUE_BYTES
}

/// Returns false for a development setting that would override the one that the tests or their runner choose.
pub fn is_usable_in_tests(directory: &Directory, name: &str, value: &str) -> bool {
    let is_mode =
        pattern!(r"^((NODE|APP|RAILS|RACK|MIX)_ENV|DJANGO_SETTINGS_MODULE|PYTHON.*|BUNDLE_.*|GEM_.*)$").is_match(name);
    let test_settings =
        [".env.test", ".env.testing", "phpunit.xml", "phpunit.xml.dist"].map(|file| directory.read_text(file));
    let is_set_for_tests =
        test_settings.iter().any(|text| text.contains(&format!("{name}=")) || text.contains(&format!("\"{name}\"")));
    is_settable(name, value) && !value.is_empty() && !is_mode && !is_set_for_tests
}
