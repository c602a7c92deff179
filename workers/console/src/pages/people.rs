//! Who can sign in, and their tokens.

use maud::{Html, html};
use roost_commands::wire::{Account, Nothing, Token};
use roost_commands::{Answer, COMMANDS, Call, Caller, credentials, people};
use roost_events::people::{Grant, Rank};
use serde_json::json;

use crate::action::Action;
use crate::frame::Page;
use crate::parts::*;

pub async fn page(call: &Call) -> Answer<Page> {
    let (accounts, tokens) =
        futures::try_join!(people::list_people(call, Nothing {}), credentials::list_tokens(call, Nothing {}))?;
    let body = html! {
        div.page {
            (heading("People", "Viewers read. Operators decide. Founders also turn on merging and sending, and add people.", html! {}))
            (team(call, &accounts))
            (own_tokens(call, &tokens))
        }
    };
    Page::new("/people", "People", body)
}

fn team(call: &Call, accounts: &[Account]) -> Html {
    let invite = Action::new(call, "invite", "Invite")
        .style("primary")
        .done("Send them this link. It works once, for seven days.")
        .reveals("link");
    let (is_founder, owner) = (invite.is_allowed(), Caller::owner().account.id);
    html! {
        section.card.stack {
            h2 { "The team" }
            table #team data-live { tbody { @for account in accounts { tr {
                th scope="row" { (account.name) }
                td.dim.roomy { @if account.id == owner { "Holds the instance's own token" } @else { (account.email.as_deref().unwrap_or_default()) } }
                td { (pill("", words(account.rank))) }
                td.figure {
                    @if account.id == call.caller.account.id || is_founder && account.id != owner {
                        (Action::new(call, "new_link", "Sign-in link").style("quiet").with(json!({ "person": account.id })).done("This link signs them in, once.").reveals("link").alone())
                    }
                    @if account.is_invited { (Action::new(call, "remove", "Remove").style("quiet danger").with(json!({ "id": account.id })).done("Removed").alone()) }
                }
            } } } }
            @if is_founder {
                form.inline method="post" {
                    label { "Name" input name="name" required maxlength="60"; }
                    label { "Email, for single sign-on" input name="email" type="email"; }
                    label { "Role" select name="role" { @for rank in [Rank::Operator, Rank::Viewer, Rank::Founder] { option value=(rank) { (words(rank)) } } } }
                    (invite)
                }
            }
        }
    }
}

fn own_tokens(call: &Call, tokens: &[Token]) -> Html {
    let make = |label, agent| {
        Action::new(call, "new_token", label)
            .with(json!({ "agent": agent }))
            .done("Copy it now: it cannot be shown again.")
            .reveals("token")
    };
    let grantable =
        COMMANDS.iter().filter(|command| command.grants().0 != Grant::Deny && command.rank <= call.caller.account.rank);
    html! {
        section.card.stack {
            h2 { "Tokens" }
            div #tokens data-live {
                @if tokens.is_empty() { p.dim { "A token is for the command line, or for an agent at " code { "/mcp" } "." } } @else {
                    table { tbody { @for token in tokens.iter().rev().take(100) { tr {
                        th scope="row" { (token.label) }
                        td { (token.person) @if token.grants.is_some() { " " (pill("busy", "Agent")) } }
                        td.dim.roomy { (ago(token.made)) }
                        td.figure { (Action::new(call, "revoke", "Revoke").style("quiet danger").with(json!({ "id": token.id })).done("Revoked").alone()) }
                    } } } }
                }
            }
            form.inline method="post" { label { "A token with all your rights" input name="label" required placeholder="What it is for"; } (make("Make it", false)) }
            form.stack.tight method="post" {
                div.inline { label { "A token for your agent" input name="label" required placeholder="Which agent"; } (make("Make it", true)) }
                details {
                    summary { "What it may do by itself, may propose, or may not do" }
                    table { tbody { @for command in grantable { tr {
                        th scope="row" { code { (command.name) } } td.dim.roomy { (prose(command.about)) }
                        td.figure { select name={ "grants." (command.name) } aria-label=(command.name) {
                            @for grant in [Grant::Auto, Grant::Propose, Grant::Deny].into_iter().filter(|grant| command.may_be_granted(*grant)) {
                                option selected[grant == command.grants().1] { (grant) }
                            }
                        } }
                    } } } }
                }
            }
        }
    }
}
