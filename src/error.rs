//! The one error type of the engine: a kind to match on, and a message that names the cause.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

/// The result of anything that can fail in the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of the user's own functions and sources.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, broadly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The SQL text does not parse, or names or types in it do not fit.
    Sql,
    /// Valid SQL, or a valid file, that the engine cannot run or read.
    Unsupported,
    /// A value cannot be computed: overflow, a failed cast, a subquery with two rows.
    Value,
    /// A file's contents are damaged or ambiguous.
    Format,
    /// The operating system refused a read or a write.
    Io,
    /// The work cannot be done within the memory limit, even by spilling.
    OutOfMemory,
    /// A setting's name or value is wrong.
    Setting,
    /// `allowed_folders` or `lock_settings` forbids it.
    Denied,
    /// The query was cancelled.
    Cancelled,
    /// The query ran past its time-out.
    TimedOut,
    /// A registered function, source or stream failed. Its own error is this one's `source()`.
    External,
    /// The engine was started in the process from which this one was forked.
    Forked,
    /// A bug in the engine.
    Internal,
}

/// A failure, with a message written for the person who ran the query.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
    source: Option<Arc<BoxError>>,
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&***self.source.as_ref()?)
    }
}

impl Error {
    /// Makes an error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().into(), source: None }
    }

    /// A failure of the user's own code, which `culprit` names.
    pub(crate) fn external(culprit: impl Display, cause: BoxError) -> Self {
        let error = Self::new(ErrorKind::External, format_args!("{culprit} failed: {cause}"));
        Self { source: Some(cause.into()), ..error }
    }

    /// What went wrong, broadly.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// `action` completes "cannot ...", as in "read".
    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format_args!("cannot {action} '{}': {cause}", path.display()))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        // What a result's reader wrapped comes back as it was.
        let own = std::error::Error::source(&cause).and_then(|inner| inner.downcast_ref::<Self>());
        own.cloned().unwrap_or_else(|| Self::new(ErrorKind::Value, cause))
    }
}

/// `error!(Value, "{x} is too large")` makes an [`Error`] of that kind.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}
pub(crate) use error;

/// The end of an error message that offers the known name nearest to a wrong one; empty if none is near.
pub(crate) fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const NEAR_ENOUGH: f64 = 0.62;
    // Comparing takes time and memory in proportion to both lengths.
    const MOST_CHARS: usize = 200;
    let wrong: String = wrong.to_lowercase().chars().take(MOST_CHARS).collect();
    let likeness = |name: &str| {
        let name: String = name.to_lowercase().chars().take(MOST_CHARS).collect();
        (strsim::jaro_winkler(&wrong, &name) + strsim::normalized_damerau_levenshtein(&wrong, &name)) / 2.0
    };
    let nearest = known.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((score, name)) if score >= NEAR_ENOUGH => format!("; did you mean \"{name}\"?"),
        _ => String::new(),
    }
}
