//! The pieces of a window's rows that are evaluated as one sequence, and what each needs to know of the others.
//!
//! Invariant: a chain of several pieces is one partition. A run of peers lies within one piece, or is made of pieces
//! that hold nothing else.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::NullBuffer;

use super::by_value::{ValueIndex, one_per_value};
use super::gathered::of_all_rows;
use super::holistic::hiding_others;
use super::method::Method;
use super::sorted::{Contents, Sorted, valid_rows};
use super::{OWNER, WindowSpec, as_aggregate, distances};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction, Expr, FrameBound, FrameUnit, WindowCall, WindowFunction};
use crate::operator::aggregate::stored::{of_large_group, states_of_stored};
use crate::operator::aggregate::{Groups, accumulator};
use crate::operator::sort::{HotGroup, RangeSort, Stretch, load, owned};
use crate::runtime::{Context, Reservation};
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Vector, offsets};

pub struct Piece {
    rows: Shuffle,
    /// Its part of `rows`, which is all of them unless they are peers.
    within: Range<usize>,
    contents: Contents,
    /// The positions of its run of peers, if it holds nothing else.
    pub peers: Option<Range<i64>>,
}

impl Piece {
    /// About the bytes of its part of the rows.
    pub fn bytes(&self) -> u64 {
        (self.rows.bytes() as f64 * self.within.len() as f64 / self.rows.rows().max(1) as f64) as u64
    }
}

/// A set of rows that can be counted and numbered across pieces.
#[derive(Clone, PartialEq)]
pub enum Marks {
    PeerStarts,
    NotNull(Expr),
}

/// What a call's [`Method`] needs before any piece is evaluated.
pub enum Prepared {
    Nothing,
    Result(Vector),
    /// The rows that count.
    Kept(NullBuffer),
    Index(ValueIndex),
    /// Its tasks gather rows as they go.
    ToGather,
}

pub struct Chain {
    pub spec: Arc<WindowSpec>,
    pub pieces: Vec<Piece>,
    /// The position of each piece's first row, and of the end.
    pub firsts: Vec<i64>,
    /// How many marked rows come before each piece, and before the end.
    pub marks_before: Vec<(Marks, Vec<i64>)>,
    /// The first order key of each piece, if a RANGE frame searches them.
    pub first_keys: Option<Vector>,
    /// For each call, the state of each piece, if a frame may span one.
    pub totals: Vec<Option<Batch>>,
    /// For each call, what was computed over the whole partition.
    pub prepared: Vec<Prepared>,
    pub context: Arc<Context>,
    /// The keys of a hot partition, which its stored rows may lack.
    key: Option<Batch>,
    _memory: Option<Reservation>,
}

/// What is asked of each piece before any is evaluated.
#[derive(Default)]
struct Questions {
    marks: Vec<Marks>,
    first_key: bool,
    /// With their numbers among the calls.
    totals: Vec<(usize, AggregateCall)>,
}

struct Summary {
    marked: Vec<i64>,
    first_key: Option<Vector>,
    totals: Vec<Batch>,
}

impl Chain {
    /// Whole partitions that one task takes.
    pub fn whole(spec: &Arc<WindowSpec>, rows: Shuffle, context: &Arc<Context>) -> Self {
        let piece = Piece { within: 0..rows.rows(), rows, contents: Contents::Partitions, peers: None };
        Self::of_pieces(spec, vec![piece], context)
    }

    /// A hot partition that one task takes.
    pub fn uncut(spec: &Arc<WindowSpec>, hot: HotGroup, context: &Arc<Context>) -> Self {
        Self { key: Some(hot.key), ..Self::whole(spec, hot.rows, context) }
    }

    /// One partition that all workers share.
    pub fn cut(spec: &Arc<WindowSpec>, hot: HotGroup, sort: &RangeSort) -> Result<Self> {
        let open = hot.stretches.into_iter().map(|stretch| (stretch, None)).collect();
        let stretches = sort.cut_further(open, 0..spec.top.unwrap_or(usize::MAX))?;
        let pieces = stretches.into_iter().flat_map(|stretch| pieces_of(stretch, sort)).collect();
        let mut chain = Self { key: Some(hot.key), ..Self::of_pieces(spec, pieces, &sort.context) };
        if !chain.is_cut() {
            return Ok(chain);
        }
        let mut memory = sort.context.memory.reserve(OWNER, 0)?;
        for (index, call) in spec.calls.iter().enumerate() {
            chain.prepared[index] = chain.prepare(call, &hot.rows, sort, &mut memory)?;
        }
        chain._memory = Some(memory);
        chain.summarise()?;
        Ok(chain)
    }

    fn prepare(
        &self,
        call: &WindowCall,
        rows: &Shuffle,
        sort: &RangeSort,
        memory: &mut Reservation,
    ) -> Result<Prepared> {
        use AggregateFunction::{First, Last, List, StringAgg};
        Ok(match (self.spec.method(call), as_aggregate(call)) {
            (Some(Method::Gathered), _) => Prepared::ToGather,
            (Some(Method::Indexed), Some(call)) => Prepared::Index(ValueIndex::new(self, &call, sort)?),
            (Some(Method::OnePerValue), Some(aggregate)) => {
                memory.resize(memory.bytes() + rows.rows() / 8)?;
                Prepared::Kept(one_per_value(self, &aggregate, call.frame.start != FrameBound::Unbounded, sort)?)
            }
            (Some(Method::Once), Some(call)) => {
                let is_ordered =
                    matches!(call.function, First | Last | List | StringAgg) && !self.spec.order.is_empty();
                let result = if is_ordered { of_all_rows(self, &call)? } else { of_large_group(&call, rows, sort)? };
                memory.resize(memory.bytes() + result.entries().bytes())?;
                Prepared::Result(result)
            }
            _ => Prepared::Nothing,
        })
    }

    fn of_pieces(spec: &Arc<WindowSpec>, pieces: Vec<Piece>, context: &Arc<Context>) -> Self {
        Self {
            firsts: offsets(pieces.iter().map(|piece| piece.within.len() as i64)).collect(),
            marks_before: Vec::new(),
            first_keys: None,
            totals: vec![None; spec.calls.len()],
            prepared: spec.calls.iter().map(|_| Prepared::Nothing).collect(),
            spec: spec.clone(),
            context: context.clone(),
            key: None,
            _memory: None,
            pieces,
        }
    }

    pub fn is_cut(&self) -> bool {
        self.pieces.len() > 1
    }

    pub fn rows(&self) -> i64 {
        self.firsts[self.pieces.len()]
    }

    pub fn piece_at(&self, position: i64) -> usize {
        self.firsts.partition_point(|&first| first <= position) - 1
    }

    /// The arguments of call number `index` in piece number `at`, without the rows that do not count.
    pub fn arguments(&self, index: usize, call: &AggregateCall, at: usize, sorted: &Sorted) -> Result<Batch> {
        let args = sorted.arguments(call)?;
        Ok(match &self.prepared[index] {
            Prepared::Kept(kept) => hiding_others(args, &kept.slice(self.firsts[at] as usize, sorted.rows())),
            _ => args,
        })
    }

    pub fn sorted(&self, at: usize) -> Result<Sorted> {
        self.context.check_cancelled()?;
        let Piece { rows, within, contents, .. } = &self.pieces[at];
        let (batch, memory) = match contents {
            Contents::Peers => {
                // Nothing is sorted, so the rows are held only as stored and as joined.
                let memory = self.context.memory.reserve(OWNER, rows.bytes())?;
                (Batch::concat(&rows.load(&self.context)?).slice(within.start, within.len()), memory)
            }
            _ => load(rows, OWNER, &self.context)?,
        };
        let (count, mut columns) = (batch.rows(), batch.into_columns());
        for (key, &place) in self.key.iter().flat_map(|key| key.clone().into_columns()).zip(&self.spec.partition) {
            columns[place] = Vector::repeat((*key.flat()).clone(), count);
        }
        Ok(Sorted::new(Batch::new(columns, count), *contents, &self.spec, memory))
    }

    /// The marked rows of piece number `at`.
    pub fn marked(&self, at: usize, sorted: &Sorted, marks: &Marks) -> Result<Vec<u32>> {
        Ok(match marks {
            Marks::NotNull(expr) => valid_rows(&sorted.values(expr)?),
            _ if self.pieces[at].peers.as_ref().is_some_and(|peers| peers.start < self.firsts[at]) => Vec::new(),
            _ => sorted.peers().starts.split_last().map_or(Vec::new(), |(_, starts)| starts.to_vec()),
        })
    }

    fn questions(&self) -> Questions {
        let least_rows = self.pieces.iter().map(|piece| piece.within.len() as i128).min().unwrap_or(0);
        let mut asked = Questions::default();
        for (index, call) in self.spec.calls.iter().enumerate() {
            let unit = distances(call).next().map(|_| call.frame.unit);
            let counts_peers = call.function == WindowFunction::DenseRank || unit == Some(FrameUnit::Groups);
            let values = call.args.first().filter(|_| call.ignore_nulls).cloned().map(Marks::NotNull);
            for marks in counts_peers.then_some(Marks::PeerStarts).into_iter().chain(values) {
                asked.marks.extend((!asked.marks.contains(&marks)).then_some(marks));
            }
            asked.first_key |= unit == Some(FrameUnit::Range);
            let is_carried = matches!(self.prepared[index], Prepared::Nothing | Prepared::Kept(_));
            let may_span = is_carried && most_rows(call).is_none_or(|rows| rows >= least_rows);
            asked.totals.extend(as_aggregate(call).filter(|_| may_span).map(|call| (index, call)));
        }
        asked
    }

    fn summarise(&mut self) -> Result<()> {
        let asked = self.questions();
        if asked.marks.is_empty() && !asked.first_key && asked.totals.is_empty() {
            return Ok(());
        }
        let pieces = (0..self.pieces.len()).collect();
        let summaries = self.context.map("sum up the ranges of a window", pieces, |at| self.summary(at, &asked))?;
        let before = |index: usize| offsets(summaries.iter().map(|summary| summary.marked[index])).collect();
        self.marks_before = asked.marks.into_iter().enumerate().map(|(index, marks)| (marks, before(index))).collect();
        let first_keys: Option<Vec<_>> = summaries.iter().map(|summary| summary.first_key.clone()).collect();
        self.first_keys = first_keys.map(|keys| Vector::concat(&keys));
        for (index, (call, _)) in asked.totals.iter().enumerate() {
            let states: Vec<_> = summaries.iter().map(|summary| summary.totals[index].clone()).collect();
            self.totals[*call] = Some(Batch::concat(&states));
        }
        Ok(())
    }

    fn summary(&self, at: usize, asked: &Questions) -> Result<Summary> {
        let (piece, calls) = (&self.pieces[at], asked.totals.iter().map(|(_, call)| call).collect::<Vec<_>>());
        let by_order = |call: &&AggregateCall| {
            call.distinct || matches!(call.function, AggregateFunction::First | AggregateFunction::Last)
        };
        if asked.marks.is_empty() && !asked.first_key && piece.peers.is_none() && !calls.iter().any(by_order) {
            let totals = states_of_stored(&calls, piece.rows.clone(), &self.context)?;
            return Ok(Summary { marked: Vec::new(), first_key: None, totals });
        }
        let sorted = self.sorted(at)?;
        let marked = asked.marks.iter().map(|marks| Ok(self.marked(at, &sorted, marks)?.len() as i64));
        let first = |place| owned(sorted.batch().slice(0, 1).project(&[place])).0.column(0);
        let ids = vec![0; sorted.rows()];
        let total = |(index, call): &(usize, AggregateCall)| {
            let mut total = accumulator(call);
            total.update(Groups { ids: &ids, count: 1 }, &self.arguments(*index, call, at, &sorted)?.into_columns())?;
            Ok(Batch::new(total.take_states(1)?, 1))
        };
        Ok(Summary {
            marked: marked.collect::<Result<_>>()?,
            first_key: asked.first_key.then(|| first(self.spec.order[0].place)),
            totals: asked.totals.iter().map(total).collect::<Result<_>>()?,
        })
    }
}

/// A bound on the rows of a call's frames, if they are counted in rows.
fn most_rows(call: &WindowCall) -> Option<i128> {
    let is_bounded = ![&call.frame.start, &call.frame.end].contains(&&FrameBound::Unbounded);
    let reach: Option<i128> = distances(call).map(|distance| distance.as_literal()?.as_int()).sum();
    reach.filter(|_| is_bounded && call.frame.unit == FrameUnit::Rows).map(|reach| reach + 1)
}

fn pieces_of(Stretch { rows, first, all_equal }: Stretch, sort: &RangeSort) -> Vec<Piece> {
    if !all_equal {
        return vec![Piece { within: 0..rows.rows(), rows, contents: Contents::OnePartition, peers: None }];
    }
    let peers = Some(first as i64..(first + rows.rows()) as i64);
    let cut = |rows: Shuffle| {
        let (count, peers) = (rows.rows(), peers.clone());
        // Each part reads all of these rows, so there are no more parts than need be.
        let parts = (1..count).find(|&parts| sort.sizing.fits(count.div_ceil(parts), rows.bytes() / parts));
        let step = count.div_ceil(parts.unwrap_or(count));
        (0..count).step_by(step).map(move |start| {
            let within = start..count.min(start + step);
            Piece { rows: rows.clone(), within, contents: Contents::Peers, peers: peers.clone() }
        })
    };
    rows.pieces().into_iter().flat_map(cut).collect()
}
