//! Aggregates that need all of a group's rows at once, for groups whose rows are in memory.

use std::cmp::Reverse;

use arrow::buffer::NullBuffer;

use super::accumulator::{Groups, accumulator};
use super::pick::{order_keys, true_rows};
use super::quantile::{self, Reading};
use crate::error::{Result, error};
use crate::expr::{AggregateCall, AggregateFunction, Quantiles};
use crate::operator::sort::{Key, KeyColumn, key_columns, run_starts, sort_rows, words};
use crate::vector::{
    Batch, Flat, Lists, MAX_TEXT_BYTES, Scalar, TextBuilder, Values, Vector, float_order_key, gather, mask, offsets,
};

/// From this mean size on, selecting within each group beats sorting them all.
const SELECTED_GROUP_ROWS: usize = 64;

/// The result of any call for each group, from its [`AggregateCall::exprs`]. A group may have no rows.
pub fn of_groups(call: &AggregateCall, args: Vec<Vector>, groups: Groups) -> Result<Vector> {
    if !call.function.is_holistic() {
        let mut accumulator = super::accumulator::seeded(call, groups.count)?;
        accumulator.update(groups, &args)?;
        return accumulator.finish(groups.count);
    }
    let (mut rows, mut kept_ids) = (Batch::new(args, groups.ids.len()), None);
    if let Some(counted) = counted_rows(call, &rows) {
        kept_ids = Some(gather::take(groups.ids, &counted));
        rows = rows.select(counted).compact();
    }
    if rows.rows() == 0 {
        return Ok(Vector::constant(&Scalar::Null, call.ty.physical(), groups.count));
    }
    let groups = Groups { ids: kept_ids.as_deref().unwrap_or(groups.ids), ..groups };
    let mut counts = vec![0; groups.count];
    groups.ids.iter().for_each(|&id| counts[id as usize] += 1);
    let values = rows.column(0);
    match &call.function {
        AggregateFunction::Quantile(quantiles) => quantiles_of(call, quantiles, &values, groups, &counts),
        AggregateFunction::Mode => Ok(modes(&values, groups, &counts)),
        _ => collected(call, values.take(&sorted_by_group(&rows, &order_keys(call), groups)), &counts),
    }
}

/// The same where each group has a row, which spares accumulators a step.
pub fn of_filled_groups(call: &AggregateCall, args: Vec<Vector>, groups: Groups) -> Result<Vector> {
    if call.function.is_holistic() {
        return of_groups(call, args, groups);
    }
    let mut accumulator = accumulator(call);
    accumulator.update(groups, &args)?;
    accumulator.finish(groups.count)
}

/// The rows of a call's expressions that it does not pass over; `None` for all.
pub fn counted_rows(call: &AggregateCall, args: &Batch) -> Option<Vec<u32>> {
    match call.function {
        AggregateFunction::List => Some(true_rows(&args.column(1))).filter(|rows| rows.len() < args.rows()),
        _ => args.column(0).nulls().map(|valid| mask::to_rows(valid.inner())),
    }
}

fn sorted_by_group(rows: &Batch, keys: &[Key], groups: Groups) -> Vec<u32> {
    let keys: Vec<_> = std::iter::once(KeyColumn::of_ids(groups.ids)).chain(key_columns(rows, keys)).collect();
    sort_rows(&keys, rows.rows())
}

fn firsts(counts: &[usize]) -> impl Iterator<Item = usize> {
    offsets(counts.iter().copied()).take(counts.len())
}

fn quantiles_of(
    call: &AggregateCall,
    quantiles: &Quantiles,
    values: &Vector,
    groups: Groups,
    counts: &[usize],
) -> Result<Vector> {
    let (readings, each) = (quantile::readings(quantiles, counts), quantiles.fractions.len().max(1));
    let places = [0, 1].map(|side| {
        let mut places = Vec::with_capacity(readings.len());
        for (first, readings) in firsts(counts).zip(readings.chunks(each)) {
            places.extend(readings.iter().map(|reading| (first + reading.places[side]).min(values.len() - 1) as u32));
        }
        places
    });
    let flat = values.flat();
    let selected = match &flat.values {
        _ if values.len() < groups.count * SELECTED_GROUP_ROWS => None,
        Values::Float(floats) => {
            let keys = floats.iter().map(|&float| float_order_key(float));
            let keys = select_in_groups(keys, groups, counts, readings.chunks(each));
            let float = |key: i64| f64::from_bits((key ^ (key >> 63 & i64::MAX)) as u64);
            Some(
                places
                    .each_ref()
                    .map(|at| Values::floats(gather::take(&keys, at).into_iter().map(float).collect()).into()),
            )
        }
        Values::I32(_) | Values::I64(_) => {
            let keys =
                select_in_groups(flat.values.ints::<i64>().iter().copied(), groups, counts, readings.chunks(each));
            Some(places.each_ref().map(|at| gather::take(&keys, at).into()))
        }
        _ => None,
    };
    let picked = selected.unwrap_or_else(|| {
        let order = sorted_by_group(&Batch::new(vec![values.clone()], values.len()), &[Key::ascending(0)], groups);
        places.each_ref().map(|at| values.take(&gather::take(&order, at)))
    });
    quantile::results(call, quantiles, counts, &readings, picked)
}

/// The values group by group, with each place that is read holding what a sort would put there.
fn select_in_groups<'a>(
    values: impl Iterator<Item = i64>,
    groups: Groups,
    counts: &[usize],
    readings: impl Iterator<Item = &'a [Reading]>,
) -> Vec<i64> {
    let (mut ends, mut grouped): (Vec<_>, _) = (firsts(counts).collect(), vec![0; groups.ids.len()]);
    for (&id, value) in groups.ids.iter().zip(values) {
        grouped[ends[id as usize]] = (value ^ i64::MIN) as u64;
        ends[id as usize] += 1;
    }
    let mut scratch = Vec::new();
    for ((end, &count), readings) in ends.into_iter().zip(counts).zip(readings).filter(|((_, count), _)| **count > 0) {
        let mut places: Vec<_> = readings.iter().flat_map(|reading| reading.places).collect();
        places.sort_unstable();
        places.dedup();
        select(&mut grouped[end - count..end], 0, &places, &mut scratch);
    }
    grouped.into_iter().map(|word| word as i64 ^ i64::MIN).collect()
}

/// `values` are those from place `first` on.
fn select(values: &mut [u64], first: usize, places: &[usize], scratch: &mut Vec<u64>) {
    let (lesser, [middle, greater @ ..]) = places.split_at(places.len() / 2) else { return };
    words::select(values, middle - first, scratch);
    select(&mut values[..middle - first], first, lesser, scratch);
    select(&mut values[middle - first + 1..], middle + 1, greater, scratch);
}

fn modes(values: &Vector, groups: Groups, counts: &[usize]) -> Vector {
    let (rows, _) = mode_rows(values, groups);
    let modes = values.take(&rows).flat();
    Flat::new(modes.values.clone(), Some(NullBuffer::new(mask::test(counts, |count| count > 0)))).into()
}

/// For each group, the first row of its most common value, and how common that is. The earliest value wins a tie.
pub fn mode_rows(values: &Vector, groups: Groups) -> (Vec<u32>, Vec<u32>) {
    let order = sorted_by_group(&Batch::new(vec![values.clone()], values.len()), &[Key::ascending(0)], groups);
    let ids = Vector::shared(KeyColumn::of_ids(groups.ids).flat);
    let starts = run_starts(&[ids.take(&order), values.take(&order)], order.len());
    let mut best = vec![(0, Reverse(0)); groups.count];
    for run in starts.windows(2) {
        let row = order[run[0] as usize];
        let best = &mut best[groups.ids[row as usize] as usize];
        *best = (run[1] - run[0], Reverse(row)).max(*best);
    }
    best.into_iter().map(|(count, Reverse(row))| (row, count)).unzip()
}

/// The lists or the joined texts of groups, from their values in order.
pub fn collected(call: &AggregateCall, values: Vector, counts: &[usize]) -> Result<Vector> {
    let nulls = Some(NullBuffer::new(mask::test(counts, |count| count > 0)));
    if call.function == AggregateFunction::List {
        return Lists::new(counts.iter().copied(), values, nulls)?.into_vector(&call.ty);
    }
    let separator = call.args[1].as_literal().and_then(Scalar::as_bytes).unwrap_or_default();
    let (values, mut joined, mut texts) = (values.flat(), Vec::new(), TextBuilder::with_capacity(counts.len()));
    let mut parts = values.values.as_texts().iter();
    for &count in counts {
        joined.clear();
        for (index, part) in parts.by_ref().take(count).enumerate() {
            joined.extend_from_slice(if index > 0 { separator } else { &[] });
            joined.extend_from_slice(part);
            if joined.len() > MAX_TEXT_BYTES {
                return Err(error!(Value, "the result of string_agg would be longer than 2 GiB"));
            }
        }
        texts.push(&joined);
    }
    Ok(Flat::new(texts.finish(), nulls).into())
}
