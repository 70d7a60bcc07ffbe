//! The `tpch` command: makes the data and the queries, and hands them to the benchmark harness.

mod answers;
mod generate;
mod parameters;
mod queries;
mod skew;
mod zipf;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::bench::{self, Check, Setting, Workload};
use crate::profiling::ProfileArgs;
use generate::{Data, TABLES};
use queries::Query;

const NOTICE: &str = "Derived from TPC-H: these are not audited TPC results, and do not compare with published ones.";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Scale factor; 1 is about 250 MB of Parquet, and has official answers
    #[arg(long, default_value_t = 1.0, value_parser = scale_factor)]
    scale: f64,
    /// Queries to run, such as 1,9 or q1-q3 [default: all]
    #[arg(long, value_name = "N,..", value_delimiter = ',', value_parser = query_numbers)]
    queries: Vec<RangeInclusive<i32>>,
    /// Draw the queries' parameters from this seed [default: the validation parameters]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Give foreign keys a Zipf distribution with this exponent, and run with adaptivity on and off
    #[arg(long, value_name = "Z", value_parser = exponent)]
    skew: Option<f64>,
    /// Folder of the Parquet files, which is made if it is missing [default: tpch-data/scale-SCALE]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Make the data, write the queries into this folder as q01.sql and so on, and run nothing
    #[arg(long, value_name = "DIR")]
    pub export: Option<PathBuf>,
    #[command(flatten)]
    pub harness: bench::Options,
}

fn scale_factor(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100_000.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 100000")
}

fn query_numbers(text: &str) -> Result<RangeInclusive<i32>, &'static str> {
    let number = |text: &str| {
        let text = text.trim();
        text.strip_prefix(['q', 'Q']).unwrap_or(text).parse::<i32>().ok().filter(|number| (1..=22).contains(number))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = number(first).zip(number(last)).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("expected queries from 1 to 22, such as 9, q9 or 1-3")
}

fn exponent(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|exponent| (0.0..=4.0).contains(exponent)).ok_or("expected a number from 0 to 4")
}

pub fn run(options: &Options, settings: &[Setting], profile: &ProfileArgs) -> Result<()> {
    let data = Data { scale: options.scale, skew: options.skew };
    let folder = options.data.clone().unwrap_or_else(|| Path::new("tpch-data").join(data.folder_name()));
    data.make_unless_present(&folder)?;
    if let Some(target) = &options.export {
        let written = export(&options.queries_of(0)?, target);
        return written.map_err(|cause| format!("cannot write queries in '{}': {cause}", target.display()).into());
    }
    let mut harness = options.harness.clone();
    if options.skew.is_some() && harness.versus.is_empty() {
        harness.versus.push(("adaptive".to_owned(), "false".to_owned()));
    }
    bench::run(&options.workload(data, folder)?, &harness, settings, profile)
}

impl Options {
    fn workload(&self, data: Data, folder: PathBuf) -> Result<Workload> {
        let parameters = self.seed.map_or("the validation parameters".to_owned(), |seed| format!("seed {seed}"));
        let streams = 1..=self.seed.and(self.harness.streams).unwrap_or(0);
        Ok(Workload {
            title: format!("TPC-H at {data}, with {parameters}, from {}", folder.display()),
            facts: [("data".to_owned(), format!("TPC-H at {data}")), ("parameters".to_owned(), parameters)].into(),
            notice: Some(NOTICE),
            tables: TABLES.iter().map(|table| (table.name.to_owned(), table.path(&folder))).collect(),
            data: folder,
            setup: String::new(),
            queries: self.queries_of(0)?,
            streams: streams.map(|stream| self.queries_of(stream)).collect::<Result<_>>()?,
            seed: self.seed.unwrap_or_default(),
        })
    }

    /// Stream 0 runs alone. Each further one draws from the next seed.
    fn queries_of(&self, stream: u16) -> Result<Vec<bench::Query>> {
        let seed = self.seed.map(|seed| seed.wrapping_add(stream.into()));
        let has_answers = self.scale == 1.0 && seed.is_none() && self.skew.is_none();
        let numbers = (1..=22)
            .filter(|number| self.queries.is_empty() || self.queries.iter().any(|range| range.contains(number)));
        let timed = |query: Query| bench::Query {
            name: format!("q{:02}", query.number),
            sql: query.sql.clone(),
            check: has_answers.then(|| Box::new(move |rows: &[Vec<String>]| answers::check(&query, rows)) as Check),
        };
        numbers.map(|number| Query::new(number, self.scale, seed).map(timed)).collect()
    }
}

/// Replaces no file that holds anything else, since q01.sql may be the user's own.
fn export(queries: &[bench::Query], folder: &Path) -> Result<()> {
    let files: Vec<_> = queries.iter().map(|it| (format!("{}.sql", it.name), format!("{};\n", it.sql))).collect();
    let differs = |name: &str, text: &str| fs::read(folder.join(name)).is_ok_and(|old| old != text.as_bytes());
    if let Some((name, _)) = files.iter().find(|(name, text)| differs(name, text)) {
        return Err(format!("{name} holds another query; remove it, or give --export another folder").into());
    }
    fs::create_dir_all(folder)?;
    Ok(files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
}
