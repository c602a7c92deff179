//! `roost worker`: the roles, and the features that fetch and apply run.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use roost_bus::Bus;
use roost_config::secrets;
use roost_events::Role;
use roost_log::Log;
use roost_runtime::{Stop, Threads};
use roost_stages::{Context, Feature, Routine, Stage};

use crate::Common;
use crate::listen::serve;
use crate::serve::{DEFAULT_LISTEN, address};

fn features() -> Vec<Box<dyn Feature>> {
    vec![Box::<roost_panel::Panel>::default(), Box::new(roost_fixer::Fixer), Box::new(roost_environment::SetupAgent)]
}

fn routines() -> Vec<Box<dyn Routine>> {
    vec![
        Box::new(roost_intake::Intake),
        Box::<roost_landing::Landing>::default(),
        Box::new(roost_environment::BaseCheck),
        Box::new(roost_wren::Wren),
        Box::new(roost_outbox::Outbox),
        Box::new(roost_brief::Briefs),
        Box::new(roost_analyst::Analyst),
        Box::new(roost_changelog::Changelog),
        Box::new(roost_lessons::Tutor),
        Box::new(roost_papers::Papers(vec![
            Box::new(roost_changelog::Changelog),
            Box::new(roost_lark::Brief),
            Box::new(roost_lark::Digest),
            Box::new(roost_lark::Tasks),
            Box::new(roost_lessons::Tutor),
            Box::new(roost_teammates::Teammates),
        ])),
    ]
}

/// Fetch or apply, as the context says, with every feature.
pub async fn stage(context: Context) -> Result<Stage> {
    Stage::start(context, features(), routines()).await
}

#[derive(Args)]
pub struct Worker {
    /// web, relay, broker, fetch, apply; or one of agent and verify
    #[arg(required = true, value_parser = role)]
    roles: Vec<Role>,
    /// Where `web` listens
    #[arg(long, default_value = DEFAULT_LISTEN, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// Where `broker` listens
    #[arg(long, default_value = secrets::DEFAULT_BROKER, value_name = "ADDR", value_parser = address)]
    broker_listen: SocketAddr,
    /// With it, `broker` speaks TLS: a certificate and its chain, as PEM
    #[arg(long, value_name = "FILE", requires = "broker_key")]
    broker_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "broker_cert")]
    broker_key: Option<PathBuf>,
}

fn role(name: &str) -> Result<Role> {
    name.parse()
        .map_err(|_| anyhow!("use one of {}", Role::ALL.iter().map(Role::to_string).collect::<Vec<_>>().join(", ")))
}

impl Worker {
    pub fn service_name(&self) -> String {
        self.roles.iter().fold("roost".into(), |name, role| format!("{name}-{role}"))
    }

    pub fn threads(&self) -> Threads {
        if matches!(self.roles[..], [role] if role != Role::Web) { Threads::One } else { Threads::EachCore }
    }

    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        if let Some(role) = self.roles.iter().find(|role| role.is_confined()) {
            ensure!(
                self.roles.len() == 1,
                "{role} shares a process with no other role: start it with a command of its own"
            );
            // With the environment as it is, so that it can refuse a credential rather than have one hidden from it.
            let mut agent = std::process::Command::new(roost_supervisor::agent_executable()?);
            agent.envs(common.config.iter().map(|path| ("ROOST_CONFIG", path))).env("ROOST_DATA", common.data()?);
            return Err(agent.arg(role.to_string()).exec().into());
        }

        let stop = roost_runtime::stop_signal()?;
        let config = Arc::new(common.config()?);
        let log = Log::connect(
            &secrets::required(secrets::DATABASE_URL)?,
            roost_keeper::blob_store(&config, &common.data()?)?,
        )
        .await?;
        let cache = common.cache()?;
        let mut parts = Vec::new();
        for &role in &self.roles {
            let bus = if role.uses_bus() {
                Some(Bus::connect(&secrets::required(secrets::NATS_URL)?, role).await?)
            } else {
                None
            };
            parts.push((Context { role, log: log.clone(), config: config.clone(), cache: cache.clone() }, bus));
        }
        let probed = parts.clone();
        roost_runtime::offer_probe(stop.clone(), move || reach_services(probed.clone())).await?;
        futures::future::try_join_all(parts.into_iter().map(|(context, bus)| self.play(context, bus, stop.clone())))
            .await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn play(&self, context: Context, bus: Option<Bus>, stop: Stop) -> Result<()> {
        match (context.role, bus) {
            (Role::Broker, _) => {
                let tls = self.broker_cert.as_deref().zip(self.broker_key.as_deref());
                serve(self.broker_listen, tls, roost_broker::router(context.log), stop).await?
            }
            (Role::Relay, Some(bus)) => {
                _ = stop.run_until_cancelled(roost_relay::run(context.log, bus, context.config)).await
            }
            (role, Some(bus)) => {
                let slots = context.config.workers.at_once.get();
                roost_runtime::consume(bus, role, slots, stage(context).await?, stop).await?
            }
            (_, None) => {
                let instance = roost_commands::Instance { log: context.log, config: context.config };
                let web = roost_web::Web { instance: instance.clone(), token: secrets::required(secrets::TOKEN)? };
                tokio::select! {
                    served = serve(self.listen, None, roost_web::router(web), stop) => served?,
                    () = instance.count_uptime() => {}
                    () = instance.carry_out_acceptances() => {}
                    () = instance.export_gauges() => {}
                }
            }
        }
        Ok(())
    }
}

async fn reach_services(parts: Vec<(Context, Option<Bus>)>) -> Result<()> {
    for (Context { role, log, .. }, bus) in parts {
        log.head().await?;
        if let Some(bus) = bus {
            bus.queue(if role == Role::Relay { Role::Fetch } else { role }).await?;
        }
    }
    Ok(())
}
