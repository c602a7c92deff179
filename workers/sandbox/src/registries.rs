//! The proxy through which set-up reaches package registries, and nothing else.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use roost_config::secrets::variable;
use roost_toolchains::{host, list_definitions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;
use url::Url;

const MAX_HEAD_BYTES: usize = 64 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LOGGED_ADDRESSES: usize = 5;

/// The addresses that a run asked for and did not get.
#[derive(Clone, Default)]
pub struct ProxyLog {
    refused: BTreeSet<String>,
    unreachable: BTreeSet<String>,
}

impl ProxyLog {
    pub fn describe_failures(&self) -> Option<String> {
        let format_hosts = |addresses: &BTreeSet<String>| {
            Vec::from_iter(addresses.iter().map(|address| format!("{:?}", address.trim_end_matches(":443")))).join(", ")
        };
        let refused = (!self.refused.is_empty()).then(|| {
            let hosts = format_hosts(&self.refused);
            format!("Set-up may not reach {hosts}: if it needs that, add `registries = [{hosts}]` under `[sandbox]` in roost.toml.")
        });
        let unreachable = (!self.unreachable.is_empty()).then(|| {
            format!(
                "This host cannot connect to {}: check its network, or set HTTPS_PROXY or a mirror.",
                format_hosts(&self.unreachable)
            )
        });
        refused.into_iter().chain(unreachable).reduce(|first, second| format!("{first} {second}"))
    }
}

/// Returns the public registries, the host's mirrors and `other_hosts`, each as `host:port`.
pub fn list_allowed_addresses<'a>(other_hosts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let public = list_definitions().flat_map(|definition| definition.registries).copied();
    let mirrors = Vec::from_iter(host::list_mirror_env_vars().filter_map(variable));
    let mirrors = mirrors.iter().flat_map(|list| list.split([' ', ',', '|'])).filter_map(parse_address);
    public.map(with_port).chain(other_hosts.map(with_port)).chain(mirrors).collect()
}

pub fn with_port(host: &str) -> String {
    if host.contains(':') { host.into() } else { format!("{host}:443") }
}

pub fn parse_address(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

pub async fn serve(listener: UnixListener, allowed: Vec<String>, log: Arc<Mutex<ProxyLog>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(forward_connection(client, allowed.clone(), log.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn forward_connection(mut client: UnixStream, allowed: Vec<String>, log: Arc<Mutex<ProxyLog>>) -> Result<()> {
    let mut head = Vec::new();
    let (is_tunnel, target) = loop {
        ensure!(client.read_buf(&mut head).await? > 0 && head.len() < MAX_HEAD_BYTES, "no request");
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head)?.is_complete() {
            break (request.method == Some("CONNECT"), request.path.unwrap_or_default().to_owned());
        }
    };
    let address = if is_tunnel { target } else { parse_address(&target).context("no proxy request")? };
    let record_failure = |select: fn(&mut ProxyLog) -> &mut BTreeSet<String>| {
        if let Ok(mut log) = log.lock()
            && select(&mut log).len() < MAX_LOGGED_ADDRESSES
        {
            select(&mut log).insert(address.chars().take(100).collect());
        }
    };
    if !allowed.contains(&address) {
        record_failure(|log| &mut log.refused);
        let refusal = format!(
            "HTTP/1.1 403 {address} is not in sandbox.registries, or the canary's hosts\r\ncontent-length: 0\r\n\r\n"
        );
        client.write_all(refusal.as_bytes()).await?;
        bail!("refused");
    }
    let Ok(Ok(mut registry)) = tokio::time::timeout(CONNECT_TIMEOUT, connect_to_registry(&address, is_tunnel)).await
    else {
        record_failure(|log| &mut log.unreachable);
        client
            .write_all(format!("HTTP/1.1 502 {address} cannot be reached\r\ncontent-length: 0\r\n\r\n").as_bytes())
            .await?;
        bail!("unreachable");
    };
    if is_tunnel {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        registry.write_all(&head).await?;
    }
    Ok(tokio::io::copy_bidirectional(&mut client, &mut registry).await.map(drop)?)
}

/// Connects directly, or through the host's own proxy. Plain HTTP is tunnelled too: on a connection to that proxy
/// itself, a second request could name any host. The proxy's credentials stay in this process.
async fn connect_to_registry(address: &str, is_tls: bool) -> Result<TcpStream> {
    let destination = format!("{}://{address}", if is_tls { "https" } else { "http" }).parse()?;
    let Some(proxy) = Matcher::from_env().intercept(&destination) else {
        return Ok(TcpStream::connect(address).await?);
    };
    let mut stream =
        TcpStream::connect(parse_address(&proxy.uri().to_string()).context("the proxy has no address")?).await?;
    let authorization = proxy
        .basic_auth()
        .and_then(|value| value.to_str().ok())
        .map(|value| format!("Proxy-Authorization: {value}\r\n"));
    let request = format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{}\r\n", authorization.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head)?;
    ensure!(response.code.is_some_and(|code| (200..300).contains(&code)), "the proxy refused the tunnel");
    Ok(stream)
}
