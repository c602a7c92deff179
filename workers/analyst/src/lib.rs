//! Answers a question about a project's code, from a model that can only read. Its citations are looked up afterwards.

use anyhow::{Context as _, Result, bail};
use roost_dossier::{Codebase, Dossier, Suspect};
use roost_events::job::{Allowance, Checkout, Job, JobRequested, Output, Prompt, Spec, Task, Work};
use roost_events::question::{Analysis, Citation, QuestionAnswered, QuestionAsked};
use roost_events::{Event, Money, Position, Record, Stream};
use roost_log::Commit;
use roost_proof::pattern;
use roost_stages::{Age, Context, Failed, Hold, Plan, Routine};

roost_config::prompts!("analyst": SYSTEM = "system");
const TOOL_CALLS: u32 = 60;
const MAX_CITATIONS: usize = 30;
const LINES_QUOTED: usize = 8;

pub struct Analyst;

async fn question_of(context: &Context, job: &Job) -> Result<(Position, QuestionAsked)> {
    let position = job.owner.question_id().context("the job is for no question")?;
    let Event::QuestionAsked(asked) = context.log.record(position).await?.event else { bail!("it is no question") };
    Ok((position, asked))
}

#[async_trait::async_trait]
impl Routine for Analyst {
    async fn react(&self, _: &Context, record: &Record, commit: &mut Commit) -> Result<()> {
        if let Event::QuestionAsked(_) = record.event {
            let request = JobRequested { task: Task::Analyse, spent_before: Money::ZERO, attended: true };
            commit.push(Stream::question(record.position), request);
        }
        Ok(())
    }

    fn handles(&self, task: Task) -> bool {
        task == Task::Analyse
    }

    async fn fetch(&self, context: &Context, job: &Job) -> Result<Plan, Hold> {
        let (_, asked) = question_of(context, job).await?;
        let (route, system) = (context.config.route(&asked.project, &["analyst"]), context.config.prompt(SYSTEM));
        if route.is_empty() {
            return Err(Hold::NoModel);
        }
        let codebase = Codebase::at(context.head_of(&asked.project, Age::Recent).await?).await?;
        let mut dossier = Dossier::for_route(&route);
        dossier.code(&codebase, &Suspect { path: "README.md".into(), line: None }, 5).await?;
        dossier.layout(&codebase);
        let (commit, tree) = (codebase.revision.commit.clone(), codebase.revision.tree.clone());
        let checkout =
            Checkout { commit, tree, pack: Some(context.snapshot(&codebase.revision).await?), ..Checkout::default() };
        let prompt = Prompt::new(system, dossier.into_text());
        let work =
            Work::Explore { prompt, ask: format!("# The question\n{}", context.log.text(Some(asked.text)).await?) };
        let wanted = Allowance { spend: Plan::all_it_may_spend(&route), seconds: 600, tool_calls: TOOL_CALLS };
        let spec = Spec { route, ..Spec::new(work, Some(checkout)) };
        Ok(Plan { prompt_version: Plan::version_of(&[system]), ..Plan::new(spec, wanted) })
    }

    async fn apply(
        &self,
        context: &Context,
        job: &Job,
        result: Result<Output, Failed>,
        commit: &mut Commit,
    ) -> Result<()> {
        let (question, asked) = question_of(context, job).await?;
        let analysis = match result {
            Ok(Output::Answer(answer)) => {
                let spec: Spec = context.log.value(&job.last_spec.context("the job had no attempt")?).await?;
                let read = spec.checkout.context("the job had no checkout")?.commit;
                let codebase = Codebase::at(context.revision_in(&asked.project, &read).await?).await?;
                let text = answer.as_str().unwrap_or_default().trim().to_owned();
                Analysis { commit: Some(read), citations: citations(&text, &codebase).await?, text }
            }
            Ok(_) => Analysis { text: "The analyst gave no answer.".into(), ..Analysis::default() },
            Err(Failed { failure, detail }) => {
                Analysis { text: format!("There is no answer, because {failure}. {detail}"), ..Analysis::default() }
            }
        };
        let answered = QuestionAnswered { question, analysis: commit.value(&analysis) };
        commit.push(job.owner.clone(), answered);
        Ok(())
    }
}

async fn citations(text: &str, codebase: &Codebase) -> Result<Vec<Citation>> {
    let mut citations = Vec::<Citation>::new();
    for found in pattern!(r"([\w./@+\[\]-]*[\w\]]):(\d+)(?:[-–](\d+))?").captures_iter(text) {
        let path = found[1].trim_start_matches("./");
        let path = path.strip_prefix('[').filter(|_| !codebase.has(path)).unwrap_or(path);
        // A time of day, or a host and its port, is no citation.
        let is_path = codebase.has(path) || !path.starts_with("//") && pattern!(r"/|\.\p{L}\w*$").is_match(path);
        let place = found[0][found[1].len() - path.len()..].to_owned();
        if !is_path || citations.len() == MAX_CITATIONS || citations.iter().any(|known| known.place == place) {
            continue;
        }
        let content = if codebase.has(path) { codebase.text(path).await? } else { String::new() };
        let [first, last] =
            [2, 3].map(|group| found.get(group).map(|number| number.as_str().parse().unwrap_or(0_usize)));
        let range = first.and_then(|first| Some(first.checked_sub(1)?..last.unwrap_or(first)));
        let all: Vec<_> = content.lines().map(|line| &line[..line.floor_char_boundary(200)]).collect();
        let cited = range.and_then(|range| all.get(range)).filter(|lines| !lines.is_empty());
        citations.push(Citation { place, lines: cited.map(|lines| lines[..lines.len().min(LINES_QUOTED)].join("\n")) });
    }
    Ok(citations)
}
