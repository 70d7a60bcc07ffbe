//! The `tpch` command: makes the data, runs the queries, checks the answers and prints the times.

mod answers;
mod generate;
mod queries;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use evenkeel::{Engine, Statements};

use crate::Result;
use crate::profiling::{ProfileArgs, Recording};
use generate::TABLES;
use queries::Query;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Scale factor; 1 is about 250 MB of Parquet, and has official answers
    #[arg(long, default_value_t = 1.0, value_parser = scale_factor)]
    scale: f64,
    /// Queries to run, such as 1,9 [default: all]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1..=22))]
    queries: Vec<i32>,
    /// Folder of the Parquet files, which is made if it is missing [default: tpch-data/scale-SCALE]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileArgs,
}

fn scale_factor(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100_000.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 100000")
}

pub fn run(engine: &Engine, options: &Options) -> Result<()> {
    let scale = options.scale;
    let folder = options.data.clone().unwrap_or_else(|| Path::new("tpch-data").join(format!("scale-{scale}")));
    generate::unless_present(&folder, scale)?;
    open_tables(engine, &folder, scale)?;
    let numbers = if options.queries.is_empty() { (1..=22).collect() } else { options.queries.clone() };
    let mut out = io::stdout().lock();
    writeln!(out, "TPC-H at scale {scale}, from {}\n\nquery   seconds      rows  answer", folder.display())?;
    let (mut times, mut wrong) = (Vec::new(), 0);
    for number in numbers {
        let query = Query::new(number, scale)?;
        let (rows, seconds) = options.profile.run(&format!("q{number}"), |recording| {
            let started = Instant::now();
            let rows = fetch(engine, &query.sql, Some(recording));
            Ok((rows.map_err(|error| format!("query {number} failed: {error}"))?, started.elapsed().as_secs_f64()))
        })?;
        let check = (scale == 1.0).then(|| answers::check(&query, &rows));
        wrong += usize::from(matches!(check, Some(Err(_))));
        let verdict = match check {
            None => "no official one at this scale".to_owned(),
            Some(Ok(())) => "right".to_owned(),
            Some(Err(difference)) => format!("WRONG: {difference}"),
        };
        writeln!(out, "{number:>5} {seconds:>9.3} {:>9}  {verdict}", rows.len())?;
        times.push(seconds);
    }
    let mean = (times.iter().map(|seconds| seconds.ln()).sum::<f64>() / times.len() as f64).exp();
    writeln!(out, "\nTotal {:.3} s, geometric mean {mean:.3} s, from one run of each.", times.iter().sum::<f64>())?;
    writeln!(out, "Derived from TPC-H: these are not audited results, and do not compare with published ones.")?;
    if wrong > 0 { Err(format!("{wrong} of {} answers are wrong", times.len()).into()) } else { Ok(()) }
}

fn open_tables(engine: &Engine, folder: &Path, scale: f64) -> Result<()> {
    for table in &TABLES {
        engine.register_path(table.name, table.path(folder))?;
    }
    let expected = tpchgen::generators::SupplierGenerator::calculate_row_count(scale, 1, 1);
    let found = fetch(engine, "select count(*) from supplier", None)?.concat().concat();
    if found != expected.to_string() {
        let folder = folder.display();
        return Err(format!("'{folder}' has {found} suppliers, but scale {scale} has {expected}; check --scale").into());
    }
    Ok(())
}

/// The rows of the queries in `script`, as text.
fn fetch(engine: &Engine, script: &str, mut recording: Option<&mut Recording>) -> Result<Vec<Vec<String>>> {
    let mut fetched = Vec::new();
    for statement in Statements::new(script.as_bytes()) {
        let mut rows = engine.sql(&statement?)?;
        while let Some(text) = rows.next_text()? {
            fetched.extend(text.rows().map(|row| row.map(|cell| cell.unwrap_or("NULL").to_owned()).collect()));
        }
        recording.iter_mut().for_each(|recording| recording.note(&rows));
    }
    Ok(fetched)
}
