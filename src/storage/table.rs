//! What the planner and the coordinator ask of any table.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::error::Result;
use crate::expr::Expr;
use crate::runtime::Context;
use crate::vector::{Batch, Field, Morsel, Scalar};

/// What is known about a column. It guides plans only: files can lie, so no answer may depend on it.
#[derive(Clone, Debug, Default)]
pub struct ColumnStatistics {
    /// The least and greatest value.
    pub bounds: Option<(Scalar, Scalar)>,
    pub distinct: Option<f64>,
    pub nulls: Option<f64>,
    /// The mean size of a value in memory.
    pub value_bytes: f64,
}

/// What CREATE TABLE declared about a column, for INSERT to honour.
#[derive(Clone, Debug, Default)]
pub struct ColumnRule {
    pub not_null: bool,
    /// The SQL text of the default value.
    pub default: Option<String>,
}

/// The part of a table that a query needs. Columns are named by their position in the table's fields.
#[derive(Clone, Debug, Default)]
pub struct ScanRequest {
    /// The columns of each batch, in order; there may be none.
    pub columns: Vec<usize>,
    /// Conditions that every row must meet. They may read columns that are not in `columns`, and may be applied in
    /// any order, except that a fallible one must come after all that precede it here. Those whose top node is a
    /// runtime filter may be skipped.
    pub filters: Vec<Expr>,
}

/// Morsels in turns: the query's own thread asks for each turn once the one before has been read.
pub type Waves = Box<dyn Iterator<Item = Result<Vec<Box<dyn Morsel>>>> + Send>;

/// A source of rows, as it stands for one statement.
pub trait Table: Any + Send + Sync + Debug {
    fn fields(&self) -> &[Field];

    /// A rule for each field, or none at all.
    fn rules(&self) -> &[ColumnRule] {
        &[]
    }

    /// All its rows, if they are Arrow batches in memory. None of them is empty.
    fn arrow_batches(&self) -> Option<&[RecordBatch]> {
        None
    }

    /// The number of rows, exact or estimated.
    fn rows(&self) -> f64;

    fn statistics(&self, column: usize, context: &Arc<Context>) -> Result<ColumnStatistics>;

    /// Up to a few thousand rows from different parts of the table, on which to try a filter.
    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch>;

    /// The morsels that together yield the requested rows, in the table's order.
    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>>;

    /// The same morsels as queries take them, so that a table need not know them all at once.
    fn waves(self: Arc<Self>, request: ScanRequest, context: Arc<Context>) -> Waves {
        Box::new(std::iter::once_with(move || self.scan(request, &context)))
    }
}
