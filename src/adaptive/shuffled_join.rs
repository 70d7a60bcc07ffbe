//! Deals the partitions of a shuffled join to tasks.
//!
//! Ordinary partitions are packed into tasks that each build their own table. A skewed or large one gets a wave to
//! itself, in which all workers build one table and slices of the other side share it. One whose table cannot fit is
//! partitioned again or, if it is a single key, built a part at a time.

use std::ops::Range;
use std::sync::Arc;

use super::join_layout::SIDES;
use super::meter::Meter;
use super::partitions::{MOST_DEPTH, again, operator_budget, partition_sizes, read_meter, reshuffle, task_ranges};
use super::rules::skew::{self, SMALL_SLICE_FACTOR, SkewTest};
use super::stream::{Stream, Wave};
use crate::error::Result;
use crate::operator::join::{JoinSpec, JoinTable, Method, PartitionJoin};
use crate::operator::{JoinKind, Side};
use crate::runtime::{Context, Counter, format_bytes};
use crate::shuffle::{Shuffle, ShuffleWriter, partition_ids};
use crate::vector::{Batch, hash};

const OWNER: &str = "a join";
/// A partition with this many probe rows for each build row is taken to be mostly one key.
const HOT_PROBES_PER_ROW: usize = 128;

/// Stores one side's rows by the hash of their keys. Rows with a NULL key match nothing: they are dropped or, if
/// they count alone, dealt in turn, so that they never make a hot partition.
fn push_side(writer: &ShuffleWriter, batch: Batch, spec: &JoinSpec, side: Side, depth: u32) -> Result<()> {
    let (mut batch, partitions) = (batch.compact(), writer.partitions());
    let mut matchable = spec.matchable(side, &batch);
    if let Some(matchable) = matchable.take_if(|_| !spec.keeps_unmatched(side)) {
        batch = batch.filter(&matchable).compact();
    }
    let ids = (partitions > 1).then(|| {
        let keys: Vec<_> = spec.key_places(side).into_iter().map(|place| batch.column(place)).collect();
        let mut ids = partition_ids(&hash::hash_rows(&keys, batch.rows()), partitions, depth);
        matchable
            .iter()
            .for_each(|matchable| (!matchable).set_indices().for_each(|row| ids[row] = (row % partitions) as u16));
        ids
    });
    writer.push(batch, ids)
}

/// Runs one input of a join into a shuffle.
pub fn collect_side(stream: Stream, spec: &Arc<JoinSpec>, side: Side, partitions: usize) -> Result<Shuffle> {
    let writer = Arc::new(ShuffleWriter::new(OWNER, partitions, stream.context()));
    let (shared, spec, meter) = (writer.clone(), spec.clone(), Meter::unmetered("JoinInput"));
    stream.run(Arc::new(move |batch, _| push_side(&shared, batch, &spec, side, 0)), Some(&meter))?;
    writer.finish()
}

/// One wave that is still to run. Arrays are by [`Side`].
enum Work {
    /// Each with its build side.
    Tasks(Vec<([Shuffle; 2], Side)>),
    Shared {
        spec: Arc<JoinSpec>,
        build: Side,
        sides: [Shuffle; 2],
        /// The probe side, cut for its tasks.
        slices: Vec<Shuffle>,
    },
    Oversized {
        sides: [Shuffle; 2],
        ways: usize,
        depth: u32,
    },
}

impl Work {
    /// The bytes that each of its tasks reads, apart from a table that they share.
    fn piece_bytes(&self) -> Vec<u64> {
        let both = |sides: &[Shuffle; 2]| (sides[0].bytes() + sides[1].bytes()) as u64;
        match self {
            Self::Tasks(tasks) => tasks.iter().map(|(sides, _)| both(sides)).collect(),
            Self::Shared { slices, .. } => slices.iter().map(|slice| slice.bytes() as u64).collect(),
            Self::Oversized { sides, ways, .. } => vec![both(sides) / *ways as u64; *ways],
        }
    }
}

/// How the two shuffles came to be read, for the final plan.
#[derive(Default)]
pub struct Reads {
    pub is_skewed: [bool; 2],
    is_coalesced: bool,
    tasks: usize,
}

impl Reads {
    pub fn meter(&self, side: Side, input: &Arc<Meter>) -> Arc<Meter> {
        read_meter(self.is_coalesced, self.is_skewed[side as usize], self.tasks, input)
    }
}

pub struct ShuffledJoin {
    spec: Arc<JoinSpec>,
    kind: JoinKind,
    method: Method,
    planned_build: Side,
    /// Whether each partition builds its smaller side.
    may_swap: bool,
    /// Taken from the end.
    work: Vec<Work>,
    context: Arc<Context>,
}

impl ShuffledJoin {
    pub fn new(
        spec: &Arc<JoinSpec>,
        kind: JoinKind,
        method: Method,
        planned_build: Side,
        may_swap: bool,
        context: &Arc<Context>,
    ) -> Self {
        let may_swap = may_swap && context.settings.adaptive;
        Self { spec: spec.clone(), kind, method, planned_build, may_swap, work: Vec::new(), context: context.clone() }
    }

    /// Joins all of both sides through one table. The other side is read by map task.
    pub fn add_broadcast(&mut self, sides: [Shuffle; 2], build: Side) {
        let probe = &sides[build.other() as usize];
        let slices = match self.context.settings.local_shuffle_read {
            true => self.even_slices(probe),
            false => (0..probe.partitions()).map(|at| probe.of_partitions(at..at + 1)).collect(),
        };
        self.work.push(Work::Shared { spec: self.spec.clone(), build, sides, slices });
    }

    /// Joins the sides partition by partition. `is_relied_on` says that an aggregate above groups by the join's keys.
    pub fn add_partitions(&mut self, sides: [Shuffle; 2], partitions: usize, is_relied_on: bool) -> Result<Reads> {
        let sides = self.partitioned(sides, partitions, None)?;
        Ok(self.deal(sides, 0, is_relied_on))
    }

    /// The sides in that many partitions: at a new `depth`, or else as they are if they already have them.
    fn partitioned(&self, sides: [Shuffle; 2], partitions: usize, depth: Option<u32>) -> Result<[Shuffle; 2]> {
        let partition = |rows: Shuffle, side| match depth {
            None if rows.partitions() == partitions => Ok(rows),
            _ => reshuffle(OWNER, rows, partitions, &self.context, |writer, batch| {
                push_side(writer, batch, &self.spec, side, depth.unwrap_or(0))
            }),
        };
        let [left, right] = sides;
        Ok([partition(left, Side::Left)?, partition(right, Side::Right)?])
    }

    fn needed(&self, rows: &Shuffle) -> usize {
        JoinTable::bytes_needed(&self.spec, self.method, rows.rows(), rows.bytes())
    }

    fn build_side(&self, sides: &[Shuffle; 2], budget: usize) -> Side {
        let (planned, other) = (self.planned_build, self.planned_build.other());
        let needed = |side: Side| self.needed(&sides[side as usize]);
        let swaps = (self.may_swap || needed(planned) > budget) && needed(other) < needed(planned);
        if swaps { other } else { planned }
    }

    fn even_slices(&self, probe: &Shuffle) -> Vec<Shuffle> {
        Some(probe.clone().pieces()).filter(|pieces| !pieces.is_empty()).unwrap_or_else(|| vec![probe.clone()])
    }

    fn deal(&mut self, sides: [Shuffle; 2], depth: u32, is_relied_on: bool) -> Reads {
        let context = self.context.clone();
        let (budget, partitions) = (operator_budget(&context), sides[0].partitions());
        let task_budget = budget / context.workers();
        let blocks = sides.each_ref().map(|side| side.block_sizes(&context.settings));
        let by_side = blocks.each_ref().map(|blocks| partition_sizes(blocks, partitions));
        let tests = by_side.each_ref().map(|sizes| SkewTest::new(sizes, &context.settings));
        let view = |range: Range<usize>| sides.each_ref().map(|side| side.of_partitions(range.clone()));
        let (mut reads, mut sizes, mut apart) = (Reads::default(), vec![0; partitions], vec![false; partitions]);
        let first_work = self.work.len();
        let total_rows = sides[0].rows() + sides[1].rows();
        for at in 0..partitions {
            let yields_nothing =
                |side: Side| by_side[side as usize][at] == 0 && !self.spec.keeps_unmatched(side.other());
            if SIDES.into_iter().any(yields_nothing) {
                continue;
            }
            sizes[at] = by_side[0][at] + by_side[1][at];
            let own = view(at..at + 1);
            let slices = SIDES.map(|side| {
                let blocks: Vec<_> = blocks[side as usize].iter().map(|sizes| sizes[at]).collect();
                self.skew_slices(at, side, &blocks, tests[side as usize], is_relied_on)
            });
            SIDES.into_iter().for_each(|side| reads.is_skewed[side as usize] |= slices[side as usize].is_some());
            apart[at] = slices.iter().any(Option::is_some)
                || self.needed(&own[self.build_side(&own, budget) as usize]) > task_budget;
            if apart[at] {
                let is_one_key =
                    depth >= MOST_DEPTH || (depth > 0 && (own[0].rows() + own[1].rows()) * 10 > total_rows * 9);
                reads.tasks += self.add_apart(
                    own,
                    slices,
                    (!is_one_key && !self.spec.keys.is_empty()).then_some(depth + 1),
                    budget,
                );
            }
        }
        let ranges = task_ranges(OWNER, &sizes, |at| apart[at], task_budget as u64 / 8, &context);
        // A partition that yields nothing is left out even from the middle of a packed range, as it may be huge.
        let is_bulky =
            |at: usize| sizes[at] == 0 && by_side[0][at] + by_side[1][at] > task_budget as u64 / 8 / partitions as u64;
        let ranges: Vec<_> = ranges.into_iter().flat_map(|range| without(range, is_bulky)).collect();
        reads.is_coalesced = ranges.iter().any(|range| range.len() > 1);
        reads.tasks += ranges.len();
        let tasks = ranges.into_iter().map(view).map(|own| (own.clone(), self.build_side(&own, task_budget)));
        self.work.push(Work::Tasks(tasks.collect()));
        context.note_partitions(OWNER, || {
            let before = by_side[0].iter().zip(&by_side[1]).map(|(left, right)| left + right);
            (before.collect(), self.work[first_work..].iter().flat_map(Work::piece_bytes).collect())
        });
        reads
    }

    /// The slices of one side of a partition, if it is skewed and is to be split.
    fn skew_slices(
        &self,
        at: usize,
        side: Side,
        blocks: &[u64],
        test: SkewTest,
        is_relied_on: bool,
    ) -> Option<Vec<Range<usize>>> {
        let (settings, size) = (&self.context.settings, blocks.iter().sum::<u64>());
        if !settings.adaptive || !(test.is_skewed(size) || (settings.force_split && size > 0)) {
            return None;
        }
        let slices = skew::slices(blocks, if settings.force_split { 1 } else { test.target }, SMALL_SLICE_FACTOR);
        let declined = if !settings.skew_join {
            Some("skew_join is off")
        } else if !settings.skew_any_join && !skew::spark_can_split(self.kind, side) {
            Some("Spark's rules do not split this side of such a join; see skew_any_join")
        } else if is_relied_on && !settings.force_skew_join {
            Some("an aggregate above groups by its keys, which would cost Spark another shuffle; see force_skew_join")
        } else {
            (slices.len() == 1 && !settings.skew_any_join).then_some("its blocks make a single slice")
        };
        let [size, median, limit, target] = [size, test.median, test.limit, test.target].map(format_bytes);
        let found = format!("partition {at} of the {side:?} side has {size} (median {median}, limit {limit})");
        if let Some(reason) = declined {
            self.context.decide("skew_declined", format!("{found}, and stays whole: {reason}"));
            return None;
        }
        self.context
            .decide("skew_split", format!("{found}, and is split into {} slices of about {target}", slices.len()));
        self.context.counters.add(Counter::PartitionsSplit, 1);
        Some(slices)
    }

    /// Adds the waves of a partition that is skewed or large, and says how many tasks they have.
    fn add_apart(
        &mut self,
        sides: [Shuffle; 2],
        slices: [Option<Vec<Range<usize>>>; 2],
        next_depth: Option<u32>,
        budget: usize,
    ) -> usize {
        let build = match &slices {
            [Some(_), None] if self.needed(&sides[1]) <= budget => Side::Right,
            [None, Some(_)] if self.needed(&sides[0]) <= budget => Side::Left,
            _ => self.build_side(&sides, budget),
        };
        let cut = |side: Side| {
            let slices = slices[side as usize].as_ref()?;
            Some(slices.iter().map(|slice| sides[side as usize].of_pages(slice.clone())).collect::<Vec<_>>())
        };
        let needed = self.needed(&sides[build as usize]);
        let before = self.work.len();
        if needed <= budget {
            let slices = cut(build.other()).unwrap_or_else(|| self.even_slices(&sides[build.other() as usize]));
            // Spark pairs every slice of one side with every slice of the other. One whole table needs fewer probes.
            let parts = cut(build).filter(|_| self.kind == JoinKind::Inner && !self.context.settings.skew_any_join);
            let parts = parts.unwrap_or_else(|| vec![sides[build as usize].clone()]);
            self.work.extend(parts.into_iter().map(|rows| Work::Shared {
                spec: self.spec.clone(),
                build,
                sides: with_side(&sides, build, rows),
                slices: slices.clone(),
            }));
        } else if let Some(depth) = next_depth {
            let ways = again(OWNER, needed, budget / self.context.workers(), &self.context);
            self.work.push(Work::Oversized { sides, ways, depth });
        } else {
            self.add_in_parts(&self.spec.clone(), &sides, build, budget);
        }
        self.work[before..]
            .iter()
            .map(|work| if let Work::Shared { slices, .. } = work { slices.len() } else { 1 })
            .sum()
    }

    /// Builds one side a few pages at a time, and streams the whole other side past each part.
    fn add_in_parts(&mut self, spec: &JoinSpec, sides: &[Shuffle; 2], preferred: Side, budget: usize) {
        for (spec, build) in spec.in_parts(preferred) {
            let (spec, rows) = (Arc::new(spec), &sides[build as usize]);
            let needed: Vec<_> =
                (0..rows.pages().len()).map(|page| self.needed(&rows.of_pages(page..page + 1)) as u64).collect();
            let parts = skew::slices(&needed, budget as u64 * 3 / 4, 0.0);
            let size = format_bytes(rows.bytes() as u64);
            self.context.decide(
                "build_in_parts",
                format!("{size} of rows that no key tells apart are joined in {} parts", parts.len()),
            );
            let slices = self.even_slices(&sides[build.other() as usize]);
            let part = |pages| Work::Shared {
                spec: spec.clone(),
                build,
                sides: with_side(sides, build, rows.of_pages(pages)),
                slices: slices.clone(),
            };
            self.work.extend(parts.into_iter().map(part));
        }
    }

    fn wave(&mut self, work: Work) -> Result<Wave> {
        // Joins further up may have built their tables since this work was dealt. Part of the half that a budget
        // leaves free is used before the work is cut smaller.
        let (context, budget) = (&self.context.clone(), operator_budget(&self.context));
        let room = budget + budget / 2;
        Ok(match work {
            Work::Tasks(tasks) => {
                let fits = |(sides, build): &([Shuffle; 2], Side)| {
                    self.needed(&sides[*build as usize]) <= room / context.workers()
                };
                let (small, large): (Vec<_>, Vec<_>) = tasks.into_iter().partition(fits);
                large.into_iter().for_each(|(sides, build)| self.add_broadcast(sides, build));
                let whole = |(sides, build)| PartitionJoin::whole(&self.spec, build, self.method, sides, context);
                small.into_iter().map(whole).collect()
            }
            Work::Shared { spec, build, sides, slices } => {
                let rows = sides[build as usize].clone();
                let pages_with_rows = (0..rows.pages().len()).filter(|&page| rows.of_pages(page..page + 1).rows() > 0);
                if self.needed(&rows) > room && pages_with_rows.count() > 1 {
                    self.add_in_parts(&spec, &sides, build, budget);
                    return Ok(Wave::new());
                }
                let is_hot = sides[build.other() as usize].rows() / HOT_PROBES_PER_ROW > rows.rows();
                let method = if is_hot && self.method == Method::Hash { Method::HashOfHotKey } else { self.method };
                drop(sides);
                PartitionJoin::slices(&JoinTable::new(&spec, build, method, rows, &[], context)?, slices, context)
            }
            Work::Oversized { sides, ways, depth } => {
                let sides = self.partitioned(sides, ways, Some(depth))?;
                self.deal(sides, depth, false);
                Wave::new()
            }
        })
    }
}

impl Iterator for ShuffledJoin {
    type Item = Result<Wave>;

    fn next(&mut self) -> Option<Self::Item> {
        let work = self.work.pop()?;
        Some(self.wave(work))
    }
}

fn with_side(sides: &[Shuffle; 2], side: Side, rows: Shuffle) -> [Shuffle; 2] {
    let mut sides = sides.clone();
    sides[side as usize] = rows;
    sides
}

/// The parts of `range` between the partitions that are to be left out.
fn without(range: Range<usize>, is_left_out: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    let all: Vec<_> = range.collect();
    all.split(|&at| is_left_out(at)).filter_map(|run| Some(*run.first()?..run.last()? + 1)).collect()
}
