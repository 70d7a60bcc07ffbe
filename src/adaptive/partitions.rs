//! How many partitions a shuffle gets, how they are dealt to tasks, and the hints that ask for either.

use std::ops::Range;
use std::sync::Arc;

use super::coordinator::Coordinator;
use super::demand::Demand;
use super::meter::Meter;
use super::rules::{coalesce, skew};
use super::stream::{Stream, Wave, one_wave};
use crate::error::Result;
use crate::expr::{Expr, evaluate_all};
use crate::plan::{PlanRef, RepartitionKind};
use crate::runtime::{Context, Counter, format_bytes};
use crate::shuffle::{MAX_PARTITIONS, Shuffle, ShuffleWriter, partition_ids};
use crate::vector::{Batch, Morsel, hash};

/// Enough partitions for each worker that none is left alone with the last.
const PARTITIONS_PER_WORKER: usize = 8;
/// With more partitions than this, blocks grow too small to be written and read cheaply.
const MOST_PARTITIONS: usize = 512;
/// Hash bits run out for no input of a real size, so a partition that is still too large by now is one key.
pub const MOST_DEPTH: u32 = 4;

/// The partitions for `bytes` of rows, each of which should have about `each`.
pub fn partition_count(bytes: f64, each: usize, context: &Context) -> usize {
    let settings = &context.settings;
    let initial = settings.initial_partitions.filter(|_| settings.adaptive && settings.coalesce_partitions);
    let for_workers = context.workers() * PARTITIONS_PER_WORKER;
    let by_size = || ((bytes / each as f64) as usize).clamp(2, MOST_PARTITIONS).max(for_workers).next_power_of_two();
    initial.or(settings.shuffle_partitions).unwrap_or_else(by_size).min(MAX_PARTITIONS)
}

/// The memory that one operator may pin. The rest is left to the scans and sinks of its pipeline, and to the
/// operators that come after it.
pub fn operator_budget(context: &Context) -> usize {
    context.memory.unpinned_share() / 2
}

/// The size of each partition, from the sizes of each map task's blocks.
pub fn partition_sizes(blocks: &[Vec<u64>], partitions: usize) -> Vec<u64> {
    (0..partitions).map(|partition| blocks.iter().map(|sizes| sizes[partition]).sum()).collect()
}

/// The exact bytes of each partition.
pub fn partition_bytes(rows: &Shuffle) -> Vec<u64> {
    (0..rows.partitions()).map(|at| rows.bytes_of(at..at + 1)).collect()
}

/// One range of partitions for each task, leaving out those that stand `apart`. `most_bytes` bounds a packed range.
pub fn task_ranges(
    owner: &str,
    sizes: &[u64],
    apart: impl Fn(usize) -> bool,
    most_bytes: u64,
    context: &Context,
) -> Vec<Range<usize>> {
    let settings = &context.settings;
    let singles: Vec<_> = (0..sizes.len()).filter(|&at| sizes[at] > 0 && !apart(at)).map(|at| at..at + 1).collect();
    if !settings.adaptive || !settings.coalesce_partitions {
        return singles;
    }
    // Natively the workers should each get several tasks, where Spark fills each core once.
    let tasks = context.workers() * if settings.shuffle_partitions.is_none() { PARTITIONS_PER_WORKER } else { 1 };
    let target = coalesce::target(sizes.iter().sum(), tasks, settings).min(most_bytes);
    let ranges = coalesce::pack_around(sizes, apart, target, settings.min_partition_size.min(target));
    if ranges.len() < singles.len() {
        let (before, after, target) = (singles.len(), ranges.len(), format_bytes(target));
        context.decide(
            "coalesce",
            format!("{owner}: {before} partitions coalesced into {after}, aiming at {target} each"),
        );
    }
    ranges
}

/// Stores rows again, in other partitions. `push` routes each batch.
pub fn reshuffle(
    owner: &'static str,
    rows: Shuffle,
    partitions: usize,
    context: &Arc<Context>,
    push: impl Fn(&ShuffleWriter, Batch) -> Result<()> + Sync,
) -> Result<Shuffle> {
    let writer = ShuffleWriter::new(owner, partitions, context);
    context.map(&format!("partition the rows of {owner}"), rows.pieces(), |piece| {
        let mut reader = piece.reader(context);
        std::iter::from_fn(|| reader.next().transpose()).try_for_each(|batch| push(&writer, batch?))
    })?;
    writer.finish()
}

/// How many ways to partition again rows that need `needed` bytes where there is a `budget`.
pub fn again(owner: &str, needed: usize, budget: usize, context: &Context) -> usize {
    let ways = (needed / budget.max(1)).saturating_mul(4).clamp(4, MOST_PARTITIONS);
    let (needed, budget) = (format_bytes(needed as u64), format_bytes(budget as u64));
    context.decide("repartition", format!("{owner}: a partition needs {needed} of {budget}, so it is cut {ways} ways"));
    context.counters.add(Counter::PartitionsRepartitioned, 1);
    ways
}

/// Spark's name for a reader of a finished shuffle.
pub fn read_meter(is_coalesced: bool, is_skewed: bool, tasks: usize, input: &Arc<Meter>) -> Arc<Meter> {
    let kind = match (is_coalesced, is_skewed) {
        (true, true) => "coalesced and skewed ",
        (true, false) => "coalesced ",
        (false, true) => "skewed ",
        (false, false) => "",
    };
    Meter::label("AQEShuffleRead", format!("{kind}partitions={tasks}"), input)
}

impl Coordinator {
    pub(super) fn open_repartition(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        kind: RepartitionKind,
        keys: &[Expr],
        partitions: Option<usize>,
        demand: Demand,
    ) -> Result<Stream> {
        let input = self.open(input, demand.and_reading(keys))?;
        let (columns, meter, context) =
            (input.columns.clone(), self.meter(plan, &[input.meter()]), self.context.clone());
        if kind == RepartitionKind::Coalesce {
            return Ok(input.with_most_tasks(partitions.unwrap_or(1), meter));
        }
        let count =
            partitions.map_or_else(|| partition_count(0.0, 1, &context), |count| count.clamp(1, MAX_PARTITIONS));
        let writer = Arc::new(ShuffleWriter::new("a partitioning hint", count, &context));
        let (shared, keys): (_, Vec<_>) = (writer.clone(), keys.iter().map(|key| key.positioned(&columns)).collect());
        let sink = move |batch: Batch, sequence: crate::shuffle::Sequence| {
            let turn = hash::mix(sequence.lane ^ sequence.index) as usize % count;
            let ids = match keys.is_empty() {
                true => (0..batch.rows()).map(|row| ((turn + row) % count) as u16).collect(),
                false => partition_ids(&hash::hash_rows(&evaluate_all(&keys, &batch)?, batch.rows()), count, 0),
            };
            shared.push(batch, Some(ids))
        };
        input.run(Arc::new(sink), Some(&meter))?;
        let rows = writer.finish()?;
        meter.add_rows(rows.rows());
        let (views, meter) = deal(&rows, kind, partitions.is_some(), &meter, &context);
        let wave = move || Ok(views.into_iter().map(|view| Box::new(view.reader(&context)) as _).collect::<Wave>());
        Ok(Stream::new(columns, one_wave(wave), meter, &self.context))
    }
}

/// The tasks that read a hinted shuffle: REBALANCE slices its large partitions, and a given count is kept.
fn deal(
    rows: &Shuffle,
    kind: RepartitionKind,
    is_counted: bool,
    meter: &Arc<Meter>,
    context: &Context,
) -> (Vec<Shuffle>, Arc<Meter>) {
    let (settings, rebalances) = (&context.settings, kind == RepartitionKind::Rebalance);
    let blocks = rows.block_sizes(settings);
    let sizes = partition_sizes(&blocks, rows.partitions());
    let advisory = settings.advisory_partition_size;
    let is_large = |at: usize| rebalances && settings.adaptive && settings.rebalance_skew && sizes[at] > advisory;
    let ranges = match is_counted && !rebalances {
        true => (0..sizes.len()).map(|at| at..at + 1).collect(),
        false => task_ranges("a partitioning hint", &sizes, is_large, u64::MAX, context),
    };
    let is_coalesced = ranges.iter().any(|range| range.len() > 1);
    let mut views: Vec<_> = ranges.into_iter().map(|range| rows.of_partitions(range)).collect();
    for at in (0..sizes.len()).filter(|&at| is_large(at)) {
        let own: Vec<_> = blocks.iter().map(|sizes| sizes[at]).collect();
        let slices = skew::slices(&own, advisory, settings.rebalance_small_factor);
        let (size, count) = (format_bytes(sizes[at]), slices.len());
        context.decide("skew_split", format!("REBALANCE: partition {at} of {size} is split into {count} slices"));
        context.counters.add(Counter::PartitionsSplit, 1);
        views.extend(slices.into_iter().map(|slice| rows.of_partitions(at..at + 1).of_pages(slice)));
    }
    context.note_partitions("a partitioning hint", || {
        (partition_bytes(rows), views.iter().map(|view| view.bytes() as u64).collect())
    });
    let meter = read_meter(is_coalesced, (0..sizes.len()).any(is_large), views.len(), meter);
    (views, meter)
}
