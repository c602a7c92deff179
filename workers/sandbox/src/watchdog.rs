//! The caps that bound a whole sandbox. Without root there are no cgroups to do it, and rlimits bound one process.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs::WithCurrentSystemInfo;

const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Returns which limit was passed, once one is.
pub async fn watch(pid: u32, folder: PathBuf, limits: &roost_config::Sandbox) -> String {
    let mut pause = CHECK_EVERY;
    loop {
        tokio::time::sleep(pause).await;
        let (started, folder) = (Instant::now(), folder.clone());
        let measured = tokio::task::spawn_blocking(move || (memory_under(pid as i32), disk_under(&folder))).await;
        let (memory, disk) = measured.unwrap_or_default();
        if memory >> 20 > limits.memory_mb {
            return format!("it used more than {} MB of memory (sandbox.memory_mb)", limits.memory_mb);
        }
        if disk >> 20 >= limits.disk_mb {
            return format!("it wrote {} MB or more (sandbox.disk_mb)", limits.disk_mb);
        }
        // Walking a large tree must not take a core from the tests.
        pause = CHECK_EVERY.max(started.elapsed() * 10);
    }
}

fn memory_under(root: i32) -> u64 {
    let mut children: HashMap<i32, Vec<(i32, u64)>> = HashMap::new();
    for stat in procfs::process::all_processes().into_iter().flatten().flatten().flat_map(|process| process.stat()) {
        children.entry(stat.ppid).or_default().push((stat.pid, stat.rss_bytes().get()));
    }
    let (mut total, mut parents) = (0, vec![root]);
    while let Some(parent) = parents.pop() {
        for (pid, resident) in children.remove(&parent).unwrap_or_default() {
            total += resident;
            parents.push(pid);
        }
    }
    total
}

fn disk_under(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.path().symlink_metadata());
    // An empty file takes no block, but is not free.
    entries.map(|about| about.blocks().max(1) * 512).sum()
}
