//! A query that only picks columns of registered Arrow batches has those very arrays as its result.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::expr::ColumnId;
use crate::plan::Plan;

/// `None` unless the plan is such a query, and the arrays have the types of `schema`.
pub fn batches(plan: &Plan, schema: &SchemaRef) -> Option<Vec<RecordBatch>> {
    let (scan, wanted) = match plan {
        Plan::Scan(scan) => (scan, scan.columns.iter().map(|(column, _)| column.id).collect()),
        Plan::Project { input, outputs } if let Plan::Scan(scan) = &**input => {
            (scan, outputs.iter().map(|(_, value)| value.as_column()).collect::<Option<Vec<_>>>()?)
        }
        _ => return None,
    };
    let batches = scan.table.arrow_batches().filter(|_| scan.filters.is_empty())?;
    let place = |id: &ColumnId| Some(scan.columns.iter().find(|(column, _)| column.id == *id)?.1);
    let places = wanted.iter().map(place).collect::<Option<Vec<_>>>()?;
    let picked = |batch: &RecordBatch| places.iter().map(|&place| batch.column(place).clone()).collect();
    batches.iter().map(|batch| RecordBatch::try_new(schema.clone(), picked(batch)).ok()).collect()
}
