//! Names: how they are compared, and what a result column is called when the query does not say.

use sqlparser::ast::{self, BinaryOperator, Ident, ObjectName};
use sqlparser::tokenizer::Location;

/// Names are the same whatever the case of their ASCII letters, quoted or not.
pub fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

pub fn parts(name: &ObjectName) -> Vec<&Ident> {
    name.0.iter().filter_map(|part| part.as_ident()).collect()
}

pub fn dotted(name: &ObjectName) -> String {
    parts(name).iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// The name of a table or function. There is one schema, `main`.
pub fn unqualified(name: &ObjectName) -> String {
    match parts(name)[..] {
        [schema, name] if same(&schema.value, "main") => name.value.clone(),
        _ => dotted(name),
    }
}

pub fn place_of_name(name: &ObjectName) -> Location {
    parts(name).first().map_or(Location::empty(), |part| part.span.start)
}

/// The heading of a result column that has no alias and is not just a column.
pub fn heading(expr: &ast::Expr) -> String {
    match expr {
        ast::Expr::Nested(inner) => heading(inner),
        ast::Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => format!("({expr})"),
        ast::Expr::BinaryOp { left, op, right } => format!("({} {op} {})", heading(left), heading(right)),
        ast::Expr::Function(function) => {
            let name = function.name.to_string();
            let call = name.to_lowercase() + expr.to_string().strip_prefix(&name).unwrap_or_default();
            call.strip_prefix("count(*)").map_or(call.clone(), |rest| format!("count_star(){rest}"))
        }
        _ => expr.to_string(),
    }
}

/// Where an expression starts, or failing that where its first operand does.
pub fn place_of(mut expr: &ast::Expr) -> Option<Location> {
    use ast::Expr::*;
    loop {
        expr = match expr {
            Identifier(name) => return Some(name.span.start),
            CompoundIdentifier(names) => return Some(names.first()?.span.start),
            Value(value) | TypedString(ast::TypedString { value, .. }) => return Some(value.span.start),
            Function(function) => return Some(place_of_name(&function.name)),
            Case { case_token, .. } => return Some(case_token.0.span.start),
            Subquery(query) | Exists { subquery: query, .. } => return place_of_body(&query.body),
            Tuple(items) | Array(ast::Array { elem: items, .. }) => items.first()?,
            Dictionary(fields) => &fields.first()?.value,
            Interval(interval) => &interval.value,
            BinaryOp { left, .. } | AnyOp { left, .. } | AllOp { left, .. } => left,
            IsDistinctFrom(left, _) | IsNotDistinctFrom(left, _) => left,
            CompoundFieldAccess { root: inner, .. } | AtTimeZone { timestamp: inner, .. } | Nested(inner) => inner,
            IsNull(inner) | IsNotNull(inner) | IsTrue(inner) | IsNotTrue(inner) | IsFalse(inner)
            | IsNotFalse(inner) => inner,
            In { expr, .. }
            | Between { expr, .. }
            | Like { expr, .. }
            | ILike { expr, .. }
            | SimilarTo { expr, .. }
            | RLike { expr, .. }
            | UnaryOp { expr, .. }
            | Cast { expr, .. }
            | Extract { expr, .. }
            | Ceil { expr, .. }
            | Floor { expr, .. }
            | Position { expr, .. }
            | Substring { expr, .. }
            | Trim { expr, .. }
            | Collate { expr, .. } => expr,
            _ => return None,
        };
    }
}

pub fn place_of_body(mut body: &ast::SetExpr) -> Option<Location> {
    loop {
        body = match body {
            ast::SetExpr::Select(select) => return Some(select.select_token.0.span.start),
            ast::SetExpr::Values(values) => return Some(values.rows.first()?.opening_token.0.span.start),
            ast::SetExpr::Query(query) => &query.body,
            ast::SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

pub fn without_brackets(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
