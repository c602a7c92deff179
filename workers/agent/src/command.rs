//! An agent that is a program of its own, as a command in the sandbox.

use roost_events::job::Halt;
use roost_models::Gateway;
use roost_sandbox::{BRIDGE_URL, Run};

use crate::{Agent, admit_tool_call};

/// Clients refuse to start without a key. The gateway ignores it.
const PLACEHOLDER_KEY: &str = "added-by-the-gateway";

impl Agent<'_> {
    pub(crate) async fn run_command(&self, run: Run<'_>, task: &str) -> Result<(), Halt> {
        self.progress.doing("running the agent command");
        self.meter.note("task", task);
        let workspace = self.workspace()?;
        let (door, listener) = workspace.door()?;
        let (progress, limit) = (self.progress.clone(), self.tool_calls);
        let gateway = Gateway::new(self.providers.clone(), self.meter.clone(), self.route.to_vec(), move || {
            admit_tool_call(&progress, limit)
        });

        let openai_url = format!("{BRIDGE_URL}/v1");
        let variables = [
            ("ANTHROPIC_BASE_URL", BRIDGE_URL),
            ("ANTHROPIC_API_KEY", PLACEHOLDER_KEY),
            ("OPENAI_BASE_URL", &openai_url),
            ("OPENAI_API_KEY", PLACEHOLDER_KEY),
        ];
        let mut run = Run { stdin: task.as_bytes(), keep_bytes: 256 * 1024, ..run };
        if !self.route.is_empty() {
            (run.door, run.variables) = (Some(&door), &variables);
        }
        // One process has one environment, so it gets that of the first package with services, or else the first.
        let packages = self.workspace.iter().flat_map(|(_, checkout)| &checkout.packages);
        let running = async {
            match packages.min_by_key(|package| package.environment.services.is_empty()) {
                Some(package) => workspace.run_in_package(package, run).await,
                None => workspace.run(run).await,
            }
        };
        tokio::select! {
            ran = running => self.meter.note("agent command", &ran?.output()),
            () = gateway.serve(listener) => {}
        }
        // Its exit code counts for no more than its words.
        gateway.trouble().map_or(Ok(()), Err)
    }
}
