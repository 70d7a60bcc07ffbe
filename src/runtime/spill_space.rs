//! The engine's temporary files, and the room in them.
//!
//! A file has no name from birth, so a killed process leaves nothing behind and nobody else can change it. All who
//! spill append to one file until it is large, so few are open at once. Each is closed, and its disk freed, when the
//! last of its extents is dropped.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::settings::Settings;

/// A file is full at this size, or at this share of all that is spilled if that is more.
const FILE_BYTES: u64 = 64 << 20;
const FILE_SHARE: u64 = 16;
/// Mapped values must be aligned.
const ALIGN: u64 = 16;

#[derive(Debug, Default)]
pub struct SpillSpace {
    current: Mutex<Weak<TempFile>>,
    bytes: Arc<AtomicU64>,
}

#[derive(Debug)]
struct TempFile {
    file: File,
    folder: PathBuf,
    len: AtomicU64,
    all_bytes: Arc<AtomicU64>,
}

/// A range of a temporary file that belongs to one writer.
#[derive(Clone, Debug)]
pub struct Extent {
    file: Arc<TempFile>,
    pub start: u64,
}

impl Extent {
    pub fn file(&self) -> &File {
        &self.file.file
    }
}

impl SpillSpace {
    /// The bytes in all open files.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn claim(&self, bytes: usize, settings: &Settings) -> io::Result<Extent> {
        let (mut current, bytes) = (self.current.lock(), (bytes as u64).next_multiple_of(ALIGN));
        if settings.temp_limit.is_some_and(|limit| self.bytes() + bytes > limit) {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, "temp_limit is reached"));
        }
        let full = FILE_BYTES
            .min(settings.temp_limit.map_or(u64::MAX, |limit| limit / FILE_SHARE))
            .max(self.bytes() / FILE_SHARE);
        let file =
            match current.upgrade().filter(|file| file.folder == settings.temp_dir && file.len.load(Relaxed) < full) {
                Some(file) => file,
                None => {
                    let file = tempfile::tempfile_in(&settings.temp_dir)?;
                    file.set_permissions(PermissionsExt::from_mode(0o600))?;
                    Arc::new(TempFile {
                        file,
                        folder: settings.temp_dir.clone(),
                        len: 0.into(),
                        all_bytes: self.bytes.clone(),
                    })
                }
            };
        *current = Arc::downgrade(&file);
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(Extent { start: file.len.fetch_add(bytes, Relaxed), file })
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(*self.len.get_mut(), Relaxed);
    }
}
