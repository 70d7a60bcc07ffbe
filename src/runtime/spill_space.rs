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
pub struct TempFile {
    pub file: File,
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
        let full = FILE_BYTES
            .min(settings.temp_limit.map_or(u64::MAX, |limit| limit / FILE_SHARE))
            .max(self.bytes() / FILE_SHARE);
        let file =
            match current.upgrade().filter(|file| file.folder == settings.temp_dir && file.len.load(Relaxed) < full) {
                Some(file) => file,
                None => Arc::new(self.new_file(settings)?),
            };
        *current = Arc::downgrade(&file);
        Ok(Extent { start: file.grow(bytes, settings)?, file })
    }

    /// A file that is shared with nobody.
    pub fn new_file(&self, settings: &Settings) -> io::Result<TempFile> {
        let file = tempfile::tempfile_in(&settings.temp_dir)?;
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
        Ok(TempFile { file, folder: settings.temp_dir.clone(), len: 0.into(), all_bytes: self.bytes.clone() })
    }
}

impl TempFile {
    /// Counts more bytes against `temp_limit`, and says where they start.
    pub fn grow(&self, bytes: u64, settings: &Settings) -> io::Result<u64> {
        let within_limit =
            |all: u64| Some(all + bytes).filter(|&all| settings.temp_limit.is_none_or(|limit| all <= limit));
        match self.all_bytes.fetch_update(Relaxed, Relaxed, within_limit) {
            Ok(_) => Ok(self.len.fetch_add(bytes, Relaxed)),
            Err(_) => Err(io::Error::new(io::ErrorKind::QuotaExceeded, "temp_limit is reached")),
        }
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(*self.len.get_mut(), Relaxed);
    }
}
