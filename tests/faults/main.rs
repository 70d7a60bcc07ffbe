//! What the engine guarantees when things go wrong. The checks that need privileges or a clock are in the scripts here.

mod confined;
mod injected;
mod large;
mod surroundings;
mod swollen;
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

/// The descriptors that this process has for files in `folder`, where the system lists them.
fn open_files_under(folder: &Path) -> Vec<PathBuf> {
    let descriptors = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.path());
    descriptors.filter(|descriptor| descriptor.read_link().is_ok_and(|file| file.starts_with(folder))).collect()
}

/// Everything below `folder`, with the bytes of each file.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
}
