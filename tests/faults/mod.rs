//! Runs under faults. The suite has short ones; `make chaos`, `make simulate` and `make soak` have long ones.

pub mod chaos;
mod checker;
mod disk;
mod gate;
mod load;
pub mod simulation;
mod stage;
