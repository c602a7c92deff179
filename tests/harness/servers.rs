//! Real servers, as an operator would run them outside Nightroost.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use roost_host::Account;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::until;

/// Below the kernel's own range and below the one that `roost up` picks from.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| rand::random_range(10_000..20_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn test_tools() -> PathBuf {
    std::env::var("TEST_TOOLS").expect("run this through `make test`, which installs what it needs").into()
}

pub fn send_signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

pub fn megabytes(pid: u32, field: &str) -> f64 {
    procfs::process::Process::new(pid as i32).unwrap().smaps_rollup().unwrap().memory_map_rollup.0[0].extension.map
        [field] as f64
        / 1e6
}

pub fn open_temp_dir() -> TempDir {
    tempfile::Builder::new()
        .prefix("roost-test-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap()
}

pub fn spawn_quietly(command: &mut Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

pub async fn until_listening(port: u16) {
    until("a server listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
}

/// A copy of what `initdb` has made once, which spares each test a second of processor time.
pub fn blank_cluster(folder: &Path, owner: &str) {
    static MAKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let initdb = roost_supervisor::postgres_programs(Path::new("/nonexistent")).unwrap().join("initdb");
    let blank = test_tools()
        .join(format!("blank-{owner}-{}", std::os::unix::fs::MetadataExt::mtime(&initdb.metadata().unwrap())));
    let copy = |from: &Path, to: &Path| {
        assert!(std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success())
    };
    let making = MAKING.lock().unwrap();
    if !blank.exists() {
        let (made, account) = (open_temp_dir(), Account::unprivileged("postgres").unwrap());
        account.give(made.path()).unwrap();
        let mut command = account.command(&initdb, &[], "QUIT").unwrap().into_std();
        command
            .args(["--username", owner, "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"])
            .arg(made.path());
        assert!(command.output().unwrap().status.success());
        std::fs::create_dir_all(test_tools()).unwrap();
        let draft = blank.with_extension(std::process::id().to_string());
        copy(made.path(), &draft);
        let _ = std::fs::rename(draft, &blank);
    }
    drop(making);
    copy(&blank, folder);
    // Scenarios kill processes and never the machine, so they lose nothing by this. The timings keep fsync.
    if cfg!(debug_assertions) {
        std::fs::write(folder.join("postgresql.auto.conf"), "fsync = off").unwrap();
    }
}

pub struct Postgres {
    pub url: String,
    port: u16,
    server: Option<Child>,
    variables: Vec<(String, String)>,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::with(Vec::new()).await
    }

    pub async fn with(variables: Vec<(String, String)>) -> Self {
        let (folder, port) = (open_temp_dir(), free_port());
        Account::unprivileged("postgres").unwrap().give(folder.path()).unwrap();
        let url = format!("postgres://owner@127.0.0.1:{port}/postgres");
        let mut postgres = Self { url, port, server: None, variables, folder };
        blank_cluster(&postgres.folder.path().join("data"), "owner");
        postgres.resume().await;
        postgres
    }

    fn command(&self, program: &str) -> Command {
        let program = roost_supervisor::postgres_programs(Path::new("/nonexistent")).unwrap().join(program);
        let mut command =
            Account::unprivileged("postgres").unwrap().command(Path::new("/usr/bin/env"), &[], "QUIT").unwrap();
        // Set only once it is no longer root, or libfaketime would share memory that it then cannot open.
        command.args(self.variables.iter().map(|(name, value)| format!("{name}={value}"))).arg(program);
        command.arg("-D").arg(self.folder.path().join("data")).kill_on_drop(false);
        command
    }

    pub async fn resume(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-k", ""]).stderr(Stdio::null());
        self.server = Some(command.spawn().unwrap());
        until("Postgres is ready", async || roost_log::rehearse(&self.url).await.ok()).await;
    }

    /// It then refuses any connection without TLS, and its URL says to check the certificate.
    pub async fn require_tls(&mut self, key: &Path, certificate: &Path) {
        let data = self.folder.path().join("data");
        for (file, name) in [(key, "server.key"), (certificate, "server.crt")] {
            std::fs::copy(file, data.join(name)).unwrap();
            Account::unprivileged("postgres").unwrap().give(&data.join(name)).unwrap();
        }
        std::fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
        self.url += &format!("?sslmode=verify-full&sslrootcert={}", certificate.display());
        self.restart_with("ssl = on").await;
    }

    pub async fn restart_with(&mut self, settings: &str) {
        self.stop().await;
        std::fs::write(self.folder.path().join("data/postgresql.auto.conf"), settings).unwrap();
        self.resume().await;
    }

    pub async fn stop(&mut self) {
        let mut server = self.server.take().unwrap();
        send_signal(server.id().unwrap(), Signal::SIGINT);
        server.wait().await.unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(pid) = self.server.as_ref().and_then(Child::id) {
            send_signal(pid, Signal::SIGQUIT);
        }
    }
}

pub struct Garage {
    pub endpoint: String,
    _server: Child,
    _folder: TempDir,
}

impl Garage {
    const ACCESS_KEY: &str = "GK0123456789abcdef01234567";
    const SECRET_KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    /// Gives the world its keys, and returns its table for the configuration.
    pub fn for_world(&self, world: &mut super::World) -> String {
        world.set("ROOST_S3_ACCESS_KEY", Self::ACCESS_KEY);
        world.set("ROOST_S3_SECRET_KEY", Self::SECRET_KEY);
        format!("[blobs]\ns3_bucket = 'roost'\ns3_region = 'garage'\ns3_endpoint = '{}'\n", self.endpoint)
    }

    /// An S3 server with a bucket named `roost`. `make test` installs it, or names the tests that it leaves out.
    pub async fn start() -> Self {
        let program = test_tools().join("links/garage");
        let (folder, port, rpc_port) = (open_temp_dir(), free_port(), free_port());
        let (home, secret) = (folder.path().display(), Self::SECRET_KEY);
        let config = format!(
            "metadata_dir = '{home}/meta'\ndata_dir = '{home}/data'\nreplication_factor = 1\nrpc_secret = '{secret}'\n\
             rpc_bind_addr = '127.0.0.1:{rpc_port}'\nrpc_public_addr = '127.0.0.1:{rpc_port}'\n\
             [s3_api]\ns3_region = 'garage'\napi_bind_addr = '127.0.0.1:{port}'\n"
        );
        std::fs::write(folder.path().join("garage.toml"), config).unwrap();
        let garage = |line: &str| {
            let mut command = Command::new(&program);
            command.arg("--config").arg(folder.path().join("garage.toml")).args(line.split(' '));
            command
        };
        let server = spawn_quietly(&mut garage("server"));
        until_listening(port).await;
        until_listening(rpc_port).await;
        let node = String::from_utf8(garage("node id --quiet").output().await.unwrap().stdout).unwrap();
        for line in [
            &format!("layout assign --zone here --capacity 1G {:.16}", node),
            "layout apply --version 1",
            &format!("key import --yes {} {secret}", Self::ACCESS_KEY),
            "bucket create roost",
            &format!("bucket allow --read --write roost --key {}", Self::ACCESS_KEY),
        ] {
            let output = garage(line).output().await.unwrap();
            assert!(output.status.success(), "garage {line}: {}", String::from_utf8_lossy(&output.stderr));
        }
        Self { endpoint: format!("http://127.0.0.1:{port}"), _server: server, _folder: folder }
    }
}
