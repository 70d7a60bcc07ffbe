//! What the engine guarantees when things go wrong. The checks that need privileges or a clock are in machine.py.

mod injected;
mod workload;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use evenkeel::{Engine, Result};

fn engine(settings: &[(&str, &str)]) -> Engine {
    Engine::with_settings([("threads", "2"), ("pin_workers", "false")].iter().chain(settings).copied()).unwrap()
}

fn run(engine: &Engine, sql: &str) -> Result<Vec<String>> {
    workload::answer(&mut engine.sql(sql)?)
}

/// Everything below `folder`, with the bytes of each file.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
}
