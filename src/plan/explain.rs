//! Describes plans for people.

use std::fmt::Write;
use std::sync::Arc;

use super::walk::ColumnMap;
use super::{Column, Join, JoinKind, Plan, PlanRef, Planner, Window};
use crate::expr::{AggregateCall, Expr, SortKey, WindowCall, WindowFunction};

/// An indented tree, a line for each node, with estimated rows.
pub fn explain(plan: &PlanRef, planner: &Planner) -> String {
    fn add(plan: &PlanRef, depth: usize, planner: &Planner, text: &mut String) {
        let (name, detail) = plan.describe();
        let line = format!("{name} {detail}");
        let _ = writeln!(text, "{}{} (~{:.0} rows)", "  ".repeat(depth), line.trim_end(), planner.estimate(plan).rows);
        plan.inputs().into_iter().for_each(|input| add(input, depth + 1, planner, text));
    }
    let mut text = String::new();
    add(plan, 0, planner, &mut text);
    text
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The parts that are not empty, each after its label.
fn labelled<const N: usize>(parts: [(&str, String); N]) -> String {
    let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
    parts.map(|(label, text)| format!("{label}{text}")).collect::<Vec<_>>().join(" ")
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns.into_iter().map(|column| column.name.to_string()))
}

/// `RowNumber` as `row_number`.
fn function_name(function: impl std::fmt::Debug) -> String {
    let name = format!("{function:?}");
    let words =
        name.chars().enumerate().flat_map(|(at, c)| (at > 0 && c.is_uppercase()).then_some('_').into_iter().chain([c]));
    words.collect::<String>().to_lowercase()
}

impl Plan {
    /// The name of this node's kind, and what it does.
    pub fn describe(&self) -> (&'static str, String) {
        let read =
            self.inputs().into_iter().flat_map(|input| input.columns()).chain(self.defined().into_iter().cloned());
        let text = Describer { names: read.map(|column| (column.id, column.name)).collect() };
        match self {
            Self::Scan(scan) => {
                let filter =
                    if scan.filters.is_empty() { String::new() } else { text.expr(&Expr::all(scan.filters.clone())) };
                ("Scan", labelled([("", format!("{} [{}]", scan.name, names(self.defined()))), ("where ", filter)]))
            }
            Self::Values { rows, .. } if rows.is_empty() => ("Empty", String::new()),
            Self::Values { columns, .. } => ("Values", names(columns)),
            Self::Filter { predicate, .. } => ("Filter", text.expr(predicate)),
            Self::Project { outputs, .. } => ("Project", text.outputs(outputs)),
            Self::Expand { projections, .. } => {
                ("Expand", list(projections.iter().map(|row| format!("({})", text.exprs(row)))))
            }
            Self::Unnest { lists, .. } => ("Unnest", text.outputs(lists)),
            Self::Join(join) => text.join(join),
            Self::Aggregate { keys, aggregates, .. } => {
                let calls = list(aggregates.iter().map(|(_, call)| text.aggregate(call)));
                ("Aggregate", labelled([("", calls), ("by ", text.outputs(keys))]))
            }
            Self::Window(window) => ("Window", text.window(window)),
            Self::Sort { keys, limit, .. } => ("Sort", labelled([("", text.order(keys)), ("top ", optional(*limit))])),
            Self::Limit { offset, count, .. } => {
                ("Limit", labelled([("", optional(*count)), ("offset ", optional((*offset > 0).then_some(offset)))]))
            }
            Self::Union { columns, .. } => ("Union", names(columns)),
            Self::With { id, .. } => ("With", format!("#{}", id.0)),
            Self::Shared { id, .. } => ("Shared", format!("#{} [{}]", id.0, names(self.defined()))),
            Self::Recursive { id, distinct, .. } => {
                ("Recursive", format!("#{}{}", id.0, if *distinct { " distinct" } else { "" }))
            }
            Self::Repartition { kind, keys, partitions, .. } => {
                let detail = [("", function_name(kind)), ("by ", text.exprs(keys)), ("into ", optional(*partitions))];
                ("Repartition", labelled(detail))
            }
        }
    }
}

struct Describer {
    names: ColumnMap<Arc<str>>,
}

impl Describer {
    fn expr(&self, expr: &Expr) -> String {
        expr.display(&|id| self.names.get(&id).map_or_else(|| format!("#{}", id.0), |name| name.to_string()))
    }

    fn exprs(&self, exprs: &[Expr]) -> String {
        list(exprs.iter().map(|expr| self.expr(expr)))
    }

    fn outputs(&self, outputs: &[(Column, Expr)]) -> String {
        list(outputs.iter().map(|(column, expr)| match self.expr(expr) {
            text if text == *column.name || column.name.contains([' ', '(']) => text,
            text => format!("{text} AS {}", column.name),
        }))
    }

    fn order(&self, keys: &[SortKey]) -> String {
        list(keys.iter().map(|key| {
            let (direction, nulls) =
                (if key.descending { " DESC" } else { "" }, if key.nulls_first { " NULLS FIRST" } else { "" });
            format!("{}{direction}{nulls}", self.expr(&key.expr))
        }))
    }

    fn aggregate(&self, call: &AggregateCall) -> String {
        let args = if call.args.is_empty() { "*".into() } else { self.exprs(&call.args) };
        let inside =
            labelled([(if call.distinct { "DISTINCT " } else { "" }, args), ("ORDER BY ", self.order(&call.order))]);
        format!("{}({inside})", function_name(&call.function))
    }

    fn window(&self, window: &Window) -> String {
        let call = |call: &WindowCall| match &call.function {
            WindowFunction::Aggregate(function) => format!("{}({})", function_name(function), self.exprs(&call.args)),
            function => format!("{}({})", function_name(function), self.exprs(&call.args)),
        };
        labelled([
            ("", list(window.calls.iter().map(|(_, each)| call(each)))),
            ("partition by ", self.exprs(&window.partition)),
            ("order by ", self.order(&window.order)),
            ("top ", optional(window.top)),
        ])
    }

    fn join(&self, join: &Join) -> (&'static str, String) {
        let terms = join.conditions();
        let name = match join.kind {
            JoinKind::Inner if terms.is_empty() => "CrossJoin",
            JoinKind::Inner => "InnerJoin",
            JoinKind::Left => "LeftJoin",
            JoinKind::Full => "FullJoin",
            JoinKind::Semi => "SemiJoin",
            JoinKind::Anti => "AntiJoin",
            JoinKind::Mark => "MarkJoin",
        };
        let keys = self.exprs(&terms[..join.keys.len()]);
        let residual = optional(join.residual.as_ref().map(|residual| self.expr(residual)));
        (name, labelled([("on ", keys), ("where ", residual), ("build ", function_name(join.build))]))
    }
}
