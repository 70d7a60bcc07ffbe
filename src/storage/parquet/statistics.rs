//! What the planner is told of a file: estimates from its footer and a few page headers, and a sample of its rows.

use std::sync::Arc;

use super::column::ColumnReader;
use super::footer::{Footer, ParquetFile};
use super::group::SharedGroup;
use super::header::PageKind;
use super::prune::bound;

use super::source::PageSource;
use crate::error::Result;
use crate::runtime::Context;
use crate::storage::ColumnStatistics;
use crate::storage::parts::no_rows;
use crate::storage::windows::{Rows, settled};
use crate::vector::{Batch, INLINE_BYTES, Physical, Scalar, Width};

const SAMPLE_ROWS: usize = 4096;
/// A sample comes from as many places, up to this, as it can while decompressing about [`SAMPLE_BYTES`].
const SAMPLE_PLACES: usize = 8;
const SAMPLE_BYTES: f64 = 1.5e6;
/// What common writers put in a page or a dictionary at most.
const USUAL_PAGE_BYTES: f64 = 1e6;
/// How many page headers are read to learn how many rows a dictionary serves.
const SURVEYED_PAGES: usize = 64;

/// A dictionary with fewer entries is taken to hold about all values there are.
const MANY_ENTRIES: f64 = 4000.0;

pub fn describe(file: &ParquetFile, column: usize, context: &Arc<Context>) -> ColumnStatistics {
    let footer = &file.footer;
    let rows = footer.rows as f64;
    let stored_bytes = footer.groups().map(|group| footer.plain_bytes(group, column)).sum::<f64>() / rows.max(1.0);
    let largest = footer.groups().max_by_key(|&group| footer.group_rows(group));
    let Some(largest) = largest.filter(|_| footer.columns[column].layout().is_some()) else {
        return ColumnStatistics { value_bytes: 16.0 + stored_bytes, ..ColumnStatistics::default() };
    };
    let nulls_in = |group| Some(footer.chunk(group, column).statistics()?.null_count_opt()? as f64);
    let nulls = footer.groups().map(nulls_in).sum::<Option<f64>>().map(|nulls| nulls.min(rows));
    let values = (rows - nulls.unwrap_or(0.0)).max(1.0);
    let ranges: Vec<_> = footer.groups().filter_map(|group| rough_bounds(footer, group, column)).collect();
    let bounds =
        ranges.iter().map(|range| &range.0).min().cloned().zip(ranges.iter().map(|range| &range.1).max().cloned());
    let int_bounds = bounds.as_ref().and_then(|(least, greatest)| least.as_int().zip(greatest.as_int()));
    let span = int_bounds.map(|(least, greatest)| greatest as f64 - least as f64 + 1.0);
    // Damage is for the scan to report, if it comes to that chunk.
    let survey = survey(file, largest, column, context).ok().flatten();
    let distinct = survey.as_ref().map(|survey| {
        let seen = (survey.rows * values / rows).max(1.0);
        // Row groups whose ranges follow one another have no values in common.
        let is_clustered =
            ranges.len() > 1 && ranges.windows(2).all(|pair| pair[0].1 <= pair[1].0 && pair[0].1 < pair[1].1);
        if is_clustered {
            return survey.entries * values / seen;
        }
        // A dictionary that seems full may only serve long runs of equal values, each of which is one draw.
        let may_have_runs = survey.entries >= MANY_ENTRIES && survey.entries * 2.0 < seen && seen < values;
        let run = if may_have_runs { mean_run(file, column, context).unwrap_or(1.0) } else { 1.0 };
        extrapolate(survey.entries, (seen / run).max(survey.entries), (values / run).max(survey.entries)).min(values)
    });
    let value_bytes = match footer.fields[column].ty.physical() {
        Physical::Int => int_bounds.map_or(8, |(least, greatest)| Width::holding(least, greatest).bytes()) as f64,
        Physical::Float => 8.0,
        Physical::Bytes => {
            let length = survey.map_or(stored_bytes, |survey| survey.entry_bytes) - 4.0;
            if length > INLINE_BYTES as f64 { 16.0 + length } else { 16.0 }
        }
    };
    let distinct = distinct.into_iter().chain(span).reduce(f64::min).map(|distinct| distinct.clamp(1.0, values));
    ColumnStatistics { bounds, distinct, nulls, value_bytes }
}

/// The bounds as the file gives them, which is good enough for a plan.
fn rough_bounds(footer: &Footer, group: usize, column: usize) -> Option<(Scalar, Scalar)> {
    let (layout, statistics) = (footer.columns[column].layout()?, footer.chunk(group, column).statistics()?);
    let (least, greatest) = (bound(layout, statistics.min_bytes_opt()?)?, bound(layout, statistics.max_bytes_opt()?)?);
    (least <= greatest).then_some((least, greatest))
}

/// A dictionary has so many entries, of this mean size, for so many rows.
struct Survey {
    entries: f64,
    entry_bytes: f64,
    rows: f64,
}

fn survey(file: &ParquetFile, group: usize, column: usize, context: &Arc<Context>) -> Result<Option<Survey>> {
    let mut source = PageSource::new(&file.open(context)?.input, file.footer.chunk(group, column), context)?;
    let dictionary = source.header(source.extent.start)?;
    if dictionary.kind != PageKind::Dictionary || dictionary.values == 0 {
        return Ok(None);
    }
    let (mut offset, mut coded_rows) = (source.extent.start + dictionary.total_bytes(), 0.0);
    let mut rows = file.footer.group_rows(group) as f64;
    // A writer turns to plain pages only when the dictionary has grown large.
    let pages = if dictionary.plain_bytes as f64 > USUAL_PAGE_BYTES / 16.0 { SURVEYED_PAGES } else { 0 };
    for _ in 0..pages {
        let Ok(header) = source.header(offset) else { break };
        if !header.holds_codes() {
            rows = coded_rows;
            break;
        }
        (offset, coded_rows) = (offset + header.total_bytes(), coded_rows + f64::from(header.values));
    }
    let entries = f64::from(dictionary.values);
    Ok(Some(Survey { entries, entry_bytes: dictionary.plain_bytes as f64 / entries, rows }))
}

/// The mean length of a run of equal values, NULLs aside.
fn mean_run(file: &ParquetFile, column: usize, context: &Arc<Context>) -> Result<f64> {
    let sample = sample(file, &[column], context)?.column(0);
    let mut values: Vec<_> = (0..sample.len()).map(|row| sample.scalar(row)).filter(|value| !value.is_null()).collect();
    let rows = values.len();
    values.dedup();
    Ok((rows as f64 / values.len().max(1) as f64).max(1.0))
}

/// The distinct values among `all` rows, if `seen` of them held `found` and every value is equally likely.
fn extrapolate(found: f64, seen: f64, all: f64) -> f64 {
    let among = |domain: f64, rows: f64| -domain * (-rows / domain).exp_m1();
    let (mut low, mut high) = (found, all * 1e3);
    for _ in 0..40 {
        let middle = (low * high).sqrt();
        if among(middle, seen) < found { low = middle } else { high = middle }
    }
    among(low, all).max(found)
}

pub fn sample(file: &ParquetFile, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
    let footer = &file.footer;
    if footer.rows == 0 {
        return Ok(no_rows(&footer.fields, columns));
    }
    let open = file.open(context)?;
    let mut parts = Vec::new();
    for (index, windows) in sample_windows(footer, columns) {
        let group = SharedGroup::new(index);
        let readers = columns
            .iter()
            .map(|&column| ColumnReader::new(&open, &group, column).map_err(|cause| file.blame(column, cause)));
        let mut readers = readers.collect::<Result<Vec<_>>>()?;
        for rows in windows.into_iter().map(|window| Rows { window, picked: None }) {
            let read = |(reader, &column): (&mut ColumnReader, _)| {
                reader.read(&rows).map(settled).map_err(|cause| file.blame(column, cause))
            };
            parts
                .push(Batch::new(readers.iter_mut().zip(columns).map(read).collect::<Result<_>>()?, rows.window.len()));
        }
    }
    Ok(Batch::concat(&parts))
}

/// Runs of rows at even distances through the file, by row group. A small file is taken whole.
fn sample_windows(footer: &Footer, columns: &[usize]) -> Vec<(usize, Vec<std::ops::Range<usize>>)> {
    let page_bytes = |&column: &usize| footer.plain_bytes(0, column).min(2.0 * USUAL_PAGE_BYTES);
    let place_bytes: f64 = columns.iter().map(page_bytes).sum();
    let places =
        if footer.rows <= SAMPLE_ROWS { 1 } else { ((SAMPLE_BYTES / place_bytes) as usize).clamp(1, SAMPLE_PLACES) };
    let (stride, run) = (footer.rows / places, (SAMPLE_ROWS / places).min(footer.rows));
    let (mut by_group, mut first) = (Vec::new(), 0);
    for group in footer.groups() {
        let end = first + footer.group_rows(group);
        let most = footer.rows_in_batch(group, columns, run);
        let starts = (0..places).map(|place| place * stride + (stride - run) / 2);
        let windows = starts.map(|start| start.max(first) - first..(start + most).clamp(first, end) - first);
        let windows: Vec<_> = windows.filter(|window| !window.is_empty()).collect();
        by_group.extend((!windows.is_empty()).then_some((group, windows)));
        first = end;
    }
    by_group
}
