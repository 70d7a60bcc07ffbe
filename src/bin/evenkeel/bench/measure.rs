//! Runs a workload on each variant of the engine, alone and in concurrent streams, and compares the answers.
//! Invariant: one engine exists at a time, and all runs of one SQL text are held to the first answer that it gave.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use evenkeel::Engine;
use indicatif::ProgressBar;

use super::answer::Digest;
use super::cold;
use super::options::{Options, Variant};
use super::results::{QueryResult, Throughput, VariantResult};
use super::workload::{Outcome, Query, Workload};
use crate::Result;
use crate::output::printable;
use crate::profiling::ProfileArgs;

/// A query is repeated for this long under the sampler, so that its flamegraph has enough samples.
const SAMPLED: Duration = Duration::from_secs(2);

pub struct Harness<'a> {
    workload: &'a Workload,
    options: &'a Options,
    profile: &'a ProfileArgs,
    progress: &'a ProgressBar,
    /// By a query's name and SQL.
    first_answers: HashMap<(&'a str, &'a str), Digest>,
}

impl<'a> Harness<'a> {
    pub fn new(
        workload: &'a Workload,
        options: &'a Options,
        profile: &'a ProfileArgs,
        progress: &'a ProgressBar,
    ) -> Self {
        Self { workload, options, profile, progress, first_answers: HashMap::new() }
    }

    pub fn measure(mut self, variants: &[Variant]) -> Result<Vec<VariantResult>> {
        // A wrong setting is refused before anything is timed.
        variants.iter().try_for_each(|variant| variant.start().map(drop))?;
        let (runs, streams) = (u64::from(self.options.runs), u64::from(self.options.streams.unwrap_or(0)));
        let passes = u64::from(self.options.warmups()) + runs * (1 + streams);
        self.progress.set_length(passes * (variants.len() * self.workload.queries.len()) as u64);
        variants.iter().map(|variant| self.variant(variant, variants.len() > 1)).collect()
    }

    fn variant(&mut self, variant: &Variant, is_one_of_many: bool) -> Result<VariantResult> {
        let engine = variant.start()?;
        self.progress.set_message("opening the tables");
        let started = Instant::now();
        self.workload.open(&engine, self.options.loaded)?;
        let setup_seconds = started.elapsed().as_secs_f64();
        let settings = engine.settings()?.into_iter().map(|it| (it.name.to_owned(), it.value)).collect();
        let mut queries = self.alone(&engine, variant)?;
        let throughput = self.options.streams.map(|count| self.streams(&engine, count.into(), &mut queries));
        let throughput = throughput.transpose()?;
        for query in self.workload.queries.iter().filter(|_| self.profile.is_wanted()) {
            let name = if is_one_of_many { format!("{} {}", query.name, variant.label) } else { query.name.clone() };
            self.profile(&engine, query, &name)?;
        }
        Ok(VariantResult { label: variant.label.clone(), settings, setup_seconds, queries, throughput })
    }

    /// Profiles come from runs of their own, so that they change no time. A fault has been recorded already.
    fn profile(&self, engine: &Engine, query: &Query, name: &str) -> Result<()> {
        self.progress.set_message(format!("profiling {}", printable(name)));
        self.profile.run(name, |recording| {
            let started = Instant::now();
            while query.run_recorded(engine, Some(recording)).is_ok()
                && self.profile.takes_samples()
                && started.elapsed() < SAMPLED
            {}
            Ok(())
        })
    }

    /// Each pass runs every query once, so that a slow moment of the machine shows as spread, not as a slow query.
    fn alone(&mut self, engine: &Engine, variant: &Variant) -> Result<Vec<QueryResult>> {
        let (workload, warmups) = (self.workload, u32::from(self.options.warmups()));
        let mut results: Vec<_> = workload.queries.iter().map(QueryResult::new).collect();
        for pass in 0..warmups + u32::from(self.options.runs) {
            for (number, (query, result)) in workload.queries.iter().zip(&mut results).enumerate() {
                self.progress.inc(1);
                if result.fault.is_some() {
                    continue;
                }
                self.progress.set_message(printable(&format!("{} {}", variant.label, query.name)));
                let outcome = if self.options.cold { cold::run(variant.number, number)? } else { query.run(engine) };
                match self.held_to_first_answer(query, outcome) {
                    Ok(_) if pass < warmups => {}
                    Ok(run) => result.add(run),
                    Err(fault) => result.fault = Some(fault),
                }
            }
        }
        Ok(results)
    }

    fn streams(&mut self, engine: &Engine, count: usize, results: &mut [QueryResult]) -> Result<Throughput> {
        let workload = self.workload;
        let streams: Vec<_> = (0..count).map(|stream| stream_order(workload, stream)).collect();
        self.progress.set_message(format!("{count} streams"));
        // A query with parameters of its own first runs alone, for the answer that it must give.
        for &(number, query) in streams.iter().flatten() {
            if !self.first_answers.contains_key(&(query.name.as_str(), query.sql.as_str()))
                && let Err(fault) = self.held_to_first_answer(query, query.run(engine))
            {
                results[number].fault.get_or_insert(fault);
            }
        }
        let mut throughput = Throughput { streams: count, seconds: Vec::new() };
        for _ in 0..self.options.runs {
            let started = Instant::now();
            let outcomes = self.at_once(engine, &streams)?;
            throughput.seconds.push(started.elapsed().as_secs_f64());
            for (&(number, query), outcome) in streams.iter().flatten().zip(outcomes) {
                match self.held_to_first_answer(query, outcome) {
                    Ok(run) => results[number].seconds_in_streams.push(run.seconds),
                    Err(fault) => _ = results[number].fault.get_or_insert(format!("{fault} (among {count} streams)")),
                }
            }
        }
        Ok(throughput)
    }

    /// The outcomes of one stream after another's.
    fn at_once(&self, engine: &Engine, streams: &[Vec<(usize, &Query)>]) -> Result<Vec<Outcome>> {
        let progress = self.progress;
        let run = |stream: &[(usize, &Query)]| -> Vec<_> {
            stream.iter().map(|(_, query)| query.run(engine)).inspect(|_| progress.inc(1)).collect()
        };
        thread::scope(|scope| {
            let start = |stream| thread::Builder::new().spawn_scoped(scope, move || run(stream));
            let threads: Vec<_> = streams.iter().map(Vec::as_slice).map(start).collect();
            let mut outcomes = Vec::new();
            for thread in threads {
                outcomes.extend(thread?.join().map_err(|_| "a stream failed")?);
            }
            Ok(outcomes)
        })
    }

    fn held_to_first_answer(&mut self, query: &'a Query, outcome: Outcome) -> Outcome {
        let run = outcome?;
        let first = self.first_answers.entry((&query.name, &query.sql)).or_insert_with(|| run.answer.clone());
        match (first.rows, run.answer.rows) {
            _ if self.options.answers_vary || first.agrees_with(&run.answer) => Ok(run),
            (first, now) if first != now => Err(format!("DIFFERS: {now} rows, but {first} in its first run")),
            _ => Err("DIFFERS: other values than in its first run".to_owned()),
        }
    }
}

/// A stream's queries in its own order, each with its place in the workload.
fn stream_order(workload: &Workload, stream: usize) -> Vec<(usize, &Query)> {
    let mut queries: Vec<_> = workload.streams.get(stream).unwrap_or(&workload.queries).iter().enumerate().collect();
    fastrand::Rng::with_seed(workload.seed.wrapping_add(stream as u64)).shuffle(&mut queries);
    queries
}
