//! A button that gives a command. `console.js` posts its input, with its form's fields, to that command's route.

use maud::{Html, Output, ToHtml, html};
use roost_commands::{Call, Command};
use roost_events::people::Grant;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Action<'a> {
    /// Absent if the caller may not give it, and then there is no button.
    command: Option<&'static Command>,
    label: &'a str,
    input: Option<Value>,
    style: Option<&'a str>,
    key: Option<&'a str>,
    done: Option<&'a str>,
    go: Option<&'a str>,
    reveals: Option<&'a str>,
    verdict: Option<&'a str>,
    saves_to: Option<&'static str>,
}

impl<'a> Action<'a> {
    pub fn new(call: &Call, command: &str, label: &'a str) -> Self {
        let command = Command::named(command).ok().filter(|command| command.grant_for(&call.caller) == Grant::Auto);
        Self { command, label, ..Self::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.command.is_some()
    }

    pub fn with(self, input: Value) -> Self {
        Self { input: Some(input), ..self }
    }

    pub fn style(self, style: &'a str) -> Self {
        Self { style: Some(style), ..self }
    }

    pub fn key(self, key: &'a str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// What to say afterwards.
    pub fn done(self, done: &'a str) -> Self {
        Self { done: Some(done), ..self }
    }

    /// Where to go afterwards. `{id}` stands for that field of the answer.
    pub fn go(self, path: &'a str) -> Self {
        Self { go: Some(path), ..self }
    }

    /// The field of the answer that is a secret to be copied.
    pub fn reveals(self, field: &'a str) -> Self {
        Self { reveals: Some(field), ..self }
    }

    /// It is held for a moment, in which it can be undone. `reply` names the box whose text may go with it.
    pub fn verdict(self, reply: &'a str) -> Self {
        Self { verdict: Some(reply), ..self }
    }

    /// If its form has been changed, that command is given first.
    pub fn after(self, command: &str) -> Self {
        Self { saves_to: Command::named(command).ok().map(|command| command.path), ..self }
    }

    /// In a form of its own.
    pub fn alone(self) -> Html {
        html! { @if self.is_allowed() { form.alone method="post" { (self) } } }
    }
}

impl ToHtml for Action<'_> {
    fn append_html_to(&self, output: &mut Output) {
        output.push(html! {
            @if let Some(command) = self.command {
                button class=[self.style] data-path=(command.path) data-input=(self.input.as_ref().unwrap_or(&json!({}))) data-key=[self.key]
                    aria-keyshortcuts=[self.key] data-done=[self.done] data-next=[self.go] data-reveals=[self.reveals]
                    data-verdict=[self.verdict] data-saves-to=[self.saves_to] {
                    (self.label)
                    @if let Some(key) = self.key { kbd aria-hidden="true" { (key) } }
                }
            }
        });
    }
}
