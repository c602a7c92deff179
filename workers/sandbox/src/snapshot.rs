//! Unpacks a commit's files and its submodules, and creates a git directory without history for them.

use std::path::Path;

use roost_events::job::{Checkout, Failure, Halt, Submodule};
use roost_toolchains::list_definitions;

use crate::run::Launch;
use crate::workspace::{GIT_INSIDE, GIT_VARIABLES};
use crate::{Ran, Run, Sandbox, Workspace};

/// `$1` is the tree, `$2` the hash algorithm, and the rest are the patterns to exclude. The attributes keep git from
/// changing a byte of any file, whatever the repository's own say.
const READ_TREE: &str = r#"set -e
git init -q --template= --object-format="$2"
mkdir "$GIT_DIR/info"
echo '* -text -eol -filter -ident -working-tree-encoding' > "$GIT_DIR/info/attributes"
git index-pack --stdin
git read-tree "$1"
shift 2
printf '%s\n' "$@" > "$GIT_DIR/info/exclude""#;

/// The arguments are the submodule's path, its tree or empty text, its commit and its URL.
const READ_SUBMODULE: &str = r#"set -e
tree=$2
if ! git cat-file -e "$tree" 2>/dev/null; then
    GIT_ALLOW_PROTOCOL=http:https git fetch -q --depth=1 --no-tags -- "$4" "$3"
    tree=$3
fi
git update-index --force-remove -- "$1"
git read-tree --prefix="$1/" "$tree""#;

/// One commit with the tag `$1` lets set-up take a package's version from git.
const CHECK_OUT: &str = r#"set -e
git checkout-index --all --index
git update-ref HEAD "$(git -c user.name=sandbox -c user.email=sandbox@localhost commit-tree -m Base "$(git write-tree)")"
[ -z "$1" ] || git -c user.name=sandbox -c user.email=sandbox@localhost tag -m Base -- "$1""#;

/// What set-up wrote becomes part of the base, so that it is in no diff.
const RECORD_BASE: &str = r#"git add --all && git update-ref refs/base "$(git write-tree)""#;

impl Sandbox {
    /// Returns a warning for each submodule that could not be read. The tests may not need it.
    pub(crate) async fn unpack_snapshot(
        &self,
        checkout: &Checkout,
        pack: &[u8],
        files_directory: &Path,
        git_directory: &Path,
    ) -> Result<Vec<String>, Halt> {
        let create_launch =
            || Launch::default().mount_writable(files_directory, "/sandbox").mount_writable(git_directory, GIT_INSIDE);
        let run_git = async |run| {
            check_git_result(self.run(create_launch(), files_directory, Run { variables: GIT_VARIABLES, ..run }).await?)
        };
        let mut arguments = vec![checkout.tree.as_str(), if checkout.tree.len() == 64 { "sha256" } else { "sha1" }];
        arguments.extend(list_definitions().flat_map(|definition| definition.generated_files));
        run_git(Run { arguments: &arguments, stdin: pack, ..Run::script(READ_TREE) }).await?;

        let mut warnings = Vec::new();
        for Submodule { path, url, commit, tree } in &checkout.submodules {
            let arguments = [path, tree.as_deref().unwrap_or_default(), commit, url];
            let run = Run { arguments: &arguments, variables: GIT_VARIABLES, ..Run::script(READ_SUBMODULE) };
            let (ran, proxy_log) =
                self.run_online(create_launch(), files_directory, run, self.list_setup_hosts(checkout)).await?;
            let cause =
                proxy_log.describe_failures().unwrap_or("Check it out in the repository, or make it public.".into());
            warnings.extend((!ran.succeeded).then(|| format!("The submodule {path} could not be fetched. {cause}")));
        }
        let version_tag = [checkout.version_tag.as_deref().unwrap_or_default()];
        run_git(Run { arguments: &version_tag, ..Run::script(CHECK_OUT) }).await?;
        Ok(warnings)
    }

    pub(crate) async fn record_base(&self, workspace: &Workspace, git_directory: &Path) -> Result<(), Halt> {
        let launch = workspace.create_launch().mount_writable(git_directory, GIT_INSIDE);
        check_git_result(
            self.run(launch, workspace.upper.path(), Run { variables: GIT_VARIABLES, ..Run::script(RECORD_BASE) })
                .await?,
        )
    }
}

fn check_git_result(ran: Ran) -> Result<(), Halt> {
    let create_error =
        || Halt::failed(Failure::Environment, format!("The repository cannot be unpacked.\n{}", ran.output()));
    if ran.succeeded { Ok(()) } else { Err(create_error()) }
}
