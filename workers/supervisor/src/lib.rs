//! Runs everything on one machine: a private Postgres and NATS, and a process for each role with only its own secrets.

mod child;
mod data;
mod nats;
mod postgres;
mod roles;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use backon::{ConstantBuilder, Retryable};
use roost_config::{Config, secrets};
use roost_events::Role;
use roost_keeper::{Backup, Keeper, Restored};

use child::{Child, Output};
pub use data::{DataFolder, InUse, private_database, running_instance};
pub use nats::{nats_password, nats_server, nats_url};
pub use postgres::{logins, postgres_programs};
pub use roles::{agent_command, agent_executable};

const START_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Options<'a> {
    pub config: &'a Config,
    pub listen: Option<SocketAddr>,
    /// Without them the instance answers questions and records decisions, and does no work.
    pub with_workers: bool,
    /// Send the roles' logs to files in the data folder, and not to stderr.
    pub quiet: bool,
}

pub struct Instance {
    pub url: String,
    pub token: String,
    /// In the order that they stop: each group while those that it reports to still run.
    groups: Vec<Vec<Child>>,
    keeper: Option<(Arc<Keeper>, tokio::task::JoinHandle<()>)>,
    data: DataFolder,
}

impl Instance {
    /// Returns once `/healthz` answers 200. A child that dies later is started again.
    pub async fn start(data: DataFolder, options: Options<'_>) -> Result<Self> {
        let listen = match options.listen {
            // After a kill, the last instance's `web` may take a moment to let go of it.
            Some(address) => (async || TcpListener::bind(address)?.local_addr())
                .retry(ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(10))
                .await
                .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?,
            None => free_address()?,
        };
        let token = data.owners_token();
        let mut instance =
            Self { url: format!("http://{}", reachable(listen)), token, groups: Vec::new(), keeper: None, data };
        match instance.launch(listen, &options).await {
            Ok(()) => Ok(instance),
            Err(error) => {
                instance.stop().await;
                Err(error)
            }
        }
    }

    async fn launch(&mut self, listen: SocketAddr, options: &Options<'_>) -> Result<()> {
        let (data, config) = (&self.data, options.config);
        if options.with_workers {
            // Said here in one line, rather than by a worker that fails again and again.
            config.models.values().try_for_each(|model| model.keys().map(drop))?;
            rehearse_sandbox(config, data.path()).await?;
        }

        let owner_url = match secrets::variable(secrets::DATABASE_URL) {
            Some(url) => url,
            None => {
                let (server, url) = postgres::start(data).await?;
                self.groups.insert(0, vec![server]);
                if roost_log::is_outdated(&url).await? {
                    roost_keeper::back_up(&url, config, data.path(), Err("before-migration-")).await?;
                }
                url
            }
        };
        let private_nats =
            (options.with_workers && secrets::variable(secrets::NATS_URL).is_none()).then(free_address).transpose()?;
        if let Some(address) = private_nats {
            self.groups.insert(0, vec![nats::start(data, address).await?]);
        }
        let logins = logins(data);
        roost_log::provision(&owner_url, &logins).await?;
        let keeper_url = owner_url.clone();

        let wiring = roles::Wiring {
            data,
            config,
            owner_url,
            logins,
            private_nats,
            listen,
            broker: free_address()?,
            token: &self.token,
        };
        let start = |role: &Role| {
            let output = if options.quiet { Output::File } else { Output::Stderr };
            Child::start(&role.to_string(), data, output, wiring.command(*role)?, None)
        };
        let all: &[&[Role]] =
            &[&[Role::Web, Role::Relay, Role::Broker, Role::Fetch, Role::Apply], &[Role::Agent, Role::Verify]];
        let groups: &[&[Role]] = if options.with_workers { all } else { &[&[Role::Web]] };
        for group in groups {
            self.groups.insert(0, group.iter().map(start).collect::<Result<_>>()?);
        }

        if options.with_workers {
            let keeper = Arc::new(Keeper::open(&keeper_url, config, data.path()).await?);
            self.keeper = Some((keeper.clone(), tokio::spawn(async move { keeper.keep().await })));
        }

        let (http, health) =
            (reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, format!("{}/healthz", self.url));
        let is_healthy = async || http.get(&health).send().await.is_ok_and(|response| response.status().is_success());
        wait_until(self.groups.iter().flatten(), is_healthy).await?;
        data.announce(&self.url, &self.token, options.with_workers)
    }

    pub async fn stop(self) {
        self.data.withdraw();
        if let Some((keeper, keeping)) = self.keeper {
            keeping.abort();
            let _ = keeping.await;
            let _ = tokio::time::timeout(Duration::from_secs(2), keeper.checkpoint_now()).await;
        }
        for group in self.groups {
            group.iter().for_each(Child::ask_to_stop);
            for child in group {
                child.stopped().await;
            }
        }
    }
}

/// Nothing is moved until an outside database has taken the backup's tables.
pub async fn restore(backup: &Backup, config: &Config, path: &Path) -> Result<Restored> {
    let lock = || DataFolder::lock(path)?.ok().context("the data folder is in use: stop its instance first");
    let (data, outside, tables) = (lock()?, secrets::variable(secrets::DATABASE_URL), backup.folder.join("tables"));
    if let Some(url) = &outside {
        roost_log::load(url, &tables, backup.schema).await?;
    }
    roost_keeper::restore_keys(backup, data.path())?;
    drop(data);
    // Its passwords now come from the backup's secret.
    let data = lock()?;
    let (server, url) = match outside {
        Some(url) => (None, url),
        None => postgres::start(&data).await.map(|(server, url)| (Some(server), url))?,
    };
    let restoring = async {
        if server.is_some() {
            roost_log::load(&url, &tables, backup.schema).await?;
        }
        roost_log::provision(&url, &logins(&data)).await?;
        roost_keeper::restore(backup, &url, config, data.path()).await
    };
    let restored = restoring.await;
    if let Some(server) = server {
        server.ask_to_stop();
        server.stopped().await;
    }
    restored
}

pub async fn rehearse_sandbox(config: &Config, data: &Path) -> Result<()> {
    roles::rehearse(agent_command(Role::Verify, config, data)?.arg("rehearse-sandbox")).await
}

pub async fn rehearse_model(config: &Config, data: &Path, label: &str) -> Result<()> {
    roles::rehearse(agent_command(Role::Agent, config, data)?.args(["rehearse-model", label])).await
}

async fn wait_until<'a>(
    children: impl Iterator<Item = &'a Child> + Clone,
    is_ready: impl AsyncFn() -> bool,
) -> Result<()> {
    let started = Instant::now();
    while !is_ready().await {
        if let Some(complaint) = children.clone().find_map(Child::complaint) {
            bail!(complaint);
        }
        ensure!(started.elapsed() < START_TIMEOUT, "the instance did not start within {} s", START_TIMEOUT.as_secs());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// Below the ports that the kernel hands out, so that no connection takes it while its server restarts.
fn free_address() -> Result<SocketAddr> {
    let mut tries = (0..100).map(|_| TcpListener::bind(("127.0.0.1", rand::random_range(20_000..32_000))));
    Ok(tries.find_map(Result::ok).context("there is no free port on 127.0.0.1")?.local_addr()?)
}

fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { SocketAddr::from(([127, 0, 0, 1], listen.port())) } else { listen }
}
