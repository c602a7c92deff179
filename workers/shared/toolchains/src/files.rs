//! Synchronous access to the files of one commit, for detection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

const MAX_CONFIGURATION_BYTES: usize = 1 << 20;

/// The paths of a commit, and the contents that have been loaded so far.
///
/// Reading a file that is not loaded gives empty text and records the path. [`Self::run_detection`] loads those in
/// one batch and runs detection again.
#[derive(Default)]
pub struct RepositoryFiles {
    /// The git object id of each file.
    blob_ids: BTreeMap<String, String>,
    contents: BTreeMap<String, String>,
    missing_paths: Mutex<BTreeSet<String>>,
}

impl RepositoryFiles {
    pub fn new(blob_ids: BTreeMap<String, String>) -> Self {
        Self { blob_ids, ..Self::default() }
    }

    /// A file that is not text is loaded as empty.
    pub(crate) fn load_file(&mut self, path: String, content: &[u8]) {
        self.contents.insert(path, roost_config::decode_text(content).unwrap_or_default());
    }

    /// Returns the paths that were read and are not loaded, and forgets them.
    pub(crate) fn take_missing_paths(&mut self) -> Vec<String> {
        self.missing_paths.get_mut().map(std::mem::take).unwrap_or_default().into_iter().collect()
    }

    /// Calls `detect` until it has read only loaded files. `read_files` returns the content of each path that it is given.
    pub async fn run_detection<T, E, C: AsRef<[u8]>, F: Future<Output = Result<Vec<C>, E>>>(
        &mut self,
        read_files: impl Fn(Vec<String>) -> F,
        detect: impl Fn(&Self) -> T,
    ) -> Result<T, E> {
        loop {
            let (result, paths) = (detect(self), self.take_missing_paths());
            if paths.is_empty() {
                return Ok(result);
            }
            let mut contents = read_files(paths.clone()).await?.into_iter();
            for path in paths {
                self.load_file(path, contents.next().as_ref().map_or(&[], AsRef::as_ref));
            }
        }
    }

    pub fn get_directory(&self, path: &str) -> Directory<'_> {
        Directory { files: self, path: path.into() }
    }

    pub(crate) fn get_blob_id(&self, path: &str) -> Option<&str> {
        self.blob_ids.get(path).map(String::as_str)
    }
}

/// A value, and the file or rule that gave it.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared<T = String> {
    pub value: T,
    pub origin: String,
}

impl<T> Declared<T> {
    pub fn new(value: impl Into<T>, origin: impl Into<String>) -> Self {
        Self { value: value.into(), origin: origin.into() }
    }
}

/// One directory of the repository. Each `name` parameter is a path relative to it.
#[derive(Clone)]
pub struct Directory<'a> {
    pub files: &'a RepositoryFiles,
    /// Empty for the root directory.
    pub path: String,
}

impl<'a> Directory<'a> {
    /// Returns the repository path of `name`, with `.` and `..` resolved.
    pub fn resolve_path(&self, name: &str) -> String {
        let (start, name) =
            name.strip_prefix(crate::WORK_DIRECTORY).map_or((self.path.as_str(), name), |rest| ("", rest));
        let mut components = Vec::new();
        for component in start.split('/').chain(name.split('/')) {
            match component {
                "" | "." => {}
                ".." => drop(components.pop()),
                _ => components.push(component),
            }
        }
        components.join("/")
    }

    pub fn get_subdirectory(&self, name: &str) -> Self {
        self.files.get_directory(&self.resolve_path(name))
    }

    /// Returns this directory first, and the root directory last.
    pub fn list_ancestors(&self) -> impl Iterator<Item = Self> + use<'a> {
        let get_parent = |directory: &Self| (!directory.path.is_empty()).then(|| directory.get_subdirectory(".."));
        std::iter::successors(Some(self.clone()), get_parent)
    }

    /// Returns the paths of all files below this directory, relative to it.
    pub fn list_files(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = if self.path.is_empty() { String::new() } else { format!("{}/", self.path) };
        let paths = self.files.blob_ids.range(prefix.clone()..);
        paths.map_while(move |(path, _)| path.strip_prefix(&prefix))
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.files.blob_ids.contains_key(&self.resolve_path(name))
    }

    pub fn has_directory(&self, name: &str) -> bool {
        self.get_subdirectory(name).list_files().next().is_some()
    }

    /// Returns the first of `names` that is a file.
    pub fn find_file<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.has_file(name))
    }

    /// Returns empty text if there is no such file.
    pub fn read_text(&self, name: &str) -> &'a str {
        let path = self.resolve_path(name);
        let content = self.files.contents.get(&path);
        if content.is_none()
            && self.files.blob_ids.contains_key(&path)
            && let Ok(mut missing_paths) = self.files.missing_paths.lock()
        {
            missing_paths.insert(path);
        }
        content.map_or("", String::as_str)
    }

    /// Returns `Null` if the file is missing or invalid. Comments and trailing commas are accepted.
    pub fn read_json(&self, name: &str) -> Value {
        jsonc_parser::parse_to_serde_value(self.read_text(name), &Default::default()).unwrap_or_default()
    }

    /// Returns `Null` if the file is missing or invalid.
    pub fn read_toml(&self, name: &str) -> Value {
        toml::from_str(self.read_text(name)).unwrap_or_default()
    }

    /// Resolves anchors and merge keys. A tagged node becomes an object whose only key is the tag.
    pub fn read_yaml(&self, name: &str) -> Result<Value> {
        let text = self.read_text(name);
        ensure!(text.len() <= MAX_CONFIGURATION_BYTES, "it is larger than {} MB", MAX_CONFIGURATION_BYTES >> 20);
        let parse = || {
            let mut document: serde_yaml_ng::Value = serde_yaml_ng::from_str(text)?;
            document.apply_merge()?;
            anyhow::Ok(serde_json::to_value(document)?)
        };
        match parse() {
            Ok(document) => Ok(document),
            Err(error) => bail!("it is not valid YAML ({error})"),
        }
    }

    /// Returns `value` with the file `name` as its origin.
    pub fn declare_value(&self, value: impl Into<String>, name: &str) -> Declared {
        Declared::new(value, self.resolve_path(name))
    }

    /// Returns shell text that runs `command` in `target`, when the working directory is this one.
    pub fn wrap_command(&self, target: &str, command: &str) -> String {
        let split = |path: &'_ str| Vec::from_iter(path.split('/').filter(|part| !part.is_empty()).map(String::from));
        let (from, to) = (split(&self.path), split(target));
        let shared_count = from.iter().zip(&to).take_while(|(ours, theirs)| ours == theirs).count();
        let relative_path =
            [vec!["..".into(); from.len() - shared_count], to[shared_count..].to_vec()].concat().join("/");
        match relative_path.as_str() {
            "" => command.into(),
            path if path.starts_with("..") => format!("(cd {} && {command})", crate::shell::quote_word(path)),
            path => format!("(cd ./{} && {command})", crate::shell::quote_word(path)),
        }
    }
}

/// Returns a string, number or boolean as text.
pub fn format_scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Returns the elements of an array, nothing for `Null`, and any other value by itself.
pub fn list_elements(value: &Value) -> &[Value] {
    match value {
        Value::Array(elements) => elements,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

/// Returns the entries of an object, and nothing for any other value.
pub fn list_entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
