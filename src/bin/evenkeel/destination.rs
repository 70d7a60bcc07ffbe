//! The files that options name for output. Invariant: none of them replaces a script or data, even if the option's
//! value was forgotten, so that it took the next argument.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use evenkeel::Profile;

use crate::Result;
use crate::bench::Results;

#[derive(Clone, Copy)]
pub enum Content {
    Flamegraph,
    Report,
    Trace,
    Results,
}

impl Content {
    /// Refuses before the query runs what could not be written after it.
    pub fn path(self, text: &str) -> Result<PathBuf, String> {
        let path = PathBuf::from(text);
        let has_ending = self.endings().iter().any(|ending| text.to_lowercase().ends_with(ending));
        // A flamegraph's ending chooses its format.
        let needs_ending = matches!(self, Self::Flamegraph) || !is_stream(&path);
        if text.is_empty() || path.is_dir() {
            Err("expected the name of a file".into())
        } else if needs_ending && !has_ending {
            Err(format!("expected a name that ends in {}", self.endings().join(" or ")))
        } else if !folder_of(&path).is_dir() {
            Err(format!("there is no folder '{}'", folder_of(&path).display()))
        } else {
            self.check_replaceable(&path).map(|()| path)
        }
    }

    pub fn write(self, path: &Path, bytes: &[u8]) -> Result<()> {
        let written = self.check_replaceable(path).and_then(|()| fs::write(path, bytes).map_err(|it| it.to_string()));
        Ok(written.map_err(|cause| format!("cannot write '{}': {cause}", path.display()))?)
    }

    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Flamegraph => &[".svg", ".pb", ".pb.gz", ".pprof"],
            Self::Report => &[".html", ".htm"],
            Self::Trace | Self::Results => &[".json"],
        }
    }

    /// Data may end in .json too, so there the ending proves nothing.
    fn check_replaceable(self, path: &Path) -> Result<(), String> {
        let other = match self {
            _ if is_stream(path) || !path.metadata().is_ok_and(|file| file.len() > 0) => return Ok(()),
            Self::Trace if !is_trace(path) => "a trace",
            Self::Results if Results::read(path).is_err() => "results",
            _ => return Ok(()),
        };
        Err(format!("the file holds something other than {other}; remove it, or give another name"))
    }
}

fn is_trace(path: &Path) -> bool {
    let model = Profile::default().to_trace();
    let opening = model.lines().next().unwrap_or_default().as_bytes();
    let mut start = vec![0; opening.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == opening
}

/// A device or a pipe has nothing to lose.
fn is_stream(path: &Path) -> bool {
    path == "/dev/stdout" || path == "/dev/stderr" || path.metadata().is_ok_and(|file| !file.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether writing the one would replace the other. Neither has to exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let resolved = |path: &Path| {
        path.canonicalize().ok().or_else(|| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?)))
    };
    !is_stream(one) && resolved(one) == resolved(other)
}
