//! bubblewrap ties a sandbox's life to its own only once it has set it up. Killed before that, it leaves the sandbox.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Ends every sandbox that has a part of this folder mounted.
pub fn end(folder: &Path) {
    for process in procfs::process::all_processes().into_iter().flatten().flatten() {
        let line = process.cmdline().unwrap_or_default();
        let mut paths = line.iter().map(Path::new);
        if paths.next().is_some_and(|program| program.ends_with("bwrap")) && paths.any(|path| path.starts_with(folder))
        {
            let _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL);
        }
    }
}

/// Ends them when dropped, unless the folder has been taken out.
pub struct Ending<'a>(pub Option<&'a Path>);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(end);
    }
}
