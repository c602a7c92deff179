//! An agent in CI reads text that anyone can write, so it may hold its model's key and no other secret.

use std::collections::BTreeSet;

use roost_proof::pattern;
use serde_yaml_ng::Value;

/// A sentence for each secret that an agent's step is given.
pub fn exposures(content: &[u8]) -> Vec<String> {
    let workflow =
        serde_yaml_ng::from_slice(content).and_then(|mut workflow: Value| workflow.apply_merge().map(|()| workflow));
    let workflow = match workflow {
        Ok(workflow) => workflow,
        Err(error) => return vec![format!("it cannot be checked, as it is not valid YAML: {error}")],
    };
    let mut exposures = Vec::new();
    for (name, job) in workflow["jobs"].as_mapping().into_iter().flatten() {
        // A job that calls another workflow has no steps of its own.
        for step in job["steps"].as_sequence().into_iter().flatten().chain([job]).filter(|step| runs_agent(step)) {
            let mut secrets = BTreeSet::new();
            [&workflow["env"], &job["env"], &job["container"]["env"], step]
                .into_iter()
                .for_each(|seen| find_secrets(seen, &mut secrets));
            secrets.extend((step["secrets"].as_str() == Some("inherit")).then(|| "every secret".into()));
            let job = name.as_str().unwrap_or_default();
            exposures.extend(secrets.iter().map(|secret| format!("the job `{job}` gives an agent {secret}")));
        }
    }
    exposures
}

fn runs_agent(step: &Value) -> bool {
    let action = pattern!(
        r"(?i)claude|codex|gemini-cli|aider|opencode|openhands|cursor|copilot|swe-agent|pr-agent|ai-inference"
    );
    let command = pattern!(
        r"(?mx)(^|[;&|(`]|\b(npx|bunx|uvx|dlx|exec|sudo|then|do|timeout\ \S+)(\ +-\S+)*\ )\s*(\w+=\S*\ +)*(\S*/)?
        (claude(-code)?|codex|gemini(-cli)?|aider(-chat)?|opencode|cursor-agent|copilot|goose\ run|roost\ fix)(@\S+)?(\s|$)"
    );
    step["uses"].as_str().is_some_and(|uses| action.is_match(uses))
        || step["run"].as_str().is_some_and(|run| command.is_match(run))
}

fn find_secrets(value: &Value, found: &mut BTreeSet<String>) {
    let reference = pattern!(r#"(?i)\bsecrets\b(?:\s*(?:\.|\[\s*['"])([\w-]+))?|\bgithub\.token\b"#);
    let model_key = pattern!(
        r"(?i)^(\w+_)?((anthropic|openai|gemini|google|codex|openrouter|mistral|deepseek|groq|xai|cursor|claude|llm|model)_(api_)?key|claude_code_oauth_token)$"
    );
    match value {
        Value::String(text) => {
            let expressions = pattern!(r"(?s)\$\{\{.*?\}\}").find_iter(text);
            for used in expressions.flat_map(|expression| reference.captures_iter(expression.as_str())) {
                match used.get(1).map(|name| name.as_str()) {
                    Some(name) if model_key.is_match(name) => {}
                    Some(name) => drop(found.insert(format!("the secret {name}"))),
                    None if used[0].contains('.') => drop(found.insert("the workflow's token".into())),
                    None => drop(found.insert("every secret".into())),
                }
            }
        }
        Value::Sequence(values) => values.iter().for_each(|value| find_secrets(value, found)),
        Value::Mapping(values) => values.values().for_each(|value| find_secrets(value, found)),
        _ => {}
    }
}
