//! What is timed: tables and queries, and one run of one query.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use evenkeel::{Engine, Statements};
use serde::{Deserialize, Serialize};

use super::answer::{Answer, Digest};
use crate::Result;
use crate::profiling::Recording;

/// Compares rows with a known answer. The error describes the first difference.
pub type Check = Box<dyn Fn(&[Vec<String>]) -> Result<(), String> + Sync>;

pub struct Workload {
    pub title: String,
    /// What must be the same for two runs to have the same data and queries, such as the scale.
    pub facts: BTreeMap<String, String>,
    /// Printed under the results, and saved with them.
    pub notice: Option<&'static str>,
    /// The folder whose files a cold run drops from the page cache.
    pub data: PathBuf,
    pub tables: Vec<(String, PathBuf)>,
    /// Statements that run once the tables have their names.
    pub setup: String,
    pub queries: Vec<Query>,
    /// Each concurrent stream's form of `queries`. If there are none, every stream runs `queries` themselves.
    pub streams: Vec<Vec<Query>>,
    /// Draws the order of each stream.
    pub seed: u64,
}

pub struct Query {
    pub name: String,
    /// One or more statements.
    pub sql: String,
    pub check: Option<Check>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Run {
    pub seconds: f64,
    pub peak_memory_bytes: usize,
    pub spilled_bytes: u64,
    pub answer: Digest,
}

/// A run, or why it does not count.
pub type Outcome = Result<Run, String>;

impl Workload {
    /// Gives `engine` the tables that the SQL mentions, and runs the setup.
    pub fn open(&self, engine: &Engine, loaded: bool) -> Result<()> {
        let texts = self.queries.iter().map(|query| query.sql.as_str()).chain([self.setup.as_str()]);
        let sql = texts.collect::<Vec<_>>().join("\n").to_lowercase();
        let mut named = BTreeMap::new();
        for (name, path) in self.tables.iter().filter(|(name, _)| mentions(&sql, name)) {
            if let Some(other) = named.insert(name.to_lowercase(), path) {
                let (other, path) = (other.display(), path.display());
                return Err(format!("both '{other}' and '{path}' would be the table {name}").into());
            }
            engine.register_path(name, path)?;
            if loaded {
                let table = format!("\"{}\"", name.replace('"', "\"\""));
                let load = engine.sql(&format!("create or replace table {table} as from {table}"));
                load.map_err(|cause| format!("cannot load '{}': {cause}", path.display()))?;
            }
        }
        if loaded && named.is_empty() {
            return Err("--loaded found no table of the data folder in the SQL; a setup loads with CREATE TABLE".into());
        }
        let setup = Statements::new(self.setup.as_bytes())
            .try_for_each(|statement| engine.sql(&statement?)?.try_for_each(|batch| batch.map(drop)));
        Ok(setup.map_err(|cause| format!("the setup failed: {cause}"))?)
    }
}

/// Whether `name` is a whole word of `sql`, which is in lower case.
fn mentions(sql: &str, name: &str) -> bool {
    let in_word = |character: char| character.is_alphanumeric() || character == '_';
    let name = name.to_lowercase().replace('"', "\"\"");
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(in_word) && !sql[at + name.len()..].starts_with(in_word))
}

/// A table that one run creates is still there in the next.
fn with_hint(cause: &str) -> String {
    const TAKEN: &str = "\" already exists";
    const HINT: &str = "since a query is run many times, write CREATE TEMP or CREATE OR REPLACE";
    match cause.starts_with("a table or view") {
        true => cause.replacen(TAKEN, &format!("{TAKEN}; {HINT}"), 1),
        false => cause.to_owned(),
    }
}

impl Query {
    /// Times the statements, each from its text to its last row, and then checks their rows.
    pub fn run(&self, engine: &Engine) -> Outcome {
        self.run_recorded(engine, None)
    }

    /// Shows `recording` each result once it has been read, or has failed.
    pub fn run_recorded(&self, engine: &Engine, recording: Option<&Recording>) -> Outcome {
        // Its settings and temporary tables end with the run.
        let session = engine.session();
        let (mut answer, mut run) = (Answer::default(), Run::default());
        let timed = Statements::new(self.sql.as_bytes()).try_for_each(|statement| {
            let (statement, started) = (statement?, Instant::now());
            let keep = |profile| {
                if let Some(recording) = recording {
                    recording.keep(profile)
                }
            };
            let mut rows = session.query(&statement).run_noting_failure(keep)?;
            let read = answer.read(&mut rows);
            run.seconds += started.elapsed().as_secs_f64();
            let profile = rows.profile();
            run.peak_memory_bytes = run.peak_memory_bytes.max(profile.peak_memory_bytes);
            run.spilled_bytes += profile.counters.get("bytes_spilled").copied().unwrap_or_default();
            keep(profile);
            read
        });
        timed.map_err(|cause| format!("FAILED: {}", with_hint(&cause.to_string())))?;
        if let Some(check) = &self.check {
            check(&answer.held_rows()).map_err(|difference| format!("WRONG: {difference}"))?;
        }
        Ok(Run { answer: answer.finish(), ..run })
    }
}
