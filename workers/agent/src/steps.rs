//! A fixed sequence of edits, for models that cannot drive tools.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};
use roost_events::job::{Halt, Prompt, Step};
use roost_models::Conversation;
use serde_json::{Value, json};

use crate::files::{self, Attempted, Edit};
use crate::{Agent, Repair};

/// Small models have small contexts.
const TEST_OUTPUT_BYTES: usize = 2000;

impl Agent<'_> {
    pub(crate) async fn follow_steps(&self, prompt: &Prompt, steps: &[Step]) -> Result<(), Halt> {
        let mut conversation = self.converse(prompt, &[]);
        for (index, step) in steps.iter().enumerate() {
            let mut news = String::new();
            if index > 0 {
                match self.run_tests(TEST_OUTPUT_BYTES).await? {
                    (true, _) => break,
                    (false, output) => news = format!("The tests now fail:\n```\n{}\n```\n\n", output.trim()),
                }
            }
            let (Step::Write { ask, .. } | Step::Change { ask, .. }) = step;
            conversation.say(&(news + ask));
            let mut repair = Repair::default();
            while let Err(problem) = self.take_step(&mut conversation, step).await? {
                repair.ask(&mut conversation, &problem)?;
            }
        }
        Ok(())
    }

    async fn take_step(&self, conversation: &mut Conversation<'_>, step: &Step) -> Attempted<()> {
        match step {
            // Not as JSON: small models write far worse code inside a string.
            Step::Write { path, .. } => {
                self.progress.doing(format!("the model is writing {path}"));
                let before = files::read(self.workspace()?, path).await?.unwrap_or_default();
                match conversation.text().await?.and_then(|text| code_block(&text, &before)) {
                    Ok(content) => {
                        files::write(self.workspace()?, path, &files::with_line_ends_of(&before, &content)).await
                    }
                    Err(problem) => Ok(Err(problem)),
                }
            }
            Step::Change { paths, .. } => {
                self.progress.doing("the model is writing a change");
                let read = |mut answer: Value| {
                    serde_json::from_value(answer["edits"].take()).map_err(|error| error.to_string())
                };
                match conversation.json(&edits_schema(paths)).await?.and_then(read) {
                    Ok::<Vec<Edit>, _>(edits) => files::edit(self.workspace()?, &edits).await,
                    Err(problem) => Ok(Err(problem)),
                }
            }
        }
    }
}

/// Models add code that nobody asked for. The file is the block most like what it replaces, or else the last.
fn code_block(markdown: &str, replaces: &str) -> Result<String, String> {
    let events: Vec<_> = TextMergeStream::new(Parser::new(markdown)).collect();
    let blocks = events.windows(2).filter_map(|pair| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), Event::Text(code)] => Some(code.to_string()),
        _ => None,
    });
    let kept_lines =
        |block: &String| replaces.lines().filter(|line| !line.trim().is_empty() && block.contains(line)).count();
    blocks.max_by_key(kept_lines).ok_or("it has no code block".into())
}

fn edits_schema(paths: &[String]) -> Value {
    let text = json!({ "type": "string" });
    let path = if paths.is_empty() { text.clone() } else { json!({ "type": "string", "enum": paths }) };
    let edit = object(json!({ "path": path, "find": text, "replace": text }));
    object(json!({ "edits": { "type": "array", "items": edit, "minItems": 1, "maxItems": 8 } }))
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|properties| properties.keys()).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
