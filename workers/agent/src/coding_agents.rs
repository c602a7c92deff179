//! Claude Code and Codex, headless. The sandbox confines them and the gateway meters them, so their own prompts for
//! permission are off. So is every setting by which a repository could make them run its commands.

use std::path::{Path, PathBuf};

use roost_events::job::{CodingAgent, Failure, Halt};
use roost_sandbox::Run;

use crate::Agent;

const INSTALLED_AT: &str = "/run/roost/coding-agent";

/// `$1` is the program and `$2` the model.
const CLAUDE_CODE: &str = r#"exec 2>&1
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 CLAUDE_CONFIG_DIR=/tmp/claude
exec "$1" --print --model "$2" --output-format stream-json --verbose --no-session-persistence \
    --tools Read,Edit,Write,Glob,Grep,Bash --allowedTools Bash --permission-mode acceptEdits --permission-prompts none \
    --restricted --safe-mode --strict-mcp-config --disable-slash-commands"#;

/// Codex reads a repository's `.codex` folder unless it is told not to trust the repository.
const CODEX: &str = r#"exec 2>&1
export CODEX_HOME=$HOME/.codex
rm -rf "$CODEX_HOME" && mkdir "$CODEX_HOME" && cat > "$CODEX_HOME/config.toml" <<END
approval_policy = "never"
model_provider = "gateway"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
projects."$PWD".trust_level = "untrusted"
[model_providers.gateway]
name = "gateway"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
END
exec "$1" exec --model "$2" --json --ephemeral --skip-git-repo-check --sandbox danger-full-access \
    --disable hooks --ignore-rules -"#;

impl Agent<'_> {
    pub(crate) async fn run_coding_agent(&self, agent: CodingAgent, task: &str) -> Result<(), Halt> {
        let (name, package, script) = match agent {
            CodingAgent::ClaudeCode => ("claude", "@anthropic-ai/claude-code", CLAUDE_CODE),
            CodingAgent::Codex => ("codex", "@openai/codex", CODEX),
        };
        let missing = || {
            Halt::failed(
                Failure::Environment,
                format!("{name} is not installed: run `npm install --global {package}`."),
            )
        };
        let program =
            roost_host::program(name, package).ok().and_then(|path| path.canonicalize().ok()).ok_or_else(missing)?;

        // npm may keep the native program in a package beside the launcher's.
        let installation =
            program.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(&program);
        let at = Path::new(INSTALLED_AT).join(installation.file_name().unwrap_or_default());
        let inside: PathBuf = at.iter().chain(program.strip_prefix(installation).unwrap_or(&program)).collect();
        let model = self.route.first().map_or("", |model| &model.name);
        let run = Run {
            arguments: &[&inside.to_string_lossy(), model],
            shown: &[(installation.into(), at)],
            ..Run::script(script)
        };
        self.run_command(run, task).await
    }
}
