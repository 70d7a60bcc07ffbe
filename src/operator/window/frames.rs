//! Finds where each row's frame starts and ends.

use std::ops::Range;

use super::chain::Marks;
use super::cursor::Cursor;
use super::fold::Spans;
use crate::error::Result;
use crate::expr::{Expr, Frame, FrameBound, FrameUnit};
use crate::operator::sort::KeyColumn;
use crate::vector::simd::{self, simd};

/// For each row, positions within its partition. No frame ends before it starts.
#[derive(Default)]
pub struct Frames {
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

impl Frames {
    pub fn new(cursor: &mut Cursor, frame: &Frame) -> Result<Self> {
        let partitions = Self { starts: cursor.partition_edges(false), ends: cursor.partition_edges(true) };
        let starts = partitions.edges(cursor, frame.unit, &frame.start, false)?;
        let mut ends = partitions.edges(cursor, frame.unit, &frame.end, true)?;
        simd!(ends.iter_mut().zip(&starts).for_each(|(end, &start)| *end = start.max(*end)));
        Ok(Self { starts, ends })
    }

    /// From the first position that any frame holds to the last.
    pub fn reach(&self) -> Option<Range<i64>> {
        let filled = self.starts.iter().zip(&self.ends).filter(|(start, end)| start < end);
        hull(filled.map(|(&start, &end)| start..end))
    }

    /// The parts of the frames that lie `within` these positions, counted from their start.
    pub fn clipped(&self, within: Range<i64>) -> Spans {
        self.some_clipped(0..self.starts.len(), within)
    }

    pub fn some_clipped(&self, rows: Range<usize>, within: Range<i64>) -> Spans {
        let place = |edge: &i64| ((*edge).max(within.start).min(within.end) - within.start) as u32;
        let clip = |edges: &[i64]| simd!(simd::collect(edges.iter().map(place)));
        Spans { starts: clip(&self.starts[rows.clone()]), ends: clip(&self.ends[rows]) }
    }

    /// One bound of the frames of rows whose partitions these are.
    fn edges(&self, cursor: &mut Cursor, unit: FrameUnit, bound: &FrameBound, ends: bool) -> Result<Vec<i64>> {
        let (expr, sign) = match bound {
            FrameBound::Unbounded => return Ok(if ends { &self.ends } else { &self.starts }.clone()),
            FrameBound::CurrentRow if unit == FrameUnit::Rows => return Ok(cursor.positions(ends.into())),
            FrameBound::CurrentRow => return Ok(cursor.peer_edges(ends)),
            FrameBound::Preceding(expr) => (expr, -1),
            FrameBound::Following(expr) => (expr, 1),
        };
        if unit == FrameUnit::Range {
            return self.search(cursor, expr, ends);
        }
        let mut edges = match unit {
            FrameUnit::Rows => cursor.positions(0),
            _ => cursor.marks_before(&Marks::PeerStarts, &cursor.positions(1))?,
        };
        let (distances, shift) = (cursor.distances(expr)?, i64::from(ends) - i64::from(unit == FrameUnit::Groups));
        simd!(edges.iter_mut().zip(&distances).for_each(|(edge, distance)| *edge += sign * distance + shift));
        if unit == FrameUnit::Groups {
            edges = cursor.marked_positions(&Marks::PeerStarts, &edges)?;
        }
        simd!(for ((edge, &start), &end) in edges.iter_mut().zip(&self.starts).zip(&self.ends) {
            *edge = start.max(*edge).min(end);
        });
        Ok(edges)
    }

    /// The first position whose key is not before the row's bound or, for `ends`, is after it.
    fn search(&self, cursor: &mut Cursor, bound: &Expr, ends: bool) -> Result<Vec<i64>> {
        let (chain, key) = (cursor.chain, cursor.chain.spec.order[0]);
        let bounds = KeyColumn::new(&cursor.own.values(bound)?, key);
        let first_keys = chain.first_keys.as_ref().map(|keys| KeyColumn::new(keys, key));
        let (mut edges, mut pieces_before, mut found) = (Vec::with_capacity(self.starts.len()), 0, 0);
        let mut open: Option<(usize, KeyColumn)> = None;
        for (row, (&start, &end)) in self.starts.iter().zip(&self.ends).enumerate() {
            let is_before = |keys: &KeyColumn, at: usize| (keys.compare(at, &bounds, row) as i8) < i8::from(ends);
            if let Some(keys) = &first_keys {
                pieces_before = gallop(0, chain.pieces.len(), pieces_before, |at| is_before(keys, at));
            }
            let at = pieces_before.saturating_sub(1);
            if open.as_ref().is_none_or(|(open, _)| *open != at) {
                open = Some((at, KeyColumn::new(&cursor.piece(at)?.column(key.place), key)));
            }
            let (first, (_, keys)) = (chain.firsts[at], open.as_ref().expect("a piece was just opened"));
            let (start, end) = ((start - first).max(0) as usize, keys.flat.len().min((end - first) as usize));
            found = gallop(start, end, found, |at| is_before(keys, at));
            edges.push(first + found as i64);
        }
        Ok(edges)
    }
}

/// The first number from `start` to `end` that is not before, which is likely to lie just after `hint`.
#[inline]
fn gallop(mut start: usize, mut end: usize, hint: usize, is_before: impl Fn(usize) -> bool) -> usize {
    if start < hint && hint <= end && is_before(hint - 1) {
        start = hint;
    }
    let mut step = 1;
    while start + step <= end && is_before(start + step - 1) {
        (start, step) = (start + step, step * 2);
    }
    end = end.min(start + step - 1);
    while start < end {
        let middle = start.midpoint(end);
        (start, end) = if is_before(middle) { (middle + 1, end) } else { (start, middle) };
    }
    start
}

/// The least range that holds all of these.
pub fn hull(ranges: impl Iterator<Item = Range<i64>>) -> Option<Range<i64>> {
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}
