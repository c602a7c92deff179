//! Git. Only plumbing that reads and writes objects: no checkout, no hook and no filter ever runs.

mod change;
mod compare;
mod history;
mod remote;
mod submodules;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub use change::{BranchState, Refused};
pub use compare::{Change, Holds};
pub use history::{History, Logged, Touched, without_number};
pub use remote::Remote;

#[derive(Clone, Debug)]
pub struct Repository {
    git_dir: PathBuf,
}

/// A commit and its tree.
#[derive(Clone, Debug)]
pub struct Revision {
    pub repository: Repository,
    pub commit: String,
    pub tree: String,
}

#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub blob: String,
}

impl Repository {
    pub async fn open(path: &Path) -> Result<Self> {
        ensure!(path.is_dir(), "{} is not a folder: give the path of a git repository", path.display());
        let found = line(git().current_dir(path).args(["rev-parse", "--absolute-git-dir"]), b"").await;
        match found {
            Err(error) if error.to_string().contains("not a git repository") => {
                bail!(
                    "{} is not a git repository: give the path of one, or run `git init` there and commit",
                    path.display()
                )
            }
            found => Ok(Self { git_dir: found?.into() }),
        }
    }

    /// The top folder of the checkout that holds `path`.
    pub async fn top_of(path: &Path) -> Result<PathBuf> {
        Self::open(path).await?;
        Ok(line(git().current_dir(path).args(["rev-parse", "--show-toplevel"]), b"").await?.into())
    }

    pub async fn revision(&self, name: &str) -> Result<Revision> {
        let names = format!("{name}^{{commit}}\n{name}^{{tree}}\n");
        let ids = line(&mut self.git(["cat-file", "--batch-check=%(objectname)"]), names.as_bytes()).await?;
        match ids.split_once('\n') {
            Some((commit, tree)) if [commit, tree].iter().all(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())) => {
                Ok(Revision { repository: self.clone(), commit: commit.into(), tree: tree.into() })
            }
            _ if name == "HEAD" => bail!("the repository has no commit yet: commit your code first"),
            _ => bail!("the repository has no branch or commit named {name}"),
        }
    }

    /// Never a tag of that name.
    pub async fn branch(&self, name: &str) -> Option<Revision> {
        self.revision(&format!("refs/heads/{name}")).await.ok()
    }

    /// Refused unless the branch is at `expected`, or with `None` does not exist.
    pub async fn move_branch(&self, name: &str, commit: &str, expected: Option<&str>) -> Result<()> {
        let reference = format!("refs/heads/{name}");
        run(&mut self.git(["update-ref", "--no-deref", &reference, commit, expected.unwrap_or_default()]), b"")
            .await
            .map(drop)
    }

    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    pub async fn current_branch(&self) -> Option<String> {
        line(&mut self.git(["symbolic-ref", "--short", "HEAD"]), b"").await.ok()
    }

    fn git<const N: usize>(&self, arguments: [&str; N]) -> Command {
        let mut command = git();
        command.current_dir(&self.git_dir).env("GIT_DIR", &self.git_dir).args(arguments);
        command
    }
}

impl Revision {
    /// Regular files, in path order.
    pub async fn files(&self) -> Result<Vec<File>> {
        let listing = run(&mut self.repository.git(["ls-tree", "-r", "-z", &self.tree]), b"").await?;
        let file = |entry: &[u8]| {
            let (details, path) = std::str::from_utf8(entry).ok()?.split_once('\t')?;
            let blob = details.rsplit(' ').next().filter(|_| details.starts_with("100"))?;
            Some(File { path: path.into(), blob: blob.into() })
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(file).collect())
    }

    /// The contents of the files, in the same order, from one git process.
    pub async fn read(&self, files: &[&File]) -> Result<Vec<Bytes>> {
        let ids: String = files.iter().flat_map(|file| [file.blob.as_str(), "\n"]).collect();
        let mut rest = run(
            &mut self.repository.git(["cat-file", "--buffer", "--batch=%(objectsize) %(objecttype)"]),
            ids.as_bytes(),
        )
        .await?;
        files
            .iter()
            .map(|file| {
                next_blob(&mut rest).with_context(|| format!("the repository lacks the content of {}", file.path))
            })
            .collect()
    }

    /// `None` for each path that is no file.
    pub async fn read_paths<const N: usize>(&self, paths: [&str; N]) -> Result<[Option<Bytes>; N]> {
        let names: String = paths.iter().map(|path| format!("{}:{path}\n", self.tree)).collect();
        let mut rest =
            run(&mut self.repository.git(["cat-file", "--batch=%(objectsize) %(objecttype)"]), names.as_bytes())
                .await?;
        Ok(paths.map(|_| next_blob(&mut rest)))
    }

    /// Exactly as it is stored. Empty if there is no such file.
    pub async fn text_to_edit(&self, path: &str) -> Result<String> {
        let [file] = self.read_paths([path]).await?;
        String::from_utf8(file.unwrap_or_default().into())
            .with_context(|| format!("{path} is not UTF-8: save it as UTF-8"))
    }

    /// The latest commits to some lines of a file, or to any of it: each one's date, id and subject.
    pub async fn recent_commits(&self, path: &str, lines: Option<(u32, u32)>) -> Result<String> {
        let mut log = self.repository.git([
            "log",
            "-3",
            "--no-patch",
            "--no-show-signature",
            "--no-textconv",
            "--format=%as %h %s",
        ]);
        match lines {
            Some((first, last)) => log.args([&format!("-L{first},{last}:{path}"), &self.commit]),
            None => log.args([&self.commit, "--", path]),
        };
        line(&mut log, b"").await
    }

    /// Returns the nearest tag that the commit descends from.
    pub async fn find_nearest_tag(&self) -> Option<String> {
        line(&mut self.repository.git(["describe", "--tags", "--abbrev=0", "--match=*[0-9]*", &self.commit]), b"")
            .await
            .ok()
    }

    /// The tree, with those of the submodules that are checked out. It has no history, and nothing untracked. Unlike an
    /// archive it obeys no `export-ignore`.
    pub async fn pack(&self) -> Result<Bytes> {
        let mut pack = self.repository.git(["pack-objects", "--revs", "--stdout", "--window=0", "-q"]);
        let submodules = Vec::from_iter(self.find_submodules().await?.into_iter().filter_map(|(_, revision)| revision));
        let object_directories = submodules.iter().map(|revision| revision.repository.git_dir.join("objects"));
        pack.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", std::env::join_paths(object_directories)?);
        let trees =
            String::from_iter([self].into_iter().chain(&submodules).map(|revision| format!("{}\n", revision.tree)));
        run(&mut pack, trees.as_bytes()).await
    }
}

/// Takes one answer off the output of `cat-file --batch`.
fn next_blob(rest: &mut Bytes) -> Option<Bytes> {
    let header = rest.split_to(rest.iter().position(|byte| *byte == b'\n')? + 1);
    let (size, kind) = std::str::from_utf8(&header).ok()?.trim().split_once(' ')?;
    let size: usize = size.parse().ok()?;
    let content = rest.split_to(size + 1).slice(..size);
    (kind == "blob").then_some(content)
}

/// Keeps `HOME`, because only the operator's own configuration can declare another user's repository safe.
fn git() -> Command {
    // To search a `PATH` of the child's own, the standard library would copy this whole process for each call.
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| roost_host::program("git", "git").unwrap_or("git".into()));
    let mut command = Command::new(&*PROGRAM);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
    command.envs([("LC_ALL", "C"), ("GIT_LITERAL_PATHSPECS", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false"]);
    command.args(["-c", "core.fsync=objects,reference"]);
    command
}

async fn run(command: &mut Command, input: &[u8]) -> Result<Bytes> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().context("cannot run git: install it")?;
    let mut stdin = child.stdin.take().context("git has no stdin")?;
    // Git may stop reading early. Its exit status says whether that was a failure.
    let (_, output) = tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output());
    let output = output?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout.into())
}

async fn line(command: &mut Command, input: &[u8]) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(command, input).await?).trim_end().into())
}
