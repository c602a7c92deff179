//! A project's test environment: the scheduled check of its base, and the agent that repairs it.

mod base_check;
mod setup_agent;

pub use base_check::BaseCheck;
pub use setup_agent::SetupAgent;

roost_config::prompts!("environment_setup": SYSTEM = "system", TASK = "task");
