//! The items of a FROM clause: tables, views, files, subqueries and table functions.

use std::sync::Arc;

use sqlparser::ast::{self, TableFactor};

use super::binder::{Binder, project, refuse_clauses, single_row, unsupported};
use super::calls::argument;
use super::hints::Hints;
use super::names::{parts, place_of_name, same, unqualified};
use super::parse::{Syntax, parse};
use super::scope::{Binding, Relation, Scope};
use super::steps::Allowed;
use crate::error::{Error, Result, error, suggestion};
use crate::expr::Expr;
use crate::plan::{Plan, PlanRef, Scan};
use crate::storage::{self, CatalogEntry, ReadOptions, Table, unique_names};

/// The aliases, then the remaining names.
fn overlaid(aliases: Vec<String>, names: Vec<String>) -> Result<Vec<String>> {
    if aliases.len() > names.len() {
        return Err(error!(Sql, "{} column names are given for {} columns", aliases.len(), names.len()));
    }
    let given = aliases.len();
    Ok(unique_names(aliases.into_iter().chain(names.into_iter().skip(given))))
}

fn relation(plan: PlanRef, name: &str) -> Relation {
    let (columns, table) = (plan.columns(), Arc::<str>::from(name));
    let names = unique_names(columns.iter().map(|column| column.name.to_string()));
    let binding = |(column, name): (&crate::plan::Column, String)| Binding {
        table: Some(table.clone()),
        ..Binding::new(&name, column.expr())
    };
    Relation { plan, bindings: columns.iter().zip(names).map(binding).collect(), names: vec![name.into()] }
}

fn aliased(mut relation: Relation, alias: &ast::TableAlias) -> Result<Relation> {
    relation.bindings.retain(|binding| !binding.merged);
    let aliases = alias.columns.iter().map(|column| column.name.value.clone()).collect();
    let names = overlaid(aliases, relation.bindings.iter().map(|binding| binding.name.to_string()).collect())?;
    let table = Arc::<str>::from(alias.name.value.as_str());
    for (binding, name) in relation.bindings.iter_mut().zip(names) {
        (binding.table, binding.name) = (Some(table.clone()), name.into());
    }
    relation.names.push(alias.name.value.clone());
    Ok(relation)
}

/// What a file's columns are qualified by: its name with no folder or extension.
fn file_stem(path: &str) -> &str {
    path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or(path)
}

impl<'a> Binder<'a> {
    pub fn table_factor(&mut self, factor: &'a TableFactor, hints: &mut Hints) -> Result<Relation> {
        let place = || match factor {
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => Some(place_of_name(name)),

            _ => None,
        };
        let (mut relation, alias) = self.nested(place, |binder| binder.unaliased(factor, hints))?;
        self.spend(relation.bindings.len())?;
        let Some(alias) = alias else { return Ok(relation) };
        refuse_clauses(&[(alias.columns.iter().any(|column| column.data_type.is_some()), "a type in an alias")])?;
        if let [only] = &mut relation.bindings[..]
            && alias.columns.is_empty()
            && ["range", "generate_series", "unnest"].contains(&&*only.name)
            && relation.names == [&*only.name]
        {
            only.former_name = Some(std::mem::replace(&mut only.name, alias.name.value.as_str().into()));
        }
        aliased(relation, alias).map_err(|error| self.at(alias.name.span.start, error))
    }

    fn unaliased(
        &mut self,
        factor: &'a TableFactor,
        hints: &mut Hints,
    ) -> Result<(Relation, &'a Option<ast::TableAlias>)> {
        Ok(match factor {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return Err(unsupported("TABLESAMPLE"));
            }
            TableFactor::Table { with_hints, .. } if !with_hints.is_empty() => {
                return Err(unsupported("WITH after a table"));
            }
            TableFactor::Table { name, alias, args: None, with_ordinality: false, .. } => {
                (self.named_table(name)?, alias)
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality, .. } => {
                (self.table_function(name, args, *with_ordinality)?, alias)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                (relation(self.query(subquery)?, "unnamed_subquery"), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins, hints)?, alias),
            TableFactor::Pivot { .. } => return Err(unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(unsupported("UNPIVOT")),
            other => return Err(unsupported(format_args!("FROM {:.80}", other.to_string()))),
        })
    }

    /// A name means a CTE, else an entry of the catalog, else a file if it looks like a path.
    pub fn named_table(&mut self, full_name: &ast::ObjectName) -> Result<Relation> {
        let (name, parts) = (unqualified(full_name), parts(full_name));
        if let Some(plan) = if parts.len() == 1 { self.read_cte(&name)? } else { None } {
            return Ok(relation(plan, &name));
        }
        let (context, quoted) = (&self.planner.context, parts.iter().any(|part| part.quote_style == Some('\'')));
        let pipes = &self.catalog.pipes;
        let table = match self.catalog.get(&name) {
            Some(CatalogEntry::View { sql, aliases }) => return Ok(relation(self.view(&name, &sql, aliases)?, &name)),
            Some(CatalogEntry::Table(table)) => table,
            Some(CatalogEntry::Path { path, options }) => {
                self.open_once(format!("{path} {options:?}"), || storage::open_path(&path, &options, pipes, context))?
            }
            None if quoted || name.contains(['.', '/']) => {
                let table = self
                    .open_once(name.clone(), || storage::open_path(&name, &ReadOptions::default(), pipes, context))?;
                return Ok(self.scan(table, file_stem(&name)));
            }
            None => return Err(self.no_such_table(&name)),
        };
        Ok(self.scan(table, &name))
    }

    pub fn no_such_table(&self, name: &str) -> Error {
        let names = self.catalog.names();
        let known = names.iter().map(String::as_str).chain(self.ctes.iter().map(|cte| cte.name()));
        error!(Sql, "there is no table \"{name}\"{}", suggestion(name, known))
    }

    /// All readers of a file in one statement see it in the same state.
    fn open_once(&mut self, key: String, open: impl FnOnce() -> Result<Arc<dyn Table>>) -> Result<Arc<dyn Table>> {
        if let Some(table) = self.whole.opened.get(&key) {
            return Ok(table.clone());
        }
        let table = open()?;
        self.whole.reads_files |= !storage::is_range(&*table);
        Ok(self.whole.opened.entry(key).or_insert(table).clone())
    }

    fn scan(&self, table: Arc<dyn Table>, name: &str) -> Relation {
        let columns =
            table.fields().iter().map(|field| self.planner.column(&field.name, field.ty.clone())).zip(0..).collect();
        relation(Arc::new(Plan::Scan(Scan { name: name.into(), table, columns, filters: Vec::new() })), name)
    }

    /// A view sees the catalog, and nothing of the query that reads it.
    fn view(&mut self, name: &str, sql: &str, aliases: Vec<String>) -> Result<PlanRef> {
        if self.whole.views.iter().any(|outer| same(outer, name)) {
            return Err(error!(Sql, "the view \"{name}\" is defined in terms of itself"));
        }
        let parsed = parse(sql)?;
        let [parsed] = &parsed[..] else { return Err(error!(Sql, "the view \"{name}\" is not one statement")) };
        let Syntax::Query(query) = &parsed.syntax else {
            return Err(error!(Sql, "the view \"{name}\" is not a query"));
        };
        let mut inner = Binder::new(parsed.text(), self.catalog, &[], self.planner);
        inner.whole = std::mem::take(&mut self.whole);
        inner.whole.views.push(name.into());
        let plan = inner.query(query);
        inner.whole.views.pop();
        self.whole = inner.whole;
        let in_view = |error: Error| match self.whole.views.is_empty() {
            true => Error::new(error.kind(), format_args!("in the view \"{name}\": {error}")),
            false => error,
        };
        self.renamed(plan.map_err(in_view)?, aliases)
    }

    /// The plan with its first columns renamed, and no two names alike.
    pub fn renamed(&self, plan: PlanRef, aliases: Vec<String>) -> Result<PlanRef> {
        let columns = plan.columns();
        let names = overlaid(aliases, columns.iter().map(|column| column.name.to_string()).collect())?;
        if columns.iter().zip(&names).all(|(column, name)| *column.name == **name) {
            return Ok(plan);
        }
        Ok(project(plan, columns.iter().zip(names).map(|(column, name)| self.named(&name, column.expr())).collect()))
    }

    fn table_function(
        &mut self,
        name: &ast::ObjectName,
        args: &'a [ast::FunctionArg],
        ordinality: bool,
    ) -> Result<Relation> {
        let name = unqualified(name).to_lowercase();
        let (mut positional, mut named) = (Vec::new(), Vec::new());
        for arg in args {
            let arg = argument(arg)?;
            match (arg.name, arg.value) {
                (Some(name), value) => named.push((name, value)),
                (None, ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right })
                    if let ast::Expr::Identifier(name) = &**left =>
                {
                    named.push((&name.value, right));
                }
                (None, value) => positional.push(value),
            }
        }
        if let ("describe" | "summarize", [ast::Expr::Subquery(query)]) = (name.as_str(), &positional[..]) {
            let plan = self.query(query)?;
            return Ok(relation(if name == "describe" { self.describe(&plan) } else { self.summarize(plan)? }, &name));
        }
        if name == "unnest" && named.is_empty() {
            return self.unnest_table(positional, ordinality);
        }
        refuse_clauses(&[(ordinality, "WITH ORDINALITY on anything but unnest")])?;
        let ((args, named), scope) = self.within(Scope::default(), |binder| {
            let named = named.into_iter().map(|(name, value)| Ok((name.to_lowercase(), binder.expr(value)?)));
            let named = named.collect::<Result<Vec<_>>>()?;
            Ok((binder.exprs(positional)?, named))
        })?;
        if args.iter().chain(named.iter().map(|(_, value)| value)).all(|arg| arg.as_literal().is_some()) {
            let pipes = &self.catalog.pipes;
            let (key, context) = (format!("{name}{args:?}{named:?}"), &self.planner.context);
            let table = self.open_once(key, || {
                storage::table_function(&name, args, named, super::types::type_named, pipes, context)
            })?;
            return Ok(self.scan(table, &name));
        }
        if !matches!(name.as_str(), "range" | "generate_series") || !named.is_empty() {
            return Err(error!(Sql, "the arguments of {name} must be constants"));
        }
        // Bounds that come from other rows: the scalar function of the same name makes a list.
        let list = self.call(&name, args)?;
        let (plan, _) = self.within(scope, |binder| binder.items_of(vec![(name.clone(), list)]))?;
        Ok(relation(plan, &name))
    }

    pub fn unnest_table(
        &mut self,
        lists: impl IntoIterator<Item = &'a ast::Expr>,
        ordinality: bool,
    ) -> Result<Relation> {
        let (plan, _) = self.within(Scope::default(), |binder| {
            let lists = lists
                .into_iter()
                .map(|list| Ok(("unnest".to_owned(), binder.expr_in(list, Allowed::Nothing, "FROM")?)));
            let mut lists = lists.collect::<Result<Vec<_>>>()?;
            if lists.is_empty() {
                return Err(error!(Sql, "unnest needs a list"));
            }
            if ordinality {
                let lengths =
                    lists.iter().map(|(_, list)| binder.call("len", vec![list.clone()])).collect::<Result<_>>()?;
                let bounds = vec![super::binder::bigint(1), binder.call("greatest", lengths)?];
                lists.push(("ordinality".into(), binder.call("generate_series", bounds)?));
            }
            binder.items_of(lists)
        })?;
        Ok(relation(plan, "unnest"))
    }

    /// A column of items for each named list.
    fn items_of(&mut self, lists: Vec<(String, Expr)>) -> Result<PlanRef> {
        let mut outputs = Vec::new();
        for (name, list) in lists {
            let item = self.unnest(vec![list])?;
            outputs.push(self.named(&name, item));
        }
        let input = self.scope().steps.supply(single_row(), outputs.iter().map(|(_, item)| item))?;
        Ok(project(input, outputs))
    }
}
