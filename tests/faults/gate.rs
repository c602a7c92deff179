//! Stands between one worker and Postgres, speaking its protocol, and holds each `append` until it is given a fate.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};

/// A worker that gets no verdict has an error, as it would from a broken connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Passes,
    RequestLost,
    ReplyLost,
}

pub struct Held(oneshot::Sender<(Fate, oneshot::Sender<()>)>);

impl Held {
    /// Returns once Postgres is done with it.
    pub async fn release(self, fate: Fate) {
        let (done, is_done) = oneshot::channel();
        self.0.send((fate, done)).unwrap();
        is_done.await.unwrap();
    }
}

/// The URL to use in place of `url`, and the appends that arrive there.
pub async fn in_front_of(url: &str) -> (String, mpsc::UnboundedReceiver<Held>) {
    let (mut url, listener) = (reqwest::Url::parse(url).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (port, (holder, held)) = (url.port().unwrap(), mpsc::unbounded_channel());
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(carry(client, TcpStream::connect(("127.0.0.1", port)).await.unwrap(), holder.clone()));
        }
    });
    (format!("{url}?sslmode=disable"), held)
}

/// Each has a letter for its type, but for a client's first.
async fn message(from: &mut (impl AsyncRead + Unpin), type_bytes: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; type_bytes + 4];
    from.read_exact(&mut bytes).await.ok()?;
    bytes.resize(type_bytes + u32::from_be_bytes(*bytes.last_chunk()?) as usize, 0);
    from.read_exact(&mut bytes[type_bytes + 4..]).await.ok()?;
    Some(bytes)
}

async fn carry(mut client: TcpStream, mut server: TcpStream, holder: mpsc::UnboundedSender<Held>) {
    [&client, &server].iter().for_each(|end| end.set_nodelay(true).unwrap());
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let released = Mutex::new(None::<(Fate, oneshot::Sender<()>)>);
    let is_locking = AtomicBool::new(false);
    let has_fate = |fate| released.lock().unwrap().as_ref().is_some_and(|(given, _)| *given == fate);
    let requests = async {
        let (mut from, mut to, mut statement) = (BufReader::new(from_client), BufWriter::new(to_server), None);
        for type_bytes in [0].into_iter().chain(std::iter::repeat(1)) {
            let bytes = message(&mut from, type_bytes).await?;
            let field =
                |number| bytes.get(5..).and_then(|body| body.split(|byte| *byte == 0).nth(number)).map(Vec::from);
            match bytes[0] {
                b'P' if field(1)?.starts_with(b"SELECT * FROM append(") => statement = field(0),
                b'P' if field(1)?.starts_with(b"SELECT pg_try_advisory_lock") => is_locking.store(true, Relaxed),
                b'B' if field(1) == statement => {
                    let (decide, decided) = oneshot::channel();
                    holder.send(Held(decide)).ok()?;
                    *released.lock().unwrap() = Some(decided.await.ok()?);
                }
                _ => {}
            }
            if bytes[0] == b'S' || !has_fate(Fate::RequestLost) {
                to.write_all(&bytes).await.ok()?;
            }
            if from.buffer().is_empty() {
                to.flush().await.ok()?;
            }
        }
        Some(())
    };
    let replies = async {
        let (mut from, mut to) = (BufReader::new(from_server), BufWriter::new(to_client));
        while let Some(bytes) = message(&mut from, 1).await {
            // It would wait for a worker that is paused until it is done, so its connection breaks instead.
            if bytes[0] == b'D' && is_locking.swap(false, Relaxed) && bytes.ends_with(&[0]) {
                break;
            }
            if bytes[0] != b'D' || !has_fate(Fate::ReplyLost) {
                to.write_all(&bytes).await.ok()?;
            }
            released.lock().unwrap().take_if(|_| bytes[0] == b'Z').into_iter().for_each(|(_, done)| _ = done.send(()));
            if from.buffer().is_empty() {
                to.flush().await.ok()?;
            }
        }
        Some(())
    };
    tokio::select! { _ = requests => {}, _ = replies => {} }
}
