//! Reading and editing a workspace. It is all done inside the sandbox, where no path or link can lead anywhere else.

use roost_events::job::Halt;
use roost_sandbox::{Run, Workspace};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_FILE_BYTES: usize = 2 << 20;

/// The inner error is the model's to mend.
pub type Attempted<T> = Result<Result<T, String>, Halt>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub path: String,
    /// Text that is in the file exactly once.
    pub find: String,
    pub replace: String,
}

/// No argument of a program can hold a NUL, or be very long.
pub fn argument(text: &str) -> Result<&str, String> {
    if text.contains('\0') || text.len() > 4096 { Err("that is no usable path or pattern".into()) } else { Ok(text) }
}

pub async fn read(workspace: &Workspace, path: &str) -> Attempted<String> {
    let Ok(path) = argument(path) else { return Ok(Err("there is no such file".into())) };
    let script = r#"test -f "$1" && head -c 4000000 -- "$1""#;
    let ran = workspace.run(Run { arguments: &[path], keep_bytes: MAX_FILE_BYTES, ..Run::script(script) }).await?;
    if !ran.succeeded {
        return Ok(Err(format!("there is no file {path}")));
    }
    let text = ran.stdout.whole().and_then(|bytes| String::from_utf8(bytes).ok());
    Ok(text.ok_or(format!("{path} is too large, or is not UTF-8 text")))
}

pub async fn write(workspace: &Workspace, path: &str, content: &str) -> Attempted<()> {
    if argument(path).is_err() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
        return Ok(Err("give a path inside the repository, from its top".into()));
    }
    let ran = workspace.write(path, content.as_bytes()).await?;
    Ok(if ran.succeeded { Ok(()) } else { Err(ran.output()) })
}

/// All of the edits, or none.
pub async fn edit(workspace: &Workspace, edits: &[Edit]) -> Attempted<()> {
    let mut edited = std::collections::BTreeMap::new();
    for edit in edits {
        let before = match edited.remove(&edit.path) {
            Some(text) => Ok(text),
            None => read(workspace, &edit.path).await?,
        };
        match before.and_then(|text| edit.apply_to(&text)) {
            Ok(after) => edited.insert(&edit.path, after),
            Err(problem) => return Ok(Err(problem)),
        };
    }
    for (path, text) in edited {
        if let Err(problem) = write(workspace, path, &text).await? {
            return Ok(Err(problem));
        }
    }
    Ok(Ok(()))
}

/// Models write `\n` whatever the file has.
pub fn with_line_ends_of(file: &str, text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', if file.contains("\r\n") { "\r\n" } else { "\n" })
}

impl Edit {
    fn apply_to(&self, text: &str) -> Result<String, String> {
        let [find, replace] = [&self.find, &self.replace].map(|part| with_line_ends_of(text, part));
        match text.matches(&find).count() {
            _ if find == replace => Err("`find` and `replace` are the same, so nothing would change".into()),
            1 => Ok(text.replacen(&find, &replace, 1)),
            0 => Err(format!("the text of `find` is not in {}: copy it exactly", self.path)),
            count => {
                Err(format!("the text of `find` is in {} {count} times: give more of the lines around it", self.path))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(find: &str, replace: &str, text: &str) -> Result<String, String> {
        Edit { path: "a.py".into(), find: find.into(), replace: replace.into() }.apply_to(text)
    }

    #[test]
    fn an_edit_keeps_the_line_ends_of_its_file() {
        assert_eq!(apply("a\nb", "a\nx\nb", "a\r\nb\r\n").unwrap(), "a\r\nx\r\nb\r\n");
    }

    #[test]
    fn an_edit_must_match_exactly_once() {
        assert!(apply("x", "y", "x x").unwrap_err().contains("2 times"));
        assert!(apply("z", "y", "x x").unwrap_err().contains("is not in a.py"));
        assert!(apply("", "y", "x x").is_err());
    }
}
