//! Writes a checkout as the text of `.roost/policy.toml`, with the origin of each value in a comment.

use roost_events::job::{Checkout, Package, Service};
use toml::Value;

use crate::detect::ProposedBands;

pub fn render_policy(checkout: &Checkout, bands: &ProposedBands) -> String {
    let mut text =
        String::from("# How Nightroost tests this repository. It is read from the commit that a fix builds on.\n");
    text += "# A key that is absent is detected again for each commit.\n";
    text.extend(checkout.warnings.iter().map(|warning| format_comment(&format!("Warning: {warning}"))));
    match &checkout.packages[..] {
        [] => text += "\n# No test command was found.\n# setup = \"make dependencies\"\n# test = \"make test\"\n",
        [package] if package.path.is_empty() && checkout.setup.is_none() => text += &render_package(package, ""),
        packages => {
            text.extend(checkout.setup.iter().map(|setup| {
                format!("\n# From the workspace's lock file or CI\nsetup = {}\n", Value::from(setup.as_str()))
            }));
            for package in packages {
                text += &format!(
                    "\n[[package]]\npath = {}\n{}",
                    Value::from(package.path.as_str()),
                    render_package(package, "package.")
                );
            }
        }
    }
    text +=
        "\n# Who must agree to a change. A path that is in no band is a founder's. These are proposed from the tree:\n";
    text += "# review them, and remove the `#` to apply them.\n# [bands]\n";
    for (name, patterns) in [("direct", &bands.direct), ("founder", &bands.founder)] {
        text += &format_comment(&format!("{name} = {}", Value::from(Vec::from_iter(patterns.clone()))));
    }
    text
}

/// Repository text may contain line breaks, which would end the comment.
fn format_comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

fn render_package(package: &Package, table_prefix: &str) -> String {
    let format_origin =
        |key: &str| package.origins.get(key).map_or("\n".into(), |origin| format_comment(&format!("From {origin}")));
    let environment = &package.environment;
    let mut text = String::new();
    for (key, command) in
        [("setup", package.setup.as_ref()), ("prepare", environment.prepare.as_ref()), ("test", Some(&package.test))]
    {
        text.extend(
            command.map(|command| format!("\n{}{key} = {}\n", format_origin(key), Value::from(command.as_str()))),
        );
    }
    let checks = Vec::from_iter(package.checks.iter().map(|check| Value::from(check.as_str()).to_string()));
    for (key, items) in [("checks", checks), ("services", environment.services.iter().map(render_service).collect())] {
        let lines = items
            .iter()
            .enumerate()
            .map(|(index, item)| format!("    {item}, {}", format_origin(&format!("{key}.{index}"))));
        text.extend((!items.is_empty()).then(|| format!("\n{key} = [\n{}]\n", String::from_iter(lines))));
    }
    // A tool in any version is found again from the commands.
    let tools = environment.tools.iter().filter(|(name, version)| *version != "*" || crate::find_tool(name).is_none());
    for (table, entries) in [("tools", Vec::from_iter(tools)), ("env", Vec::from_iter(&environment.env_vars))] {
        let format_entry = |(name, value): &(&String, &String)| {
            format!("{name} = {} {}", Value::from(value.as_str()), format_origin(&format!("{table}.{name}")))
        };
        text.extend(
            (!entries.is_empty())
                .then(|| format!("\n[{table_prefix}{table}]\n{}", String::from_iter(entries.iter().map(format_entry)))),
        );
    }
    text
}

fn render_service(service: &Service) -> String {
    let name =
        if service.version == "*" { service.kind.to_string() } else { format!("{}@{}", service.kind, service.version) };
    let texts = [
        ("hostname", &service.hostname),
        ("user", &service.user),
        ("password", &service.password),
        ("root_password", &service.root_password),
        ("database", &service.database),
    ];
    let lists = [("extensions", &service.extensions), ("init_scripts", &service.init_scripts)];
    let mut fields = Vec::from_iter(service.port.map(|port| format!("port = {port}")));
    fields.extend(texts.iter().filter_map(|(key, text)| Some(format!("{key} = {}", Value::from(text.as_deref()?)))));
    fields.extend(
        lists
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(key, list)| format!("{key} = {}", Value::from(list.to_vec()))),
    );
    let name = Value::from(name);
    if fields.is_empty() { name.to_string() } else { format!("{{ name = {name}, {} }}", fields.join(", ")) }
}
