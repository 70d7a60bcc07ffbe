//! Everything that a benchmark measured, in the shape of its JSON file.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufReader;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::answer::Digest;
use super::machine::Machine;
use super::options::Options;
use super::workload::{Query, Run, Workload};
use crate::Result;
use crate::destination::Content;

#[derive(Deserialize, Serialize)]
pub struct Results {
    pub title: String,
    pub notice: Option<String>,
    pub version: String,
    pub finished: String,
    pub machine: Machine,
    pub workload: BTreeMap<String, String>,
    pub method: Method,
    /// Each has the same queries, in the same order.
    pub variants: Vec<VariantResult>,
}

#[derive(Deserialize, Serialize)]
pub struct Method {
    pub runs: u16,
    pub warmups: u16,
    pub cold: bool,
    pub loaded: bool,
    pub answers_vary: bool,
}

#[derive(Deserialize, Serialize)]
pub struct VariantResult {
    pub label: String,
    pub settings: BTreeMap<String, String>,
    /// Time to load the tables and run the setup.
    pub setup_seconds: f64,
    pub queries: Vec<QueryResult>,
    pub throughput: Option<Throughput>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct QueryResult {
    pub name: String,
    pub sql: String,
    /// One for each timed run.
    pub seconds: Vec<f64>,
    pub seconds_in_streams: Vec<f64>,
    pub peak_memory_bytes: usize,
    pub spilled_bytes: u64,
    pub answer: Digest,
    /// Whether each run was checked against a known answer.
    pub validated: bool,
    /// Why the times do not count.
    pub fault: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Throughput {
    pub streams: usize,
    /// For each run, from the start of the streams to the end of the last.
    pub seconds: Vec<f64>,
}

impl Results {
    pub fn new(workload: &Workload, options: &Options, variants: Vec<VariantResult>) -> Self {
        let &Options { runs, cold, loaded, answers_vary, .. } = options;
        Self {
            title: workload.title.clone(),
            notice: workload.notice.map(str::to_owned),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            finished: format!("{:.0}", jiff::Timestamp::now()),
            machine: Machine::detect(),
            workload: workload.facts.clone(),
            method: Method { runs, warmups: options.warmups(), cold, loaded, answers_vary },
            variants,
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        Content::Results.write(path, text.as_bytes())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let file = fs::File::open(path).map_err(|cause| format!("cannot read '{shown}': {cause}"))?;
        let parsed = serde_json::from_reader(BufReader::new(file));
        parsed.map_err(|cause| format!("'{shown}' is not a result file that --json wrote: {cause}").into())
    }

    /// Each query that has a fault, with the first variant in which it does.
    pub fn faults(&self) -> impl Iterator<Item = (&VariantResult, &QueryResult)> {
        (0..self.variants[0].queries.len()).filter_map(|number| {
            self.variants.iter().map(|it| (it, &it.queries[number])).find(|(_, query)| query.fault.is_some())
        })
    }
}

impl QueryResult {
    pub fn new(query: &Query) -> Self {
        Self { name: query.name.clone(), sql: query.sql.clone(), validated: query.check.is_some(), ..Self::default() }
    }

    pub fn add(&mut self, run: Run) {
        self.seconds.push(run.seconds);
        self.peak_memory_bytes = self.peak_memory_bytes.max(run.peak_memory_bytes);
        self.spilled_bytes = self.spilled_bytes.max(run.spilled_bytes);
        self.answer = run.answer;
    }

    /// Its times, if they count.
    pub fn times(&self) -> Option<&[f64]> {
        (self.fault.is_none() && !self.seconds.is_empty()).then_some(&self.seconds)
    }
}
