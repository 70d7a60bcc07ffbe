//! Binds a statement of any kind.

use std::sync::Arc;

use sqlparser::ast::{self, ColumnOption, Ident, ObjectName};

use super::binder::{Binder, project, single_row, unsupported};
use super::cte::stored_type;
use super::names::{dotted, place_of_name, same, unqualified};
use super::parameters::{Gaps, ParameterUse};
use super::parse::{Create, Parsed, Subject, Syntax, parse};
use super::query::Target;
use super::scope::{Scope, no_such_column};
use super::statement::{NewName, OnExisting, Query, Statement};
use super::types::bind_type;
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::plan::{Column, Plan, PlanRef, Planner};
use crate::storage::{Catalog, CatalogEntry, ColumnRule};
use crate::vector::DataType;

/// Resolves names and types. `parameters` are literals, one for each that the statement takes.
pub fn bind(parsed: &Parsed, catalog: &Catalog, parameters: &[Expr], planner: &Planner) -> Result<Statement> {
    binder_for(parsed, catalog, parameters, planner)?.nested(|| None, |binder| binder.statement(&parsed.syntax))
}

/// As [`bind`]. A query may have gaps for its parameters, and comes with what fills them.
pub fn bind_for_reuse(
    parsed: &Parsed,
    catalog: &Catalog,
    parameters: &[Expr],
    planner: &Planner,
) -> Result<(Statement, Option<Gaps>)> {
    let mut binder = binder_for(parsed, catalog, parameters, planner)?;
    binder.whole.parameter_use = matches!(parsed.syntax, Syntax::Query(_)).then(ParameterUse::default);
    let statement = binder.nested(|| None, |binder| binder.statement(&parsed.syntax))?;
    let is_lasting = !binder.whole.reads_files && binder.settings.now.get().is_none();
    Ok((statement, binder.whole.parameter_use.take().map(|noted| noted.finish(parameters.len(), is_lasting))))
}

fn binder_for<'a>(
    parsed: &'a Parsed,
    catalog: &'a Catalog,
    parameters: &'a [Expr],
    planner: &'a Planner,
) -> Result<Binder<'a>> {
    if parameters.len() != parsed.parameters() {
        return Err(error!(
            Sql,
            "the statement takes {} parameters and was given {}",
            parsed.parameters(),
            parameters.len()
        ));
    }
    Ok(Binder::new(parsed.text(), catalog, parameters, planner))
}

fn alias_names(head: &Create) -> Vec<String> {
    head.aliases.iter().map(|alias| alias.value.clone()).collect()
}

impl<'a> Binder<'a> {
    fn statement(&mut self, syntax: &'a Syntax) -> Result<Statement> {
        let plan = match syntax {
            Syntax::Query(query) => self.query(query)?,
            Syntax::ShowTables => self.show_tables(),
            Syntax::Show(name) if self.catalog.get(&unqualified(name)).is_some() => {
                self.whole_table(name).map(|plan| self.describe(&plan))?
            }

            Syntax::Describe(subject) => self.subject(subject).map(|plan| self.describe(&plan))?,
            Syntax::Summarize(subject) => self.subject(subject).and_then(|plan| self.summarize(plan))?,
            Syntax::Show(name) => return Ok(Statement::ShowSetting { name: dotted(name) }),
            Syntax::Bound(statement) => return Ok(statement.clone()),
            Syntax::Explain { analyze, json, statement } => return self.explain(*analyze, *json, statement),
            Syntax::CreateView { head, query, sql } => return self.create_view(head, query, sql),
            Syntax::CreateTableAs { head, query } => return self.create_table_as(head, query),
            Syntax::CreateTable { head, columns } => return self.create_table(head, columns),
            Syntax::Insert { table, columns, by_name, query } => {
                return self.nested(
                    || Some(place_of_name(table)),
                    |binder| binder.insert(table, columns, *by_name, query.as_deref()),
                );
            }
            Syntax::Drop { view, if_exists, names } => return self.drop_entries(*view, *if_exists, names),
            Syntax::Analyze(table) => {
                let table = table.as_ref().map(|name| self.entry(name).map(|_| unqualified(name)));
                return Ok(Statement::Analyze { table: table.transpose()? });
            }
            Syntax::Copy { subject, columns, path, options } => {
                let plan = self.subject(subject).and_then(|plan| self.chosen_columns(plan, columns))?;
                return Ok(Statement::Copy {
                    query: self.stored(plan, Vec::new())?,
                    path: path.clone(),
                    options: options.clone(),
                });
            }
        };
        self.result(plan).map(Statement::Query)
    }

    fn result(&mut self, plan: PlanRef) -> Result<Query> {
        let names = plan.columns().iter().map(|column| column.name.to_string()).collect();
        Ok(Query { plan: self.finish(plan)?, names })
    }

    /// A result that will be kept, in a table or a file: every column needs a name of its own, and a type.
    fn stored(&mut self, plan: PlanRef, aliases: Vec<String>) -> Result<Query> {
        let plan = self.renamed(plan, aliases)?;
        let columns: Vec<_> =
            plan.columns().into_iter().map(|column| Column { ty: stored_type(&column.ty), ..column }).collect();
        self.result(self.fitted(plan, &columns)?)
    }

    fn explain(&mut self, analyze: bool, json: bool, statement: &'a Syntax) -> Result<Statement> {
        match self.statement(statement)? {
            statement @ (Statement::Query(_)
            | Statement::CreateTable { .. }
            | Statement::Insert { .. }
            | Statement::Copy { .. }) => Ok(Statement::Explain { analyze, json, statement: Box::new(statement) }),
            _ => Err(error!(Sql, "EXPLAIN needs a query, CREATE TABLE, INSERT or COPY")),
        }
    }

    fn subject(&mut self, subject: &'a Subject) -> Result<PlanRef> {
        match subject {
            Subject::Query(query) => self.query(query),
            Subject::Table(name) => self.whole_table(name),
        }
    }

    fn whole_table(&mut self, name: &ObjectName) -> Result<PlanRef> {
        Ok(self.named_table(name).map_err(|error| self.at(place_of_name(name), error))?.plan)
    }

    fn entry(&self, name: &ObjectName) -> Result<CatalogEntry> {
        let bare = unqualified(name);
        self.catalog.get(&bare).ok_or_else(|| self.at(place_of_name(name), self.no_such_table(&bare)))
    }

    /// The position among `known` of each of `names`, no two of which may be the same.
    fn positions(&self, names: &[Ident], known: &[&str]) -> Result<Vec<usize>> {
        let mut taken = vec![false; known.len()];
        let position = |name: &Ident| {
            let fault = match known.iter().position(|known| same(known, &name.value)) {
                Some(at) if !std::mem::replace(&mut taken[at], true) => return Ok(at),
                Some(_) => error!(Sql, "column \"{}\" is named twice", name.value),
                None => no_such_column(&name.value, known.iter().copied()),
            };
            Err(self.at(name.span.start, fault))
        };
        names.iter().map(position).collect()
    }

    fn chosen_columns(&self, plan: PlanRef, names: &[Ident]) -> Result<PlanRef> {
        if names.is_empty() {
            return Ok(plan);
        }
        let columns = plan.columns();
        let chosen = self.positions(names, &columns.iter().map(|column| &*column.name).collect::<Vec<_>>())?;
        Ok(project(plan, chosen.into_iter().map(|at| self.named(&columns[at].name, columns[at].expr())).collect()))
    }

    /// The name to create. It is checked here too so that a long query is not run in vain.
    fn new_name(&self, head: &Create) -> Result<NewName> {
        let name = unqualified(&head.name);
        let fault = if head.name.0.len() > 1 && name == dotted(&head.name) {
            error!(Sql, "the only schema is main")
        } else if head.on_existing == OnExisting::Fail && self.catalog.layer(head.temporary).get(&name).is_some() {
            error!(Sql, "a table or view named \"{name}\" already exists")
        } else {
            return Ok(NewName { name, temporary: head.temporary, on_existing: head.on_existing });
        };
        Err(self.at(place_of_name(&head.name), fault))
    }

    fn create_view(&mut self, head: &Create, query: &'a ast::Query, sql: &str) -> Result<Statement> {
        if !self.parameters.is_empty() {
            return Err(error!(Sql, "a view cannot have parameters"));
        }
        let name = self.new_name(head)?;
        let existing = self.catalog.layer(head.temporary).get(&name.name);
        if head.on_existing == OnExisting::Replace && matches!(existing, Some(CatalogEntry::Table(_))) {
            return Err(error!(Sql, "\"{}\" is a table; drop it before making a view of that name", name.name));
        }
        if head.on_existing == OnExisting::Replace {
            self.whole.views.push(name.name.clone());
        }
        self.query(query).and_then(|plan| self.renamed(plan, alias_names(head)))?;
        Ok(Statement::CreateView { name, sql: sql.into(), aliases: alias_names(head) })
    }

    fn create_table_as(&mut self, head: &Create, query: &'a ast::Query) -> Result<Statement> {
        let name = self.new_name(head)?;
        let query = self.query(query).and_then(|plan| self.stored(plan, alias_names(head)))?;
        let rules = vec![ColumnRule::default(); query.names.len()];
        Ok(Statement::CreateTable { name, query, rules })
    }

    fn create_table(&mut self, head: &Create, definitions: &'a [ast::ColumnDef]) -> Result<Statement> {
        let name = self.new_name(head)?;
        let names: Vec<_> = definitions.iter().map(|definition| definition.name.clone()).collect();
        self.positions(&names, &names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>())?;
        let column = |definition: &'a ast::ColumnDef| {
            self.nested(|| Some(definition.name.span.start), |binder| binder.column_definition(definition))
        };
        let (columns, rules) = definitions.iter().map(column).collect::<Result<_>>()?;
        let query = self.result(Arc::new(Plan::Values { columns, rows: Vec::new() }))?;
        Ok(Statement::CreateTable { name, query, rules })
    }

    fn column_definition(&mut self, definition: &'a ast::ColumnDef) -> Result<(Column, ColumnRule)> {
        let (ty, mut rule) = (bind_type(&definition.data_type)?, ColumnRule::default());
        for option in &definition.options {
            match &option.option {
                ColumnOption::Null | ColumnOption::Comment(_) => {}
                ColumnOption::NotNull => rule.not_null = true,
                ColumnOption::Default(value) => {
                    self.expr_without_rows(value)?;
                    rule.default = Some(value.to_string());
                }
                other => return Err(unsupported(format_args!("{other}, which would not be enforced,"))),
            }
        }
        self.default_value(&rule, &ty)?;
        Ok((self.planner.column(&definition.name.value, ty), rule))
    }

    fn expr_without_rows(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        let (value, _) = self.within(Scope::default(), |binder| binder.expr(node))?;
        if !value.columns().is_empty() {
            return Err(error!(Sql, "a default cannot hold a subquery, an aggregate or a window function"));
        }
        Ok(value)
    }

    /// A default is kept as text and bound at each INSERT, so that `now()` is the time of that statement.
    fn default_value(&self, rule: &ColumnRule, ty: &DataType) -> Result<Expr> {
        let Some(default) = &rule.default else { return Ok(Expr::null(ty.clone())) };
        if let [parsed] = &parse(&format!("VALUES ({default})"))?[..]
            && let Syntax::Query(query) = &parsed.syntax
            && let Plan::Values { rows, .. } =
                &*Binder::new(parsed.text(), self.catalog, &[], self.planner).query(query)?
        {
            return self.cast(rows[0][0].clone(), ty);
        }
        Err(error!(Sql, "{default} cannot be a default"))
    }

    fn insert(
        &mut self,
        name: &ObjectName,
        named: &[Ident],
        by_name: bool,
        query: Option<&'a ast::Query>,
    ) -> Result<Statement> {
        let table = unqualified(name);
        let CatalogEntry::Table(stored) = self.entry(name)? else {
            return Err(error!(Sql, "\"{table}\" is a view or a file; only a table takes INSERT"));
        };
        let (fields, mut rules) = (stored.fields(), stored.rules().to_vec());
        rules.resize(fields.len(), ColumnRule::default());
        let defaults = fields.iter().zip(&rules).map(|(field, rule)| self.default_value(rule, &field.ty));
        let mut values = defaults.collect::<Result<Vec<_>>>()?;
        let known: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        let mut filled = if named.is_empty() { (0..fields.len()).collect() } else { self.positions(named, &known)? };
        let source = match query {
            None => single_row(),
            Some(ast::Query { body, with: None, order_by: None, limit_clause: None, fetch: None, .. })
                if let ast::SetExpr::Values(rows) = &**body =>
            {
                let target = |&at: &usize| Target { ty: fields[at].ty.clone(), default: values[at].clone() };
                self.values(rows, Some(&filled.iter().map(target).collect::<Vec<_>>()))?
            }
            Some(query) => self.query(query)?,
        };
        let given = source.columns();
        if by_name {
            filled =
                self.positions(&given.iter().map(|column| Ident::new(&*column.name)).collect::<Vec<_>>(), &known)?;
        }
        if query.is_some() && given.len() != filled.len() {
            return Err(error!(Sql, "INSERT fills {} columns, and the query has {}", filled.len(), given.len()));
        }
        for (at, column) in filled.into_iter().zip(given) {
            values[at] = self.cast(column.expr(), &fields[at].ty)?;
        }
        let rows =
            project(source, fields.iter().zip(values).map(|(field, value)| self.named(&field.name, value)).collect());
        let query = self.result(self.checked_for_nulls(rows, &table, &rules)?)?;
        Ok(Statement::Insert { table, query })
    }

    fn checked_for_nulls(&self, rows: PlanRef, table: &str, rules: &[ColumnRule]) -> Result<PlanRef> {
        let checked = |(column, rule): (&Column, &ColumnRule)| {
            let message = format!("column \"{}\" of \"{table}\" cannot be NULL", column.name);
            let value = if rule.not_null {
                self.fail_if(column.expr().null_test(), &message, column.expr())?
            } else {
                column.expr()
            };
            Ok(self.named(&column.name, value))
        };
        let outputs = rows.columns().iter().zip(rules).map(checked).collect::<Result<_>>()?;
        Ok(project(rows, outputs))
    }

    fn drop_entries(&self, view: bool, if_exists: bool, names: &[ObjectName]) -> Result<Statement> {
        let mut found = Vec::new();
        for name in names {
            let other_kind = match self.entry(name) {
                Err(_) if if_exists => continue,
                Err(missing) => return Err(missing),
                Ok(CatalogEntry::Table(_)) if view => "TABLE",
                Ok(CatalogEntry::View { .. }) if !view => "VIEW",
                Ok(_) => {
                    found.push(unqualified(name));
                    continue;
                }
            };
            let fault = error!(Sql, "{name} is a {}; write DROP {other_kind}", other_kind.to_lowercase());
            return Err(self.at(place_of_name(name), fault));
        }
        Ok(Statement::Drop { names: found })
    }
}
