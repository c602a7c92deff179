//! Whatever dies in the middle of a fix, the fix ends in exactly one branch.

use nix::sys::signal::Signal;

use crate::harness::*;

/// The agent and the tests are slow enough to be caught in the act.
async fn slow_world() -> World {
    let world = World::running(&format!("[fixer]\nretries = 0\nagent_command = '''sleep 2\n{}'''", honest_fix())).await;
    world.repository.commit(&[("tests/__init__.py", "import time\ntime.sleep(0.5)\n")]);
    world
}

async fn assert_one_branch(world: World, item: &str) {
    world.until_state(item, "fixed").await;
    assert_eq!(world.repository.fix_branches(), [format!("roost/{item}")]);
    assert_eq!(world.repository.git(&["rev-list", "--count", &format!("main..roost/{item}")]), "1");
    assert_eq!(world.events("fix.branch_written").await.len(), 1);
    assert_eq!(world.model.seen().len(), 8, "no answer was paid for twice");
    world.finish().await;
}

async fn kill_during(process: &str, doing: &str) {
    let world = slow_world().await;
    let item = world.alert(1).await;
    world.until_doing(&item, doing).await;
    send_signal(world.pid(process), Signal::SIGKILL);
    assert_one_branch(world, &item).await;
}

macro_rules! killing {
    ($($test:ident: $process:literal during $doing:literal;)*) => {
        $(#[tokio::test]
        async fn $test() {
            kill_during($process, $doing).await;
        })*
    };
}

killing! {
    killing_web: "web" during "agent command";
    killing_the_relay: "relay" during "agent command";
    killing_the_broker: "broker" during "agent command";
    killing_fetch: "fetch" during "agent command";
    killing_verify: "verify" during "the new test";
    killing_apply: "apply" during "the new test";
    killing_nats: "nats" during "agent command";
    killing_postgres: "postgres" during "agent command";
}

#[tokio::test]
async fn killing_the_agent_costs_its_whole_reservation_and_not_the_retry() {
    let world = slow_world().await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    send_signal(world.pid("agent"), Signal::SIGKILL);
    assert!(world.until_state(&item, "fixed").await["cost_usd"].as_f64() > Some(1.5));
    assert_has(world.why(&item).await, "was charged its whole reservation, $1.50");
    assert_one_branch(world, &item).await;
}

#[tokio::test]
async fn killing_the_supervisor_ends_its_children_and_the_next_start_carries_on() {
    let mut world = slow_world().await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    let children =
        ["web", "relay", "broker", "fetch", "agent", "verify", "apply", "nats", "postgres"].map(|name| world.pid(name));
    world.stop(Signal::SIGKILL).await;
    let is_alive = |pid: &u32| procfs::process::Process::new(*pid as i32).is_ok_and(|process| process.is_alive());
    until("every child has ended", async || (!children.iter().any(is_alive)).then_some(())).await;
    world.up().await;
    assert_one_branch(world, &item).await;
}

#[tokio::test]
async fn deleting_the_data_of_nats_loses_no_work() {
    let world = slow_world().await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    // With apply frozen, the agent's result is on the bus and nowhere else but the log.
    send_signal(world.pid("apply"), Signal::SIGSTOP);
    until("the result is in", async || (world.events("job.attempt_ended").await.len() == 9).then_some(())).await;
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    let nats = world.pid("nats");
    send_signal(nats, Signal::SIGSTOP);
    std::fs::remove_dir_all(world.path("data/nats")).unwrap();
    send_signal(world.pid("apply"), Signal::SIGKILL);
    send_signal(nats, Signal::SIGKILL);
    assert_one_branch(world, &item).await;
}

#[tokio::test]
async fn deleting_the_data_of_a_running_nats_loses_no_work() {
    let world = slow_world().await;
    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    std::fs::remove_dir_all(world.path("data/nats")).unwrap();
    assert_one_branch(world, &item).await;
}

#[tokio::test]
async fn a_branch_that_was_written_but_not_recorded_is_found_again() {
    let world = World::new("").await;
    let first = world.fix_with(&honest_fix()).await.value();
    // The same request makes apply write the branch once more, as it would after a crash.
    let again = world.fix_with(&honest_fix()).await.value();
    assert_eq!((&again["outcome"], &again["proof"]["commit"]), (&first["outcome"], &first["proof"]["commit"]));
    assert_eq!(world.events("fix.branch_written").await.len(), 2);
    assert_eq!(world.repository.fix_branches().len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn work_that_keeps_failing_is_parked_in_view_and_can_be_sent_again() {
    let postgres = Postgres::start().await;
    let mut world = World::new(SONNET).await;
    world.set("ROOST_DATABASE_URL", &postgres.url);
    world.up().await;
    std::fs::rename(world.path("shop"), world.path("away")).unwrap();
    let item = world.alert(1).await;
    world.until_doing(&item, "retrying after an error").await;

    // Spares the test the two minutes that the retries take.
    let database = sqlx::PgPool::connect(&postgres.url).await.unwrap();
    sqlx::query("UPDATE work SET redeliveries = redeliveries + 5").execute(&database).await.unwrap();
    world.until_doing(&item, "parked").await;
    assert_has(world.roost(&["status"]).await.stdout, "is not a folder");

    std::fs::rename(world.path("away"), world.path("shop")).unwrap();
    assert_has(world.roost(&["retry"]).await.stdout, "sent again: 1");
    world.until_state(&item, "fixed").await;
    assert_eq!(world.events("work.parked").await.len(), 1);
    world.finish().await;
}
