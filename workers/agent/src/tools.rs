//! The tool loop: read, search, edit and run the tests. There is no shell.

use std::collections::VecDeque;

use roost_events::job::{Halt, Prompt};
use roost_models::{Conversation, Tool, ToolCall, ToolResult};
use roost_sandbox::Run;
use schemars::{JsonSchema, schema_for};
use serde::Deserialize;
use serde_json::json;

use crate::files::{self, Attempted, Edit};
use crate::{Agent, admit_tool_call};

/// Every later turn pays for a tool's output again.
pub(crate) const OUTPUT_BYTES: usize = 12_000;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Call {
    ListFiles(ListFiles),
    Search(Search),
    ReadFile(ReadFile),
    EditFile(Edit),
    WriteFile(WriteFile),
    RunTests {},
}

#[derive(Deserialize, JsonSchema)]
struct ListFiles {
    /// A folder or a glob, such as `src` or `*.py`.
    within: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// An extended regular expression.
    pattern: String,
    /// A folder or a glob.
    within: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ReadFile {
    path: String,
    /// Counted from 1.
    from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct WriteFile {
    path: String,
    content: String,
}

fn tools() -> Vec<Tool> {
    let tools = [
        ("list_files", "Lists the repository's files.", schema_for!(ListFiles).into()),
        ("search", "Finds lines in the repository, as path:line:text.", schema_for!(Search).into()),
        ("read_file", "Reads a file, or as much of it as fits.", schema_for!(ReadFile).into()),
        ("edit_file", "Replaces one piece of text in a file.", schema_for!(Edit).into()),
        ("write_file", "Creates a file, or replaces all of it.", schema_for!(WriteFile).into()),
        ("run_tests", "Runs the project's test command.", json!({ "type": "object", "properties": {} })),
    ];
    tools.into_iter().map(|(name, description, schema)| Tool { name, description, schema }).collect()
}

pub(crate) fn list_reading_tools() -> Vec<Tool> {
    tools().into_iter().filter(|tool| ["list_files", "search", "read_file"].contains(&tool.name)).collect()
}

/// Hands out a model's tool calls one by one, within the job's limit.
pub(crate) struct ToolConversation<'a> {
    agent: &'a Agent<'a>,
    tools: &'a [Tool],
    conversation: Conversation<'a>,
    pending_calls: VecDeque<ToolCall>,
    results: Vec<ToolResult>,
    /// The text of the model's latest message.
    pub last_text: String,
}

impl<'a> ToolConversation<'a> {
    pub fn start(agent: &'a Agent<'a>, prompt: &'a Prompt, tools: &'a [Tool], ask: &str) -> Self {
        let mut conversation = agent.converse(prompt, tools);
        conversation.say(ask);
        Self {
            agent,
            tools,
            conversation,
            pending_calls: VecDeque::new(),
            results: Vec::new(),
            last_text: String::new(),
        }
    }

    /// Returns `None` when the model answers without a call. Each call needs an `add_result` before the next.
    pub async fn get_next_call(&mut self) -> Result<Option<ToolCall>, Halt> {
        let progress = self.agent.progress;
        loop {
            if self.pending_calls.is_empty() {
                if !self.results.is_empty() {
                    self.conversation.give(std::mem::take(&mut self.results));
                }
                progress.doing(format!("the model is working, {} tool calls so far", progress.now().tool_calls));
                let (calls, text) = self.conversation.tool_calls().await?;
                (self.pending_calls, self.last_text) = (calls.into(), text);
            }
            let Some(call) = self.pending_calls.pop_front() else { return Ok(None) };
            admit_tool_call(progress, self.agent.tool_calls)?;
            if self.tools.iter().any(|tool| tool.name == call.name) {
                return Ok(Some(call));
            }
            let error = format!("There is no tool {}.", call.name);
            self.add_result(call, Err(error));
        }
    }

    pub fn add_result(&mut self, call: ToolCall, output: Result<String, String>) {
        self.results.push(ToolResult { output, id: call.id });
    }
}

impl Agent<'_> {
    /// Returns the model's last words.
    pub(crate) async fn use_tools(&self, prompt: &Prompt, ask: &str, may_change: bool) -> Result<String, Halt> {
        let tools = if may_change { tools() } else { list_reading_tools() };
        let mut conversation = ToolConversation::start(self, prompt, &tools, ask);
        while let Some(call) = conversation.get_next_call().await? {
            let output = self.call(&call).await?;
            conversation.add_result(call, output);
        }
        Ok(conversation.last_text)
    }

    pub(crate) async fn call(&self, call: &ToolCall) -> Attempted<String> {
        let call = match serde_json::from_value(json!({ "name": call.name, "arguments": call.arguments })) {
            Ok(call) => call,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let workspace = self.workspace()?;
        let done = |()| "Done.".to_owned();
        Ok(match call {
            Call::ListFiles(list) => {
                self.look(r#"git ls-files --cached --others --exclude-standard -- "$2""#, "", list.within).await?
            }
            Call::Search(search) => {
                let script = r#"git grep --untracked -nIE -e "$1" -- "$2" | cut -c-300"#;
                self.look(script, &search.pattern, search.within).await?
            }
            Call::ReadFile(read) => {
                files::read(workspace, &read.path).await?.map(|text| page(&text, read.from_line.unwrap_or(1)))
            }
            Call::EditFile(edit) => files::edit(workspace, &[edit]).await?.map(done),
            Call::WriteFile(write) => files::write(workspace, &write.path, &write.content).await?.map(done),
            Call::RunTests {} => {
                let (passed, output) = self.run_tests(OUTPUT_BYTES).await?;
                Ok(format!("The tests {}.\n{output}", if passed { "pass" } else { "fail" }))
            }
        })
    }

    async fn look(&self, script: &str, pattern: &str, within: Option<String>) -> Attempted<String> {
        let within = within.filter(|within| !within.is_empty()).unwrap_or(".".into());
        if let Err(problem) = files::argument(pattern).and(files::argument(&within)) {
            return Ok(Err(problem));
        }
        let run = Run { arguments: &[pattern, &within], keep_bytes: OUTPUT_BYTES, ..Run::script(script) };
        let output = self.workspace()?.git(run).await?.output();
        Ok(Ok(if output.is_empty() { "Nothing found.".into() } else { output }))
    }
}

fn page(text: &str, from_line: usize) -> String {
    let mut page = String::new();
    for (index, line) in text.lines().enumerate().skip(from_line.saturating_sub(1)) {
        if page.len() > OUTPUT_BYTES {
            return format!("{page}[The file goes on. Read it from line {}.]", index + 1);
        }
        page.extend([&line[..line.floor_char_boundary(OUTPUT_BYTES)], "\n"]);
    }
    if page.is_empty() { "[There are no lines here.]".into() } else { page }
}
