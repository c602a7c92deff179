//! Writing, and with a critic: its reading, one rewrite, and its second reading.

use anyhow::{Context as _, Result};
use roost_dossier::{Dossier, defang, outside_text};
use roost_events::job::{Failure, JobRequested, Output, Prompt, Task};
use roost_events::paper::{PaperWritten, Writing};
use roost_events::{Money, Position, Stream};
use roost_log::Commit;
use roost_stages::{Failed, Hold, Plan, object_schema};
use serde_json::{Value, json};

use crate::{CRITIC, Case, Desk, SYSTEM, one_line};

pub fn request(paper: Position, task: Task, commit: &mut Commit) {
    // A paper that can do without a model does not wait for one to come back.
    let attended = task.never_waits_for_room();
    commit.push(Stream::paper(paper), JobRequested { task, spent_before: Money::ZERO, attended });
}

impl Case<'_> {
    async fn last_draft(&self) -> Result<Option<Writing>> {
        let Some(written) = self.paper.writings.last() else { return Ok(None) };
        self.context.log.value(&written.writing).await.map(Some)
    }
}

fn whole(writing: &Writing) -> String {
    writing
        .hand_offs
        .iter()
        .fold(writing.text.clone(), |text, hand_off| format!("{text}\n\nHand-off: {}", hand_off.text))
}

pub async fn plan(desk: &dyn Desk, case: &Case<'_>, task: Task) -> Result<Plan, Hold> {
    let config = &case.context.config;
    let route = config.route(case.project(), &[&task.agent().to_string()]);
    let (mut dossier, mut further) = (Dossier::for_route(&route), Dossier::for_route(&route));
    let asked = desk.ask(case, &mut dossier).await?.filter(|_| !route.is_empty());
    let (mut brief, mut properties) = asked.ok_or(Hold::NoModel)?;
    if let Some(draft) = case.last_draft().await? {
        further.section("The draft", &outside_text(&whole(&draft)));
        if let Task::Criticise(_) = task {
            brief = format!("{}\n\n{}", desk.critic(case).ok_or(Hold::Withdrawn)?, config.prompt(CRITIC));
            properties = json!({ "objections": { "type": "array", "items": { "type": "string" } } });
        } else {
            further.section("What a critic holds against it", &outside_text(&draft.remarks.join("\n")));
        }
    }
    let fields: Vec<_> = properties.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let ask =
        format!("{}\n\n# Your part\n{brief}\nAnswer with these fields: {}.", further.into_text(), fields.join(", "));
    let (system, schema) = (config.prompt(SYSTEM), object_schema(properties));
    let prompt = Prompt::new(system, dossier.into_text());
    Ok(Plan::answer(prompt, ask.trim().into(), schema, route, &[system, &brief]))
}

pub async fn take(
    desk: &dyn Desk,
    case: &Case<'_>,
    task: Task,
    result: Result<Output, Failed>,
    commit: &mut Commit,
) -> Result<()> {
    let (answer, failure) = match result {
        Ok(Output::Answer(answer)) => (answer, None),
        Ok(_) => (Value::Null, Some(Failure::InvalidAnswer)),
        Err(failed) => (Value::Null, Some(failed.failure)),
    };
    let (genre, mut next) = (case.genre(), None);
    let mut writing;
    if let Task::Write(_) = task {
        writing = desk.write(case, &answer, commit).await?;
        let remark = failure.filter(|failure| *failure != Failure::NoModel || writing.text.is_empty());
        writing.remarks.extend(remark.map(|failure| format!("No model had a part in it, because {failure}.")));
        next = desk.critic(case).filter(|_| !whole(&writing).is_empty()).map(|_| Task::Criticise(genre));
    } else {
        writing = case.last_draft().await?.context("there is no draft to criticise")?;
        let objection =
            |said: &Value| format!("Its critic objects: {}", defang(&one_line(said.as_str().unwrap_or_default(), 400)));
        writing.remarks = match answer["objections"].as_array() {
            Some(objections) => objections.iter().take(10).map(objection).collect(),
            None => vec!["Its critic gave no answer.".into()],
        };
        if failure.is_none() && !writing.remarks.is_empty() && case.paper.writings.len() == 1 {
            next = Some(Task::Write(genre));
        } else if !writing.remarks.is_empty() {
            writing = Writing { text: whole(&writing), hand_offs: Vec::new(), is_doubted: true, ..writing };
        }
    }
    let written = PaperWritten { writing: commit.value(&writing), is_final: next.is_none() };
    commit.push(Stream::paper(case.paper.id), written);
    next.into_iter().for_each(|task| request(case.paper.id, task, commit));
    Ok(())
}
