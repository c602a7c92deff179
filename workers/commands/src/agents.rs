//! The registry: every agent, what it may do, and how its work has fared.

use anyhow::Result;
use roost_events::agent::{Agent, Autonomy, RungGranted, TrackRecord, WorkMarked};
use roost_events::job::Counter;
use roost_events::landing::{Switch, SwitchTurnedOff, SwitchTurnedOn, Switches};
use roost_events::people::Rank;
use roost_events::system::Scheduled;
use roost_events::{Event, Money, Stream};

use crate::wire::{AgentStatus, NewRung, OfProject};
use crate::{Answer, Call, forbidden, invalid, refused};

fn does(agent: Agent) -> &'static str {
    match agent {
        Agent::Panel => "Judges each item",
        Agent::Fixer => "Writes fixes",
        Agent::Proof => "Runs the tests that prove a fix",
        Agent::Reviewer => "Reads each proven fix",
        Agent::Canary => "Tries production",
        Agent::Wren => "Answers support mail",
        Agent::Analyst => "Answers questions about the code",
        Agent::Changelog => "Writes the changelog and the journal",
        Agent::Lark => "Writes the brief and the digest",
        Agent::Tutor => "Draws lessons from corrections",
        Agent::EnvironmentSetup => "Finds a test environment where detection fails",
        Agent::Own(_) => "Writes notes, from its own prompt",
    }
}

pub async fn list_agents(call: &Call, of: OfProject) -> Answer<Vec<AgentStatus>> {
    let (switches, mut agents) = (call.log.switches().await?, Vec::new());
    for project in call.projects(of)? {
        let each = call.config.agents_in(project).into_iter().map(|agent| call.status_of(project, agent, &switches));
        agents.extend(futures::future::try_join_all(each.collect::<Vec<_>>()).await?);
    }
    Ok(agents)
}

pub async fn set_rung(call: &Call, NewRung { name, rung, project }: NewRung) -> Answer<AgentStatus> {
    let project = call.config.project_named(project.as_deref()).map_err(invalid)?;
    let (agent, switches) = (call.config.agent_named(project, &name).map_err(invalid)?, call.log.switches().await?);
    let (rungs, (before, _)) = (agent.rungs(), switches.rung(project, agent));
    if !rungs.contains(&rung) {
        return Err(refused(format!("the rungs of {agent} go from {} to {}", rungs.start(), rungs.end())));
    }
    if rung > before && call.caller.account.rank < Rank::Founder {
        return Err(forbidden("only a founder may promote an agent"));
    }
    let (mut commit, switch) = (call.commit(), Switch::Merging);
    commit.expect(Stream::switches(), switches.version());
    commit.push(Stream::switches(), RungGranted { project: project.into(), agent, rung });
    match (agent, rung, before) {
        (Agent::Fixer, Autonomy::Auto, _) => {
            commit.push(Stream::switches(), SwitchTurnedOn { project: Some(project.into()), switch })
        }
        (Agent::Fixer, _, Autonomy::Auto) => {
            commit.push(Stream::switches(), SwitchTurnedOff { project: Some(project.into()), switch, why: None })
        }
        _ => {}
    }
    if call.log.append(commit).await? == roost_log::Verdict::Conflict {
        return Err(refused("someone has just changed a switch or a rung: look again"));
    }
    Ok(call.status_of(project, agent, &call.log.switches().await?).await?)
}

impl Call {
    /// The one that is named, or else all.
    pub(crate) fn projects(&self, of: OfProject) -> Answer<Vec<&str>> {
        match of.project {
            Some(name) => Ok(vec![self.config.project_named(Some(&name)).map_err(invalid)?]),
            None => Ok(self.config.projects.keys().map(String::as_str).collect()),
        }
    }

    async fn status_of(&self, project: &str, agent: Agent, switches: &Switches) -> Result<AgentStatus> {
        let (log, config, (rung, since)) = (&self.log, &self.config, switches.rung(project, agent));
        let (today, place, cap) = (chrono::Utc::now().date_naive(), Counter::hash(project), config.cap(project, agent));
        let marks = log.latest(&Stream::marks(agent, project), TrackRecord::LOOKED_AT).await?;
        let count = |kept| {
            marks.iter().filter(|mark| mark.position > since && mark.event == Event::from(WorkMarked { kept })).count()
                as u32
        };
        let record = TrackRecord { kept: count(true), corrected: count(false) };
        let held = Scheduled::ALL.iter().map(Scheduled::to_string).filter(|job| *job == agent.to_string());
        let jobs = held.chain(
            config.genres_in(project).into_iter().filter(|genre| genre.agent() == agent).map(|genre| genre.to_string()),
        );
        let route = config.route(project, &[&agent.to_string()]).into_iter().filter(|_| agent.asks_a_model());
        Ok(AgentStatus {
            name: agent.to_string(),
            project: project.into(),
            does: does(agent).into(),
            owner: config.teammate(agent).map(|own| own.owner.as_str()).or(config.owner_of(project)).map(String::from),
            is_paused: !switches.is_on(project, Switch::Agent(agent)),
            rungs: Autonomy::ALL.into_iter().filter(|rung| agent.rungs().contains(rung)).collect(),
            suggested_rung: record.suggests(agent, rung),
            schedules: jobs
                .filter_map(|job| config.schedule(project, &job).map(|schedule| (job, schedule.line().into())))
                .collect(),
            route: route.map(|model| model.name).collect(),
            jobs_today: log.counter(Counter::AgentJobs(agent, place, today)).await?,
            spent_today_usd: Money(log.counter(Counter::AgentSpend(agent, place, today)).await?).dollars(),
            jobs_cap: cap.jobs,
            spend_cap_usd: cap.spend,
            rung,
            record,
        })
    }
}
