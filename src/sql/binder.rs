//! The state that binding one statement carries, and small builders of plan nodes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sqlparser::tokenizer::Location;

use super::cte::Cte;
use super::limits::{MAX_NODES, check_depth, with_stack};
use super::parameters::ParameterUse;
use super::scope::Scope;
use super::text::{is_placed, point_at};
use crate::error::{Error, Result, error};
use crate::expr::{self, Expr};
use crate::plan::{Column, Plan, PlanRef, Planner, SharedId};
use crate::settings::Settings;
use crate::storage::{Catalog, Table};
use crate::vector::{DataType, Scalar};

/// Binds one text: the statement's, or that of a view in it.
pub struct Binder<'a> {
    pub planner: &'a Planner,
    pub settings: &'a Settings,
    pub catalog: &'a Catalog,
    pub text: &'a str,
    pub parameters: &'a [Expr],
    /// The queries that enclose what is being bound, outermost first.
    pub scopes: Vec<Scope<'a>>,
    pub ctes: Vec<Cte<'a>>,
    pub whole: WholeStatement,
}

/// What a statement has in common with the views in it.
#[derive(Default)]
pub struct WholeStatement {
    /// Rows to compute once, each after those that it reads. They depend on no outer row, so they wrap the root.
    pub shared: Vec<(SharedId, PlanRef)>,
    /// Files that are open already, by the call or path that names them.
    pub opened: HashMap<String, Arc<dyn Table>>,
    /// The views being bound, outermost first.
    pub views: Vec<String>,
    /// The recursions whose steps are being bound.
    pub recursions: Vec<SharedId>,
    /// Whether it has opened a file, which may change.
    pub reads_files: bool,
    /// `Some` while gaps are left for parameters.
    pub parameter_use: Option<ParameterUse>,
    depth: usize,
    nodes: usize,
}

impl<'a> Binder<'a> {
    pub fn new(text: &'a str, catalog: &'a Catalog, parameters: &'a [Expr], planner: &'a Planner) -> Self {
        let (scopes, ctes, whole) = Default::default();
        Self { planner, settings: &planner.context.settings, catalog, text, parameters, scopes, ctes, whole }
    }

    /// Binds one level deeper. An error that points nowhere yet is made to point at `place`.
    pub fn nested<T>(
        &mut self,
        place: impl FnOnce() -> Option<Location>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.whole.depth += 1;
        let allowed = check_depth(self.whole.depth).and_then(|()| self.spend(1));
        let bound = allowed.and_then(|()| with_stack(0, || bind(self)));
        self.whole.depth -= 1;
        bound.map_err(|error| if is_placed(&error) { error } else { self.at(place(), error) })
    }

    pub fn at(&self, place: impl Into<Option<Location>>, error: Error) -> Error {
        match place.into() {
            Some(place) if place.line > 0 => point_at(error, self.text, place),
            _ => error,
        }
    }

    pub fn spend(&mut self, nodes: usize) -> Result<()> {
        self.whole.nodes += nodes;
        if self.whole.nodes > MAX_NODES {
            return Err(error!(Sql, "written out in full, the statement has more than {MAX_NODES} parts"));
        }
        self.planner.context.check_cancelled()
    }

    /// A second copy of `expr`. Copies of copies grow fast, so they count against the limits.
    pub fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        let mut level = vec![expr];
        for depth in 1.. {
            check_depth(depth)?;
            self.spend(level.len())?;
            level = level.iter().flat_map(|node| &node.args).collect();
            if level.is_empty() {
                break;
            }
        }
        Ok(expr.clone())
    }

    pub fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        expr::bind_function(name, args, self.settings)
    }

    pub fn cast(&self, value: Expr, ty: &DataType) -> Result<Expr> {
        expr::cast(value, ty, self.settings)
    }

    /// `value`, or the error `message` in the rows where `fault` holds.
    pub fn fail_if(&self, fault: Expr, message: &str, value: Expr) -> Result<Expr> {
        expr::bind_case(vec![(fault, self.call("error", vec![text(message)])?)], value, self.settings)
    }

    pub fn named(&self, name: &str, value: Expr) -> (Column, Expr) {
        (self.planner.column(name, value.ty.clone()), value)
    }

    pub fn renewed(&self, column: &Column) -> Column {
        self.planner.column(&column.name, column.ty.clone())
    }

    pub fn share(&mut self, definition: PlanRef) -> SharedId {
        let id = self.planner.shared_id();
        self.whole.shared.push((id, definition));
        id
    }

    pub fn read_shared(&self, id: SharedId, columns: &[Column]) -> PlanRef {
        Arc::new(Plan::Shared { id, columns: columns.iter().map(|column| (self.renewed(column), column.id)).collect() })
    }

    /// Wraps the root in the shared definitions that it needs.
    pub fn finish(&mut self, mut plan: PlanRef) -> Result<PlanRef> {
        let mut needed = HashSet::new();
        let mut depth = survey(&plan, &mut needed);
        for (id, definition) in std::mem::take(&mut self.whole.shared).into_iter().rev() {
            if needed.contains(&id) {
                depth = 1 + depth.max(survey(&definition, &mut needed));
                plan = Arc::new(Plan::With { id, definition, body: plan });
            }
            check_depth(depth)?;
        }
        check_depth(depth).map(|()| plan)
    }
}

/// Notes the shared rows that `plan` reads, and gives its depth.
pub fn survey(plan: &PlanRef, read: &mut HashSet<SharedId>) -> usize {
    let (mut level, mut depth) = (vec![plan], 0);
    while !level.is_empty() {
        for node in &level {
            if let Plan::Shared { id, .. } = ***node {
                read.insert(id);
            }
        }
        level = level.iter().flat_map(|node| node.inputs()).collect();
        depth += 1;
    }
    depth
}

pub fn text(value: &str) -> Expr {
    Expr::literal(Scalar::text(value), DataType::Text)
}

pub fn bigint(value: i64) -> Expr {
    Expr::literal(Scalar::Int(value.into()), DataType::BigInt)
}

pub fn single_row() -> PlanRef {
    Arc::new(Plan::Values { columns: Vec::new(), rows: vec![Vec::new()] })
}

pub fn filter(input: PlanRef, predicate: Expr) -> PlanRef {
    if predicate == Expr::boolean(true) { input } else { Arc::new(Plan::Filter { input, predicate }) }
}

pub fn project(input: PlanRef, outputs: Vec<(Column, Expr)>) -> PlanRef {
    Arc::new(Plan::Project { input, outputs })
}

/// Outputs that hand these columns on as they are.
pub fn unchanged(columns: impl IntoIterator<Item = Column>) -> Vec<(Column, Expr)> {
    columns.into_iter().map(|column| (column.clone(), column.expr())).collect()
}

/// The input's columns, and more.
pub fn extend(input: PlanRef, more: Vec<(Column, Expr)>) -> PlanRef {
    let outputs = unchanged(input.columns()).into_iter().chain(more).collect();
    project(input, outputs)
}

pub fn unsupported(what: impl std::fmt::Display) -> Error {
    error!(Unsupported, "{what} is not supported")
}

/// Refuses the first of these clauses that is present.
pub fn refuse_clauses(clauses: &[(bool, &str)]) -> Result<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(unsupported(name)))
}
