//! The `compare` command: which differences between two result files are changes, and which are noise.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::results::{QueryResult, Results, VariantResult};
use super::statistics::{Change, change, geometric_mean, median};
use super::summary::{aligned, seconds, spread_of};
use crate::Result;
use crate::output::printable;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The earlier result file, written by --json
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Least move of a median that counts as a change
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0, value_parser = percentage)]
    threshold: f64,
    /// Exit with status 1 if anything became slower, or if there are too few runs to tell
    #[arg(long)]
    fail_if_slower: bool,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.ok_or("expected a number from 0 to 100")
}

struct Comparison {
    threshold: f64,
    /// Whether the files were measured on the same data, with queries that have one answer.
    answers_must_agree: bool,
    text: String,
    changes: Vec<Change>,
    faults: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let (before, after) = (Results::read(&options.before)?, Results::read(&options.after)?);
    let answers_must_agree =
        before.workload == after.workload && !before.method.answers_vary && !after.method.answers_vary;
    let threshold = options.threshold / 100.0;
    let mut comparison =
        Comparison { threshold, answers_must_agree, text: String::new(), changes: Vec::new(), faults: 0 };
    comparison.note_differences(&before.machine, &after.machine)?;
    comparison.note_differences(&before.workload, &after.workload)?;
    comparison.note_differences(&before.method, &after.method)?;
    let both_single = before.variants.len() == 1 && after.variants.len() == 1;
    for old in &before.variants {
        match after.variants.iter().find(|new| both_single || new.label == old.label) {
            Some(new) => comparison.variant(old, new, !both_single)?,
            None => comparison.note(&format!("Only the earlier file has {}.", old.label)),
        }
    }
    for new in
        after.variants.iter().filter(|new| !both_single && before.variants.iter().all(|it| it.label != new.label))
    {
        comparison.note(&format!("Only the later file has {}.", new.label));
    }
    let count = |wanted| comparison.changes.iter().filter(|change| **change == wanted).count();
    let (faster, slower, unknown) = (count(Change::Faster), count(Change::Slower), count(Change::TooFewRuns));
    let (same, noise) = (count(Change::Same), count(Change::Noise));
    let advice = if unknown > 0 { format!("; {unknown} need --runs 5 or more in both files") } else { String::new() };
    comparison.note(&format!("{faster} faster, {slower} slower, {same} the same, {noise} within noise{advice}."));
    after.notice.iter().for_each(|notice| comparison.note(notice));
    let printed = io::stdout().write_all(comparison.text.as_bytes());
    if comparison.faults > 0 {
        Err("a query fails in the later file, or its answer changed".into())
    } else if comparison.changes.is_empty() {
        Err("the files have no timed query in common".into())
    } else if options.fail_if_slower && slower + unknown > 0 {
        Err(if slower > 0 { "something became slower" } else { "there are too few runs to tell" }.into())
    } else {
        Ok(printed?)
    }
}

impl Comparison {
    fn note(&mut self, line: &str) {
        self.text += &(printable(line) + "\n");
    }

    /// Names each field that differs, as it may explain a change.
    fn note_differences<T: Serialize>(&mut self, before: &T, after: &T) -> Result<()> {
        let (before, after) = (serde_json::to_value(before)?, serde_json::to_value(after)?);
        let names = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
        for name in names.collect::<BTreeSet<_>>().into_iter().filter(|name| before[name] != after[name]) {
            self.note(&format!("Note: {name} was {}, and is now {}.", before[name], after[name]));
        }
        Ok(())
    }

    fn variant(&mut self, before: &VariantResult, after: &VariantResult, labelled: bool) -> Result<()> {
        if labelled {
            self.note(&format!("With {}:", after.label));
        }
        self.note_differences(&before.settings, &after.settings)?;
        let header = ["query", "before", "spread", "after", "spread", "change", "verdict"];
        let (mut table, mut timed) = (vec![header.map(str::to_owned).to_vec()], Vec::new());
        let added = after.queries.iter().filter(|new| before.queries.iter().all(|old| old.name != new.name));
        for name in before.queries.iter().chain(added).map(|query| &query.name) {
            let [old, new] = [before, after].map(|variant| variant.queries.iter().find(|query| query.name == *name));
            table.push(match self.comparable(old, new) {
                Ok(times) => {
                    timed.push(times);
                    self.row(name, times[0], times[1])
                }
                Err(reason) => [name, "", "", "", "", "", reason].map(str::to_owned).to_vec(),
            });
        }
        let all_compared = timed.len() == table.len() - 1;
        if timed.len() > 1 {
            let [old, new] = [0, 1].map(|side| mean_of_each_pass(&timed.iter().map(|it| it[side]).collect::<Vec<_>>()));
            table.push(self.row("geometric mean", &old, &new));
        }
        if let Some((old, new)) = before.throughput.as_ref().zip(after.throughput.as_ref())
            && old.streams == new.streams
            && all_compared
            && !(old.seconds.is_empty() || new.seconds.is_empty())
        {
            table.push(self.row(&format!("{} streams", new.streams), &old.seconds, &new.seconds));
        }
        self.text += &(aligned(&table) + "\n");
        Ok(())
    }

    /// The times before and after, or why they cannot be compared.
    fn comparable<'a>(
        &mut self,
        before: Option<&'a QueryResult>,
        after: Option<&'a QueryResult>,
    ) -> Result<[&'a [f64]; 2], &'static str> {
        let after = after.ok_or("only in the earlier file")?;
        let Some(new) = after.times() else {
            self.faults += 1;
            return Err("FAILS");
        };
        let before = before.ok_or("only in the later file")?;
        let old = before.times().ok_or("failed before")?;
        if before.sql != after.sql {
            return Err("other SQL");
        }
        if self.answers_must_agree && !before.answer.agrees_with(&after.answer) {
            self.faults += 1;
            return Err("ANSWER CHANGED");
        }
        Ok([old, new])
    }

    fn row(&mut self, name: &str, before: &[f64], after: &[f64]) -> Vec<String> {
        let verdict = change(before, after, self.threshold);
        self.changes.push(verdict);
        let verdict = match verdict {
            Change::Faster => "faster",
            Change::Slower => "SLOWER",
            Change::Same => "same",
            Change::Noise => "noise",
            Change::TooFewRuns => "too few runs",
        };
        let (old, new) = (median(before), median(after));
        let shift = format!("{:+.1}%", (new / old - 1.0) * 100.0);
        vec![
            name.to_owned(),
            seconds(old),
            spread_of(before),
            seconds(new),
            spread_of(after),
            shift,
            verdict.to_owned(),
        ]
    }
}

/// Scaled so that their median is the mean of the queries' medians, which is the figure that a run prints.
fn mean_of_each_pass(queries: &[&[f64]]) -> Vec<f64> {
    let passes = queries.iter().map(|times| times.len()).min().unwrap_or_default();
    let mean = |pick: &dyn Fn(&[f64]) -> f64| geometric_mean(&Vec::from_iter(queries.iter().map(|times| pick(times))));
    let means: Vec<_> = (0..passes).map(|pass| mean(&|times| times[pass])).collect();
    let scale = mean(&median) / median(&means);
    means.iter().map(|mean| mean * scale).collect()
}
