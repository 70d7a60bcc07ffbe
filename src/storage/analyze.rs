//! `ANALYZE`: statistics from one parallel pass over a whole table, kept for later plans.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::RwLock;

use super::sketch::DistinctSketch;
use super::{ColumnStatistics, ScanRequest, Table};
use crate::error::Result;
use crate::runtime::{Context, PerWorker};
use crate::shuffle::ColumnSummary;
use crate::vector::{Field, Vector, hash};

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
        let _reservation =
            context.memory.reserve("ANALYZE", (context.workers() + 1) * width * DistinctSketch::BYTES)?;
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
            let counted = ColumnStatistics::counted(total.summary, &total.sketch, known.value_bytes);
            Ok(ColumnStatistics { bounds: counted.bounds.or(known.bounds), ..counted })
        });
        let statistics = statistics.collect::<Result<_>>()?;
        self.tables.write().insert(likeness(&**table), statistics);
        Ok(())
    }
}

/// What has been seen of one column.
#[derive(Clone, Default)]
struct Tally {
    sketch: DistinctSketch,
    summary: ColumnSummary,
}

impl Tally {
    fn add(&mut self, column: &Vector) {
        self.sketch.add(&hash::hash_values(std::slice::from_ref(column), column.len()));
        self.summary = self.summary.merge(ColumnSummary::of(&column.flat()));
    }

    fn merge(&mut self, other: Self) {
        self.sketch.merge(&other.sketch);
        self.summary = self.summary.merge(other.summary);
    }
}
