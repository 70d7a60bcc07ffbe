//! Reads byte ranges of an input. Inputs are never mapped: a mapped file that someone truncates kills the process.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::pipe;
use crate::error::{Error, Result};
use crate::runtime::{Wait, check_cancelled, inject};
use crate::settings::FaultPoint;

/// Tells one state of a file from every other, without reading it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub bytes: u64,
    /// The device and inode, and the times of the last write and of the last change of any kind.
    stamp: (u64, u64, [i64; 4]),
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        Self { bytes: file.len(), stamp: (file.dev(), file.ino(), times) }
    }
}

impl Version {
    /// Whether a write from now on would give another version. File times move in ticks, so two writes in quick
    /// succession can have the same.
    pub fn is_settled(&self) -> bool {
        const LONGER_THAN_A_TICK: Duration = Duration::from_millis(50);
        let [_, _, seconds, nanos] = self.stamp.2;
        // A file system that keeps no fraction has ticks of up to two seconds.
        let changed = if nanos == 0 {
            Duration::from_secs(seconds as u64 + 2)
        } else {
            Duration::new(seconds as u64, nanos as u32)
        };
        UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed + LONGER_THAN_A_TICK)
    }
}

/// An open input, which any number of threads may read at once.
pub trait Input: Send + Sync {
    fn version(&self) -> &Version;

    /// Fills `buffer` with the bytes that start at `offset`, as they were in that version.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

pub struct LocalFile {
    file: File,
    path: PathBuf,
    version: Version,
}

impl LocalFile {
    pub fn open(path: &Path) -> Result<Self> {
        let refused = |cause| Error::io("open", path, cause);
        inject(FaultPoint::FileRead).map_err(refused)?;
        // Opening a pipe would otherwise wait for a writer, and could not be cancelled.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let (file, found) = match file.and_then(described) {
            Ok((file, found)) if found.is_file() => (file, found),
            other => match pipe::copy_of(path) {
                Some(copy) => copy.and_then(described),
                None => other.and(Err(io::Error::other("it is not a file, nor a pipe given by its own path"))),
            }
            .map_err(refused)?,
        };
        Ok(Self { version: found.into(), file, path: path.to_owned() })
    }

    /// Opens a file again, which must still be as it was.
    pub fn reopen(path: &Path, version: &Version) -> Result<Self> {
        let file = Self::open(path)?;
        if file.version == *version { Ok(file) } else { Err(changed(path)) }
    }
}

fn described(file: File) -> io::Result<(File, Metadata)> {
    file.metadata().map(|found| (file, found))
}

pub fn changed(path: &Path) -> Error {
    Error::io("read", path, "it changed while it was being read")
}

impl Input for LocalFile {
    fn version(&self) -> &Version {
        &self.version
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let failed = |cause| Error::io("read", &self.path, cause);
        check_cancelled()?;
        let read =
            inject(FaultPoint::FileRead).and_then(|()| Wait::Io.during(|| self.file.read_exact_at(buffer, offset)));
        // A write moves the file's times before its bytes, so bytes that are new are always found out here.
        if Version::from(self.file.metadata().map_err(failed)?) != self.version {
            return Err(changed(&self.path));
        }
        read.map_err(failed)
    }
}
