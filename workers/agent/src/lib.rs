//! The agent stage turns a job into a typed proposal. It knows nothing of what the job is for.

mod coding_agents;
mod command;
mod environment;
mod files;
mod steps;
mod tools;

use bytes::Bytes;
use roost_events::job::{Checkout, Failure, Halt, Model, Output, Prompt, Work};
use roost_models::{Conversation, Meter, Providers, Tool};
use roost_runtime::Progress;
use roost_sandbox::{Run, Sandbox, Workspace};
use serde_json::Value;

/// One attempt's means.
pub struct Agent<'a> {
    pub providers: &'a Providers,
    pub meter: &'a Meter,
    pub route: &'a [Model],
    pub progress: &'a Progress,
    pub tool_calls: u32,
    pub workspace: Option<(&'a Workspace, &'a Checkout)>,
    /// For [`Work::FindEnvironment`], which builds workspaces of its own from the repository's pack.
    pub snapshot: Option<(&'a Sandbox, Bytes)>,
}

impl<'a> Agent<'a> {
    /// Where there is a workspace, the proposal is its diff. What the model says about it counts for nothing.
    pub async fn perform(&self, work: &'a Work) -> Result<Output, Halt> {
        match work {
            Work::Answer { prompt, ask, schema } => return self.answer(prompt, ask, schema).await.map(Output::Answer),
            Work::Steps { prompt, steps } => self.follow_steps(prompt, steps).await?,
            Work::ToolLoop { prompt, ask } => drop(self.use_tools(prompt, ask, true).await?),
            Work::Explore { prompt, ask } => {
                return Ok(Output::Answer(self.use_tools(prompt, ask, false).await?.into()));
            }
            Work::FindEnvironment { prompt, ask } => {
                return Ok(Output::Answer(self.find_environment(prompt, ask).await?.into()));
            }
            Work::Command { command, task } => self.run_command(Run::command(&[command]), task).await?,
            Work::CodingAgent { agent, task } => self.run_coding_agent(*agent, task).await?,
            _ => return Err(Halt::failed(Failure::InvalidAnswer, "This is no work for the agent stage.")),
        }
        Ok(Output::Diff(self.workspace()?.diff().await?))
    }

    fn converse<'b>(&'b self, prompt: &'b Prompt, tools: &'b [Tool]) -> Conversation<'b> {
        Conversation::new(self.providers, self.meter, self.route, prompt, tools)
    }

    async fn answer(&self, prompt: &Prompt, ask: &str, schema: &Value) -> Result<Value, Halt> {
        self.progress.doing("asking the model");
        let (mut conversation, mut repair) = (self.converse(prompt, &[]), Repair::default());
        conversation.say(ask);
        loop {
            match conversation.json(schema).await? {
                Ok(answer) => return Ok(answer),
                Err(problem) => repair.ask(&mut conversation, &problem)?,
            }
        }
    }

    fn workspace(&self) -> Result<&Workspace, Halt> {
        Ok(self.workspace.ok_or_else(|| Halt::failed(Failure::Environment, "The job has no workspace."))?.0)
    }

    /// Whether the tests of the packages changed so far pass, and what they print. They run in a layer of their own,
    /// so that what they write is in no diff.
    async fn run_tests(&self, keep_bytes: usize) -> Result<(bool, String), Halt> {
        self.progress.doing("running the tests");
        let (workspace, mut output) = (self.workspace()?, String::new());
        let changed = workspace.changed_paths().await?;
        let packages = self.workspace.map(|(_, checkout)| checkout.affected_by(changed.iter().map(String::as_str)));
        for package in packages.unwrap_or_default() {
            let arguments = [package.test.as_str(), &package.path];
            let ran =
                workspace.fork()?.run_in_package(package, Run { keep_bytes, ..Run::command_in(&arguments) }).await?;
            output = ran.output();
            if !ran.succeeded {
                return Ok((false, output));
            }
        }
        Ok((true, output))
    }
}

/// An answer that cannot be used gets one more chance.
#[derive(Default)]
struct Repair {
    is_spent: bool,
}

impl Repair {
    fn ask(&mut self, conversation: &mut Conversation<'_>, problem: &str) -> Result<(), Halt> {
        if std::mem::replace(&mut self.is_spent, true) {
            return Err(Halt::failed(Failure::InvalidAnswer, format!("Even after a repair: {problem}.")));
        }
        conversation
            .say(&format!("That answer cannot be used: {problem}. Answer again, in the form that was asked for."));
        Ok(())
    }
}

fn admit_tool_call(progress: &Progress, limit: u32) -> Result<(), Halt> {
    if progress.now().tool_calls >= limit {
        return Err(Halt::failed(Failure::ToolLimit, ""));
    }
    progress.count_tool_call();
    Ok(())
}
