//! Writes an expression as SQL-like text, for plans and messages.

use super::cast::{CAST, TRY_CAST, format_scalar};
use super::{ArithmeticOp, ColumnId, CompareOp, Expr, Op};
use crate::vector::{DataType, Scalar};

/// An IN list is shown up to this many items.
const SHOWN_ITEMS: usize = 10;

impl Expr {
    pub fn display(&self, name_of: &dyn Fn(ColumnId) -> String) -> String {
        let args = || self.args.iter().map(|arg| arg.display(name_of)).collect::<Vec<_>>();
        let operand = |arg: &Expr| match arg.display(name_of) {
            text if arg.binding() <= self.binding() => format!("({text})"),
            text => text,
        };
        let infix = |symbol: &str| self.args.iter().map(operand).collect::<Vec<_>>().join(&format!(" {symbol} "));
        match &self.op {
            Op::Column(id) => name_of(*id),
            Op::Literal(value) => literal(value, &self.ty),
            Op::Parameter(_) => "?".to_owned(),
            Op::Retype => self.args[0].display(name_of),
            Op::Compare(op) => infix(comparison_symbol(*op)),
            Op::Arithmetic(ArithmeticOp::Add) => infix("+"),
            Op::Arithmetic(ArithmeticOp::Subtract) => infix("-"),
            Op::Arithmetic(ArithmeticOp::Multiply) if self.is_rescaling() => {
                format!("CAST({} AS {})", args()[0], self.ty)
            }
            Op::Arithmetic(ArithmeticOp::Multiply) => infix("*"),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Not => format!("NOT {}", operand(&self.args[0])),
            Op::IsNull => format!("{} IS NULL", operand(&self.args[0])),
            Op::InList(list) => {
                let items: Vec<_> = list.iter().take(SHOWN_ITEMS).map(|item| literal(item, &self.args[0].ty)).collect();
                let more = if list.len() > SHOWN_ITEMS { ", ..." } else { "" };
                format!("{} IN ({}{more})", operand(&self.args[0]), items.join(", "))
            }
            Op::Case => {
                let args = args();
                let (pairs, otherwise) = args.as_chunks::<2>();
                let branches: Vec<_> = pairs.iter().map(|[when, then]| format!("WHEN {when} THEN {then}")).collect();
                format!("CASE {} ELSE {} END", branches.join(" "), otherwise[0])
            }
            Op::Coalesce => format!("coalesce({})", args().join(", ")),
            Op::RuntimeFilter(_) => format!("runtime_filter({})", args().join(", ")),
            Op::Call(function) => match function.name.split('[').next().unwrap_or_default() {
                name @ (CAST | TRY_CAST) => format!("{name}({} AS {})", args()[0], self.ty),
                name if self.is_operator_call() && self.args.len() == 1 => format!("{name}{}", operand(&self.args[0])),
                name if self.is_operator_call() => infix(name),
                name => format!("{name}({})", args().join(", ")),
            },
        }
    }

    fn is_operator_call(&self) -> bool {
        matches!(&self.op, Op::Call(function) if !function.name.starts_with(char::is_alphabetic))
    }

    /// Whether this is a multiplication that only changes a decimal's scale.
    fn is_rescaling(&self) -> bool {
        self.op == Op::Arithmetic(ArithmeticOp::Multiply)
            && self.ty.scale() != self.args[0].ty.scale() + self.args[1].ty.scale()
    }

    /// How tightly the node's text holds together.
    fn binding(&self) -> u8 {
        match &self.op {
            Op::Retype => self.args[0].binding(),
            Op::And | Op::Or => 0,
            Op::Not => 1,
            Op::Compare(_) | Op::IsNull | Op::InList(_) => 2,
            _ if self.is_operator_call() => 3,
            Op::Arithmetic(_) if !self.is_rescaling() => 3,
            _ => 4,
        }
    }
}

fn comparison_symbol(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Eq => "=",
        CompareOp::Ne => "<>",
        CompareOp::Lt => "<",
        CompareOp::Le => "<=",
        CompareOp::Gt => ">",
        CompareOp::Ge => ">=",
        CompareOp::Same => "IS NOT DISTINCT FROM",
        CompareOp::Distinct => "IS DISTINCT FROM",
    }
}

fn literal(value: &Scalar, ty: &DataType) -> String {
    let text = format_scalar(value, ty);
    match ty {
        _ if value.is_null() || ty.is_numeric() || ty.is_nested() || *ty == DataType::Boolean => text,
        DataType::Text => format!("'{}'", text.replace('\'', "''")),
        _ => format!("{ty} '{text}'"),
    }
}
