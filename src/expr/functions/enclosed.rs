//! Calls that enclose an expression of their own: `try`, lambdas, and functions that use an argument twice.
//!
//! The enclosed expression is hidden from rewrites. The columns that it reads are the call's arguments.

use super::call::{self, Call, Shared, Traits};
use super::list_args::pick_lists;
use crate::error::{Result, error};
use crate::expr::rows::Rows;
use crate::expr::{ColumnId, Expr, cast};
use crate::settings::Settings;
use crate::vector::{Batch, DataType, Lists, Scalar, Vector};

/// The functions that take a list and a lambda; those that filter come last.
pub const LAMBDA_FUNCTIONS: [&str; 8] = [
    "list_transform",
    "list_apply",
    "array_transform",
    "array_apply",
    "apply",
    "list_filter",
    "array_filter",
    "filter",
];

/// A call whose kernel gets `body`, made to read first `own` columns and then the call's arguments after `args`.
pub fn enclose(
    name: &'static str,
    (mut args, own): (Vec<Expr>, &[ColumnId]),
    body: &Expr,
    ty: DataType,
    kernel: impl Fn(&Expr, &Rows) -> Result<Vector> + Shared,
) -> Expr {
    let mut layout = own.to_vec();
    body.walk(&mut |node| {
        if let Some(id) = node.as_column().filter(|id| !layout.contains(id)) {
            layout.push(id);
            args.push(node.clone());
        }
    });
    let body = body.positioned(&layout);
    let fallible = name == "list_reduce" || (name != "try" && body.is_fallible());
    let traits = Traits { strict: false, fallible, volatile: body.is_volatile() };
    call::node(name, &format!("[{body:?}]"), traits, args, ty, Box::new(move |rows| kernel(&body, rows)))
}

pub fn attempt(c: Call) -> Result<Expr> {
    /// Halves the batch until the rows that fail stand alone.
    fn evaluate(expr: &Expr, batch: &Batch) -> Vector {
        let (rows, half) = (batch.rows(), batch.rows() / 2);
        expr.evaluate(batch).unwrap_or_else(|_| match half {
            0 => Vector::constant(&Scalar::Null, expr.ty.physical(), rows),
            _ => Vector::concat(
                &[batch.slice(0, half), batch.slice(half, rows - half)].map(|part| evaluate(expr, &part)),
            ),
        })
    }
    if c.args[0].is_volatile() {
        return Err(error!(Sql, "try cannot take a volatile function such as random"));
    }
    let kernel = |body: &Expr, rows: &Rows| Ok(evaluate(body, &Batch::new(rows.args.to_vec(), rows.len)));
    Ok(enclose("try", (Vec::new(), &[]), &c.args[0], c.ty(0), kernel))
}

/// What `spell` makes of `args`, of which it may use each more than once. Copies of copies would grow without bound,
/// and those of a volatile argument would differ, so such arguments are computed once and handed to a kernel.
pub fn with_copies(name: &'static str, args: Vec<Expr>, spell: impl FnOnce(Vec<Expr>) -> Result<Expr>) -> Result<Expr> {
    const MAX_COPIED_NODES: usize = 32;
    let is_large = |arg: &Expr| {
        let mut nodes = 0;
        arg.walk(&mut |_| nodes += 1);
        nodes > MAX_COPIED_NODES
    };
    if !args.iter().any(|arg| is_large(arg) || arg.is_volatile()) {
        return spell(args);
    }
    let stand_in = |(at, arg): (u32, &Expr)| match arg.as_literal() {
        Some(_) => arg.clone(),
        None => Expr::column(ColumnId(at), arg.ty.clone()),
    };
    let body = spell((0..).zip(&args).map(stand_in).collect())?;
    let own: Vec<_> = (0..args.len() as u32).map(ColumnId).collect();
    let kernel = |body: &Expr, rows: &Rows| body.evaluate(&Batch::new(rows.args.to_vec(), rows.len));
    Ok(enclose(name, (args, &own), &body, body.ty.clone(), kernel))
}

/// One of [`LAMBDA_FUNCTIONS`]. `body` reads each item, and its position from 1, as the columns `parameters`.
pub fn bind_lambda(name: &str, list: Expr, parameters: [ColumnId; 2], body: Expr, settings: &Settings) -> Result<Expr> {
    let (filters, from) = (name.ends_with("filter"), list.ty.clone());
    let body = if filters { cast(body, &DataType::Boolean, settings)? } else { body };
    let ty = if filters { from.clone() } else { DataType::List(body.ty.clone().into()) };
    let name = if filters { "list_filter" } else { "list_transform" };
    Ok(enclose(name, (vec![list], &parameters), &body, ty.clone(), move |body, rows| {
        let lists = Lists::open(&rows.args[0].flat(), &from)?.compact()?;
        let places = (0..rows.len).flat_map(|row| (1..=lists.span(row).len() as i32).map(move |at| (row as u32, at)));
        let (parents, positions): (Vec<_>, Vec<_>) = places.unzip();
        let outer = rows.args[1..].iter().map(|arg| arg.take(&parents));
        let items =
            Batch::new([lists.items.clone(), positions.into()].into_iter().chain(outer).collect(), parents.len());
        if !filters {
            return Lists { items: body.evaluate(&items)?, ..lists }.into_vector(&ty);
        }
        let kept = body.matches(&items)?;
        pick_lists(&Rows::new(&rows.args[..1], rows.len, true), &lists.items, &ty, &|row, picks| {
            picks.extend(lists.span(row.index).filter(|&item| kept.value(item)));
            Ok(())
        })
    }))
}
