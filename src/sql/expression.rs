//! Binds expressions: literals, operators and the special forms of SQL's grammar.

use sqlparser::ast::{self, AccessExpr, BinaryOperator as B, CastKind, InTarget, Subscript, UnaryOperator, Value};

use super::binder::{Binder, bigint, text, unsupported};
use super::json::{is_json, is_step};
use super::names::{place_of, without_brackets};
use super::parameters::position;
use super::scope::Scope;
use super::steps::Allowed;
use super::subquery::Wanted;
use super::types::bind_type;
use crate::error::{Result, error};
use crate::expr::{self, CompareOp, Expr};
use crate::vector::{DataType, Scalar};

pub fn comparison(op: &B) -> Option<CompareOp> {
    Some(match op {
        B::Eq => CompareOp::Eq,
        B::NotEq => CompareOp::Ne,
        B::Lt => CompareOp::Lt,
        B::LtEq => CompareOp::Le,
        B::Gt => CompareOp::Gt,
        B::GtEq => CompareOp::Ge,
        B::Spaceship => CompareOp::Same,
        _ => return None,
    })
}

/// The operands of a chain of one operator, found without recursion because the chain may be very long.
pub fn chain<'a>(root: &'a ast::Expr, link: &B) -> Vec<&'a ast::Expr> {
    let (mut unvisited, mut operands) = (vec![root], Vec::new());
    while let Some(node) = unvisited.pop() {
        match without_brackets(node) {
            ast::Expr::BinaryOp { left, op, right } if op == link => unvisited.extend([&**right, &**left]),
            operand => operands.push(operand),
        }
    }
    operands
}

/// The members of a row value such as `(a, b)`; anything else is a row of one.
pub fn row_members(row: &ast::Expr) -> &[ast::Expr] {
    match without_brackets(row) {
        ast::Expr::Tuple(members) => members,
        single => std::slice::from_ref(single),
    }
}

fn negated_if(negated: bool, value: Expr) -> Expr {
    if negated { value.negate() } else { value }
}

impl<'a> Binder<'a> {
    pub fn expr(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        self.nested(|| place_of(node), |binder| binder.expr_here(node))
    }

    pub fn exprs(&mut self, nodes: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Vec<Expr>> {
        nodes.into_iter().map(|node| self.expr(node)).collect()
    }

    /// An expression in a clause that allows only so much.
    pub fn expr_in(&mut self, node: &'a ast::Expr, allowed: Allowed, clause: &str) -> Result<Expr> {
        let value = self.expr(node)?;
        self.check_allowed(&value, allowed, clause).map_err(|error| self.at(place_of(node), error))?;
        Ok(value)
    }

    /// The value of an expression that reads no rows.
    pub fn constant(&mut self, node: &'a ast::Expr, ty: &DataType, clause: &str) -> Result<Scalar> {
        self.nested(
            || place_of(node),
            |binder| {
                let (value, _) = binder.within(Scope::default(), |binder| binder.expr(node))?;
                let value = binder.cast(value, ty)?;
                value.as_literal().cloned().ok_or_else(|| error!(Sql, "{clause} needs a constant"))
            },
        )
    }

    pub fn boolean(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        let value = self.expr(node)?;
        self.cast(value, &DataType::Boolean).map_err(|error| self.at(place_of(node), error))
    }

    /// The condition of a clause that keeps the rows where it is true, so that NULL may stand for false.
    pub fn condition(&mut self, node: &'a ast::Expr, allowed: Allowed, clause: &str) -> Result<Expr> {
        let terms = chain(node, &B::And).into_iter().map(|term| {
            self.nested(
                || place_of(term),
                |binder| {
                    let bound = match binder.condition_with_gaps(term)? {
                        Some(bound) => bound,
                        None => binder.quantified(term, Wanted::Truth)?.map_or_else(|| binder.boolean(term), Ok)?,
                    };
                    binder.check_allowed(&bound, allowed, clause).map(|()| bound)
                },
            )
        });
        Ok(Expr::all(terms.collect::<Result<Vec<_>>>()?))
    }

    fn call_on(&mut self, name: &str, args: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Expr> {
        let args = self.exprs(args)?;
        self.call(name, args)
    }

    fn expr_here(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        if !matches!(node, E::Nested(_) | E::UnaryOp { .. })
            && let Some(value) = self.quantified(node, Wanted::Value)?
        {
            return Ok(value);
        }
        match node {
            E::Identifier(name) => Ok(self.resolve(&[name])?.0),
            E::CompoundIdentifier(names) => Ok(self.resolve(&Vec::from_iter(names))?.0),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Nested(inner) => self.expr(inner),
            E::Value(value) => self.literal(&value.value),
            E::TypedString(typed) => self.cast(self.literal(&typed.value.value)?, &bind_type(&typed.data_type)?),
            E::Interval(interval) => self.interval(interval),
            E::Cast { kind, expr: value, data_type, format: None } => {
                self.written_cast(value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            E::UnaryOp { op, expr: operand } => self.unary(op, operand),
            E::BinaryOp { op: op @ (B::And | B::Or), .. } => {
                let terms = chain(node, op).into_iter().map(|term| self.boolean(term)).collect::<Result<Vec<_>>>()?;
                Ok(if *op == B::And { Expr::all(terms) } else { Expr::any(terms) })
            }
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            E::Function(function) => self.function(function),
            E::Subquery(query) => self.scalar_subquery(query),
            E::Exists { subquery, negated } => Ok(negated_if(*negated, self.exists(subquery)?)),
            _ => self.predicate(node),
        }
    }

    fn predicate(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        let mut is = |op, value, truth| Ok(Expr::compare(op, self.boolean(value)?, Expr::boolean(truth)));
        match node {
            E::IsTrue(value) => is(CompareOp::Same, value, true),
            E::IsNotTrue(value) => is(CompareOp::Distinct, value, true),
            E::IsFalse(value) => is(CompareOp::Same, value, false),
            E::IsNotFalse(value) => is(CompareOp::Distinct, value, false),
            E::IsNull(value) | E::IsUnknown(value) => Ok(self.expr(value)?.null_test()),
            E::IsNotNull(value) | E::IsNotUnknown(value) => Ok(self.expr(value)?.null_test().negate()),
            E::IsDistinctFrom(left, right) => self.compare(CompareOp::Distinct, left, right),
            E::IsNotDistinctFrom(left, right) => self.compare(CompareOp::Same, left, right),
            E::Between { expr: value, negated, low, high } => {
                let value = self.reusable_row(value)?;
                let (low, high) = (self.exprs(row_members(low))?, self.exprs(row_members(high))?);
                let ends =
                    [self.compare_rows(CompareOp::Ge, &value, low)?, self.compare_rows(CompareOp::Le, &value, high)?];
                Ok(negated_if(*negated, Expr::all(ends)))
            }
            E::In { expr: value, target: InTarget::List(items), negated, .. } => {
                Ok(negated_if(*negated, self.in_list(value, items)?))
            }
            E::Like { negated, any: false, expr: value, pattern, escape_char }
            | E::ILike { negated, any: false, expr: value, pattern, escape_char } => {
                let name = if matches!(node, E::Like { .. }) { "like" } else { "ilike" };
                Ok(negated_if(
                    *negated,
                    self.call_on(name, [&**value, pattern].into_iter().chain(escape_char.as_deref()))?,
                ))
            }
            E::SimilarTo { negated, expr: value, pattern, escape_char: None } => {
                Ok(negated_if(*negated, self.call_on("regexp_full_match", [&**value, pattern])?))
            }
            E::RLike { negated, expr: value, pattern, .. } => {
                Ok(negated_if(*negated, self.call_on("regexp_matches", [&**value, pattern])?))
            }
            _ => self.special_form(node),
        }
    }

    /// Functions that have a grammar of their own.
    fn special_form(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        const NO_UNIT: ast::CeilFloorKind = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
        match node {
            E::Extract { field, expr: value, .. } => {
                let args = vec![text(field.to_string().to_lowercase().trim_matches(['\'', '"'])), self.expr(value)?];
                self.call("date_part", args)
            }
            E::AtTimeZone { timestamp, time_zone } => self.call_on("timezone", [&**time_zone, timestamp]),
            E::Ceil { expr: value, field } if *field == NO_UNIT => self.call_on("ceil", [&**value]),
            E::Floor { expr: value, field } if *field == NO_UNIT => self.call_on("floor", [&**value]),
            E::Position { expr: needle, r#in } => self.call_on("strpos", [&**r#in, needle]),
            E::Substring { expr: value, substring_from, substring_for, .. } => {
                let mut args =
                    vec![self.expr(value)?, substring_from.as_ref().map_or(Ok(bigint(1)), |from| self.expr(from))?];
                args.extend(self.exprs(substring_for.as_deref())?);
                self.call("substring", args)
            }
            E::Trim { trim_where, trim_what, expr: value, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.call_on(
                    name,
                    [&**value].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            E::Array(array) => self.call_on("list_value", &array.elem),
            E::Dictionary(members) => {
                let names = members.iter().map(|member| member.key.value.clone()).collect();
                expr::bind_struct(names, self.exprs(members.iter().map(|member| &*member.value))?)
            }
            E::Tuple(members) => Self::row(self.exprs(members)?),
            E::Map(map) => {
                let keys = self.call_on("list_value", map.entries.iter().map(|entry| &*entry.key))?;
                let values = self.call_on("list_value", map.entries.iter().map(|entry| &*entry.value))?;
                self.call("map", vec![keys, values])
            }
            E::Collate { .. } => Err(unsupported("COLLATE")),
            _ => Err(unsupported(format_args!("the expression {:.80}", node.to_string()))),
        }
    }

    /// A struct whose members are known only by position.
    pub fn row(members: Vec<Expr>) -> Result<Expr> {
        expr::bind_struct(vec![String::new(); members.len()], members)
    }

    fn literal(&self, value: &Value) -> Result<Expr> {
        match value {
            Value::Number(digits, _) => expr::number_literal(&digits.replace('_', "")),
            Value::SingleQuotedString(value) | Value::NationalStringLiteral(value) => Ok(text(value)),
            Value::DollarQuotedString(quoted) => Ok(text(&quoted.value)),
            Value::Boolean(value) => Ok(Expr::boolean(*value)),
            Value::Null => Ok(Expr::null(DataType::Null)),
            Value::Placeholder(name) => {
                let given = position(name).and_then(|at| Some((at, self.parameters.get(at)?)));
                let (at, value) = given.ok_or_else(|| error!(Sql, "no value was given for the parameter {name}"))?;
                self.whole.parameter_use.iter().for_each(|noted| noted.note_literal(at, value));
                Ok(value.clone())
            }
            other => Err(unsupported(format_args!("the literal {other}"))),
        }
    }

    fn interval(&mut self, interval: &'a ast::Interval) -> Result<Expr> {
        if interval.last_field.is_some() {
            return Err(unsupported("INTERVAL with TO"));
        }
        let count = self.expr(&interval.value)?;
        let Some(unit) = &interval.leading_field else { return self.cast(count, &DataType::Interval) };
        let unit = unit.to_string().to_lowercase();
        let (function, ty) = match unit.trim_end_matches('s') {
            "century" => ("to_centuries".into(), DataType::Integer),
            "millennium" => ("to_millennia".into(), DataType::Integer),
            unit @ ("second" | "millisecond") => (format!("to_{unit}s"), DataType::Double),
            unit @ ("hour" | "minute" | "microsecond") => (format!("to_{unit}s"), DataType::BigInt),
            unit => (format!("to_{unit}s"), DataType::Integer),
        };
        let whole = count.ty.is_integer() || ty == DataType::Double;
        let count = if whole { count } else { self.call("trunc", vec![self.cast(count, &DataType::Double)?])? };
        self.call(&function, vec![self.cast(count, &ty)?])
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &'a ast::Expr) -> Result<Expr> {
        match (op, operand) {
            (UnaryOperator::Not, _) => Ok(self.boolean(operand)?.negate()),
            // The least value of an integer type has no positive twin of that type.
            (UnaryOperator::Minus, ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. })) => {
                self.literal(&Value::Number(format!("-{digits}"), false))
            }
            (UnaryOperator::Plus, _) => match self.expr(operand)? {
                value if value.ty.is_numeric() || value.ty == DataType::Null => Ok(value),
                value => Err(error!(Sql, "a leading + needs a number, not {}", value.ty)),
            },
            _ => self.call_on(&op.to_string(), [operand]),
        }
    }

    fn binary(&mut self, left: &'a ast::Expr, op: &B, right: &'a ast::Expr) -> Result<Expr> {
        if let Some(op) = comparison(op) {
            return self.compare(op, left, right);
        }
        if let B::PGRegexIMatch | B::PGRegexNotIMatch = op {
            let args = vec![self.expr(left)?, self.expr(right)?, text("i")];
            return Ok(negated_if(*op == B::PGRegexNotIMatch, self.call("regexp_matches", args)?));
        }
        let symbol = op.to_string();
        if let "IN" | "NOT IN" = symbol.as_str() {
            let (item, whole) = (self.expr(left)?, self.expr(right)?);
            let name = match whole.ty {
                DataType::List(_) | DataType::Null => "list_contains",
                DataType::Map(..) => "map_contains",
                DataType::Text => "contains",
                ty => return Err(error!(Sql, "IN without brackets needs a text, a list or a map, not {ty}")),
            };
            return Ok(negated_if(symbol != "IN", self.call(name, vec![whole, item])?));
        }
        let (negated, name) = match op {
            B::PGRegexMatch | B::PGRegexNotMatch => (*op == B::PGRegexNotMatch, "regexp_matches"),
            B::PGLikeMatch | B::PGNotLikeMatch => (*op == B::PGNotLikeMatch, "like"),
            B::PGILikeMatch | B::PGNotILikeMatch => (*op == B::PGNotILikeMatch, "ilike"),
            B::AtArrow => (false, "list_has_all"),
            B::ArrowAt => return self.call_on("list_has_all", [right, left]),
            _ => (false, symbol.as_str()),
        };
        Ok(negated_if(negated, self.call_on(name, [left, right])?))
    }

    fn compare(&mut self, op: CompareOp, left: &'a ast::Expr, right: &'a ast::Expr) -> Result<Expr> {
        if row_members(left).len() == 1 || row_members(right).len() == 1 {
            return expr::bind_comparison(op, self.expr(left)?, self.expr(right)?, self.settings);
        }
        let (left, right) = (self.reusable_row(left)?, self.reusable_row(right)?);
        self.compare_rows(op, &left, right)
    }

    pub fn reusable_row(&mut self, row: &'a ast::Expr) -> Result<Vec<Expr>> {
        Ok(self.exprs(row_members(row))?.into_iter().map(|member| self.pinned(member)).collect())
    }

    /// Rows of several values compare as structs do: a NULL member equals NULL and is greater than any value.
    fn compare_rows(&mut self, op: CompareOp, left: &[Expr], right: Vec<Expr>) -> Result<Expr> {
        use CompareOp::*;
        if left.len() != right.len() {
            return Err(error!(Sql, "cannot compare a row of {} with a row of {}", left.len(), right.len()));
        }
        match op {
            _ if left.len() == 1 => self.compare_members(op, left, right),
            Eq | Same => self.compare_members(Same, left, right),
            Ne | Distinct => self.compare_members(Distinct, left, right),
            _ => {
                let left = left.iter().map(|member| self.copy(member)).collect::<Result<_>>()?;
                expr::bind_comparison(op, Self::row(left)?, Self::row(right)?, self.settings)
            }
        }
    }

    /// Whether all members are equal or, for another operator, whether it holds for any.
    pub fn compare_members(&mut self, op: CompareOp, left: &[Expr], right: Vec<Expr>) -> Result<Expr> {
        let test = |(left, right)| expr::bind_comparison(op, self.copy(left)?, right, self.settings);
        let tests = left.iter().zip(right).map(test).collect::<Result<Vec<_>>>()?;
        Ok(if matches!(op, CompareOp::Eq | CompareOp::Same) { Expr::all(tests) } else { Expr::any(tests) })
    }

    fn in_list(&mut self, value: &'a ast::Expr, items: &'a [ast::Expr]) -> Result<Expr> {
        let row = self.reusable_row(value)?;
        let [value] = &row[..] else {
            let tests = items.iter().map(|item| {
                let item = self.exprs(row_members(item))?;
                self.compare_rows(CompareOp::Eq, &row, item)
            });
            return Ok(Expr::any(tests.collect::<Result<Vec<_>>>()?));
        };
        let (value, mut items) = (self.copy(value)?, self.exprs(items)?);
        if matches!(&items[..], [list] if matches!(list.ty, DataType::List(_)) && !value.ty.is_nested()) {
            items.push(value);
            return self.call("list_contains", items);
        }
        for _ in items.iter().filter(|item| item.as_literal().is_none()) {
            self.copy(&value)?;
        }
        expr::bind_in_list(value, items, self.settings)
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        branches: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.reusable_row(operand)).transpose()?;
        let mut bound = Vec::new();
        for branch in branches {
            let condition = match &operand {
                Some(operand) => {
                    let value = self.exprs(row_members(&branch.condition))?;
                    self.compare_rows(CompareOp::Eq, operand, value)?
                }
                None => self.boolean(&branch.condition)?,
            };
            bound.push((condition, self.expr(&branch.result)?));
        }
        let otherwise = otherwise.map_or(Ok(Expr::null(DataType::Null)), |value| self.expr(value))?;
        expr::bind_case(bound, otherwise, self.settings)
    }

    /// `t.list[1].member`, and `value.function()` for `function(value)`.
    fn access(&mut self, root: &'a ast::Expr, mut links: &'a [AccessExpr]) -> Result<Expr> {
        super::limits::check_depth(links.len())?;
        let mut value = match root {
            ast::Expr::Identifier(first) => {
                let mut names = vec![first];
                while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = links {
                    names.push(name);
                    links = rest;
                }
                self.resolve(&names)?.0
            }
            _ => self.expr(root)?,
        };
        let mut in_json = is_json(root);
        for link in links {
            in_json &= is_step(link);
            let is_document = in_json && value.ty == DataType::Text;
            value = match link {
                AccessExpr::Dot(ast::Expr::Identifier(name)) if is_document => {
                    self.call("->", vec![value, text(&format!("$.\"{}\"", name.value))])?
                }
                AccessExpr::Subscript(Subscript::Index { index }) if is_document => {
                    let args = vec![value, self.expr(index)?];
                    self.call("->", args)?
                }
                AccessExpr::Dot(ast::Expr::Identifier(name)) => self.member(value, &name.value)?,
                AccessExpr::Dot(ast::Expr::Function(function)) => self.method(value, function)?,
                AccessExpr::Dot(other) => return Err(unsupported(format_args!("the member {other}"))),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let name = if matches!(value.ty, DataType::Struct(_)) { "struct_extract" } else { "list_extract" };
                    let args = vec![value, self.expr(index)?];
                    self.call(name, args)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let mut args = vec![value];
                    for (bound, default) in [(lower_bound, 1), (upper_bound, -1)] {
                        args.push(bound.as_ref().map_or(Ok(bigint(default)), |bound| self.expr(bound))?);
                    }
                    args.extend(self.exprs(stride)?);
                    self.call("list_slice", args)?
                }
            };
        }
        Ok(value)
    }
}
