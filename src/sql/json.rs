//! Binds casts to and from JSON. JSON is held as text, so only an expression's spelling shows that it is JSON.

use sqlparser::ast::{self, AccessExpr, BinaryOperator, Subscript};

use super::binder::{Binder, unsupported};
use super::names::without_brackets;
use super::types::bind_type;
use crate::error::Result;
use crate::expr::{self, Expr};
use crate::vector::DataType;

/// Whether the expression gives JSON or, by a path with `*`, a list of JSON.
pub fn is_json(node: &ast::Expr) -> bool {
    use ast::Expr as E;
    match without_brackets(node) {
        E::Cast { data_type, .. } => *data_type == ast::DataType::JSON,
        E::TypedString(typed) => typed.data_type == ast::DataType::JSON,
        E::BinaryOp { op, .. } => *op == BinaryOperator::Arrow,
        E::Function(function) => {
            matches!(
                &*function.name.to_string().to_lowercase(),
                "json" | "to_json" | "json_extract" | "json_extract_path"
            )
        }
        E::CompoundFieldAccess { root, access_chain } => access_chain.iter().all(is_step) && is_json(root),
        _ => false,
    }
}

/// Whether the link leads from JSON to JSON.
pub fn is_step(link: &AccessExpr) -> bool {
    matches!(link, AccessExpr::Dot(ast::Expr::Identifier(_)) | AccessExpr::Subscript(Subscript::Index { .. }))
}

fn holds_json(node: &ast::Expr) -> bool {
    match without_brackets(node) {
        ast::Expr::Array(array) => array.elem.iter().any(holds_json),
        ast::Expr::Tuple(members) => members.iter().any(holds_json),
        ast::Expr::Dictionary(members) => members.iter().any(|member| holds_json(&member.value)),
        ast::Expr::Map(map) => map.entries.iter().any(|entry| holds_json(&entry.value)),
        other => is_json(other),
    }
}

fn refuse_nested_json(node: &ast::Expr, value: &Expr) -> Result<()> {
    match value.ty.is_nested() && holds_json(node) {
        true => Err(unsupported("a cast to JSON of a list, struct or map that holds JSON")),
        false => Ok(()),
    }
}

impl<'a> Binder<'a> {
    /// `to_json(node)`, which leaves JSON as it is.
    pub fn as_json(&mut self, node: &'a ast::Expr) -> Result<Expr> {
        let value = self.expr(node)?;
        refuse_nested_json(node, &value)?;
        self.call(if is_json(node) { "json" } else { "to_json" }, vec![value])
    }

    /// A cast that the statement spells out. If `lenient`, a value that does not convert gives NULL.
    pub fn written_cast(&mut self, node: &'a ast::Expr, to: &ast::DataType, lenient: bool) -> Result<Expr> {
        let mut value = self.expr(node)?;
        if *to == ast::DataType::JSON {
            refuse_nested_json(node, &value)?;
            return expr::cast_to_json(value, lenient, self.settings);
        }
        let to = bind_type(to)?;
        if value.ty == DataType::Text && to != DataType::Text && is_json(node) {
            value = expr::json_for_cast(value, &to, self.settings)?;
        }
        let cast = if lenient { expr::try_cast } else { expr::cast };
        cast(value, &to, self.settings)
    }
}
