//! Evaluates the pieces of a chain, and yields their rows in order.

use std::ops::Range;
use std::sync::Arc;

use super::chain::Chain;
use super::cursor::{Cursor, Recent};
use super::frames::Frames;
use super::{OWNER, aggregate, as_aggregate, distances, ranking, values};
use crate::error::Result;
use crate::expr::{Frame, WindowCall, WindowFunction};
use crate::runtime::Reservation;
use crate::vector::{Batch, BatchList, Morsel, Vector};

/// A task that reads its neighbours sorts one piece more than it evaluates, so it takes up to this many.
const MOST_PIECES: usize = 16;
/// For each row: the edges of frames, and what one call works with.
const WORK_BYTES: usize = 64;
const RESULT_BYTES: usize = 16;

pub fn morsels(chain: Chain) -> Vec<Box<dyn Morsel>> {
    let reads_others = |call: &WindowCall| {
        use WindowFunction::{FirstValue, Lag, LastValue, Lead, NthValue};
        matches!(call.function, Lag | Lead | FirstValue | LastValue | NthValue) || distances(call).next().is_some()
    };
    let (pieces, shared_out) = (chain.pieces.len(), chain.pieces.len() / chain.context.workers());
    let step = if chain.spec.calls.iter().any(reads_others) { shared_out.clamp(1, MOST_PIECES) } else { 1 };
    let chain = Arc::new(chain);
    (0..pieces).step_by(step).map(|first| Evaluation::morsel(&chain, first..pieces.min(first + step))).collect()
}

struct Evaluation {
    chain: Arc<Chain>,
    pieces: Range<usize>,
    recent: Recent,
    ready: Option<(BatchList, Reservation)>,
}

impl Evaluation {
    fn morsel(chain: &Arc<Chain>, pieces: Range<usize>) -> Box<dyn Morsel> {
        Box::new(Self { chain: chain.clone(), pieces, recent: Recent::default(), ready: None })
    }

    fn evaluate(&mut self, at: usize) -> Result<(BatchList, Reservation)> {
        let Chain { spec, context, results, .. } = &*self.chain;
        let cursor = &mut Cursor::new(&self.chain, at, &mut self.recent)?;
        let rows = cursor.own.rows();
        let mut memory = context.memory.reserve(OWNER, rows * (WORK_BYTES + RESULT_BYTES * spec.calls.len()))?;
        let mut columns: Vec<_> = (0..spec.width).map(|place| cursor.own.column(place)).collect();
        let mut last_frames: Option<(&Frame, Frames)> = None;
        for (index, call) in spec.calls.iter().enumerate() {
            use WindowFunction::{FirstValue, Lag, LastValue, Lead, NthValue};
            context.check_cancelled()?;
            columns.push(match (&results[index], as_aggregate(call), &call.function) {
                (Some(result), ..) => Vector::repeat((*result.flat()).clone(), rows),
                (_, Some(aggregate), _) => {
                    let frames = match last_frames.take().filter(|(frame, _)| **frame == call.frame) {
                        Some((_, frames)) => frames,
                        None => Frames::new(cursor, &call.frame)?,
                    };
                    let (_, frames) = last_frames.insert((&call.frame, frames));
                    aggregate::over_frames(cursor, index, &aggregate, frames, &mut memory)?
                }
                (.., Lag | Lead) => values::shifted(cursor, call)?,
                (.., FirstValue | LastValue | NthValue) => values::of_frame(cursor, call)?,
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
