//! The sink that aggregates each worker's rows, and decides when its groups go into the shuffle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::AggregateSpec;
use super::table::GroupTable;
use crate::error::Result;
use crate::operator::Sink;
use crate::runtime::{Context, PerWorker};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::Batch;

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
    Shuffled(Shuffle),
}

struct Local {
    table: GroupTable,
    rows: usize,
    /// The size at which to think again about flushing.
    most_groups: usize,
    may_grow: bool,
    rows_to_bypass: usize,
}

pub struct PartialAggregate {
    spec: Arc<AggregateSpec>,
    locals: PerWorker<Result<Local>>,
    writer: ShuffleWriter,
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
            has_flushed: AtomicBool::new(false),
            expected_rows_per_worker: expected_rows / context.workers() as f64,
            table_bytes: if is_forced { 0 } else { context.memory.share() / MEMORY_SHARE / context.workers() },
            context: context.clone(),
        }
    }

    fn new_local(&self) -> Result<Local> {
        let direct_slots = (self.table_bytes / 16).clamp(1 << 10, MOST_GROUPS);
        let table = GroupTable::new(&self.spec, direct_slots, &self.context.memory)?;
        Ok(Local { table, rows: 0, most_groups: CACHED_GROUPS, may_grow: true, rows_to_bypass: 0 })
    }

    fn take_in(&self, local: &mut Local, batch: Batch) -> Result<()> {
        if local.rows_to_bypass > 0 {
            local.rows_to_bypass = local.rows_to_bypass.saturating_sub(batch.rows());
            return self.shuffle(local.table.states_of_rows(batch)?);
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
        if !self.spec.keys.is_empty() && (std::mem::take(&mut local.rows) as f64) < groups as f64 * USEFUL_REDUCTION {
            local.rows_to_bypass = BYPASSED_ROWS;
        }
        let states = local.table.take_states()?;
        if groups > 2 * CACHED_GROUPS || !is_affordable {
            local.table = self.new_local()?.table;
        }
        local.most_groups = CACHED_GROUPS;
        self.shuffle(states)
    }

    fn shuffle(&self, states: Batch) -> Result<()> {
        self.has_flushed.store(true, Relaxed);
        let keys: Vec<_> = (0..self.spec.keys.len()).collect();
        let step = self.context.settings.batch_rows;
        let mut parts =
            (0..states.rows()).step_by(step).map(|start| states.slice(start, step.min(states.rows() - start)));
        parts.try_for_each(|part| self.writer.push_by_keys(part, &keys, 0))
    }

    /// Gathers the workers' groups, once all input is in.
    pub fn finish(&self) -> Result<Partial> {
        let mut tables =
            self.locals.take_all().into_iter().map(|local| Ok(local?.table)).collect::<Result<Vec<_>>>()?;
        tables.retain(|table| table.groups.len() > 0);
        let groups: usize = tables.iter().map(|table| table.groups.len()).sum();
        if !self.has_flushed.load(Relaxed) && groups <= UNSHUFFLED_GROUPS {
            return tables.iter_mut().map(GroupTable::take_states).collect::<Result<_>>().map(Partial::Few);
        }
        self.context.map("flush the groups of an aggregate", tables, |mut table| self.shuffle(table.take_states()?))?;
        self.writer.finish().map(Partial::Shuffled)
    }
}

impl Sink for PartialAggregate {
    fn push(&self, batch: Batch, _: Sequence) -> Result<()> {
        self.locals
            .with(|| self.new_local(), |local| self.take_in(local.as_mut().map_err(|error| error.clone())?, batch))
    }
}

/// How many equally likely keys there are, if `draws` of them showed `distinct` different ones.
fn distinct_in_all(draws: usize, distinct: usize) -> f64 {
    let (draws, distinct) = (draws as f64, distinct as f64);
    // From the count of repeats; it overstates by less than a factor of 1.3 where repeats are the greater part.
    (draws * distinct / (2.0 * (draws - distinct))).min(if draws > 2.0 * distinct { distinct * 1.3 } else { f64::MAX })
}
