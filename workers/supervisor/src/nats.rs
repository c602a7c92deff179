//! The private NATS.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use roost_events::Role;
use roost_host::Account;

use crate::child::{Child, Output};
use crate::{DataFolder, wait_until};
use roost_host::write_private;

pub fn nats_server() -> Result<PathBuf> {
    roost_host::program("nats-server", "nats-server")
}

pub fn nats_password(data: &DataFolder, role: Role) -> String {
    data.secret(&format!("nats {role}"))
}

/// `servers` has commas between them. Any user that they name gives way to the role's own.
pub fn nats_url(data: &DataFolder, servers: &str, role: Role) -> String {
    let with_user = |server: &str| {
        let (scheme, rest) = server.trim().split_once("://").unwrap_or(("nats", server.trim()));
        format!("{scheme}://roost-{role}:{}@{}", nats_password(data, role), rest.rsplit('@').next().unwrap_or(rest))
    };
    Vec::from_iter(servers.split(',').map(with_user)).join(",")
}

pub(crate) async fn start(data: &DataFolder, address: SocketAddr) -> Result<Child> {
    let (store, config) = (data.path().join("nats"), data.path().join("run/nats.conf"));
    roost_host::private_folder(&store)?;
    write_private(
        &config,
        &format!("listen: \"{address}\"\n{}", roost_bus::authorization(|role| nats_password(data, role))),
    )?;

    let mut server = Account::current()?.command(&nats_server()?, &[], "INT")?;
    server.arg("--config").arg(config).args(["--jetstream", "--store_dir"]).arg(store);
    let child = Child::start("nats", data, Output::File, server, None)?;
    if let Err(error) =
        wait_until([&child].into_iter(), async || tokio::net::TcpStream::connect(address).await.is_ok()).await
    {
        child.ask_to_stop();
        return Err(error);
    }
    Ok(child)
}
