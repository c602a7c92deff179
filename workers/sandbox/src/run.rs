//! One command in one sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use roost_events::job::{Failure, Halt};
use tokio::io::AsyncWriteExt;

use crate::bridge::{Door, SOCKET_INSIDE};
use crate::{Captured, Sandbox, WORK, broken, strays, watchdog};

const TMP_BYTES: u64 = 1 << 30;
/// Where a sandbox that has a door finds this executable.
pub(crate) const OWN_EXECUTABLE: &str = "/run/roost/bridge";

/// `sh -c script`, with `arguments` as `$1` and on. Text from a model or a report goes in those, never in the script.
#[derive(Default)]
pub struct Run<'a> {
    pub script: &'a str,
    pub arguments: &'a [&'a str],
    pub stdin: &'a [u8],
    pub variables: &'a [(&'a str, &'a str)],
    /// The one way out, if there is any.
    pub door: Option<&'a Door>,
    /// Further files of the host to show, read-only: each canonical path, and where it appears.
    pub shown: &'a [(PathBuf, PathBuf)],
    /// How much of stdout to keep.
    pub keep_bytes: usize,
}

impl<'a> Run<'a> {
    pub fn script(script: &'a str) -> Self {
        Self { script, keep_bytes: 16 * 1024, ..Self::default() }
    }

    /// A command that the operator or the repository wrote, with stderr in its place among stdout.
    pub fn command(command: &'a [&'a str; 1]) -> Self {
        Self { arguments: command, ..Self::script(r#"exec sh -c "$1" 2>&1"#) }
    }

    /// The same, in a folder of the repository.
    pub fn command_in(command_and_folder: &'a [&'a str; 2]) -> Self {
        Self { arguments: command_and_folder, ..Self::script(r#"exec 2>&1; cd "./$2" && exec sh -c "$1""#) }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub succeeded: bool,
    pub stdout: Captured,
    pub stderr: Captured,
}

impl Ran {
    pub fn output(&self) -> String {
        self.stdout.text() + &self.stderr.text()
    }
}

/// What a sandbox has beyond the host's view.
#[derive(Default)]
pub(crate) struct Launch {
    /// bubblewrap's arguments.
    mounts: Vec<OsString>,
    /// Set inside the sandbox, and visible in the host's process list. A [`Run`]'s own variables take precedence.
    pub env_vars: BTreeMap<String, String>,
}

impl Launch {
    fn add_mount(mut self, option: &str, paths: &[&Path]) -> Self {
        self.mounts.push(option.into());
        self.mounts.extend(paths.iter().map(OsString::from));
        self
    }

    pub fn mount_writable(self, source: &Path, target: &str) -> Self {
        self.add_mount("--bind", &[source, target.as_ref()])
    }

    pub fn mount_read_only(self, source: &Path, target: &str) -> Self {
        self.add_mount("--ro-bind", &[source, target.as_ref()])
    }

    /// Mounts a writable view of `source` whose changes are discarded.
    pub fn mount_copy(self, source: &Path, target: &str) -> Self {
        self.add_mount("--overlay-src", &[source]).add_mount("--tmp-overlay", &[target.as_ref()])
    }

    /// Mounts `/sandbox`. The first of `lower` is the lowest.
    pub fn mount_overlay(self, lower: &[PathBuf], upper: &Path, overlay_work: &Path) -> Self {
        let launch = lower.iter().fold(self, |launch, layer| launch.add_mount("--overlay-src", &[layer]));
        launch.add_mount("--overlay", &[upper, overlay_work, "/sandbox".as_ref()])
    }

    /// Provides the paths at which the clients of Postgres and MySQL look for a unix socket, and the list of processors,
    /// without which MongoDB does not start.
    pub fn mount_service_paths(mut self) -> Self {
        let arguments = "--size 1048576 --tmpfs /run/postgresql --size 1048576 --tmpfs /run/mysqld --symlink /run /var/run \
            --symlink /run/mysqld/mysqld.sock /tmp/mysql.sock \
            --ro-bind-try /sys/devices/system/cpu/possible /sys/devices/system/cpu/possible";
        self.mounts.extend(arguments.split_whitespace().map(OsString::from));
        self
    }
}

impl Sandbox {
    /// `launch` provides `/sandbox`, whose writes land in `written`. Dropping the future kills everything inside.
    pub(crate) async fn run(&self, launch: Launch, written: &Path, run: Run<'_>) -> Result<Ran, Halt> {
        let shared = &self.0;
        let bridge = std::env::current_exe().map_err(broken)?;
        let mut needs: Vec<&Path> = shared.view.sources.iter().map(AsRef::as_ref).collect();
        needs.extend([shared.folders.root.as_path()].into_iter().chain(run.door.map(|_| bridge.as_path())));
        needs.extend(run.shown.iter().map(|(source, _)| source.as_path()));

        let mut command = shared.account.command(&shared.bwrap, &needs, "KILL").map_err(broken)?;
        command.args(["--unshare-all", "--unshare-user", "--disable-userns", "--uid", "1000", "--gid", "1000"]);
        command.args(["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "sandbox"]);
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/tmp", "/dev/shm"] {
            command.args(["--size", &TMP_BYTES.to_string(), "--tmpfs", folder]);
        }
        command.args(&shared.view.arguments).args(&launch.mounts);
        for (source, at) in run.shown {
            command.arg("--ro-bind").args([source, at]);
        }
        if let Some(door) = run.door {
            command.arg("--ro-bind").arg(&bridge).arg(OWN_EXECUTABLE).arg("--bind").arg(door.path()).arg(SOCKET_INSIDE);
        }
        // These two are memory without a limit.
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK]);
        let host = shared.view.variables.iter().map(|(name, value)| (*name, value.as_str()));
        // The command starts with no environment. These stay off its arguments, which any user of the host can read.
        let languages = roost_toolchains::list_definitions().flat_map(|definition| definition.env_vars).copied();
        command.envs(VARIABLES.into_iter().chain(languages).chain(host).chain(run.variables.iter().copied()));
        let limits = &shared.limits;
        command.args(["--", "/usr/bin/prlimit", "--core=0"]);
        command.args([
            format!("--nproc={}", limits.processes),
            format!("--fsize={}", limits.disk_mb << 20),
            "--".into(),
        ]);
        command.args(run.door.iter().flat_map(|_| [OWN_EXECUTABLE, "bridge"]));
        // A repository chooses these. In the environment of the processes above, `LD_PRELOAD` would apply outside.
        let is_overridden = |name: &str| run.variables.iter().any(|(own, _)| *own == name);
        let env_vars = launch.env_vars.iter().filter(|(name, _)| !is_overridden(name));
        command.args(["/usr/bin/env", "--"]).args(env_vars.map(|(name, value)| format!("{name}={value}")));
        command.args(["/bin/sh", "-c", run.script, "sh"]).args(run.arguments);

        let mut strays = strays::Ending(Some(written));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(broken)?;
        let pipes = (|| Some((child.id()?, child.stdin.take()?, child.stdout.take()?, child.stderr.take()?)))();
        let (pid, mut stdin, stdout, stderr) = pipes.context("bubblewrap has no pipes").map_err(broken)?;
        let finish = async {
            let feed = async move { Ok(stdin.write_all(run.stdin).await.is_ok()) };
            tokio::try_join!(child.wait(), Captured::read(stdout, run.keep_bytes), Captured::read(stderr, 4096), feed)
        };
        tokio::select! {
            finished = finish => {
                let (status, stdout, stderr, _) = finished.map_err(broken)?;
                strays.0.take();
                Ok(Ran { succeeded: status.success(), stdout, stderr })
            }
            limit = watchdog::watch(pid, written.into(), limits) => Err(Halt::failed(Failure::SandboxLimit, limit)),
        }
    }
}

const VARIABLES: [(&str, &str); 6] = [
    ("HOME", "/sandbox/home"),
    ("USER", "sandbox"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("CI", "true"),
    ("NO_COLOR", "1"),
];
