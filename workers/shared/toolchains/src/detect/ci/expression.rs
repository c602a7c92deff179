//! Evaluates GitHub Actions expressions over the contexts that a workflow file defines by itself.

use std::iter::Peekable;

use serde_json::Value;

use super::job::SECRET_MARKER;
use crate::files::format_scalar;
use crate::pattern;

const MAX_TOKENS: usize = 200;
const MAX_SUBSTITUTED_BYTES: usize = 128 << 10;

/// Replaces each `${{ ... }}` in `text`. A value that only a run would know becomes empty text.
pub fn substitute_expressions(text: &str, contexts: &Value) -> String {
    let mut remaining_bytes = MAX_SUBSTITUTED_BYTES;
    let replace = |captures: &regex::Captures| {
        let value = evaluate_expression(&captures[1], contexts).as_ref().and_then(format_scalar);
        let value = value.filter(|value| value.len() <= remaining_bytes).unwrap_or_default();
        remaining_bytes -= value.len();
        value
    };
    pattern!(r"(?s)\$\{\{(.*?)\}\}").replace_all(text, replace).into_owned()
}

/// Returns false only if the `if` condition is false whatever a run's values are.
pub fn may_be_true(condition: &Value, contexts: &Value) -> bool {
    let Some(text) = format_scalar(condition) else { return true };
    let text = text.trim().trim_start_matches("${{").trim_end_matches("}}");
    evaluate_expression(text, contexts).is_none_or(|value| is_truthy(&value))
}

/// Returns `None` if the value is not known before a run.
fn evaluate_expression(text: &str, contexts: &Value) -> Option<Value> {
    let token = pattern!(r"'(?:[^']|'')*'|[A-Za-z0-9_.-]+(?:\['?[A-Za-z0-9_-]+'?\])*|&&|\|\||[=!<>]=|[^ \t\r\n]");
    let tokens = Vec::from_iter(token.find_iter(text).map(|token| token.as_str()).take(MAX_TOKENS + 1));
    (tokens.len() <= MAX_TOKENS).then_some(())?;
    Evaluator { tokens: tokens.into_iter().peekable(), contexts }.evaluate_or()
}

fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == "" || *value == 0)
}

fn format_lowercase(value: &Value) -> String {
    format_scalar(value)
        .unwrap_or_else(|| if value.is_null() { String::new() } else { value.to_string() })
        .to_lowercase()
}

struct Evaluator<'a> {
    tokens: Peekable<std::vec::IntoIter<&'a str>>,
    contexts: &'a Value,
}

impl Evaluator<'_> {
    fn evaluate_or(&mut self) -> Option<Value> {
        let mut left = self.evaluate_and();
        while self.tokens.next_if_eq(&"||").is_some() {
            let right = self.evaluate_and();
            left = match left {
                // A secret is empty in a pull request from a fork, so its default is a value that works.
                Some(value) if is_truthy(&value) && value != SECRET_MARKER => Some(value),
                Some(_) => right,
                None => right.filter(is_truthy),
            };
        }
        left
    }

    fn evaluate_and(&mut self) -> Option<Value> {
        let mut left = self.evaluate_comparison();
        while self.tokens.next_if_eq(&"&&").is_some() {
            let right = self.evaluate_comparison();
            left = match left {
                Some(value) if is_truthy(&value) => right,
                Some(value) => Some(value),
                None => right.filter(|value| !is_truthy(value)),
            };
        }
        left
    }

    fn evaluate_comparison(&mut self) -> Option<Value> {
        let left = self.evaluate_operand();
        let Some(operator) = self.tokens.next_if(|token| ["==", "!=", "<", ">", "<=", ">="].contains(token)) else {
            return left;
        };
        let right = self.evaluate_operand();
        let is_equal = format_lowercase(&left?) == format_lowercase(&right?);
        ["==", "!="].contains(&operator).then_some((is_equal == (operator == "==")).into())
    }

    fn evaluate_operand(&mut self) -> Option<Value> {
        match self.tokens.next()? {
            "!" => Some((!is_truthy(&self.evaluate_operand()?)).into()),
            "(" => {
                let value = self.evaluate_or();
                self.tokens.next_if_eq(&")").and(value)
            }
            literal if literal.starts_with('\'') => Some(literal.get(1..literal.len() - 1)?.replace("''", "'").into()),
            name if self.tokens.next_if_eq(&"(").is_some() => self.evaluate_call(name),
            name => serde_json::from_str(name).ok().or_else(|| self.look_up(name)),
        }
    }

    fn evaluate_call(&mut self, name: &str) -> Option<Value> {
        let mut arguments = Vec::new();
        while self.tokens.peek().is_some() && self.tokens.next_if_eq(&")").is_none() {
            arguments.push(self.evaluate_or().as_ref().map(format_lowercase));
            self.tokens.next_if_eq(&",");
        }
        let result = match (name.to_lowercase().as_str(), &arguments[..]) {
            ("always" | "success", _) => true,
            ("failure" | "cancelled", _) => false,
            ("contains", [Some(text), Some(part)]) => text.contains(part),
            ("startswith", [Some(text), Some(part)]) => text.starts_with(part),
            ("endswith", [Some(text), Some(part)]) => text.ends_with(part),
            _ => return None,
        };
        Some(result.into())
    }

    fn look_up(&self, path: &str) -> Option<Value> {
        let keys = Vec::from_iter(path.split(['.', '[', ']', '\'']).filter(|key| !key.is_empty()));
        match keys[..] {
            ["secrets", ..] | ["github", "token"] => Some(SECRET_MARKER.into()),
            ["job", "services", _, "ports", port] => Some(port.into()),
            ["matrix" | "env" | "inputs" | "vars", ..] => {
                Some(keys.iter().fold(self.contexts, |value, key| &value[*key]).clone())
            }
            ["runner", "os"] => Some("Linux".into()),
            ["runner", "temp"] => Some("/tmp".into()),
            ["github", "workspace"] => Some(crate::WORK_DIRECTORY.into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_is_false_only_if_the_known_values_decide_it() {
        let contexts = json!({ "matrix": { "db": "sqlite", "os": "ubuntu-latest" } });
        for (condition, expected) in [
            ("matrix.db == 'mysql'", false),
            ("${{ matrix.db != 'mysql' && runner.os == 'linux' }}", true),
            ("github.ref == 'refs/heads/main'", true),
            ("github.ref == 'x' && matrix.missing", false),
            ("!(startsWith(matrix.os, 'ubuntu') || failure())", false),
            ("((((", true),
        ] {
            assert_eq!(may_be_true(&condition.into(), &contexts), expected, "{condition}");
        }
    }

    #[test]
    fn a_secret_gives_only_its_default() {
        let substitute = |text| substitute_expressions(text, &json!({ "secrets": { "KEY": "value" } }));
        assert_eq!(substitute("${{ secrets.KEY }} ${{ secrets['KEY'] || 'test' }}"), format!("{SECRET_MARKER} test"));
    }
}
