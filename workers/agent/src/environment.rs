//! The set-up agent's tools: a shell that reaches the registries, and a trial of a whole environment.

use roost_config::{POLICY_PATH, Policy};
use roost_events::job::{Checkout, Failure, Halt, Outcome, Prompt};
use roost_models::Tool;
use roost_sandbox::{Run, Workspace};
use roost_toolchains::RepositoryFiles;
use roost_toolchains::detect::{Overrides, detect_checkout};
use schemars::{JsonSchema, schema_for};
use serde::Deserialize;
use serde_json::json;

use crate::Agent;
use crate::files::{self, Attempted};
use crate::tools::{OUTPUT_BYTES, ToolConversation, list_reading_tools};

const MAX_LISTING_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Call {
    RunCommand(RunCommand),
    TryEnvironment(TryEnvironment),
}

#[derive(Deserialize, JsonSchema)]
struct RunCommand {
    /// For `sh -c`, in the repository's root directory.
    command: String,
}

#[derive(Deserialize, JsonSchema)]
struct TryEnvironment {
    /// The text of `.roost/policy.toml`.
    policy: String,
}

impl Agent<'_> {
    /// Returns the last valid policy that the model tried.
    pub(crate) async fn find_environment(&self, prompt: &Prompt, ask: &str) -> Result<String, Halt> {
        let own_tools = [
            Tool {
                name: "run_command",
                description: "Runs a shell command with the package registries, and with the tools and files of the last environment whose set-up succeeded. No service runs.",
                schema: schema_for!(RunCommand).into(),
            },
            Tool {
                name: "try_environment",
                description: "Starts from a clean checkout, installs the policy's tools, runs its setup, starts its services, and runs its prepare and test.",
                schema: schema_for!(TryEnvironment).into(),
            },
        ];
        let own_names = own_tools.each_ref().map(|tool| tool.name);
        let tools = Vec::from_iter(list_reading_tools().into_iter().chain(own_tools));
        let mut conversation = ToolConversation::start(self, prompt, &tools, ask);
        let (mut shell_workspace, mut last_policy) = (self.workspace()?.fork()?, None);
        while let Some(call) = conversation.get_next_call().await? {
            let output = match serde_json::from_value(json!({ "name": call.name, "arguments": call.arguments })) {
                _ if !own_names.contains(&call.name.as_str()) => self.call(&call).await,
                Ok(Call::RunCommand(RunCommand { command })) => run_command(&shell_workspace, &command).await,
                Ok(Call::TryEnvironment(TryEnvironment { policy })) => match self.resolve_policy(&policy).await? {
                    Ok(checkout) => {
                        last_policy = Some(policy);
                        self.try_checkout(&checkout, &mut shell_workspace).await.map(Ok)
                    }
                    Err(error) => Ok(Err(error)),
                },
                Err(error) => Ok(Err(error.to_string())),
            };
            let output = match output {
                Err(Halt { outcome: Outcome::Failed(Failure::Environment | Failure::SandboxLimit), detail }) => {
                    Err(detail)
                }
                output => output?,
            };
            conversation.add_result(call, output);
        }
        last_policy.ok_or_else(|| {
            Halt::failed(Failure::InvalidAnswer, format!("It tried no environment. {}", conversation.last_text))
        })
    }

    /// Detects the keys that `proposal` leaves out, as the fetch stage will when it replays the proposal.
    async fn resolve_policy(&self, proposal: &str) -> Attempted<Checkout> {
        let (workspace, base) =
            self.workspace.ok_or_else(|| Halt::failed(Failure::Environment, "The job has no workspace."))?;
        let committed_policy = workspace.read_all(&[POLICY_PATH]).await?.concat();
        let policy = match Policy::parse(committed_policy.as_bytes()).and_then(|policy| policy.with_proposal(proposal))
        {
            Ok(policy) => policy,
            Err(error) => return Ok(Err(format!("{error:#}"))),
        };
        let listing = workspace
            .git(Run { keep_bytes: MAX_LISTING_BYTES, ..Run::script("git ls-files --stage -z") })
            .await?
            .stdout
            .text();
        let entries = listing.split('\0').filter_map(|entry| entry.split_once('\t'));
        let mut files = RepositoryFiles::new(entries.map(|(blob, path)| (path.into(), blob.into())).collect());
        let read_files = |paths: Vec<String>| async move {
            workspace.read_all(&Vec::from_iter(paths.iter().map(String::as_str))).await
        };
        let detected =
            files.run_detection(read_files, |files| detect_checkout(files, &policy, &Overrides::default())).await?;
        let Checkout { commit, tree, submodules, version_tag, .. } = base.clone();
        Ok(detected
            .map(|checkout| Checkout { commit, tree, submodules, version_tag, is_proposed: true, ..checkout })
            .map_err(|error| format!("{error:#}")))
    }

    /// Replaces `shell_workspace` as soon as set-up has succeeded.
    async fn try_checkout(&self, checkout: &Checkout, shell_workspace: &mut Workspace) -> Result<String, Halt> {
        let (sandbox, pack) =
            self.snapshot.as_ref().ok_or_else(|| Halt::failed(Failure::Environment, "The job has no snapshot."))?;
        let create_workspace = || sandbox.workspace(checkout, async { Ok(pack.clone()) }, self.progress);
        *shell_workspace = create_workspace().await?;
        let mut report = String::from("Set-up succeeded.\n");
        for package in &checkout.packages {
            let arguments = [package.test.as_str(), &package.path];
            let run = Run { keep_bytes: OUTPUT_BYTES / checkout.packages.len(), ..Run::command_in(&arguments) };
            let ran = create_workspace().await?.run_in_package(package, run).await?;
            report += &format!(
                "`{}` {}.\n{}",
                package.test,
                if ran.succeeded { "succeeded" } else { "failed" },
                ran.output()
            );
        }
        Ok(report)
    }
}

async fn run_command(workspace: &Workspace, command: &str) -> Attempted<String> {
    let Ok(command) = files::argument(command) else {
        return Ok(Err("the command is too long, or contains a NUL".into()));
    };
    let (succeeded, output) = workspace.run_setup_command(command).await?;
    Ok(Ok(format!("It {}.\n{output}", if succeeded { "succeeded" } else { "failed" })))
}
