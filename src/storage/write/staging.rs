//! The hidden folder in which output is built, and the removal of those that killed processes left.
//!
//! Invariant: a folder is locked from before anything is in it until it is removed. The system drops the lock of a
//! process that dies, so a folder that has contents and no lock is nobody's.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

/// So many entries of a folder are looked through for leftovers, which keeps a write beside many files quick.
const MOST_ENTRIES: usize = 4096;

pub struct Staging {
    folder: TempDir,
    /// Dropped after the folder.
    _lock: File,
}

impl Staging {
    pub fn inside(parent: &Path) -> io::Result<Self> {
        // Another machine that shares the file system may not see this one's locks, so each keeps to its own folders.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let prefix = format!(".evenkeel-{}-", boot.get(..8).unwrap_or_default());
        if !boot.is_empty() {
            remove_leftovers(parent, &prefix);
        }
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        // Where there are no locks, nobody can take this one either.
        lock.try_lock().ok();
        // So that it has contents before there is any output.
        File::create(folder.path().join("locked"))?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A failure here is no reason to fail the write.
fn remove_leftovers(parent: &Path, prefix: &str) {
    for entry in parent.read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES) {
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && entry.path().read_dir().is_ok_and(|mut contents| contents.next().is_some())
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_folders_that_nobody_holds_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let [live, dead] = [(); 2].map(|()| Staging::inside(parent.path()).unwrap());
        fs::write(live.path().join("new"), "rows").unwrap();
        dead._lock.unlock().unwrap();
        Staging::inside(parent.path()).unwrap();
        assert!(live.path().join("new").exists() && !dead.path().exists());
    }
}
