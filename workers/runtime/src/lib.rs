//! What every worker shares: the consumer loop, shutdown and tracing. It knows no database.

mod consume;
mod metrics;
mod probe;
mod process;
mod progress;
mod slots;
pub mod trace;

pub use consume::{Handled, Turn, Worker, consume};
pub use metrics::Gauge;
pub use probe::{PROBE_VARIABLE, offer_probe};
pub use process::{Threads, main, stop_signal};
pub use progress::Progress;
pub use slots::Slot;
pub use tokio_util::sync::CancellationToken as Stop;
