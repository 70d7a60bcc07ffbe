//! Quantiles over frames that overlap.

use super::by_value::ValueIndex;
use super::cursor::Cursor;
use super::fold::Spans;
use super::frames::Frames;
use super::gathered::WORK_BYTES;
use super::sorted::count_before;
use crate::error::Result;
use crate::expr::{AggregateCall, Quantiles};
use crate::operator::aggregate::quantile::{self, Reading};
use crate::operator::sort::{Key, KeyColumn, sort_rows};
use crate::runtime::Reservation;
use crate::vector::{Scalar, Vector, gather, int_bounds, mask};

/// For `values` that are all in memory.
pub fn over_spans(call: &AggregateCall, quantiles: &Quantiles, values: &Vector, spans: &Spans) -> Result<Vector> {
    let counts: Vec<_> = spans.counts(Some(values)).into_iter().map(|count| count as usize).collect();
    let (readings, each) = (quantile::readings(quantiles, &counts), quantiles.fractions.len());
    let query = |(index, reading): (usize, &Reading)| {
        reading.places.map(|place| [spans.starts[index / each], spans.ends[index / each], place as u32])
    };
    let found = nth_values(values, readings.iter().enumerate().flat_map(query).collect());
    quantile::results(call, quantiles, &counts, &readings, sides(&found, 0..readings.len()))
}

/// For frames that may be too wide for memory. The pieces that all of them hold are their core, and the other rows
/// their fringe. A value has nearly the same rank in the core as in a frame, so little of the core is ever read.
pub fn over_wide_frames(
    cursor: &mut Cursor,
    (call, quantiles): (&AggregateCall, &Quantiles),
    index: &ValueIndex,
    frames: &Frames,
    memory: &mut Reservation,
) -> Result<Vector> {
    let chain = cursor.chain;
    let [starts, ends] = [&frames.starts, &frames.ends].map(|edges| int_bounds(edges).unwrap_or_default());
    let (start, end) = (starts.0 as i64, ends.1 as i64);
    let first = chain.firsts.partition_point(|&first| first < starts.1 as i64);
    let core = first..(chain.firsts.partition_point(|&first| first <= ends.0 as i64) - 1).max(first);
    let hole = if core.is_empty() { end..end } else { chain.firsts[core.start]..chain.firsts[core.end] };
    let mut read = |positions| cursor.rows_within(&[&call.args[0]], positions, memory).map(|rows| rows.column(0));
    let fringe = [read(start..hole.start)?, read(hole.end..end)?];
    let spans = Spans {
        starts: frames.starts.iter().map(|own| (own - start) as u32).collect(),
        ends: frames.ends.iter().map(|own| (own - start - (hole.end - hole.start)) as u32).collect(),
    };
    let ((spans, numbers), whole_fringe) = (spans.without_repeats(), Vector::concat(&fringe));
    let in_core = index.count(core.clone());
    let counts: Vec<_> = spans.counts(Some(&whole_fringe)).into_iter().map(|count| count as usize + in_core).collect();
    let (readings, each) = (quantile::readings(quantiles, &counts), quantiles.fractions.len());
    let (mut found, held) = (vec![whole_fringe.slice(0, 0)], memory.bytes());
    for fraction in 0..each {
        let own = || readings.iter().skip(fraction).step_by(each);
        let places = || own().flat_map(|reading| reading.places);
        let ranks = places().min().unwrap_or(0).saturating_sub(whole_fringe.len())..places().max().unwrap_or(0) + 1;
        let (near, less) = index.around(chain, core.clone(), ranks)?;
        let values = Vector::concat(&[&fringe[..1], &near, &fringe[1..]].concat());
        memory.resize(held + 2 * values.entries().bytes() + values.len() * WORK_BYTES)?;
        let added = values.len() - whole_fringe.len();
        let query = |(reading, (start, end)): (&Reading, (usize, usize))| {
            reading.places.map(|place| [start, end + added, place - less].map(|number| number as u32))
        };
        found.push(nth_values(&values, own().zip(spans.iter()).flat_map(query).collect()));
    }
    let by_span = (0..readings.len()).map(|reading| reading % each * spans.len() + reading / each);
    let results = quantile::results(call, quantiles, &counts, &readings, sides(&Vector::concat(&found), by_span))?;
    Ok(Vector::dictionary(results.flat(), numbers))
}

/// The first and the second values of these `pairs`.
fn sides(values: &Vector, pairs: impl Iterator<Item = usize> + Clone) -> [Vector; 2] {
    [0, 1].map(|side| values.take(&pairs.clone().map(|pair| 2 * pair as u32 + side).collect::<Vec<_>>()))
}

/// For each start, end and n, the nth least value in that span, where NULL is the greatest.
fn nth_values(values: &Vector, queries: Vec<[u32; 3]>) -> Vector {
    if values.len() == 0 {
        return Vector::constant(&Scalar::Null, values.physical(), queries.len());
    }
    let order = sort_rows(&[KeyColumn::new(values, Key::ascending(0))], values.len());
    let mut ranks = vec![0; order.len()];
    (0..).zip(&order).for_each(|(rank, &row)| ranks[row as usize] = rank);
    values.take(&gather::take(&order, &nth_least(ranks, queries)))
}

/// For each start, end and n, the nth least of the `ranks` in that span, or any rank if there are too few.
/// It is a wavelet matrix whose levels are built, read by all queries, and dropped, one bit at a time.
fn nth_least(mut ranks: Vec<u32>, mut queries: Vec<[u32; 3]>) -> Vec<u32> {
    let (mut found, last) = (vec![0; queries.len()], ranks.len() as u32 - 1);
    for bit in (0..u32::BITS - last.leading_zeros()).rev() {
        let is_clear = mask::test(&ranks, |rank| rank >> bit & 1 == 0);
        let (clear, set) = (mask::to_rows(&is_clear), mask::to_rows(&!&is_clear));
        let (before, all_clear) = (count_before(&clear, ranks.len()), clear.len() as u32);
        for ([start, end, nth], found) in queries.iter_mut().zip(&mut found) {
            let (from, to) = (before[*start as usize], before[*end as usize]);
            let is_set = *nth >= to - from;
            let among_set = [all_clear + *start - from, all_clear + *end - to, nth.wrapping_sub(to - from)];
            [*start, *end, *nth] = std::hint::select_unpredictable(is_set, among_set, [from, to, *nth]);
            *found |= u32::from(is_set) << bit;
        }
        ranks = gather::take(&ranks, &[clear, set].concat());
    }
    found.into_iter().map(|rank| rank.min(last)).collect()
}
