//! Results as text for a terminal.

use super::results::{QueryResult, Results, VariantResult};
use super::statistics::{geometric_mean, median, quantile, spread};
use crate::output::printable;

const MIB: f64 = (1 << 20) as f64;

pub fn text(results: &Results) -> String {
    let table = if let [only] = results.variants.as_slice() { in_detail(results, only) } else { side_by_side(results) };
    let mut notes = Vec::new();
    for variant in &results.variants {
        let label = if results.variants.len() > 1 { format!(" ({})", variant.label) } else { String::new() };
        if results.method.loaded {
            notes.push(format!("Loading{label}: {:.3} s, not counted above.", variant.setup_seconds));
        }
        notes.extend(throughput(variant).map(|line| format!("Throughput{label}: {line}")));
    }
    for (variant, query) in results.faults() {
        let fault = query.fault.as_deref().unwrap_or_default();
        notes.push(format!("{} ({}) {fault}", query.name, variant.label));
    }
    if results.faults().any(|(_, query)| query.fault.as_ref().is_some_and(|fault| fault.starts_with("DIFFERS"))) {
        notes.push("If a query has more than one right answer, pass --answers-vary.".to_owned());
    }
    if !results.machine.release_build {
        notes.push("This is not a release build, so its times say little.".to_owned());
    }
    notes.extend(results.notice.clone());
    let notes: String =
        notes.iter().flat_map(|note| note.lines()).map(|line| format!("\n{}", printable(line))).collect();
    format!("{}\n\n{}{notes}\n", heading(results), aligned(&table))
}

fn heading(results: &Results) -> String {
    let (method, machine) = (&results.method, &results.machine);
    let settings = &results.variants[0].settings;
    format!(
        "{}\n{}; threads {}, memory_limit {}\n{}, {}; median of {} {}, in seconds",
        printable(&results.title),
        machine.processor.as_deref().unwrap_or(&machine.architecture),
        distinct(results.variants.iter().map(|variant| variant.settings["threads"].as_str())).join(", "),
        settings["memory_limit"],
        if method.loaded { "Loaded tables" } else { "Files" },
        match (method.cold, method.warmups) {
            (true, _) => "cold",
            (false, 0) => "no warm-up",
            (false, _) => "warm",
        },
        method.runs,
        if method.runs == 1 { "run" } else { "runs" },
    )
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut values: Vec<_> = values.collect();
    values.dedup();
    values
}

fn in_detail(results: &Results, variant: &VariantResult) -> Vec<Vec<String>> {
    let header = ["query", "median", "spread", "least", "most", "peak MiB", "spilled MiB", "rows", "answer"];
    let mut table = vec![header.map(str::to_owned).to_vec()];
    for (number, query) in variant.queries.iter().enumerate() {
        let figures = query.times().map(|times| {
            [
                seconds(median(times)),
                spread_of(times),
                seconds(quantile(times, 0.0)),
                seconds(quantile(times, 1.0)),
                format!("{:.0}", query.peak_memory_bytes as f64 / MIB),
                format!("{:.0}", query.spilled_bytes as f64 / MIB),
                query.answer.rows.to_string(),
            ]
        });
        table.push([&[query.name.clone()][..], &figures.unwrap_or_default(), &[verdict(results, number)]].concat());
    }
    for (name, figures) in totals(results) {
        table.push(vec![name.to_owned(), seconds(figures[0])]);
    }
    table
}

fn side_by_side(results: &Results) -> Vec<Vec<String>> {
    // The first variant has no speed-up: the others are measured against it.
    let row = |name: &str, cells: Vec<[String; 3]>, last: [String; 2]| -> Vec<String> {
        let cells = cells.into_iter().flatten().enumerate().filter(|(place, _)| *place != 2).map(|(_, cell)| cell);
        [name.to_owned()].into_iter().chain(cells).chain(last).collect()
    };
    let speedup =
        |first: Option<f64>, this: f64| first.map(|first| format!("{:.2}x", first / this)).unwrap_or_default();
    let labels = results.variants.iter().map(|it| [it.label.as_str(), "spread", "speed-up"].map(str::to_owned));
    let mut table = vec![row("query", labels.collect(), ["rows", "answer"].map(str::to_owned))];
    for (number, first) in results.variants[0].queries.iter().enumerate() {
        let figures = |times: &[f64]| {
            [seconds(median(times)), spread_of(times), speedup(first.times().map(median), median(times))]
        };
        let cells = results.variants.iter().map(|it| it.queries[number].times().map(figures).unwrap_or_default());
        table.push(row(&first.name, cells.collect(), [first.answer.rows.to_string(), verdict(results, number)]));
    }
    for (name, figures) in totals(results) {
        let cells = figures.iter().map(|&total| [seconds(total), String::new(), speedup(Some(figures[0]), total)]);
        table.push(row(name, cells.collect(), Default::default()));
    }
    table
}

/// For each variant, over the queries that have a fault in none.
fn totals(results: &Results) -> Vec<(&'static str, Vec<f64>)> {
    let is_sound = |query: &&QueryResult| results.faults().all(|(_, faulty)| faulty.name != query.name);
    let medians = |variant: &VariantResult| -> Vec<f64> {
        variant.queries.iter().filter(is_sound).map(|query| median(&query.seconds)).collect()
    };
    let medians: Vec<_> = results.variants.iter().map(medians).collect();
    if medians[0].len() < 2 {
        return Vec::new();
    }
    vec![
        ("sum", medians.iter().map(|times| times.iter().sum()).collect()),
        ("geometric mean", medians.iter().map(|times| geometric_mean(times)).collect()),
    ]
}

fn verdict(results: &Results, number: usize) -> String {
    let (method, queries) = (&results.method, results.variants.iter().map(|variant| &variant.queries[number]));
    let runs: usize = queries.clone().map(|it| it.seconds.len() + it.seconds_in_streams.len()).sum();
    match queries.clone().find_map(|query| query.fault.as_deref()) {
        Some(fault) => fault.split(':').next().unwrap_or_default(),
        None if queries.clone().all(|query| query.validated) => "right",
        None if method.answers_vary || runs + usize::from(method.warmups) == 1 => "unchecked",
        None => "same in all runs",
    }
    .to_owned()
}

fn throughput(variant: &VariantResult) -> Option<String> {
    let throughput = variant.throughput.as_ref()?;
    if variant.queries.iter().any(|query| query.fault.is_some()) {
        return Some("not given, as a query has a fault.".to_owned());
    }
    let (streams, elapsed) = (throughput.streams, median(&throughput.seconds));
    let count = streams * variant.queries.len();
    let one_by_one = streams as f64 * variant.queries.iter().map(|query| median(&query.seconds)).sum::<f64>();
    let latencies: Vec<f64> = variant.queries.iter().flat_map(|query| &query.seconds_in_streams).copied().collect();
    Some(format!(
        "{streams} streams ran {count} queries in {} s (spread {}): {:.0} an hour, {:.2}x the rate of one at a time.\n\
         \x20 A query took {} s at the median, {} s at the 95th percentile and {} s at most.",
        seconds(elapsed),
        spread_of(&throughput.seconds),
        count as f64 * 3600.0 / elapsed,
        one_by_one / elapsed,
        seconds(median(&latencies)),
        seconds(quantile(&latencies, 0.95)),
        seconds(quantile(&latencies, 1.0)),
    ))
}

pub fn seconds(time: f64) -> String {
    format!("{time:.4}")
}

pub fn spread_of(times: &[f64]) -> String {
    if times.len() == 1 { "-".to_owned() } else { format!("{:.1}%", spread(times) * 100.0) }
}

/// Lines of columns. The first and the last are words, set left; the others are figures, set right.
pub fn aligned(table: &[Vec<String>]) -> String {
    let table: Vec<Vec<_>> = table.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let widest = |column| table.iter().filter_map(|row| row.get(column)).map(|it: &String| it.chars().count()).max();
    let widths: Vec<usize> = (0..table[0].len()).filter_map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column == 0 || column + 1 == widths.len() {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    table.iter().map(line).collect()
}
