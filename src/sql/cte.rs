//! The queries that WITH names, recursive ones too.

use std::collections::HashSet;
use std::sync::Arc;

use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, project, refuse_clauses, survey};
use super::names::same;
use super::query::with_ids;
use super::steps::outer_columns;
use crate::error::{Result, error};
use crate::plan::{Column, Plan, PlanRef, SharedId};
use crate::vector::DataType;

pub struct Cte<'a> {
    syntax: &'a ast::Cte,
    recursive: bool,
    rows: Rows,
}

#[derive(Clone)]
enum Rows {
    Shared(SharedId, Vec<Column>),
    /// It is bound again for each reader, seeing so many scopes.
    Rebound(usize),
}

impl Cte<'_> {
    pub fn name(&self) -> &str {
        &self.syntax.alias.name.value
    }
}

impl<'a> Binder<'a> {
    pub fn define_ctes(&mut self, with: &'a ast::With) -> Result<()> {
        let first = self.ctes.len();
        for syntax in &with.cte_tables {
            let name = &syntax.alias.name;
            if self.ctes[first..].iter().any(|earlier| same(earlier.name(), &name.value)) {
                return Err(self.at(name.span.start, error!(Sql, "WITH defines \"{}\" twice", name.value)));
            }
            let plan = self.cte_plan(syntax, with.recursive)?;
            let inline = syntax.materialized == Some(ast::CteAsMaterialized::NotMaterialized);
            let rows = match !inline && self.stands_alone(&plan) {
                true => Rows::Shared(self.share(plan.clone()), plan.columns()),
                false => Rows::Rebound(self.scopes.len()),
            };
            self.ctes.push(Cte { syntax, recursive: with.recursive, rows });
        }
        Ok(())
    }

    /// Whether `plan` gives the same rows wherever it stands: it reads no outer row and no round of a recursion.
    pub fn stands_alone(&self, plan: &PlanRef) -> bool {
        let mut read = HashSet::new();
        survey(plan, &mut read);
        outer_columns(plan).is_empty() && read.iter().all(|id| !self.whole.recursions.contains(id))
    }

    pub fn read_cte(&mut self, name: &str) -> Result<Option<PlanRef>> {
        let Some(at) = self.ctes.iter().rposition(|cte| same(cte.name(), name)) else { return Ok(None) };
        match self.ctes[at].rows.clone() {
            Rows::Shared(id, columns) => Ok(Some(self.read_shared(id, &columns))),
            Rows::Rebound(scopes) => {
                let (later, inner) = (self.ctes.split_off(at), self.scopes.split_off(scopes));
                let plan = self.cte_plan(later[0].syntax, later[0].recursive);
                self.ctes.extend(later);
                self.scopes.extend(inner);
                plan.map(Some)
            }
        }
    }

    fn cte_plan(&mut self, syntax: &'a ast::Cte, recursive: bool) -> Result<PlanRef> {
        let visible = self.ctes.len();
        let plan = self.nested(
            || Some(syntax.alias.name.span.start),
            |binder| match if recursive { binder.recursion(syntax)? } else { None } {
                Some(plan) => Ok(plan),
                None => {
                    binder.ctes.truncate(visible);
                    let plan = binder.query(&syntax.query)?;
                    binder.with_column_aliases(plan, syntax)
                }
            },
        );
        self.ctes.truncate(visible);
        plan
    }

    fn with_column_aliases(&self, plan: PlanRef, syntax: &ast::Cte) -> Result<PlanRef> {
        self.renamed(plan, syntax.alias.columns.iter().map(|alias| alias.name.value.clone()).collect())
    }

    /// Binds `seed UNION step`, if the step reads the query's own name.
    fn recursion(&mut self, syntax: &'a ast::Cte) -> Result<Option<PlanRef>> {
        let query = &syntax.query;
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*query.body else {
            return Ok(None);
        };
        let distinct = match set_quantifier {
            SetQuantifier::All => false,
            SetQuantifier::None | SetQuantifier::Distinct => true,
            _ => return Ok(None),
        };
        query.with.iter().try_for_each(|with| self.define_ctes(with))?;
        let seed = self.body(left)?;
        let seed = self.with_column_aliases(seed, syntax)?;
        let typed = |column: &Column| self.planner.column(&column.name, stored_type(&column.ty));
        let (id, columns) = (self.planner.shared_id(), seed.columns().iter().map(typed).collect::<Vec<_>>());
        self.ctes.push(Cte { syntax, recursive: true, rows: Rows::Shared(id, columns.clone()) });
        self.whole.recursions.push(id);
        let step = self.body(right);
        self.whole.recursions.pop();
        let (step, mut read) = (step?, HashSet::new());
        survey(&step, &mut read);
        if !read.contains(&id) {
            return Ok(None);
        }
        let limited = query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
        refuse_clauses(&[(limited, "ORDER BY or LIMIT on a recursive query")])?;
        let (seed, step) = (with_ids(self.fitted(seed, &columns)?), with_ids(self.fitted(step, &columns)?));
        Ok(Some(Arc::new(Plan::Recursive { id, columns, seed, step, distinct })))
    }

    /// The plan with its columns cast to the types of `columns`, and named as they are.
    pub fn fitted(&self, plan: PlanRef, columns: &[Column]) -> Result<PlanRef> {
        let own = plan.columns();
        if own.len() != columns.len() {
            return Err(error!(Sql, "the query has {} columns where {} are needed", own.len(), columns.len()));
        }
        let fit = |(own, column): (&Column, &Column)| Ok(self.named(&column.name, self.cast(own.expr(), &column.ty)?));
        Ok(project(plan, own.iter().zip(columns).map(fit).collect::<Result<_>>()?))
    }
}

/// The type of a column that will take further rows: a bare NULL becomes an integer.
pub fn stored_type(ty: &DataType) -> DataType {
    match ty {
        DataType::Null => DataType::Integer,
        DataType::List(item) => DataType::List(Arc::new(stored_type(item))),
        other => other.clone(),
    }
}
