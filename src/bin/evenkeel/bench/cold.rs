//! Cold runs. Each is made by a new process with the same arguments, so that no footer, memory or page is left over.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use walkdir::WalkDir;

use super::options::Variant;
use super::workload::{Outcome, Workload};
use crate::Result;

/// Tells the new process the numbers of its variant and its query.
const REQUEST: &str = "EVENKEEL_COLD_RUN";

pub fn run(variant: usize, query: usize) -> Result<Outcome> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(REQUEST, serde_json::to_string(&(variant, query))?).stdin(Stdio::null());
    let output = command.output()?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let cause = errors.trim().trim_start_matches("Error: ");
        return Err(format!("a cold run ended with {}: {cause}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// What this process is to run, if it was started for a cold run.
pub fn request() -> Result<Option<(usize, usize)>> {
    Ok(env::var(REQUEST).ok().map(|text| serde_json::from_str(&text)).transpose()?)
}

pub fn serve((variant, query): (usize, usize), workload: &Workload, variants: &[Variant]) -> Result<()> {
    let (variant, query) = variants.get(variant).zip(workload.queries.get(query)).ok_or("the queries have changed")?;
    let engine = variant.start()?;
    workload.open(&engine, false)?;
    let mut evicted = 0;
    for entry in WalkDir::new(&workload.data).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() && !super::folder::is_sql(entry.path()) {
            let shown = entry.path().display();
            evict(entry.path()).map_err(|cause| format!("cannot drop '{shown}' from the page cache: {cause}"))?;
            evicted += 1;
        }
    }
    if evicted == 0 {
        return Err(
            format!("'{}' has no data files; --cold needs their folder as --data", workload.data.display()).into()
        );
    }
    Ok(io::stdout().write_all(&serde_json::to_vec(&query.run(&engine))?)?)
}

#[cfg(target_os = "linux")]
fn evict(path: &Path) -> io::Result<()> {
    let file = fs::File::open(path)?;
    // Pages that are yet to be written would stay.
    file.sync_data()?;
    Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn evict(path: &Path) -> io::Result<()> {
    fs::metadata(path).and(Err(io::Error::other("--cold works only on Linux")))
}
