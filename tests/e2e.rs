//! Scenarios against the real executables, with real Postgres, NATS, git, bubblewrap and S3.
//! Hosted models and Sentry cannot run here, so `harness` stands in for them over their own protocols.

mod faults;
mod harness;

mod scenarios {
    mod agents;
    mod audit;
    mod base_checks;
    mod bug_loop;
    mod changelog;
    mod coding_agents;
    mod commands;
    mod console;
    mod crashes;
    mod dependencies;
    mod doors;
    mod duplicates;
    mod environments;
    mod erasure;
    mod event_log;
    mod faults;
    mod fixer;
    mod forge_faults;
    mod gateway;
    mod hindsight;
    mod installs;
    mod intake;
    mod isolation;
    mod landing;
    mod lark;
    mod lessons;
    mod limits;
    mod locate;
    mod machines;
    mod mail;
    mod models;
    mod operations;
    mod outbox;
    mod panel;
    mod parsers;
    mod proof;
    mod rules;
    mod runners;
    mod services;
    mod sources;
    mod toolchains;
    mod upgrade;
    mod wren;
}
