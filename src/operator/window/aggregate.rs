//! Aggregates over frames. A frame that crosses cuts is the end of one piece, the totals of whole pieces, and the
//! start of another.

use std::ops::Range;

use super::chain::Prepared;
use super::cursor::Cursor;
use super::fold::{Spans, finish, fold, fold_states};
use super::frames::Frames;
use super::{holistic, quantiles};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction};
use crate::operator::aggregate::{Groups, accumulator};
use crate::runtime::Reservation;
use crate::vector::simd::simd;
use crate::vector::{Batch, Vector, int_bounds, mask};

/// The results of call number `index`. `memory` grows if they are of no fixed size.
pub fn over_frames(
    cursor: &mut Cursor,
    index: usize,
    call: &AggregateCall,
    frames: &Frames,
    memory: &mut Reservation,
) -> Result<Vector> {
    let chain = cursor.chain;
    if !chain.is_cut() {
        return in_memory(call, cursor.own.arguments(call)?, &frames.clipped(0..i64::MAX), memory);
    }
    if let (Prepared::Index(values), AggregateFunction::Quantile(fractions)) = (&chain.prepared[index], &call.function)
    {
        return quantiles::over_wide_frames(cursor, (call, fractions), values, frames, memory);
    }
    let (mut results, mut row) = (Vec::new(), 0);
    while row < frames.starts.len() {
        let (cuts, rows) = alike_frames(frames, row, &cursor.chain.firsts);
        row = rows.end;
        results.push(across_cuts(cursor, index, call, frames, rows, cuts)?);
    }
    Ok(Vector::concat(&results))
}

/// The results over `spans` of rows that are all at hand.
pub fn in_memory(call: &AggregateCall, args: Batch, spans: &Spans, memory: &mut Reservation) -> Result<Vector> {
    match call.distinct || call.function.is_holistic() {
        true => holistic::over_spans(call, args, spans, memory),
        false if spans.mostly_repeat() => {
            let (distinct, numbers) = spans.without_repeats();
            Ok(finish(call, fold(call, args, &distinct)?)?.take(&numbers))
        }
        false => finish(call, fold(call, args, spans)?),
    }
}

/// The cuts, as indices of `firsts`, that the frame of `row` touches, and the rows from there on that touch the same.
fn alike_frames(frames: &Frames, row: usize, firsts: &[i64]) -> (Range<usize>, Range<usize>) {
    let (start, end) = (frames.starts[row], frames.ends[row]);
    let cuts = firsts.partition_point(|&first| first < start)..firsts.partition_point(|&first| first <= end);
    let cut = |at: Option<usize>, otherwise| at.and_then(|at| firsts.get(at)).copied().unwrap_or(otherwise);
    let starts = cut(cuts.start.checked_sub(1), -1) + 1..=firsts[cuts.start];
    let ends = firsts[cuts.end - 1]..cut(Some(cuts.end), i64::MAX);
    // In stretches, so that a short run is not charged for all the rows after it.
    const STRETCH: usize = 512;
    let differs = |start: i64, end: i64| {
        (start < *starts.start()) | (start > *starts.end()) | (end < ends.start) | (end >= ends.end)
    };
    let mut later = frames.starts[row..].chunks(STRETCH).zip(frames.ends[row..].chunks(STRETCH)).enumerate();
    let alike = later.find_map(|(at, (starts, ends))| {
        Some(at * STRETCH + simd!(mask::test_pairs(starts, ends, differs)).set_indices().next()?)
    });
    (cuts, row..alike.map_or(frames.starts.len(), |alike| row + alike))
}

fn across_cuts(
    cursor: &mut Cursor,
    index: usize,
    call: &AggregateCall,
    frames: &Frames,
    rows: Range<usize>,
    cuts: Range<usize>,
) -> Result<Vector> {
    let (chain, count) = (cursor.chain, rows.len());
    let least = int_bounds(&frames.starts[rows.clone()]).unwrap_or_default().0 as i64;
    let greatest = int_bounds(&frames.ends[rows.clone()]).unwrap_or_default().1 as i64;
    let mut part_of = |at: usize| {
        let (Some(&first), Some(&end)) = (chain.firsts.get(at), chain.firsts.get(at + 1)) else { return Ok(None) };
        let within = least.max(first)..greatest.min(end);
        if within.is_empty() {
            return Ok(None);
        }
        let args = chain.arguments(index, call, at, &*cursor.piece(at)?)?;
        let args = args.slice((within.start - first) as usize, (within.end - within.start) as usize);
        fold(call, args, &frames.some_clipped(rows.clone(), within)).map(Some)
    };
    let mut parts = Vec::from_iter(cuts.start.checked_sub(1).map(&mut part_of).transpose()?.flatten());
    if cuts.len() > 1 {
        let totals = chain.totals[index].clone().expect("frames that may span a piece have totals");
        let (first, whole) = (cuts.start, cuts.len() - 1);
        let total =
            fold_states(call, totals.slice(first, whole), &Spans { starts: vec![0], ends: vec![whole as u32] })?;
        parts.push(total.iter().map(|state| Vector::repeat((*state.flat()).clone(), count)).collect());
    }
    if !cuts.is_empty() {
        parts.extend(part_of(cuts.end - 1)?);
    }
    if parts.len() == 1 {
        return finish(call, parts.remove(0));
    }
    let (mut merged, ids) = (accumulator(call), Vec::from_iter(0..count as u32));
    parts.iter().try_for_each(|states| merged.merge(Groups { ids: &ids, count }, states))?;
    merged.finish(count)
}
