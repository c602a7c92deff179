//! A network between a client and a server of the test's own, which can stall, break, or put TLS in front.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone, Copy, Default)]
struct Weather {
    stalls: u32,
    cuts: u32,
}

#[derive(Clone)]
pub struct Wire(watch::Sender<Weather>);

impl Wire {
    /// Points `url` at the wire, which leads to where it pointed. `tls` is a key's file and its certificate's.
    pub async fn into_path_of(url: &mut String, tls: Option<(&Path, &Path)>) -> Self {
        let port = reqwest::Url::parse(url).unwrap().port().unwrap();
        let (listener, wire) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Self(watch::Sender::default()));
        *url = url.replace(&format!(":{port}"), &format!(":{}", listener.local_addr().unwrap().port()));
        let acceptor = tls.map(|(key, certificate)| {
            *url = url.replace("http:", "https:");
            let (chain, key) =
                (vec![CertificateDer::from_pem_file(certificate).unwrap()], PrivateKeyDer::from_pem_file(key).unwrap());
            TlsAcceptor::from(Arc::new(
                ServerConfig::builder_with_provider(default_provider().into())
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_no_client_auth()
                    .with_single_cert(chain, key)
                    .unwrap(),
            ))
        });
        let carrier = wire.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (wire, acceptor) = (carrier.clone(), acceptor.clone());
                tokio::spawn(async move {
                    client.set_nodelay(true).ok()?;
                    match acceptor {
                        Some(acceptor) => wire.carry(acceptor.accept(client).await.ok()?, port).await,
                        None => wire.carry(client, port).await,
                    }
                });
            }
        });
        wire
    }

    async fn carry(&self, mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16) -> Option<()> {
        let (mut server, mut weather) = (TcpStream::connect(("127.0.0.1", port)).await.ok()?, self.0.subscribe());
        server.set_nodelay(true).ok()?;
        let (mut copying, cuts) =
            (std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server)), weather.borrow().cuts);
        loop {
            let now = Some(*weather.borrow_and_update()).filter(|now| now.cuts == cuts)?;
            tokio::select! {
                _ = &mut copying, if now.stalls == 0 => return None,
                _ = weather.changed() => {}
            }
        }
    }

    /// Nothing passes for that long. Then it all goes on, or with `then_cut` every connection breaks.
    pub fn stall(&self, length: Duration, then_cut: bool) {
        let wire = self.clone();
        wire.0.send_modify(|weather| weather.stalls += 1);
        tokio::spawn(async move {
            tokio::time::sleep(length).await;
            wire.0.send_modify(|weather| {
                *weather = Weather { stalls: weather.stalls - 1, cuts: weather.cuts + u32::from(then_cut) }
            });
        });
    }
}
