//! The options that every benchmark takes, and the variants of the engine that they ask for.

use std::path::PathBuf;

use clap::value_parser;
use evenkeel::Engine;

use crate::Result;
use crate::destination::Content;

/// A name and a value, as `--set` takes them.
pub type Setting = (String, String);

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Measuring")]
pub struct Options {
    /// Timed runs of each query
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..=10_000))]
    pub runs: u16,
    /// Untimed runs of each query before those
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "cold")]
    warmups: u16,
    /// Start a new process for each run, and drop the data from the page cache first
    #[arg(long, conflicts_with_all = ["loaded", "streams"])]
    pub cold: bool,
    /// Load the tables into memory first, instead of reading the files in each query
    #[arg(long)]
    pub loaded: bool,
    /// Repeat everything with each of these worker counts, such as 1,2,4
    #[arg(long, value_name = "N,..", value_delimiter = ',', value_parser = value_parser!(u16).range(1..))]
    workers: Vec<u16>,
    /// Repeat everything with one setting changed, and show the times side by side; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::key_and_value)]
    pub versus: Vec<Setting>,
    /// Also measure throughput, with this many streams that each run all the queries at the same time
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub streams: Option<u16>,
    /// Let a query's answer vary between runs, as it may with random() or with ties at a LIMIT
    #[arg(long)]
    pub answers_vary: bool,
    /// Save every time, with the hardware and the settings, for `evenkeel compare`
    #[arg(long, value_name = "FILE.json", value_parser = |text: &str| Content::Results.path(text))]
    pub json: Option<PathBuf>,
}

/// One configuration of the engine, which gets a column of the results.
pub struct Variant {
    /// Its place among the variants.
    pub number: usize,
    pub label: String,
    pub settings: Vec<Setting>,
}

impl Options {
    pub fn warmups(&self) -> u16 {
        if self.cold { 0 } else { self.warmups }
    }

    /// Each worker count without and with each `--versus`.
    pub fn variants(&self, base: &[Setting]) -> Result<Vec<Variant>> {
        let counts: Vec<Setting> = self.workers.iter().map(|count| ("threads".to_owned(), count.to_string())).collect();
        let mut variants = Vec::<Variant>::new();
        for count in counts.iter().map(Some).chain(counts.is_empty().then_some(None)) {
            for change in [None].into_iter().chain(self.versus.iter().map(Some)) {
                let changes = count.into_iter().chain(change);
                let words: Vec<_> = changes.clone().map(|(name, value)| format!("{name}={value}")).collect();
                let label = if words.is_empty() { "base".to_owned() } else { words.join(" ") };
                if variants.iter().any(|earlier| earlier.label == label) {
                    return Err(format!("{label} is asked for twice").into());
                }
                let settings: Vec<_> = base.iter().chain(changes).cloned().collect();
                variants.push(Variant { number: variants.len(), label, settings });
            }
        }
        Ok(variants)
    }
}

impl Variant {
    pub fn start(&self) -> Result<Engine> {
        Ok(Engine::with_settings(self.settings.iter().cloned())?)
    }
}
