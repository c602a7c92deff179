//! Roles that an operator starts one by one against their own Postgres and NATS, and a clock that a test can set.

use std::path::PathBuf;

use serde_json::Value;
use tokio::process::{Child, Command};

use super::*;

pub const CLUSTER_TOKEN: &str = "made-up-token";

pub struct Cluster {
    pub broker: String,
    /// A key's file and its certificate's.
    tls: Option<(PathBuf, PathBuf)>,
    /// Each with the port of its monitoring.
    nats: Vec<(Child, u16)>,
    #[allow(dead_code, reason = "only the timings read it")]
    pub postgres: Postgres,
}

impl Cluster {
    pub async fn on(postgres: Postgres, world: &World) -> Self {
        Self::with(postgres, world, 1, None).await
    }

    pub async fn with(postgres: Postgres, world: &World, nodes: usize, tls: Option<(PathBuf, PathBuf)>) -> Self {
        let ports = Vec::from_iter((0..nodes).map(|_| [free_port(), free_port(), free_port()]));
        let urls = |scheme: &str, which: usize| {
            Vec::from_iter(ports.iter().map(|ports| format!("{scheme}://127.0.0.1:{}", ports[which])))
        };
        let mut provision = world.command(&["provision", "--out=provisioned"]);
        provision.env("ROOST_NATS_URL", urls(if tls.is_some() { "tls" } else { "nats" }, 0).join(","));
        let ran = Ran::from(provision.env("ROOST_DATABASE_URL", &postgres.url).env("ROOST_TOKEN", CLUSTER_TOKEN)).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);

        let secured =
            tls.as_ref().map(|(key, certificate)| format!("tls {{ key_file: {key:?}, cert_file: {certificate:?} }}"));
        let mut nats = Vec::new();
        for [port, route, monitor] in &ports {
            let cluster =
                format!("cluster {{ name: roost, listen: '127.0.0.1:{route}', routes: {:?} }}", urls("nats", 1));
            let (store, file) = (world.path(&format!("nats-{port}")), format!("nats-{port}.conf"));
            let own = format!(
                "server_name: n{port}\nlisten: '127.0.0.1:{port}'\nhttp: '127.0.0.1:{monitor}'\njetstream {{ store_dir: {store:?} }}"
            );
            let parts = [
                own.as_str(),
                "include provisioned/nats-users.conf",
                secured.as_deref().unwrap_or(""),
                if nodes > 1 { &cluster } else { "" },
            ];
            world.write(&file, parts.join("\n"));
            nats.push((
                spawn_quietly(Command::new(roost_supervisor::nats_server().unwrap()).arg("-c").arg(world.path(&file))),
                *monitor,
            ));
            until_listening(*port).await;
        }
        // Where the harness looks for it.
        world.write("data/token", CLUSTER_TOKEN);
        Self { broker: format!("127.0.0.1:{}", free_port()), tls, nats, postgres }
    }

    pub fn variables(world: &World, role: &str) -> Vec<(String, String)> {
        let provisioned = std::fs::read_to_string(world.path(&format!("provisioned/{role}.env"))).unwrap();
        provisioned
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// With TLS, each role also has a data folder of its own.
    pub fn command(&self, world: &World, role: &str) -> Command {
        let mut worker = world.command(&["worker", role, "--listen", &world.url[7..], "--broker-listen", &self.broker]);
        worker.envs(Self::variables(world, role));
        if let Some((key, certificate)) = &self.tls {
            worker
                .arg("--broker-key")
                .arg(key)
                .arg("--broker-cert")
                .arg(certificate)
                .env("ROOST_DATA", world.path(&format!("{role}-host")));
        }
        if ["agent", "verify"].contains(&role) {
            world
                .variables
                .keys()
                .filter(|name| name.starts_with("ROOST_") && *name != "ROOST_MODEL_KEY")
                .for_each(|name| _ = worker.env_remove(name));
            worker.env(
                "ROOST_BROKER_URL",
                format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.broker),
            );
        }
        if role != "agent" {
            worker.env_remove("ROOST_MODEL_KEY");
        }
        worker
    }

    /// They run until they are dropped.
    pub async fn start(&self, world: &World, roles: &[&str]) -> Vec<Child> {
        let workers = roles.iter().map(|role| spawn_quietly(&mut self.command(world, role))).collect();
        until("web is ready", async || world.is_healthy().await.then_some(())).await;
        workers
    }

    pub async fn lose_the_streams_leader(&mut self, world: &World) {
        for (server, monitor) in &mut self.nats {
            let get = async |path| {
                world
                    .http
                    .get(format!("http://127.0.0.1:{monitor}/{path}"))
                    .send()
                    .await
                    .unwrap()
                    .json::<Value>()
                    .await
                    .unwrap()
            };
            if get("jsz?streams=true").await["account_details"][0]["stream_detail"][0]["cluster"]["leader"]
                == get("varz").await["server_name"]
            {
                return server.kill().await.unwrap();
            }
        }
        panic!("no node leads the stream");
    }
}

/// The time of day of every process that is started with its variables, through libfaketime.
pub struct Clock(pub PathBuf);

impl Clock {
    pub fn variables(&self) -> Vec<(String, String)> {
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        let variables = [
            ("LD_PRELOAD", library.as_str()),
            ("FAKETIME_TIMESTAMP_FILE", self.0.to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("NO_FAKE_STAT", "1"),
            ("TZ", "UTC"),
            // Under a false clock, the allocator's own thread never gets to sleep.
            ("_RJEM_MALLOC_CONF", "background_thread:false"),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }

    /// It runs on from there.
    pub fn set(&self, time: roost_events::Time) {
        self.write(format!("{:+}", (time - chrono::Utc::now()).num_seconds() + 1));
    }

    pub fn stop_at(&self, time: roost_events::Time) {
        self.write(time.format("%F %T").to_string());
    }

    fn write(&self, setting: String) {
        let next = self.0.with_extension("next");
        std::fs::write(&next, setting).unwrap();
        std::fs::rename(next, &self.0).unwrap();
    }
}
