//! A small disk under a folder of the test's own, which can be filled.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

pub struct Disk(PathBuf);

impl Disk {
    /// `None` for a user who may not mount one.
    pub fn under(folder: PathBuf, megabytes: u32) -> Option<Self> {
        std::fs::create_dir_all(&folder).unwrap();
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={megabytes}m,mode=711"), "roost-test"])
            .arg(&folder)
            .output();
        mounted.ok()?.status.success().then(|| Self(folder))
    }

    pub async fn fill_for(&self, length: Duration) {
        let (about, filler) = (nix::sys::statvfs::statvfs(&self.0).unwrap(), self.0.join("filler"));
        let free = about.blocks_available() * about.fragment_size();
        // All but a little, which may be taken meanwhile, and then that too.
        let script = format!("fallocate -l {} \"$0\"; cat /dev/zero >> \"$0\"", free.saturating_sub(32 << 20) + 1);
        tokio::process::Command::new("sh").args(["-c", &script]).arg(&filler).output().await.unwrap();
        tokio::time::sleep(length).await;
        std::fs::remove_file(filler).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
