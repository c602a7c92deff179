//! Lark tells the team what has happened and what needs them, and takes the tasks that they answer with.

mod brief;
mod digest;
mod facts;
mod tasks;

pub use brief::Brief;
pub use digest::Digest;
pub use tasks::Tasks;

roost_config::prompts!("lark": BRIEF = "brief", TASKS = "tasks");
