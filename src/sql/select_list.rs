//! The select list with its stars written out, and the clauses that refer to it by name or position.

use sqlparser::ast::{self, ExcludeSelectItem, RenameSelectItem, SelectItem, SelectItemQualifiedWildcardKind as Star};
use sqlparser::tokenizer::Location;

use super::binder::{Binder, unsupported};
use super::calls::{Call, sort_key};
use super::limits::check_columns;
use super::names::{heading, parts, place_of, place_of_name, same, without_brackets};
use super::scope::{Binding, no_such_column};
use crate::error::{Result, error};
use crate::expr::{Expr, SortKey};
use crate::vector::DataType;

pub struct Output {
    pub name: String,
    pub value: Expr,
    pub aliased: bool,
    pub place: Option<Location>,
    /// Its text, if binding that text again would give another value: it has a subquery, or is volatile.
    pub spelling: Option<String>,
}

impl Output {
    pub fn new(name: &str, value: Expr, aliased: bool, place: Option<Location>) -> Self {
        Self { name: name.into(), value, aliased, place, spelling: None }
    }
}

fn identifiers(node: &ast::Expr) -> Option<Vec<&ast::Ident>> {
    match without_brackets(node) {
        ast::Expr::Identifier(name) => Some(vec![name]),
        ast::Expr::CompoundIdentifier(names) => Some(names.iter().collect()),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    pub fn select_list(&mut self, select: &'a ast::Select) -> Result<Vec<Output>> {
        check_columns(select.projection.len())?;
        let mut outputs = Vec::new();
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            outputs.extend(self.star_columns(None)?.into_iter().map(|binding| Self::output(binding, None)));
        }
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(node) => outputs.extend(self.item(node, None)?),
                SelectItem::ExprWithAlias { expr, alias } => outputs.extend(self.item(expr, Some(&alias.value))?),
                SelectItem::Wildcard(options) => outputs.extend(self.star(None, options)?),
                SelectItem::QualifiedWildcard(Star::ObjectName(name), options) => {
                    outputs
                        .extend(self.star(Some(name), options).map_err(|error| self.at(place_of_name(name), error))?);
                }
                other => return Err(unsupported(other)),
            }
            check_columns(outputs.len())?;
        }
        if outputs.is_empty() {
            return Err(error!(Sql, "the select list has no columns"));
        }
        Ok(outputs)
    }

    fn item(&mut self, node: &'a ast::Expr, alias: Option<&String>) -> Result<Vec<Output>> {
        let place = place_of(node);
        if let Some(members) = self.nested(|| place, |binder| binder.unnested_struct(node))? {
            return Ok(members.into_iter().map(|(name, value)| Output::new(&name, value, true, place)).collect());
        }
        let (value, name) = match identifiers(node) {
            Some(names) => self.resolve(&names).map_err(|error| self.at(place, error))?,
            None => (self.expr(node)?, if alias.is_some() { String::new() } else { heading(node) }),
        };
        let has_steps = value.columns().into_iter().any(|id| self.scope().steps.defines(id));
        let spelling = (has_steps || value.is_volatile()).then(|| node.to_string());
        let Some(alias) = alias else {
            return Ok(vec![Output { spelling, ..Output::new(&name, value, false, place) }]);
        };
        let value = self.pinned(value);
        self.scope().aliases.push((alias.clone(), value.clone()));
        Ok(vec![Output { spelling, ..Output::new(alias, value, true, place) }])
    }

    /// `unnest(struct)` stands for a column for each member.
    fn unnested_struct(&mut self, node: &'a ast::Expr) -> Result<Option<Vec<(String, Expr)>>> {
        let ast::Expr::Function(function) = node else { return Ok(None) };
        if !same(&function.name.to_string(), "unnest") {
            return Ok(None);
        }
        match <[Expr; 1]>::try_from(self.positional_args(&Call::new(function)?)?) {
            Ok([value]) if matches!(value.ty, DataType::Struct(_)) => self.members(value).map(Some),
            _ => Ok(None),
        }
    }

    fn output(binding: Binding, place: Option<Location>) -> Output {
        Output::new(&binding.name, binding.value, false, place)
    }

    /// The columns of the FROM clause, of one table in it, or the members of a struct.
    fn star_columns(&mut self, qualifier: Option<&ast::ObjectName>) -> Result<Vec<Binding>> {
        let names = qualifier.map(parts).unwrap_or_default();
        let table = names.last().map(|name| name.value.as_str());
        let columns: Vec<_> = self.scope().bindings.iter().filter(|binding| binding.is_under(table)).cloned().collect();
        self.spend(columns.len())?;
        match table {
            _ if !columns.is_empty() => Ok(columns),
            None => Err(error!(Sql, "* needs a FROM clause")),
            Some(table) => {
                let (value, _) = self.resolve(&names).map_err(|_| self.no_such_alias(table))?;
                let binding = |(name, value): (String, _)| Binding::new(&name, value);
                Ok(self.members(value)?.into_iter().map(binding).collect())
            }
        }
    }

    fn star(
        &mut self,
        qualifier: Option<&ast::ObjectName>,
        options: &'a ast::WildcardAdditionalOptions,
    ) -> Result<Vec<Output>> {
        let place = Some(options.wildcard_token.0.span.start);
        let mut columns = self.star_columns(qualifier).map_err(|error| self.at(place, error))?;
        let mut excluded: Vec<_> = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![parts(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(parts).collect(),
            None => Vec::new(),
        };
        if let Some(except) = &options.opt_except {
            excluded
                .extend([&except.first_element].into_iter().chain(&except.additional_elements).map(|name| vec![name]));
        }
        for name in excluded {
            for at in self.starred(&columns, &name)?.into_iter().rev() {
                columns.remove(at);
            }
        }
        for replacement in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            for at in self.starred(&columns, &[&replacement.column_name])? {
                columns[at].value = self.expr(&replacement.expr)?;
            }
        }
        let renames = match &options.opt_rename {
            Some(RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(RenameSelectItem::Multiple(renames)) => renames,
            None => &[],
        };
        let mut outputs: Vec<_> = columns.iter().map(|binding| Self::output(binding.clone(), place)).collect();
        for rename in renames {
            for at in self.starred(&columns, &[&rename.ident])? {
                (outputs[at].name, outputs[at].aliased) = (rename.alias.value.clone(), true);
            }
        }
        Ok(outputs)
    }

    /// The positions of the columns that EXCLUDE, REPLACE or RENAME means by a name.
    fn starred(&self, columns: &[Binding], name: &[&ast::Ident]) -> Result<Vec<usize>> {
        let Some((last, tables)) = name.split_last() else { return Ok(Vec::new()) };
        let is_meant =
            |column: &Binding| same(&column.name, &last.value) && tables.iter().all(|table| column.is_in(&table.value));
        let found: Vec<_> = (0..columns.len()).filter(|&at| is_meant(&columns[at])).collect();
        if found.is_empty() {
            return Err(
                self.at(last.span.start, no_such_column(&last.value, columns.iter().map(|column| &*column.name)))
            );
        }
        Ok(found)
    }

    /// The output that `node` stands for, if it is a whole number.
    pub fn output_at(&self, node: &ast::Expr, outputs: &[Output]) -> Result<Option<Expr>> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) =
            without_brackets(node)
        else {
            return Ok(None);
        };
        match digits.parse::<usize>().ok().and_then(|position| outputs.get(position.checked_sub(1)?)) {
            Some(output) => Ok(Some(output.value.clone())),
            None => Err(self
                .at(span.start, error!(Sql, "{digits} is not the position of a column: there are {}", outputs.len()))),
        }
    }

    /// A key of ORDER BY or DISTINCT ON. A bare name means an output before it means a column of the FROM clause;
    /// with `any_table`, as after UNION, so does a qualified one.
    pub fn output_or_expr(&mut self, node: &'a ast::Expr, outputs: &[Output], any_table: bool) -> Result<Expr> {
        if let Some(value) = self.output_at(node, outputs)? {
            return Ok(value);
        }
        let name = match identifiers(node).as_deref() {
            Some([name]) => Some(name.value.clone()),
            Some([_, name]) if any_table => Some(name.value.clone()),
            _ => any_table.then(|| heading(node)),
        };
        let named = || outputs.iter().filter(|output| name.as_ref().is_some_and(|name| same(&output.name, name)));
        if let Some(output) = named().rfind(|output| output.aliased) {
            return Ok(output.value.clone());
        }
        match named().next() {
            Some(first) if named().all(|other| other.value == first.value) => Ok(first.value.clone()),
            _ => self.after_grouping(|binder| binder.expr(node)),
        }
    }

    pub fn order_by(
        &mut self,
        order: Option<&'a ast::OrderBy>,
        outputs: &[Output],
        any_table: bool,
    ) -> Result<Vec<SortKey>> {
        let key = |key: &'a ast::OrderByExpr| {
            if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(name), span }) =
                &key.expr
            {
                return Err(self.at(
                    span.start,
                    error!(Sql, "'{name}' is a text and orders nothing; a column is written \"{name}\""),
                ));
            }
            Ok(sort_key(self.output_or_expr(&key.expr, outputs, any_table)?, &key.options))
        };
        match order.map(|order| &order.kind) {
            None => Ok(Vec::new()),
            Some(ast::OrderByKind::All(options)) => {
                Ok(outputs.iter().map(|output| sort_key(output.value.clone(), options)).collect())
            }
            Some(ast::OrderByKind::Expressions(keys)) => keys.iter().map(key).collect(),
        }
    }
}
