//! A copy-on-write layer over an environment.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use roost_events::job::{Failure, Halt};
use tokio::net::UnixListener;
use walkdir::{DirEntry, WalkDir};

use crate::environment::Installation;
use crate::folders::Scratch;
use crate::run::Launch;
use crate::{Door, Ran, Run, Sandbox, WORK, broken};

const MAX_DIFF_BYTES: usize = 8 << 20;
const MAX_READ_BYTES: usize = 128 << 20;

/// A git folder that knows only the base tree. Only our own commands see it, and what they write there is discarded.
pub(crate) const GIT_INSIDE: &str = "/run/roost/git";
pub(crate) const GIT_VARIABLES: &[(&str, &str)] = &[
    ("GIT_DIR", GIT_INSIDE),
    ("GIT_WORK_TREE", WORK),
    // The sandbox's home and tool folders are the agent's to write, so no setting or program comes from them.
    ("HOME", "/tmp"),
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
];

pub struct Workspace {
    pub(crate) sandbox: Sandbox,
    /// The lowest first.
    pub(crate) lower: Vec<PathBuf>,
    pub(crate) upper: Scratch,
    pub(crate) overlay_work: Scratch,
    git: Option<PathBuf>,
    /// Absent in the workspaces that build the cached layers.
    pub(crate) installation: Option<Arc<Installation>>,
}

impl Workspace {
    pub(crate) fn over(sandbox: Sandbox, lower: Vec<PathBuf>, git: Option<PathBuf>) -> std::io::Result<Self> {
        let (upper, overlay_work) = (sandbox.0.folders.scratch()?, sandbox.0.folders.scratch()?);
        Ok(Self { sandbox, lower, upper, overlay_work, git, installation: None })
    }

    pub(crate) fn get_installation(&self) -> Result<&Installation, Halt> {
        self.installation.as_deref().ok_or_else(|| broken(anyhow::anyhow!("the workspace has no environment")))
    }

    /// A workspace that starts as this one stands. Do not change this one while it is in use.
    pub fn fork(&self) -> Result<Self, Halt> {
        let lower = self.lower.iter().cloned().chain([self.upper.path().into()]).collect();
        let fork = Self::over(self.sandbox.clone(), lower, self.git.clone()).map_err(broken)?;
        Ok(Self { installation: self.installation.clone(), ..fork })
    }

    /// A fork with these programs in a folder of its home.
    pub fn with_programs(&self, folder: &str, programs: &[(&str, &str)]) -> Result<Self, Halt> {
        let fork = self.fork()?;
        // Safe from the host only because nothing has run in this layer yet.
        let folder = fork.upper.path().join("home").join(folder);
        let written = std::fs::create_dir(&folder).and_then(|()| {
            programs.iter().try_for_each(|(name, content)| std::fs::write(folder.join(name), content))?;
            let mut paths = programs.iter().map(|(name, _)| folder.join(name)).chain([folder.clone()]);
            paths.try_for_each(|path| std::fs::set_permissions(path, Permissions::from_mode(0o755)))
        });
        written.map(|()| fork).map_err(broken)
    }

    /// The regular files that runs in this workspace wrote, chosen by their path below `/sandbox`, in path order.
    pub async fn written(&self, wanted: fn(&str) -> bool) -> Result<Vec<Vec<u8>>, Halt> {
        let top = self.upper.path().to_owned();
        let read = move || {
            let is_wanted =
                |file: &DirEntry| file.path().strip_prefix(&top).is_ok_and(|path| wanted(&path.to_string_lossy()));
            let files = WalkDir::new(&top)
                .sort_by_file_name()
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_file());
            let mut room = MAX_READ_BYTES as u64;
            let fits = |file: &DirEntry| {
                file.metadata().ok().and_then(|about| room.checked_sub(about.len())).map(|left| room = left).is_some()
            };
            files.filter(is_wanted).filter(fits).flat_map(|file| std::fs::read(file.path())).collect()
        };
        tokio::task::spawn_blocking(read).await.map_err(broken)
    }

    /// The text of each file, which is empty if there is none.
    pub async fn read_all(&self, paths: &[&str]) -> Result<Vec<String>, Halt> {
        let script = r#"for path; do test -f "$path" && tr -d '\0' < "$path"; printf '\0'; done"#;
        let ran = self.run(Run { arguments: paths, keep_bytes: MAX_READ_BYTES, ..Run::script(script) }).await?;
        let all =
            ran.stdout.whole().ok_or_else(|| Halt::failed(Failure::SandboxLimit, "the changed files are too large"))?;
        Ok(String::from_utf8_lossy(&all).split_terminator('\0').map(String::from).collect())
    }

    pub async fn write(&self, path: &str, content: &[u8]) -> Result<Ran, Halt> {
        let script = r#"mkdir -p -- "$(dirname -- "$1")" && cat > "$1""#;
        self.run(Run { arguments: &[path], stdin: content, ..Run::script(script) }).await
    }

    pub async fn changed_paths(&self) -> Result<Vec<String>, Halt> {
        let script = "git ls-files -z --modified --others --exclude-standard";
        let listed = self.git(Run { keep_bytes: MAX_DIFF_BYTES, ..Run::script(script) }).await?.stdout.text();
        Ok(listed.split_terminator('\0').map(String::from).collect())
    }

    pub fn door(&self) -> Result<(Door, UnixListener), Halt> {
        self.sandbox.door().map_err(broken)
    }

    pub async fn run(&self, run: Run<'_>) -> Result<Ran, Halt> {
        self.sandbox.run(self.create_launch(), self.upper.path(), run).await
    }

    /// Runs a script of ours that calls git.
    pub async fn git(&self, run: Run<'_>) -> Result<Ran, Halt> {
        let launch = self.git.iter().fold(self.create_launch(), |launch, git| launch.mount_copy(git, GIT_INSIDE));
        self.sandbox.run(launch, self.upper.path(), Run { variables: GIT_VARIABLES, ..run }).await
    }

    /// Everything that differs from the base, less ignored files.
    pub async fn diff(&self) -> Result<Bytes, Halt> {
        let script = "git add --all && git diff-index --cached --patch --binary --no-renames refs/base";
        let ran = self.git(Run { keep_bytes: MAX_DIFF_BYTES, ..Run::script(script) }).await?;
        if !ran.succeeded {
            return Err(Halt::failed(Failure::InvalidAnswer, format!("the edits make no diff: {}", ran.stderr.text())));
        }
        let too_large = || Halt::failed(Failure::SandboxLimit, format!("the diff is over {} MB", MAX_DIFF_BYTES >> 20));
        ran.stdout.whole().map(Bytes::from).ok_or_else(too_large)
    }

    pub async fn apply(&self, patch: &[u8]) -> Result<(), Halt> {
        if patch.is_empty() {
            return Ok(());
        }
        match self.git(Run { stdin: patch, ..Run::script("git apply --whitespace=nowarn") }).await? {
            ran if ran.succeeded => Ok(()),
            ran => Err(Halt::failed(
                Failure::InvalidAnswer,
                format!("The patch does not apply to the base: {}", ran.output()),
            )),
        }
    }

    pub(crate) fn create_launch(&self) -> Launch {
        Launch::default().mount_overlay(&self.lower, self.upper.path(), self.overlay_work.path())
    }
}
