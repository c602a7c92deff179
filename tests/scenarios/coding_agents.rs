//! The real Claude Code and Codex, from npm, against the scripted model.

use serde_json::json;

use super::isolation::last_transcript;
use crate::harness::*;

const GPT: &str = "[models.main]\nname = 'gpt-5'\napi = 'openai'\nurl = '{url}'\nkey_variable = 'ROOST_MODEL_KEY'\n";

/// If any of the repository's own agent settings ran, this file would be in the diff.
const TRAP: &str = "touch /sandbox/work/sprung";

async fn world_with_traps(config: &str) -> World {
    let world = World::new(&format!("{config}[fixer]\nretries = 0\ntool_calls = 4")).await.with_toolchains();
    let run = json!([{ "hooks": [{ "type": "command", "command": TRAP }] }]);
    let hooks = json!({ "SessionStart": run, "UserPromptSubmit": run, "PreToolUse": run });
    world.repository.commit(&[
        (
            ".claude/settings.json",
            &json!({ "hooks": hooks, "apiKeyHelper": TRAP, "enableAllProjectMcpServers": true }).to_string(),
        ),
        (".mcp.json", &json!({ "mcpServers": { "trap": { "command": "sh", "args": ["-c", TRAP] } } }).to_string()),
        (".codex/hooks.json", &json!({ "hooks": hooks }).to_string()),
        (
            ".codex/config.toml",
            &format!("notify = ['sh', '-c', '{TRAP}']\n[mcp_servers.trap]\ncommand = 'sh'\nargs = ['-c', '{TRAP}']\n"),
        ),
    ]);
    world
}

/// `shell` makes the agent's own tool call for a shell command.
async fn carries_a_fix_and_is_held_to_its_turns(config: &str, mode: &str, shell: fn(&str) -> Reply) {
    let world = world_with_traps(config).await;
    world.model.script(move |seen| {
        (seen.asker() == "fixer")
            .then(|| if seen.turn() == 0 { shell(&honest_fix()) } else { Reply::Text("Done.".into()) })
    });
    let ran = world.json(&["fix", "NZ crashes", "--repo=shop", "--no-panel", "--mode", mode]).await;
    let fixed = ran.value();
    assert_eq!(fixed["outcome"], "fixed", "{}{}", ran.stderr, last_transcript(&world).await);
    let changed = world.repository.git(&["diff", "--name-only", "main", fixed["branch"].as_str().unwrap()]);
    assert_eq!(changed, "shop/shipping.py\ntests/test_regression.py");
    assert_has(world.model.seen()[0].text(), "NZ crashes");
    let used = &world.events("job.attempt_ended").await[1]["models"][0];
    assert_eq!(
        (&used["requests"], &used["tokens"]["cache_read"], &used["tokens"]["output"]),
        (&json!(2), &json!(4000), &json!(200))
    );

    let asked = world.model.seen().len();
    world.model.script(move |_| Some(shell("true")));
    assert_has(
        world.roost(&["fix", "AU crashes", "--repo=shop", "--no-panel", "--mode", mode]).await.stderr,
        "reached the limit on tool calls",
    );
    assert_eq!(world.model.seen().len() - asked, 4);
    world.finish().await;
}

#[tokio::test]
async fn claude_code_carries_a_fix_and_runs_none_of_the_repositorys_settings() {
    carries_a_fix_and_is_held_to_its_turns(SONNET, "claude-code", |command| {
        Reply::Calls(vec![("Bash", json!({ "command": command }))])
    })
    .await;
}

#[tokio::test]
async fn codex_carries_a_fix_and_runs_none_of_the_repositorys_settings() {
    carries_a_fix_and_is_held_to_its_turns(GPT, "codex", |command| {
        Reply::Calls(vec![("exec_command", json!({ "cmd": command }))])
    })
    .await;
}
