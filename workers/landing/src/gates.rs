use anyhow::Result;
use roost_events::landing::{Gate, GateChecked, Health};
use roost_events::{ItemId, Stream};
use roost_log::Commit;
use roost_stages::Context;

pub struct Reading {
    pub health: Health,
    pub culprits: Vec<ItemId>,
    pub detail: String,
}

impl Reading {
    pub fn of(health: Health, detail: impl ToString) -> Self {
        Self { health, culprits: Vec::new(), detail: detail.to_string() }
    }

    /// Only a change is recorded, and the team hears when a gate closes.
    pub async fn record(self, context: &Context, project: &str, gate: Gate, commit: &mut Commit) -> Result<()> {
        let Self { health, culprits, detail } = self;
        let gates = context.log.gates(project).await?;
        let last = gates.reading(gate).map(|(last, _)| last);
        if last.is_some_and(|last| last.health == health && last.culprits == culprits) {
            return Ok(());
        }
        if health.closes() && last.is_none_or(|last| last.health != health) {
            commit.notice(&format!(
                "The {gate} gate of {project} has closed: {}",
                detail.lines().next().unwrap_or_default()
            ));
        }
        let checked = GateChecked { gate, health, culprits, detail: commit.text(&detail) };
        commit.expect(Stream::gates(project), gates.version);
        commit.push(Stream::gates(project), checked);
        Ok(())
    }
}
