//! DISTINCT and holistic aggregates over frames, for rows that are all in memory.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Add;

use arrow::buffer::NullBuffer;

use super::fold::{Spans, finish, fold};
use super::method::passes_over_nulls;
use super::quantiles;
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction};
use crate::operator::aggregate::stored::group_rows;
use crate::operator::aggregate::{Groups, of_groups};

use crate::runtime::{Pulse, Reservation, check_cancelled};
use crate::vector::{Batch, Flat, Values, Vector, mask};

/// Frames that hold each row no more often than this, on average, are aggregated as if they were groups.
const LISTED_OVERLAP: usize = 4;
/// About so many of their rows are listed at once.
const LISTED_ROWS: usize = 64 << 10;

pub fn over_spans(call: &AggregateCall, args: Batch, spans: &Spans, memory: &mut Reservation) -> Result<Vector> {
    let (spans, numbers) = spans.without_repeats();
    Ok(Vector::dictionary(each_span(call, args, &spans, memory)?.flat(), numbers))
}

fn each_span(call: &AggregateCall, args: Batch, spans: &Spans, memory: &mut Reservation) -> Result<Vector> {
    use AggregateFunction::{Count, Mode, Quantile, Sum};
    let overlaps = spans.iter().map(|(start, end)| end - start).sum::<usize>() > args.rows() * LISTED_OVERLAP;
    let values = args.column(0);
    if !call.distinct {
        return match &call.function {
            Quantile(fractions) if overlaps => quantiles::over_spans(call, fractions, &values, spans),
            Mode if overlaps => Ok(modes(&values, spans)),
            function if function.is_holistic() => listed(call, &args, spans, |_, _| true, memory),
            _ => finish(call, fold(call, args, spans)?),
        };
    }
    let (ids, count, _) = group_rows(&args, &Vec::from_iter(0..call.args.len()));
    let mut latest = vec![0; count];
    // A row is the first with its value in a frame that starts here or later.
    let first_from: Vec<_> =
        (1..).zip(&ids).map(|(next, &id)| std::mem::replace(&mut latest[id as usize], next)).collect();
    let call = AggregateCall { distinct: false, ..call.clone() };
    if let Some(firsts) = firsts_in_growing_spans(spans, &first_from).filter(|_| passes_over_nulls(&call.function)) {
        return each_span(&call, hiding_others(args, &firsts), spans, memory);
    }
    let flat = values.flat();
    if !(overlaps && (call.function == Count || (call.function == Sum && !matches!(flat.values, Values::I128(_))))) {
        return listed(&call, &args, spans, |row, start| first_from[row] <= start, memory);
    }
    let counts = distinct_sums(&ids, &flat, spans, |_| 1i64);
    let sums = match &flat.values {
        _ if call.function == Count => return Ok(counts.into()),
        Values::Float(floats) => Values::floats(distinct_sums(&ids, &flat, spans, |row| floats[row])),
        ints => {
            let ints = ints.ints::<i128>();
            Values::narrowest(distinct_sums(&ids, &flat, spans, |row| ints[row]))
        }
    };
    Ok(Flat::new(sums, Some(mask::test(&counts, |count| count > 0).into())).into())
}

/// Makes the first argument NULL in all but the `kept` rows.
pub fn hiding_others(args: Batch, kept: &NullBuffer) -> Batch {
    let mut columns = args.into_columns();
    let flat = columns[0].flat();
    columns[0] = Flat::new(flat.values.clone(), NullBuffer::union(flat.nulls.as_ref(), Some(kept))).into();
    Batch::new(columns, kept.len())
}

/// Which rows are the first with their value, if all spans that hold a row start at the same place.
fn firsts_in_growing_spans(spans: &Spans, first_from: &[usize]) -> Option<NullBuffer> {
    let (mut firsts, mut covered) = (vec![false; first_from.len()], 0..0);
    for (start, end) in spans.iter().filter(|(start, end)| start < end) {
        if start != covered.start {
            covered = (start >= covered.end).then_some(start..start)?;
        }
        (covered.end..end).for_each(|row| firsts[row] = first_from[row] <= start);
        covered.end = covered.end.max(end);
    }
    Some(mask::test(&firsts, |first| first).into())
}

/// Aggregates the rows of each span that `counts`, given the row and the start of the span.
fn listed(
    call: &AggregateCall,
    args: &Batch,
    spans: &Spans,
    counts: impl Fn(usize, usize) -> bool,
    memory: &mut Reservation,
) -> Result<Vector> {
    let (mut results, mut rows, mut ids, mut count) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (index, (start, end)) in spans.iter().enumerate() {
        check_cancelled()?;
        rows.extend((start..end).filter(|&row| counts(row, start)).map(|row| row as u32));
        ids.resize(rows.len(), count as u32);
        count += 1;
        if rows.len() >= LISTED_ROWS || index + 1 == spans.len() {
            let args = args.select(std::mem::take(&mut rows)).into_columns();
            let result =
                of_groups(call, args, Groups { ids: &std::mem::take(&mut ids), count: std::mem::take(&mut count) })?;
            // Joining the results copies them.
            memory.resize(memory.bytes() + 2 * result.entries().bytes())?;
            results.push(result);
        }
    }
    Ok(Vector::concat(&results))
}

/// Moves from span to span, telling `change` of each row that enters or leaves, and reads `state` at each.
fn walk<S, T>(spans: &Spans, state: &mut S, change: impl Fn(&mut S, usize, bool), read: impl Fn(&S) -> T) -> Vec<T> {
    let (mut from, mut to, mut pulse) = (0, 0, Pulse::default());
    let mut change = |state: &mut S, row, enters| {
        pulse.beat();
        change(state, row, enters);
    };
    let results = spans.iter().map(|(start, end)| {
        (from..to.min(start)).chain(from.max(end)..to).for_each(|row| change(state, row, false));
        (start..end.min(from)).chain(start.max(to)..end).for_each(|row| change(state, row, true));
        (from, to) = (start, end);
        read(state)
    });
    results.collect()
}

/// The sum of one `weight` for each value in a span. They are added up in a tree, so nothing is ever subtracted.
fn distinct_sums<T: Copy + Default + Add<Output = T>>(
    ids: &[u32],
    values: &Flat,
    spans: &Spans,
    weight: impl Fn(usize) -> T,
) -> Vec<T> {
    let leaves = ids.iter().max().map_or(1, |&last| last as usize + 1);
    let change = |(counts, tree): &mut (Vec<u32>, Vec<T>), row: usize, enters: bool| {
        let (count, mut node) = (&mut counts[ids[row] as usize], leaves + ids[row] as usize);
        *count = if enters { *count + 1 } else { *count - 1 };
        if *count == u32::from(enters) && values.is_valid(row) {
            tree[node] = if enters { weight(row) } else { T::default() };
            while node > 1 {
                node /= 2;
                tree[node] = tree[2 * node] + tree[2 * node + 1];
            }
        }
    };
    walk(spans, &mut (vec![0; leaves], vec![T::default(); 2 * leaves]), change, |(_, tree)| tree[1])
}

fn modes(values: &Vector, spans: &Spans) -> Vector {
    let ((ids, count, keys), flat) = (group_rows(&Batch::new(vec![values.clone()], values.len()), &[0]), values.flat());
    let change = |(counts, ranked): &mut (Vec<u32>, BTreeSet<(u32, Reverse<u32>)>), row: usize, enters: bool| {
        let (count, id) = (&mut counts[ids[row] as usize], Reverse(ids[row]));
        if flat.is_valid(row) {
            ranked.remove(&(*count, id));
            *count = if enters { *count + 1 } else { *count - 1 };
            ranked.extend((*count > 0).then_some((*count, id)));
        }
    };
    let best =
        walk(spans, &mut (vec![0; count], BTreeSet::new()), change, |(_, ranked)| ranked.last().map(|best| best.1.0));
    let modes = keys[0].take(&best.iter().map(|id| id.unwrap_or(0)).collect::<Vec<_>>()).flat();
    Flat::new(modes.values.clone(), Some(mask::test(&best, |id| id.is_some()).into())).into()
}
