//! What a cached environment with Postgres and Redis adds to a test run.

use std::time::Duration;

use super::{RUNS, report};
use crate::harness::*;

const TEST_COMMAND: &str = "test = 'python3 -m unittest'\n";
const ENVIRONMENT: &str =
    "setup = 'pip install six'\nprepare = 'cat migrations/*.sql | psql -q'\nservices = ['postgres', 'redis']";
const TABLE_COUNT: usize = 200;

pub async fn environments() {
    for (label, environment) in [("without services", ""), ("with Postgres and Redis", ENVIRONMENT)] {
        let world = World::new("").await.with_toolchains();
        let create_table = |index| {
            format!(
                "create table t{index} (id serial primary key, name text); insert into t{index} (name) select md5(n::text) from generate_series(1, 1000) n;\n"
            )
        };
        let migration = String::from_iter((0..TABLE_COUNT).map(create_table));
        world.repository.commit(&[
            (".roost/policy.toml", &format!("{TEST_COMMAND}{environment}")),
            ("migrations/1.sql", &migration),
        ]);
        assert_eq!(world.check_project().await["ok"], true);

        let (mut durations, mut repeated_steps) = (Vec::new(), 0);
        for run in 0..RUNS {
            world.repository.commit(&[("shop/version.py", &format!("VERSION = {run}"))]);
            let check = world.check_project().await;
            durations.push(Duration::from_secs_f64(check["seconds"].as_f64().unwrap()));
            let progress = check["stderr"].to_string();
            repeated_steps += ["... installing", "... initializing", "... running"]
                .map(|step| progress.matches(step).count())
                .iter()
                .sum::<usize>();
        }
        report(&format!("a test run on a new commit, {label}"), durations);
        println!("steps of set-up or prepare that were repeated in {RUNS} commits, {label}: {repeated_steps}");
    }
}
