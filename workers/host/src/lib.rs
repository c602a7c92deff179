//! Finding programs on this machine, and starting them without root.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};
use tokio::process::Command;

/// Looks on `PATH`, and in the `sbin` folders that an ordinary user's `PATH` lacks.
pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/local/sbin:/usr/sbin"), "/"))
        .ok()
        .with_context(|| format!("{name} is not installed: run `sudo apt-get install {package}`"))
}

pub fn private_folder(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Whole or not at all, and for its owner's eyes only.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    std::io::Write::write_all(&mut file, content.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// Who a child process runs as: the current user, or in root's place a user without rights.
#[derive(Clone, Debug)]
pub struct Account {
    instead_of_root: Option<(u32, u32)>,
    setpriv: PathBuf,
}

impl Account {
    pub fn current() -> Result<Self> {
        Ok(Self { instead_of_root: None, setpriv: program("setpriv", "util-linux")? })
    }

    /// For root: the user `name`, or `nobody` if there is none.
    pub fn unprivileged(name: &str) -> Result<Self> {
        let mut account = Self::current()?;
        if Uid::effective().is_root() {
            let user = User::from_name(name)?;
            account.instead_of_root = Some(user.map_or((65534, 65534), |user| (user.uid.as_raw(), user.gid.as_raw())));
        }
        Ok(account)
    }

    pub fn give(&self, path: &Path) -> std::io::Result<()> {
        self.instead_of_root.map_or(Ok(()), |(uid, gid)| std::os::unix::fs::lchown(path, Some(uid), Some(gid)))
    }

    /// A command with an empty environment, which gets `signal` when this process dies.
    ///
    /// `needs` may lie behind a folder that only root can enter, as all of `/root` does. The child then gets its own
    /// view of the file system, in which that folder is open and holds nothing else. The paths must be canonical.
    pub fn command(&self, executable: &Path, needs: &[&Path], signal: &str) -> Result<Command> {
        let behind: Vec<_> = needs.iter().filter_map(|path| Some((self.closed_ancestor(path)?, *path))).collect();
        let mut command = Command::new(&self.setpriv);
        if !behind.is_empty() {
            command = Command::new(program("bwrap", "bubblewrap")?);
            command.args(["--die-with-parent", "--dev-bind", "/", "/"]);
            for closed in behind.iter().map(|(closed, _)| closed).collect::<BTreeSet<_>>() {
                command.args(["--perms", "0755", "--tmpfs"]).arg(closed);
            }
            for (_, path) in behind {
                command.args(["--perms", "0755", "--dir"]).args(path.parent()).arg("--bind").args([path, path]);
            }
            // bubblewrap gives up the right to signal another user's process. A shell between them keeps it.
            command.args(["/bin/sh", "-c", r#""$@"; exit"#, "sh"]).arg(&self.setpriv);
        }
        if let Some((uid, gid)) = self.instead_of_root {
            command
                .args([format!("--reuid={uid}"), format!("--regid={gid}")])
                .args(["--clear-groups", "--inh-caps=-all"]);
        }
        command.args(["--pdeathsig", signal, "--"]).arg(executable);
        // Its own group keeps a terminal's Ctrl-C from it, so that its parent decides the order of stopping.
        command.env_clear().current_dir("/").process_group(0).kill_on_drop(true);
        Ok(command)
    }

    fn closed_ancestor<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.instead_of_root?;
        path.ancestors().skip(1).filter(|folder| folder.metadata().is_ok_and(|about| about.mode() & 0o001 == 0)).last()
    }
}
