//! Evaluates a call over pieces of a cut partition by reading all the rows that their frames reach.

use std::ops::Range;

use super::chain::Chain;
use super::cursor::{Cursor, NOWHERE, Recent, picked};
use super::frames::{Frames, hull};
use super::{OWNER, aggregate, as_aggregate, values};
use crate::error::Result;
use crate::expr::{AggregateCall, WindowCall};
use crate::operator::sort::owned;
use crate::runtime::Reservation;
use crate::vector::{Batch, Vector};

/// Pieces are taken together until their frames reach no more than this many times their rows, which bounds how
/// often any row is read.
const MOST_REACH: usize = 3;
/// What evaluation needs for each row that is reached, besides its values.
pub const WORK_BYTES: usize = 64;

/// The results of one call for several pieces in a row.
pub struct Gathered {
    pub pieces: Range<usize>,
    results: Vector,
    _memory: Reservation,
}

impl Gathered {
    /// Takes the first of `pieces`, and as many more as the width of the frames asks for.
    pub fn new(chain: &Chain, call: &WindowCall, pieces: Range<usize>, recent: &mut Recent) -> Result<Self> {
        let (aggregate, mut memory) = (as_aggregate(call), chain.context.memory.reserve(OWNER, 0)?);
        let (mut frames, mut reach, mut end) = (Frames::default(), None::<Range<i64>>, pieces.start);
        while end == pieces.start || (end < pieces.end && rows_in(&reach) > MOST_REACH * frames.starts.len()) {
            let cursor = &mut Cursor::new(chain, end, recent)?;
            let own = match aggregate {
                Some(_) => Frames::new(cursor, &call.frame)?,
                None => single_rows(values::positions(cursor, call)?),
            };
            reach = hull(reach.into_iter().chain(own.reach()));
            frames.starts.extend(own.starts);
            frames.ends.extend(own.ends);
            memory.resize((frames.starts.len() + rows_in(&reach)) * WORK_BYTES)?;
            end += 1;
        }
        let last = chain.firsts[end - 1];
        let reach = reach.unwrap_or(last..last + 1);
        let exprs: Vec<_> = call.exprs().take(call.args.len() + call.order.len()).collect();
        let exprs = if aggregate.is_some() { &exprs } else { &exprs[..1] };
        let args = Cursor::new(chain, end - 1, recent)?.rows_within(exprs, reach.clone(), &mut memory)?;
        let results = match aggregate {
            Some(call) => aggregate::in_memory(&call, args, &frames.clipped(reach), &mut memory)?,
            None => picked(&args.column(0), reach.start, &frames.starts),
        };
        Ok(Self { pieces: pieces.start..end, results, _memory: memory })
    }

    pub fn of_piece(&self, chain: &Chain, at: usize) -> Vector {
        let [first, start, end] = [self.pieces.start, at, at + 1].map(|at| chain.firsts[at] as usize);
        self.results.slice(start - first, end - start)
    }
}

fn rows_in(reach: &Option<Range<i64>>) -> usize {
    reach.as_ref().map_or(0, |reach| (reach.end - reach.start) as usize)
}

fn single_rows(starts: Vec<i64>) -> Frames {
    Frames { ends: starts.iter().map(|&start| start + i64::from(start != NOWHERE)).collect(), starts }
}

/// The one result of a call that takes all the chain's rows in their order.
pub fn of_all_rows(chain: &Chain, call: &AggregateCall) -> Result<Vector> {
    let parts = chain.context.map("sort a hot group", (0..chain.pieces.len()).collect(), |at| {
        let (args, bytes) = owned(chain.sorted(at)?.arguments(call)?);
        // They are held as parts, and joined.
        Ok((args, chain.context.memory.reserve(OWNER, 2 * bytes)?))
    })?;
    let (parts, _held): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let all = Frames { starts: vec![0], ends: vec![chain.rows()] }.clipped(0..chain.rows());
    aggregate::in_memory(call, Batch::concat(&parts), &all, &mut chain.context.memory.reserve(OWNER, 0)?)
}
