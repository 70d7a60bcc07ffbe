//! What names mean inside one SELECT, and how a name is looked up through the queries around it.

use std::collections::HashMap;
use std::sync::Arc;

use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Location;

use super::binder::{Binder, text};
use super::names::same;
use super::steps::Steps;
use crate::error::{Error, Result, error, suggestion};
use crate::expr::{AggregateCall, ColumnId, Expr, bind_struct};
use crate::plan::{Column, PlanRef};
use crate::vector::DataType;

/// A column as the FROM clause offers it.
#[derive(Clone)]
pub struct Binding {
    pub table: Option<Arc<str>>,
    pub name: Arc<str>,
    pub value: Expr,
    /// USING has merged it with another, so only its full name reaches it.
    pub merged: bool,
    /// The one column of a table function takes the name of its alias, and still answers to this, its own.
    pub former_name: Option<Arc<str>>,
}

impl Binding {
    pub fn new(name: &str, value: Expr) -> Self {
        Self { table: None, name: name.into(), value, merged: false, former_name: None }
    }

    fn is_named(&self, name: &str) -> bool {
        same(&self.name, name) || self.former_name.as_deref().is_some_and(|former| same(former, name))
    }

    pub fn is_in(&self, table: &str) -> bool {
        self.table.as_deref().is_some_and(|own| same(own, table))
    }

    /// Whether `table.*`, or with no table `*`, stands for it.
    pub fn is_under(&self, table: Option<&str>) -> bool {
        table.map_or(!self.merged, |table| self.is_in(table))
    }

    pub fn full_name(&self) -> String {
        self.table.as_ref().map_or(self.name.to_string(), |table| format!("{table}.{}", self.name))
    }
}

/// An item of a FROM clause.
pub struct Relation {
    pub plan: PlanRef,
    pub bindings: Vec<Binding>,
    /// What a hint may call it; a join has no names.
    pub names: Vec<String>,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub bindings: Vec<Binding>,
    /// The select list so far.
    pub aliases: Vec<(String, Expr)>,
    /// What the query is grouped by.
    pub keys: Vec<Expr>,
    /// An alias hides a column of its name, unless the column is a key.
    pub prefer_aliases: bool,
    pub windows: &'a [ast::NamedWindowDefinition],
    pub steps: Steps,
    pub aggregates: Vec<(Column, AggregateCall)>,
    /// The calls of `grouping`, with their arguments.
    pub groupings: Vec<(Column, Vec<Expr>)>,
    pub in_aggregate: bool,
    /// Where each column is first named outside an aggregate.
    pub mentions: HashMap<ColumnId, Location>,
}

impl Scope<'_> {
    pub fn over(bindings: Vec<Binding>) -> Self {
        Self { bindings, ..Self::default() }
    }

    pub fn is_aggregate(&self, id: ColumnId) -> bool {
        let aggregates = self.aggregates.iter().map(|(column, _)| column);
        aggregates.chain(self.groupings.iter().map(|(column, _)| column)).any(|column| column.id == id)
    }

    /// The column of the FROM clause that has this id.
    pub fn binding_of(&self, id: ColumnId) -> Option<&Binding> {
        self.bindings.iter().find(|binding| binding.value.as_column() == Some(id))
    }

    pub fn owns(&self, id: ColumnId) -> bool {
        self.binding_of(id).is_some() || self.is_aggregate(id) || self.steps.defines(id)
    }

    /// The value that `names` starts with, its own spelling, and how many of the names it takes.
    fn find(&self, names: &[&Ident]) -> Result<Option<(&Expr, &str, usize)>> {
        if let [table, name, ..] = names
            && let Some(at) = find_binding(&self.bindings, Some(&table.value), &name.value)?
        {
            return Ok(Some((&self.bindings[at].value, &self.bindings[at].name, 2)));
        }
        let name = &names[0].value;
        let alias =
            || self.aliases.iter().rfind(|(alias, _)| same(alias, name)).map(|(name, value)| (value, &**name, 1));
        let column = match find_binding(&self.bindings, None, name) {
            Ok(column) => column.map(|at| (&self.bindings[at].value, &*self.bindings[at].name, 1)),
            Err(ambiguous) => return alias().filter(|_| !self.in_aggregate).map(Some).ok_or(ambiguous),
        };
        let hidden = |(value, ..): (&Expr, _, _)| self.prefer_aliases && !self.keys.contains(value);
        Ok(if column.is_some_and(hidden) && !self.in_aggregate { alias().or(column) } else { column.or_else(alias) })
    }
}

/// The position of the one binding with this name, if there is any.
pub fn find_binding(bindings: &[Binding], table: Option<&str>, name: &str) -> Result<Option<usize>> {
    let mut found =
        bindings.iter().enumerate().filter(|(_, binding)| binding.is_named(name) && binding.is_under(table));
    match (found.next(), found.next()) {
        (Some((_, a)), Some((_, b))) if a.full_name() == b.full_name() => {
            Err(error!(Sql, "column \"{}\" is ambiguous; give each table an alias of its own", a.full_name()))
        }
        (Some((_, a)), Some((_, b))) => {
            Err(error!(Sql, "column \"{name}\" is ambiguous; write {} or {}", a.full_name(), b.full_name()))
        }
        (first, _) => Ok(first.map(|(at, _)| at)),
    }
}

pub fn no_such_column<'n>(name: &str, known: impl IntoIterator<Item = &'n str>) -> Error {
    error!(Sql, "there is no column \"{name}\"{}", suggestion(name, known))
}

impl<'a> Binder<'a> {
    pub fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("expressions are bound inside a scope")
    }

    /// Runs `bind` with `scope` innermost, and hands the scope back.
    pub fn within<T>(&mut self, scope: Scope<'a>, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Scope<'a>)> {
        self.scopes.push(scope);
        let bound = bind(self);
        let scope = self.scopes.pop().expect("pushed above");
        Ok((bound?, scope))
    }

    /// The value and own spelling of a column or alias, perhaps followed by the names of struct members.
    pub fn resolve(&mut self, names: &[&Ident]) -> Result<(Expr, String)> {
        for level in (0..self.scopes.len()).rev() {
            let Some((value, name, taken)) = self.scopes[level].find(names)? else { continue };
            let (value, name) = (value.clone(), name.to_owned());
            let scope = &mut self.scopes[level];
            if let Some(id) = value.as_column().filter(|_| !scope.in_aggregate) {
                scope.mentions.entry(id).or_insert(names[0].span.start);
            }
            let mut found = (self.copy(&value)?, name);
            for member in &names[taken..] {
                found = (self.member(found.0, &member.value)?, member.value.clone());
            }
            return Ok(found);
        }
        match names {
            [schema, rest @ ..] if rest.len() > 1 && same(&schema.value, "main") => self.resolve(rest),
            [table] if let Some(row) = self.whole_row(&table.value) => Ok((row?, table.value.clone())),
            _ => Err(self.unresolved(names)),
        }
    }

    /// A table's name stands for a struct of its columns.
    fn whole_row(&self, table: &str) -> Option<Result<Expr>> {
        let scope = self.scopes.iter().rfind(|scope| scope.bindings.iter().any(|binding| binding.is_in(table)))?;
        let columns = scope.bindings.iter().filter(|binding| binding.is_in(table));
        let (names, values) = columns.map(|binding| (binding.name.to_string(), binding.value.clone())).unzip();
        Some(bind_struct(names, values))
    }

    pub fn member(&self, value: Expr, name: &str) -> Result<Expr> {
        match value.ty {
            DataType::Struct(_) => self.call("struct_extract", vec![value, text(name)]),
            DataType::Map(..) => self.call("list_extract", vec![value, text(name)]),
            _ => Err(error!(Sql, "cannot take \"{name}\" from a value of type {}, which is not a struct", value.ty)),
        }
    }

    fn unresolved(&self, names: &[&Ident]) -> Error {
        let bindings = || self.scopes.iter().flat_map(|scope| &scope.bindings);
        let first = &names[0].value;
        let Some(second) = names.get(1) else {
            let aliases = self.scopes.iter().flat_map(|scope| &scope.aliases).map(|(alias, _)| alias.as_str());
            return no_such_column(first, bindings().map(|binding| &*binding.name).chain(aliases));
        };
        let columns: Vec<_> = bindings().filter(|binding| binding.is_in(first)).map(|binding| &*binding.name).collect();
        if columns.is_empty() {
            return self.no_such_alias(first);
        }
        error!(Sql, "\"{first}\" has no column \"{}\"{}", second.value, suggestion(&second.value, columns))
    }

    pub fn no_such_alias(&self, name: &str) -> Error {
        let tables =
            self.scopes.iter().flat_map(|scope| &scope.bindings).filter_map(|binding| binding.table.as_deref());
        error!(Sql, "there is no table \"{name}\" in FROM{}", suggestion(name, tables))
    }
}
