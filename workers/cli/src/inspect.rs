//! `roost inspect`: how an input is read, by the code that reads it for a hook.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use roost_intake::{Delivery, Label, hooks};
use serde_json::Value;

use crate::print::show;
use crate::{Common, input};

#[derive(Args)]
pub struct Inspect {
    /// A request's body, or - for stdin
    file: String,
    /// Who sent it. JUnit XML is a report
    #[arg(long, default_value = "mail", value_parser = PossibleValuesParser::new(hooks::ALL.iter().map(|hook| hook.name()).chain(["junit"])))]
    source: String,
    /// One of the request's headers
    #[arg(long = "header", value_name = "K: V", value_parser = header)]
    headers: Vec<(String, String)>,
}

fn header(line: &str) -> Result<(String, String)> {
    let (name, value) = line.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().to_lowercase(), value.trim().into()))
}

impl Inspect {
    pub fn run(self, common: &Common) -> Result<ExitCode> {
        let name = if self.source == "junit" { "report" } else { &self.source };
        let (hook, config) = (hooks::named(name).context("there is no such source")?, common.config()?);
        let read = || {
            let body = input::read(&self.file, hook.max_bytes())?;
            ensure!(!body.is_empty(), "it is empty");
            let label =
                Label { hook: name.into(), headers: self.headers.iter().cloned().collect(), ..Label::default() };
            hook.read(&Delivery { label, body: body.into() }, &config)
        };
        let read = read().with_context(|| format!("cannot read {} as {}", self.file, self.source))?;
        show(common.json, &read.describe(&self.source), as_text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn as_text(shown: &Value) -> String {
    let has_own_facts = shown["kind"].is_null();
    let fields = shown
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| !value.is_null() && *name != "body" && (has_own_facts || *name != "facts"));
    let lines: String = fields
        .map(|(name, value)| format!("{name}: {}\n", value.as_str().map_or(value.to_string(), String::from)))
        .collect();
    format!("{lines}\n{}", shown["body"].as_str().unwrap_or_default())
}
