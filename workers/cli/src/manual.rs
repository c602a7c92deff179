//! `roost manual` and `roost completions`: references that are made from the code.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::{Arguments, Common};

#[derive(Args)]
pub struct Manual {
    /// As a page for `man`
    #[arg(long)]
    man: bool,
    /// Every setting of both files instead. With --json, roost.toml's JSON Schema
    #[arg(long, conflicts_with = "man")]
    settings: bool,
}

struct Entry {
    usage: String,
    about: String,
    /// Each as it is typed, and what it means.
    arguments: Vec<(String, String)>,
}

impl Manual {
    pub fn run(self, common: &Common) -> Result<ExitCode> {
        let (mut top, mut out) = (Arguments::command().disable_help_subcommand(true), std::io::stdout());
        top.build();
        match (self.settings, self.man) {
            (true, _) if common.json => writeln!(out, "{}", roost_config::schema().as_value())?,
            (true, _) => write!(out, "{}", roost_config::reference())?,
            (_, true) => man_page(&top, &mut out)?,
            _ => write!(out, "{}", markdown(&top))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "roost", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// The command's own, and those of all beneath it. The common options stand only in the first.
fn entries(command: &Command) -> Vec<Entry> {
    let is_top = command.get_name() == "roost";
    let shown = command.get_arguments().filter(|argument| {
        !argument.is_hide_set() && argument.is_global_set() == is_top && argument.get_id() != "help"
    });
    let describe = |argument: &clap::Arg| {
        let defaults = argument.get_default_values().iter().filter(|_| argument.get_action().takes_values());
        let defaults: String = defaults.map(|value| format!(" [default: {}]", value.display())).collect();
        let variable = argument.get_env().map(|name| format!(" [variable: {}]", name.display())).unwrap_or_default();
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        (argument.to_string(), format!("{help}{defaults}{variable}").trim().to_owned())
    };
    let usage = command.clone().render_usage().to_string();
    let own = Entry {
        usage: usage.trim_start_matches("Usage: ").lines().next().unwrap_or_default().into(),
        about: command.get_about().map(ToString::to_string).unwrap_or_default(),
        arguments: shown.map(describe).collect(),
    };
    [own].into_iter().chain(command.get_subcommands().flat_map(entries)).collect()
}

fn markdown(top: &Command) -> String {
    let section = |Entry { usage, about, arguments }| {
        let lines: String = arguments
            .iter()
            .map(|(typed, meaning)| format!("- `{typed}`{}{meaning}\n", if meaning.is_empty() { "" } else { ": " }))
            .collect();
        format!("\n## `{usage}`\n\n{about}.\n{}{lines}", if lines.is_empty() { "" } else { "\n" })
    };
    let sections: String = entries(top).into_iter().map(section).collect();
    format!("# Every command\n\n`roost manual` prints this page.\n{sections}")
}

fn man_page(top: &Command, out: &mut impl Write) -> Result<()> {
    let (page, mut commands) = (Man::new(top.clone()), Roff::new());
    for part in [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_description_section,
        Man::render_options_section,
    ] {
        part(&page, out)?;
    }
    commands.control("SH", ["COMMANDS"]);
    for Entry { usage, about, arguments } in entries(top).into_iter().skip(1) {
        commands.control("TP", []).text([bold(usage)]).text([roman(about)]).control("RS", []);
        for (typed, meaning) in arguments {
            commands.control("TP", []).text([bold(typed)]).text([roman(meaning)]);
        }
        commands.control("RE", []);
    }
    Ok(commands.to_writer(out)?)
}
