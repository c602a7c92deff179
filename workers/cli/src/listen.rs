//! Serves a role's routes until it is asked to stop.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::{Listener, ListenerExt};
use roost_runtime::Stop;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// For requests that have begun. A client that never ends its own cannot hold the process.
const DRAIN: Duration = Duration::from_secs(10);

/// `tls` is the certificate's file and its key's.
pub async fn serve(address: SocketAddr, tls: Option<(&Path, &Path)>, router: Router, stop: Stop) -> Result<()> {
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let Some((certificate, key)) = tls else {
        return drain(listener.tap_io(|connection| drop(connection.set_nodelay(true))), router, stop).await;
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read a certificate from {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read a key from {}", key.display()))?;
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the certificate and the key do not go together")?;
    let listener = tls_listener::TlsListener::new(TlsAcceptor::from(Arc::new(config)), listener);
    drain(listener.tap_io(|connection| drop(connection.get_ref().0.set_nodelay(true))), router, stop).await
}

async fn drain(listener: impl Listener<Addr = SocketAddr>, router: Router, stop: Stop) -> Result<()> {
    tokio::select! {
        served = axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned()) => Ok(served?),
        () = async { stop.cancelled().await; tokio::time::sleep(DRAIN).await } => Ok(()),
    }
}
