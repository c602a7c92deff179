//! A lane whose pull requests keep being closed or reverted pauses itself.

use anyhow::Result;
use roost_events::item::Item;
use roost_events::landing::{LaneScored, Switch, SwitchTurnedOff};
use roost_events::{Event, Stream};
use roost_log::Commit;

use crate::round::Round;

const LOOKED_AT: i64 = 5;
const TOO_MANY: usize = 3;

impl Round<'_> {
    /// Only what has happened since a person last resumed the lane counts.
    pub async fn score(&self, item: &Item, kept: bool, commit: &mut Commit) -> Result<()> {
        let Some(lane) = item.lane().filter(|_| item.landing.pushed.is_some()) else { return Ok(()) };
        let (log, stream, switch) = (&self.context.log, Stream::lane(self.name, lane), Switch::Lane(lane));
        let switches = log.switches().await?;
        let since = switches.last_turned(self.name, switch).map_or(0, |turned| turned.position);
        let earlier = log.latest(&stream, LOOKED_AT - 1).await?;
        let lost = earlier
            .iter()
            .filter(|record| record.position > since && record.event == Event::from(LaneScored { kept: false }))
            .count();
        if !kept && lost + 1 >= TOO_MANY && switches.is_on(self.name, switch) {
            let why = format!("{} of its last {LOOKED_AT} pull requests were closed or reverted", lost + 1);
            commit.notice(&format!(
                "The {lane} lane of {} has paused, because {why}. `roost resume {lane}` starts it again.",
                self.name
            ));
            self.turn_off(switch, &why, commit);
        }
        commit.push(stream, LaneScored { kept });
        Ok(())
    }

    pub fn turn_off(&self, switch: Switch, why: &str, commit: &mut Commit) {
        let turned = SwitchTurnedOff { project: Some(self.name.into()), switch, why: commit.text(why) };
        commit.push(Stream::switches(), turned);
    }
}
