//! The private Postgres.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use roost_events::Role;
use roost_host::Account;
use roost_log::Login;

use crate::child::{Child, Output};
use crate::{DataFolder, free_address, wait_until};
use roost_host::write_private;

/// The folder of `postgres` and `initdb`: of the version that wrote `data`, or else the newest.
pub fn postgres_programs(data: &Path) -> Result<PathBuf> {
    let written_by =
        fs::read_to_string(data.join("postgres/data/PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
    let packaged = |version: u32| {
        [format!("/usr/lib/postgresql/{version}/bin"), format!("/usr/pgsql-{version}/bin")].map(PathBuf::from)
    };
    let on_path = which::which("initdb").ok().and_then(|initdb| Some(initdb.canonicalize().ok()?.with_file_name("")));
    let mut folders = (14..40)
        .rev()
        .filter(|version| written_by.is_none_or(|wrote: u32| wrote == *version))
        .flat_map(packaged)
        .chain(on_path);
    let package = written_by.map_or("postgresql".into(), |version| format!("postgresql-{version}"));
    folders.find(|folder| folder.join("postgres").exists()).with_context(|| {
        format!("Postgres is not installed: run `sudo apt-get install {package}`, or set ROOST_DATABASE_URL")
    })
}

/// Logins are shared by a whole Postgres server, so their names carry a mark of this installation.
pub fn logins(data: &DataFolder) -> Vec<Login> {
    let login = |&role: &Role| Login {
        role,
        name: format!("roost_{:.6}_{role}", data.secret("mark")),
        password: data.secret(&format!("postgres {role}")),
    };
    Role::ALL.iter().filter(|role| !role.is_confined()).map(login).collect()
}

/// Returns the server and its owner's URL.
pub(crate) async fn start(data: &DataFolder) -> Result<(Child, String)> {
    let (programs, account) = (postgres_programs(data.path())?, Account::unprivileged("postgres")?);
    let home = data.path().join("postgres");
    let cluster = home.join("data");
    roost_host::private_folder(&home)?;
    account.give(&home)?;
    let needs = [home.as_path(), programs.parent().unwrap_or(&programs)];
    let password = data.secret("postgres owner");

    if !cluster.exists() {
        // Made under another name, so that an interrupted start leaves no half cluster behind.
        let (draft, password_file) = (home.join("draft"), home.join("password"));
        let _ = fs::remove_dir_all(&draft);
        write_private(&password_file, &password)?;
        account.give(&password_file)?;
        let mut initdb = account.command(&programs.join("initdb"), &needs, "INT")?;
        initdb.args(["--username=roost", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--pwfile"]);
        let output = initdb.arg(&password_file).arg(&draft).output().await?;
        fs::remove_file(password_file)?;
        ensure!(
            output.status.success(),
            "cannot create the database: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        fs::rename(draft, &cluster)?;
    }

    let address = free_address()?;
    let mut server = account.command(&programs.join("postgres"), &needs, "INT")?;
    server.arg("-D").arg(&cluster).args([
        "-h",
        "127.0.0.1",
        "-p",
        &address.port().to_string(),
        "-k",
        "",
        "-c",
        "jit=off",
    ]);
    let pid_file = cluster.join("postmaster.pid");
    let child = Child::start("postgres", data, Output::File, server, Some(pid_file.clone()))?;
    // Its own account of its port and its state, as pg_ctl reads it.
    let port = address.port().to_string();
    let is_ready = async || {
        fs::read_to_string(&pid_file)
            .is_ok_and(|text| [&port, "ready"].iter().all(|fact| text.lines().any(|line| line.trim() == *fact)))
    };
    if let Err(error) = wait_until([&child].into_iter(), is_ready).await {
        child.ask_to_stop();
        return Err(error);
    }
    let url = format!("postgres://roost:{password}@{address}/postgres?sslmode=disable");
    write_private(&data.path().join("run/database"), &url)?;
    Ok((child, url))
}
