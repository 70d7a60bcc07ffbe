//! Reorders the rows of a cut partition by a call's arguments, to learn what no summary of a piece can tell.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::buffer::NullBuffer;

use super::OWNER;
use super::chain::Chain;
use super::sorted::valid_rows;
use crate::error::Result;
use crate::expr::AggregateCall;
use crate::operator::aggregate::stored::group_rows;
use crate::operator::sort::{Key, RangeSort, Stretch, load, owned};
use crate::runtime::Reservation;
use crate::shuffle::{Shuffle, ShuffleWriter};
use crate::vector::simd::simd;
use crate::vector::{Batch, Morsel, Vector, mask};

/// The arguments of the rows that `pick` names, followed by their positions, in ranges of their first `keys` columns.
fn numbered(
    chain: &Chain,
    call: &AggregateCall,
    sort: &RangeSort,
    keys: usize,
    pick: impl Fn(&Batch) -> Vec<u32> + Sync,
) -> Result<Vec<Stretch>> {
    let writer = ShuffleWriter::new(OWNER, 1, &chain.context);
    chain.context.map("number the rows of a window", (0..chain.pieces.len()).collect(), |at| {
        let sorted = chain.sorted(at)?;
        let args = sorted.arguments(call)?.project(&Vec::from_iter(0..call.args.len()));
        let rows = pick(&args);
        let positions: Vec<_> = rows.iter().map(|&row| chain.firsts[at] + i64::from(row)).collect();
        let (count, mut columns) = (rows.len(), args.select(rows).into_columns());
        columns.push(positions.into());
        writer.push(Batch::new(columns, count), None)
    })?;
    let by_value = RangeSort { keys: (0..keys).map(Key::ascending).collect(), stable: false, ..sort.clone() };
    by_value.cut(writer.finish()?, None, 0..usize::MAX)
}

fn positions_of(rows: &Batch) -> Vec<i64> {
    rows.column(rows.width() - 1).flat().values.ints::<i64>().to_vec()
}

/// For each value of the first `width` columns, the least of its rows' `numbers`, or the `greatest`.
fn extremes<T: Copy + Ord>(rows: &Batch, width: usize, numbers: &[T], greatest: bool) -> Vec<T> {
    let (ids, count, _) = group_rows(rows, &Vec::from_iter(0..width));
    let mut best: Vec<Option<T>> = vec![None; count];
    for (&id, &number) in ids.iter().zip(numbers) {
        let known = best[id as usize].unwrap_or(number);
        best[id as usize] = Some(if greatest { known.max(number) } else { known.min(number) });
    }
    best.into_iter().flatten().collect()
}

/// Which rows of the chain are the first with their arguments, or the `last`.
pub fn one_per_value(chain: &Chain, call: &AggregateCall, last: bool, sort: &RangeSort) -> Result<NullBuffer> {
    let (width, rows) = (call.args.len(), chain.rows() as usize);
    let within_piece = |args: &Batch| extremes(args, width, &Vec::from_iter(0..args.rows() as u32), last);
    let stretches = numbered(chain, call, sort, width, within_piece)?;
    let words: Vec<_> = (0..rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
    chain.context.map("find the distinct values of a window", stretches, |stretch| {
        // Even a stretch of one value is small: each piece gave it one row at most.
        let (batch, _memory) = load(&stretch.rows, OWNER, &chain.context)?;
        for position in extremes(&batch, width, &positions_of(&batch), last) {
            words[position as usize / 64].fetch_or(1 << (position % 64), Relaxed);
        }
        Ok(())
    })?;
    Ok(mask::from_words(words.into_iter().map(AtomicU64::into_inner).collect(), rows).into())
}

/// The values of a chain that are not NULL, in ranges of their order.
pub struct ValueIndex {
    /// With each, how many of its rows lie before each piece, and before the end.
    ranges: Vec<(Shuffle, Vec<u32>)>,
    _memory: Reservation,
}

impl ValueIndex {
    pub fn new(chain: &Chain, call: &AggregateCall, sort: &RangeSort) -> Result<Self> {
        // The position is a key too, so that a common value is cut like any others.
        let stretches = numbered(chain, call, sort, 2, |args| valid_rows(&args.column(0)))?;
        let memory = chain.context.memory.reserve(OWNER, stretches.len() * chain.firsts.len() * size_of::<u32>())?;
        let ranges = chain.context.map("index the values of a window", stretches, |Stretch { rows, .. }| {
            let (mut before, mut reader) = (vec![0; chain.firsts.len()], rows.clone().reader(&chain.context));
            let mut next_piece = 1;
            while let Some(batch) = reader.next()? {
                for position in positions_of(&batch) {
                    // The rows of one piece mostly come together.
                    if !(chain.firsts[next_piece - 1]..chain.firsts[next_piece]).contains(&position) {
                        next_piece = chain.piece_at(position) + 1;
                    }
                    before[next_piece] += 1;
                }
            }
            (1..before.len()).for_each(|at| before[at] += before[at - 1]);
            Ok((rows, before))
        })?;
        Ok(Self { ranges, _memory: memory })
    }

    /// How many values `pieces` have in each range.
    fn counts(&self, pieces: Range<usize>) -> impl Iterator<Item = usize> {
        self.ranges.iter().map(move |(_, before)| (before[pieces.end] - before[pieces.start]) as usize)
    }

    pub fn count(&self, pieces: Range<usize>) -> usize {
        self.counts(pieces).sum()
    }

    /// Values of `pieces`, unsorted, that have the `wanted` ranks among them or lie near, and how many are less.
    pub fn around(&self, chain: &Chain, pieces: Range<usize>, wanted: Range<usize>) -> Result<(Vec<Vector>, usize)> {
        let (start, end) = (chain.firsts[pieces.start], chain.firsts[pieces.end]);
        let (mut values, mut less, mut rank) = (Vec::new(), 0, 0);
        for ((rows, _), count) in self.ranges.iter().zip(self.counts(pieces)) {
            if rank + count <= wanted.start {
                less += count;
            } else if count > 0 && rank < wanted.end {
                chain.context.check_cancelled()?;
                for block in rows.load(&chain.context)? {
                    let positions = positions_of(&block);
                    let inside = simd!(mask::test(&positions, |position| (start <= position) & (position < end)));
                    values.push(owned(block.filter(&inside).project(&[0])).0.column(0));
                }
            }
            rank += count;
        }
        Ok((values, less))
    }
}
