//! The panel's two halves. Its order and its rules are pure decisions, in `roost_events::item`.

mod answers;
mod duplicates;

use anyhow::{Result, bail};
use roost_dossier::{Codebase, Dossier, Suspect, outside_text};
use roost_events::Event;
use roost_events::item::{Finding, Item, Member, PanelAnswered, PanelMissed, Reasoning};
use roost_events::job::*;
use roost_events::system::Scheduled;
use roost_log::Commit;
use roost_stages::{Age, Context, Failed, Feature, Hold, Plan};

pub use answers::PROMPTS;

#[derive(Default)]
pub struct Panel(tokio::sync::Mutex<duplicates::Backlog>);

fn member_for(job: &Job) -> Result<Member> {
    let Task::Panel(member) = job.request.task else { bail!("the job is not the panel's") };
    Ok(member)
}

#[async_trait::async_trait]
impl Feature for Panel {
    fn handles(&self, task: Task) -> bool {
        matches!(task, Task::Panel(_))
    }

    fn schedule(&self, _: &Item, task: Task) -> Option<Scheduled> {
        (task == Task::Panel(Member::Aggregator)).then_some(Scheduled::Panel)
    }

    async fn fetch(&self, context: &Context, item: &Item, job: &Job) -> Result<Plan, Hold> {
        let member = member_for(job)?;
        let route = context.config.route(&item.opened.project, &[&member.to_string(), "panel"]);
        if route.is_empty() {
            return Err(Hold::Wait(Wait::Model));
        }
        let turn = match member == Member::Aggregator && item.order.is_none() {
            true => Some(context.turn_to_be_sorted(item.opened.source).await?),
            false => None,
        };
        let codebase = Codebase::at(context.head(item, Age::Recent).await?).await?;
        let [system, brief] = answers::prompts(member).map(|prompt| context.config.prompt(prompt));
        let dossier = shared_dossier(context, item, &codebase, &route).await?;
        let prompt = Prompt { schema: Some(answers::shared_schema()), ..Prompt::new(system, dossier) };
        let briefing = self.briefing(context, item, member, &route).await?;
        let ask = [&briefing, brief, &answers::closing_line(member)].join("\n");
        let plan = Plan::answer(prompt, ask, answers::schema(member), route, &[system, brief]);
        Ok(Plan { draws: turn.into_iter().collect(), ..plan })
    }

    async fn apply(
        &self,
        context: &Context,
        item: &Item,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<Vec<Event>> {
        let member = member_for(job)?;
        let answer = match result {
            Ok(Output::Answer(answer)) => answers::read(member, answer).ok_or(Failure::InvalidAnswer),
            Ok(_) => Err(Failure::InvalidAnswer),
            Err(failed) => Err(failed.failure),
        };
        let (mut finding, reasoning) = match answer {
            Ok(answer) => answer,
            Err(failure) => return Ok(vec![PanelMissed { job: job.id, member, failure }.into()]),
        };
        if let Finding::Sorted { duplicate_of, .. } = &mut finding
            && let Some(named) = duplicate_of.take()
        {
            *duplicate_of = duplicates::check(context, item, &named, commit).await?;
        }
        Ok(vec![PanelAnswered { job: job.id, member, finding, reasoning: commit.value(&reasoning) }.into()])
    }
}

/// The same for every member, so that a provider's cache serves all but the first.
async fn shared_dossier(context: &Context, item: &Item, codebase: &Codebase, route: &[Model]) -> Result<String> {
    let mut dossier = Dossier::for_route(route);
    let goals = context.config.project(&item.opened.project).map_or("", |project| &project.goals);
    dossier.section("The team's goals", goals);
    dossier.code(codebase, &Suspect { path: "README.md".into(), line: None }, 5).await?;
    dossier.layout(codebase);
    let signal = context.signal(item).await?;
    dossier.report(&signal);
    dossier.suspects(codebase, &codebase.locate(&signal, &context.cache).await?, &signal).await?;
    Ok(dossier.into_text())
}

impl Panel {
    /// What changes while the panel sits, or is for some members only.
    async fn briefing(&self, context: &Context, item: &Item, member: Member, route: &[Model]) -> Result<String> {
        let mut briefing = Dossier::for_route(route);
        context.log.catch_up().await?;
        for row in context.log.items_starting_with(&item.id.0).await? {
            let (kind, signals, reporters, weight) = (item.opened.kind, row.signals, row.reporters.len(), row.weight);
            let facts = format!(
                "Filed as a {kind}. Signals so far: {signals}. People who reported it: {reporters}, who count as {weight}."
            );
            briefing.section("The item", &facts);
        }
        let (heading, lines) = match member {
            Member::Aggregator if duplicates::may_merge(item) => {
                let similar = self.0.lock().await.similar_to(context, item).await?;
                ("Earlier items", duplicates::describe(context, item, similar).await?)
            }
            Member::DevilsAdvocate | Member::Synthesizer => {
                let mut lines: Vec<_> =
                    item.missed.iter().map(|member| format!("{member}: the answer is missing")).collect();
                for answer in &item.answers {
                    let reasoning: Reasoning = context.log.value(&answer.reasoning).await?;
                    lines.push(format!(
                        "{} ({}): {}",
                        answer.member,
                        answer.finding,
                        briefing.clip(&reasoning.text, 4)
                    ));
                }
                ("What the other members said", lines)
            }
            _ => ("", Vec::new()),
        };
        if !lines.is_empty() {
            briefing.section(heading, &outside_text(&briefing.clip(&lines.join("\n"), 30)));
        }
        Ok(briefing.into_text() + "\n\n# Your part")
    }
}
