//! What a sandbox sees of the host: programs and toolchains, read-only, and nothing else.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use roost_config::secrets::variable;
use roost_toolchains::{HostProgram, list_definitions};

const LINKS: &str = "/run/roost/bin";
const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// By name, because the rest of `/etc` may hold secrets.
const ETC: &[&str] = &[
    "alternatives",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
    "pki/ca-trust",
    "pki/tls/certs",
];
/// Under `/usr`, but holding settings and applications rather than programs.
const NOT_PROGRAMS: &[&str] = &["/usr/etc", "/usr/local/etc", "/usr/src", "/usr/local/src"];
/// Under the home directory, for a version manager that serves every language.
const MISE_INSTALLS: &str = ".local/share/mise/installs";

#[derive(Default)]
pub struct View {
    /// bubblewrap's arguments.
    pub arguments: Vec<OsString>,
    /// The host paths that they name.
    pub sources: Vec<PathBuf>,
    pub variables: Vec<(&'static str, String)>,
    /// The directories of the host's `PATH` that a sandbox sees.
    pub path: String,
    /// `HOST_HOME`, and `HOST_NAME` for each version manager's variable `NAME`, for the search for tools.
    pub host_locations: Vec<(String, String)>,
}

impl View {
    pub fn of_host<'a>(extra: &[PathBuf], hidden: impl Iterator<Item = &'a Path>, own: &Path) -> Result<Self> {
        let home = std::env::home_dir().unwrap_or_default();
        let mut view =
            Self { host_locations: vec![("HOST_HOME".into(), home.display().to_string())], ..Self::default() };
        let mut shown: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        for pattern in ETC.iter().chain(list_definitions().flat_map(|definition| definition.host_configuration)) {
            shown.extend(glob::glob(&format!("/etc/{pattern}"))?.flatten());
        }
        for directory in list_definitions().flat_map(|definition| definition.host_directories) {
            let path = directory.env_var.and_then(variable).map_or(home.join(directory.default), PathBuf::from);
            match (directory.env_var.filter(|_| path.exists()), directory.subdirectory) {
                (Some(name), None) => view.variables.push((name, path.display().to_string())),
                (Some(name), Some(_)) => view.host_locations.push((format!("HOST_{name}"), path.display().to_string())),
                (None, _) => {}
            }
            shown.push(directory.subdirectory.map_or(path.clone(), |name| path.join(name)));
        }
        shown.extend([home.join(MISE_INSTALLS)].into_iter().chain(extra.iter().cloned()));

        let mut links = Vec::new();
        for &HostProgram { name: program, tree_marker } in
            list_definitions().flat_map(|definition| definition.host_programs)
        {
            let found = roost_host::program(program, program)
                .ok()
                .filter(|found| !shown.iter().any(|path| found.starts_with(path)));
            let Some(found) = found.and_then(|found| found.canonicalize().ok()) else { continue };
            let tree = match tree_marker {
                Some(marker) => found.ancestors().nth(2).filter(|tree| tree.join(marker).exists()),
                None => Some(found.as_path()),
            };
            if let Some(tree) = tree.filter(|tree| !home.starts_with(tree) && !tree.ends_with(".local")) {
                shown.push(tree.into());
                links.push((found, program));
            }
        }

        shown.retain(|path| path.exists());
        for path in &shown {
            match path.read_link() {
                Ok(target) if SYSTEM.iter().any(|system| path == Path::new(system)) => {
                    view.add("--symlink", &[&target, path])
                }
                _ => view.show(path, path)?,
            }
        }
        for path in
            hidden.chain(NOT_PROGRAMS.iter().map(|path| Path::new(*path))).filter_map(|path| path.canonicalize().ok())
        {
            match view.sources.iter().any(|source| path.starts_with(source)) {
                true if path.is_dir() => view.add("--tmpfs", &[&path]),
                true => view.add("--ro-bind", &[Path::new("/dev/null"), &path]),
                false => {}
            }
        }
        for (target, program) in links {
            view.add("--symlink", &[&target, &Path::new(LINKS).join(program)]);
        }
        for (name, content) in [
            ("passwd", "sandbox:x:1000:1000::/sandbox/home:/bin/sh\n"),
            ("group", "sandbox:x:1000:\n"),
            ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
        ] {
            write_public_file(&own.join(name), content)?;
            view.add("--ro-bind", &[&own.join(name), &Path::new("/etc").join(name)]);
        }

        let host_path = variable("PATH").unwrap_or_default();
        let is_visible =
            |entry: &&str| shown.iter().any(|path| Path::new(entry).starts_with(path) || path.starts_with(entry));
        let entries = host_path.split(':').filter(|entry| entry.starts_with('/')).filter(is_visible);
        view.path =
            Vec::from_iter([LINKS].into_iter().chain(entries).chain(["/usr/local/bin", "/usr/bin", "/bin"])).join(":");
        view.variables.push(("PATH", view.path.clone()));
        Ok(view)
    }

    pub fn show(&mut self, source: &Path, at: &Path) -> Result<()> {
        let source = source.canonicalize()?;
        self.add("--ro-bind", &[&source, at]);
        self.sources.push(source);
        Ok(())
    }

    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.arguments.push(option.into());
        self.arguments.extend(paths.iter().map(OsString::from));
    }
}

/// Writes a file that the sandbox's user can read, whatever the umask is.
pub fn write_public_file(path: &Path, content: &str) -> std::io::Result<()> {
    fs::write(path, content)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644))
}
