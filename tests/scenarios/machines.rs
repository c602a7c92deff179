//! The roles as on many machines, each with only its own files and secrets, and TLS to everything.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::*;

#[tokio::test]
async fn many_machines_fix_over_tls_while_a_nats_node_is_lost_and_a_worker_drains() {
    let (mut world, mut garage, mut postgres) = (World::new("").await, Garage::start().await, Postgres::start().await);
    let (key, certificate) = self_signed(&world.path(""));
    postgres.require_tls(&key, &certificate).await;
    // Garage has no TLS of its own.
    let _in_front = Wire::into_path_of(&mut garage.endpoint, Some((&key, &certificate))).await;
    let blobs = garage.for_world(&mut world);
    world.configure(&format!("{SONNET}{blobs}[fixer]\nretries = 0\nagent_command = '''sleep 2\n{}'''", honest_fix()));
    world.repository.commit(&[("noise.txt", &hex::encode(Vec::from_iter((0..400_000).map(|_| rand::random::<u8>()))))]);
    world.set("SSL_CERT_FILE", certificate.display());
    let mut cluster = Cluster::with(postgres, &world, 3, Some((key, certificate))).await;

    let mut distrusting = cluster.command(&world, "agent");
    Ran::from(distrusting.env_remove("SSL_CERT_FILE")).await.assert_error("cannot connect to NATS");
    let _workers =
        cluster.start(&world, &["web", "relay", "relay", "broker", "fetch", "fetch", "verify", "apply", "apply"]).await;
    let probe = format!("127.0.0.1:{}", free_port());
    let mut first = spawn_quietly(cluster.command(&world, "agent").env("ROOST_PROBE", &probe));
    let readiness =
        async || world.http.get(format!("http://{probe}/readyz")).send().await.ok().map(|answer| answer.status());
    until("the agent is ready", async || readiness().await.filter(|status| *status == 200)).await;

    let item = world.alert(1).await;
    world.until_doing(&item, "agent command").await;
    let _second = spawn_quietly(&mut cluster.command(&world, "agent"));
    cluster.lose_the_streams_leader(&world).await;
    send_signal(first.id().unwrap(), Signal::SIGTERM);
    assert!(first.wait().await.unwrap().success());

    let told: Value = world.until_state(&item, "fixed").await;
    assert!(told["cost_usd"].as_f64() < Some(0.1), "the attempt was lost, and not handed back");
    assert_eq!((world.repository.fix_branches().len(), world.model.seen().len()), (1, 8));
    assert!(!world.path("agent-host/blobs").exists() && !world.path("fetch-host/blobs").exists());
    world.until_settled().await;
    assert_eq!(world.api("check").await.unwrap()["faults"], serde_json::json!([]));
}
