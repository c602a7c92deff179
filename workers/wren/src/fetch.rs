//! What each of Wren's three jobs is shown.

use anyhow::{Context as _, Result};
use roost_dossier::{Dossier, outside_text};
use roost_events::job::{Job, Prompt, Wait};
use roost_events::support::{Conclusion, Turn, WrenTask};
use roost_stages::{Context, Hold, Plan, object_schema};
use serde_json::json;

use crate::case::Case;
use crate::facts::Reader;

roost_config::prompts!("wren": SYSTEM = "system", SORT = "sort", INVESTIGATE = "investigate", REPLY = "reply");

/// No schema has a field for a recipient, a subject or a header.
pub async fn plan(context: &Context, job: &Job) -> Result<Plan, Hold> {
    let (case, turn, task) = Case::of_job(context, job).await?.ok_or(Hold::Withdrawn)?;
    let route = context.config.route(&case.item.opened.project, &["wren"]);
    if route.is_empty() {
        return Err(Hold::Wait(Wait::Model));
    }
    let (mut dossier, text) = (Dossier::for_route(&route), json!({ "type": "string" }));
    let (mut draws, mut notes) = (Vec::new(), String::new());
    dossier.section("About the product", &dossier.clip(&case.support.about, 25));
    let (ask, properties) = match task {
        WrenTask::Sort => {
            draws.push(context.turn_to_be_sorted(case.item.opened.source).await?);
            case.show_thread(&mut dossier).await?;
            let lanes = ["do", "answer", "triage", "escalate", "support", "noise"];
            (SORT, json!({ "reasoning": text, "lane": { "type": "string", "enum": lanes } }))
        }
        WrenTask::Investigate => {
            case.show_thread(&mut dossier).await?;
            notes = case.show_all_facts(&mut dossier).await?;
            let conclusions = json!({ "type": "string", "enum": ["not_a_bug", "bug", "escalate"] });
            (
                INVESTIGATE,
                json!({ "findings": text, "sources": { "type": "array", "items": text }, "conclusion": conclusions }),
            )
        }
        WrenTask::Reply(customer) => {
            case.show_one_customer(&mut dossier, &turn, customer).await?;
            (REPLY, json!({ "reply": text }))
        }
    };
    let [system, ask] = [SYSTEM, ask].map(|prompt| context.config.prompt(prompt));
    let prompt = Prompt::new(system, dossier.into_text());
    let mut plan = Plan::answer(prompt, ask.into(), object_schema(properties), route, &[system, ask]);
    (plan.draws, plan.spec.notes) = (draws, notes);
    Ok(plan)
}

impl Case<'_> {
    async fn show_thread(&self, dossier: &mut Dossier) -> Result<()> {
        let earlier = self.earlier().await?.into_iter().map(|(mail, by_colleague)| {
            format!("From {}:\n{}", if by_colleague { "a colleague" } else { "outside" }, dossier.clip(&mail.body, 3))
        });
        let earlier = earlier.collect::<Vec<_>>().join("\n\n");
        if !earlier.is_empty() {
            dossier.section("Earlier in the thread", &outside_text(&earlier));
        }
        let heading = format!(
            "The latest mail, from {}",
            if self.teammate.is_some() { "a teammate" } else { "outside the team" }
        );
        dossier
            .section(&heading, &outside_text(&format!("{}\n{}", self.mail.title, dossier.clip(&self.mail.body, 25))));
        Ok(())
    }

    /// Returns them as the teammate will be shown them.
    async fn show_all_facts(&self, dossier: &mut Dossier) -> Result<String> {
        let customers = self.customers().await?;
        let facts = futures::future::try_join_all(
            customers.iter().map(|customer| self.facts_about(customer, Reader::Team)).collect::<Vec<_>>(),
        )
        .await?;
        let mut notes = String::new();
        for ((customer, facts), number) in customers.iter().zip(facts).zip(1..) {
            let facts = clip_each(&facts, dossier, 30 / customers.len());
            let start = dossier.clip(customer.words.trim(), 1);
            dossier.section(
                &format!("Facts about customer {number}"),
                &outside_text(&format!("Who wrote: {start}\n\n{facts}")),
            );
            notes += &format!("What the sources say about {}:\n{facts}\n\n", customer.address);
        }
        Ok(notes)
    }

    /// The findings are left out, since they may draw on other customers. Only the conclusion carries over.
    async fn show_one_customer(&self, dossier: &mut Dossier, turn: &Turn, number: u8) -> Result<()> {
        let customer =
            self.customers().await?.into_iter().nth(number.into()).context("the mail has no such customer")?;
        dossier.section("Links", &self.support.links.join("\n"));
        dossier.section("The customer's mail", &outside_text(&dossier.clip(&customer.words, 25)));
        let facts = clip_each(&self.facts_about(&customer, Reader::Customer).await?, dossier, 30);
        dossier.section("Facts about this customer", &outside_text(&facts));
        let promise = match turn.investigated.as_ref().map(|investigated| investigated.conclusion) {
            Some(Conclusion::Bug) => "The team will look into it as a possible fault. It is not fixed.",
            Some(Conclusion::Escalate) => "A colleague will write to them.",
            _ => "Nothing: nobody else will act unless they write again.",
        };
        dossier.section("What you may say will happen", promise);
        if let Some(last) = turn.last_reply(number) {
            let (text, faults) = (self.context.log.text(last.text).await?, self.context.log.text(last.faults).await?);
            dossier.section(
                "Your last reply, which was refused",
                &outside_text(&format!("{}\n\nRefused because: {faults}", dossier.clip(&text, 8))),
            );
        }
        Ok(())
    }
}

/// Rows are dropped to fit, and a source's own line never is.
fn clip_each(facts: &str, dossier: &Dossier, percent: usize) -> String {
    let sources = facts.lines().filter(|line| !line.starts_with(' ')).count().max(1);
    let (room, mut left) = (dossier.share(percent) / sources, 0_usize);
    let fits = |line: &&str| match line.starts_with(' ') {
        true => left.checked_sub(line.len()).map(|rest| left = rest).is_some(),
        false => {
            left = room;
            true
        }
    };
    facts.lines().filter(fits).collect::<Vec<_>>().join("\n")
}
