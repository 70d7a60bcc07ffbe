//! Engines that can reach only a scratch folder, and the running of statements on them.

use std::path::Path;
use std::sync::LazyLock;

use evenkeel::{Engine, ErrorKind, Query, Result};
use tempfile::TempDir;

use crate::watchdog;

const MOST_BATCHES: usize = 40;

/// It is also the working directory.
static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    folder
});

/// The scratch folder, with nothing in it.
pub fn empty_scratch() -> &'static Path {
    for entry in SCRATCH.path().read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }.unwrap();
    }
    SCRATCH.path()
}

pub fn engine(settings: &[(&str, &str)]) -> Engine {
    let scratch = SCRATCH.path().to_str().unwrap();
    let usual = [
        ("threads", "1"),
        ("pin_workers", "false"),
        ("memory_limit", "64MiB"),
        ("temp_limit", "64MiB"),
        ("temp_dir", scratch),
    ];
    Engine::with_settings(usual.iter().chain(settings).copied()).unwrap()
}

/// Reads the start of the result as text, or as Arrow that it checks. Gives the number of rows, unless it failed.
pub fn read(query: Query, as_text: bool) -> Option<usize> {
    let outcome = || -> Result<usize> {
        let (mut result, mut rows) = (query.cancel_with(&watchdog::canceller()).run()?, 0);
        for _ in 0..MOST_BATCHES {
            if as_text {
                let Some(batch) = result.next_text()? else { break };
                rows += batch.rows().len();
            } else {
                let Some(batch) = result.next().transpose()? else { break };
                batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
                rows += batch.num_rows();
            }
        }
        Ok(rows)
    };
    outcome().inspect_err(|error| assert!(error.kind() != ErrorKind::Internal, "{error}")).ok()
}
