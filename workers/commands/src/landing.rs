//! What people decide about landing: commits, switches, gates and deploys.

use anyhow::Result;
use chrono::Utc;
use roost_events::job::Patch;
use roost_events::landing::{GateOverridden, Switch, SwitchTurnedOff, SwitchTurnedOn};
use roost_events::people::Rank;
use roost_events::{Event, ItemId, Stream};
use roost_log::Commit;

use crate::wire::*;
use crate::{Answer, Call, forbidden, invalid, refused};

pub async fn diff(call: &Call, Id { id }: Id) -> Answer<Diff> {
    let item = call.log.item(&ItemId(call.find(&id).await?.id)).await?;
    let none = || refused(format!("{} has no proven fix", item.id));
    let (commit, patch) = item.fix.commit.clone().zip(item.fix.patch.as_ref()).ok_or_else(none)?;
    Ok(Diff { commit, trusted: patch.trusted, diff: call.log.value::<Patch>(&patch.patch).await?.text() })
}

pub async fn pause(call: &Call, which: Turn) -> Answer<Vec<SwitchStatus>> {
    turn(call, which, false).await
}

pub async fn resume(call: &Call, which: Turn) -> Answer<Vec<SwitchStatus>> {
    turn(call, which, true).await
}

async fn turn(call: &Call, turn: Turn, on: bool) -> Answer<Vec<SwitchStatus>> {
    let switches = call.switches_in(&call.projects(OfProject { project: turn.project.clone() })?);
    let names: Vec<_> = switches.iter().map(Switch::to_string).collect();
    let known = switches.into_iter().zip(&names).find(|(_, name)| **name == turn.switch);
    let (switch, _) =
        known.ok_or_else(|| invalid(format!("there is no switch {}: use one of {}", turn.switch, names.join(", "))))?;
    if on && !switch.starts_on() && call.caller.account.rank < Rank::Founder {
        return Err(forbidden(format!("only a founder may turn {switch} on")));
    }
    // A project that is added later starts on trial, so a trial is ended by name.
    let is_for_all = turn.project.is_none() && (switch.starts_on() || !on);
    let project = (!is_for_all)
        .then(|| call.config.project_named(turn.project.as_deref()).map(String::from))
        .transpose()
        .map_err(invalid)?;
    let mut commit = call.commit();
    let event: Event = match on {
        true => SwitchTurnedOn { project, switch }.into(),
        false => SwitchTurnedOff { project, switch, why: commit.text(&turn.reason.unwrap_or_default()) }.into(),
    };
    commit.push(Stream::switches(), event);
    call.log.append(commit).await?;
    Ok(call.switched_off().await?)
}

pub async fn gate(call: &Call, of: OfProject) -> Answer<GateStatus> {
    Ok(call.gate(call.config.project_named(of.project.as_deref()).map_err(invalid)?).await?)
}

pub async fn override_gate(call: &Call, asked: Override) -> Answer<GateStatus> {
    let project = call.config.project_named(asked.project.as_deref()).map_err(invalid)?;
    if call.gate(project).await?.open {
        return Err(refused("the gate is open"));
    }
    let mut commit = call.commit();
    let reason = commit.text(asked.reason.trim()).ok_or_else(|| invalid("give a reason for the override"))?;
    commit.push(Stream::gates(project), GateOverridden { reason });
    call.log.append(commit).await?;
    Ok(call.gate(project).await?)
}

pub async fn deployed(call: &Call, deploy: NewDeploy) -> Answer<NewDeploy> {
    let project = call.config.project_named(deploy.project.as_deref()).map_err(invalid)?;
    let news = Commit::deployed(call.caller.actor(), project, &deploy.commit, Utc::now(), deploy.release.as_deref());
    call.log.append(news.ok_or_else(|| invalid("give the commit's id, in at least seven digits"))?).await?;
    Ok(NewDeploy { project: Some(project.into()), ..deploy })
}

impl Call {
    async fn gate(&self, project: &str) -> Result<GateStatus> {
        let (gates, configured, now) = (self.log.gates(project).await?, self.config.gates_of(project), Utc::now());
        let mut readings = Vec::new();
        for &gate in &configured {
            let (checked, since) = gates.reading(gate).cloned().unzip();
            let detail = self.log.text(checked.as_ref().and_then(|checked| checked.detail)).await?;
            readings.push(GateReading { gate, health: checked.map(|checked| checked.health), since, detail });
        }
        let reason = self.log.text(gates.overridden(now).map(|overridden| overridden.reason)).await?;
        let overridden = Some(reason).filter(|reason| !reason.is_empty());
        Ok(GateStatus {
            open: gates.holding(&configured, &[], now).is_none(),
            project: project.into(),
            gates: readings,
            overridden,
        })
    }

    fn switches_in(&self, projects: &[&str]) -> Vec<Switch> {
        let mut switches = Switch::ALL.to_vec();
        for agent in projects.iter().flat_map(|project| self.config.agents_in(project)).map(Switch::Agent) {
            switches.extend(Some(agent).filter(|agent| !switches.contains(agent)));
        }
        switches
    }

    pub(crate) async fn switched_off(&self) -> Result<Vec<SwitchStatus>> {
        let (switches, mut off) = (self.log.switches().await?, Vec::new());
        for project in self.config.projects.keys() {
            for switch in self.switches_in(&[project]).into_iter().filter(|switch| !switches.is_on(project, *switch)) {
                let why = match switches.last_turned(project, switch).map(|last| &last.event) {
                    Some(Event::SwitchTurnedOff(SwitchTurnedOff { why: why @ Some(_), .. })) => {
                        self.log.text(*why).await?
                    }
                    Some(_) => "a person paused it".into(),
                    None => "the project is on trial".into(),
                };
                off.push(SwitchStatus { project: project.clone(), switch: switch.to_string(), why });
            }
        }
        Ok(off)
    }
}
