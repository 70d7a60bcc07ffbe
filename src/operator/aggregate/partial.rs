//! The sink that aggregates each worker's rows, and decides when its groups go into the shuffle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::AggregateSpec;
use super::clustered::Stretches;
use super::table::GroupTable;
use crate::error::Result;
use crate::operator::Sink;
use crate::runtime::{Context, Counter, PerWorker};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::{Batch, Morsel, Physical};

/// So many groups fit the second-level cache.
const CACHED_GROUPS: usize = 16 << 10;
/// A table may outgrow the cache up to this size, if its groups will be met often enough to repay the misses.
const MOST_GROUPS: usize = 2 << 20;
const WORTHWHILE_ROWS_PER_GROUP: f64 = 3.0;
/// A table that takes in fewer rows than this for each group is not worth filling.
const USEFUL_REDUCTION: f64 = 1.5;
/// Then this many rows go straight to the shuffle before it is tried again.
const BYPASSED_ROWS: usize = 32 * CACHED_GROUPS;
/// All workers' tables together may take this share of the memory limit.
const MEMORY_SHARE: usize = 12;
/// With no more groups than this in all, one task merges them.
const UNSHUFFLED_GROUPS: usize = 16 << 10;

/// The groups of all workers, not yet merged.
pub enum Partial {
    Few(Vec<Batch>),
    /// States in partitions, and those of other groups that are whole.
    Shuffled(Shuffle, Vec<Box<dyn Morsel>>),
}

struct Local {
    table: GroupTable,
    rows: usize,
    /// The size at which to think again about flushing.
    most_groups: usize,
    may_grow: bool,
    rows_to_bypass: usize,
    /// The lane of the last batch, and the first group of each lane that the table has had.
    lane: u64,
    stretch_starts: Vec<usize>,
}

pub struct PartialAggregate {
    spec: Arc<AggregateSpec>,
    locals: PerWorker<Result<Local>>,
    writer: ShuffleWriter,
    /// The groups inside `stretches`.
    whole: ShuffleWriter,
    stretches: Stretches,
    has_flushed: AtomicBool,
    expected_rows_per_worker: f64,
    table_bytes: usize,
    context: Arc<Context>,
}

impl PartialAggregate {
    pub fn new(spec: Arc<AggregateSpec>, partitions: usize, expected_rows: f64, context: &Arc<Context>) -> Self {
        let is_forced = context.settings.force_spill || context.settings.force_split;
        Self {
            spec,
            locals: PerWorker::new(context),
            writer: ShuffleWriter::new("an aggregate", partitions, context),
            whole: ShuffleWriter::new("an aggregate", 1, context),
            stretches: Stretches::new(),
            has_flushed: AtomicBool::new(false),
            expected_rows_per_worker: expected_rows / context.workers() as f64,
            table_bytes: if is_forced { 0 } else { context.memory.share() / MEMORY_SHARE / context.workers() },
            context: context.clone(),
        }
    }

    fn new_local(&self) -> Result<Local> {
        let direct_slots = (self.table_bytes / 16).clamp(1 << 10, MOST_GROUPS);
        let table = GroupTable::new(&self.spec, direct_slots, &self.context.memory)?;
        Ok(Local {
            table,
            rows: 0,
            most_groups: CACHED_GROUPS,
            may_grow: true,
            rows_to_bypass: 0,
            lane: 0,
            stretch_starts: vec![0],
        })
    }

    fn take_in(&self, local: &mut Local, batch: Batch, lane: u64) -> Result<()> {
        if local.rows_to_bypass > 0 {
            local.rows_to_bypass = local.rows_to_bypass.saturating_sub(batch.rows());
            return self.shuffle(local.table.states_of_rows(batch)?);
        }
        if std::mem::replace(&mut local.lane, lane) != lane {
            local.stretch_starts.push(local.table.groups.len());
        }
        local.rows += batch.rows();
        local.table.update(batch)?;
        let groups = local.table.groups.len();
        let is_affordable = local.table.bytes() <= self.table_bytes;
        if is_affordable && groups <= local.most_groups {
            return Ok(());
        }
        if is_affordable && std::mem::take(&mut local.may_grow) {
            let total = distinct_in_all(local.table.groups.lookups(), groups);
            if total <= MOST_GROUPS as f64 && total * WORTHWHILE_ROWS_PER_GROUP <= self.expected_rows_per_worker {
                // If the table passes this too, the keys are not evenly likely, and a small table catches the hot ones.
                local.most_groups = (total as usize * 2).max(4 * CACHED_GROUPS);
                return Ok(());
            }
        }
        let reduction = std::mem::take(&mut local.rows) as f64 / groups as f64;
        let states = local.table.take_states()?;
        if groups > 2 * CACHED_GROUPS || !is_affordable {
            local.table = self.new_local()?.table;
        }
        local.most_groups = CACHED_GROUPS;
        self.flush(states, std::mem::replace(&mut local.stretch_starts, vec![0]))?;
        // Only then may rows reach the shuffle without being in a stretch.
        if !self.spec.keys.is_empty() && reduction < USEFUL_REDUCTION && !self.stretches.are_apart() {
            local.rows_to_bypass = BYPASSED_ROWS;
        }
        Ok(())
    }

    fn flush(&self, states: Batch, mut cuts: Vec<usize>) -> Result<()> {
        self.has_flushed.store(true, Relaxed);
        let key = self.spec.keys.iter().position(|&key| key == Physical::Int);
        let Some(key) = key.filter(|_| self.stretches.are_apart()) else {
            self.stretches.give_up();
            return self.shuffle(states);
        };
        cuts.push(states.rows());
        cuts.dedup();
        for stretch in cuts.windows(2).map(|ends| states.slice(ends[0], ends[1] - ends[0])) {
            let inside = self.stretches.add(&stretch.column(key).flat());
            self.whole.push(stretch.slice(inside.start, inside.len()), None)?;
            let ends = (0..inside.start).chain(inside.end..stretch.rows());
            self.shuffle(stretch.select(ends.map(|row| row as u32).collect()))?;
        }
        Ok(())
    }

    fn shuffle(&self, states: Batch) -> Result<()> {
        let keys: Vec<_> = (0..self.spec.keys.len()).collect();
        let step = self.context.settings.batch_rows;
        let mut parts =
            (0..states.rows()).step_by(step).map(|start| states.slice(start, step.min(states.rows() - start)));
        parts.try_for_each(|part| self.writer.push_by_keys(part, &keys, 0))
    }

    /// Gathers the workers' groups, once all input is in.
    pub fn finish(&self) -> Result<Partial> {
        let mut locals = self.locals.take_all().into_iter().collect::<Result<Vec<_>>>()?;
        locals.retain(|local| local.table.groups.len() > 0);
        let groups: usize = locals.iter().map(|local| local.table.groups.len()).sum();
        if !self.has_flushed.load(Relaxed) && groups <= UNSHUFFLED_GROUPS {
            return locals.iter_mut().map(|local| local.table.take_states()).collect::<Result<_>>().map(Partial::Few);
        }
        let flush = |mut local: Local| self.flush(local.table.take_states()?, local.stretch_starts);
        self.context.map("flush the groups of an aggregate", locals, flush)?;
        let inside = self.whole.finish()?;
        if self.stretches.are_apart() {
            self.context.counters.add(Counter::GroupsUnmerged, inside.rows() as u64);
            return Ok(Partial::Shuffled(self.writer.finish()?, inside.morsels(&self.context)));
        }
        if inside.rows() > 0 {
            self.context.map("shuffle the groups of an aggregate", inside.morsels(&self.context), |mut states| {
                std::iter::from_fn(|| states.next().transpose()).try_for_each(|states| self.shuffle(states?))
            })?;
        }
        Ok(Partial::Shuffled(self.writer.finish()?, Vec::new()))
    }
}

impl Sink for PartialAggregate {
    fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        self.locals.with(
            || self.new_local(),
            |local| self.take_in(local.as_mut().map_err(|error| error.clone())?, batch, sequence.lane),
        )
    }
}

/// How many equally likely keys there are, if `draws` of them showed `distinct` different ones.
fn distinct_in_all(draws: usize, distinct: usize) -> f64 {
    let (draws, distinct) = (draws as f64, distinct as f64);
    // From the count of repeats; it overstates by less than a factor of 1.3 where repeats are the greater part.
    (draws * distinct / (2.0 * (draws - distinct))).min(if draws > 2.0 * distinct { distinct * 1.3 } else { f64::MAX })
}
