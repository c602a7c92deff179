//! The command for each role. Its environment starts empty, and gets only what that role may hold.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use roost_config::{Config, secrets};
use roost_events::Role;
use roost_host::Account;
use roost_log::Login;
use roost_toolchains::host::{PROXIES, list_sandbox_env_vars};
use tokio::process::Command;

use crate::{DataFolder, nats};

/// None of these is a secret.
const SETTINGS: &[&str] =
    &["PATH", "HOME", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", secrets::MODEL, secrets::MODEL_URL];

pub(crate) struct Wiring<'a> {
    pub data: &'a DataFolder,
    pub config: &'a Config,
    pub owner_url: String,
    pub logins: Vec<Login>,
    pub private_nats: Option<SocketAddr>,
    pub listen: SocketAddr,
    pub broker: SocketAddr,
    pub token: &'a str,
}

impl Wiring<'_> {
    pub fn command(&self, role: Role) -> Result<Command> {
        let mut command;
        if let Some(login) = self.logins.iter().find(|login| login.role == role) {
            command = base_command(&std::env::current_exe()?, role, self.config, self.data.path())?;
            command.env(secrets::DATABASE_URL, login.url(&self.owner_url)?).arg("worker");
            pass_on(&mut command, PROXIES);
        } else {
            command = agent_command(role, self.config, self.data.path())?;
            command.env(secrets::BROKER_URL, format!("http://{}", self.broker));
        }
        command.arg(role.to_string());
        match role {
            Role::Web => command.env(secrets::TOKEN, self.token).arg(format!("--listen={}", self.listen)),
            Role::Broker => command.arg(format!("--broker-listen={}", self.broker)),
            _ => command.env(secrets::NATS_URL, self.nats_url(role)?),
        };
        Ok(command)
    }

    fn nats_url(&self, role: Role) -> Result<String> {
        if let Some(address) = self.private_nats {
            return Ok(nats::nats_url(self.data, &address.to_string(), role));
        }
        let own = format!("{}_{}", secrets::NATS_URL, role.to_string().to_uppercase());
        secrets::variable(&own).map_or_else(|| secrets::required(secrets::NATS_URL), Ok)
    }
}

pub fn agent_executable() -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("roost-agent");
    ensure!(path.exists(), "{} is missing: install both of Nightroost's executables side by side", path.display());
    Ok(path)
}

/// `roost-agent`, before its subcommand.
pub fn agent_command(role: Role, config: &Config, data: &Path) -> Result<Command> {
    let mut command = base_command(&agent_executable()?, role, config, data)?;
    pass_on(&mut command, &[&list_sandbox_env_vars(), PROXIES].concat());
    Ok(command)
}

fn base_command(executable: &Path, role: Role, config: &Config, data: &Path) -> Result<Command> {
    let mut command = Account::current()?.command(executable, &[], "KILL")?;
    pass_on(&mut command, &[SETTINGS, roost_runtime::trace::VARIABLES, &config.secrets_of(role)].concat());
    command.env("ROOST_DATA", data).env("ROOST_CONFIG", config.path.as_deref().unwrap_or(Path::new("/dev/null")));
    Ok(command)
}

fn pass_on(command: &mut Command, names: &[&str]) {
    command.envs(names.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
}

pub(crate) async fn rehearse(command: &mut Command) -> Result<()> {
    let output = command.output().await.context("cannot start roost-agent")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("roost: ")
    );
    Ok(())
}
