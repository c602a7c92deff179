use roost_events::job::Heartbeat;
use tokio::sync::watch;

/// What an attempt is doing, for its heartbeats and for whoever is watching the item.
#[derive(Clone, Default)]
pub struct Progress(watch::Sender<Heartbeat>);

impl Progress {
    pub fn doing(&self, what: impl Into<String>) {
        self.0.send_modify(|beat| beat.doing = what.into());
    }

    pub fn count_tool_call(&self) {
        self.0.send_modify(|beat| beat.tool_calls += 1);
    }

    pub fn now(&self) -> Heartbeat {
        self.0.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Heartbeat> {
        self.0.subscribe()
    }
}
