//! `ANALYZE`: statistics from one parallel pass over a whole table, kept for later plans.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::RwLock;

use super::{ColumnStatistics, ScanRequest, Table};
use crate::error::Result;
use crate::runtime::{Context, PerWorker};
use crate::shuffle::ColumnSummary;
use crate::vector::{Field, Scalar, Vector, hash};

/// 4,096 registers count distinct values to about 2%.
const REGISTER_BITS: u32 = 12;

/// Files are opened anew for each statement, so a table is known again by its fields and its number of rows. Once
/// either changes, its statistics are no longer found.
type Likeness = (Vec<Field>, u64);

#[derive(Debug, Default)]
pub struct Analyzed {
    tables: RwLock<HashMap<Likeness, Vec<ColumnStatistics>>>,
}

fn likeness(table: &dyn Table) -> Likeness {
    (table.fields().to_vec(), table.rows() as u64)
}

impl Analyzed {
    pub fn column(&self, table: &dyn Table, column: usize) -> Option<ColumnStatistics> {
        let tables = self.tables.read();
        Some(Some(&tables).filter(|tables| !tables.is_empty())?.get(&likeness(table))?[column].clone())
    }

    pub fn analyze(&self, table: &Arc<dyn Table>, context: &Arc<Context>) -> Result<()> {
        let width = table.fields().len();
        let _reservation = context.memory.reserve("ANALYZE", ((context.workers() + 1) * width) << REGISTER_BITS)?;
        let morsels =
            table.clone().scan(ScanRequest { columns: (0..width).collect(), filters: Vec::new() }, context)?;
        let (tallies, blank) = (PerWorker::new(context), || vec![Tally::default(); width]);
        context.map("ANALYZE", morsels, |mut morsel| {
            while let Some(batch) = morsel.next()? {
                context.check_cancelled()?;
                let columns = Some(batch).filter(|batch| batch.rows() > 0).map(|batch| batch.into_columns());
                tallies.with(blank, |own| {
                    own.iter_mut().zip(columns.iter().flatten()).for_each(|(t, column)| t.add(column))
                });
            }
            Ok(())
        })?;
        let mut totals = blank();
        for own in tallies.take_all() {
            totals.iter_mut().zip(own).for_each(|(total, tally)| total.merge(tally));
        }
        let statistics = totals.into_iter().enumerate().map(|(column, total)| {
            let known = table.statistics(column, context)?;
            let bounds = total.summary.bounds.map(|(least, greatest)| (Scalar::Int(least), Scalar::Int(greatest)));
            let (distinct, nulls) = (Some(total.distinct()), Some(total.summary.nulls as f64));
            Ok(ColumnStatistics { bounds: bounds.or(known.bounds), distinct, nulls, ..known })
        });
        let statistics = statistics.collect::<Result<_>>()?;
        self.tables.write().insert(likeness(&**table), statistics);
        Ok(())
    }
}

/// What has been seen of one column, with a HyperLogLog sketch of its values.
#[derive(Clone)]
struct Tally {
    registers: Vec<u8>,
    summary: ColumnSummary,
}

impl Default for Tally {
    fn default() -> Self {
        Self { registers: vec![0; 1 << REGISTER_BITS], summary: ColumnSummary::default() }
    }
}

impl Tally {
    fn add(&mut self, column: &Vector) {
        for hash in hash::hash_rows(std::slice::from_ref(column), column.len()) {
            let register = &mut self.registers[(hash >> (64 - REGISTER_BITS)) as usize];
            *register = (*register).max(hash.trailing_zeros().min(64 - REGISTER_BITS) as u8 + 1);
        }
        let nulls = column.nulls().map_or(0, |nulls| nulls.null_count());
        self.summary = self.summary.merge(ColumnSummary { bounds: column.flat().int_bounds(), nulls });
    }

    fn merge(&mut self, other: Self) {
        self.registers.iter_mut().zip(other.registers).for_each(|(own, theirs)| *own = theirs.max(*own));
        self.summary = self.summary.merge(other.summary);
    }

    fn distinct(&self) -> f64 {
        let registers = self.registers.len() as f64;
        let empty = self.registers.iter().filter(|&&register| register == 0).count() as f64;
        let harmonic: f64 = self.registers.iter().map(|&register| 0.5f64.powi(register.into())).sum();
        let estimate = 0.7213 * registers * registers / harmonic;
        // While many registers are empty, their number is the better guide.
        let with_null =
            if estimate < 2.5 * registers && empty > 0.0 { registers * (registers / empty).ln() } else { estimate };
        with_null.round() - f64::from(self.summary.nulls > 0)
    }
}
