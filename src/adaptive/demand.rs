//! What the rest of a query asks of a subplan, passed down as the plan is lowered.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::expr::{ColumnId, Expr, RuntimeFilter};

/// A row whose `column` fails `filter` will be dropped further up, so any node may drop it sooner.
#[derive(Clone)]
pub struct PushedFilter {
    pub column: ColumnId,
    pub filter: Arc<RuntimeFilter>,
}

#[derive(Clone, Default)]
pub struct Demand {
    /// The columns that are read further up. It may also name columns that the subplan does not have.
    pub columns: BTreeSet<ColumnId>,
    pub filters: Vec<PushedFilter>,
    /// The keys of an aggregate right above.
    pub grouped_by: Vec<ColumnId>,
}

impl Demand {
    pub fn of(columns: impl IntoIterator<Item = ColumnId>) -> Self {
        Self { columns: columns.into_iter().collect(), ..Self::default() }
    }

    /// Also asks for the columns that `exprs` read.
    pub fn and_reading<'a>(mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        self.columns.extend(exprs.into_iter().flat_map(Expr::columns));
        self
    }

    pub fn with_filters(self, filters: Vec<PushedFilter>) -> Self {
        Self { filters, ..self }
    }

    /// The filters whose column has a counterpart below, on that counterpart.
    pub fn filters_on(&self, counterpart: impl Fn(&PushedFilter) -> Option<ColumnId>) -> Vec<PushedFilter> {
        let moved =
            |pushed: &PushedFilter| Some(PushedFilter { column: counterpart(pushed)?, filter: pushed.filter.clone() });
        self.filters.iter().filter_map(moved).collect()
    }

    /// The filters that pass through a node which defines its columns by these expressions.
    pub fn filters_through(&self, outputs: &[(crate::plan::Column, Expr)]) -> Vec<PushedFilter> {
        self.filters_on(|pushed| outputs.iter().find(|(column, _)| column.id == pushed.column)?.1.as_stored_column())
    }
}
