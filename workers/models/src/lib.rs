//! The one place that knows model vendors. Every request passes a [`Meter`] first.

mod anthropic;
mod conversation;
mod gateway;
mod meter;
mod openai;
mod provider;
mod turns;

pub use conversation::Conversation;
pub use gateway::Gateway;
pub use meter::{Meter, Metered};
pub use provider::Providers;
pub use turns::{Tool, ToolCall, ToolResult};
