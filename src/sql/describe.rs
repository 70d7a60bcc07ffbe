//! DESCRIBE, SUMMARIZE and SHOW TABLES, each as the plan of a query.

use std::sync::Arc;

use super::aggregate_functions::{AggregateRequest, bind_aggregate};
use super::binder::{Binder, bigint, text};
use crate::error::Result;
use crate::expr::{self, AggregateCall, ColumnId, Expr};
use crate::plan::{Column, Plan, PlanRef};
use crate::storage::ColumnRule;
use crate::vector::DataType;

const DESCRIPTION: [&str; 6] = ["column_name", "column_type", "null", "key", "default", "extra"];

const SUMMARY: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

fn no_text() -> Expr {
    Expr::null(DataType::Text)
}

/// What was declared of a table's column, if this is one unchanged.
fn rule_of(plan: &Plan, id: ColumnId) -> Option<ColumnRule> {
    match plan {
        Plan::Scan(scan) => scan.table.rules().get(scan.columns.iter().find(|(column, _)| column.id == id)?.1).cloned(),
        Plan::Project { input, outputs } => {
            rule_of(input, outputs.iter().find(|(column, _)| column.id == id)?.1.as_column()?)
        }
        _ => None,
    }
}

impl Binder<'_> {
    fn text_rows(&self, names: &[&str], rows: Vec<Vec<Expr>>) -> PlanRef {
        Arc::new(Plan::Values {
            columns: names.iter().map(|name| self.planner.column(name, DataType::Text)).collect(),
            rows,
        })
    }

    pub fn show_tables(&self) -> PlanRef {
        self.text_rows(&["name"], self.catalog.names().iter().map(|name| vec![text(name)]).collect())
    }

    pub fn describe(&self, plan: &PlanRef) -> PlanRef {
        let row = |column: Column| {
            let rule = rule_of(plan, column.id).unwrap_or_default();
            let (nullable, default) =
                (if rule.not_null { "NO" } else { "YES" }, rule.default.as_deref().map_or(no_text(), text));
            vec![text(&column.name), text(&column.ty.to_string()), text(nullable), no_text(), default, no_text()]
        };
        self.text_rows(&DESCRIPTION, plan.columns().into_iter().map(row).collect())
    }

    /// One aggregation computes every figure, and its single row is then spread over a row for each column.
    pub fn summarize(&self, input: PlanRef) -> Result<PlanRef> {
        let mut aggregates = Vec::new();
        let projections =
            input.columns().iter().map(|column| self.summary(column, &mut aggregates)).collect::<Result<Vec<_>>>()?;
        let types = projections.iter().take(1).flatten().map(|figure| figure.ty.clone());
        let columns = SUMMARY.iter().zip(types).map(|(name, ty)| self.planner.column(name, ty)).collect();
        let input = Arc::new(Plan::Aggregate { input, keys: Vec::new(), aggregates });
        Ok(Arc::new(Plan::Expand { input, columns, projections }))
    }

    fn summary(&self, column: &Column, aggregates: &mut Vec<(Column, AggregateCall)>) -> Result<Vec<Expr>> {
        let mut figure = |name: &str, args: Vec<Expr>, ty: DataType| {
            let request = AggregateRequest::plain(args);
            self.cast(
                bind_aggregate(name, request, self.settings, &mut |call| Ok(self.computed(name, call, aggregates)))?,
                &ty,
            )
        };
        let value = || vec![column.expr()];
        let mut row = vec![text(&column.name), text(&column.ty.to_string())];
        row.extend([figure("min", value(), DataType::Text)?, figure("max", value(), DataType::Text)?]);
        row.push(figure("approx_count_distinct", value(), DataType::BigInt)?);
        let quartile =
            |share| Ok::<_, crate::Error>(("quantile_disc", vec![column.expr(), expr::number_literal(share)?]));
        for (name, args) in
            [("avg", value()), ("stddev", value()), quartile("0.25")?, quartile("0.5")?, quartile("0.75")?]
        {
            let is_moment = matches!(column.ty, DataType::Date | DataType::Timestamp);
            let applies = column.ty.is_numeric() || (is_moment && name != "stddev");
            row.push(if applies { figure(name, args, DataType::Text)? } else { no_text() });
        }
        let (rows, present) =
            (figure("count", Vec::new(), DataType::BigInt)?, figure("count", value(), DataType::BigInt)?);
        let missing = self.call("*", vec![self.call("-", vec![rows.clone(), present])?, bigint(100)])?;
        let share = self.call("/", vec![missing, self.call("nullif", vec![rows.clone(), bigint(0)])?])?;
        row.extend([rows, self.cast(share, &DataType::Decimal { precision: 9, scale: 2 })?]);
        Ok(row)
    }
}
