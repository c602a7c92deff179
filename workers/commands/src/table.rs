//! Every command: the least role that may give it, its effect, its route and its function.

use roost_events::people::Rank;

use crate::command::{Outcome, checked, schemas_of};
use crate::*;

macro_rules! commands {
    ($(#[doc = $about:literal] $rank:ident $effect:ident $path:literal $module:ident::$name:ident;)*) => {
        pub static COMMANDS: &[Command] = &[$(Command {
            name: stringify!($name),
            about: $about.trim_ascii(),
            path: $path,
            rank: Rank::$rank,
            effect: Effect::$effect,
            schemas: |generator| schemas_of($module::$name, generator),
            check: |input| checked($module::$name, input),
            carry_out: |call, input| {
                Box::pin(async move { Ok($module::$name(call, Input::Json(input).read()?).await?.into_output()) })
            },
        },)*];
    };
}

commands! {
    /// Lists all items, oldest first, 1,000 at a time.
    Viewer Read "/items" items::list_items;
    /// Lists the items of a view, 25 at a time: by default those that need a person, most valuable first.
    Viewer Read "/search" items::search;
    /// Tells an item's story, with its signals, the panel's answers, its proof and any decision brief.
    Viewer Read "/items/{id}" items::show_item;
    /// Gives an item's proven fix, with its commit.
    Viewer Read "/items/{id}/diff" landing::diff;
    /// Says whether changes may go to production.
    Viewer Read "/gate" landing::gate;
    /// Lists the letters that have not gone.
    Viewer Read "/letters" outbox::list_letters;
    /// Shows spend, workers, sources, and work that is failing.
    Viewer Read "/status" record::status;
    /// Sums up spend, tokens, the way from signal to fix, and programs.
    Viewer Read "/ledger" ledger::ledger;
    /// Lists agents' runs, newest first.
    Viewer Read "/runs" ledger::list_runs;
    /// Lists the latest questions about the code, with their answers.
    Viewer Read "/questions" questions::list_questions;
    /// Lists what agents have proposed lately, and what became of it.
    Viewer Read "/proposals" proposals::list_proposals;
    /// Lists the agents, each with its rung, record, caps and spend.
    Viewer Read "/agents" agents::list_agents;
    /// Lists the latest editions of the changelog, briefs, and notes.
    Viewer Read "/papers" papers::list_papers;
    /// Gives one of those.
    Viewer Read "/papers/{id}" papers::show_paper;
    /// Lists the lessons, with how often each was used and its mistake came back.
    Viewer Read "/lessons" lessons::list_lessons;
    /// Lists the events after a position, 1,000 at a time.
    Viewer Read "/log" record::read_log;
    /// Gives the items and switches as they stood at a position or a time, 1,000 items at a time.
    Viewer Read "/state" hindsight::state_at;
    /// Decides everything again, and checks the standing rules.
    Viewer Read "/check" hindsight::check;
    /// Lists the past decisions that another policy would have changed.
    Viewer Read "/backtest" hindsight::backtest;
    /// Gives what came in with an event, or the transcript of the run that it ended.
    Viewer Read "/log/{position}/body" record::read_body;
    /// Gives one of a signal's attachments, counted from 1.
    Viewer Read "/log/{position}/attachments/{number}" record::read_attachment;
    /// Gives the result of an import, or null until there is one.
    Viewer Read "/imports/{position}" sources::show_import;
    /// Says who you are, and what an agent with your credential may do.
    Viewer Read "/me" people::me;
    /// Lists those who can sign in.
    Viewer Read "/people" people::list_people;
    /// Lists your tokens, or everyone's for a founder.
    Viewer Read "/tokens" credentials::list_tokens;

    /// Files a report as an item, for the panel to judge.
    Operator Change "/reports" items::report;
    /// Asks a read-only analyst about a project's code. The answer appears in `list_questions`.
    Operator Change "/questions" questions::ask;
    /// Folds an item into another that is the same problem.
    Operator Change "/items/{id}/merge" items::merge;
    /// Undoes a merge.
    Operator Change "/items/{id}/split" items::split;
    /// Sends a closed or held item to the panel.
    Operator Change "/items/{id}/reopen" items::reopen;
    /// Sends every item of an incident to the panel.
    Operator Change "/incidents/{id}/reopen" items::reopen_incident;
    /// Puts an item in a program, which is made if it is new, or takes it out.
    Operator Change "/items/{id}/assign" ledger::assign;
    /// Tells an agent what it got wrong. A lesson may be drawn from it, for a person to accept.
    Operator Change "/corrections" lessons::correct;
    /// Stops all work, one kind of it, or one agent.
    Operator Change "/pause" landing::pause;
    /// Starts a scheduled job now.
    Operator Change "/schedules/{name}/trigger" record::trigger;
    /// Sends parked work again.
    Operator Change "/parked/retry" record::retry;
    /// Reads deliveries that were set aside again.
    Operator Change "/reread" sources::reread;

    /// Allows a fix to be attempted or, given a commit, allows that commit to land.
    Operator Weighty "/items/{id}/approve" items::approve;
    /// Closes an item, and stops any work on it.
    Operator Weighty "/items/{id}/decline" items::decline;
    /// Gives the coding agent a task, an item, or a follow-up on an item's pull request. Only a person merges it.
    Operator Weighty "/requests" requests::request;
    /// Sends a draft now, or a letter again. An item's id stands for all of its drafts.
    Operator Weighty "/letters/{id}/send" outbox::send;
    /// Stops a letter for good.
    Operator Weighty "/letters/{id}/veto" outbox::veto;
    /// Replaces a draft's text.
    Operator Weighty "/letters/{id}/edit" outbox::edit;
    /// Allows mail to an address that has bounced or complained.
    Operator Weighty "/unsuppress" outbox::unsuppress;
    /// Goes on after a pause. Only a founder turns on merging and sending.
    Operator Weighty "/resume" landing::resume;
    /// Records that a commit is in production.
    Operator Weighty "/deploys" landing::deployed;
    /// Counts or brings in a source's backlog.
    Operator Weighty "/imports" sources::import;
    /// Puts an agent on a rung. Only a founder promotes one.
    Operator Weighty "/agents/{name}/rung" agents::set_rung;
    /// Publishes a paper, or sends it to the team.
    Operator Weighty "/papers/{id}/release" papers::release;
    /// Drops a paper that is a draft.
    Operator Weighty "/papers/{id}/discard" papers::discard;
    /// Files work as an item that you own.
    Operator Weighty "/hand-offs" requests::take_on;
    /// Gives an agent a lesson, or changes one.
    Operator Weighty "/lessons" lessons::teach;
    /// Refuses a lesson, or retires it.
    Operator Weighty "/lessons/{id}/drop" lessons::drop_lesson;
    /// Opens a closed gate for a day.
    Founder Weighty "/gate/override" landing::override_gate;
    /// Checks the hash links, and rebuilds the read models.
    Founder Weighty "/replay" record::replay;

    /// Carries out a proposal as your own command, or refuses it.
    Operator Personal "/proposals" proposals::settle;
    /// Lets a proposed lesson count.
    Operator Personal "/lessons/{id}/accept" lessons::accept;
    /// Gives a link that signs you in once. A founder can get one for anyone.
    Viewer Personal "/links" credentials::new_link;
    /// Makes a token that acts as you, or with grants as your agent.
    Viewer Personal "/tokens" credentials::new_token;
    /// Ends a token.
    Viewer Personal "/tokens/{id}/revoke" credentials::revoke;
    /// Ends the session or token that this request comes with.
    Viewer Personal "/sign-out" credentials::sign_out;
    /// Adds a person, and gives the link that signs them in.
    Founder Personal "/people" people::invite;
    /// Removes a person, which ends their sessions and tokens.
    Founder Personal "/people/{id}/remove" people::remove;
}
