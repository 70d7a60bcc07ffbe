//! Lowers an aggregation: one stage into the workers' tables, then a task for each cache-sized range of partitions.

use std::sync::Arc;

use super::coordinator::Coordinator;
use super::demand::Demand;
use super::hot_keys::{Notes, group_names, watched};
use super::partitions::{MOST_DEPTH, again, operator_budget, partition_count, partition_sizes, reshuffle, task_ranges};
use super::rules::skew::SkewTest;
use super::stream::{Stream, Wave, one_wave};
use crate::error::Result;
use crate::expr::{AggregateCall, Expr};
use crate::operator::aggregate::{AggregateSpec, MergeGroups, Partial, PartialAggregate, WholeGroups};
use crate::plan::{Column, PlanRef};
use crate::runtime::Context;
use crate::shuffle::{Shuffle, ShuffleWriter};
use crate::vector::CACHED_BYTES;
use crate::vector::{BatchList, Morsel};

const OWNER: &str = "an aggregate";
/// The groups that a partition aims at. Their table nearly fits the second-level cache.
const PARTITION_GROUPS: usize = 32 << 10;

/// The place of `expr` in `exprs`, where it is added if it is not there yet.
pub fn place_in(exprs: &mut Vec<Expr>, expr: &Expr) -> usize {
    exprs.iter().position(|known| known == expr).unwrap_or_else(|| {
        exprs.push(expr.clone());
        exprs.len() - 1
    })
}

impl Coordinator {
    pub(super) fn open_aggregate(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        keys: &[(Column, Expr)],
        aggregates: &[(Column, AggregateCall)],
        demand: Demand,
    ) -> Result<Stream> {
        let wanted: Vec<_> = aggregates.iter().filter(|(column, _)| demand.columns.contains(&column.id)).collect();
        if wanted.iter().any(|(_, call)| super::holistic::needs_rows(call, input)) {
            return self.open_holistic(plan, input, keys, &wanted, demand);
        }
        let columns = keys.iter().map(|(key, _)| key.id).chain(wanted.iter().map(|(column, _)| column.id)).collect();
        let mut exprs: Vec<_> = keys.iter().map(|(_, key)| key.clone()).collect();
        let mut placed =
            |call: &AggregateCall| (call.clone(), call.exprs().map(|expr| place_in(&mut exprs, expr)).collect());
        let calls = wanted.iter().map(|(_, call)| placed(call)).collect();
        let spec = Arc::new(AggregateSpec { keys: keys.iter().map(|(key, _)| key.ty.physical()).collect(), calls });

        let mut below = Demand::default().and_reading(&exprs).with_filters(demand.filters_through(keys));
        below.grouped_by = keys.iter().filter_map(|(_, key)| key.as_stored_column()).collect();
        let stream = self.open(input, below)?;
        let (meter, context) = (self.meter(plan, &[stream.meter()]), self.context.clone());
        if stream.is_known_empty() && !keys.is_empty() {
            return Ok(Stream::empty(columns, meter, &context));
        }
        let input_rows = self.planner.estimate(input).rows;
        // Too many partitions cost little and are coalesced, so the estimate of the groups is not trusted far.
        let groups = (self.planner.estimate(plan).rows * 2.0).max(input_rows / 8.0);
        let partitions = if keys.is_empty() { 1 } else { partition_count(groups, PARTITION_GROUPS, &context) };
        let sink = Arc::new(PartialAggregate::new(spec.clone(), partitions, input_rows, &context));
        let remedy = "each worker aggregates its own rows of that group, and their states are merged";
        let (names, notes) = (|| group_names(keys, &input.columns()), Notes::new(remedy, Default::default(), &context));
        watched(stream.computing(&exprs), &exprs, (0..keys.len()).collect(), names, notes)
            .run(sink.clone(), Some(&meter))?;
        let source = match sink.finish()? {
            Partial::Few(states) if states.is_empty() && !keys.is_empty() => {
                return Ok(Stream::empty(columns, meter, &context));
            }
            Partial::Few(states) => {
                let merge = MergeGroups::new(&spec, BatchList::new(states, context.settings.batch_rows), &context);
                one_wave(move || Ok(vec![Box::new(merge)]))
            }
            Partial::Shuffled(states, whole) => {
                let finished = |states| WholeGroups { spec: spec.clone(), states, context: context.clone() };
                let whole = whole.into_iter().map(|states| Box::new(finished(states)) as Box<dyn Morsel>).collect();
                Box::new(Merges { spec, whole, pending: vec![Pending::Partitioned(states, 0)], context })
            }
        };
        Ok(Stream::new(columns, source, meter, &self.context))
    }
}

enum Pending {
    /// With the depth at which it was partitioned.
    Partitioned(Shuffle, u32),
    /// One partition that is skewed, or whose groups may not fit in memory.
    Oversized(Shuffle, u32),
}

/// The waves that merge an aggregate's shuffled states.
struct Merges {
    spec: Arc<AggregateSpec>,
    /// The groups that need no merging go with the first wave.
    whole: Wave,
    pending: Vec<Pending>,
    context: Arc<Context>,
}

impl Merges {
    fn wave(&mut self, pending: Pending) -> Result<Wave> {
        let context = &self.context;
        let budget = operator_budget(context) / context.workers();
        let needed = |states: &Shuffle| MergeGroups::bytes_needed(states.rows(), states.bytes());
        let (states, depth) = match pending {
            Pending::Partitioned(states, depth) => (states, depth),
            Pending::Oversized(states, depth) => {
                let ways = again(OWNER, needed(&states), budget, context);
                let keys = Vec::from_iter(0..self.spec.keys.len());
                // No hash parts the states of one hot group, but merging them on the way does.
                let push = |writer: &ShuffleWriter, batch| {
                    writer.push_by_keys(MergeGroups::thinned(&self.spec, batch, context)?, &keys, depth + 1)
                };
                (reshuffle(OWNER, states, ways, context, push)?, depth + 1)
            }
        };
        let sizes = partition_sizes(&states.block_sizes(&context.settings), states.partitions());
        let may_cut = depth < MOST_DEPTH && !self.spec.keys.is_empty();
        let test = SkewTest::new(&sizes, &context.settings);
        let is_skewed = |at: usize| context.settings.adaptive && test.is_skewed(sizes[at]);
        let is_oversized = |at: usize| is_skewed(at) || needed(&states.of_partitions(at..at + 1)) > budget;
        let oversized: Vec<_> = (0..sizes.len()).map(|at| may_cut && is_oversized(at)).collect();
        let cut = (0..sizes.len()).filter(|&at| oversized[at]);
        self.pending.extend(cut.map(|at| Pending::Oversized(states.of_partitions(at..at + 1), depth)));
        let ranges = match self.spec.keys.is_empty() {
            true => Vec::from_iter(std::iter::once(0..1)),
            false => task_ranges(OWNER, &sizes, |at| oversized[at], CACHED_BYTES.min(budget / 32) as u64, context),
        };
        // An oversized partition has a record of its own once it is cut.
        context.note_partitions(OWNER, || {
            (sizes.clone(), ranges.iter().map(|range| sizes[range.clone()].iter().sum()).collect())
        });
        let merge = |range| MergeGroups::new(&self.spec, states.of_partitions(range).reader(context), context);
        let merges = ranges.into_iter().map(|range| Box::new(merge(range)) as Box<dyn Morsel>);
        Ok(self.whole.drain(..).chain(merges).collect())
    }
}

impl Iterator for Merges {
    type Item = Result<Wave>;

    fn next(&mut self) -> Option<Self::Item> {
        let pending = self.pending.pop()?;
        Some(self.wave(pending))
    }
}
