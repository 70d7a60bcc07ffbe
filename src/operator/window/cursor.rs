//! The view from one piece of a chain. A position counts rows from the start of the chain.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::chain::{Chain, Marks};
use super::sorted::{Sorted, count_before};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::operator::sort::owned;
use crate::runtime::Reservation;
use crate::vector::{Batch, Flat, Vector, mask};

/// A piece and both its neighbours.
const RECENT_PIECES: usize = 3;
/// Stands for a position where there is no row.
pub const NOWHERE: i64 = -1;

/// The pieces that one task has sorted, the last used first.
#[derive(Default)]
pub struct Recent(VecDeque<(usize, Arc<Sorted>)>);

impl Recent {
    fn get(&mut self, chain: &Chain, at: usize) -> Result<Arc<Sorted>> {
        let known = self.0.iter().position(|(own, _)| *own == at).and_then(|index| self.0.remove(index));
        self.0.truncate(RECENT_PIECES - 1);
        let sorted = known.map_or_else(|| chain.sorted(at).map(Arc::new), |(_, sorted)| Ok(sorted))?;
        self.0.push_front((at, sorted.clone()));
        Ok(sorted)
    }
}

pub struct Cursor<'a> {
    pub chain: &'a Chain,
    pub own: Arc<Sorted>,
    at: usize,
    recent: &'a mut Recent,
}

impl<'a> Cursor<'a> {
    pub fn new(chain: &'a Chain, at: usize, recent: &'a mut Recent) -> Result<Self> {
        // Pieces are taken in order, so those before the last are seldom needed again.
        recent.0.retain(|(other, _)| other + 1 >= at || *other == 0);
        Ok(Self { chain, own: recent.get(chain, at)?, at, recent })
    }

    pub fn piece(&mut self, at: usize) -> Result<Arc<Sorted>> {
        if at == self.at { Ok(self.own.clone()) } else { self.recent.get(self.chain, at) }
    }

    /// The position of each row, plus `offset`.
    pub fn positions(&self, offset: i64) -> Vec<i64> {
        let first = self.chain.firsts[self.at] + offset;
        (first..first + self.own.rows() as i64).collect()
    }

    /// Where each row's partition starts, or ends.
    pub fn partition_edges(&self, ends: bool) -> Vec<i64> {
        match self.chain.is_cut() {
            true => vec![if ends { self.chain.rows() } else { 0 }; self.own.rows()],
            false => self.own.partitions.edges(ends, 0),
        }
    }

    /// Where each row's peers start, or end.
    pub fn peer_edges(&self, ends: bool) -> Vec<i64> {
        match &self.chain.pieces[self.at].peers {
            Some(peers) => vec![if ends { peers.end } else { peers.start }; self.own.rows()],
            None => self.own.peers().edges(ends, self.chain.firsts[self.at]),
        }
    }

    /// The integers of an argument, with 0 for NULL. They are small enough to be added to any position.
    pub fn counts(&self, expr: &Expr) -> Result<Vec<i64>> {
        const MOST: i64 = i64::MAX / 4;
        if let Some(value) = expr.as_literal() {
            return Ok(vec![(value.as_int().unwrap_or(0) as i64).clamp(-MOST, MOST); self.own.rows()]);
        }
        let flat = self.own.values(expr)?.flat();
        let counts = flat.values.ints::<i64>();
        Ok((0..flat.len()).map(|row| if flat.is_valid(row) { counts[row].clamp(-MOST, MOST) } else { 0 }).collect())
    }

    /// The same for the distance of a frame's bound.
    pub fn distances(&self, expr: &Expr) -> Result<Vec<i64>> {
        let counts = self.counts(expr)?;
        if self.own.values(expr)?.nulls().is_some() || counts.iter().fold(0, |all, count| all | count) < 0 {
            return Err(error!(Value, "the distance of a frame's bound cannot be negative or NULL"));
        }
        Ok(counts)
    }

    /// Cuts `targets` into runs that fall in one piece each, where the pieces start at `firsts`. A negative target
    /// goes with any run, and one past the end with the last piece.
    fn by_piece(&self, targets: &[i64], firsts: &[i64]) -> Vec<(usize, Range<usize>)> {
        if !self.chain.is_cut() {
            return vec![(0, 0..targets.len())];
        }
        let (mut runs, mut start, firsts) = (Vec::new(), 0, &firsts[..self.chain.pieces.len()]);
        while start < targets.len() {
            let rest = &targets[start..];
            let target = rest.iter().find(|&&target| target >= 0);
            let at = target.map_or(self.at, |target| firsts.partition_point(|first| first <= target) - 1);
            let within = firsts[at]..firsts.get(at + 1).copied().unwrap_or(i64::MAX);
            let len = rest.iter().position(|target| *target >= 0 && !within.contains(target)).unwrap_or(rest.len());
            runs.push((at, start..start + len));
            start += len;
        }
        runs
    }

    /// The value of `expr` at each position; NULL at [`NOWHERE`].
    pub fn values_at(&mut self, expr: &Expr, positions: &[i64]) -> Result<Vector> {
        let mut parts = Vec::new();
        for (at, rows) in self.by_piece(positions, &self.chain.firsts) {
            parts.push(picked(&self.piece(at)?.values(expr)?, self.chain.firsts[at], &positions[rows]));
        }
        Ok(Vector::concat(&parts))
    }

    /// The values of `exprs` at a range of positions. `memory` grows by what they take.
    pub fn rows_within(&mut self, exprs: &[&Expr], positions: Range<i64>, memory: &mut Reservation) -> Result<Batch> {
        let (chain, mut start) = (self.chain, positions.start);
        let mut parts = vec![owned(self.own.batch_of(exprs.iter().copied())?.slice(0, 0)).0];
        while start < positions.end {
            let at = chain.piece_at(start);
            let (first, end) = (chain.firsts[at], chain.firsts[at + 1].min(positions.end));
            let all = self.piece(at)?.batch_of(exprs.iter().copied())?;
            let (part, bytes) = owned(all.slice((start - first) as usize, (end - start) as usize));
            // They are held as parts, and joined.
            memory.resize(memory.bytes() + 2 * bytes)?;
            parts.push(part);
            start = end;
        }
        Ok(Batch::concat(&parts))
    }

    fn marks_before_pieces(&self, marks: &Marks) -> &'a [i64] {
        self.chain.marks_before.iter().find(|(own, _)| own == marks).map_or(&[0], |(_, before)| before)
    }

    /// How many marked rows lie before each position.
    pub fn marks_before(&mut self, marks: &Marks, positions: &[i64]) -> Result<Vec<i64>> {
        let (before, mut counts) = (self.marks_before_pieces(marks), Vec::with_capacity(positions.len()));
        for (at, rows) in self.by_piece(positions, &self.chain.firsts) {
            let (first, positions) = (self.chain.firsts[at], &positions[rows]);
            if positions.iter().all(|&position| position == first) {
                counts.resize(counts.len() + positions.len(), before[at]);
                continue;
            }
            let sorted = self.piece(at)?;
            let own = count_before(&self.chain.marked(at, &sorted, marks)?, sorted.rows());
            counts.extend(positions.iter().map(|position| before[at] + i64::from(own[(position - first) as usize])));
        }
        Ok(counts)
    }

    /// The position of the marked row with each number: [`NOWHERE`] before the first, and the end after the last.
    pub fn marked_positions(&mut self, marks: &Marks, numbers: &[i64]) -> Result<Vec<i64>> {
        let (before, mut positions) = (self.marks_before_pieces(marks), Vec::with_capacity(numbers.len()));
        for (at, rows) in self.by_piece(numbers, before) {
            let sorted = self.piece(at)?;
            let (marked, first) = (self.chain.marked(at, &sorted, marks)?, self.chain.firsts[at]);
            positions.extend(numbers[rows].iter().map(|&number| match number {
                ..0 => NOWHERE,
                _ => first + marked.get((number - before[at]) as usize).map_or(sorted.rows() as i64, |&row| row.into()),
            }));
        }
        Ok(positions)
    }
}

/// Of `values` that start at position `first`, those at `positions`; NULL at [`NOWHERE`].
pub fn picked(values: &Vector, first: i64, positions: &[i64]) -> Vector {
    let rows: Vec<_> = positions.iter().map(|position| (position - first).max(0) as u32).collect();
    let (values, found) = (values.take(&rows).flat(), mask::test(positions, |position| position != NOWHERE));
    let valid = values.nulls.as_ref().map_or(found.clone(), |valid| &found & valid.inner());
    Flat::new(values.values.clone(), Some(valid.into())).into()
}
