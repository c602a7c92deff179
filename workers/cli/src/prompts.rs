//! `roost prompts`: the built-in prompts, to read before replacing one.

use std::process::ExitCode;

use anyhow::{Context, Result};
use roost_config::BuiltIn;
use serde_json::json;

use crate::Common;
use crate::print::show;

pub fn built_in() -> Vec<&'static BuiltIn> {
    let features = [
        roost_panel::PROMPTS,
        roost_fixer::PROMPTS,
        roost_environment::PROMPTS,
        roost_wren::PROMPTS,
        roost_analyst::PROMPTS,
        roost_papers::PROMPTS,
        roost_changelog::PROMPTS,
        roost_lark::PROMPTS,
        roost_lessons::PROMPTS,
        roost_teammates::PROMPTS,
    ];
    features.into_iter().flatten().collect()
}

pub fn run(common: &Common, name: Option<&str>) -> Result<ExitCode> {
    let mut prompts = built_in();
    prompts.retain(|prompt| name.is_none_or(|name| name == prompt.name));
    prompts.first().context("there is no such prompt: `roost prompts` lists them")?;
    for prompt in prompts {
        let shown = if name.is_some() { prompt.text.trim_end() } else { prompt.name };
        show(common.json, &json!({ "name": prompt.name, "text": prompt.text }), |_| shown.into())?;
    }
    Ok(ExitCode::SUCCESS)
}
