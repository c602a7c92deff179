//! The one way out of a sandbox: a unix socket, which a small process inside offers on the sandbox's own loopback.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::Sandbox;
use crate::folders::Scratch;

pub const BRIDGE_URL: &str = "http://127.0.0.1:19999";
pub(crate) const SOCKET_INSIDE: &str = "/run/roost/door";

pub struct Door(Scratch);

impl Door {
    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("door")
    }
}

impl Sandbox {
    /// What a sandbox with this door sends to [`BRIDGE_URL`] arrives at the listener.
    pub(crate) fn door(&self) -> std::io::Result<(Door, UnixListener)> {
        let door = Door(self.0.folders.scratch()?);
        // A socket's path may have only 107 bytes, and the data folder's may be longer.
        let folder = std::fs::File::open(door.0.path())?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/door", folder.as_raw_fd()))?;
        self.0.account.give(&door.path())?;
        Ok((door, listener))
    }
}

/// Runs inside the sandbox, for as long as `command` does.
pub async fn bridge(command: &[String]) -> Result<ExitCode> {
    let listener = TcpListener::bind(BRIDGE_URL.trim_start_matches("http://")).await?;
    tokio::spawn(async move {
        while let Ok((mut inside, _)) = listener.accept().await {
            tokio::spawn(async move {
                inside.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut inside, &mut UnixStream::connect(SOCKET_INSIDE).await?).await
            });
        }
    });
    let (program, arguments) = command.split_first().context("no command to run")?;
    let status = tokio::process::Command::new(program).args(arguments).status().await?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
