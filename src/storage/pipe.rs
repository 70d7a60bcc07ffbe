//! Makes a pipe readable like a file, any number of times, by copying it to a temporary file that has no name.
//!
//! Invariant: a copy holds all that a writer wrote. If a copy is cut short, the rest of the pipe is never passed off as
//! the whole. The copies are the process's, as the pipes are, and each lasts while an engine that has read it does.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::runtime::{Context, TempFile, wait_for_input};

const BUFFER_BYTES: usize = 64 << 10;
/// How long a statement that waits for a pipe may take to notice that it was cancelled.
const PATIENCE: Duration = Duration::from_millis(20);

/// A device and an inode. No other pipe can get them while this one is held open.
type Identity = (u64, u64);

static KNOWN: Mutex<BTreeMap<Identity, Weak<Pipe>>> = Mutex::new(BTreeMap::new());

/// The pipes that one engine has read, by the paths that led to them.
#[derive(Debug, Default)]
pub struct Pipes(Mutex<BTreeMap<PathBuf, (Identity, Arc<Pipe>)>>);

#[derive(Debug)]
struct Pipe {
    source: Mutex<Source>,
    copy: Mutex<Option<TempFile>>,
}

#[derive(Debug)]
struct Source {
    file: File,
    /// Bytes were taken from it that are in no copy.
    has_lost_data: bool,
}

/// `None` unless the path leads to a pipe. Some programs give their children sockets for pipes.
fn identity(path: &Path) -> Option<Identity> {
    let found = path.metadata().ok().filter(|it| it.file_type().is_fifo() || it.file_type().is_socket())?;
    Some((found.dev(), found.ino()))
}

/// The copy of the pipe at `path`, if there is one.
pub fn copy_of(path: &Path) -> Option<io::Result<File>> {
    let identity = identity(path)?;
    let pipe = KNOWN.lock().get(&identity)?.upgrade()?;
    pipe.copy.lock().as_ref().map(|copy| copy.file.try_clone())
}

impl Pipes {
    /// Whether `path` is a pipe. If so, it is read to its end; if that gives nothing new, the last copy stands.
    pub fn copy(&self, path: &Path, context: &Context) -> Result<bool> {
        let Some(found) = identity(path) else { return Ok(false) };
        let pipe = Pipe::open(path, found).map_err(|cause| Error::io("open", path, cause))?;
        let mut held = self.0.lock();
        held.retain(|path, (known, _)| identity(path) == Some(*known));
        held.insert(path.into(), (found, Arc::clone(&pipe)));
        drop(held);
        let mut source = loop {
            context.check_cancelled()?;
            if let Some(source) = pipe.source.try_lock_for(PATIENCE) {
                break source;
            }
        };
        let new = source.read_to_end(path, context)?;
        let mut copy = pipe.copy.lock();
        *copy = new.or(copy.take());
        copy.as_ref().map(|_| true).ok_or_else(|| Error::io("read", path, "nothing was written to the pipe"))
    }
}

impl Pipe {
    fn open(path: &Path, identity: Identity) -> io::Result<Arc<Self>> {
        let mut known = KNOWN.lock();
        known.retain(|_, pipe| pipe.strong_count() > 0);
        if let Some(pipe) = known.get(&identity).and_then(Weak::upgrade) {
            return Ok(pipe);
        }
        // Standard input is not opened again: a socket cannot be, and a FIFO would wait for another writer.
        let input = io::stdin().as_fd().try_clone_to_owned().map(File::from).ok();
        let file = match input.filter(|input| input.metadata().is_ok_and(|it| (it.dev(), it.ino()) == identity)) {
            Some(input) => input,
            None => File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?,
        };
        let pipe = Arc::new(Self { source: Source { file, has_lost_data: false }.into(), copy: None.into() });
        known.insert(identity, Arc::downgrade(&pipe));
        Ok(pipe)
    }
}

impl Source {
    /// `None` if the pipe ends at once.
    fn read_to_end(&mut self, path: &Path, context: &Context) -> Result<Option<TempFile>> {
        if self.has_lost_data {
            return Err(Error::io("read", path, "an earlier statement stopped part of the way through the pipe"));
        }
        let (settings, folder) = (&context.settings, &context.settings.temp_dir);
        let no_room = |cause: io::Error| {
            let remedy = "point temp_dir at a folder with more room, or raise temp_limit";
            Error::io("keep a copy of", path, format_args!("{cause} in '{}'; {remedy}", folder.display()))
        };
        let (mut buffer, mut copy) = (vec![0; BUFFER_BYTES], None);
        loop {
            context.check_cancelled()?;
            let Some(read) = self.read(&mut buffer).map_err(|cause| Error::io("read", path, cause))? else { continue };
            self.has_lost_data = read > 0;
            if read == 0 {
                return Ok(copy);
            }
            let file = match &mut copy {
                Some(file) => file,
                None => copy.insert(context.memory.spill_space().new_file(settings).map_err(no_room)?),
            };
            file.grow(read as u64, settings).and_then(|_| file.file.write_all(&buffer[..read])).map_err(no_room)?;
        }
    }

    /// `None` if nothing has come yet.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let read = wait_for_input(self.file.as_fd(), PATIENCE).and_then(|()| self.file.read(buffer));
        match read {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(None),
            read => read.map(Some),
        }
    }
}
