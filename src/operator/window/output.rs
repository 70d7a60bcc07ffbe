//! Evaluates the pieces of a chain, and yields their rows in order.

use std::ops::Range;
use std::sync::Arc;

use super::chain::{Chain, Prepared};
use super::cursor::{Cursor, Recent};
use super::frames::Frames;
use super::gathered::Gathered;
use super::{OWNER, aggregate, as_aggregate, distances, ranking, values};
use crate::error::Result;
use crate::expr::{Frame, WindowCall};
use crate::runtime::Reservation;
use crate::vector::{Batch, BatchList, Morsel, Vector};

/// A task that reads its neighbours sorts one piece more than it evaluates, so it takes up to this many.
const MOST_PIECES: usize = 32;
/// For each row: the edges of frames, and what one call works with.
const WORK_BYTES: usize = 64;
const RESULT_BYTES: usize = 16;

pub fn morsels(chains: Vec<Chain>) -> Vec<Box<dyn Morsel>> {
    let reads_others = |call: &WindowCall| values::applies_to(call) || distances(call).next().is_some();
    let all_pieces: usize = chains.iter().map(|chain| chain.pieces.len()).sum();
    let of_chain = |chain: Chain| {
        let (pieces, shared_out) = (chain.pieces.len(), all_pieces / chain.context.workers());
        let step = if chain.spec.calls.iter().any(reads_others) { shared_out.clamp(1, MOST_PIECES) } else { 1 };
        let chain = Arc::new(chain);
        (0..pieces).step_by(step).map(move |first| Evaluation::morsel(&chain, first..pieces.min(first + step)))
    };
    chains.into_iter().flat_map(of_chain).collect()
}

struct Evaluation {
    chain: Arc<Chain>,
    pieces: Range<usize>,
    recent: Recent,
    /// For each call.
    gathered: Vec<Option<Gathered>>,
    ready: Option<(BatchList, Reservation)>,
}

impl Evaluation {
    fn morsel(chain: &Arc<Chain>, pieces: Range<usize>) -> Box<dyn Morsel> {
        let gathered = chain.prepared.iter().map(|_| None).collect();
        Box::new(Self { chain: chain.clone(), pieces, recent: Recent::default(), gathered, ready: None })
    }

    fn gather(&mut self, at: usize) -> Result<()> {
        let chain = &*self.chain;
        for ((gathered, call), prepared) in self.gathered.iter_mut().zip(&chain.spec.calls).zip(&chain.prepared) {
            gathered.take_if(|gathered| gathered.pieces.end <= at);
            if gathered.is_none() && matches!(prepared, Prepared::ToGather) {
                *gathered = Some(Gathered::new(chain, call, at..self.pieces.end, &mut self.recent)?);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, at: usize) -> Result<(BatchList, Reservation)> {
        self.gather(at)?;
        let Chain { spec, context, prepared, .. } = &*self.chain;
        let cursor = &mut Cursor::new(&self.chain, at, &mut self.recent)?;
        let rows = cursor.own.rows();
        let mut memory = context.memory.reserve(OWNER, rows * (WORK_BYTES + RESULT_BYTES * spec.calls.len()))?;
        let mut columns: Vec<_> = (0..spec.width).map(|place| cursor.own.column(place)).collect();
        let mut last_frames: Option<(&Frame, Frames)> = None;
        for (index, call) in spec.calls.iter().enumerate() {
            context.check_cancelled()?;
            let gathered = self.gathered[index].as_ref().map(|gathered| gathered.of_piece(&self.chain, at));
            columns.push(match (&prepared[index], as_aggregate(call), gathered) {
                (Prepared::Result(result), ..) => Vector::repeat((*result.flat()).clone(), rows),
                (_, Some(_), Some(results)) => results,
                (_, Some(aggregate), None) => {
                    let frames = match last_frames.take().filter(|(frame, _)| **frame == call.frame) {
                        Some((_, frames)) => frames,
                        None => Frames::new(cursor, &call.frame)?,
                    };
                    let (_, frames) = last_frames.insert((&call.frame, frames));
                    aggregate::over_frames(cursor, index, &aggregate, frames, &mut memory)?
                }
                (.., gathered) if values::applies_to(call) => values::of_other_rows(cursor, call, gathered)?,
                _ => ranking::rank(cursor, call)?,
            });
        }
        Ok((BatchList::new([Batch::new(columns, rows)], context.settings.batch_rows), memory))
    }
}

impl Morsel for Evaluation {
    fn next(&mut self) -> Result<Option<Batch>> {
        if self.ready.as_ref().is_none_or(|(rows, _)| rows.rows_left() == 0) {
            self.ready = None;
            self.ready = self.pieces.next().map(|at| self.evaluate(at)).transpose()?;
        }
        self.ready.as_mut().map_or(Ok(None), |(rows, _)| rows.next())
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let given = (self.pieces.len() + usize::from(self.ready.is_some())) / 2;
        let later = self.pieces.end - given..self.pieces.end;
        self.pieces.end = later.start;
        (given > 0).then(|| Self::morsel(&self.chain, later))
    }

    fn rows_left(&self) -> usize {
        let unread = self.chain.firsts[self.pieces.end] - self.chain.firsts[self.pieces.start];
        unread as usize + self.ready.as_ref().map_or(0, |(rows, _)| rows.rows_left())
    }
}
