//! Splits shell text into statements. Nothing is expanded or run.

use anyhow::{Result, ensure};
use brush_parser::ast::{AndOr, Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList, Pipeline};
use brush_parser::ast::{CompoundListItem, SeparatorOperator};
use brush_parser::{Parser, ParserOptions, unquote_str};

use crate::pattern;

const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// The parser is recursive and backtracks, so deep nesting must be refused before it runs.
const MAX_NESTING_DEPTH: i32 = 10;

/// The text between two of `;`, `&&` and a line break, outside any compound command.
#[derive(Clone, Debug)]
pub struct Statement {
    pub text: String,
    /// The unquoted words of each simple command in it, without assignments and redirections.
    pub commands: Vec<Vec<String>>,
    /// True unless it is a compound command, a pipeline or a list with `||`.
    pub is_simple: bool,
    pub is_background: bool,
}

pub fn parse_script(script: &str) -> Result<Vec<Statement>> {
    ensure!(script.len() <= MAX_SCRIPT_BYTES, "it is longer than {} KB", MAX_SCRIPT_BYTES >> 10);
    // A bracket in quotes or in a comment closes nothing, but a substitution in double quotes does nest.
    let unquoted = pattern!(r#"\\.|'[^']*'|"[^"]*"|#.*"#).replace_all(script, " ");
    ensure!(
        measure_nesting(script).max(measure_nesting(&unquoted)) <= MAX_NESTING_DEPTH,
        "it is nested more than {MAX_NESTING_DEPTH} levels deep"
    );
    let program = Parser::new(script.as_bytes(), &ParserOptions::default()).parse_program()?;
    let mut statements = Vec::new();
    for CompoundListItem(list, separator) in program.complete_commands.iter().flat_map(|list| &list.0) {
        let is_background = matches!(separator, SeparatorOperator::Async);
        let pipelines = Vec::from_iter(list_pipelines(&list.first, &list.additional));
        let create_statement = |text: String, pipelines: &[&Pipeline]| {
            let mut commands = Vec::new();
            pipelines.iter().for_each(|pipeline| collect_commands(pipeline, &mut commands));
            let is_simple = matches!(pipelines, [only] if matches!(only.seq[..], [Command::Simple(_)]));
            Statement { text: text.trim().into(), commands, is_simple, is_background }
        };
        if list.additional.iter().any(|next| matches!(next, AndOr::Or(_))) {
            statements.push(create_statement(list.to_string(), &pipelines));
        } else {
            statements.extend(pipelines.iter().map(|pipeline| create_statement(pipeline.to_string(), &[pipeline])));
        }
    }
    Ok(statements)
}

fn measure_nesting(script: &str) -> i32 {
    let tokens = pattern!(r"[(){}]|(?-u:\b)(if|fi|do|done|case|esac)(?-u:\b)").find_iter(script);
    let depths = tokens.scan(0, |depth: &mut i32, token| {
        *depth = (*depth + if matches!(token.as_str(), "(" | "{" | "if" | "do" | "case") { 1 } else { -1 }).max(0);
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn list_pipelines<'a>(first: &'a Pipeline, additional: &'a [AndOr]) -> impl Iterator<Item = &'a Pipeline> {
    [first].into_iter().chain(additional.iter().map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline))
}

fn collect_commands(pipeline: &Pipeline, commands: &mut Vec<Vec<String>>) {
    for command in &pipeline.seq {
        match command {
            Command::Simple(simple) => {
                let arguments = simple.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| match item {
                    CommandPrefixOrSuffixItem::Word(word) | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                        Some(word)
                    }
                    _ => None,
                });
                let words = simple.word_or_name.iter().chain(arguments).map(|word| unquote_str(&word.value));
                commands.extend(simple.word_or_name.is_some().then(|| words.collect()));
            }
            Command::Compound(compound, _) => {
                let items = list_bodies(compound).into_iter().flat_map(|body| &body.0);
                let pipelines = items.flat_map(|item| list_pipelines(&item.0.first, &item.0.additional));
                pipelines.for_each(|pipeline| collect_commands(pipeline, commands));
            }
            Command::Function(_) => {}
        }
    }
}

/// Conditions are left out: they probe, and do not show what a script is for.
fn list_bodies(compound: &CompoundCommand) -> Vec<&CompoundList> {
    match compound {
        CompoundCommand::Subshell(subshell) => vec![&subshell.list],
        CompoundCommand::BraceGroup(group) => vec![&group.list],
        CompoundCommand::ForClause(clause) => vec![&clause.body.list],
        CompoundCommand::IfClause(clause) => {
            [&clause.then].into_iter().chain(clause.elses.iter().flatten().map(|branch| &branch.body)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn quote_word(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

pub fn join_words(words: &[String]) -> String {
    let is_plain = |word: &str| pattern!(r"^[A-Za-z0-9_./=:,@+-]+$").is_match(word);
    Vec::from_iter(words.iter().map(|word| if is_plain(word) { word.clone() } else { quote_word(word) })).join(" ")
}

/// CI runs its steps in bash, and a policy's commands run in `sh`. The result can be joined with `&&`.
pub fn make_portable(text: &str) -> String {
    match pattern!(r"\[\[|<<|&>|[<>]\(|\$'|\bsource |\{[^ {}$]*,[^ {}]*\}|\n").is_match(text) {
        true => format!("bash -c {}", quote_word(text)),
        false if text.contains("||") => format!("({text})"),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_outside_quotes_and_compound_commands() {
        let script = "cd api && A=1 pytest -k 'a && b' \\\n  -q # comment\nif [ -f r.txt ]; then pip install -r r.txt; fi\nserve &";
        let statements = parse_script(script).unwrap();
        let commands = Vec::from_iter(statements.iter().map(|statement| statement.commands.concat().join("|")));
        assert_eq!(commands, ["cd|api", "pytest|-k|a && b|-q", "pip|install|-r|r.txt", "serve"]);
        assert_eq!(statements[1].text, "A=1 pytest -k 'a && b' -q");
        assert!(!statements[2].is_simple && statements[3].is_background);
    }

    #[test]
    fn deep_nesting_is_refused() {
        for level in ["( ", "( : ')'; ", "( # )\n"] {
            let error = parse_script(&format!("{}true{}", level.repeat(5000), ")".repeat(5000))).unwrap_err();
            assert!(error.to_string().contains("nested"), "{error}");
        }
    }
}
