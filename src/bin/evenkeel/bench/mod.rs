//! The benchmark harness behind the `tpch`, `bench` and `compare` commands. It knows no particular workload.

mod answer;
mod cold;
pub mod compare;
pub mod folder;
mod machine;
mod measure;
mod options;
mod results;
mod statistics;
mod summary;
mod workload;

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

pub use options::{Options, Setting};
pub use results::Results;
pub use workload::{Check, Query, Workload};

use crate::Result;
use crate::profiling::ProfileArgs;
use measure::Harness;

/// Times `workload` on engines with `settings`, and prints and saves the results. A wrong answer is an error.
pub fn run(workload: &Workload, options: &Options, settings: &[Setting], profile: &ProfileArgs) -> Result<()> {
    let variants = options.variants(settings)?;
    if let Some(request) = cold::request()? {
        return cold::serve(request, workload, &variants);
    }
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}% {elapsed}")?;
    let progress = ProgressBar::no_length().with_style(style);
    let measured = Harness::new(workload, options, profile, &progress).measure(&variants);
    progress.finish_and_clear();
    profile.finish();
    let results = Results::new(workload, options, measured?);
    let printed = io::stdout().write_all(summary::text(&results).as_bytes());
    if let Some(path) = &options.json {
        results.save(path)?;
    }
    match results.faults().count() {
        0 => Ok(printed?),
        1 => Err("1 query failed or gave a wrong answer".into()),
        count => Err(format!("{count} queries failed or gave wrong answers").into()),
    }
}
