use anyhow::Result;
use roost_dossier::{Codebase, Dossier, Suspect, outside_text, redact};
use roost_events::Money;
use roost_events::item::{FixMode, Flaw, Item};
use roost_events::job::*;
use roost_events::signal::Signal;
use roost_proof::paths::{get_new_test_path, is_test};
use roost_stages::{Age, Context, Hold, Plan, unless_forge_fails};

use crate::ladder::{Ladder, touches_money};
use crate::{REQUEST, REVISE, REWRITE_FILE, SYSTEM, TASK, WRITE_EDITS, WRITE_TEST, checkout_of, patch_of, trust};

/// Small models rewrite a short file more reliably than they quote a part of it.
const REWRITE_UP_TO_BYTES: usize = 1500;

fn plan(context: &Context, work: Work, checkout: Checkout, draws: Vec<Draw>) -> Plan {
    let limits = &context.config.fixer;
    let wanted = Allowance { spend: Money::ZERO, seconds: limits.seconds(), tool_calls: limits.tool_calls };
    Plan { draws, ..Plan::new(Spec::new(work, Some(checkout)), wanted) }
}

fn slot(context: &Context) -> Draw {
    Draw { counter: Counter::FixersRunning, amount: 1, limit: Some(context.config.fixer.at_once.into()) }
}

/// This is where a fix takes its place among the day's, so that one that must wait picks its base when it starts.
pub async fn check_base(context: &Context, item: &Item, job: &Job) -> Result<Plan, Hold> {
    let order = context.order(item).await?;
    if Ladder::of(&context.config, &item.opened.project, order.as_ref()).lacks_model() {
        return Err(Hold::Wait(Wait::Model));
    }
    if !item.fix_has_begun() && context.forge_of(item).is_some() {
        let Draw { counter, limit, .. } = context.config.open_pull(context.config.project_name(&item.opened.project));
        let at_most = limit.unwrap_or(i64::MAX) - 1;
        if context.log.counter(counter).await? > at_most {
            return Err(Hold::Wait(Wait::Room { counter, at_most }));
        }
        if let Some(pull) = unless_forge_fails(context.pull_fixing(item).await)? {
            return Err(Hold::Wait(Wait::Pull(pull)));
        }
    }
    let mut base = context.head(item, Age::Now).await?;
    // A revision is proven as a whole, from where its pull request left the branch.
    if let Some(head) = item.builds_on()
        && let Some(fork) = base.fork_point(head).await
    {
        base = base.repository.revision(&fork).await?;
    }
    let codebase = Codebase::at(base).await?;
    let overrides = context.get_overrides(item).await?;
    let policy = match item.fix.environment_proposals.last() {
        Some(proposed) => Some(context.log.text(Some(proposed.policy)).await?),
        None => {
            context.find_accepted_policy(&codebase, &overrides, &context.get_environment_stream(item).await?).await?
        }
    };
    let checkout = context.create_checkout(&codebase, &overrides, policy.as_deref()).await?;

    let mut paths = Vec::new();
    if checkout.packages.len() > 1 {
        let suspects = codebase.locate(&context.signal(item).await?, &context.cache).await?;
        paths.extend(suspects.into_iter().take(1).map(|suspect| suspect.path));
    }
    let (today, source, per_day) =
        (chrono::Utc::now().date_naive(), item.opened.source, context.config.fixer.per_day.into());
    let start = [
        Draw { counter: Counter::FixesStarted(today), amount: 1, limit: Some(per_day) },
        Draw { counter: Counter::FixesFor(source, today), amount: 1, limit: context.config.share_for(source, per_day) },
    ];
    let draws = start.into_iter().filter(|_| job.attempts == 0 && !item.fix_has_begun()).chain([slot(context)]);
    Ok(plan(context, Work::CheckBase { paths }, checkout, draws.collect()))
}

pub async fn prove(context: &Context, item: &Item) -> Result<Plan> {
    let needs_test = item.request.is_none() && !context.order(item).await?.is_some_and(|order| order.allow_unproven);
    let work = Work::Prove { patch: patch_of(context, item).await?, needs_test };
    Ok(plan(context, work, checkout_of(context, item).await?, Vec::new()))
}

pub async fn fix(context: &Context, item: &Item) -> Result<Plan, Hold> {
    let order = context.order(item).await?;
    let ladder = Ladder::of(&context.config, &item.opened.project, order.as_ref());
    if ladder.lacks_model() {
        return Err(Hold::Wait(Wait::Model));
    }
    let mut checkout = checkout_of(context, item).await?;
    let start = context.revision(item, item.builds_on().unwrap_or(&checkout.commit)).await?;
    if start.commit != checkout.commit {
        (checkout.pack, checkout.commit, checkout.tree) =
            (Some(context.snapshot(&start).await?), start.commit.clone(), start.tree.clone());
        // The pull request may have migrations that the base lacks.
        checkout.packages.iter_mut().for_each(|package| package.environment.prepare_key = start.tree.clone());
    }
    let codebase = Codebase::at(start).await?;
    let (signal, trusted) = trust::signal_for(context, item, &codebase).await?;
    let is_revision = item.builds_on().is_some();
    let suspects = codebase.locate(&signal, &context.cache).await?;
    let culprit = suspects.first().map(|suspect| suspect.path.as_str());

    let function = signal.own_frames().next().and_then(|frame| frame.function.as_deref());
    let is_money = [culprit, function, Some(&signal.title)].into_iter().flatten().any(touches_money)
        || item.fix.failed_tries.iter().any(|failed| failed.flaw == Flaw::TouchesMoney);
    let rung = ladder.rung(item.fix.failed_tries.len() + usize::from(is_revision || item.request.is_some()), is_money);
    let route = ladder.route(rung.mode);
    let mut case =
        Case { codebase: &codebase, signal: &signal, suspects: &suspects, dossier: Dossier::for_route(&route) };
    let editable = case.show_code().await?;
    let allows_unproven = item.request.is_some() || order.is_some_and(|order| order.allow_unproven);
    let prompt = case.into_prompt(context, item, &checkout, allows_unproven).await?;

    let prompts = [SYSTEM, TASK, REQUEST, REVISE, WRITE_TEST, REWRITE_FILE, WRITE_EDITS]
        .map(|prompt| context.config.prompt(prompt));
    let [system, task, request, revise, write_test, rewrite_file, write_edits] = prompts;
    let ask = match item.request {
        _ if is_revision => revise,
        Some(_) => request,
        None => task,
    };
    let task = [system, &prompt.dossier, "\n# Your task", ask].join("\n");
    let work = match rung.mode {
        FixMode::Command => Work::Command { command: ladder.command.unwrap_or_default(), task },
        FixMode::ClaudeCode => Work::CodingAgent { agent: CodingAgent::ClaudeCode, task },
        FixMode::Codex => Work::CodingAgent { agent: CodingAgent::Codex, task },
        FixMode::ToolLoop => Work::ToolLoop { prompt, ask: ask.into() },
        FixMode::OneShot if is_revision => {
            Work::Steps { prompt, steps: vec![Step::Change { ask: write_edits.into(), paths: Vec::new() }] }
        }
        FixMode::OneShot => {
            let path = get_new_test_path(culprit, codebase.neighbouring_test(culprit), &item.id.0[..6]);
            let test = (!allows_unproven).then(|| Step::Write { ask: write_test.into(), path });
            // After a failed try the fault may well be in another of the suspects.
            let fix = match culprit.filter(|_| editable.len() == 1 || item.fix.failed_tries.is_empty()) {
                Some(path) if codebase.text(path).await?.len() <= REWRITE_UP_TO_BYTES => {
                    Step::Write { ask: rewrite_file.replace("{path}", path), path: path.into() }
                }
                _ => Step::Change { ask: write_edits.into(), paths: editable },
            };
            Work::Steps { prompt, steps: test.into_iter().chain([fix]).collect() }
        }
    };

    let turn = culprit.map(|path| turn_in(&item.opened.project, path));
    let mut plan = plan(context, work, checkout, turn.into_iter().chain([slot(context)]).collect());
    plan.wanted.spend = Plan::all_it_may_spend(&route);
    plan.prompt_version = Plan::version_of(&prompts);
    (plan.rung, plan.spec.route, plan.trusted) = (Some(rung), route, trusted);
    Ok(plan)
}

/// Fixes that point at one file run one after the other.
fn turn_in(project: &str, path: &str) -> Draw {
    Draw { counter: Counter::FixersInFile(Counter::hash(&format!("{project}/{path}"))), amount: 1, limit: Some(1) }
}

/// What the fixer is told, with what stays the same between tries first.
struct Case<'a> {
    codebase: &'a Codebase,
    signal: &'a Signal,
    suspects: &'a [Suspect],
    dossier: Dossier,
}

impl Case<'_> {
    /// Returns the source files that it shows.
    async fn show_code(&mut self) -> Result<Vec<String>> {
        let Self { codebase, signal, suspects, dossier } = self;
        dossier.background(codebase, suspects).await?;
        if let Some(path) = codebase.neighbouring_test(suspects.first().map(|suspect| suspect.path.as_str())) {
            dossier.code(codebase, &Suspect { path: path.into(), line: None }, 10).await?;
        }
        dossier.suspects(codebase, suspects, signal).await?;
        if suspects.is_empty() {
            dossier.layout(codebase);
        }
        Ok(dossier.quoted.iter().filter(|path| !is_test(path)).cloned().collect())
    }

    async fn into_prompt(
        mut self,
        context: &Context,
        item: &Item,
        checkout: &Checkout,
        allows_unproven: bool,
    ) -> Result<Prompt> {
        let mut rules = vec![format!("The tests run with: {}", checkout.test_commands())];
        rules.extend(
            item.cleared
                .iter()
                .map(|cleared| format!("Change at most {} lines outside tests.", cleared.max_changed_lines)),
        );
        rules.extend(allows_unproven.then(|| "If no test could show this change, make it without one.".into()));
        self.dossier.section("Rules", &rules.join("\n"));
        self.dossier.report(self.signal);
        for instructions in item.request.iter().flatten() {
            let text = self.dossier.clip(&context.log.text(Some(*instructions)).await?, 10);
            self.dossier.section("A teammate's instructions", &redact(&text));
        }
        if let Some((asked, earlier)) = item.landing.revision.as_ref().filter(|_| item.builds_on().is_some()) {
            if let Some(patch) = &earlier.patch {
                self.dossier.section(
                    "The fix so far",
                    &self.dossier.clip(&context.log.value::<Patch>(&patch.patch).await?.text(), 15),
                );
            }
            self.dossier.section(
                "The change that is asked for",
                &redact(&self.dossier.clip(&context.log.text(asked.request).await?, 15)),
            );
        }
        if let Some(failed) = item.fix.failed_tries.last() {
            let detail = self.dossier.clip(&context.log.text(Some(failed.detail)).await?, 20);
            self.dossier.section(
                "An earlier try, whose edits are gone",
                &format!("It failed: {}.\n{}", failed.flaw, outside_text(&detail)),
            );
        }
        Ok(Prompt::new(context.config.prompt(SYSTEM), self.dossier.into_text()))
    }
}
